package diagnose

import "github.com/diagpipe/diagpipe/internal/analysis/explain"

// checkPool finds requests that wait for a pool's connection or slot.
func checkPool(f *facts) (found []*Finding, cannotTell string) {
	for _, g := range f.slowGroups() {
		if g.Cause.Kind == explain.Pool && len(found) < maxCauses {
			finding := f.slowFinding(g, "Give each one back sooner, or make the pool larger if what is behind it can take more.")
			if g.Cause.Pattern == explain.Leak {
				finding.Severity = Critical
			}
			found = append(found, finding)
		}
	}
	return found, f.whyNoRequests()
}
