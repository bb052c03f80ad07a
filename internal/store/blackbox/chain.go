package blackbox

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/query"
	"github.com/diagpipe/diagpipe/internal/store/file"
)

// Read implements [event.Source].
func (r *Run) Read(ctx context.Context, o event.ReadOptions) (event.Reader, func(), error) {
	c := r.newChain(ctx, r.segments)
	c.after, c.bulk = o.After, o.Bulk
	return query.Filter(c, o.Range, nil), c.closeSegment, nil
}

// chain reads the files of a ring as one recording, and then what was in flight and the
// death. A file may stop at any byte; what it lacks reads as a loss.
type chain struct {
	ctx   context.Context
	run   *Run
	after uint64
	bulk  bool
	// own, if set, is shown the ring's own records.
	own func(*event.Record)

	left    []segment
	reader  *file.Reader // nil between files
	tables  *memory.Account
	queue   []*event.Record // to be returned before anything more is read
	closing bool            // the last records have been queued

	seq, dropped uint64
	shift        uint64 // what to add to a Seq, since a session that is restarted counts from 1
	time         int64
	notes        []event.Note
}

func (r *Run) newChain(ctx context.Context, segments []segment) *chain {
	return &chain{ctx: ctx, run: r, left: segments, notes: slices.Clone(r.info.Notes)}
}

// Info implements [event.Reader].
func (c *chain) Info() event.Info {
	info := c.run.info
	info.Notes, info.End = slices.Clone(c.notes), max(info.End, c.time)
	return info
}

// Next implements [event.Reader].
func (c *chain) Next() (*event.Record, error) {
	for {
		for len(c.queue) > 0 {
			r := c.queue[0]
			c.queue = c.queue[:copy(c.queue, c.queue[1:])]
			if c.time = max(c.time, r.Time); r.Schema.Bulk && c.bulk || r.Seq > c.after || r.Schema == event.EndSchema {
				r.Time = c.time
				return r, nil
			}
		}
		if err := c.fill(); err != nil {
			return nil, err
		}
	}
}

// fill takes one step, which may queue records.
func (c *chain) fill() (err error) {
	switch {
	case c.ctx.Err() != nil:
		return context.Cause(c.ctx)
	case c.reader != nil:
		r, err := c.reader.Next()
		if errors.Is(err, io.EOF) {
			c.takeNotes(c.reader.Info().Notes)
			c.closeSegment()
			return nil
		}
		if err == nil {
			c.add(r)
		}
		return err
	case len(c.left) > 0:
		c.tables = memory.NewAccount(c.run.budget, 0)
		c.reader, err = c.left[0].read(c.ctx, c.tables)
		if c.left = c.left[1:]; fault.KindOf(err) == fault.Invalid { // it has no whole header
			return nil
		}
		return err
	case c.closing:
		return io.EOF
	}
	c.closing = true
	c.addLast()
	return nil
}

func (c *chain) closeSegment() {
	c.tables.Close()
	c.reader = nil
}

// takeNotes keeps the latest note on each topic. That a file was cut short is no news here.
func (c *chain) takeNotes(notes []event.Note) {
	for _, n := range notes {
		if c.notes = slices.DeleteFunc(c.notes, func(old event.Note) bool { return old.Topic == n.Topic }); n.Topic != event.TopicCutShort {
			if n.Topic == event.TopicDamaged {
				n.Text = "A file of the black box is damaged, so some events are missing."
			}
			c.notes = append(c.notes, n)
		}
	}
}

func (c *chain) add(r *event.Record) {
	switch {
	case isOwn(r):
		if c.own != nil {
			c.own(r)
		}
		return
	case r.Schema == event.EndSchema:
		return
	case !r.Schema.Bulk:
		c.number(r)
	}
	c.queue = append(c.queue, r)
}

// number keeps Seq rising, and queues a Lost record for any gap before r.
func (c *chain) number(r *event.Record) {
	count, cause := r.Lost()
	if cause == event.CauseDropped {
		c.dropped += count
	}
	before := r.Seq + c.shift - max(count, 1)
	if before < c.seq {
		c.shift += c.seq - before
	} else if before > c.seq && c.seq != 0 {
		c.queue = append(c.queue, new(event.NewLost(before, r.Time, before-c.seq, event.CauseEvicted)))
	}
	r.Seq += c.shift
	c.seq = r.Seq
}

// addLast queues what the files themselves do not have.
func (c *chain) addLast() {
	v, at := &c.run.verdict, max(c.run.info.End-1, c.time)
	for _, line := range v.LastLines {
		c.seq++
		r := line.record()
		r.Seq, c.queue = c.seq, append(c.queue, r)
	}
	if v.Death != nil {
		c.seq++
		r := v.Death.Record()
		r.Seq, c.queue = c.seq, append(c.queue, r)
	}
	for _, f := range v.InFlight {
		open := event.InFlight{
			ID: f.ID, Start: f.Start, At: at + 1, Method: f.Method, Route: f.Route, Path: f.Path,
			System: f.System, Traceparent: f.Traceparent, Stream: f.Stream, Total: v.Total,
		}
		c.queue = append(c.queue, open.Record())
	}
	if v.Death != nil {
		c.queue = append(c.queue, new(event.NewEnd(at, "died", c.seq, c.dropped)))
	}
}
