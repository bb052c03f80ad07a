package poll

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/testkit/leaktest"
)

const allEvents = Readable | Writable | Failed

// end is one end of a pipe or socket pair, which the test may close early.
type end struct {
	fd     int
	closed bool
}

func (e *end) close() {
	if !e.closed {
		e.closed = true
		_ = unix.Close(e.fd)
	}
}

func (e *end) send(t *testing.T, text string) {
	t.Helper()
	if _, err := unix.Write(e.fd, []byte(text)); err != nil {
		t.Fatal(err)
	}
}

func (e *end) read() string {
	var buf [64]byte
	n, _ := unix.Read(e.fd, buf[:])
	return string(buf[:max(n, 0)])
}

func ends(t *testing.T, fds [2]int, err error) (r, w *end) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	r, w = &end{fd: fds[0]}, &end{fd: fds[1]}
	t.Cleanup(func() { r.close(); w.close() })
	return r, w
}

func newPipe(t *testing.T) (r, w *end) {
	var fds [2]int
	err := unix.Pipe2(fds[:], unix.O_NONBLOCK|unix.O_CLOEXEC)
	return ends(t, fds, err)
}

func newSockets(t *testing.T) (r, w *end) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	return ends(t, fds, err)
}

func watch(t *testing.T, l *Loop, fd int, interest Events, fn func(Events)) *Watch {
	t.Helper()
	w, err := l.Watch(fd, interest, fn)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

// delivery is one call of a callback that reads.
type delivery struct {
	events Events
	text   string
}

func watchReads(t *testing.T, l *Loop, r *end) <-chan delivery {
	t.Helper()
	got := make(chan delivery, 16)
	watch(t, l, r.fd, Readable, func(e Events) { got <- delivery{e, r.read()} })
	return got
}

func want(t *testing.T, got <-chan delivery, events Events, text string) {
	t.Helper()
	if d := receive(t, got); d != (delivery{events, text}) {
		t.Fatalf("got events %04b and %q, want %04b and %q", d.events, d.text, events, text)
	}
}

func TestReadThenHangUp(t *testing.T) {
	for name, open := range map[string]func(*testing.T) (r, w *end){"pipe": newPipe, "socket": newSockets} {
		t.Run(name, func(t *testing.T) {
			l := startLoop(t, newSystemParker)
			r, w := open(t)
			w.send(t, "before the watch")
			got := watchReads(t, l, r)
			want(t, got, Readable, "before the watch")
			for range 500 {
				w.send(t, "x")
				want(t, got, Readable, "x")
			}

			release := hold(t, l)
			w.send(t, "last words")
			w.close()
			release()
			want(t, got, allEvents, "last words")
			wantParked(t)
			if len(got) > 0 {
				t.Error("a hang-up was reported twice")
			}
		})
	}
}

func TestUnreadDataIsReportedAgain(t *testing.T) {
	l := startLoop(t, newSystemParker)
	r, w := newPipe(t)
	got := watchReads(t, l, r)
	w.send(t, strings.Repeat("a", 64)+"b")
	want(t, got, Readable, strings.Repeat("a", 64))
	want(t, got, Readable, "b")
}

func TestWritableAfterFullPipeDrains(t *testing.T) {
	l := startLoop(t, newSystemParker)
	r, w := newPipe(t)
	fill := func() {
		for err := error(nil); err == nil; {
			_, err = unix.Write(w.fd, make([]byte, 4096))
		}
	}
	fill()
	got := make(chan delivery, 16)
	watch(t, l, w.fd, Writable, func(e Events) { fill(); got <- delivery{events: e} })
	settle(t, l)
	if len(got) > 0 {
		t.Fatal("a full pipe was reported as writable")
	}
	if _, err := unix.Read(r.fd, make([]byte, 8192)); err != nil {
		t.Fatal(err)
	}
	want(t, got, Writable, "")
	r.close()
	want(t, got, allEvents, "")
}

func TestClosedDescriptorIsReportedAtNextWake(t *testing.T) {
	l := startLoop(t, newSystemParker)
	r, _ := newPipe(t)
	got := watchReads(t, l, r)
	r.close()
	settle(t, l)
	want(t, got, allEvents, "")
	wantParked(t)
}

func TestReusedNumberGoesToTheNewWatch(t *testing.T) {
	l := startLoop(t, newSystemParker)
	old, _ := newPipe(t)
	r, w := newPipe(t)
	oldGot := make(chan delivery, 16)
	watch(t, l, old.fd, Readable, func(e Events) { oldGot <- delivery{events: e} })

	release := hold(t, l)
	if err := unix.Dup3(r.fd, old.fd, unix.O_CLOEXEC); err != nil {
		t.Fatal(err)
	}
	got := watchReads(t, l, old)
	release()
	want(t, oldGot, allEvents, "")
	wantParked(t) // the write below must wake it through epoll
	w.send(t, "new")
	want(t, got, Readable, "new")
}

func TestAddAndRemoveFromCallback(t *testing.T) {
	l := startLoop(t, newSystemParker)
	r1, w1 := newPipe(t)
	r2, w2 := newPipe(t)
	r3, w3 := newPipe(t)
	got := make(chan delivery, 16)

	release := hold(t, l)
	var first, second *Watch
	first = watch(t, l, r1.fd, Readable, func(e Events) {
		first.Remove()
		second.Remove()
		got <- delivery{e, "first"}
		if _, err := l.Watch(r3.fd, Readable, func(e Events) { got <- delivery{e, r3.read()} }); err != nil {
			t.Error(err)
		}
	})
	second = watch(t, l, r2.fd, Readable, func(Events) { t.Error("a watch ran after its removal in the same turn") })
	w1.send(t, "never read")
	w2.send(t, "never read")
	w3.send(t, "third")
	release()
	want(t, got, Readable, "first")
	want(t, got, Readable, "third")
	wantParked(t)
}

func TestPanickingWatchIsDropped(t *testing.T) {
	l := startLoop(t, newSystemParker)
	r, w := newPipe(t)
	var calls atomic.Int32
	w.send(t, "x")
	watch(t, l, r.fd, Readable, func(Events) { calls.Add(1); panic("oops") })
	settle(t, l)
	if n := calls.Load(); n != 1 {
		t.Errorf("called %d times", n)
	}
}

func TestWatchRefusals(t *testing.T) {
	l := startLoop(t, newSystemParker)
	r, _ := newPipe(t)
	watchReads(t, l, r)
	file, err := unix.MemfdCreate("plain", unix.MFD_CLOEXEC)
	plain, _ := ends(t, [2]int{file, -1}, err)
	for fd, kind := range map[int]fault.Kind{r.fd: fault.Conflict, plain.fd: fault.Invalid, -1: fault.Internal} {
		if _, err := l.Watch(fd, Readable, nil); err == nil || fault.KindOf(err) != kind {
			t.Errorf("Watch(%d) = %v, want an error of kind %d", fd, err, kind)
		}
	}
}

// failingLoop returns a loop whose poll(2) fails whenever fail gives an error. It
// leaves rubbish in the results then, as a system may.
func failingLoop(t *testing.T, fail func([]unix.PollFd) error) *Loop {
	return startLoop(t, func() (parker, error) {
		return newEpollParker(func(fds []unix.PollFd, timeout int) (int, error) {
			if timeout != 0 {
				t.Errorf("poll(2) was asked to block for %d ms", timeout)
			}
			err := fail(fds)
			if err == nil {
				return unix.Poll(fds, timeout)
			}
			for i := range fds {
				fds[i].Revents = unix.POLLIN
			}
			return -1, err
		})
	})
}

func TestPollErrorsPass(t *testing.T) {
	for errno, reported := range map[unix.Errno]bool{unix.EINTR: false, unix.ENOMEM: true, unix.EBADF: true} {
		t.Run(unix.ErrnoName(errno), func(t *testing.T) {
			var failing atomic.Bool
			var calls atomic.Int32
			failing.Store(true)
			l := failingLoop(t, func(fds []unix.PollFd) error {
				// An EBADF that no single descriptor owns up to is an error like any other.
				if !failing.Load() || errno == unix.EBADF && len(fds) == 1 {
					return nil
				}
				calls.Add(1)
				return errno
			})
			before := ReadStatus(pipe.Key{}).Errors
			r, w := newPipe(t)
			quiet, _ := newPipe(t)
			got, quietGot := watchReads(t, l, r), watchReads(t, l, quiet)
			settle(t, l) // tasks still run

			began, turnsBefore := time.Now(), turns.Load()
			time.Sleep(50 * time.Millisecond)
			if n := turns.Load() - turnsBefore; n > 3+uint64(time.Since(began)/retryDelay) {
				t.Errorf("the loop spun: %d turns in %v", n, time.Since(began))
			}
			w.send(t, "kept")
			settle(t, l)
			failing.Store(false) // nothing wakes the loop now but its own retry
			want(t, got, Readable, "kept")

			if calls.Load() == 0 || len(quietGot) > 0 {
				t.Errorf("%d failed calls led to %d callbacks for a quiet pipe", calls.Load(), len(quietGot))
			}
			if s := ReadStatus(pipe.Key{}); (s.Errors > before) != reported {
				t.Errorf("status = %+v, want reported = %v", s, reported)
			}
		})
	}
}

func TestEBADFMarksOnlyTheBadDescriptor(t *testing.T) {
	var badFD atomic.Int32
	badFD.Store(-2)
	l := failingLoop(t, func(fds []unix.PollFd) error {
		if slices.ContainsFunc(fds, func(p unix.PollFd) bool { return p.Fd == badFD.Load() }) {
			return unix.EBADF
		}
		return nil
	})
	quiet, _ := newPipe(t)
	bad, _ := newPipe(t)
	good, w := newPipe(t)
	quietGot, badGot, goodGot := watchReads(t, l, quiet), watchReads(t, l, bad), watchReads(t, l, good)
	badFD.Store(int32(bad.fd))
	w.send(t, "fine")
	want(t, goodGot, Readable, "fine")
	want(t, badGot, allEvents, "")
	wantParked(t)
	if len(quietGot)+len(badGot)+len(goodGot) > 0 {
		t.Error("there were callbacks beyond those two")
	}
}

func TestFleetingIsCalledThoughPollFindsNothing(t *testing.T) {
	l := startLoop(t, func() (parker, error) {
		return newEpollParker(func([]unix.PollFd, int) (int, error) { return 0, nil })
	})
	r, w := newPipe(t)
	called := make(chan bool, 1)
	watch(t, l, r.fd, Readable|Fleeting, func(Events) {
		r.read()
		select {
		case called <- true:
		default:
		}
	})
	for try := 0; len(called) == 0; try++ { // a write before the loop parks may be missed
		if try == 2000 {
			t.Fatal("never called")
		}
		w.send(t, "x")
		time.Sleep(5 * time.Millisecond)
	}
}

func TestLoopRunsWithNoDescriptorsLeft(t *testing.T) {
	leaktest.Check(t)
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		t.Fatal(err)
	}
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Max: limit.Max}); err != nil {
		t.Fatal(err)
	}
	l := acquire(t)
	defer l.Release()
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		t.Fatal(err)
	}
	settle(t, l)
	if s := ReadStatus(pipe.Key{}); s.Waits != "channel" || !strings.Contains(s.LastError, "too many open files") {
		t.Errorf("status = %+v", s)
	}
	if _, err := l.Watch(0, Readable, nil); fault.KindOf(err) != fault.Unavailable {
		t.Errorf("Watch = %v", err)
	}
}
