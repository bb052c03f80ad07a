package trigger

import (
	"errors"
	"io"

	"github.com/diagpipe/diagpipe/internal/event"
)

// window presents a range of a session as a recording of its own: one that spans
// that range, and closes with an End though the session goes on.
type window struct {
	src  event.Reader
	span event.Range

	ended        bool
	seq, dropped uint64
	time         int64
}

func (w *window) Next() (*event.Record, error) {
	r, err := w.src.Next()
	switch {
	case errors.Is(err, io.EOF) && !w.ended:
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

func (w *window) Info() event.Info {
	info := w.src.Info()
	info.Start = max(info.Start, w.span.From)
	if info.End == 0 || info.End > w.span.To {
		info.End = w.span.To
	}
	return info
}
