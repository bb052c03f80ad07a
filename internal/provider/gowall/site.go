package gowall

import (
	"runtime"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/pipe"
)

// The states that other code here tells apart. waitStates has the rest.
const (
	stateRunning  = "running"
	stateRunnable = "runnable"
	stateSyscall  = "syscall"
	stateMutex    = "mutex"
	stateGC       = "GC"
	stateWaiting  = "waiting"
)

// unstartedFrame is the leaf of a goroutine that has yet to run its first instruction.
const unstartedFrame = "[not yet started]"

// waitStates names a parked goroutine's wait by the first of its frames that
// begins with one of these.
var waitStates = []struct{ prefix, state string }{
	{"runtime.chanrecv", "chan receive"},
	{"runtime.chansend", "chan send"},
	{"runtime.selectgo", "select"},
	{"runtime.block", "select"},
	{"runtime.netpollblock", "network"},
	{"time.Sleep", "sleep"},
	{"sync.(*Mutex).", stateMutex},
	{"sync.(*RWMutex).", stateMutex},
	{"internal/sync.(*Mutex).", stateMutex},
	{"internal/poll.(*fdMutex).", stateMutex},
	{"sync.", "sync"},
	{"runtime.gcParkAssist", stateGC},
	{"runtime.gcWaitOnMark", stateGC},
	{"runtime.gcStart", stateGC},
}

var (
	// preemption is what the runtime puts on top of a stack that it interrupts.
	preemption = []string{"runtime.asyncPreempt", "runtime.asyncPreempt2", "runtime.mcall"}
	// Leaves that are outside Go, by their prefixes.
	syscallLeaves = []string{"syscall.Syscall", "syscall.syscall", "syscall.rawSyscall", "runtime.cgocall", "runtime.notetsleepg"}
	// Frames under which a server is handling a request.
	handlerFrames = []string{".ServeHTTP", ").runHandler", ").processUnaryRPC"}
	// Frames under which, but for a handler, net/http only waits for traffic.
	plumbingFrames = []string{
		"net/http.(*Server).Serve", "net/http.(*conn).serve", "net/http.(*connReader).backgroundRead",
		"net/http.(*persistConn).readLoop", "net/http.(*persistConn).writeLoop",
	}
)

// idleness is what a stack alone says about its goroutines' being idle.
type idleness uint8

const (
	maybeIdle idleness = iota // it depends on how long they stay
	neverIdle
	alwaysIdle
)

// site is a stack, and what can be read from it.
type site struct {
	stack    []uintptr // as an event takes it
	funcs    []string  // leaf first
	state    string
	idleness idleness
	ours     bool
}

// newSite keeps nothing of pcs, which has an address for every call, inlined or not.
func newSite(pcs []uintptr) *site {
	for len(pcs) > 1 && slices.Contains(preemption, frameAt(pcs[0]).Function) {
		pcs = pcs[1:]
	}
	s := &site{stack: slices.Clone(pcs)}
	for _, pc := range pcs {
		s.funcs = append(s.funcs, frameAt(pc).Function)
	}
	whole := len(pcs) == 0 || s.funcs[len(pcs)-1] == "runtime.goexit"
	if !whole || len(pcs) > pipe.MaxFrames {
		s.stack = append(s.stack[:min(len(pcs), pipe.MaxFrames-1)], pipe.TruncatedPC)
	}
	s.ours = len(pcs) == 0 || isOurs(pcs)
	s.state = stateOf(s.funcs)
	// A new goroutine is at its function's entry. If its go statement has arguments,
	// that function is a wrapper, which the runtime hides: only runtime.goexit is left.
	if len(pcs) == 1 && whole || len(pcs) == 2 && frameAt(pcs[0]).Entry >= pcs[0]-1 {
		s.stack, s.state = slices.Insert(s.stack, 0, pipe.NamedPC(unstartedFrame)), stateRunnable
	}
	s.idleness = s.judge(whole)
	return s
}

func frameAt(returnAddress uintptr) runtime.Frame {
	frame, _ := runtime.CallersFrames([]uintptr{returnAddress}).Next()
	return frame
}

// isOurs reports whether diagpipe started a goroutine, or is serving it. A frame
// of ours elsewhere, as Middleware's is, leaves it the host's.
func isOurs(pcs []uintptr) bool {
	const module = "github.com/diagpipe/diagpipe/"
	atRoot := true
	for _, pc := range slices.Backward(pcs) {
		frame := frameAt(pc)
		name, inModule := strings.CutPrefix(frame.Function, module)
		switch {
		case isRuntime(frame.Function):
			continue
		case !inModule, strings.HasSuffix(frame.File, "_test.go"):
		case strings.HasPrefix(name, "diag/http."), strings.HasPrefix(name, "diag/sampler."):
			return true
		case atRoot && (strings.HasPrefix(name, "diag") || strings.HasPrefix(name, "internal/")):
			return true
		}
		atRoot = false
	}
	return false
}

func stateOf(funcs []string) string {
	switch {
	case len(funcs) == 0 || funcs[0] == "runtime.Gosched":
		return stateRunnable
	case slices.ContainsFunc(syscallLeaves, func(p string) bool { return strings.HasPrefix(funcs[0], p) }):
		return stateSyscall
	case funcs[0] != "runtime.gopark":
		// A snapshot stops the world, so this takes in those that were only queued.
		return stateRunning
	}
	for _, name := range funcs {
		for _, w := range waitStates {
			if strings.HasPrefix(name, w.prefix) {
				return w.state
			}
		}
		if !isRuntime(name) {
			break
		}
	}
	return stateWaiting
}

// isRuntime reports whether a function is part of how Go waits, not of why.
func isRuntime(name string) bool {
	return strings.HasPrefix(name, "runtime.") || strings.HasPrefix(name, "sync.") || strings.HasPrefix(name, "internal/")
}

// judge errs towards showing a goroutine: a cut stack may have lost its handler.
func (s *site) judge(whole bool) idleness {
	switch s.state {
	case stateRunning, stateRunnable, stateMutex, stateGC:
		return neverIdle
	}
	switch {
	case !whole:
		return neverIdle
	case s.has(strings.Contains, "/websocket."):
		return maybeIdle // its handler lives as long as the connection does
	case s.has(strings.HasSuffix, handlerFrames...):
		// Under steady load some request is always at each slow spot, which would
		// look just like a goroutine that never left.
		return neverIdle
	case s.state != "sleep" && s.has(strings.HasPrefix, plumbingFrames...):
		return alwaysIdle
	}
	return maybeIdle
}

func (s *site) has(match func(name, pattern string) bool, patterns ...string) bool {
	return slices.ContainsFunc(s.funcs, func(name string) bool {
		return slices.ContainsFunc(patterns, func(p string) bool { return match(name, p) })
	})
}

// caller returns the function that asked to wait.
func (s *site) caller() string {
	if i := slices.IndexFunc(s.funcs, func(name string) bool { return !isRuntime(name) }); i >= 0 {
		return s.funcs[i]
	}
	return ""
}
