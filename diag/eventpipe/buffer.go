package eventpipe

import (
	"sync/atomic"

	"github.com/diagpipe/diagpipe/internal/memory/offheap"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/packed"
	"github.com/diagpipe/diagpipe/internal/rt"
)

const (
	minChunk = 512
	maxChunk = 32 << 10 // holds any record
	// fewLanes is how many can each have a large chunk within pipe.MinBuffer.
	fewLanes = pipe.MinBuffer / maxChunk
	// busyFill is the time, in nanoseconds, within which a busy lane fills a small chunk.
	busyFill = 10e6
	// wakeBytes is how much is written between wake-ups of the collector.
	wakeBytes = 256 << 10
)

// buffer is one session's room for events not yet collected, which its lanes
// share in chunks. Pinned writers take chunks and the collector gives them back,
// with no lock. A writer that finds none drops its event and counts it.
//
// A machine may have far more lanes than a session has chunks. So the collector takes
// the chunk back from a lane that has gone quiet, and where there are many lanes each
// begins with a small chunk.
type buffer struct {
	block        offheap.Block
	large, small pool
	wakeEvery    uint32        // large chunks
	taken        atomic.Uint32 // times that a large chunk has been taken
}

// pool is the chunks of one size. The chunk given back last is taken first, so a
// session that is collected in time touches few pages, however large its buffer.
type pool struct {
	// Fixed from the start.
	chunks    []chunk
	chunkSize int
	sink      pipe.Sink

	free    atomic.Uint64 // a count of changes, against ABA, above the top chunk's number
	fresh   atomic.Int32  // chunks that have ever been taken
	paid    atomic.Int32  // chunks that the sink has allowed
	refused atomic.Bool   // the sink did not allow the last that was asked for
	inUse   atomic.Int32
}

// chunk is a run of whole records from one lane. It is a cache line in size.
type chunk struct {
	data   []byte
	used   atomic.Uint64         // bytes that the collector may read
	next   atomic.Pointer[chunk] // set once the lane has moved on; used is then final
	below  atomic.Uint32         // the number of the next free chunk
	number uint32                // its index plus one
	pool   *pool
	since  int64 // when its lane took it; only that lane uses this
}

// lane is the queue of chunks from one shard to one session.
type lane struct {
	// The shard's owner alone uses these.
	chunk *chunk
	data  []byte // chunk.data
	used  int

	first atomic.Pointer[chunk] // where the collector begins
	// dropped counts losses that no record tells of yet. The writer turns it into
	// one when it has room again, or the collector does when the lane runs dry.
	dropped atomic.Uint64
	// recalled is the collector's request for the lane's chunk. The writer that sees it
	// leaves that chunk for good, clears the request, and begins again at first.
	recalled atomic.Bool
}

// pressure is what a filling buffer asks of the writer that noticed.
type pressure int

const (
	wantsNothing pressure = iota
	wantsCollector
	wantsHelp
)

func (b *buffer) init(size int64, sink pipe.Sink) {
	lanes := rt.Shards()
	// A record must fit in a chunk, so a buffer under 256 KiB drops events of over an eighth of its size.
	chunkSize := int(min(max(size/8, minChunk), maxChunk))
	// Each busy lane fills one chunk while the collector reads another.
	large, small := max(int(size/int64(chunkSize)), 2*lanes), 0
	if lanes > fewLanes {
		small = 2 * lanes
	}
	b.block = offheap.Alloc(large*chunkSize + small*minChunk)
	paidSmall := min(small*minChunk, pipe.MinBuffer/2)
	b.large.init(b.block.Bytes[:large*chunkSize], chunkSize, pipe.MinBuffer-paidSmall, sink)
	b.small.init(b.block.Bytes[large*chunkSize:][:small*minChunk], minChunk, paidSmall, sink)
	b.wakeEvery = uint32(max(min(wakeBytes/chunkSize, large/4), 1))
}

