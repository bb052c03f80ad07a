package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/words"
)

var explainCommand = &command{
	name: "explain", args: "FILE|URL... [REQUEST]", summary: "Say why the slowest requests, or one of them, were slow",
	details: "It reads a recording or an execution trace, - for standard input, or the URL of a session or a capture.\n" +
		"Given only a server's URL, it records that program first. Given several files or\n" +
		"URLs, it records them all at once, and follows slow calls from one service into the next.\n" +
		"A cause that replicas of one service share is given once.",
	examples: []string{
		"localhost:8080",
		"localhost:8080 --seconds 30 --route /checkout",
		"trace.nettrace 241",
		"shop:8080 warehouse:8080",
		"shop.internal:8080 --allAddresses",
	},
	setUp: func(f *flags) func(*env, []string) error {
		x := explanation{format: "text"}
		f.param("seconds N", "how long to record a server (default: 10)")
		f.param("duration TIME", "another name for --seconds")
		f.param("providers LIST", "more providers to record, for each request's timeline")
		f.add("format FORMAT", "text or json (default: text)", into(&x.format, oneOf("text", "json")))
		f.add("route ROUTE", "take only the requests with this route or path", into(&x.query.Route, asText))
		f.add("trace ID", "take only the requests of this W3C trace id", into(&x.query.Traces, traceIDs))
		f.add("slow TIME", "the duration from which a request counts as slow (default: 100ms)", into(&x.query.Slow, parse.Duration))
		f.add("limit N", fmt.Sprintf("how many of the slowest to explain (default: %d)", model.DefaultLimit), into(&x.query.Limit, positive))
		f.rangeFlags(&x.selection)
		x.allAddresses = f.allAddressesFlag()
		return func(e *env, args []string) error { return x.run(e, f, args) }
	},
}

// explanation is what diagpipe explain was asked for.
type explanation struct {
	selection
	format  string
	query   model.Query
	request uint64 // 0 for the slowest

	allAddresses *bool
}

func traceIDs(text string) ([]string, error) {
	id, err := model.ParseTraceID(text)
	return []string{id}, err
}

func positive(s string) (int, error) {
	n, err := strconv.Atoi(s)
	if err != nil || n < 1 {
		return 0, fmt.Errorf("write a whole number above 0, not %q", s)
	}
	return n, nil
}

func (x *explanation) run(e *env, f *flags, args []string) (err error) {
	if len(args) == 1 && !isFile(args[0]) { // the URL of one request
		if recording, id, ok := strings.Cut(args[0], "/requests/"); ok {
			args = []string{recording, id}
		}
	}
	if (len(args) > 1 || *x.allAddresses) && !namesRequest(args) {
		return x.acrossServices(e, f, args)
	}
	if len(args) == 2 {
		if x.request, err = strconv.ParseUint(strings.TrimPrefix(args[1], "#"), 10, 64); err != nil || x.request == 0 {
			return usagef("a request's id is a number, as in 241, not %q", args[1])
		}
		if x.hasRange() || x.query.IsNarrow() || x.query.Slow != 0 || x.query.Limit != 0 {
			return usagef("--route, --trace, --slow, --limit and ranges choose among requests: leave them out to explain one")
		}
		args = args[:1]
	}
	source, err := oneArg(args, "a recording, or a server's URL")
	if err != nil {
		return err
	}
	a, _ := parseAddress(source)
	switch recorded := isFile(source) || a.recording != ""; {
	case recorded && len(f.params) > 0:
		return usagef("--seconds and --providers are for recording a server: to cut a recording, use --last")
	case !recorded && (x.request != 0 || x.hasRange()):
		return usagef("the URL names a server, not a recording: add /sessions/ID or /captures/ID")
	case isFile(source):
		return x.fromFile(e, source)
	}
	return x.fromServer(e, f, source)
}

// namesRequest reports whether the arguments are a recording and one of its requests.
func namesRequest(args []string) bool {
	if len(args) != 2 || strings.ContainsAny(args[1], "./:\\") || args[1] == "-" || args[1] == "localhost" {
		return false
	}
	if _, err := strconv.Atoi(args[1]); err == nil {
		_, err = strconv.Atoi(args[0])
		return err != nil || isFile(args[0]) // two numbers are two ports
	}
	_, err := os.Stat(args[1])
	return err != nil
}

