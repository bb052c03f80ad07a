package main

import (
	"cmp"

	"github.com/diagpipe/diagpipe/internal/analysis/diff"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
)

var errOneToDiff = usagef("missing a recording: give the one before, and then the one after")

var diffCommand = &command{
	name: "diff", args: "A B", summary: "Say which functions, allocation sites and routes changed from A to B",
	details: "Each is a file, a black box's folder, or the URL of a session or a capture. A server\n" +
		"is recorded first. Amounts are per request if both have requests, and otherwise per second.\n" +
		"Of two goroutine dumps, which may be in one file, it says what grew and what did not move.",
	examples: []string{"before.nettrace after.nettrace", "stable:8080 canary:8080 --seconds 30", "a.nettrace b.nettrace --format json -n 0"},
	setUp: func(f *flags) func(*env, []string) error {
		q, rows := f.questionFlags("10"), 10
		f.add("n,rows N", "the length of each table; 0 is all (default: 10)", into(&rows, rowCount))
		return func(e *env, args []string) error {
			switch {
			case len(args) == 0, len(args) == 1 && !isRecorded(args[0]):
				return errOneToDiff
			case len(args) > 2:
				return usagef("diff compares two recordings, but got %d arguments", len(args))
			}
			ts, err := q.open(e, args, false)
			if err != nil {
				return err
			}
			defer ts.close()
			if len(ts) > 2 {
				e.say("Of the %d dumps, these are the first and the last.", len(ts))
				ts = targets{ts[0], ts[len(ts)-1]}
			}
			if len(ts) < 2 && len(args) == 1 {
				return cmp.Or(ts[0].err, errOneToDiff)
			} else if len(ts) < 2 {
				return usagef("both name one server: record it before and after with diagpipe collect, and compare the files")
			}
			if err := cmp.Or(ts[0].err, ts[1].err); err != nil {
				return err
			}
			ts.load(e, "go.cpu:::hz=1000,go.heap,@request", q.watch)
			var sums [2]*diff.Recording
			ts.each(func(i int, t *target) error {
				span, err := t.span(&q.selection)
				if err == nil {
					sums[i], err = diff.Read(e.abort, t.name, t.recording, span)
				}
				return err
			})
			if err := cmp.Or(ts[0].err, ts[1].err); err != nil {
				return err
			}
			report, err := render.NewComparison(diff.Compare(sums[0], sums[1], rows))
			if err != nil {
				return err
			}
			return e.printAnswer(q.format, report)
		}
	},
}
