package trigger

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/parse"
)

// This file shortens a window to the bytes that its capture may take. What is furthest
// from the event that fired goes first, and a note says what went.

// room counts the bytes of a capture that is being written.
type room struct {
	allowed      int64
	size         int64 // for records: allowed, less a margin
	written      int64 // the capture store keeps this up to date
	pending      int64 // at most this much more is in the writer's buffer
	forNextTrace int64 // what events must leave free
	from         int64 // the time of the first event, if older ones were left out
	full         bool
}

func newRoom(size int64) room {
	const closing = 4 << 10 // the file's last description, and its End
	return room{allowed: size, size: size - size/16 - closing}
}

func (r *room) left() int64 { return r.size - r.written - r.pending }

// estimate returns more than a record is likely to take in a file, where text is UTF-16
// and a new stack is spelled out.
func estimate(r *event.Record) int64 {
	size := 128 + 2*(len(r.Payload)+len(r.Failure))
	for _, l := range r.Labels {
		size += 8 + len(l.Key) + len(l.Value)
	}
	if r.Stack != nil {
		size += 512 * len(r.Stack.Frames)
	}
	return int64(size)
}

// makeRoom reports whether need bytes fit and leave keep free. Before it says no, it has
// the writer flush, which replaces the estimates by the truth.
func (w *window) makeRoom(need, keep int64) (fits, open bool) {
	if need+keep > w.room.left() && w.room.pending > 0 && !w.flush() {
		return false, false
	}
	return need+keep <= w.room.left(), true
}

// shortenPast moves w.seq past the oldest events, until the rest fit their share.
func (w *window) shortenPast() {
	share := w.room.size
	if w.wait > 0 {
		share -= share / 4
	}
	if info := w.session.Info(); info.Takes(gotrace.Provider) {
		// The newest part of the trace has yet to arrive, so its size is not known.
		share = max(share-2*w.session.AttachedBytes()-w.room.size/4, w.room.size/4)
	}
	const mostGrowth = 8 // from a log to a file
	if w.session.Status().Memory*mostGrowth < share {
		return
	}
	for {
		past := w.measurePast()
		if w.seq > 0 {
			w.room.from = past.firstTime
			w.noteShortened("start", "it begins %v before the event that fired", time.Duration(w.moment.time-past.firstTime).Round(time.Millisecond))
		}
		if past.bytes <= share || past.firstSeq == 0 || past.firstSeq >= w.moment.seq {
			return
		}
		// Aim a little short, since the tables do not shrink in step with the events.
		keep := float64(w.moment.seq-past.firstSeq) * float64(share) / float64(past.bytes) * 0.9
		w.seq = w.moment.seq - 1 - uint64(keep)
	}
}

// trial is the events from w.seq to the one that fired, and what they take as a file.
type trial struct {
	event.Reader
	last, reached uint64

	firstSeq  uint64
	firstTime int64 // the moment's, if all the rest has been evicted
	bytes     int64
}

func (w *window) measurePast() *trial {
	cursor := w.session.Read(context.Background(), event.ReadOptions{Range: w.span, After: w.seq})
	defer cursor.Close()
	tables := memory.NewAccount(w.session.Store().Limit().Caches(), 0)
	defer tables.Close()
	t := &trial{Reader: cursor, last: w.moment.seq, firstTime: w.moment.time}
	_ = nettrace.WriteWith(t, t, nettrace.Options{Memory: tables}) // neither end can fail
	return t
}

func (t *trial) Next() (*event.Record, error) {
	if t.reached >= t.last {
		return nil, io.EOF
	}
	r, err := t.Reader.Next()
	if err == nil {
		if t.reached = r.Seq; t.firstSeq == 0 && r.Schema.IsEvent() {
			t.firstSeq, t.firstTime = r.Seq, r.Time
		}
	}
	return r, err
}

func (t *trial) Write(b []byte) (int, error) {
	t.bytes += int64(len(b))
	return len(b), nil
}

// generations is a choice among the generations of the execution trace.
type generations struct {
	numbers map[uint64]bool
	bytes   int64
}

// chooseGenerations picks those that fit, nearest to the event that fired first. The ones
// that cover that event may take all the room, and older ones half of what those leave.
func (w *window) chooseGenerations(fresh []gotrace.Piece) generations {
	chosen := generations{numbers: map[uint64]bool{}}
	room := w.room.left()
	if w.generation == 0 {
		fresh = slices.Clone(fresh)
		slices.Reverse(fresh)
	}
	older := false
	for _, p := range fresh {
		if p.To < w.moment.began && !older && w.wait > 0 {
			older, room = true, (room+chosen.bytes)/2
		}
		if size := int64(p.Size + p.Size/64 + 256); chosen.bytes+size <= room {
			chosen.numbers[p.Number] = true
			chosen.bytes += size
		} else {
			w.noteShortened("trace", "parts of the execution trace are left out")
		}
	}
	return chosen
}

func (w *window) noteShortened(aspect, format string, args ...any) {
	note := event.Note{Topic: "capture " + aspect, Text: fmt.Sprintf("The capture was shortened to fit in %s: %s. "+
		"To keep more, set a capture folder (DIAG_CAPTURE_DIR) or raise its quota, or record fewer providers.",
		parse.FormatSize(w.room.allowed>>10<<10), fmt.Sprintf(format, args...))}
	w.notes = append(slices.DeleteFunc(w.notes, func(n event.Note) bool { return n.Topic == note.Topic }), note)
}
