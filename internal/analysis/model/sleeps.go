package model

import (
	"cmp"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// The trace has no timer's due time. So only what ran meanwhile, and the other sleeps at a line, tell a long sleep from one that ended late.

// timerAwaitedCPU reports whether a sleep ended just as a goroutine that had run nearly all through it gave
// up its CPU. The runtime looks at its timers only between goroutines, so this one was due at any time before.
func (t *trace) timerAwaitedCPU(sleep Interval) bool {
	if sleep.Length() < threshold.LongRun || sleep.Length() >= threshold.Moment {
		return false
	}
	if t.longRuns == nil {
		t.findLongRuns()
	}
	slack := int64(threshold.Of(threshold.LateTimerSlack, sleep.Length()))
	i, _ := slices.BinarySearchFunc(t.longRuns, sleep.To-slack, func(run Interval, to int64) int { return cmp.Compare(run.To, to) })
	for ; i < len(t.longRuns) && t.longRuns[i].To <= sleep.To; i++ {
		if t.longRuns[i].From <= sleep.From+slack {
			return true
		}
	}
	return false
}

func (t *trace) findLongRuns() {
	t.longRuns = []Interval{}
	for _, g := range t.goroutines {
		for i := 0; i < len(g.segments); i++ {
			from := g.segments[i].start
			for i+1 < len(g.segments) && g.segments[i].state() == frames.Running && g.segments[i+1].state() == frames.Running {
				i++ // each sample begins a segment
			}
			if run := (Interval{from, g.end(i)}); g.segments[i].state() == frames.Running && run.Length() >= threshold.LongRun {
				t.longRuns = append(t.longRuns, run)
			}
		}
	}
	slices.SortFunc(t.longRuns, func(a, b Interval) int { return cmp.Compare(a.To, b.To) })
}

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
