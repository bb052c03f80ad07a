package trigger

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

const (
	// settle is how long after a window its last samples may still arrive.
	settle = 250 * time.Millisecond
	// flushEvery is how far a capture under way may lag, should the process be killed.
	flushEvery = time.Second
)

// window presents a range of a session, which may reach into the future, as a
// recording of its own. It is read from the moment that the rule fires: under a
// flood, waiting for the range to end would let the log evict the very cause.
type window struct {
	session *session.Session
	span    event.Range

	// cursor follows the session until the range is over. A second one then reads
	// what is left, and the attachments.
	cursor    *session.Cursor
	cancel    context.CancelFunc
	following bool
	flushed   time.Time

	ended        bool
	seq, dropped uint64
	time         int64
}

// openWindow returns a window whose range ends after wait. It must be closed.
func openWindow(sess *session.Session, span event.Range, wait time.Duration) *window {
	ctx, cancel := context.WithTimeout(context.Background(), wait+settle)
	cursor := sess.Read(ctx, event.ReadOptions{Range: span, Follow: true})
	return &window{session: sess, span: span, cursor: cursor, cancel: cancel, following: true}
}

func (w *window) close() {
	w.cancel()
	w.cursor.Close()
}

func (w *window) Next() (*event.Record, error) {
	for {
		r, err := w.cursor.Next()
		switch {
		case errors.Is(err, event.ErrIdle):
			if time.Since(w.flushed) < flushEvery {
				continue
			}
			w.flushed = time.Now()
			return nil, err
		case w.following && (err != nil || r.Schema == event.EndSchema):
			first := w.cursor
			w.cursor = w.session.Read(context.Background(), event.ReadOptions{Range: w.span, After: w.seq, Bulk: true})
			w.following = false
			first.Close()
			continue
		case errors.Is(err, io.EOF) && !w.ended: // the session goes on, but this recording does not
			w.ended = true
			return new(event.NewEnd(max(w.time, w.Info().End), "captured", w.seq, w.dropped)), nil
		case err != nil:
			return nil, err
		}
		if count, cause := r.Lost(); cause == event.CauseDropped {
			w.dropped += count
		}
		w.ended = w.ended || r.Schema == event.EndSchema
		w.seq, w.time = max(w.seq, r.Seq), r.Time
		return r, nil
	}
}

func (w *window) Info() event.Info {
	info := w.cursor.Info()
	if info.End == 0 {
		info.End = w.span.To
	}
	return info
}
