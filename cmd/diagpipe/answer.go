package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"strings"
	"time"
)

// answer is the result of an analysis, which is written as text or as JSON.
type answer interface{ WriteText(io.Writer) error }

func (e *env) printAnswer(format string, a answer) (err error) {
	var out strings.Builder
	if format == "json" {
		encoder := json.NewEncoder(&out)
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(a)
	} else {
		err = a.WriteText(&out)
	}
	return cmp.Or(err, e.print(out.String()))
}

// question is the flags of a command that a server answers after watching for a while,
// and that is answered here for a file.
type question struct {
	flags *flags
	selection
	format  string
	seconds string // the default
	watch   time.Duration
}

func (f *flags) questionFlags(seconds string) *question {
	q := &question{flags: f, format: "text", seconds: seconds}
	f.param("seconds N", "how long to watch a server (default: "+seconds+")")
	f.param("duration TIME", "another name for --seconds")
	f.add("f,format NAME", "text or json (default: text)", into(&q.format, oneOf("text", "json")))
	f.rangeFlags(&q.selection)
	f.sourceFlag()
	return q
}

// open returns the targets that the arguments name, which the caller closes.
func (q *question) open(e *env, args []string, allAddresses bool) (targets, error) {
	ts, err := listTargets(e, args, allAddresses)
	if err != nil {
		return nil, err
	}
	if err := ts.checkFlags(q.flags, &q.selection); err != nil {
		return nil, err
	}
	if q.watch, err = watchTime(q.flags.params, q.seconds); err != nil {
		return nil, err
	}
	return ts.open(e), nil
}

// params returns the question as a target's server takes it.
func (q *question) params(t *target, format string) url.Values {
	if t.isLive() {
		return url.Values{"format": {format}, "seconds": {q.watch.String()}}
	}
	return q.addTo(url.Values{"format": {format}})
}

// relay prints a server's own answer.
func (c *client) relay(route string, params url.Values) error {
	body, err := c.get(c.env.stop, route, params)
	if err != nil {
		return err
	}
	defer closeQuietly(body)
	text, err := io.ReadAll(body)
	if err != nil {
		return fmt.Errorf("reading the answer of %s: %w", c.base, err)
	}
	return c.env.print(string(text))
}
