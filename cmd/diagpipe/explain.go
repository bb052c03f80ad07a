package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/explain"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/store/file"
)

var explainCommand = &command{
	name: "explain", args: "FILE|URL... [REQUEST]", summary: "Say why the slowest requests, or one of them, were slow",
	details: "It reads a .nettrace file, - for standard input, or the URL of a session or a capture.\n" +
		"Given only a server's URL, it records that program first. Given several files or\n" +
		"URLs, it records them all at once, and follows slow calls from one service into the next.",
	examples: []string{
		"localhost:8080",
		"localhost:8080 --seconds 30 --route /checkout",
		"trace.nettrace 241",
		"shop:8080 warehouse:8080",
	},
	setUp: func(f *flags) func(*env, []string) error {
		x := explanation{format: "text"}
		f.param("seconds N", "how long to record a server (default: 10)")
		f.param("duration TIME", "another name for --seconds")
		f.param("providers LIST", "more providers to record, for each request's timeline")
		f.add("format FORMAT", "text or json (default: text)", into(&x.format, oneOf("text", "json")))
		f.add("route ROUTE", "take only the requests with this route or path", into(&x.query.Route, asText))
		f.add("trace ID", "take only the requests of this W3C trace id", into(&x.query.Trace, explain.ParseTraceID))
		f.add("slow TIME", "the duration from which a request counts as slow (default: 100ms)", into(&x.query.Slow, parse.Duration))
		f.add("limit N", fmt.Sprintf("how many of the slowest to explain (default: %d)", explain.DefaultLimit), into(&x.query.Limit, positive))
		f.add("last TIME", "take only the end of the recording", into(&x.last, asText))
		f.add("from WHEN", "start at a time (RFC 3339 or Unix), or at an offset from the end such as -30s", into(&x.from, asText))
		f.add("to WHEN", "end there", into(&x.to, asText))
		return func(e *env, args []string) error { return x.run(e, f, args) }
	},
}

// explanation is what diagpipe explain was asked for.
type explanation struct {
	selection
	format  string
	query   explain.Query
	request uint64 // 0 for the slowest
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
	if len(args) > 1 && !namesRequest(args) {
		return x.acrossServices(e, f, args)
	}
	if len(args) == 2 {
		if x.request, err = strconv.ParseUint(strings.TrimPrefix(args[1], "#"), 10, 64); err != nil || x.request == 0 {
			return usagef("a request's id is a number, as in 241, not %q", args[1])
		}
		if x.hasRange() || x.query != (explain.Query{}) {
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
	path := c.recording + "/explain"
	if x.request != 0 {
		path = fmt.Sprintf("%s/requests/%d", c.recording, x.request)
	}
	if c.recording == "" {
		e.say("Recording %s (--seconds %s)…", c.base, cmp.Or(f.params.Get("seconds"), f.params.Get("duration"), "10"))
	}
	f.setDefault("format", x.format)
	if x.query.Route != "" {
		f.setDefault("route", x.query.Route)
	}
	if x.query.Trace != "" {
		f.setDefault("trace", x.query.Trace)
	}
	if x.query.Slow != 0 {
		f.setDefault("slow", x.query.Slow.String())
	}
	if x.query.Limit != 0 {
		f.setDefault("limit", strconv.Itoa(x.query.Limit))
	}
	resp, err := c.open(e.stop, http.MethodGet, path, x.addTo(f.params))
	if err != nil {
		return err
	}
	defer closeQuietly(resp.Body)
	answer, err := io.ReadAll(resp.Body)
	if err != nil {
		return fmt.Errorf("reading the answer of %s: %w", c.base, err)
	}
	return e.print(string(answer))
}

func (x *explanation) fromFile(e *env, name string) error {
	recording, err := openRecording(e, name)
	if err != nil {
		return err
	}
	defer recording.Close()
	src := &explain.Source{Source: recording}
	if x.request != 0 {
		one, err := explain.One(e.stop, src, x.request)
		if err != nil {
			return err
		}
		return x.print(e, one)
	}
	if x.hasRange() {
		info, err := recording.Describe(e.stop)
		if err != nil {
			return err
		}
		if x.query.Range, err = x.rangeIn(info); err != nil {
			return err
		}
	}
	report, err := explain.Slowest(e.stop, src, x.query)
	if err != nil {
		return err
	}
	return x.print(e, report)
}

// openRecording opens a file or standard input, to be read more than once.
func openRecording(e *env, name string) (*file.Source, error) {
	switch {
	case name != "-":
		return file.Open(name, nil)
	case isTerminal(e.stdin):
		return nil, usagef("standard input is a terminal: pipe a recording in, or name a file")
	}
	return file.Load("standard input", interruptible{e, e.stdin})
}

// rangeIn works the range out from the end of a recording.
func (x *explanation) rangeIn(info event.Info) (event.Range, error) {
	span, err := parse.Range(x.last, x.from, x.to, time.Unix(0, cmp.Or(info.End, info.Start)))
	if err != nil {
		return span, usageError{err}
	}
	return span, nil
}

func (x *explanation) print(e *env, result interface{ WriteText(io.Writer) error }) (err error) {
	var out strings.Builder
	if x.format == "json" {
		err = json.NewEncoder(&out).Encode(result)
	} else {
		err = result.WriteText(&out)
	}
	return cmp.Or(err, e.print(out.String()))
}
