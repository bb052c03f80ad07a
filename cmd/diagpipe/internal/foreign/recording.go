// Package foreign makes recordings of what Go's own tools write: execution traces and pprof profiles.
//
// Each becomes the events that the built-in providers would have written, so nothing that reads a
// recording needs to know of them. A trace gives go.sched, go.wall and a part of go.runtime, and go.cpu
// if the profiler ran. Profiles give go.cpu, go.wall, go.heap and go.goroutines.
//
// It lies below the command so that no host links the libraries that read these.
package foreign

import (
	"cmp"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/diagpipe/diagpipe/internal/event"
)

// records is a part of a recording, in time order. An error is its last pair.
type records = iter.Seq2[*event.Record, error]

// Recording merges what it is given by time. It implements [event.Reader]. All is added before it is read.
type Recording struct {
	info  event.Info
	parts []*part
	given *part // whose record was the last one returned
	seq   uint64
	now   int64
}

type part struct {
	pull   func() (*event.Record, error, bool)
	stop   func()
	record *event.Record // its next
}

var origins = map[event.Origin]string{
	event.FromTrace:   "This is an execution trace.",
	event.FromProfile: "This is a pprof profile.",
	event.FromPprof:   "This server has only net/http/pprof.",
}

// New returns an empty recording of a process, of which little may be known.
func New(origin event.Origin, process event.Process) *Recording {
	r := &Recording{info: event.Info{Process: process}}
	r.Note(string(origin), "%s With diagpipe in the program, answers also say what keeps memory alive and which goroutines can never wake, and cover failed requests, calls, logs, descriptors and limits.", origins[origin])
	return r
}

// Note adds a sentence on how far to trust the recording, unless it has one on that topic.
func (r *Recording) Note(topic, format string, args ...any) {
	if !slices.ContainsFunc(r.info.Notes, func(n event.Note) bool { return n.Topic == topic }) {
		r.info.Notes = append(r.info.Notes, event.Note{Topic: topic, Text: fmt.Sprintf(format, args...)})
	}
}

func (r *Recording) take(schemas ...*event.Schema) {
	for _, s := range schemas {
		r.info.Taken = event.AddTakenSchema(r.info.Taken, s)
	}
}

// cover widens the recording's time.
func (r *Recording) cover(from, to int64) {
	r.info.Start, r.info.End = min(cmp.Or(r.info.Start, from), from), max(r.info.End, to)
}

func (r *Recording) add(all records) {
	pull, stop := iter.Pull2(all)
	r.parts = append(r.parts, &part{pull: pull, stop: stop})
}

// Info implements [event.Reader].
func (r *Recording) Info() event.Info { return r.info }

// Next implements [event.Reader].
func (r *Recording) Next() (*event.Record, error) {
	for _, p := range r.parts {
		if r.given == nil || p == r.given {
			var err error
			if p.record, err, _ = p.pull(); err != nil {
				r.Close()
				return nil, err
			}
		}
	}
	if r.parts = slices.DeleteFunc(r.parts, func(p *part) bool { return p.record == nil }); len(r.parts) == 0 {
		return nil, io.EOF
	}
	r.given = slices.MinFunc(r.parts, func(a, b *part) int { return cmp.Compare(a.record.Time, b.record.Time) })
	record := r.given.record
	r.now = max(r.now, record.Time)
	record.Time = r.now
	r.cover(r.now, r.now)
	if !record.Schema.Bulk {
		r.seq++
		record.Seq = r.seq
	}
	return record, nil
}

// Close gives up what has not been read.
func (r *Recording) Close() {
	for _, p := range r.parts {
		p.stop()
	}
	r.parts = nil
}
