package session

import (
	"context"
	"io"
	"iter"
	"math"
	"slices"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/pipe/packed"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// copySize is the most that a cursor takes from the log at once. Any record fits.
const copySize = 32 << 10

// stackCacheShare is the part of the memory limit that one cursor may fill with stacks. It
// is small, since some cursors stay open for good and would leave other caches no room.
const stackCacheShare = 64

// Cursor reads a session: events and Lost records, then any attachments, then End
// if the session has ended. It is an [event.Reader] for one goroutine.
type Cursor struct {
	ctx     context.Context
	session *Session
	options event.ReadOptions
	counted bool // as a reader, until Close

	// limit is the last Seq to read, and end how far in time that reaches, by
	// rt.Now. While following a running session they are not known.
	limit uint64
	end   int64
	ended bool // the session had stopped by then

	segment *segment
	offset  int    // in segment, of what comes after unread
	room    []byte // for copies from the log
	unread  []byte // whole records, and perhaps the start of one more
	// The events and the drops that lie before unread.
	offered, dropped uint64

	unpacker packed.Unpacker
	record   event.Record
	queue    []event.Record // to be returned before anything more is read
	idle     bool           // ErrIdle was the last thing returned
	finished bool           // End has been returned

	nextPiece  func() (*event.Record, bool)
	stopPieces func()
}

// Read opens a cursor, which must be closed. Its Next fails once ctx is done.
func (s *Session) Read(ctx context.Context, options event.ReadOptions) *Cursor {
	s.countCursor(+1)
	c := s.newCursor(ctx, options)
	c.counted = true
	return c
}

func (s *Session) newCursor(ctx context.Context, options event.ReadOptions) *Cursor {
	c := &Cursor{ctx: ctx, session: s, options: options, limit: math.MaxUint64}
	limit := s.store.limit
	c.unpacker = packed.Unpacker{Epoch: s.epoch, Memory: memory.NewAccount(limit.Caches(), limit.Bytes()/stackCacheShare)}
	c.unpacker.NeedsStack = func(r *event.Record) bool {
		return options.Range.Contains(r.When()) && (options.NeedsStack == nil || options.NeedsStack(r))
	}
	s.pipe.Flush()
	if !options.Follow || s.isDone() {
		c.bound()
	}
	return c
}

// bound makes the present the cursor's end.
func (c *Cursor) bound() {
	s := c.session
	c.ended = s.isDone()
	c.limit = s.log.offered.Load()
	if c.end = rt.Now(); c.ended {
		c.end = s.ended
	}
}

// Close releases the cursor. It is safe twice.
func (c *Cursor) Close() {
	c.unpacker.Memory.Close()
	if c.stopPieces != nil {
		c.stopPieces()
	}
	if c.counted {
		c.counted = false
		c.session.countCursor(-1)
	}
}

// Info implements [event.Reader].
func (c *Cursor) Info() event.Info {
	s, r := c.session, c.options.Range
	info := s.Info()
	info.Start, info.End = max(info.Start, r.From), 0
	if c.end != 0 {
		if info.End = c.end + s.epoch; r.To != 0 {
			info.End = min(info.End, r.To)
		}
		info.Start = min(info.Start, info.End)
	}
	return info
}

// Next implements [event.Reader].
func (c *Cursor) Next() (*event.Record, error) {
	for {
		for len(c.unread) >= packed.HeaderSize && c.offered < c.limit {
			size := packed.Size(c.unread)
			if size > len(c.unread) {
				break
			}
			rec := c.unread[:size]
			if c.unread = c.unread[size:]; c.unpack(rec) {
				c.idle = false
				return &c.record, nil
			}
		}
		if len(c.queue) > 0 {
			c.record, c.queue, c.idle = c.queue[0], c.queue[1:], false
			return &c.record, nil
		}
		if err := c.ctx.Err(); err != nil {
			return nil, err
		}
		if c.offered >= c.limit {
			return c.closing()
		}
		if !c.fill() {
			if err := c.wait(); err != nil {
				return nil, err
			}
		}
	}
}

// Poll readies a following cursor for a reader that comes by every so often: Next gives all
// that has been written so far, and then ErrIdle, without waiting.
func (c *Cursor) Poll() {
	c.session.pipe.Flush()
	c.idle = false
}

// IsIdle reports whether ErrIdle was the last thing that Next returned.
func (c *Cursor) IsIdle() bool { return c.idle }

// unpack counts one packed record, and reports whether it made c.record of it.
func (c *Cursor) unpack(rec []byte) bool {
	if count := packed.Loss(rec); count > 0 {
		c.dropped += count
		at := packed.Time(rec) + c.session.epoch
		lost, ok := c.pass(count, at, event.CauseDropped)
		c.record = lost
		return ok && c.options.Range.Contains(at)
	}
	if c.offered++; c.offered <= c.options.After {
		return false
	}
	c.unpacker.Unpack(rec, &c.record)
	c.record.Seq = c.offered
	return c.options.Range.Contains(c.record.When())
}

// pass goes over count lost events, and returns the record for those of them that
// this reader asked for, if any.
func (c *Cursor) pass(count uint64, at int64, cause string) (event.Record, bool) {
	from := max(c.offered, c.options.After)
	c.offered += count
	to := min(c.offered, c.limit)
	if to <= from {
		return event.Record{}, false
	}
	return event.NewLost(to, at, to-from, cause), true
}

// fill copies more of the log or queues what was lost, and reports false if the
// cursor is at the log's end.
func (c *Cursor) fill() bool {
	c.offset -= len(c.unread)
	c.unread = nil
	for {
		s := c.segment
		if s == nil || s.evicted.Load() {
			c.jump(c.session.log.head.Load())
			return true
		}
		next := s.next.Load() // before used, which is then final
		used := int(s.used.Load())
		if next != nil && (c.offset == used || c.skips(next)) {
			c.moveTo(next)
			return true
		}
		if c.offset == used {
			if s.evicted.Load() { // which is why it had no next
				continue
			}
			return false
		}
		if c.room == nil {
			c.room = make([]byte, copySize)
		}
		if s.acquire() {
			c.unread = c.room[:copy(c.room, s.block.Bytes[c.offset:used])]
			s.release()
			c.offset += len(c.unread)
			return true
		}
	}
}

// skips reports whether nothing that comes before s is wanted.
func (c *Cursor) skips(s *segment) bool {
	return s.offeredBefore <= c.options.After || s.timeBefore+c.session.epoch < c.options.Range.From
}

func (c *Cursor) moveTo(s *segment) {
	c.segment, c.offset, c.offered, c.dropped = s, 0, s.offeredBefore, s.droppedBefore
}

// jump moves to the head of the log, and queues Lost records for what lay between.
func (c *Cursor) jump(head *segment) {
	if !c.skips(head) {
		// Some of it had been dropped before it could be evicted. How much is known
		// only for the whole stretch, so a part of it counts as evicted.
		var dropped uint64
		if c.offered >= c.options.After && head.offeredBefore <= c.limit {
			dropped = head.droppedBefore - c.dropped
		}
		at := head.timeBefore + c.session.epoch
		if c.end != 0 {
			at = min(at, c.end+c.session.epoch)
		}
		if lost, ok := c.pass(head.offeredBefore-c.offered-dropped, at, event.CauseEvicted); ok {
			c.queue = append(c.queue, lost)
		}
		if lost, ok := c.pass(dropped, at, event.CauseDropped); ok {
			c.queue = append(c.queue, lost)
		}
	}
	c.moveTo(head)
}

// wait returns ErrIdle the first time, and then waits for the log to change.
func (c *Cursor) wait() error {
	s := c.session
	if s.isDone() {
		c.bound()
		return nil
	}
	if !c.idle {
		c.idle = true
		return event.ErrIdle
	}
	changed := s.log.nextChange()
	if s.log.offered.Load() > c.offered {
		return nil
	}
	select {
	case <-changed:
	case <-s.done:
	case <-c.ctx.Done():
	}
	return nil
}

// closing returns what comes after the last event.
func (c *Cursor) closing() (*event.Record, error) {
	s := c.session
	if c.options.Bulk && c.nextPiece == nil {
		c.nextPiece, c.stopPieces = iter.Pull(c.pieces)
	}
	if c.nextPiece != nil {
		if piece, ok := c.nextPiece(); ok {
			c.record = event.Record{Schema: piece.Schema, Payload: piece.Payload, Stack: piece.Stack, Time: c.end + s.epoch}
			return &c.record, nil
		}
	}
	if !c.ended || c.finished {
		return nil, io.EOF
	}
	c.finished = true
	c.record = event.NewEnd(c.end+s.epoch, s.reason, c.limit, s.log.dropped.Load())
	return &c.record, nil
}

func (c *Cursor) pieces(yield func(*event.Record) bool) {
	c.session.mu.Lock()
	attachments := slices.Clone(c.session.attachments)
	c.session.mu.Unlock()
	more := true
	for _, a := range attachments {
		a.Pieces(c.options, func(r *event.Record) bool {
			more = more && yield(r)
			return more
		})
	}
}