func (x *explanation) fromServer(e *env, f *flags, address string) error {
	c, err := connect(e, address)
	if err != nil {
		return err
	}
	if c.onlyPprof {
		return x.fromPprof(e, f, c)
	}
	route := "/explain"
	if x.request != 0 {
		route = fmt.Sprintf("/requests/%d", x.request)
	}
	if c.recording == "" {
		e.say("Recording %s (--seconds %s)…", c.describe()+" at "+c.base, cmp.Or(f.params.Get("seconds"), f.params.Get("duration"), "10"))
	}
	f.setDefault("format", x.format)
	if x.query.Route != "" {
		f.setDefault("route", x.query.Route)
	}
	for _, trace := range x.query.Traces {
		f.setDefault("trace", trace)
	}
	if x.query.Slow != 0 {
		f.setDefault("slow", x.query.Slow.String())
	}
	if x.query.Limit != 0 {
		f.setDefault("limit", strconv.Itoa(x.query.Limit))
	}
	return c.relay(route, x.addTo(f.params))
}

func (x *explanation) fromFile(e *env, name string) error {
	recording, err := openRecording(e, name, selection{})
	if err != nil {
		return err
	}
	return x.fromRecording(e, recording)
}

func (x *explanation) fromPprof(e *env, f *flags, c *client) error {
	d, err := watchTime(f.params, "10")
	if err != nil {
		return err
	}
	e.say("Recording %s for %v…", c.describe(), c.watchTime(d))
	recording, err := c.watchPprof(e.stop, analysis.ExplainProviders, d)
	if err != nil {
		return err
	}
	return x.fromRecording(e, recording)
}

// fromRecording also closes it.
func (x *explanation) fromRecording(e *env, recording *recording) (err error) {
	defer recording.close()
	src := &model.Source{Source: recording}
	if x.request != 0 {
		one, err := analysis.ExplainOne(e.stop, src, x.request)
		if err != nil {
			return err
		}
		return e.printAnswer(x.format, one)
	}
	if x.query.Range, err = x.rangeUpTo(recording.To); err != nil {
		return err
	}
	report, err := analysis.Explain(e.stop, src, x.query)
	if err != nil {
		return err
	}
	return e.printAnswer(x.format, report)
}

// acrossServices records the servers among its targets at once, and explains them all together.
func (x *explanation) acrossServices(e *env, f *flags, args []string) error {
	q := &question{flags: f, selection: x.selection, seconds: "10"}
	ts, err := q.open(e, args, *x.allAddresses)
	if err != nil {
		return err
	}
	defer ts.close()
	ts.load(e, strings.Join(append([]string{analysis.ExplainProviders}, f.params["providers"]...), ","), q.watch)
	if err := ts.failure(e); err != nil {
		return err
	}
	var services []analysis.Service
	var notes []string
	for i, t := range ts {
		if t.err != nil {
			notes = append(notes, fmt.Sprintf("%s is left out, so no call is followed into it: %v.", t.name, t.err))
		} else if !slices.ContainsFunc(ts[:i], t.overlaps) {
			span, err := t.span(&x.selection)
			if err != nil {
				return err
			}
			services = append(services, analysis.Service{Name: t.serviceName(services), Source: &model.Source{Source: t.recording}, Range: span})
		}
	}
	report, err := analysis.ExplainAcross(e.abort, services, x.query)
	if err != nil {
		return err
	}
	report.Notes = append(report.Notes, notes...)
	return e.printAnswer(x.format, report)
}

// overlaps reports whether two targets recorded one process at the same time, and so hold the same requests.
func (t *target) overlaps(other *target) bool {
	a, b := t.recording, other.recording
	return other.err == nil && words.Process(a.Process) == words.Process(b.Process) && !a.From.After(b.To) && !b.From.After(a.To)
}

// serviceName is short, since sentences repeat it: a file goes by its base name unless that is taken.
func (t *target) serviceName(taken []analysis.Service) string {
	short := fmt.Sprintf("%s (%s)", t.process().Name, filepath.Base(t.name))
	if t.path == "" || slices.ContainsFunc(taken, func(s analysis.Service) bool { return s.Name == short }) {
		return fmt.Sprintf("%s (%s)", t.process().Name, t.name)
	}
	return short
}
