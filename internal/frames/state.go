package frames

import (
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
)

// State is what a goroutine is doing.
type State uint8

// The states. Those from Mutex on are waits.
const (
	Unknown State = iota // nothing was seen of it
	Gone                 // it has ended
	Running
	Runnable // waiting for a CPU
	Syscall
	GC    // helping the collector, or waiting for it
	Mutex // a Mutex or RWMutex
	Sync  // a WaitGroup, a Cond or another semaphore
	Select
	Receive
	Send
	Network
	Sleep
	Waiting   // for any other reason
	Coroutine // one side of an iter.Pull, while the other side has the turn
)

var stateNames = [...]string{
	"unknown", "gone", "running", "runnable", "syscall", "GC", "mutex", "sync",
	"select", "chan receive", "chan send", "network", "sleep", "waiting", "coroutine",
}

// String returns the word that wall samples use.
func (s State) String() string { return stateNames[s] }

// Blocked reports whether the goroutine cannot go on until something wakes it.
func (s State) Blocked() bool { return s >= Mutex }

// WaitOf tells from the top of a stack what a goroutine that is parked there waits
// for. It gives Waiting if it cannot tell.
func WaitOf(stack []event.Frame) State {
	for _, f := range stack {
		wait, traits := lookUp(f.Func)
		if wait.Blocked() || wait == GC {
			return wait
		}
		if !traits.Has(Parking) && !strings.HasPrefix(f.Func, "runtime.") {
			break
		}
	}
	return Waiting
}

// StateOf tells what a goroutine is doing from its stack in a goroutine profile,
// which keeps the runtime's frames. One that was only queued counts as Running.
func StateOf(stack []event.Frame) State {
	for len(stack) > 1 && Is(stack[0].Func, Preemption) {
		stack = stack[1:]
	}
	if len(stack) == 0 {
		return Runnable
	}
	switch wait, _ := lookUp(stack[0].Func); {
	case stack[0].Func == "runtime.gopark":
		return WaitOf(stack)
	case wait == Runnable, wait == Syscall, wait == Coroutine && IsRuntime(stack[0].Func):
		return wait
	}
	return Running
}

// IsRuntime reports whether a function is part of how Go runs and waits, and not of why.
func IsRuntime(function string) bool {
	return strings.HasPrefix(function, "runtime.") || strings.HasPrefix(function, "sync.") || strings.HasPrefix(function, "internal/")
}

// Caller returns the index of the function that asked to wait, or -1.
func Caller(stack []event.Frame) int {
	return slices.IndexFunc(stack, func(f event.Frame) bool { return !IsRuntime(f.Func) })
}

// LockCaller returns the function that locks or unlocks at this stack. It looks past
// helpers that do nothing else, and past a closure that its parent calls or defers.
func LockCaller(stack []event.Frame) event.Frame {
	for i, f := range stack {
		if IsRuntime(f.Func) {
			continue
		}
		name := strings.ToLower(lastName(f.Func))
		if i+1 < len(stack) && (lockHelpers[name] || strings.HasPrefix(f.Func, stack[i+1].Func+".")) {
			continue
		}
		return f
	}
	return event.Frame{}
}

// LockHolder cuts the stack at which a lock was taken down to the function that answers for holding it, given
// where its goroutine is now. Of a helper such as locked(func() {…}), that is the caller whose function it runs.
func LockHolder(locked, now []event.Frame) []event.Frame {
	locked = locked[max(slices.Index(locked, LockCaller(locked)), 0):]
	helper := len(now) - len(locked)
	if len(locked) == 0 || helper < 1 || now[helper].Func != locked[0].Func || !isNamedForLocking(locked[0].Func) {
		return locked
	}
	const mostHelpers = 2
	for i, f := range locked[:min(len(locked), mostHelpers+1)] {
		// Where its parent was inlined, a closure's name begins with that of the parent's caller.
		if _, name := split(f.Func); strings.Contains(now[helper-1].Func, "."+name+".") && now[helper-1].File == f.File {
			return locked[i:]
		}
	}
	return locked
}

// isNamedForLocking tells withLock from a cache's method that calls a loader under its own lock, and answers for that.
func isNamedForLocking(function string) bool {
	name := strings.ToLower(lastName(function))
	return strings.Count(name, "lock") > strings.Count(name, "block")+strings.Count(name, "clock") || lockRunners[name]
}

var lockRunners = set("do with withmutex synchronized atomically guard guarded protect exclusive exclusively")

var lockHelpers = set("lock rlock unlock runlock acquire release")
