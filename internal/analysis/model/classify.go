package model

import (
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

var kindOfState = [1 << stateBits]Kind{
	frames.Unknown: Unknown, frames.Gone: Unknown, frames.Running: Running, frames.Runnable: Runnable,
	frames.Syscall: Syscall, frames.GC: GC, frames.Mutex: Lock, frames.Sync: Channel, frames.Select: Channel,
	frames.Receive: Channel, frames.Send: Channel, frames.Network: Network, frames.Sleep: Sleep, frames.Waiting: Unknown,
	frames.Coroutine: Channel,
}

// classify sets the kind of a hop, and the call that it is part of.
func (w *walk) classify(h *hop) {
	if h.kind = kindOfState[h.state()]; h.kind == Unknown || h.kind == GC || h.kind == Runnable || h.kind == Lock {
		return
	}
	here := w.stack(h.stack)
	if c := w.callDuring(h); c != nil && spentInCall(h, here, c.Group) {
		if h.call, h.kind = c, InCall; c.Group.Work.Kind == event.PoolWait || here.AtPool {
			h.kind = Pool
		}
		return
	}
	switch {
	case h.kind == Syscall && here.Has(frames.SocketRead|frames.SocketWrite) && !here.Has(frames.Responding):
		if h.kind = Network; here.Has(frames.HTTPCall) {
			h.kind = InCall
		}
	case h.kind != Channel && h.kind != Network:
	case here.Has(frames.HTTPCall):
		h.kind = InCall
	case h.kind == Channel:
		h.kind = w.classifyChannel(h, here)
	}
	if h.kind == Sleep && h.g.end(h.index) < w.Now && w.timerAwaitedCPU(Interval{h.start, h.g.end(h.index)}) {
		h.kind = Runnable
	}
}

// callDuring returns the call that a hop's goroutine was in, or nil. One that began before
// the trace and has not ended has no mark there.
func (w *walk) callDuring(h *hop) *Call {
	if c := w.records.callOf(h.g.markAt(h.Middle())); c != nil || h.relation != "" {
		return c
	}
	if c := w.records.lastOpenCall; c != nil && c.From <= h.From && w.marks[c.id] == nil {
		return c
	}
	return nil
}

// spentInCall reports whether a hop inside a call's time is part of that call. A query
// lasts until its rows are closed, and an HTTP call until its body is, so the user's own
// work can lie inside one.
func spentInCall(h *hop, here *Stack, g *CallGroup) bool {
	switch {
	case here.Has(frames.HTTPCall):
		return h.kind != Running
	case g.IsHTTP():
		return false
	case here.Library.Name != "":
		return true
	case here == NoStack && g.Work.System == "SQLite":
		return true // it runs in the process, so a statement's time is running time, with no stack
	case h.kind == Network, here.Has(frames.SocketRead | frames.SocketWrite):
		return !here.Has(frames.Responding)
	}
	// A call that the user's code declares round its own work has no library to go by.
	return g.Stack != NoStack && g.Stack.Library.Name == "" && h.kind != Running
}

func (w *walk) classifyChannel(h *hop, here *Stack) Kind {
	there := w.stack(h.wakerStack())
	ended := h.index+1 < len(h.g.segments) && h.g.segments[h.index+1].state() != frames.Unknown
	canceled := there.Has(frames.Deadline | frames.HangUp)
	switch {
	case h.state() == frames.Coroutine && h.waker != nil:
		return Child
	case here.AtPool:
		return Pool
	case here.Has(frames.WaitGroup) && startedBy(h.waker, h.g, w.since(h)):
		return Child // also inside a library, whose goroutine says more than that there was a server
	case here.IsRemote() && (h.waker == nil || canceled || !there.IsUsersBeside(here)):
		return Network
	case canceled && !here.Has(frames.Responding):
		return Timeout
	case there.Has(frames.Transport), here.Library.Name != "" && !there.IsUsersBeside(here) && w.relaysNetwork(h.waker, h.To, here):
		return Network
	case h.waker == nil && ended && h.state() == frames.Receive:
		return Sleep // on a timer's channel
	case h.waker == nil && ended && h.state() == frames.Select:
		return Timeout
	case h.waker == nil:
		return Channel
	case startedBy(h.waker, h.g, w.since(h)):
		return Child
	case there.Has(frames.Cancel):
		return Timeout
	case w.isPool(h, here, there):
		return Pool
	}
	return Channel
}

// relaysNetwork reports whether a library's goroutine, at a time, was passing on what it or
// another such goroutine had last read from the network.
func (t *trace) relaysNetwork(g *goroutine, when int64, waiter *Stack) bool {
	const maxRelays = 3
	for range maxRelays {
		if g == nil {
			return false
		}
		i := g.latest(g.find(when)+1, func(s frames.State) bool { return s.Blocked() && s != frames.Mutex })
		if i < 0 || t.stack(g.segments[i].stack).IsUsersBeside(waiter) {
			return false
		}
		if g.segments[i].state() == frames.Network {
			return true
		}
		g, when = g.segments[i].waker, g.end(i)
	}
	return false
}

// isPool reports whether a channel works as a pool: one request made room on it for
// another, or gave back what it had taken from it.
func (w *walk) isPool(h *hop, here, there *Stack) bool {
	if h.state() == frames.Sync || there.Has(frames.Closes|frames.SingleFlight) {
		return false
	}
	if theirs := w.owner(h.waker, h.To); theirs == nil || theirs == w.owner(h.g, h.To) {
		return false
	}
	take, give := here.Place.Func, there.Place.Func
	return h.state() == frames.Send || strings.HasPrefix(give, take+".") || here.Library.Name != "" && here.Library == there.Library ||
		NamesPool.In(take+" "+give) || w.waitedAt(h.waker, h.To, here.Place)
}

// waitedAt reports whether g had itself waited at a place, not long before t.
func (t *trace) waitedAt(g *goroutine, when int64, place Frame) bool {
	const recent = 256
	last := g.find(when)
	for i := last; i >= max(0, last-recent); i-- {
		if s := g.segments[i]; s.state().Blocked() && t.stack(s.stack).Place == place {
			return true
		}
	}
	return false
}

// since returns when the work that a hop belongs to began.
func (w *walk) since(h *hop) int64 {
	if h.relation == "" {
		return w.request.From
	}
	if k := w.owner(h.g, h.From); k != nil {
		return max(k.From, 1)
	}
	return max(h.g.created, 1)
}

// startsRoundTrip reports whether a hop is the first wait for the answer to a question.
func (w *walk) startsRoundTrip(h *hop) bool {
	if h.kind != Network && h.kind != InCall {
		return false
	}
	here := w.stack(h.stack)
	switch {
	case h.state() == frames.Running:
		return false
	case here.Has(frames.SocketRead | frames.SocketWrite):
		// An answer that is there at once makes no wait, but every read is a system call.
		before := h.g.latest(h.index, func(s frames.State) bool { return s == frames.Syscall || s.Blocked() })
		return here.Has(frames.SocketRead) && before >= 0 && w.stack(h.g.segments[before].stack).Has(frames.SocketWrite)
	case here.Has(frames.HTTPCall):
		return h.state() == frames.Select && !here.Has(frames.Dial)
	}
	// Another goroutine does the reading. Each wait is a round trip, unless it is for more of a stream.
	return h.state().Blocked() && !NamesReading.In(OwnName(here.Called))
}

// splitKind returns the part of the request's time that its own hop counts under.
func splitKind(h *hop) Kind {
	kind := kindOfState[h.state()]
	switch {
	case h.kind == GC, h.kind == Sleep:
		return h.kind
	case kind == Channel && (h.kind == InCall || h.kind == Network):
		return Network
	case h.kind == Runnable:
		return Runnable
	}
	return kind
}
