package diagnose

import (
	"fmt"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
)

// longQueue is a wait for a CPU of several time slices.
const longQueue = 30 * time.Millisecond

// checkCPU finds more work than there are CPUs for. CPUs that are merely all in use are no fault.
func checkCPU(f *facts) (found []*Finding, cannotTell string) {
	if why := f.whyNoReadings(); why != "" {
		return nil, why
	}
	recent, now := f.recent(), f.latest()
	crowded := func(r reading) bool { return r.runnable >= 2*r.procs }
	// The runtime times only some of the waits, so a reading may have seen none.
	waited := mean(recent, func(r reading) float64 { return r.schedLatency.Seconds() })
	if shareOfTime(recent, crowded) < 0.75 || waited < longQueue.Seconds() {
		return nil, ""
	}
	used := mean(recent, cpuOf)
	queued := mean(recent, func(r reading) float64 { return float64(r.runnable) })
	where, at := f.busiest()
	finding := &Finding{
		Severity: Warning,
		Summary: fmt.Sprintf("There is more work than CPUs: about %.0f goroutines are queued for %s, of which the process gets %.1f, and they wait up to %s for a turn.%s",
			queued, cpus(now.cores()), used, words.Duration(time.Duration(waited*1e9)), where),
		Advice:   "Make the busiest function cheaper, bound how many run it at once, or add CPUs.",
		Evidence: Evidence{"cpu": used, "cpuLimit": now.cores(), "runnable": queued},
	}
	if used < 0.6*now.cores() {
		finding.Advice += " Other processes on the machine seem to take the rest."
	}
	return []*Finding{f.dig(finding, askCPU, "").placed(at)}, ""
}
