package rt

import (
	"runtime"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/memory"
)

const (
	// recordBytes is a goroutine's place in a profile, with the spare ones.
	recordBytes = 40
	// A profile copies each stack as a word for each call, and keeps 128.
	leastCopyBytes, mostCopyBytes = 3 * 8, 128 * 8
	// stackBytesPerCopyByte is that of the smallest frames, of three words.
	stackBytesPerCopyByte = 3
	// formattingFactor is what runtime/pprof allocates for each byte of a copy, since it spells it out.
	formattingFactor = 6
)

// lastCopies is the latest good figure for the size of all copies of stacks.
//
// The runtime tells how large the stacks are, but not how deep. Taking them to be full of
// the smallest frames is safe, and often ten times too much. A profile gives the true
// figure, and a collection tells how much of the stacks is in use.
var lastCopies struct {
	sync.Mutex
	bytes      int64
	stackBytes int64 // then
	at         time.Time
}

func readBytes(name string) int64 {
	sample := [1]metrics.Sample{{Name: name}}
	metrics.Read(sample[:])
	return int64(sample[0].Value.Uint64())
}

func stackBytes() int64 { return readBytes("/memory/classes/heap/stacks:bytes") }

func learnCopies(bytes int64) {
	lastCopies.Lock()
	defer lastCopies.Unlock()
	lastCopies.bytes, lastCopies.stackBytes, lastCopies.at = bytes, stackBytes(), time.Now()
}

// copyBytes returns the most that a copy of every stack is likely to take now.
func copyBytes() int64 {
	const trustedFor = time.Minute
	stacks := stackBytes()
	most := min(stacks/stackBytesPerCopyByte, int64(runtime.NumGoroutine())*mostCopyBytes)
	lastCopies.Lock()
	defer lastCopies.Unlock()
	if time.Since(lastCopies.at) > trustedFor {
		return most
	}
	return min(most, lastCopies.bytes+max(stacks-lastCopies.stackBytes, 0)/stackBytesPerCopyByte)
}

// expectProfile sets aside room for a goroutine profile that allocates so many times its
// copies of the stacks, and returns how much that is.
func expectProfile(g *memory.Garbage, factor int64) (bytes int64, err error) {
	n, copies := int64(runtime.NumGoroutine()), copyBytes()
	lastCopies.Lock()
	known := time.Since(lastCopies.at) < 10*time.Second && copies <= 2*lastCopies.bytes
	lastCopies.Unlock()
	bytes = n*recordBytes + factor*copies
	if err = g.Expect(bytes); err == nil {
		return bytes, nil
	}
	if !known && n*(recordBytes+factor*leastCopyBytes) <= g.Most() && g.Collect() {
		learnCopies(readBytes("/gc/scan/stack:bytes") / stackBytesPerCopyByte)
		bytes = n*recordBytes + factor*copyBytes()
		if err = g.Expect(bytes); err == nil {
			return bytes, nil
		}
	}
	return 0, fault.Limit.Errorf("there is no room to look at the stacks of %d goroutines: %w", n, err)
}

// ExpectPprofGoroutines sets aside room for runtime/pprof to write its goroutine profile,
// and returns how much garbage that will leave.
func ExpectPprofGoroutines(g *memory.Garbage) (int64, error) {
	return expectProfile(g, formattingFactor)
}

// GoroutineProfile takes snapshots of all goroutines but the runtime's own. The zero value is
// ready, and takes any room. It keeps its buffers from one to the next.
type GoroutineProfile struct {
	// Garbage has the room that snapshots must fit in.
	Garbage memory.Garbage
	// Left is the garbage of the last snapshot, in bytes.
	Left int64

	goroutineBuffers
}

// Expect sets aside room for a Take, or says why there is none. It may wait for a collection,
// so a caller that times Take calls it first.
func (p *GoroutineProfile) Expect() error {
	_, err := expectProfile(&p.Garbage, takeFactor)
	return err
}

// Take yields each stack, as runtime.Callers would give it, with its pprof labels sorted by
// key and a count of goroutines. The same pair may come more than once. The slices must not
// be changed or kept. It stops the world twice, briefly. It fails if there is no room.
func (p *GoroutineProfile) Take(yield func(stack []uintptr, labels []event.Label, count int)) error {
	defer p.Garbage.Done()
	if err := p.Expect(); err != nil {
		return err
	}
	var copies int64
	records, err := p.take(func(stack []uintptr, labels []event.Label, count int) {
		copies += int64(count) * int64(len(stack)+len(stack)/8+1) * 8 // rounded up to a size class
		yield(stack, labels, count)
	})
	if err == nil {
		learnCopies(copies)
	}
	p.Left = records*recordBytes + takeFactor*copies
	p.Garbage.Leave(p.Left)
	return err
}
