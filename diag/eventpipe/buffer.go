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
	// wakeBytes is how much is written between wake-ups of the collector.
	wakeBytes = 256 << 10
)

// buffer is one session's room for events not yet collected, which its lanes
// share in chunks. Pinned writers take chunks and the collector gives them back,
// with no lock. A writer that finds none drops its event and counts it.
//
// The chunk given back last is taken first, so a session that is collected in
// time touches few pages, however large its buffer.
type buffer struct {
	// Fixed from the start.
	block     offheap.Block
	chunks    []chunk
	chunkSize int
	wakeEvery uint32 // chunks
	sink      pipe.Sink

	free  atomic.Uint64 // a count of changes, against ABA, above the top chunk's number
	fresh atomic.Int32  // chunks that have ever been taken
	paid  atomic.Int32  // chunks that the sink has allowed
	taken atomic.Uint32 // times that one has been taken
	inUse atomic.Int32
}

// chunk is a run of whole records from one lane.
type chunk struct {
	data   []byte
	used   atomic.Uint64         // bytes that the collector may read
	next   atomic.Pointer[chunk] // set once the lane has moved on; used is then final
	below  atomic.Uint32         // the number of the next free chunk
	number uint32                // its index plus one
	_      [16]byte              // a cache line each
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
	_       [8]byte
}

// pressure is what a filling buffer asks of the writer that noticed.
type pressure int

const (
	wantsNothing pressure = iota
	wantsCollector
	wantsHelp
)

func (b *buffer) init(size int64, sink pipe.Sink) {
	b.chunkSize = int(min(max(size/8, minChunk), maxChunk))
	// An idle lane keeps its last chunk, so there must be more chunks than lanes.
	n := max(int(size/int64(b.chunkSize)), 2*rt.Shards())
	b.block = offheap.Alloc(n * b.chunkSize)
	b.chunks = make([]chunk, n)
	for i := range b.chunks {
		b.chunks[i].number = uint32(i + 1)
		b.chunks[i].data = b.block.Bytes[i*b.chunkSize:][:b.chunkSize]
	}
	b.wakeEvery = uint32(max(min(wakeBytes/b.chunkSize, n/4), 1))
	b.paid.Store(int32(min(pipe.MinBuffer/b.chunkSize, n)))
	b.sink = sink
}

// take returns an empty chunk, or nil.
func (b *buffer) take() *chunk {
	for {
		top := b.free.Load()
		if uint32(top) == 0 {
			return b.takeFresh()
		}
		c := &b.chunks[uint32(top)-1]
		if b.free.CompareAndSwap(top, (top>>32+1)<<32|uint64(c.below.Load())) {
			return c
		}
	}
}

func (b *buffer) takeFresh() *chunk {
	for {
		switch n := b.fresh.Load(); {
		case int(n) == len(b.chunks):
			return nil
		case n < b.paid.Load():
			if b.fresh.CompareAndSwap(n, n+1) {
				return &b.chunks[n]
			}
		case b.sink.Grow(int64(b.chunkSize)):
			b.paid.Add(1)
		default:
			return nil
		}
	}
}

// give takes back a chunk that has been read to its end.
func (b *buffer) give(c *chunk) {
	c.used.Store(0)
	c.next.Store(nil)
	b.inUse.Add(-1)
	for {
		top := b.free.Load()
		c.below.Store(uint32(top))
		if b.free.CompareAndSwap(top, (top>>32+1)<<32|uint64(c.number)) {
			return
		}
	}
}

// advance moves the lane to a chunk with room for need bytes. If there is none
// it counts the event as dropped and reports false. The caller is pinned.
//
//go:norace
func (l *lane) advance(b *buffer, need int, now int64) (bool, pressure) {
	if need > b.chunkSize-packed.LossSize {
		l.dropped.Add(1) // only a tiny buffer has chunks this small
		return false, wantsNothing
	}
	c := b.take()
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
	l.chunk, l.data, l.used = c, c.data, 0
	if count := l.dropped.Swap(0); count > 0 {
		loss := packed.NewLoss(count, now)
		rt.CopyUnseen(l.data, loss[:])
		l.used = len(loss)
	}

	taken := b.taken.Add(1)
	switch {
	case int(b.inUse.Add(1)) > len(b.chunks)/2:
		return true, wantsHelp
	case taken%b.wakeEvery == 0:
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
}
