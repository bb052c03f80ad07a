package trigger

import (
	"context"
	"errors"
	"io"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

const (
	// lateSamples is how long after a window its last samples may still arrive.
	lateSamples = 250 * time.Millisecond
	// flushEvery is how far a capture under way may lag, should the process be killed.
	flushEvery = time.Second
)

// window presents a range of a session, which may reach into the future, as a recording
// of its own. It implements [event.Reader], for a writer that flushes at each ErrIdle.
//
// It is read from the moment that the rule fires, and gives what matters most first: the
// events up to the one that fired, then the execution trace so far, then the rest as it
// comes. So neither a flood, which evicts, nor a crash, nor a small quota takes the cause.
type window struct {
	session *session.Session
	moment  moment
	span    event.Range
	wait    time.Duration // until the range is over
	room    room

	next  func() (*event.Record, bool)
	stop  func()
	yield func(*event.Record) bool // nil stands for ErrIdle

	// What has been given so far.
	seq, dropped uint64
	time         int64
	generation   uint64        // the newest of the trace that was given or left out
	traceFrom    int64         // where that one ends
	end          *event.Record // the session's, once it has ended
	notes        []event.Note
}

// moment is the event that fired a rule.
type moment struct {
	seq         uint64
	began, time int64
	record      event.Record // a copy, in case a flood evicts it before the window has read it
}

// openWindow returns a window that takes at most size bytes as a file. It must be closed.
func openWindow(sess *session.Session, m moment, rule *Rule, size int64) *window {
	w := &window{session: sess, moment: m, wait: rule.After, room: newRoom(size)}
	w.span = event.Range{From: m.began - int64(rule.Before), To: m.time + int64(rule.After) + 1}
	w.traceFrom = w.span.From
	w.next, w.stop = iter.Pull(w.produce)
	return w
}

func (w *window) close() { w.stop() }

// Next implements [event.Reader].
func (w *window) Next() (*event.Record, error) {
	switch r, ok := w.next(); {
	case !ok:
		return nil, io.EOF
	case r == nil:
		return nil, event.ErrIdle
	default:
		return r, nil
	}
}

// Info implements [event.Reader].
func (w *window) Info() event.Info {
	info := w.session.Info()
	if info.End == 0 || info.End > w.span.To {
		info.End = w.span.To
	}
	info.Start = min(max(info.Start, w.span.From, w.room.from), info.End)
	info.Notes = append(info.Notes, w.notes...)
	return info
}

func (w *window) produce(yield func(*event.Record) bool) {
	w.yield = yield
	deadline := time.Now().Add(w.wait + lateSamples)
	if !w.copyPast() {
		return
	}
	for last := false; !last; {
		slice := min(time.Until(deadline), flushEvery)
		if !w.copyFor(slice) {
			return
		}
		last = slice < flushEvery || w.end != nil || w.room.full
		// Until the end, what has arrived will do, and the older generations were given.
		o := event.ReadOptions{Range: event.Range{From: w.traceFrom, To: w.span.To}, Polling: true}
		if last {
			o = event.ReadOptions{Range: w.span}
		}
		if !w.copyTrace(o, func(*event.Schema) bool { return last }) {
			return
		}
	}
	if w.end == nil { // the session goes on, but this recording does not
		w.end = new(event.NewEnd(w.Info().End, "captured", w.seq, w.dropped))
	}
	w.end.Time = max(w.end.Time, w.time)
	yield(w.end)
}

// The methods below report false once the window has been closed.

// copyPast gives the events up to the one that fired, and the trace so far.
func (w *window) copyPast() bool {
	if release, err := w.session.Hold(); err == nil {
		defer release()
	}
	w.shortenPast()
	cursor := w.session.Read(context.Background(), event.ReadOptions{Range: w.span, After: w.seq})
	defer cursor.Close()
	for r, err := range event.Records(cursor) {
		if err != nil || r.Schema == event.EndSchema {
			break
		}
		fired := r.Seq >= w.moment.seq
		if count, cause := r.Lost(); fired && count > 0 {
			if since := r.Seq - w.moment.seq + 1; count > since && !w.give(new(event.NewLost(w.moment.seq-1, min(r.Time, w.moment.time), count-since, cause))) {
				return false
			}
			r = &w.moment.record
		}
		fits, open := w.makeRoom(estimate(r), 0)
		if !open || (fits || fired) && !w.give(r) {
			return false
		}
		if !fits && !fired {
			w.noteShortened("events", "some events before the one that fired are left out")
		}
		if fired {
			break
		}
	}
	w.seq = max(w.seq, w.moment.seq)
	// What is in flight now is listed again at the end, which a crash may never reach.
	past := event.ReadOptions{Range: event.Range{From: w.span.From, To: w.moment.time + 1}}
	return w.flush() && w.copyTrace(past, func(s *event.Schema) bool { return s.Provider == gotrace.Provider })
}

// copyFor gives the events that come within d, and stops sooner if the room runs out.
func (w *window) copyFor(d time.Duration) bool {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	// The second reading takes what the first had no time for.
	return w.copyEvents(ctx, true) && (w.end != nil || w.room.full || w.copyEvents(context.Background(), false)) && w.flush()
}

func (w *window) copyEvents(ctx context.Context, follow bool) bool {
	cursor := w.session.Read(ctx, event.ReadOptions{Range: w.span, After: w.seq, Follow: follow})
	defer cursor.Close()
	for r, err := range event.Records(cursor) {
		if err != nil {
			return errors.Is(err, context.DeadlineExceeded)
		}
		if r.Schema == event.EndSchema {
			w.end = &event.Record{Schema: r.Schema, Seq: r.Seq, Time: r.Time, Payload: slices.Clone(r.Payload)}
			break
		}
		fits, open := w.makeRoom(estimate(r), w.room.forNextTrace)
		if !fits {
			w.room.full, w.span.To = true, min(w.span.To, max(w.time, w.moment.time)+1)
			w.noteShortened("end", "it ends %v after the event that fired", time.Duration(w.span.To-w.moment.time).Round(time.Millisecond))
			return open
		}
		if !w.give(r) {
			return false
		}
	}
	return true
}

// copyTrace gives the generations of the execution trace that are new, among those that options asks for.
// others picks among the attachments' other records, such as the requests in flight.
func (w *window) copyTrace(options event.ReadOptions, others func(*event.Schema) bool) bool {
	options.After, options.Bulk = math.MaxUint64, true
	var fresh []gotrace.Piece
	_, _ = event.Scan(context.Background(), w.session.Source(), options, func(r *event.Record) { // a session's reading fails only with its context
		if p, ok := gotrace.ReadPiece(r); ok && p.Offset == 0 && p.Number > w.generation {
			fresh = append(fresh, p)
		}
	})
	chosen := w.chooseGenerations(fresh)
	for _, p := range fresh {
		w.generation, w.traceFrom = p.Number, max(p.To, w.span.From)
	}

	// The generations are within the room, and the other records share what they leave.
	spare := min(w.room.size/16, w.room.left()-chosen.bytes)
	at := max(w.time, w.Info().Start) // later events follow, and time never goes back
	cursor := w.session.Read(context.Background(), options)
	defer cursor.Close()
	for r, err := range event.Records(cursor) {
		if err != nil || !r.Schema.Bulk {
			break
		}
		p, isPiece := gotrace.ReadPiece(r)
		if isPiece && !chosen.numbers[p.Number] || !isPiece && !others(r.Schema) {
			continue
		}
		if !isPiece {
			if spare -= estimate(r); spare < 0 {
				w.noteShortened("flights", "some of the work in flight is not listed")
				continue
			}
		}
		if r.Time = at; !w.yield(r) {
			return false
		}
	}
	open := w.flush()
	if w.generation != 0 {
		w.room.forNextTrace = w.room.left() / 2
	}
	return open
}

func (w *window) give(r *event.Record) bool {
	if count, cause := r.Lost(); cause == event.CauseDropped {
		w.dropped += count
	}
	w.seq, w.time = max(w.seq, r.Seq), r.Time
	w.room.pending += estimate(r)
	return w.yield(r)
}

func (w *window) flush() bool {
	w.room.pending = 0
	return w.yield(nil)
}
