package rules

import (
	"slices"

	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/analysis/waitgraph"
	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// This file weighs the waits of a look that watched for no time, as a dump's. Any of them may be an instant old.

// isFatal reports whether the process was ended because some waiters did not move: a test that ran out of time, or a test or main with all asleep.
func (f *Facts) isFatal(w *event.Waiters) bool {
	return f.Death != nil && (f.Death.Kind == death.TimedOut && w.Jobs > 0 ||
		f.Death.Kind == rt.CrashAsleep && (f.Waits.IsMoment && w.Jobs > 0 || w.Unwakeable && slices.Contains(w.IDs, 1)))
}

// Fatal returns the waiters for whose sake the process was ended.
func (h *Hang) Fatal() (all []*event.Waiters) {
	for _, w := range h.Waiters {
		if h.Facts.isFatal(w) {
			all = append(all, w)
		}
	}
	return all
}

// IsUntimed reports whether nothing says that the waits have lasted.
func (h *Hang) IsUntimed() bool {
	return h.Facts.Waits.IsMoment && h.For < threshold.StuckAfter && h.Fatal() == nil && !h.Links[0].Group.Unwakeable
}

// mayPass reports whether a healthy program could look the same for an instant. A deadlock of locks could not,
// nor a lock that is held while waiting for another goroutine, when none is at work.
func (h *Hang) mayPass() bool {
	root := h.Links[0]
	switch {
	case !h.IsUntimed():
		return false
	case h.Verdict == waitgraph.Deadlock:
		return !slices.ContainsFunc(h.Links, func(l waitgraph.Link) bool { return l.Group.Kind.IsLock() }) && h.Pattern == waitgraph.MixedCycle
	case h.Pattern == waitgraph.NilChannel:
		return false
	case h.Pattern != waitgraph.HolderBlocked || root.Waits == nil || !root.Holder.Role.IsHold():
		return true
	}
	isOwn := h.Facts.Waits.StackOf(root.Group).Library.Name == ""
	needsPeer := slices.Contains([]event.ObjectKind{event.ObjectChannel, event.ObjectWaitGroup, event.ObjectCond}, root.Waits.Kind)
	return !isOwn || !needsPeer || !h.Facts.Waits.Look.AtRest || len(h.Facts.Waits.HoldersOf(root.Group)) > 0
}

// isEveryday reports whether waits that may pass are not even worth a note: channels that seem to wait for each other, or a few at a library's lock.
func (h *Hang) isEveryday() bool {
	return h.mayPass() && (h.IsDeadlock() || h.Goroutines() <= waitgraph.Crowd && !h.Facts.Waits.StackOf(h.Links[0].Group).IsUsers())
}
