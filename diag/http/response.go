package diaghttp

import (
	"bufio"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/internal/terminal"
)

// response is the host's ResponseWriter, with deadlines that suit a stream.
//
// The handler's goroutine does all the writing. Close and the host's Shutdown call
// interrupt from theirs, to free a handler that is blocked on its client. mu makes
// sure that their deadline is the last one set, and that none is set once the
// handler has returned and the connection has gone on to the host's next request.
type response struct {
	writer  http.ResponseWriter
	control *http.ResponseController
	timing  timing

	// The handler's own.
	begun bool // the status has been written
	paced bool // the host's write timeout has given way to one for each write
	text  terminal.Writer

	mu      sync.Mutex
	reading bool     // the handler may be blocked on the request's body
	taken   net.Conn // the connection, once hijacked
	final   bool     // the write deadline is not to be changed again
}

func newResponse(w http.ResponseWriter, t timing) *response {
	return &response{writer: w, control: http.NewResponseController(w), timing: t}
}

func (w *response) Header() http.Header { return w.writer.Header() }

func (w *response) WriteHeader(status int) {
	w.begun = true
	w.writer.WriteHeader(status)
}

// begin writes the status if nothing has. Wrappers such as echo's do not notice that a
// Flush has sent one, and would send another with the first Write, which net/http logs.
func (w *response) begin() {
	if !w.begun {
		w.WriteHeader(http.StatusOK)
	}
}

// Write escapes what a terminal would obey, in any answer that curl would print.
func (w *response) Write(p []byte) (int, error) {
	if !w.isText() {
		return w.write(p)
	}
	w.text.To = writerFunc(w.write)
	return w.text.Write(p)
}

// isText leaves NDJSON out, since its one writer escapes as it goes, and streams should not pay twice.
func (w *response) isText() bool {
	mediaType, _, _ := strings.Cut(w.Header().Get("Content-Type"), ";")
	return mediaType == "text/plain" || mediaType == jsonType || mediaType == problemType
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func (w *response) write(p []byte) (written int, err error) {
	const piece = 256 << 10 // a slow client gets more time for as long as it takes something
	w.begin()
	for err == nil && written < len(p) {
		var n int
		w.arm()
		n, err = w.writer.Write(p[written:min(written+piece, len(p))])
		written += n
	}
	w.disarm()
	return written, err
}

// Flush sends what has been written, if the host's writer allows it.
func (w *response) Flush() error {
	if !w.canFlush() {
		return nil
	}
	w.begin()
	w.arm()
	defer w.disarm()
	return w.control.Flush()
}

// canFlush looks at the innermost writer, since a wrapper may have a Flush method
// that does nothing when the writer inside it has none.
func (w *response) canFlush() bool {
	inner := w.writer
	for {
		wrapper, ok := inner.(interface{ Unwrap() http.ResponseWriter })
		if !ok {
			break
		}
		inner = wrapper.Unwrap()
	}
	switch inner.(type) {
	case http.Flusher, interface{ FlushError() error }:
		return true
	}
	return false
}

// Hijack finds the connection through any wrappers that have Unwrap, which gorilla
// does not do by itself.
func (w *response) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := w.control.Hijack()
	if err == nil {
		w.begun, w.paced = true, false
		w.mu.Lock()
		defer w.mu.Unlock()
		w.taken = conn
	}
	return conn, buffers, err
}

// pace lifts the host's timeouts, and reports whether the write timeout could be.
func (w *response) pace() bool {
	w.paced = true
	_ = w.control.SetReadDeadline(time.Time{})
	return w.setWriteDeadline(time.Time{}, false) == nil
}

func (w *response) arm() {
	if w.paced {
		_ = w.setWriteDeadline(time.Now().Add(w.timing.stall), false)
	}
}

// disarm is needed because HTTP/2 resets a stream at its deadline, writing or not.
func (w *response) disarm() {
	if w.paced {
		_ = w.setWriteDeadline(time.Time{}, false)
	}
}

func (w *response) setWriteDeadline(t time.Time, final bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.final || w.taken != nil {
		return nil
	}
	w.final = final
	return w.control.SetWriteDeadline(t)
}

func (w *response) beginRead(deadline time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reading = true
	_ = w.control.SetReadDeadline(deadline)
}

// endRead leaves the deadline on a body that is not whole, since net/http will try to read the rest.
func (w *response) endRead(whole bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reading = false
	if whole {
		_ = w.control.SetReadDeadline(time.Time{})
	}
}

// breakOff makes a response that has begun end in an error, so that the client does
// not take part of a result for the whole. Panicking with http.ErrAbortHandler does
// the same, but passes through the host's middleware.
func (w *response) breakOff() {
	if w.paced {
		_ = w.Flush()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.taken == nil {
		w.final = true
		_ = w.control.SetWriteDeadline(time.Unix(1, 0))
	}
}

// interrupt makes blocked reads and writes fail, leaving just time to send an error.
func (w *response) interrupt() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.final {
		return
	}
	w.final = true
	if w.taken != nil {
		// A TLS connection's Close would first try to send an alert to the stalled peer.
		if secure, ok := w.taken.(interface{ NetConn() net.Conn }); ok {
			_ = secure.NetConn().Close()
		}
		_ = w.taken.Close()
		return
	}
	if w.reading {
		_ = w.control.SetReadDeadline(time.Unix(1, 0))
	}
	_ = w.control.SetWriteDeadline(time.Now().Add(w.timing.grace / 4))
}

// finish hands the connection back to net/http.
func (w *response) finish() {
	if w.paced && w.begun {
		// What net/http would flush after the handler returns is beyond interrupt's reach.
		_ = w.Flush()
		w.arm()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.final = true
}
