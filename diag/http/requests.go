package diaghttp

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/provider/gosched"
	"github.com/diagpipe/diagpipe/internal/rt"
	"github.com/diagpipe/diagpipe/internal/serve/question"
)

const (
	maxListed    = 10000
	maxExplained = 1000
	plainText    = "text/plain; charset=utf-8"
)

func explainRoutes() []route {
	return append(onRecordings(
		route{
			method: http.MethodGet, path: "/requests", summary: "The recording's requests, slowest first, with those still in flight. Long polls and streams come last.",
			params: slices.Concat(queryParams(maxListed), rangeParams(),
				[]param{{name: "activities", kind: boolKind(), summary: "List every other activity as well."}}),
			returns: render.Listing{}, handle: serveRequests,
		},
		route{
			method: http.MethodGet, path: "/requests/{rid}", summary: "Why one request, or any other activity, was slow.",
			params:  []param{answerFormatParam("json")},
			returns: render.Explanation{}, produces: []string{plainText}, handle: serveRequest,
		},
		route{
			method: http.MethodGet, path: "/explain", summary: "Explain the recording's slowest requests, grouped by cause.",
			params:  slices.Concat(queryParams(maxExplained), rangeParams(), []param{slowParam(), answerFormatParam("text")}),
			returns: render.Report{}, produces: []string{plainText}, handle: serveExplainRecording,
		},
	), route{
		method: http.MethodGet, path: "/explain", summary: "Record for a while, then explain the slowest requests, grouped by cause.",
		params: append(queryParams(maxExplained), slowParam(), answerFormatParam("text"),
			param{name: "seconds", aliases: []string{"duration"}, kind: durationKind(), def: "10", summary: "How long to record."},
			param{name: "providers", kind: providersKind(), summary: "More providers, whose events and activities then show in each request's timeline."}),
		returns: render.Report{}, produces: []string{plainText}, handle: serveExplain,
	})
}

func queryParams(most int64) []param {
	return []param{
		{name: "limit", kind: intKind(1, most), def: strconv.Itoa(model.DefaultLimit), summary: "How many of the slowest to take."},
		{name: "route", kind: textKind(), summary: "Take only the requests with this route or path, with or without its method."},
		{name: "trace", kind: textKind(), summary: "Take only the requests of this W3C trace id."},
	}
}

func slowParam() param {
	return param{name: "slow", kind: durationKind(), summary: "The duration from which a request counts as slow. By default that is 100ms, or less for a cause that is plainly a fault."}
}

func answerFormatParam(def string) param {
	return param{name: "format", kind: choiceKind("text", "json"), def: def, summary: "text is for people, json for programs."}
}

func (c *call) query() (q model.Query, err error) {
	q = model.Query{
		Limit: int(arg[int64](c, "limit")), Route: arg[string](c, "route"),
		Slow: arg[time.Duration](c, "slow"), Activities: arg[bool](c, "activities"),
	}
	if trace := arg[string](c, "trace"); trace != "" {
		trace, err = model.ParseTraceID(trace)
		q.Traces = []string{trace}
	}
	return q, err
}

// explainable readies the call for the work of an explanation, and returns what it reads.
func (c *call) explainable(src *source) (*model.Source, error) {
	if err := c.beginLongResponse(0); err != nil {
		return nil, err
	}
	if err := c.beginExport(); err != nil {
		return nil, err
	}
	in := &model.Source{Source: src, Memory: c.exportMemory()}
	if src.session != nil {
		in.Stacks = activity.StacksOf
	}
	if src.running {
		origin := src.session.Now().UnixNano() - rt.Now()
		in.Running = &model.Process{
			CountInFlight: activity.CountInFlight,
			InFlight:      func(most int) []event.InFlight { return gosched.InFlight(origin, most) },
			OpenCalls:     func(most int) []event.OpenCall { return gosched.OpenCalls(origin, most) },
		}
	}
	return in, nil
}

// chosen returns the recording and the requests that the call asks about.
func (c *call) chosen() (*model.Source, model.Query, error) {
	q, err := c.query()
	if err != nil {
		return nil, q, err
	}
	src, err := c.source()
	if err != nil {
		return nil, q, err
	}
	if q.Range, err = c.timeRange(src.end); err != nil {
		return nil, q, err
	}
	in, err := c.explainable(src)
	return in, q, err
}

// answer sends a result in the format that was asked for.
func (c *call) answer(result interface{ WriteText(io.Writer) error }, err error) error {
	if err != nil {
		return err
	}
	if arg[string](c, "format") == "json" {
		return c.reply(result)
	}
	var text bytes.Buffer
	if err := result.WriteText(&text); err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", plainText)
	return c.send(http.StatusOK, text.Bytes())
}

func serveRequests(c *call) error {
	in, q, err := c.chosen()
	if err != nil {
		return err
	}
	list, err := analysis.List(c.ctx, in, q)
	if err != nil {
		return err
	}
	return c.reply(list)
}

func serveRequest(c *call) error {
	src, err := c.source()
	if err != nil {
		return err
	}
	id, err := strconv.ParseUint(strings.TrimPrefix(c.pathValue("rid"), "#"), 10, 64)
	if err != nil {
		return fault.NotFound.Errorf("there is no request %s: an id is a number, as /requests lists them", parse.Quote(c.pathValue("rid")))
	}
	in, err := c.explainable(src)
	if err != nil {
		return err
	}
	return c.answer(analysis.ExplainOne(c.ctx, in, id))
}

func serveExplainRecording(c *call) error {
	in, q, err := c.chosen()
	if err != nil {
		return err
	}
	return c.answer(analysis.Explain(c.ctx, in, q))
}

func serveExplain(c *call) error {
	d := arg[time.Duration](c, "seconds")
	if d <= 0 {
		return fault.Invalid.Errorf("seconds must be more than 0: it is how long to record")
	}
	q, err := c.query()
	if err != nil {
		return err
	}
	src, err := c.recordToAnalyze(question.Explain(d, arg[[]pipe.Filter](c, "providers")))
	if err != nil {
		return err
	}
	in, err := c.explainable(src)
	if err != nil {
		return err
	}
	return c.answer(analysis.Explain(c.ctx, in, q))
}
