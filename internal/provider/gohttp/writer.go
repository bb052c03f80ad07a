package gohttp

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// A response is a stream once it has been flushed so many times over so long. One
// that sends its head early and the rest after a slow query is only slow.
const (
	streamFlushes = 3
	streamLength  = time.Second
)

// response is what is known of a response so far.
type response struct {
	http.ResponseWriter
	bytes int64
	// failedAt is the stack that wrote a status of 500. A middleware that recovers does so with the panic still on it.
	failedAt   *[]uintptr
	firstFlush uint32 // in milliseconds by rt.Now, so it wraps round
	status     int16  // 0 until the header is sent
	flushes    uint8  // up to streamFlushes
	hijacked   bool
}

// writer is an exchange as its handler's ResponseWriter.
type writer exchange

// Handlers test for these interfaces to learn what a connection can do, so the
// wrapper must claim only what the wrapped writer has. Each type is one pointer,
// which an interface holds without allocating.
type (
	flusher       struct{ *writer }
	hijacker      struct{ *writer }
	flushHijacker struct{ flusher } // HTTP/1
	flushPusher   struct{ flusher } // HTTP/2
)

func (x *exchange) writer() http.ResponseWriter {
	w := (*writer)(x)
	_, flushes := w.ResponseWriter.(http.Flusher)
	_, hijacks := w.ResponseWriter.(http.Hijacker)
	switch {
	case flushes && hijacks:
		return flushHijacker{flusher{w}}
	case hijacks:
		return hijacker{w}
	case !flushes:
		return w
	}
	if _, pushes := w.ResponseWriter.(http.Pusher); pushes {
		return flushPusher{flusher{w}}
	}
	return flusher{w}
}

// Unwrap serves http.ResponseController.
func (w *writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *writer) WriteHeader(status int) {
	if status >= http.StatusBadRequest {
		w.passOnTooLarge()
	}
	if status == http.StatusInternalServerError && requestEvent.Enabled() {
		w.failedAt = new(callers())
	}
	w.ResponseWriter.WriteHeader(status)
	if status >= 200 || status == http.StatusSwitchingProtocols {
		w.sent(status)
	}
	if status == http.StatusSwitchingProtocols {
		w.activity.Amend(activity.Name{Stream: true})
	}
}

func (w *writer) sent(status int) {
	if w.status == 0 && !w.hijacked {
		w.status = int16(status)
	}
}

func (w *writer) count(n int, err error) (int, error) {
	w.sent(http.StatusOK)
	w.bytes += int64(n)
	return n, err
}

func (w *writer) Write(b []byte) (int, error) { return w.count(w.ResponseWriter.Write(b)) }

func (w *writer) WriteString(s string) (int, error) {
	return w.count(io.WriteString(w.ResponseWriter, s))
}

// ReadFrom keeps the server's use of sendfile.
func (w *writer) ReadFrom(src io.Reader) (n int64, err error) {
	if to, ok := w.ResponseWriter.(io.ReaderFrom); ok {
		n, err = to.ReadFrom(src)
	} else {
		n, err = io.Copy(w.ResponseWriter, src)
	}
	if n > 0 {
		w.sent(http.StatusOK)
		w.bytes += n
	}
	return n, err
}

// CloseNotify is deprecated, but gin and others assert it without a check.
func (w *writer) CloseNotify() <-chan bool {
	if n, ok := w.ResponseWriter.(interface{ CloseNotify() <-chan bool }); ok {
		return n.CloseNotify()
	}
	return nil
}

func (w flusher) Flush() { _ = w.FlushError() }

func (w flusher) FlushError() error {
	w.sent(http.StatusOK)
	w.noteFlush()
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// noteFlush marks the request as a stream as soon as it shows itself to be one.
func (w *writer) noteFlush() {
	w.flushes = min(w.flushes+1, streamFlushes)
	var stream bool
	switch now := uint32(time.Duration(rt.Now()).Milliseconds()); w.flushes {
	case 1:
		w.firstFlush, stream = now, isStreamType(w.Header())
	case streamFlushes:
		stream = time.Duration(now-w.firstFlush)*time.Millisecond >= streamLength
	}
	if stream {
		w.activity.Amend(activity.Name{Stream: true})
	}
}

// isStreamType reports whether a response's type is one that has no natural end.
func isStreamType(h http.Header) bool {
	name, _, _ := strings.Cut(h.Get("Content-Type"), ";")
	name = strings.TrimSpace(name)
	return strings.EqualFold(name, "text/event-stream") || strings.EqualFold(name, "multipart/x-mixed-replace")
}

func (w hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, rw, err := w.ResponseWriter.(http.Hijacker).Hijack()
	if err == nil {
		// The handler now writes its own status, which is known only for an upgrade.
		if w.request.Header.Get("Upgrade") != "" {
			w.sent(http.StatusSwitchingProtocols)
		}
		w.hijacked = true
		w.activity.Amend(activity.Name{Stream: true})
	}
	return conn, rw, err
}

func (w flushHijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return hijacker(w.flusher).Hijack()
}

func (w flushPusher) Push(target string, opts *http.PushOptions) error {
	return w.ResponseWriter.(http.Pusher).Push(target, opts)
}
