package explain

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
	if c := w.history.callOf(h.g.markAt(h.middle())); c != nil && spentInCall(h, here, c.group) {
		if h.call, h.kind = c, Call; c.group.work.Kind == event.PoolWait || here.pool {
			h.kind = Pool
		}
		return
	}
	switch {
	case h.kind == Syscall && here.has(frames.SocketRead|frames.SocketWrite) && !here.has(frames.Responding):
		if h.kind = Network; here.has(frames.HTTPCall) {
			h.kind = Call
		}
	case h.kind != Channel && h.kind != Network:
	case here.has(frames.HTTPCall):
		h.kind = Call
	case h.kind == Channel:
		h.kind = w.classifyChannel(h, here)
	}
}

// spentInCall reports whether a hop inside a call's time is part of that call. A query
// lasts until its rows are closed, and an HTTP call until its body is, so the user's own
// work can lie inside one.
func spentInCall(h *hop, here *stack, g *callGroup) bool {
	switch {
	case here.has(frames.HTTPCall):
		return h.kind != Running
	case g.isHTTP():
		return false
	case here.library.Name != "":
		return true
	case h.kind == Network, here.has(frames.SocketRead | frames.SocketWrite):
		return !here.has(frames.Responding)
	}
	// A call that the user's code declares round its own work has no library to go by.
	return g.stack != emptyStack && g.stack.library.Name == "" && h.kind != Running
}

func (w *walk) classifyChannel(h *hop, here *stack) Kind {
	there := w.stack(h.wakerStack())
	ended := h.index+1 < len(h.g.segments) && h.g.segments[h.index+1].state() != frames.Unknown
	canceled := there.has(frames.Deadline | frames.HangUp)
	switch {
	case h.state() == frames.Coroutine && h.waker != nil:
		return Child
	case here.pool:
		return Pool
	case here.remote() && (h.waker == nil || canceled || !there.place.User):
		return Network
	case canceled && !here.has(frames.Responding):
		return Timeout
	case there.has(frames.Transport), here.library.Name != "" && !there.place.User && w.relaysNetwork(h.waker, h.to):
		return Network
	case h.waker == nil && ended && h.state() == frames.Receive:
		return Sleep // on a timer's channel
	case h.waker == nil && ended && h.state() == frames.Select:
		return Timeout
	case h.waker == nil:
		return Channel
	case startedBy(h.waker, h.g, w.since(h)):
		return Child
	case there.has(frames.Cancel):
		return Timeout
	case w.isPool(h, here, there):
		return Pool
	}
	return Channel
}

// relaysNetwork reports whether a library's goroutine, at t, was passing on what it or
// another such goroutine had last read from the network.
func (m *model) relaysNetwork(g *goroutine, t int64) bool {
	const maxRelays = 3
	for range maxRelays {
		if g == nil {
			return false
		}
		i := g.latest(g.find(t)+1, func(s frames.State) bool { return s.Blocked() && s != frames.Mutex })
		if i < 0 || m.stack(g.segments[i].stack).place.User {
			return false
		}
		if g.segments[i].state() == frames.Network {
			return true
		}
		g, t = g.segments[i].waker, g.end(i)
	}
	return false
}

// isPool reports whether a channel works as a pool: one request made room on it for
// another, or gave back what it had taken from it.
func (w *walk) isPool(h *hop, here, there *stack) bool {
	if h.state() == frames.Sync || there.has(frames.Closes|frames.SingleFlight) {
		return false
	}
	if theirs := w.owner(h.waker, h.to); theirs == nil || theirs == w.owner(h.g, h.to) {
		return false
	}
	take, give := here.place.Func, there.place.Func
	return h.state() == frames.Send || strings.HasPrefix(give, take+".") || here.library.Name != "" && here.library == there.library ||
		mentions(take+" "+give, poolWords) || w.waitedAt(h.waker, h.to, here.place)
}

var poolWords = []string{"pool", "acquire", "release", "borrow", "slot", "token", "sem", "semaphore", "conn", "connection", "limit", "limiter"}

// waitedAt reports whether g had itself waited at a place, not long before t.
func (m *model) waitedAt(g *goroutine, t int64, place Frame) bool {
	const recent = 256
	last := g.find(t)
	for i := last; i >= max(0, last-recent); i-- {
		if s := g.segments[i]; s.state().Blocked() && m.stack(s.stack).place == place {
			return true
		}
	}
	return false
}

// since returns when the work that a hop belongs to began.
func (w *walk) since(h *hop) int64 {
	if h.relation == "" {
		return w.request.from
	}
	if k := w.owner(h.g, h.from); k != nil {
		return max(k.from, 1)
	}
	return max(h.g.created, 1)
}

// startsRoundTrip reports whether a hop is the first wait for the answer to a question.
func (w *walk) startsRoundTrip(h *hop) bool {
	if h.kind != Network && h.kind != Call {
		return false
	}
	here := w.stack(h.stack)
	switch {
	case h.state() == frames.Running:
		return false
	case here.has(frames.SocketRead | frames.SocketWrite):
		// An answer that is there at once makes no wait, but every read is a system call.
		before := h.g.latest(h.index, func(s frames.State) bool { return s == frames.Syscall || s.Blocked() })
		return here.has(frames.SocketRead) && before >= 0 && w.stack(h.g.segments[before].stack).has(frames.SocketWrite)
	case here.has(frames.HTTPCall):
		return h.state() == frames.Select && !here.has(frames.Dial)
	}
	// Another goroutine does the reading. Each wait is a round trip, unless it is for more of a stream.
	return h.state().Blocked() && !mentions(lastName(here.called), readWords)
}

var readWords = []string{"recv", "receive", "read", "next", "fetch", "poll", "copy", "decode"}

// splitKind returns the part of the request's time that its own hop counts under.
func splitKind(h *hop) Kind {
	kind := kindOfState[h.state()]
	switch {
	case h.kind == GC, h.kind == Sleep:
		return h.kind
	case kind == Channel && (h.kind == Call || h.kind == Network):
		return Network
	case h.kind == Runnable:
		return Runnable
	}
	return kind
}
