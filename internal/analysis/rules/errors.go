package rules

import (
	"cmp"
	"slices"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
)

// Failing is an endpoint whose requests fail.
type Failing struct{ *model.Endpoint }

// Share returns the part of its requests that failed.
func (e Failing) Share() float64 { return float64(e.Failed) / float64(e.Ended) }

func failingEndpoints(f *Facts) (found []*Finding) {
	for _, e := range slices.SortedStableFunc(slices.Values(f.Endpoints), func(a, b *model.Endpoint) int { return cmp.Compare(b.Failed, a.Failed) }) {
		// A route that is seldom asked is broken if it always fails. One path of a proxy's is not.
		several, always := e.Failed >= threshold.Failures, e.Failed > 0 && e.Failed == e.Ended && (e.Routed || f.allFailed())
		few := !several && !always || (Failing{e}).Share() < threshold.FailingShare
		if few && panicOf(e).Func == "" {
			continue
		}
		finding := &Finding{
			Severity: criticalIf(several && Failing{e}.Share() >= threshold.OutageShare), Basis: Declared,
			Key: CauseKey{Work: e.Key}, Fault: Failing{e},
		}
		if few {
			finding.Severity = Note
		}
		if clue := e.Failure.Clue; clue != nil {
			finding.At, finding.Culprits = clue.At, culprits(!clue.Panic, clue.At)
		}
		found = append(found, finding)
	}
	return found
}

// allFailed reports whether no request without a route succeeded.
func (f *Facts) allFailed() bool {
	return !slices.ContainsFunc(f.Endpoints, func(e *model.Endpoint) bool { return !e.Routed && !e.Inferred() && e.Failed < e.Ended })
}
