package poll

import (
	"context"
	"math"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// never is the time, on the clock of rt.Now, of a timer that is not set.
const never = math.MaxInt64

// Loop runs callbacks on one goroutine.
//
// A waker sets pending and, if it was clear, interrupts the parker. The loop
// clears pending before it looks for work, and reads it again after it has armed
// the parker. So either the loop sees the flag, or the interrupt comes after the
// arming and ends the wait.
//
// Lock order: shared.mu, then mu. No lock is held during a callback.
type Loop struct {
	parker parker
	done   chan struct{} // closed when the goroutine has freed everything

	// Any goroutine.
	pending  atomic.Bool
	stopping atomic.Bool
	// wakeAt is when the loop will next look at its timers by itself: 0 while it
	// is about to. An earlier timer has to wake it.
	wakeAt atomic.Int64

	holders int // under shared.mu

	mu      sync.Mutex
	tasks   []*Task  // copied on removal, so the loop can walk it unlocked
	watches []*Watch // likewise
	closed  bool
}

var shared struct {
	mu   sync.Mutex
	loop *Loop
}

// Acquire returns the process's loop, and starts it if nobody holds it. Each call
// needs one [Loop.Release].
func Acquire(pipe.Key) (*Loop, error) {
	shared.mu.Lock()
	defer shared.mu.Unlock()
	if shared.loop == nil {
		p, err := newSystemParker()
		if err != nil {
			// Running out of descriptors is one of the incidents that we are for.
			report(err)
			p = newChannelParker()
		}
		shared.loop = start(p)
	}
	shared.loop.holders++
	return shared.loop, nil
}

func start(p parker) *Loop {
	l := &Loop{parker: p, done: make(chan struct{})}
	go l.run()
	return l
}

// Release gives the loop up. The last holder stops it and waits until it has
// closed its descriptors, so the caller must hold no lock that a callback takes.
// Called from a callback it cannot wait, and the loop ends when that returns.
func (l *Loop) Release() {
	shared.mu.Lock()
	l.holders--
	last := l.holders == 0
	if last && shared.loop == l {
		shared.loop = nil
	}
	shared.mu.Unlock()
	if !last {
		return
	}
	l.stopping.Store(true)
	l.wake()
	if !inCallback() {
		<-l.done
	}
}

// inCallback reports whether the caller is on a loop's goroutine.
func inCallback() bool {
	pcs := make([]uintptr, 64)
	n := runtime.Callers(0, pcs)
	for ; n == len(pcs); n = runtime.Callers(0, pcs) {
		pcs = make([]uintptr, 2*n)
	}
	callers := runtime.CallersFrames(pcs[:n])
	for {
		frame, more := callers.Next()
		if frames.Is(frame.Function, frames.OurLoop) {
			return true
		}
		if !more {
			return false
		}
	}
}

func (l *Loop) wake() {
	if !l.pending.Swap(true) {
		l.parker.interrupt()
	}
}

func (l *Loop) run() {
	defer close(l.done)
	// The loop outlives whichever request started it, and must not bill that one.
	pprof.SetGoroutineLabels(context.Background())
	for !l.stopping.Load() {
		report(fault.Contain("the poll loop", l.turn))
	}
	report(fault.Contain("closing the poll loop", l.close))
}

// turn runs the tasks that are due, waits, and serves the ready descriptors.
func (l *Loop) turn() {
	turns.Add(1)
	l.wakeAt.Store(0)
	l.pending.Store(false)
	l.runTasks()

	l.wakeAt.Store(never) // a timer that is set during the search may be missed by it
	next := l.nextTimer()
	l.wakeAt.Store(next)

	l.parker.arm(next)
	block := !l.pending.Load() && !l.stopping.Load()
	_, watches := l.members()
	l.parker.serve(watches, block)
}

func (l *Loop) members() ([]*Task, []*Watch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tasks, l.watches
}

func (l *Loop) runTasks() {
	tasks, _ := l.members()
	now := rt.Now()
	for _, t := range tasks {
		if t.claim(now) && !l.stopping.Load() {
			report(fault.Contain("a task of the poll loop", t.fn))
		}
	}
}

func (l *Loop) nextTimer() int64 {
	tasks, _ := l.members()
	next := int64(never)
	for _, t := range tasks {
		next = min(next, t.due.Load())
	}
	return next
}

func (l *Loop) close() {
	l.mu.Lock()
	l.closed = true
	watches := l.watches
	l.tasks = nil
	l.mu.Unlock()
	for _, w := range watches {
		w.Remove()
	}
	l.parker.close()
}

// without returns a copy of list that lacks item.
func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(slices.Clone(list), func(v T) bool { return v == item })
}
