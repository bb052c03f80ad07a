package poll

import (
	"sync/atomic"
	"time"

	"github.com/diagpipe/diagpipe/internal/rt"
)

// Task is a function that the loop runs when it is woken or its timer expires.
// Its methods are safe from any goroutine, and do nothing once it is removed or
// the loop has stopped.
type Task struct {
	loop *Loop
	fn   func()

	woken   atomic.Bool
	removed atomic.Bool
	due     atomic.Int64 // by rt.Now, or never
}

// NewTask returns a task that runs fn on the loop's goroutine.
func (l *Loop) NewTask(fn func()) *Task {
	t := &Task{loop: l, fn: fn}
	t.due.Store(never)
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed {
		l.tasks = append(l.tasks, t)
	}
	return t
}

// Wake makes the task run soon, and leaves its timer as it is. Wakes that come
// before a run starts share that run; one that comes later causes another. It
// neither blocks nor allocates.
func (t *Task) Wake() {
	if !t.woken.Load() && !t.woken.Swap(true) {
		t.loop.wake()
	}
}

// After makes the task run once after d, in place of its earlier timer.
func (t *Task) After(d time.Duration) {
	now := rt.Now()
	due := now + min(int64(max(d, 0)), never-now)
	t.due.Store(due)
	if due < t.loop.wakeAt.Load() {
		t.loop.wake()
	}
}

// Remove takes the task off the loop. It does not wait for a run that the loop
// has already begun, so it is safe from a callback and under the task's own locks.
func (t *Task) Remove() {
	if t.removed.Swap(true) {
		return
	}
	l := t.loop
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tasks = without(l.tasks, t)
}

// claim reports whether the task should run, and uses up the reasons for it.
func (t *Task) claim(now int64) bool {
	due := t.due.Load()
	expired := due <= now && t.due.CompareAndSwap(due, never)
	woken := t.woken.Load() && t.woken.Swap(false)
	return (expired || woken) && !t.removed.Load()
}
