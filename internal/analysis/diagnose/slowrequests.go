package diagnose

import (
	"cmp"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/explain"
	"github.com/diagpipe/diagpipe/internal/analysis/words"
)

const maxCauses = 5

var adviceByKind = map[explain.Kind]string{
	explain.Lock:     "Hold the lock for less time: move the slow work out from under it.",
	explain.Running:  "Make that code cheaper, or do it ahead of the request.",
	explain.Runnable: "Find what keeps the CPUs busy.",
	explain.GC:       "Allocate less, or give the garbage collector more room.",
	explain.Sleep:    "See whether that sleep or back-off has to be so long.",
	explain.Syscall:  "See what those system calls wait for: often a disk.",
	explain.Timeout:  "Find why the work does not finish before its deadline.",
	explain.Call:     "The time goes in what it calls, so look there next.",
	explain.Network:  "The time goes in what it calls, so look there next.",
}

var adviceByPattern = map[explain.Pattern]string{
	explain.NPlusOne:        "Fetch them in one query or one batch, not one by one.",
	explain.Leak:            "Make every path there commit, roll back or close, with a defer.",
	explain.OpenTransaction: "Keep that transaction short: do the slow work before it begins.",
}

// checkSlowRequests gives each cause of slow requests that no other rule tells of.
func checkSlowRequests(f *facts) (found []*Finding, cannotTell string) {
	if f.explained == nil && f.outOfTime {
		return f.slowRoutes(), f.whyNoRequests()
	}
	for _, g := range f.slowGroups() {
		told := g.Cause.Kind == explain.Pool || f.isToldAsUnmoved(g)
		if !told && !f.mayBeLongPolls(g) && len(found) < maxCauses {
			found = append(found, f.slowFinding(g, f.adviceOnCause(g.Cause.Kind)))
		}
	}
	return found, f.whyNoRequests()
}

func (f *facts) adviceOnCause(kind explain.Kind) string {
	if slices.Contains([]explain.Kind{explain.Unknown, explain.Runnable, explain.GC}, kind) && f.whyNoReadings() == "" && f.isThrashing() {
		return "The garbage collector slows every request while it runs this much, so mend that first."
	}
	return cmp.Or(adviceByKind[kind], "Look at what it waits for.")
}

// mayBeLongPolls is for requests that the execution trace did not see. It has gaps on a busy
// process, and lacks the last second or two of one that died, whose finding lists those in flight.
func (f *facts) mayBeLongPolls(g *explain.Group) bool {
	return g.Cause.Kind == explain.Unknown && (f.death != nil && allInFlight(g) || f.hasLongPolls(g.Slowest.Request.Route))
}

func allInFlight(g *explain.Group) bool {
	return !slices.ContainsFunc(g.Requests, func(r *explain.Request) bool { return !r.InFlight })
}

// isToldAsUnmoved reports whether the deadlock or the stuck rule has these requests.
func (f *facts) isToldAsUnmoved(slow *explain.Group) bool {
	if slow.Cause.At == nil || !allInFlight(slow) {
		return false
	}
	for _, g := range f.goroutines.Groups {
		if (g.IsDeadlocked() || f.isStuck(g)) && g.At.Func == slow.Cause.At.Func {
			return true
		}
	}
	return false
}

// slowGroups returns the worst cause of slow requests at each line of the user's code.
func (f *facts) slowGroups() (groups []*explain.Group) {
	if f.explained == nil {
		return nil
	}
	for _, g := range f.explained.Groups {
		at := g.Cause.At
		sameLine := func(other *explain.Group) bool {
			return at != nil && other.Cause.At != nil && *at == *other.Cause.At && g.Cause.Kind == other.Cause.Kind && slices.Equal(g.Routes, other.Routes)
		}
		if !g.Minor && !slices.ContainsFunc(groups, sameLine) {
			groups = append(groups, g)
		}
	}
	return groups
}

// wasOneMoment reports whether a cause struck once and briefly, on a route that was well
// otherwise. Any machine stalls now and then, and what was waiting at the time gets the blame.
func (f *facts) wasOneMoment(g *explain.Group) bool {
	const moment, fewestOthers = 500 * time.Millisecond, 10
	slowest := g.Slowest.Request
	if g.Cause.Pattern != "" || f.span() < 6*moment {
		return false
	}
	var struck int64
	for _, r := range g.Requests {
		if r.Duration < slowest.Duration/2 {
			continue
		}
		if struck++; r.InFlight || r.Duration > moment || r.Start.Sub(slowest.Start).Abs() > moment {
			return false
		}
	}
	route := f.outcomes.byRoute[slowest.Route]
	return route != nil && route.total >= max(fewestOthers, 4*struck)
}

func (f *facts) slowFinding(g *explain.Group, advice string) *Finding {
	slowest := g.Slowest.Request
	finding := &Finding{
		Severity: Warning, Summary: g.Summary, Advice: cmp.Or(adviceByPattern[g.Cause.Pattern], advice),
		Evidence: Evidence{"cause": g.Cause.Kind, "count": g.Count, "routes": g.Routes, "request": slowest.ID, "slowestNs": slowest.Duration, "guess": g.Cause.Guess},
	}
	if f.wasOneMoment(g) {
		finding.Severity = Note
		finding.Summary += " That was one moment, and it has passed."
	}
	if slowest.TraceID != "" {
		finding.Evidence["traceId"] = slowest.TraceID
	}
	if at := g.Cause.At; at != nil {
		finding.placed(words.Frame{Func: at.Func, File: at.File, Line: at.Line})
	}
	return f.dig(finding, askRequests, slowest.Route)
}
