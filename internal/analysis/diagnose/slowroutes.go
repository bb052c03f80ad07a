package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/explain"
	"github.com/diagpipe/diagpipe/internal/analysis/goroutines"
	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// slowOutcomes counts the slow requests of a route, and keeps the slowest.
type slowOutcomes struct {
	count int64

	name, traceID string
	request       uint64
	duration      time.Duration
}

func (s *slowOutcomes) add(r *event.Record, w *event.Work) {
	if r.Duration < explain.AlwaysSlow || w.Stream {
		return
	}
	if s.count++; r.Duration > s.duration {
		s.name, s.traceID, s.request, s.duration = words.Clip(w.Name()), w.TraceID(), r.Activity, r.Duration
	}
}

// slowRoutes tells of slow requests by their durations alone, when there was no time to explain them.
func (f *facts) slowRoutes() (found []*Finding) {
	routes := slices.SortedFunc(maps.Values(f.outcomes.byRoute), func(a, b *routeOutcomes) int {
		return cmp.Or(cmp.Compare(b.slow.count, a.slow.count), cmp.Compare(a.route, b.route))
	})
	for _, r := range routes {
		if r.slow.count == 0 || f.hasLongPolls(r.route) || len(found) == maxCauses {
			continue
		}
		finding := &Finding{
			Severity: Warning,
			Summary: fmt.Sprintf("%s of %s to %s took %s or more, and request %d took %s. The process is too short of CPU to find where that time went.",
				words.Number(r.slow.count), words.Count(r.total, "request"), r.slow.name, words.Duration(explain.AlwaysSlow), r.slow.request, words.Duration(r.slow.duration)),
			Advice:   f.adviceOnCause(explain.Runnable),
			Evidence: Evidence{"cause": explain.Unknown, "count": r.slow.count, "routes": []string{r.slow.name}, "request": r.slow.request, "slowestNs": r.slow.duration},
		}
		if r.slow.traceID != "" {
			finding.Evidence["traceId"] = r.slow.traceID
		}
		found = append(found, f.dig(finding, askRequests, r.route))
	}
	return found
}

// hasLongPolls reports whether handlers of a route were waiting on purpose at the last count of goroutines.
func (f *facts) hasLongPolls(route string) bool {
	return slices.ContainsFunc(f.goroutines.Groups, func(g *goroutines.Group) bool {
		if !g.Serving || !slices.Contains(g.RouteNames(), route) {
			return false
		}
		stack := stackOf(g)
		state := frames.StateOf(stack)
		return state.Blocked() && f.program.IsLongPoll(stack, state)
	})
}

// stackOf returns a group's stack as package frames takes it.
func stackOf(g *goroutines.Group) []event.Frame {
	stack := make([]event.Frame, len(g.Stack))
	for i, at := range g.Stack {
		stack[i] = event.Frame{Func: at.Func, File: at.File, Line: at.Line}
	}
	return stack
}
