package eventpipe

import (
	"math"
	"time"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/packed"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// Time order. A writer sets its marker and then stamps max(now, floor). The
// collector raises the floor, and for each lane reads the marker and then the
// head. If the lane is empty and the marker clear, whatever comes next on it is
// no earlier than the floor. If the marker is set, it is no earlier than the
// lane's last record. Records up to the least of those bounds are safe to emit.

const (
	// collectBytes bounds one turn of the collector, so that sessions take turns.
	collectBytes = 512 << 10
	// helpBytes bounds the delay of a writer that collects in its stead.
	helpBytes = 64 << 10
	// line is the size of a cache line, and of most records at most.
	line = 64
	// flushWait bounds Flush's wait for a writer that the system has suspended.
	flushWait = 50 * time.Millisecond
)

// merger is the collector's state, guarded by session.collecting.
type merger struct {
	readers []*laneReader // by shard
	ready   []*laneReader // a min-heap, by at, of those with a record
	reached int64         // every record earlier than this has been emitted

	space []byte // from the sink; batch fills its front
	batch pipe.Batch
}

// laneReader is the collector's place in one lane.
type laneReader struct {
	shard    *shard
	chunk    *chunk
	pos, end int
	recalled bool // the lane has been asked for its chunk
	// at is the time of the next record; in an empty lane, the earliest it can be.
	at int64
}

// Collect implements [pipe.Session].
func (s *session) Collect() pipe.Progress {
	if !s.collecting.TryLock() {
		return pipe.Flowing // the loop serves every session, so it waits for none
	}
	defer s.collecting.Unlock()
	if s.closed {
		return pipe.Idle
	}
	switch moved := s.merge(raiseFloor(), collectBytes, true); {
	case moved >= collectBytes:
		return pipe.Behind
	case moved > 0 || rt.Race || !s.fallAsleep():
		return pipe.Flowing
	}
	return pipe.Idle
}

// help is a writer's turn as the collector, taken when the buffer is half full.
// The real one is an ordinary goroutine, and may be waiting behind a hundred
// busy ones. It never blocks.
func (s *session) help() {
	if !s.collecting.TryLock() {
		return
	}
	defer s.collecting.Unlock()
	if !s.closed {
		_ = fault.Contain("collecting", func() {
			s.merge(raiseFloor(), helpBytes, false)
			for _, r := range s.readers { // chunks are short, so no empty lane may keep one
				if !s.refill(r) {
					s.recall(r)
				}
			}
		})
	}
}

// Flush implements [pipe.Session].
func (s *session) Flush() {
	s.collecting.Lock()
	defer s.collecting.Unlock()
	if s.closed {
		return
	}
	floor := raiseFloor()
	s.merge(floor, math.MaxInt, true) // however long this takes, it is no wait for a writer
	for pause := newBackoff(); s.reached < floor && pause.wait() <= flushWait; {
		s.merge(floor, math.MaxInt, true)
	}
}

func raiseFloor() int64 {
	now := rt.Now()
	for {
		floor := table.floor.Load()
		if floor >= now {
			return floor
		}
		if table.floor.CompareAndSwap(floor, now) {
			return now
		}
	}
}

// fallAsleep asks the next writer for a wake-up, and reports whether it is safe to
// wait for that. A writer reads the request after setting its marker, so either
// it sees the request or we see its marker or its record.
func (s *session) fallAsleep() bool {
	table.asleep.Or(s.bit)
	for _, r := range s.lanes() {
		if r.shard.inside.Load()&s.bit != 0 || s.refill(r) || r.shard.lanes[s.slot].dropped.Load() > 0 {
			return false
		}
	}
	return true
}

// lanes returns a reader for each shard, those added since the last call included.
func (s *session) lanes() []*laneReader {
	for _, sh := range (*table.shards.Load())[len(s.readers):] {
		s.readers = append(s.readers, &laneReader{shard: sh, at: s.reached})
	}
	return s.readers
}

// refill reports whether the lane has a record, and gives back finished chunks.
func (s *session) refill(r *laneReader) bool {
	l := &r.shard.lanes[s.slot]
	for r.pos == r.end {
		if r.chunk == nil {
			if l.first.Load() == nil {
				return false
			}
			r.chunk = l.first.Swap(nil)
		}
		// A writer reads the recall after setting its marker. So once the marker has been
		// clear, or the lane has begun again, nothing more comes to its old chunks.
		left := r.recalled && (r.shard.inside.Load()&s.bit == 0 || l.first.Load() != nil)
		next := r.chunk.next.Load()
		if r.end = int(r.chunk.used.Load()); r.pos < r.end {
			break
		}
		if next == nil && !left {
			return false
		}
		r.chunk.pool.give(r.chunk)
		r.chunk, r.pos, r.end, r.recalled = next, 0, 0, r.recalled && next != nil
	}
	r.at = packed.Time(r.chunk.data[r.pos:])
	return true
}

// recall asks an empty lane for its chunk, and takes it at once unless a writer is inside.
func (s *session) recall(r *laneReader) {
	if r.chunk != nil && !r.recalled {
		r.recalled = true
		r.shard.lanes[s.slot].recalled.Store(true)
		s.refill(r)
	}
}

// look reports whether the lane has a record. Either way it brings r.at up to date.
func (s *session) look(r *laneReader, floor int64) bool {
	busy := r.shard.inside.Load()&s.bit != 0
	if s.refill(r) {
		return true
	}
	if !busy {
		r.at = max(r.at, floor)
	}
	if dropped := &r.shard.lanes[s.slot].dropped; dropped.Load() > 0 {
		s.lost.Add(dropped.Swap(0))
	}
	return false
}

// merge emits records up to floor in time order, and returns their size. It stops
// soon after budget bytes, or when the sink has no room and wait is not set.
func (s *session) merge(floor int64, budget int, wait bool) (moved int) {
	bound := floor
	s.ready = s.ready[:0]
	for _, r := range s.lanes() {
		if s.look(r, floor) {
			s.ready = append(s.ready, r)
		} else {
			bound = min(bound, r.at)
			s.recall(r) // it has had no record since the last turn
		}
	}
	for i := len(s.ready)/2 - 1; i >= 0; i-- {
		s.sift(i)
	}

	defer s.commit()
	for len(s.ready) > 0 && s.ready[0].at <= bound {
		r := s.ready[0]
		if moved >= budget || !s.reserve(packed.Size(r.chunk.data[r.pos:]), wait) {
			bound = r.at
			break
		}
		before := s.batch.Bytes
		if len(s.ready) == 1 {
			s.emitRun(r, bound)
		} else {
			r = s.emitInterleaved(bound)
		}
		moved += s.batch.Bytes - before
		if r.pos == r.end && !s.look(r, floor) {
			bound = min(bound, r.at)
			s.ready[0] = s.ready[len(s.ready)-1]
			s.ready = s.ready[:len(s.ready)-1]
		}
		s.sift(0)
	}
	s.reached = max(s.reached, bound, s.batch.Last)

	if s.lost.Load() > 0 && s.reserve(packed.LossSize, wait) {
		loss := packed.NewLoss(s.lost.Swap(0), s.reached)
		s.batch.Bytes += copy(s.space[s.batch.Bytes:], loss[:])
		count(&s.batch, loss[:], s.reached)
		moved += len(loss)
	}
	return moved
}

// emitRun copies the only ready lane's records, as far as until and as many as fit.
func (m *merger) emitRun(r *laneReader, until int64) {
	data := r.chunk.data[r.pos:r.end]
	room := m.space[m.batch.Bytes:]
	batch, n := m.batch, 0
	for n < len(data) {
		rec := data[n:]
		size := packed.Size(rec)
		if r.at = packed.Time(rec); r.at > until || n+size > len(room) {
			break
		}
		count(&batch, rec, r.at)
		n += size
	}
	batch.Bytes += copy(room, data[:n])
	m.batch = batch
	r.pos += n
}

// emitInterleaved is emitRun for several lanes, which mostly take turns record by
// record. It also stops where one runs out, and returns the lane on top of the heap.
func (m *merger) emitInterleaved(until int64) *laneReader {
	for r := m.ready[0]; ; r = m.ready[0] {
		rec, room := r.chunk.data[r.pos:], m.space[m.batch.Bytes:]
		size := packed.Size(rec)
		switch {
		case r.at > until || size > len(room):
			return r
		case size <= line && len(rec) >= line && len(room) >= line:
			// A fixed size needs no call. What it copies past the record is never published.
			whole := [line]byte(rec)
			*(*[line]byte)(room) = whole
		default:
			copy(room, rec[:size])
		}
		count(&m.batch, rec, r.at)
		m.batch.Bytes += size
		if r.pos += size; r.pos == r.end {
			return r
		}
		r.at = packed.Time(rec[size:])
		if heap := m.ready; len(heap) > 2 {
			m.sift(0)
		} else if heap[1].at < r.at {
			heap[0], heap[1] = heap[1], r
		}
	}
}

func count(b *pipe.Batch, rec []byte, at int64) {
	if lost := packed.Loss(rec); lost > 0 {
		b.Dropped += lost
	} else {
		b.Events++
	}
	b.Last = at
}

// reserve reports whether there is room for need more bytes, asking the sink if not.
func (s *session) reserve(need int, wait bool) bool {
	if len(s.space)-s.batch.Bytes < need {
		s.commit()
		s.space = s.config.Sink.Space(need, wait)
	}
	return s.space != nil
}

func (s *session) commit() {
	if s.batch.Bytes > 0 {
		s.config.Sink.Commit(s.batch)
	}
	s.space, s.batch = nil, pipe.Batch{Last: s.batch.Last}
}

// sift moves ready[i] down the heap to its place.
func (m *merger) sift(i int) {
	for heap := m.ready; ; {
		least := i
		for child := 2*i + 1; child <= 2*i+2 && child < len(heap); child++ {
			if heap[child].at < heap[least].at {
				least = child
			}
		}
		if least == i {
			return
		}
		heap[i], heap[least] = heap[least], heap[i]
		i = least
	}
}
