package gotrace

import (
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
)

// State is what a goroutine is doing.
type State uint8

// The states. Those from Mutex on are waits.
const (
	Unknown State = iota // the trace does not reach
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
	Waiting // for any other reason
)

var stateNames = [...]string{
	"unknown", "gone", "running", "runnable", "syscall", "GC", "mutex", "sync",
	"select", "chan receive", "chan send", "network", "sleep", "waiting",
}

// String returns the word that wall samples use.
func (s State) String() string { return stateNames[s] }

// Blocked reports whether the goroutine cannot go on until something wakes it.
func (s State) Blocked() bool { return s >= Mutex }

// waitState names a wait by the runtime's reason. The trace gives none for a wait
// that began in an earlier generation, and one for every kind of semaphore: there
// the stack decides.
func waitState(reason string, byStack State) State {
	switch reason {
	case "network":
		return Network
	case "select":
		return Select
	case "chan receive":
		return Receive
	case "chan send":
		return Send
	case "sleep":
		return Sleep
	case "sync.(*Cond).Wait":
		return Sync
	case "preempted":
		return Runnable
	case "GC mark assist wait for work", "wait until GC ends", "GC weak to strong wait":
		return GC
	case "sync":
		if byStack == Waiting {
			return Sync
		}
	}
	return byStack
}

// StateOf tells from the top of a stack what a goroutine parked there waits for.
// It gives Waiting if it cannot tell.
func StateOf(frames []event.Frame) State {
	for _, f := range frames {
		switch f.Func {
		case "sync.(*Mutex).Lock", "sync.(*RWMutex).Lock", "sync.(*RWMutex).RLock":
			return Mutex
		case "sync.(*WaitGroup).Wait", "sync.(*Cond).Wait":
			return Sync
		case "runtime.selectgo":
			return Select
		case "runtime.chanrecv1", "runtime.chanrecv2":
			return Receive
		case "runtime.chansend1":
			return Send
		case "internal/poll.(*pollDesc).wait":
			return Network
		case "time.Sleep":
			return Sleep
		case "runtime.gcStart", "runtime.gcMarkDone", "runtime.gcAssistAlloc", "runtime.GC":
			return GC
		}
		if !strings.HasPrefix(f.Func, "runtime.") && !isParking(f.Func) {
			break
		}
	}
	return Waiting
}

// isParking reports whether a frame is part of how goroutines are parked. The
// trace has such frames on some stacks of a wait and not on others.
func isParking(name string) bool {
	switch name {
	case "runtime.gopark", "runtime.goparkunlock", "runtime.chanrecv", "runtime.chansend", "runtime.semacquire1",
		"runtime.netpollblock", "internal/poll.runtime_pollWait",
		"runtime.asyncPreempt", "runtime.asyncPreempt2", "runtime.morestack", "runtime.morestack_noctxt":
		return true
	}
	return strings.HasPrefix(name, "internal/sync.") || strings.HasPrefix(name, "sync.runtime_")
}
