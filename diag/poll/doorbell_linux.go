package poll

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// Doorbell wakes the loop from a thread that may only make raw system calls.
// Goroutines should use [Task.Wake], which is far quicker in a busy program.
type Doorbell struct{ watch *Watch }

// NewDoorbell returns a doorbell that runs fn on the loop's goroutine. Rings that
// come before a run starts share that run.
func (l *Loop) NewDoorbell(fn func()) (*Doorbell, error) {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("eventfd: %w", err)
	}
	w := &Watch{loop: l, fd: fd, interest: Readable, free: func() { _ = unix.Close(fd) }}
	w.fn = func(Events) {
		if w.takeRings() {
			fn()
		}
	}
	if err := l.add(w); err != nil {
		w.free()
		return nil, err
	}
	return &Doorbell{w}, nil
}

// takeRings resets a doorbell's eventfd. It holds the lock under which Remove
// closes that, so as never to read from whatever gets the number next.
func (w *Watch) takeRings() bool {
	w.loop.mu.Lock()
	defer w.loop.mu.Unlock()
	if w.removed.Load() {
		return false
	}
	var count [8]byte
	_, err := unix.Read(w.fd, count[:])
	return err == nil
}

// FD returns the eventfd. To ring, write a uint64 of 1 to it. It is closed by
// [Doorbell.Remove] and when the loop stops, so whoever rings must stop first.
func (d *Doorbell) FD() int { return d.watch.fd }

// Remove takes the doorbell off the loop and closes it. It is safe twice.
func (d *Doorbell) Remove() { d.watch.Remove() }
