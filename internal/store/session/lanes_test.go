package session

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
)

// With more Ps than a session has chunks, idle lanes must not keep theirs.
func TestTrickleOnManyPsLosesNothing(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(256))
	for name, c := range map[string]struct {
		limit    int64
		sessions int
		pad      string
	}{"small limit": {2 << 20, 1, ""}, "20 sessions": {32 << 20, 20, ""}, "large events": {32 << 20, 3, kilobyte}} {
		t.Run(name, func(t *testing.T) {
			st := newStore(t, c.limit)
			for range c.sessions {
				start(t, st, Config{})
			}
			// Each writer stays on its P until all have written, which spreads them out.
			const rounds, writers = 10, 32
			for range rounds {
				var written atomic.Int32
				var all sync.WaitGroup
				for range writers {
					all.Go(func() {
						ticks.Write(tick{Pad: c.pad})
						for written.Add(1); written.Load() < writers; {
							runtime.Gosched()
						}
					})
				}
				all.Wait()
				for _, s := range st.List() {
					s.pipe.Flush()
					s.pipe.Flush() // finds the lanes quiet
				}
			}
			for _, s := range st.List() {
				if status := s.Status(); status.Dropped != 0 || status.Offered != rounds*writers {
					t.Errorf("%d of %d were dropped", status.Dropped, status.Offered)
				}
			}
			if name != "large events" && st.Memory().Used > int64(c.sessions)*(512<<10) {
				t.Errorf("a trickle took %+v", st.Memory())
			}
		})
	}
}
