//go:build linux && (amd64 || arm64)

package sampler

import (
	"encoding/binary"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

const (
	perfHeaderSize = 8
	// perfLargestRecord is a sample with the deepest stack, after a record of loss.
	perfLargestRecord = (pipe.MaxFrames + 16) * 8
)

// perfRing is the memory that the kernel writes an event's records to. The kernel
// advances head and we advance tail; both count bytes from the start and never
// wrap. The kernel does not overwrite what lies between them: it drops new records.
type perfRing struct {
	head, tail *uint64
	data       []byte // a power of two long; records are aligned to 8 bytes
	largest    uint64 // the size of the largest record
	joined     []byte // a record that wrapped round the end
}

func (r *perfRing) empty() bool { return atomic.LoadUint64(r.head) == *r.tail }

// drain passes each record on and frees its room. It reports whether the ring was
// so full that the kernel may have dropped some.
func (r *perfRing) drain(yield func(kind uint32, body []byte)) (wasFull bool) {
	head, start := atomic.LoadUint64(r.head), *r.tail
	if head == start {
		return false
	}
	length := uint64(len(r.data))
	for tail := start; tail < head; {
		at := tail & (length - 1)
		size := uint64(binary.NativeEndian.Uint16(r.data[at+6:]))
		if size < perfHeaderSize || size%8 != 0 || size > min(head-tail, length) {
			wasFull = true // nothing after this can be found, so it counts as dropped
			break
		}
		record := r.data[at:min(at+size, length)]
		if rest := size - uint64(len(record)); rest > 0 {
			r.joined = append(append(r.joined[:0], record...), r.data[:rest]...)
			record = r.joined
		}
		yield(binary.NativeEndian.Uint32(record), record[perfHeaderSize:])
		tail += size
	}
	atomic.StoreUint64(r.tail, head)
	return wasFull || head-start+r.largest > length
}

// perfSample is the body of a sample record.
type perfSample struct {
	at    int64         // by CLOCK_MONOTONIC
	clock time.Duration // the thread's CPU time since its event was opened
	chain []uintptr     // the interrupted address, then return addresses
	stack stackCopy     // on amd64; it is part of the record
	link  uintptr       // on arm64, the link register
}

// stackCopy is the bytes of a stack, from its top.
type stackCopy []byte

// word returns the address at an offset, or 0 if the copy does not reach that far.
func (c stackCopy) word(offset int) uintptr {
	if offset+8 > len(c) {
		return 0
	}
	return uintptr(binary.NativeEndian.Uint64(c[offset:]))
}

// perfFirstContext and the values above it are not addresses: they mark where a
// call chain passes from the kernel to the program.
const perfFirstContext = ^uint64(4095 - 1)

// parse reports whether body is a whole sample with a stack.
func (s *perfSample) parse(body []byte) bool {
	d := event.NewDecoder(body)
	word := func() uint64 { return d.Uint(event.KindUint64) }
	*s = perfSample{at: int64(word()), clock: time.Duration(word()), chain: s.chain[:0]}
	for n := word(); n > 0 && !d.Short(); n-- {
		// A chain may end in a zero, where the first frame has no caller.
		if pc := word(); pc != 0 && pc < perfFirstContext {
			s.chain = append(s.chain, uintptr(pc))
		}
	}
	// The next word is 0 if the kernel had no registers or stack to give.
	switch size := word(); {
	case size != 0 && runtime.GOARCH == "arm64":
		s.link = uintptr(word())
	case size != 0:
		s.stack = d.Take(size)
		s.stack = s.stack[:min(word(), uint64(len(s.stack)))] // how much the kernel could copy
	}
	return !d.Short() && len(s.chain) > 0
}

// forkedProcess returns the process that a fork record's new thread belongs to.
func forkedProcess(body []byte) int {
	d := event.NewDecoder(body)
	return int(d.Uint(event.KindUint32))
}
