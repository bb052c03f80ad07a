package render

import (
	"github.com/diagpipe/diagpipe/internal/analysis/waitgraph"
	"github.com/diagpipe/diagpipe/internal/event"
)

var adviceByHang = map[waitgraph.Pattern]string{
	waitgraph.OppositeOrders: "Take these locks in the same order everywhere, or release one before taking the next. A restart ends it for now.",
	waitgraph.LockedTwice:    "A mutex cannot be taken again by its holder. Unlock first, or call a variant that expects the lock to be held. A restart ends it for now.",
	waitgraph.ReadLockTwice: "Never take a read lock while holding it: a writer that comes between blocks the second. " +
		"Call a variant that expects the lock to be held. A restart ends it for now.",
	waitgraph.MixedCycle:    "Break the cycle: release the lock before the other wait, or give that wait a buffer, a deadline or a context. A restart ends it for now.",
	waitgraph.NeverReleased: "Unlock on every path, with a defer right after the Lock. A restart ends it for now.",
	waitgraph.HolderUnknown: "Look for a path that never unlocks, or a lock that one goroutine takes for another.",
	waitgraph.HolderBlocked: "Find why that wait does not end, and give it a deadline. Let those behind it give up too, by a context.",
	waitgraph.HolderRunning: "Find why it does not finish, and do that work outside the lock.",
	waitgraph.NoReceiver:    "Keep a receiver running for as long as anybody sends, or let the senders give up by selecting on a context. A single result fits a buffer of one.",
	waitgraph.NoSender:      "Send or close on every path of the other side, or let the receiver give up by a context.",
	waitgraph.NilChannel:    "Make the channel before it is used.",
	waitgraph.Unwakeable:    "Give them a way to end: cancel the context, close the channel, or call Done or Signal, on every path.",
	waitgraph.Overdue:       "Find what should have ended that wait, and give it a deadline or a context.",
}

const adviceOnStall = "Find why that peer has stopped reading. Set a deadline on the write, and bound what may queue up for one peer."

// advice goes by the pattern, and where that leaves much open, by what the root waits for.
func (t hangText) advice() string {
	first := t.Links[0]
	on := func(kind event.ObjectKind) bool { return first.Waits != nil && first.Waits.Kind == kind }
	switch blocked := t.Pattern == waitgraph.HolderBlocked; {
	case t.Pattern == waitgraph.OppositeOrders && isAnother(first):
		return "Take locks of this kind in one order everywhere, such as by id, or release one before taking the next. A restart ends it for now."
	case t.Pattern == waitgraph.MixedCycle && len(t.Links) == 1:
		return "A consumer must not send to its own queue, nor the holder of a slot wait for a second. Do that work in place, or keep it in a list for later. A restart ends it for now."
	case t.Pattern == waitgraph.NoReceiver && on(event.ObjectChannel) && first.Waits.IsSignal() && first.Waits.Capacity > 0:
		return "If that channel is a semaphore, give the slot back on every path, with a defer right after taking it."
	case t.openBodies() > 0:
		return "Close the body of every response, on every path: until then its connection counts against MaxConnsPerHost."
	case blocked && t.IsDeadlock():
		return "Release the lock before that wait, and see that something ends the wait on every path. A restart ends it for now."
	case blocked && first.Group.Kind == event.WaitWrite && on(event.ObjectSocket):
		return "Set a deadline on the write, and do not make others wait for it: write outside the lock or the loop, so that a slow peer holds up only itself."
	case t.Pattern == waitgraph.Overdue && first.Group.Kind == event.WaitWrite && on(event.ObjectSocket):
		return adviceOnStall
	case blocked && first.Group.Kind == event.WaitWrite:
		return "Find why the program at the other end, such as a collector of logs, has stopped reading. To outlive that, write through a queue that drops when it is full."
	case blocked && holdsLock(first) && first.Holds.Kind == event.ObjectOnce:
		return "Find why that wait does not end, and give it a deadline. Every caller of a Once waits for the first."
	case blocked && holdsLock(first):
		return "Find why that wait does not end. Give it a deadline, and do it outside the lock."
	case t.Pattern == waitgraph.Unwakeable && on(event.ObjectWaitGroup):
		return "Call Done on every path, with a defer, or use WaitGroup.Go."
	case t.Pattern == waitgraph.Unwakeable && on(event.ObjectCond):
		return "Signal or Broadcast on every path that changes the condition, also at shutdown."
	}
	return adviceByHang[t.Pattern]
}
