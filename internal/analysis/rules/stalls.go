package rules

import (
	"slices"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// Stalled is a long write to a peer that took nothing, which has since ended.
type Stalled struct{ model.Stall }

// isBadStall reports whether the program's own code has long been writing to a peer that takes nothing.
// What it has for that peer then queues up. A copy between two streams has no queue, and may be paused for long.
func (f *Facts) isBadStall(stack *model.Stack, s model.Stall) bool {
	return stack.Place.User && !stack.Has(frames.Copies) && s.For >= f.longWait() && isLong(f.Model, s.Unsent)
}

func (f *Facts) isStalled(w *event.Waiters) bool {
	return f.isBadStall(f.Waits.StackOf(w), model.StallOf(f.Waits.Look, w))
}

// endedStalls returns those that no hang tells of. A handler's is told as a slow request.
func (f *Facts) endedStalls() (found []*Finding) {
	for _, s := range f.Waits.Stalls {
		at := s.Stack.Place
		goesOn := func(h *Hang) bool { return f.Waits.StackOf(h.Links[0].Group).Place == at }
		told := slices.ContainsFunc(f.Hangs, goesOn) || slices.ContainsFunc(found, func(other *Finding) bool { return other.At == at })
		if !told && !s.Stack.Has(frames.Handler) && f.isBadStall(s.Stack, s) {
			found = append(found, &Finding{Severity: Warning, Basis: Read, Key: CauseKey{Func: at.Func}, Fault: Stalled{s}, At: at, Culprits: guessed(at)})
		}
	}
	return found
}
