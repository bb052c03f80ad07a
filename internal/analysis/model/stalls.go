package model

import (
	"cmp"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
)

// Stall is a write to a TCP peer that takes nothing. A deadline often ends one before the last look.
type Stall struct {
	Stack *Stack // set in [Waits.Stalls]
	Peer  string
	// For is how long the write was seen to stall, and Unsent how long the kernel says that nothing was sent.
	For, Unsent time.Duration

	frames []event.Frame
}

const maxStalls = 8

// StallOf returns the longest among some waiters. Its For is 0 if they have none.
func StallOf(look *event.WaitLook, w *event.Waiters) (s Stall) {
	for _, wait := range w.On {
		// A connection may have been idle for long before the write began.
		if o := &look.Objects[wait.Object]; w.Kind == event.WaitWrite && min(o.Unsent, w.For) > s.For {
			s = Stall{Peer: o.Name, For: min(o.Unsent, w.For), Unsent: o.Unsent, frames: w.Stack.Frames}
		}
	}
	return s
}

func (w *Waits) keepStall(s Stall) {
	if i := slices.IndexFunc(w.Stalls, func(kept Stall) bool { return slices.Equal(kept.frames, s.frames) }); i < 0 {
		w.Stalls = append(w.Stalls, s)
	} else if s.For > w.Stalls[i].For {
		w.Stalls[i] = s
	}
	slices.SortStableFunc(w.Stalls, func(a, b Stall) int { return cmp.Compare(b.For, a.For) })
	w.Stalls = w.Stalls[:min(len(w.Stalls), maxStalls)]
}
