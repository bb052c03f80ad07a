package session

import (
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/event"
)

// onManyPs calls fn from n goroutines in turn. Each keeps its P until all have had their
// turn, by sleeping in a way that the scheduler does not see.
func onManyPs(n int, fn func()) {
	var over atomic.Bool
	var all sync.WaitGroup
	defer all.Wait()
	defer over.Store(true)
	for range n {
		var called atomic.Bool
		all.Go(func() {
			fn()
			for called.Store(true); !over.Load(); {
				nap()
			}
		})
		for !called.Load() {
			time.Sleep(100 * time.Microsecond)
		}
	}
}

// nap is a call of its own so that its caller's loop can be preempted. Otherwise a
// collection would wait for that loop forever.
//
//go:noinline
func nap() {
	d := syscall.NsecToTimespec(int64(2 * time.Millisecond))
	_, _, _ = syscall.RawSyscall(syscall.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&d)), 0, 0)
}

// With more Ps than a session has chunks, idle lanes must not keep theirs.
func TestTrickleOnManyPsLosesNothing(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(256))
	const writers = 100
	for name, c := range map[string]struct {
		limit    int64
		sessions int
		pad      string
	}{"small limit": {1 << 20, 1, ""}, "20 sessions": {16 << 20, 20, ""}, "large events": {1 << 20, 1, kilobyte}} {
		t.Run(name, func(t *testing.T) {
			st := newStore(t, c.limit)
			for range c.sessions {
				start(t, st, Config{})
			}
			onManyPs(writers, func() {
				if ticks.Write(tick{Pad: c.pad}); c.pad != "" {
					st.List()[0].pipe.Flush() // these get large chunks, so the collector must keep up
				}
			})
			for _, s := range st.List() {
				if a := drain(t, s.Read(t.Context(), event.ReadOptions{})); a.events != writers {
					t.Fatalf("of %d events, a session has %+v", writers, a)
				}
			}
		})
	}
}
