package main

import (
	"context"
	"io"

	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/event"
)

var goroutinesCommand = groupsCommand("goroutines", "List goroutines in groups, those that grow or are stuck first", "3",
	"go.goroutines,go.sched,go.waits", analysis.Goroutines)

// groupsCommand returns a command that asks the route of its name, or makes the same report of a recording.
// fromPprof is what it records of a server that has only net/http/pprof, or "" if that has nothing for it.
func groupsCommand[R interface{ WriteText(io.Writer) error }](name, summary, seconds, fromPprof string, analyze func(context.Context, *model.Source, event.Range) (R, error)) *command {
	return &command{
		name: name, args: "URL|FILE", summary: summary,
		details: "Given a server, it watches that for a while. It also reads the URL of a session or a capture,\n" +
			"a recording, a goroutine dump or an execution trace, - for standard input, or a black box's folder.",
		examples: []string{"localhost:8080", "localhost:8080 --seconds 30", "trace.nettrace --format json"},
		setUp: func(f *flags) func(*env, []string) error {
			q := f.questionFlags(seconds)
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
				if t.answers() || t.client != nil && fromPprof == "" {
					ts.announce(e, q.watch)
					return t.client.relay("/"+name, q.params(t, q.format))
				}
				if ts.load(e, fromPprof, q.watch); t.err != nil {
					return t.err
				}
				for i, t := range ts { // the dumps of one text
					span, err := t.span(&q.selection)
					if err != nil {
						return err
					}
					report, err := analyze(e.stop, &model.Source{Source: t.recording}, span)
					if err == nil && len(ts) > 1 && q.format == "text" {
						err = e.print(when(i > 0, "\n", "") + "===== " + t.name + " =====\n\n")
					}
					if err != nil {
						return err
					}
					if err := e.printAnswer(q.format, report); err != nil {
						return err
					}
				}
				return nil
			}
		},
	}
}
