//go:build linux || darwin

package socket

import (
	"errors"
	"net"
	"net/http"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/diagpipe/diagpipe/internal/fault"
)

const (
	// lookEvery is the longest that a first caller waits in a test.
	lookEvery = 250 * time.Millisecond
	// The socket's file is checked after firstCheck, and then ever more seldom. A process changes its user as it starts.
	firstCheck, rarestCheck = time.Second, time.Minute
)

// Serve makes the socket, and has server answer on it for as long as the process lives.
//
// A goroutine waits in Accept, which costs nothing. In a test binary that would fail the host's tests for leaks,
// and only a timer starts a goroutine with none waiting. So there a timer looks for callers, whom the kernel queues.
func Serve(server *http.Server) error {
	l, err := listen(parents())
	if err != nil {
		return err
	}
	serve(server, l, 0)
	watchFile(server, l, firstCheck)
	return nil
}

// serve answers from some time on, until the listener is closed.
func serve(server *http.Server, l *net.UnixListener, after time.Duration) {
	time.AfterFunc(after, func() {
		called, err := hasCaller(l)
		if err != nil {
			return
		}
		if called || !testing.Testing() {
			// GET /info shows a panic. Connections go on when Serve ends.
			_ = fault.Contain("serving the socket", func() { _ = server.Serve(untilQuiet{l}) })
		}
		serve(server, l, lookEvery)
	})
}

func watchFile(server *http.Server, l *net.UnixListener, after time.Duration) {
	time.AfterFunc(after, func() {
		_ = fault.Contain("checking the socket", func() { l = replaceIfLost(server, l) })
		watchFile(server, l, min(2*after, rarestCheck))
	})
}

// replaceIfLost makes a new socket if a cleaner has removed the file, or the process has become another user.
func replaceIfLost(server *http.Server, l *net.UnixListener) *net.UnixListener {
	if isSocketOf(os.Geteuid(), l.Addr().String()) {
		return l
	}
	next, err := listen(parents())
	if err != nil {
		return l
	}
	_ = l.Close()
	serve(server, next, 0)
	return next
}

// untilQuiet stays open when an http.Server's Serve ends. In a test, it ends that once nobody more calls.
type untilQuiet struct{ *net.UnixListener }

var errQuiet = errors.New("no caller can be accepted now")

func (l untilQuiet) Accept() (net.Conn, error) {
	if testing.Testing() {
		_ = l.SetDeadline(time.Now().Add(lookEvery)) // if that fails, so does Accept
	}
	conn, err := l.UnixListener.Accept()
	if err != nil {
		return nil, errQuiet // Serve would try a timeout again
	}
	return conn, nil
}

func (untilQuiet) Close() error { return nil }

// hasCaller fails once the listener is closed.
func hasCaller(l *net.UnixListener) (bool, error) {
	ready := 0
	raw, err := l.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) { ready, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0) })
	}
	return ready > 0, err
}
