//go:build linux || darwin

package socket

import (
	"errors"
	"net"
	"net/http"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/diagpipe/diagpipe/internal/fault"
)

const (
	// lookEvery is the longest that a first caller waits.
	lookEvery = 250 * time.Millisecond
	// checkEvery is how often the socket's file is checked.
	checkEvery = 5 * time.Second
)

// Serve makes the socket, and has server answer on it for as long as the process lives.
//
// A goroutine that waited in Accept would fail the host's tests for leaks, and only a timer
// starts a goroutine with none waiting. So a timer looks for callers, whom the kernel queues.
func Serve(server *http.Server) error {
	l, err := listen(parents())
	if err != nil {
		return err
	}
	s := &service{server: server, listener: l, checked: time.Now()}
	s.rest()
	return nil
}

// service belongs to the goroutine of its timer, of which there is one at a time.
type service struct {
	server   *http.Server
	listener *net.UnixListener
	checked  time.Time
}

func (s *service) rest() {
	time.AfterFunc(lookEvery, func() {
		_ = fault.Contain("serving the socket", s.look) // GET /info shows a panic
		s.rest()
	})
}

func (s *service) look() {
	if hasCaller(s.listener) {
		_ = s.server.Serve(untilQuiet{s.listener}) // its connections go on
	}
	if time.Since(s.checked) >= checkEvery {
		s.checked = time.Now()
		s.replaceIfLost()
	}
}

// replaceIfLost makes a new socket if a cleaner has removed the file, or the process has become another user.
func (s *service) replaceIfLost() {
	if isSocketOf(os.Geteuid(), s.listener.Addr().String()) {
		return
	}
	if l, err := listen(parents()); err == nil {
		_ = s.listener.Close()
		s.listener = l
	}
}

func hasCaller(l *net.UnixListener) bool {
	ready := 0
	if raw, err := l.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { ready, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0) })
	}
	return ready > 0
}

// untilQuiet ends an http.Server's Serve once nobody more calls, and stays open.
type untilQuiet struct{ *net.UnixListener }

var errQuiet = errors.New("no caller can be accepted now")

func (l untilQuiet) Accept() (net.Conn, error) {
	_ = l.SetDeadline(time.Now().Add(lookEvery)) // if that fails, so does Accept
	conn, err := l.UnixListener.Accept()
	if err != nil {
		return nil, errQuiet // Serve would try a timeout again
	}
	return conn, nil
}

func (untilQuiet) Close() error { return nil }
