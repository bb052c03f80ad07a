package rules

import (
	"cmp"
	"slices"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/event"
)

// Canceled is calls, or requests, whose contexts end in one way.
type Canceled struct{ *model.CancelGroup }

// isMistake reports whether the calls ran under a context that was never meant to last for them.
// To cancel a call that another goroutine is making is how a program gives up on it.
func (c Canceled) isMistake() bool {
	if c.First.WasLeftRunning() {
		return !c.IsRace()
	}
	return c.First.Reason == event.CancelCalled && c.First.Cause == "" && 2*c.Early > c.Count
}

// IsRace reports whether the calls are the slower ones of several that were made for one answer.
func (c Canceled) IsRace() bool { return 2*c.Outrun > c.Count }

// canceledWork leaves out timeouts, which fail a call as its peer's errors do.
func canceledWork(f *Facts) (found []*Finding) {
	for _, g := range slices.SortedStableFunc(slices.Values(f.Cancellations.Groups), func(a, b *model.CancelGroup) int { return cmp.Compare(b.Count, a.Count) }) {
		c, fault, several := g.First, Canceled{g}, g.Count >= threshold.Failures
		worthTelling := several && c.Call != "" || fault.isMistake()
		if c.Reason == event.ClientHungUp {
			worthTelling = several && c.Call == "" && float64(g.Count) >= threshold.HangUpShare*float64(f.Declared())
		}
		if c.IsTimeout() || !worthTelling {
			continue
		}
		finding := &Finding{
			Severity: warningIf(several && fault.isMistake()), Basis: Read, Fault: fault, At: c.At,
			Key: CauseKey{Object: string(c.Reason), Func: c.At.Func, Culprit: c.Made.Func, Work: model.WorkKey{Name: c.Route}},
		}
		if c.Guess {
			finding.Basis = Inferred
		}
		switch {
		case c.Canceled.Func != "":
			finding.Culprits = culprits(c.Guess, c.Canceled, c.Made)
		case c.Made.Func != "":
			finding.Culprits = culprits(c.Guess, c.Made)
		case fault.isMistake():
			finding.Culprits = culprits(c.Guess || c.Reason != event.HandlerReturned, c.At)
		}
		found = append(found, finding)
	}
	return found
}
