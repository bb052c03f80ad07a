package blackbox

import (
	"context"
	"errors"
	"io"
	"math"
	"runtime/metrics"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

const (
	writeEvery = 100 * time.Millisecond
	// traceEvery is how often to look for new generations, which come about once a second.
	traceEvery = 500 * time.Millisecond
	// maxListed bounds the requests in flight that a beat lists.
	maxListed = 200
)

// feed turns a session into what the ring stores: its events, the generations of its
// execution trace as they come, and a beat.
type feed struct {
	session *session.Session
	cursor  *session.Cursor
	table   *table
	over    bool // the session has ended

	described map[uint64]death.Served // the requests of the last beat, as the present file has them
	time      int64                   // of the last record
	memory    []metrics.Sample

	generation uint64 // the newest that was given or left out
	traceFrom  int64  // where that one ends
	traced     time.Time
	allowance  allowance
	leftOut    time.Time // when a generation was last left out
}

func newFeed(sess *session.Session, t *table) *feed {
	return &feed{
		session: sess, table: t, cursor: sess.Read(context.Background(), event.ReadOptions{Follow: true}),
		memory:    []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}},
		allowance: newAllowance(time.Now()),
	}
}

// info describes a file that begins now.
func (f *feed) info(start int64) event.Info {
	info := f.session.Info()
	info.Start, info.End = max(info.Start, start), 0
	if time.Since(f.leftOut) < ringTime {
		info.Notes = append(info.Notes, event.Note{
			Topic: gotrace.Provider + " disk",
			Text:  "To spare the disk, the black box left out parts of the execution trace, so some requests cannot be explained.",
		})
	}
	return info
}

// batch yields all that is new. It reports false if yield did.
func (f *feed) batch(yield func(*event.Record) bool) bool {
	now := f.session.Now().UnixNano() // first, since the events of the next batch are later
	return f.events(yield) && f.trace(yield) && f.beat(now, yield)
}

func (f *feed) events(yield func(*event.Record) bool) bool {
	// A flood may never let the cursor catch up, and the ring must still roll.
	const most = 20_000
	f.cursor.Poll()
	for range most {
		r, err := f.cursor.Next()
		if err != nil || r.Schema == event.EndSchema {
			f.over = !errors.Is(err, event.ErrIdle)
			return true
		}
		if f.time = max(f.time, r.Time); !yield(r) {
			return false
		}
	}
	return true
}

// isBehind reports whether the last batch stopped short of the present.
func (f *feed) isBehind() bool { return !f.over && !f.cursor.IsIdle() }

func (f *feed) trace(yield func(*event.Record) bool) bool {
	now := time.Now()
	if now.Sub(f.traced) < traceEvery && !f.over {
		return true
	}
	f.traced = now
	if f.allowance.update(now) {
		f.session.Rest(f.allowance.resting)
	}

	cursor := f.session.Read(context.Background(), event.ReadOptions{After: math.MaxUint64, Bulk: true, Polling: true, Range: event.Range{From: f.traceFrom}})
	defer cursor.Close()
	var giving uint64
	for r, err := range event.Records(cursor) {
		if err != nil {
			break
		}
		p, ok := gotrace.ReadPiece(r)
		if ok && p.Number > f.generation {
			if f.generation, f.traceFrom = p.Number, p.To+1; f.allowance.admits(int64(p.Size)) {
				giving = p.Number
			} else {
				f.leftOut = now
			}
		}
		if r.Time = f.time; ok && p.Number == giving && !yield(r) {
			return false
		}
	}
	return true
}

func (f *feed) beat(now int64, yield func(*event.Record) bool) bool {
	open := (&death.Evidence{Requests: f.table.requests(false)}).InFlight()
	metrics.Read(f.memory)
	b := beat{runtimeBytes: int64(f.memory[0].Value.Uint64() - f.memory[1].Value.Uint64()), total: max(activity.CountInFlight(), len(open))}
	described := make(map[uint64]death.Served)
	var records []*event.Record
	for _, s := range open[:min(len(open), maxListed)] {
		if b.inFlight, described[s.ID] = append(b.inFlight, s.ID), s; f.described[s.ID] != s {
			records = append(records, begunRecord(s))
		}
	}
	f.described = described
	at := f.time
	if !f.isBehind() {
		at = max(at, now)
	}
	return !slices.ContainsFunc(append(records, b.record()), func(r *event.Record) bool {
		r.Time = at
		return !yield(r)
	})
}

// fileReader presents batches as the [event.Reader] of one file. A nil record is ErrIdle, at
// which the file's writer flushes.
type fileReader struct {
	next func() (*event.Record, bool)
	info func() event.Info
}

func (r fileReader) Info() event.Info { return r.info() }

func (r fileReader) Next() (*event.Record, error) {
	switch record, ok := r.next(); {
	case !ok:
		return nil, io.EOF
	case record == nil:
		return nil, event.ErrIdle
	default:
		return record, nil
	}
}
