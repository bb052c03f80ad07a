package poll

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// pollFunc is poll(2). Tests put errors in its place that Linux will not give.
type pollFunc func(fds []unix.PollFd, timeoutMillis int) (int, error)

const (
	// emptySlot is a descriptor that poll(2) passes over.
	emptySlot = -1
	// maxInterrupts bounds the retries after EINTR, so that tasks get their turn.
	maxInterrupts = 8
)

// pollSet is the array that poll(2) reads and fills, for one turn of the loop.
type pollSet struct {
	poll    pollFunc
	watches []*Watch
	slots   []unix.PollFd // slots[i] is for watches[i]
	ready   int           // how many slots have a result
	broken  bool          // the last scan gave no answer, so the next must come soon
}

func pollBits(interest Events) (bits int16) {
	if interest&Readable != 0 {
		bits |= unix.POLLIN
	}
	if interest&Writable != 0 {
		bits |= unix.POLLOUT
	}
	return bits
}

func eventsOf(bits int16) (events Events) {
	if bits&(unix.POLLERR|unix.POLLHUP|unix.POLLNVAL) != 0 {
		return Readable | Writable | Failed
	}
	if bits&unix.POLLIN != 0 {
		events |= Readable
	}
	if bits&unix.POLLOUT != 0 {
		events |= Writable
	}
	return events
}

func (s *pollSet) reset(watches []*Watch) {
	s.watches, s.slots, s.ready = watches, s.slots[:0], 0
}

// scan asks which descriptors are ready, without waiting.
func (s *pollSet) scan() {
	// Fill the slots afresh: a failed call leaves the old results in them, and a
	// watch may have gone while the loop was parked.
	s.slots, s.ready, s.broken = s.slots[:0], 0, false
	if len(s.watches) == 0 {
		return
	}
	for _, w := range s.watches {
		slot := unix.PollFd{Fd: int32(w.fd), Events: pollBits(w.interest)}
		if w.removed.Load() || w.stale.Load() {
			slot.Fd = emptySlot
		}
		s.slots = append(s.slots, slot)
	}

	n, err := s.poll(s.slots, 0)
	for try := 0; errors.Is(err, unix.EINTR) && try < maxInterrupts; try++ {
		n, err = s.poll(s.slots, 0)
	}
	if errors.Is(err, unix.EBADF) {
		if n = s.markBad(); n > 0 {
			err = nil
		}
	}
	if err != nil {
		s.slots, s.broken = s.slots[:0], true
		if !errors.Is(err, unix.EINTR) {
			report(fmt.Errorf("poll: %w", err))
		}
		return
	}
	s.ready = n
	for i, w := range s.watches {
		if s.slots[i].Fd == emptySlot && !w.removed.Load() {
			s.slots[i].Revents = unix.POLLNVAL
			s.ready++
		}
	}
}

// markBad finds the descriptors behind an EBADF by asking about each alone. It
// returns how many slots then have a result.
func (s *pollSet) markBad() (ready int) {
	for i := range s.slots {
		slot := &s.slots[i]
		slot.Revents = 0
		if slot.Fd == emptySlot {
			continue
		}
		if _, err := s.poll(s.slots[i:i+1], 0); errors.Is(err, unix.EBADF) {
			slot.Revents = unix.POLLNVAL
		}
		if slot.Revents != 0 {
			ready++
		}
	}
	return ready
}

// dispatch calls the watches that scan found ready. stirred says that some
// descriptor woke the loop, which may have been a [Fleeting] one.
func (s *pollSet) dispatch(stirred bool) {
	left := s.ready
	for i := 0; i < len(s.slots) && (left > 0 || stirred); i++ {
		switch w, bits := s.watches[i], s.slots[i].Revents; {
		case bits != 0:
			left--
			w.call(eventsOf(bits))
		case stirred && w.interest&Fleeting != 0:
			w.call(Readable)
		}
	}
}