func (p *pool) init(room []byte, chunkSize, paidBytes int, sink pipe.Sink) {
	p.chunks, p.chunkSize, p.sink = make([]chunk, len(room)/chunkSize), chunkSize, sink
	for i := range p.chunks {
		c := &p.chunks[i]
		c.pool, c.number, c.data = p, uint32(i+1), room[i*chunkSize:][:chunkSize]
	}
	p.paid.Store(int32(min(paidBytes/chunkSize, len(p.chunks))))
}

// choose returns an empty chunk with room for need bytes and a loss, or nil. A busy
// lane gets a large one if there is any, and any other lane a small one.
func (b *buffer) choose(need int, busy bool) *chunk {
	first, second := &b.small, &b.large
	if need > minChunk-packed.LossSize {
		return b.large.take()
	}
	if busy {
		first, second = second, first
	}
	if c := first.take(); c != nil {
		return c
	}
	return second.take()
}

// isShort reports whether more than half of the chunks that can be had are in use.
func (p *pool) isShort() bool {
	most := int32(len(p.chunks))
	if p.refused.Load() {
		most = p.paid.Load()
	}
	return p.inUse.Load() > most/2
}

// take returns an empty chunk, or nil.
func (p *pool) take() *chunk {
	for {
		top := p.free.Load()
		if uint32(top) == 0 {
			return p.takeFresh()
		}
		c := &p.chunks[uint32(top)-1]
		if p.free.CompareAndSwap(top, (top>>32+1)<<32|uint64(c.below.Load())) {
			return c
		}
	}
}

func (p *pool) takeFresh() *chunk {
	for {
		switch n := p.fresh.Load(); {
		case int(n) == len(p.chunks):
			return nil
		case n < p.paid.Load():
			if p.fresh.CompareAndSwap(n, n+1) {
				return &p.chunks[n]
			}
		case p.sink.Grow(int64(p.chunkSize)):
			p.paid.Add(1)
			p.refused.Store(false)
		default:
			p.refused.Store(true)
			return nil
		}
	}
}

// give takes back a chunk that has been read to its end.
func (p *pool) give(c *chunk) {
	c.used.Store(0)
	c.next.Store(nil)
	p.inUse.Add(-1)
	for {
		top := p.free.Load()
		c.below.Store(uint32(top))
		if p.free.CompareAndSwap(top, (top>>32+1)<<32|uint64(c.number)) {
			return
		}
	}
}

// advance moves the lane to a chunk with room for need bytes. If there is none
// it counts the event as dropped and reports false. The caller is pinned.
//
//go:norace
func (l *lane) advance(b *buffer, need int, now int64) (bool, pressure) {
	if l.recalled.Load() {
		l.chunk, l.data, l.used = nil, nil, 0
		l.recalled.Store(false)
	}
	if need > b.large.chunkSize-packed.LossSize {
		l.dropped.Add(1) // only a tiny buffer has chunks this small
		return false, wantsNothing
	}
	c := b.choose(need, l.chunk != nil && (l.chunk.pool == &b.large || now-l.chunk.since < busyFill))
	if c == nil {
		// A full buffer costs its writers no more than one that has room.
		if l.dropped.Add(1)%64 == 1 {
			return false, wantsHelp
		}
		return false, wantsNothing
	}

	if l.chunk == nil {
		l.first.Store(c)
	} else {
		l.chunk.next.Store(c)
	}
	l.chunk, l.data, l.used, c.since = c, c.data, 0, now
	if count := l.dropped.Swap(0); count > 0 {
		loss := packed.NewLoss(count, now)
		rt.CopyUnseen(l.data, loss[:])
		l.used = len(loss)
	}

	c.pool.inUse.Add(1)
	switch {
	case c.pool.isShort():
		return true, wantsHelp
	case c.pool == &b.large && b.taken.Add(1)%b.wakeEvery == 0:
		return true, wantsCollector
	}
	return true, wantsNothing
}

// reset readies the lane for the slot's next session. No writer is inside.
//
//go:norace
func (l *lane) reset() {
	l.chunk, l.data, l.used = nil, nil, 0
	l.first.Store(nil)
	l.recalled.Store(false)
}
