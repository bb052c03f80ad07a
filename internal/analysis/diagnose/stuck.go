package diagnose

import (
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/explain"
	"github.com/diagpipe/diagpipe/internal/analysis/goroutines"
	"github.com/diagpipe/diagpipe/internal/analysis/words"
)

const (
	// stuckAfter is how long a request must not have moved, in a recording that is longer.
	stuckAfter = 5 * time.Second
	// manySenders is more goroutines than wait to send in a pipeline that is only idle.
	manySenders = 100
)

// checkStuck finds requests that do not move, in a wait that is not for a mutex.
func checkStuck(f *facts) (found []*Finding, cannotTell string) {
	for _, g := range f.goroutines.Groups {
		if !f.isStuck(g) || len(found) == maxCauses {
			continue
		}
		finding := f.dig(&Finding{
			Severity: criticalIf(g.Serving && g.Unmoved >= 10), Summary: g.Summary,
			Advice:   "Find what should have ended that wait, and give it a deadline or a context.",
			Evidence: Evidence{"count": g.Count, "atLeastNs": g.AtLeast},
		}, askGoroutines, "").placed(g.At)
		if r := f.requestIn(g); r != nil {
			finding.Evidence["request"], finding.Evidence["route"] = r.ID, r.Route
			finding.Summary += " The oldest on record is " + words.Clip(r.Name) + ", in flight for " + words.Duration(r.Duration) + "."
		}
		found = append(found, finding)
	}
	if why := f.whyNoGoroutines(); why != "" || f.goroutines.Traced || !f.mayBeStuck {
		return found, why
	}
	if f.outOfTime {
		return found, whyOutOfTime
	}
	return found, "Some handlers were at the same place each time, but only the execution trace of go.sched tells whether they were the same ones."
}

func (f *facts) isStuck(g *goroutines.Group) bool {
	if g.IsDeadlocked() || g.Unmoved == 0 || g.AtLeast < max(min(stuckAfter, f.span()*8/10), shortestTrend) {
		return false
	}
	if g.Serving {
		return g.Stuck
	}
	// A job has no handler's frame, and may wait for others that do its work.
	return g.Stuck && (f.requestIn(g) != nil || g.Unmoved >= manySenders && !g.Growing) || g.IsReceiving() && f.requestIn(g) != nil
}

// requestIn returns the oldest request in flight whose goroutine is in a group, or nil.
func (f *facts) requestIn(g *goroutines.Group) *explain.Request {
	if f.explained == nil {
		return nil
	}
	for _, r := range f.explained.InFlight {
		if !r.Stream && slices.ContainsFunc(r.Stack, func(at explain.Frame) bool { return at.Func == g.At.Func && at.Line == g.At.Line }) {
			return r
		}
	}
	return nil
}
