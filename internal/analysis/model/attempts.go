package model

import (
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// Attempts is a call that failed, and the calls like it that its request then made, each
// after the last had failed. Values are not recorded, so a loop over items may look the same.
type Attempts struct {
	Interval
	First *Call // its Group has what they share
	// Count counts them all. Mended says that the last one succeeded.
	Count  int
	Mended bool
	// Looped says that the request made the call again after a success, as a loop over items does.
	Looped bool
	// Repeats has the first few attempts after the first.
	Repeats []Repeat

	target *Target // nil in a [Delay]
}

// Repeat is an attempt after the first.
type Repeat struct {
	Pause time.Duration // since the one before it ended
	// AsFirst says that it has the very stack of the first attempt.
	AsFirst bool
}

const (
	maxRepeats = 127
	// maxSideBySide is how far back in a request's failed calls a new one looks for what it repeats.
	maxSideBySide = 64
)

// Failures returns how many of the attempts failed.
func (a *Attempts) Failures() int {
	if a.Mended {
		return a.Count - 1
	}
	return a.Count
}

func (a *Attempts) size() int {
	return sizeOf[Attempts]() + sizeOf[Call]() + sizeOf[CallGroup]() + usualTexts + cap(a.Repeats)*sizeOf[Repeat]()
}

// BacksOff reports whether the attempts are told from a loop over items by their pauses, or by a function's name.
func (a *Attempts) BacksOff() bool {
	paused := 0
	for _, r := range a.Repeats {
		if r.Pause >= threshold.BackOff {
			paused++
		}
	}
	return 2*paused > len(a.Repeats) || slices.ContainsFunc(a.First.Group.Stack.Frames, func(f Frame) bool { return frames.IsRetrying(f.Func) })
}

// isRetry reports whether the call was repeated, and nothing shows that a loop over items did that.
func (a *Attempts) isRetry() bool { return a.Count > 1 && (!a.Looped || a.BacksOff()) }

// attemptList is the failed calls of one request, in the order in which they began to fail.
type attemptList []*Attempts

// extend adds a call to the attempts that it repeats, and returns those, or nil.
func (l attemptList) extend(r *room, c *Call, system string) *Attempts {
	for _, a := range slices.Backward(l[max(len(l)-maxSideBySide, 0):]) {
		if a.First.Name != c.Name || a.First.Group.Work.System != system || c.From < a.To {
			continue
		}
		if a.Mended {
			a.Looped = true
			continue
		}
		at, began := c.stack, a.First.stack
		if at != NoStack && began != NoStack && at.Place.Func != began.Place.Func {
			continue
		}
		if len(a.Repeats) < maxRepeats {
			push(r, &a.Repeats, Repeat{time.Duration(c.From - a.To), at == began || slices.Equal(at.Frames, began.Frames)})
		}
		// After the peer has failed, any answer of its own will do.
		outcome := outcomeOf(c.Failure, c.Status)
		answered := outcome == Succeeded || outcome == Absent && outcomeOf(a.First.Failure, a.First.Status) == Broken
		a.Count, a.To, a.Mended = a.Count+1, c.To, answered && !c.Open
		return a
	}
	return nil
}

// begin adds a failed call that repeats none. It returns nil if there is no room.
func (l *attemptList) begin(r *room, c *Call) *Attempts {
	a := allocate(r, Attempts{Interval: c.Interval, First: c, Count: 1}, 0)
	if a == nil || !push(r, (*[]*Attempts)(l), a) {
		return nil
	}
	// extend has just marked the earlier rounds of a loop.
	a.Looped = slices.ContainsFunc((*l)[max(len(*l)-maxSideBySide, 0):], func(earlier *Attempts) bool { return earlier.Looped && earlier.First.Name == c.Name })
	return a
}

// retries returns the calls that a request repeated after they had failed.
func (own *ownRecords) retries(r *room) []*Attempts {
	var all attemptList
	for _, c := range own.calls {
		if all.extend(r, c, c.Group.Work.System) == nil && outcomeOf(c.Failure, c.Status) == Broken {
			all.begin(r, c)
		}
	}
	return slices.DeleteFunc(all, func(a *Attempts) bool { return !a.isRetry() })
}
