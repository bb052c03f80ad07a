package diaghttp

import (
	"context"
	"net/http"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/serve/question"
)

func goroutineRoutes() []route {
	return append(onRecordings(route{
		method: http.MethodGet, path: "/goroutines", summary: "The recording's goroutines in groups, those that grow or are stuck first.",
		params:  append(rangeParams(), answerFormatParam("text")),
		returns: render.GoroutineReport{}, produces: []string{plainText}, handle: serveRecordedGoroutines,
	}), route{
		method: http.MethodGet, path: "/goroutines", summary: "Watch for a while, then give the goroutines in groups, those that grow or are stuck first.",
		params:  []param{watchParam("3"), answerFormatParam("text")},
		returns: render.GoroutineReport{}, produces: []string{plainText}, handle: serveGoroutines,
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

func serveRecordedGoroutines(c *call) error {
	src, span, err := c.recordedRange()
	if err != nil {
		return err
	}
	return c.goroutines(src, span)
}

func serveGoroutines(c *call) error {
	d, err := c.watchTime()
	if err != nil {
		return err
	}
	src, err := c.recordToAnalyze(question.Goroutines(d))
	if err != nil {
		return err
	}
	return c.goroutines(src, event.Range{})
}

func (c *call) goroutines(src *source, span event.Range) error {
	in, err := c.explainable(src)
	if err != nil {
		return err
	}
	return c.answer(analysis.Goroutines(c.ctx, in, span))
}
