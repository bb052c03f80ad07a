package diagnose

import (
	"fmt"

	"github.com/diagpipe/diagpipe/internal/analysis/trend"
)

// checkDeadlock finds waits for a mutex that never move.
func checkDeadlock(f *facts) (found []*Finding, cannotTell string) {
	d := f.goroutines.Deadlock
	if d == nil {
		return nil, f.whyNoGoroutines()
	}
	if d.Guess && f.outOfTime { // on a starved process any mutex may have a growing queue
		return nil, fmt.Sprintf("Goroutines were waiting for a mutex in %s each time that they were counted. %s", d.Locks[0].Frame, whyOutOfTime)
	}
	return []*Finding{f.dig(&Finding{
		Severity: criticalIf(!d.Guess), Summary: d.Summary,
		Advice:   "Look for two locks taken in opposite orders, a lock taken twice, or a path that never unlocks. A restart ends it for now.",
		Evidence: Evidence{"locks": d.Locks, "guess": d.Guess},
	}, askGoroutines, "").placed(d.Locks[0].Frame)}, ""
}

// whyNoGoroutines says why the goroutines cannot be judged, or returns "".
func (f *facts) whyNoGoroutines() string {
	switch {
	case f.goroutines.Counts == 0:
		return "The recording does not say where goroutines were, as go.goroutines and go.sched do."
	case f.goroutines.Counts < trend.MinPoints || f.span() < shortestTrend:
		return "The recording is too short to show what goroutines do over time."
	}
	return ""
}
