package poll

import (
	"errors"
	"sync/atomic"

	"github.com/diagpipe/diagpipe/internal/fault"
)

// Events is a set of things that a descriptor is, or is watched for.
type Events uint8

const (
	// Readable and Writable say that a read or a write would not block.
	Readable Events = 1 << iota
	Writable
	// Failed is an error, a hang-up or a closed descriptor. It always comes with
	// Readable and Writable, so that whatever the callback tries next finds the
	// cause. It is the watch's last call: read what is left.
	Failed
	// Fleeting marks, when watching, a descriptor that forgets its readiness once
	// asked, as a perf event does. Epoll asks first, and poll(2) then finds nothing.
	// So it is called as Readable whenever any descriptor wakes the loop. Even that
	// can miss a wake that comes during a callback: keep a timer too.
	Fleeting
)

var errStopped = errors.New("the poll loop has stopped")

// Watch is a descriptor on the loop.
type Watch struct {
	loop     *Loop
	fd       int
	interest Events
	fn       func(Events)

	removed atomic.Bool
	// stale says that fd was closed and its number now belongs to another watch.
	stale atomic.Bool
}

// Watch calls fn on the loop's goroutine for as long as fd is ready in a way that
// interest names, so fn must read or write, or remove the watch. The descriptor
// stays the caller's, and should be non-blocking. Remove the watch before closing
// it: a descriptor that is closed first is reported as [Failed] only at the loop's
// next wake, since epoll forgets it without a word.
func (l *Loop) Watch(fd int, interest Events, fn func(Events)) (*Watch, error) {
	w := &Watch{loop: l, fd: fd, interest: interest, fn: fn}
	if err := l.add(w); err != nil {
		return nil, err
	}
	return w, nil
}

func (l *Loop) add(w *Watch) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return errStopped
	}
	if err := l.parker.add(w.fd, w.interest); err != nil {
		return err
	}
	for _, old := range l.watches {
		// The kernel refuses a descriptor twice, so this is a new one.
		if old.fd == w.fd {
			old.stale.Store(true)
		}
	}
	l.watches = append(l.watches, w)
	l.wake()
	return nil
}

// Remove takes the descriptor off the loop. As with [Task.Remove], a call that has
// begun may still be running. It is safe twice.
func (w *Watch) Remove() {
	l := w.loop
	l.mu.Lock()
	defer l.mu.Unlock()
	if w.removed.Swap(true) {
		return
	}
	l.watches = without(l.watches, w)
	if !w.stale.Load() {
		l.parker.remove(w.fd)
	}
}

// call runs the callback. A descriptor that has failed, or whose callback panics,
// stays ready for ever, and is dropped so that the loop does not spin on it.
func (w *Watch) call(events Events) {
	if w.removed.Load() || w.loop.stopping.Load() {
		return
	}
	err := fault.Contain("a descriptor's callback", func() { w.fn(events) })
	report(err)
	if err != nil || events&Failed != 0 {
		w.Remove()
	}
}
