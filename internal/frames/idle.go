package frames

import (
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
)

// Idleness is what a stack alone says about whether its goroutine only waits for work.
type Idleness uint8

// The answers.
const (
	MaybeIdle Idleness = iota // it is idle if it stays there long
	// Looping is a select or a receive in the user's outermost function, which is how a
	// loop waits for its next job. It is idle unless it is known to serve a request.
	Looping
	NeverIdle
	AlwaysIdle
)

// Idleness judges a goroutine in a state at a stack. It errs towards calling it busy:
// a stack that ends in [event.TruncatedFunc] may have lost its handler.
func (p Program) Idleness(stack []event.Frame, state State) Idleness {
	switch state {
	case Running, Runnable, Mutex, GC:
		return NeverIdle
	}
	if len(stack) == 0 {
		return MaybeIdle
	}
	if stack[len(stack)-1].Func == event.TruncatedFunc {
		return NeverIdle
	}
	traits := TraitsOf(stack)
	user := slices.IndexFunc(stack, func(f event.Frame) bool { return p.Owner(f) == User })
	looping := (state == Select || state == Receive) && user >= 0 && user == Caller(stack) && p.isOutermost(stack, user)
	switch {
	case traits.Has(LongLived) && (traits.Has(Handler) || !looping):
		return MaybeIdle
	case traits.Has(Handler):
		// Under steady load some request is always at each slow spot, which would
		// look just like a goroutine that never left.
		return NeverIdle
	case state == Coroutine:
		return AlwaysIdle // the other side has the turn, and is counted for both
	case traits.Has(Iterator) && user >= 0 && state != Select && state != Receive:
		return NeverIdle // whoever pulls is waiting for it
	case state == Syscall:
		return MaybeIdle
	case user < 0 && p.waitsDuringWork(stack, state):
		return MaybeIdle
	case user < 0:
		// A library's own goroutine. If a request depends on it, that request's wait is shown.
		return AlwaysIdle
	case state != Sleep && TraitsOf(stack[:user]).Has(AwaitsTraffic), state == Network && traits.Has(AwaitsTraffic):
		return AlwaysIdle // the user's part only started a server, or wraps its connections
	case looping:
		return Looping
	}
	return MaybeIdle
}

// waitsDuringWork reports whether a goroutine of a server that stands in for the user's
// code is in a kind of wait that is not how a loop waits for its next job.
func (p Program) waitsDuringWork(stack []event.Frame, state State) bool {
	site := p.Site(stack)
	if site.Server == "" {
		return false
	}
	return state == Send || site.Library.System != "" || TraitsOf(stack).Has(SocketWrite|Pool) ||
		state == Sleep && !p.In(stack).isOutermost(stack, site.Index)
}

// isOutermost reports whether nothing of the user's called stack[i], other than
// a closure such as the one in "go func() { defer wg.Done(); loop() }()".
func (p Program) isOutermost(stack []event.Frame, i int) bool {
	callers := p.keepUsers(stack[i+1:])
	return len(callers) == 0 || len(callers) == 1 && isClosure(callers[0].Func)
}

// IsOurWork is [Program.Housekeeping] without the goroutines that are only the runtime's or pprof's.
func (p Program) IsOurWork(stack []event.Frame) bool {
	return slices.ContainsFunc(stack, IsOurs) && p.Housekeeping(stack)
}

// Housekeeping reports whether a goroutine is diagpipe's or the runtime's own: they
// started it, or it serves one of our routes or pprof's. A frame of ours elsewhere, as that of
// Middleware is, leaves it the host's, and so does any frame of the user's beyond ours.
func (p Program) Housekeeping(stack []event.Frame) bool {
	if TraitsOf(stack).Diagnoses() {
		return true
	}
	for _, f := range stack {
		if p.Owner(f) == User {
			return false
		}
		if Is(f.Func, OurSampler) {
			return true
		}
	}
	for _, f := range slices.Backward(stack) {
		if Is(f.Func, EntersUser) {
			return false
		}
		if !IsRuntime(f.Func) {
			return IsOurs(f) || strings.HasPrefix(f.Func, "runtime/trace.")
		}
	}
	return len(stack) > 1 || len(stack) == 1 && stack[0].Func != "runtime.goexit"
}
