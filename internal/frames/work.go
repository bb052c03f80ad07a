package frames

import (
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
)

// This file is what a stack says about work that nobody declared.

// Serves reports whether a goroutine is between the start of a request and the end of its response.
func (t Traits) Serves() bool { return t.Has(Handler | anyRPC | finishing) }

// Diagnoses reports whether a goroutine serves one of diagpipe's routes, or one of net/http/pprof's.
func (t Traits) Diagnoses() bool { return t.Has(OurRoute | profiling) }

// Listens reports whether a goroutine waits for a client to connect, or takes its connection.
func (t Traits) Listens() bool { return t.Has(listens) }

// TakesInput reports whether a goroutine in a state at a stack may be taking its next message. The
// state is Syscall for a system call. Whether it waits for an answer instead depends on what it did before.
func (p Program) TakesInput(stack []event.Frame, state State) bool {
	traits, site := TraitsOf(stack), p.Site(stack)
	switch {
	case traits.Has(listens):
		return true
	case state == Mutex, traits.Has(WaitGroup | SingleFlight | HTTPCall), site.WaitsForPool(stack):
		return false
	case site.Library.System != "" && site.Index >= 0 && !startsAny(lastName(site.Called.Func), startsServer):
		// A call such as BLPop asks for the message, and so writes too.
		return startsAny(lastName(site.Called.Func), awaitingNews)
	case state == Network || state == Syscall:
		return traits.Has(SocketRead | readsPackets)
	}
	return state == Receive || state == Select || state == Sync
}

func startsAny(name string, starts []string) bool {
	return slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(name, start) })
}

// HandlerOf returns the index of the function that a request was routed to, or -1 if the stack
// does not reach it: the first of the user's after the last ServeHTTP, or what else passes requests on.
func (p Program) HandlerOf(stack []event.Frame) int {
	p = p.In(stack)
	found := -1
	for i, f := range stack {
		switch owner := p.Owner(f); {
		case Is(f.Func, Handler):
			if found < 0 && (owner == User || owner == ThirdParty || Package(f.Func) == "net/http/httputil") {
				return i
			}
			return found
		case found >= 0 && (isStub(f) && strings.HasSuffix(f.Func, "_Handler") || owner != User && lastName(f.Func) == "Next"):
			return found
		case owner == User && !isStub(f):
			found = i
		}
	}
	return -1
}

// CallbackOf returns the index of the user's function that a library called, or -1. One that is only
// called to read or write wraps the library's connection, and is given no message.
func (p Program) CallbackOf(stack []event.Frame) int {
	for i, f := range slices.Backward(stack) {
		if name := lastName(f.Func); p.Owner(f) == User && name != "Read" && name != "Write" {
			return i
		} else if p.Owner(f) == User {
			break
		}
	}
	return -1
}
