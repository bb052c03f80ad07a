package poll

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// retryDelay keeps an error that does not go away from making the loop spin.
const retryDelay = 10 * time.Millisecond

// epollParker parks in Go's netpoller on an epoll descriptor that holds the
// watches. It never reads that descriptor: poll(2) says what is ready.
type epollParker struct {
	fd   int
	file *os.File // owns fd; its read deadline is the timer and the interrupt
	conn syscall.RawConn

	// The loop's goroutine.
	set      pollSet
	deadline int64
	check    func(uintptr) bool // p.checkReady, made once so that a turn does not allocate
	checks   int                // calls of check in this wait
}

func newSystemParker() (parker, error) { return newEpollParker(unix.Poll) }

func newEpollParker(poll pollFunc) (parker, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("epoll_create1: %w", err)
	}
	// os.NewFile gives only a non-blocking descriptor to the netpoller, and only
	// one that the netpoller took accepts a deadline.
	err = unix.SetNonblock(fd, true)
	p := &epollParker{fd: fd, file: os.NewFile(uintptr(fd), "epoll"), set: pollSet{poll: poll}}
	p.check = p.checkReady
	if err == nil {
		err = p.file.SetReadDeadline(time.Time{})
	}
	if err == nil {
		p.conn, err = p.file.SyscallConn()
	}
	if err != nil {
		p.close()
		return nil, fmt.Errorf("giving an epoll descriptor to the netpoller: %w", err)
	}
	return p, nil
}

func (p *epollParker) name() string { return "epoll" }

func (p *epollParker) arm(deadline int64) {
	if p.set.broken {
		deadline = min(deadline, rt.Now()+int64(retryDelay))
	}
	p.deadline = deadline
	var at time.Time
	if deadline != never {
		at = time.Now().Add(time.Duration(deadline - rt.Now()))
	}
	report(p.file.SetReadDeadline(at))
}

func (p *epollParker) interrupt() {
	_ = p.file.SetReadDeadline(time.Unix(1, 0)) // fails only once the loop has stopped
}

func (p *epollParker) serve(watches []*Watch, block bool) {
	p.set.reset(watches)
	p.checks = 0
	if block {
		if err := p.conn.Read(p.check); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			report(fmt.Errorf("waiting in the netpoller: %w", err))
			time.Sleep(min(retryDelay, time.Duration(p.deadline-rt.Now())))
		}
	}
	// After a timer or a wake, the next turn's scan is soon enough.
	if p.set.ready == 0 && p.checks != 1 {
		p.set.scan()
	}
	p.set.dispatch(p.checks > 1)
}

// checkReady is called before the netpoller parks the loop, and again if the
// epoll descriptor wakes it. The netpoller reports only changes, so the first call
// must look for what is ready already.
func (p *epollParker) checkReady(uintptr) bool {
	p.checks++
	if p.checks > 1 {
		return true
	}
	wasBroken := p.set.broken
	p.set.scan()
	// After a new error, go round again so that arm sets the time for a retry.
	return p.set.ready > 0 || p.set.broken && !wasBroken
}

func (p *epollParker) add(fd int, interest Events) error {
	// The bits of poll(2) and epoll are the same.
	e := unix.EpollEvent{Events: uint32(pollBits(interest))}
	err := unix.EpollCtl(p.fd, unix.EPOLL_CTL_ADD, fd, &e)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, unix.EEXIST):
		return fault.Conflict.Errorf("descriptor %d is on the poll loop already: remove that watch first", fd)
	case errors.Is(err, unix.EPERM):
		return fault.Invalid.Errorf("descriptor %d is always ready, as a plain file is, so there is nothing to wait for", fd)
	}
	return fmt.Errorf("watching descriptor %d: %w", fd, err)
}

func (p *epollParker) remove(fd int) {
	_ = unix.EpollCtl(p.fd, unix.EPOLL_CTL_DEL, fd, nil) // a closed descriptor has left by itself
}

func (p *epollParker) close() { report(p.file.Close()) }
