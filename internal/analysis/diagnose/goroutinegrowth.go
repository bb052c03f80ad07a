package diagnose

import (
	"fmt"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
)

// leastGoroutineLeak is more new goroutines than a few clients bring.
const leastGoroutineLeak = 8

// checkGoroutineGrowth finds groups of goroutines that grow steadily.
func checkGoroutineGrowth(f *facts) (found []*Finding, cannotTell string) {
	for _, g := range f.goroutines.Groups {
		// Handlers that pile up are the deadlock, stuck or slow-requests rule's to tell of, or else are
		// long polls. Each has a goroutine or two of the server's beside it, which are at no code of the user's.
		pilingUp := g.Serving || g.IsDeadlocked() || !g.IsUsers() && f.handlerGrowth() >= g.Growth/3
		if !g.Growing || g.Growth < leastGoroutineLeak || pilingUp || g.IsCompanion() || len(found) == maxLeaks {
			continue
		}
		finding := f.dig(&Finding{
			Severity: Warning, Summary: g.Summary,
			Advice:   "Give them a way to end: a context that is cancelled, a channel that is closed or has a buffer, a body or a connection that is closed.",
			Evidence: Evidence{"count": g.Count, "growth": g.Growth, "perSecond": g.PerSecond, "startedBy": g.StartedBy},
		}, askGoroutines, "").placed(g.At)
		if g.AwaitsBody() {
			finding.Advice = "Close the body of every response, on every path: defer resp.Body.Close()."
		}
		if len(g.Routes) > 0 {
			finding.Evidence["route"] = g.Routes[0].Route
		}
		found = append(found, finding)
	}
	if f.goroutines.Counts > 0 || f.whyNoReadings() != "" {
		return found, f.whyNoGoroutines()
	}
	// The counters give their number, and no more.
	rise := f.series(func(r reading) int64 { return r.goroutines - 2*max(r.inFlight, 0) }).Rise(10 * leastGoroutineLeak)
	if rise == nil {
		return nil, ""
	}
	return []*Finding{f.dig(&Finding{
		Severity: Warning,
		Summary:  fmt.Sprintf("Goroutines grew by %s in %s, to %s.", words.Number(rise.Change()), words.Duration(rise.Span()), words.Number(f.latest().goroutines)),
		Advice:   "A recording with go.goroutines says where they are.",
		Evidence: Evidence{"count": f.latest().goroutines, "growth": rise.Change(), "perSecond": rise.PerSecond()},
	}, askGoroutines, "")}, ""
}

// handlerGrowth returns how many more handlers there are than at the start.
func (f *facts) handlerGrowth() (growth int64) {
	for _, g := range f.goroutines.Groups {
		if g.Serving {
			growth += g.Growth
		}
	}
	return growth
}
