package diagnose

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/explain"
	"github.com/diagpipe/diagpipe/internal/analysis/goroutines"
	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/event"
)

const (
	// stuckAfter is how long a request must not have moved, in a recording that is longer.
	stuckAfter = 5 * time.Second
	// manySenders is more goroutines than wait to send in a pipeline that is only idle.
	manySenders = 100
	// manyStuckHandlers makes a finding critical.
	manyStuckHandlers = 10
)

// checkStuck finds requests that do not move, in a wait that is not for a mutex or a pool.
func checkStuck(f *facts) (found []*Finding, cannotTell string) {
	for _, g := range f.goroutines.Groups {
		if !f.isStuck(g) || f.waitsForPool(g) || len(found) == maxCauses {
			continue
		}
		finding := f.dig(&Finding{
			Severity: criticalIf(g.Serving && g.Unmoved >= manyStuckHandlers), Summary: g.Summary,
			Advice:   "Find what should have ended that wait, and give it a deadline or a context.",
			Evidence: Evidence{"count": g.Count, "atLeastNs": g.AtLeast},
		}, askGoroutines, "").placed(g.At)
		if r := f.requestIn(g); r != nil {
			finding.Evidence["request"], finding.Evidence["route"] = r.ID, r.Route
			finding.Summary += " The oldest on record is " + words.Clip(r.Name) + ", in flight for " + words.Duration(r.Duration) + "."
		} else if g.Serving && g.IsReceiving() {
			finding.Advice += " An idle stream looks the same, unless it also selects on its request's context."
		}
		found = append(found, finding)
	}
	if i := slices.IndexFunc(f.idleStreams, func(g *goroutines.Group) bool { return g.Growing }); i >= 0 {
		return found, fmt.Sprintf("Ever more streams wait on one channel in %s. They may be new clients, or never end when a client leaves.", f.idleStreams[i].At)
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
		return g.Stuck && !slices.Contains(f.idleStreams, g)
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
		if !r.Stream && slices.ContainsFunc(r.Stack, func(at explain.Frame) bool { return isAt(&at, g) }) {
			return r
		}
	}
	return nil
}

// findIdleStreams finds the handlers that look stuck, but are streams with nothing to send.
// An explanation leaves streams out, so it lists the requests of their routes.
func (f *facts) findIdleStreams(ctx context.Context, src *explain.Source, span event.Range) error {
	if f.explained.Streams == 0 {
		return nil
	}
	listed := 0
	for _, g := range f.goroutines.Groups {
		if !g.Serving || !g.IsReceiving() || !f.isStuck(g) || len(g.Routes) == 0 || f.requestIn(g) != nil || listed == maxCauses {
			continue
		}
		listed++
		list, err := explain.List(ctx, src, explain.Query{Range: span, Route: g.Routes[0].Route})
		if err != nil {
			return err
		}
		if slices.ContainsFunc(list.Requests, func(r *explain.Request) bool { return r.InFlight && r.Stream }) {
			f.idleStreams = append(f.idleStreams, g)
		}
	}
	return nil
}
