package model

import (
	"slices"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// narrow leaves of the wait of a request or a job only what it is there for. Its context and its timers
// are ways to give up. And while its question lies in a queue, it is the queue that it waits for.
// A queue inside a client of another system is no such thing: the peer is what it waits for.
func (w *Waits) narrow(g *event.Waiters) {
	stack, objects := w.StackOf(g), w.Look.Objects
	isWork := g.Jobs > 0 || stack.Has(frames.Handler) && !stack.Has(frames.LongLived)
	if g.Queue > 0 && (!isWork || !g.Once || g.Unwakeable || stack.AtPool || stack.IsRemote()) {
		g.Queue = 0
	}
	switch {
	case g.Queue > 0:
		g.Kind, g.On, g.Rest = event.WaitSend, []event.Wait{{Object: g.Queue - 1, Kind: event.WaitSend}}, false
	case g.Kind != event.WaitSelect || !isWork || stack.AtPool || stack.Has(frames.HTTPCall):
	default:
		on := slices.DeleteFunc(slices.Clone(g.On), func(wait event.Wait) bool { return wait.Kind == event.WaitReceive && objects[wait.Object].IsSignal() })
		if i := slices.IndexFunc(on, func(wait event.Wait) bool { return wait.Kind == event.WaitSend }); i >= 0 {
			on = on[i : i+1]
		}
		if len(on) > 0 {
			g.On = on
		}
		if len(on) == 1 {
			g.Kind = on[0].Kind
		}
	}
}

// HoldersOf returns the goroutines that hold or would serve what some waiters wait for.
func (w *Waits) HoldersOf(g *event.Waiters) (all []*event.Waiters) {
	for _, h := range w.Look.Holders {
		if h.Group >= 0 && slices.ContainsFunc(g.On, func(wait event.Wait) bool { return wait.Object == h.Object }) {
			all = append(all, &w.Look.Groups[h.Group])
		}
	}
	return all
}

// Taken is connections of one pool that one line has taken, and not given back.
type Taken struct {
	*event.Checkouts
	Stack *Stack
	// Holders are the goroutines that took them, if those have gone on from there and do not move.
	Holders *event.Waiters
}

func (m *Model) addTaken() {
	w := &m.Waits
	for i := range w.Look.Checkouts {
		c := &w.Look.Checkouts[i]
		taken := Taken{Checkouts: c, Stack: m.stacks.ofRecord(c.Stack)}
		if c.Group >= 0 && w.Look.Groups[c.Group].Kind != event.WaitNone {
			taken.Holders = &w.Look.Groups[c.Group]
		}
		push(m.room, &w.Taken, taken)
	}
}
