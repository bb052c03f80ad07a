package eventpipe

import (
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/rt"
)

// The points at which a test can hold a writer.
const (
	BeforeMarker = beforeMarker
	AfterStamp   = afterStamp
)

// Hold is a writer that is stopped in the middle of a write.
type Hold struct {
	held, released atomic.Bool
	done           chan struct{}
}

// HoldWriter runs write on a new goroutine, and returns once that has come to point.
func HoldWriter(t *testing.T, point writePoint, write func()) *Hold {
	// A pinned writer would keep the world from stopping, and takes a P.
	gc := debug.SetGCPercent(-1)
	procs := runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), 3))
	runtime.GC()
	h := &Hold{done: make(chan struct{})}
	table.hook = func(p writePoint) {
		if p == point && h.held.CompareAndSwap(false, true) {
			for giveUp := rt.Now() + int64(20*time.Second); !h.released.Load() && rt.Now() < giveUp; {
			}
		}
	}
	t.Cleanup(func() {
		h.Release()
		table.hook = nil
		runtime.GOMAXPROCS(procs)
		debug.SetGCPercent(gc)
	})
	go func() {
		defer close(h.done)
		write()
	}()
	for !h.held.Load() {
		runtime.Gosched() // a timer might be on the P that is pinned
	}
	return h
}

// Release lets the writer go on, and waits for it.
func (h *Hold) Release() {
	h.released.Store(true)
	<-h.done
}

// Stragglers counts the lanes of a free slot that have been written to.
func Stragglers(slot int) (n int) {
	for _, sh := range *table.shards.Load() {
		if l := &sh.lanes[slot]; l.first.Load() != nil || l.dropped.Load() > 0 {
			n++
		}
	}
	return n
}
