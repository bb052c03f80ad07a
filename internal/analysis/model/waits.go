package model

import (
	"cmp"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/words"
)

// Waits is the last look at the goroutines that do not move: what each waits for, and who holds that.
type Waits struct {
	// Look is nil if the recording has none.
	Look *event.WaitLook
	// Watched is how long the recording had been looking by then.
	Watched time.Duration
	// IsMoment says that the look had none before it, as a dump has not. A wait of no known length then has a For of 0.
	IsMoment bool
	Taken    []Taken
	// Stalls has the longest write that its peer took nothing of, in any look, for each of a few stacks.
	Stalls []Stall

	looks  event.WaitLooks
	stacks map[*event.Waiters]*Stack
	groups map[*event.Waiters]*Group
}

// StackOf describes where some waiters are.
func (w *Waits) StackOf(waiters *event.Waiters) *Stack {
	if s := w.stacks[waiters]; s != nil {
		return s
	}
	return NoStack
}

// GroupOf returns the group of the census that some waiters are in, or nil.
func (w *Waits) GroupOf(waiters *event.Waiters) *Group { return w.groups[waiters] }

func (w *Waits) add(r *event.Record) {
	if look := w.looks.Add(r); look != nil {
		w.Look = look
		for i := range look.Groups {
			if s := StallOf(look, &look.Groups[i]); s.For > 0 {
				w.keepStall(s)
			}
		}
	}
}

// tellGroups gives the census what otherwise only the trace would.
func (w *Waits) tellGroups() {
	for i := 0; w.IsMoment && i < len(w.Look.Groups); i++ {
		waiters := &w.Look.Groups[i]
		if g := w.GroupOf(waiters); g != nil {
			g.Longest, g.StartedBy = max(g.Longest, waiters.For), cmp.Or(g.StartedBy, words.FrameOf(waiters.Creator))
		}
	}
}

// finishWaits ties the look to the rest of the model. The provider has bounded its size.
func (m *Model) finishWaits() {
	w := &m.Waits
	if w.Look == nil {
		return
	}
	w.Watched, w.IsMoment = Interval{m.Info.Start, w.Look.Time}.Length(), m.Info.Origin() == event.FromDump
	if w.Look.Watched > 0 { // a capture may begin after the first look
		w.Watched = min(w.Watched, w.Look.Watched)
	}
	for i := range w.Look.Groups {
		waiters := &w.Look.Groups[i]
		stack := waiters.Stack.Frames
		state := frames.StateOf(stack)
		// The runtime's frames tell the state. The trace's stacks start after them.
		first := slices.IndexFunc(stack, func(f event.Frame) bool { return !frames.Is(f.Func, frames.Parking) })
		put(m.room, &w.stacks, waiters, m.stacks.describe(stack[max(first, 0):]))
		if waiters.Kind != event.WaitNone {
			put(m.room, &w.groups, waiters, m.Census.groupOf(stack, state))
		}
		w.narrow(waiters)
	}
	for i := range w.Stalls {
		w.Stalls[i].Stack = m.stacks.describe(w.Stalls[i].frames)
	}
	m.addTaken()
}
