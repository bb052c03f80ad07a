package diaghttp

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/serve/question"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

func goroutineRoutes() []route {
	return groupRoutes("/goroutines", "goroutines in groups, those that grow or are stuck first.", "3", question.Goroutines, analysis.Goroutines)
}

// groupRoutes returns the routes of a report on groups of something: of a recording, and of the next seconds.
func groupRoutes[R any, P interface {
	*R
	WriteText(io.Writer) error
}](path, what, seconds string, watch func(time.Duration) session.Config, report func(context.Context, *model.Source, event.Range) (P, error)) []route {
	answer := func(c *call, src *source, span event.Range) error {
		in, err := c.explainable(src)
		if err != nil {
			return err
		}
		return c.answer(report(c.ctx, in, span))
	}
	recorded := func(c *call) error {
		src, span, err := c.recordedRange()
		if err != nil {
			return err
		}
		return answer(c, src, span)
	}
	live := func(c *call) error {
		d, err := c.watchTime()
		if err != nil {
			return err
		}
		src, err := c.recordToAnalyze(watch(d))
		if err != nil {
			return err
		}
		return answer(c, src, event.Range{})
	}
	var returns R
	return append(onRecordings(route{
		method: http.MethodGet, path: path, summary: "The recording's " + what,
		params:  append(rangeParams(), answerFormatParam("text")),
		returns: returns, produces: []string{plainText}, handle: recorded,
	}), route{
		method: http.MethodGet, path: path, summary: "Watch for a while, then give the " + what,
		params:  []param{watchParam(seconds), answerFormatParam("text")},
		returns: returns, produces: []string{plainText}, handle: live,
	})
}

func watchParam(seconds string) param {
	return param{name: "seconds", aliases: []string{"duration"}, kind: durationKind(), def: seconds, summary: "How long to watch."}
}

// watchTime returns the value of watchParam.
func (c *call) watchTime() (time.Duration, error) {
	d := arg[time.Duration](c, "seconds")
	if d <= 0 {
		return 0, fault.Invalid.Errorf("seconds must be more than 0: it is how long to watch")
	}
	return d, nil
}

// recordedRange returns the recording that the path names and the range that was asked for.
func (c *call) recordedRange() (*source, event.Range, error) {
	src, err := c.source()
	if err != nil {
		return nil, event.Range{}, err
	}
	if recording := src.Source; src.running {
		// The dashboard asks again and again, so the execution trace is taken as it stands.
		src.Source = event.SourceFunc(func(ctx context.Context, o event.ReadOptions) (event.Reader, func(), error) {
			o.Polling = true
			return recording.Read(ctx, o)
		})
	}
	span, err := c.timeRange(src.end)
	return src, span, err
}
