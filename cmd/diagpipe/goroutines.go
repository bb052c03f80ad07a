package main

import (
	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
)

var goroutinesCommand = &command{
	name: "goroutines", args: "URL|FILE", summary: "List goroutines in groups, those that grow or are stuck first",
	details: "Given a server, it watches that for a while. It also reads the URL of a session or a capture,\n" +
		"a .nettrace file, - for standard input, or a black box's folder.",
	examples: []string{"localhost:8080", "localhost:8080 --seconds 30", "trace.nettrace --format json"},
	setUp: func(f *flags) func(*env, []string) error {
		q := f.questionFlags("3")
		return func(e *env, args []string) error {
			if _, err := oneArg(args, "a server's URL, or a recording"); err != nil {
				return err
			}
			ts, err := q.open(e, args, false)
			if err != nil {
				return err
			}
			defer ts.close()
			t := ts[0]
			if t.err != nil {
				return t.err
			}
			if t.client != nil {
				ts.announce(e, q.watch)
				return t.client.relay("/goroutines", q.params(t, q.format))
			}
			span, err := t.span(&q.selection)
			if err != nil {
				return err
			}
			report, err := analysis.Goroutines(e.stop, &model.Source{Source: t.recording}, span)
			if err != nil {
				return err
			}
			return e.printAnswer(q.format, report)
		}
	},
}
