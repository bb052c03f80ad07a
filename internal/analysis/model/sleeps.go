package model

import (
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// The trace has no timer's due time. So only the other sleeps at a line tell a long one from one that a busy machine ended late.

// sleeps is those at one stack that ended within a moment.
type sleeps struct {
	brief  int             // too brief to slow anything
	others []time.Duration // shortest first
}

func (t *trace) sleepsAt(stack gotrace.StackID) sleeps {
	if t.sleeps != nil {
		return t.sleeps[stack]
	}
	t.sleeps = map[gotrace.StackID]sleeps{}
	for _, g := range t.goroutines {
		for i, s := range g.segments {
			if s.state() != frames.Sleep || g.end(i) >= s.start+int64(threshold.Moment) {
				continue
			}
			at := t.sleeps[s.stack]
			if d := time.Duration(g.end(i) - s.start); d < threshold.NeverSlow {
				at.brief++
			} else {
				at.others = append(at.others, d)
			}
			t.sleeps[s.stack] = at
		}
	}
	for _, at := range t.sleeps {
		slices.Sort(at.others)
	}
	return t.sleeps[stack]
}

// mayHaveOverslept reports whether most sleeps at a stack were brief, and the rest were of all lengths up to d.
// Those that a program asks for now and then stand apart from the brief ones.
func (t *trace) mayHaveOverslept(stack gotrace.StackID, d time.Duration) bool {
	if d < threshold.NeverSlow || d >= threshold.Moment {
		return false
	}
	at := t.sleepsAt(stack)
	farShorter, _ := slices.BinarySearch(at.others, d/threshold.TimesTheMedian)
	shorter, _ := slices.BinarySearch(at.others, threshold.Of(threshold.NearlyAll, d))
	return at.brief > len(at.others) && shorter >= threshold.SeveralRequests && shorter > farShorter
}
