package gohttp

import (
	"bufio"
	"io"
	"net"
	"net/http"
)

// writer notes the status and size of a response.
type writer struct {
	http.ResponseWriter
	status int // 0 until the header is sent
	bytes  int64
}

// Handlers test for these interfaces to learn what a connection can do, so the
// wrapper must claim only what the wrapped writer has. Each type is one pointer,
// which an interface holds without allocating.
type (
	flusher       struct{ *writer }
	hijacker      struct{ *writer }
	flushHijacker struct{ flusher } // HTTP/1
	flushPusher   struct{ flusher } // HTTP/2
)

func (w *writer) dressed() http.ResponseWriter {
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
	w.ResponseWriter.WriteHeader(status)
	if status >= 200 || status == http.StatusSwitchingProtocols {
		w.sent(status)
	}
}

func (w *writer) sent(status int) {
	if w.status == 0 {
		w.status = status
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
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, rw, err := w.ResponseWriter.(http.Hijacker).Hijack()
	if err == nil {
		w.sent(http.StatusSwitchingProtocols)
	}
	return conn, rw, err
}

func (w flushHijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return hijacker(w.flusher).Hijack()
}

func (w flushPusher) Push(target string, opts *http.PushOptions) error {
	return w.ResponseWriter.(http.Pusher).Push(target, opts)
}
