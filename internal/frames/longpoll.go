package frames

import (
	"slices"

	"github.com/diagpipe/diagpipe/internal/event"
)

// awaitingNews lists how libraries begin the names of calls that wait until there is something to tell.
var awaitingNews = []string{
	"BLPop", "BRPop", "BLMove", "BLMPop", "BZPop", "BZMPop", "XRead", "WaitForNotification",
	"Receive", "Recv", "Watch", "Subscribe", "Poll", "NextMsg", "ReadMessage", "FetchMessage",
}

// IsLongPoll reports whether a handler that is in a state at a stack may wait on purpose,
// for news to pass on: in a select of its own, in a stream, or in a library's call
// that blocks by design. Such a wait says nothing of a fault, however long it is.
func (p Program) IsLongPoll(stack []event.Frame, state State) bool {
	if state == Mutex {
		return false
	}
	site := p.Site(stack)
	if Is(site.Called.Func, Handler) { // the user's handler only calls a library's
		if inner := p.Site(stack[:site.Index]); inner.Index >= 0 {
			site = inner
		}
	}
	switch name := lastName(site.Called.Func); {
	case TraitsOf(stack).Has(LongLived | Responding):
		return true
	case site.Library.Name != "":
		return startsAny(name, awaitingNews)
	}
	// A select with no cases has no way out. It parks in runtime.block.
	return state == Select && !slices.ContainsFunc(stack, func(f event.Frame) bool { return f.Func == "runtime.block" }) ||
		site.Called.Func == "sync.(*Cond).Wait"
}
