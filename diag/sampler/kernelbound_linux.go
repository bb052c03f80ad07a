package sampler

import (
	"time"

	"github.com/diagpipe/diagpipe/internal/rt"
)

// Some system calls give up when a signal is pending, and must start over. One that needs
// longer than the gap between our signals would never finish. So a thread that stays in
// the kernel is signalled no more often than runtime/pprof would, with heavier samples.
const (
	kernelBoundGap = time.Second / pprofHz
	// kernelBoundWindow is the CPU time over which a thread is judged. The kernel tells
	// user time from its own only at its ticks, so this must span several.
	kernelBoundWindow = 40 * time.Millisecond
	// kernelBoundFor is how long the lower rate lasts after the last such window.
	kernelBoundFor = time.Second

	kernelBoundCaveat = "A thread that spent nearly all its time in the kernel was sampled at 100 Hz meanwhile, " +
		"so that signals could not keep its system calls from finishing."
)

// kernelWatch is what is known of one thread that has been signalled.
type kernelWatch struct {
	signalled time.Duration // the weight of its signals in this window
	all, user time.Duration // its clocks when the window began
}

// slowKernelBound takes the signals sent since the last call, and sets the rate of each
// thread. It reports whether it has slowed any.
func (t *targets) slowKernelBound(sent []rt.Signal) (slowed bool) {
	if t.thread == nil {
		return false
	}
	now, changed := rt.Now(), false
	for _, s := range sent {
		id := int(s.Thread)
		w, known := t.kernelWatches[id]
		if w.signalled += time.Duration(s.Weight); !known || w.signalled >= kernelBoundWindow {
			all, _ := readClock(threadClock(id))
			user, _ := readClock(threadUserClock(id))
			if used := all - w.all; known && used >= kernelBoundWindow/2 && user-w.user < used/10 && t.period < kernelBoundGap {
				changed = changed || t.slowedUntil[id] == 0
				t.slowedUntil[id], slowed = now+int64(kernelBoundFor), true
			}
			w = kernelWatch{all: all, user: user}
		}
		t.kernelWatches[id] = w
	}
	for id, until := range t.slowedUntil {
		if now > until {
			delete(t.slowedUntil, id)
			changed = true
		}
	}
	if changed {
		t.edit(func() {})
	}
	return slowed
}

// extraFor returns a thread's [rt.Thread.Extra]. A heavy sample leaves two periods unsampled.
func (t *targets) extraFor(id int) time.Duration {
	if t.slowedUntil[id] == 0 || t.period >= kernelBoundGap {
		return 0
	}
	return kernelBoundGap + t.period
}

// threadUserClock is [threadClock] for the time outside the kernel.
func threadUserClock(id int) int {
	const perThread, userTime = 4, 1
	return ^id<<3 | perThread | userTime
}
