package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"

	"github.com/diagpipe/diagpipe/internal/analysis/explain"
	"github.com/diagpipe/diagpipe/internal/event"
)

var explainCommand = &command{
	name: "explain", args: "FILE|URL [REQUEST]", summary: "Say why the slowest requests, or one of them, were slow",
	details: "It reads a .nettrace file, - for standard input, or the URL of a session or a capture.\n" +
		"Given only a server's URL, it records that program first.",
	examples: []string{
		"localhost:8080",
		"localhost:8080 --seconds 30 --route /checkout",
		"trace.nettrace 241",
	},
	setUp: func(f *flags) func(*env, []string) error {
		x := explanation{format: "text"}
		f.param("seconds N", "how long to record a server (default: 10)")
		f.param("duration TIME", "another name for --seconds")
		f.param("providers LIST", "more providers to record, for each request's timeline")
		f.add("format FORMAT", "text or json (default: text)", into(&x.format, oneOf("text", "json")))
		f.add("route ROUTE", "take only the requests with this route or path", into(&x.query.Route, asText))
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
	if len(args) == 2 {
		if x.request, err = strconv.ParseUint(strings.TrimPrefix(args[1], "#"), 10, 64); err != nil || x.request == 0 {
			return usagef("a request's id is a number, as in 241, not %q", args[1])
		}
		if x.hasRange() || x.query != (explain.Query{}) {
			return usagef("--route, --limit and ranges choose among requests: leave them out to explain one")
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
	// An explanation reads its recording more than once, which a pipe does not allow.
	var piped []byte
	if info, err := os.Stat(name); name == "-" && !isTerminal(e.stdin) {
		if piped, err = io.ReadAll(interruptible{e, e.stdin}); err != nil {
			return err
		}
	} else if err == nil && !info.Mode().IsRegular() && !info.IsDir() {
		if piped, err = os.ReadFile(name); err != nil {
			return err
		}
	}
	open := func(s selection) (*input, error) {
		if piped == nil {
			return openInput(e, name, s, true)
		}
		in := &input{name: name, selection: s, salvage: true, body: memoryFile{bytes.NewReader(piped)}}
		if err := in.start(in.body); err != nil {
			return nil, err
		}
		return in, in.findRange(e)
	}
	first, err := open(x.selection)
	if err != nil {
		return err
	}
	closeQuietly(first.body)
	x.query.Range = first.span

	src := &explain.Source{Source: event.SourceFunc(func(context.Context, event.ReadOptions) (event.Reader, func(), error) {
		in, err := open(selection{})
		return in, func() { closeQuietly(in.body) }, err
	})}
	var result interface{ WriteText(io.Writer) error }
	if x.request != 0 {
		result, err = explain.One(e.stop, src, x.request)
	} else {
		result, err = explain.Slowest(e.stop, src, x.query)
	}
	if err != nil {
		return err
	}
	var out strings.Builder
	if x.format == "json" {
		err = json.NewEncoder(&out).Encode(result)
	} else {
		err = result.WriteText(&out)
	}
	return cmp.Or(err, e.print(out.String()))
}

// memoryFile is a recording that came through a pipe.
type memoryFile struct{ *bytes.Reader }

func (memoryFile) Close() error { return nil }
