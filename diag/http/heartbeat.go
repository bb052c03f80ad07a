package diaghttp

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/internal/fault"
)

// leastHeartbeat keeps a client from making the host write without pause.
const leastHeartbeat = 100 * time.Millisecond

// heartbeatWriter passes whole lines on, and puts a heartbeat line between them at
// intervals. A script in a browser sees no WebSocket ping, so without these it could
// not tell a quiet session from a dead connection.
//
// The handler's goroutine writes the events and another writes the heartbeats; mu
// makes them take turns at w.
type heartbeatWriter struct {
	mu       sync.Mutex
	w        io.Writer
	caughtUp bool // the reader has come to the present at least once
}

// withHeartbeats returns produce, with a heartbeat added to its output at each
// interval. With an interval of 0 it adds none.
func withHeartbeats(interval time.Duration, produce func(io.Writer) error) func(io.Writer) error {
	if interval == 0 {
		return produce
	}
	return func(w io.Writer) error {
		h := &heartbeatWriter{w: w}
		stop := make(chan struct{})
		var beating sync.WaitGroup
		beating.Go(func() { _ = fault.Contain("a stream's heartbeat", func() { h.beatUntil(stop, interval) }) })
		defer beating.Wait()
		defer close(stop)
		return produce(h)
	}
}

func (h *heartbeatWriter) beatUntil(stop <-chan struct{}, interval time.Duration) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-stop:
			return
		case <-ticker.C:
			if h.beat() != nil {
				return
			}
		}
	}
}

func (h *heartbeatWriter) beat() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.beatLocked()
}

func (h *heartbeatWriter) beatLocked() error {
	now := time.Now().UTC().Format(time.RFC3339Nano)
	if _, err := fmt.Fprintf(h.w, "{\"heartbeat\":%q,\"caughtUp\":%t}\n", now, h.caughtUp); err != nil {
		return err
	}
	return h.flushLocked()
}

func (h *heartbeatWriter) Write(lines []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.w.Write(lines)
}

// Flush is called whenever the reader has nothing ready. The first time, the client
// is told at once that it has all that was retained.
func (h *heartbeatWriter) Flush() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.caughtUp {
		return h.flushLocked()
	}
	h.caughtUp = true
	return h.beatLocked()
}

func (h *heartbeatWriter) flushLocked() error {
	if f, ok := h.w.(interface{ Flush() error }); ok {
		return f.Flush()
	}
	return nil
}
