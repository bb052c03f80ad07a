package session

import (
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

// Every way of freeing a log races with its readers here. A read of unmapped
// memory kills the test, and newStore checks that the budget comes back to zero.
func TestReadersAccountForEverythingWhileLogsAreTakenAway(t *testing.T) {
	st := newStore(t, 2<<20)
	panics := fault.Contained().Count
	var done atomic.Bool
	var writer, users sync.WaitGroup
	writer.Go(func() {
		for !done.Load() {
			fill(st, 20)
			runtime.Gosched()
		}
	})
	for u := range uint64(4) {
		users.Go(func() {
			random := rand.New(rand.NewPCG(5, u))
			for range 25 {
				useAndAbandon(t, st, random)
			}
		})
	}
	users.Wait()
	done.Store(true)
	writer.Wait()
	if now := fault.Contained(); now.Count != panics {
		t.Error(now.Last)
	}
}

func useAndAbandon(t *testing.T, st *Store, random *rand.Rand) {
	s, err := st.Start(Config{Filters: []pipe.Filter{{Name: "Ticks"}}, Retain: 16 << 10 << random.IntN(7)})
	if err != nil {
		if fault.KindOf(err) != fault.Limit {
			t.Error(err)
		}
		return
	}
	after := random.Uint64N(100)
	c := s.Read(t.Context(), event.ReadOptions{Follow: true, After: after})
	seen := make(chan account)
	go func() { seen <- drain(t, c) }()

	fill(st, 100+random.IntN(200))
	if bytes := random.Int64N(st.limit.Bytes() / 2); st.Reserve(bytes) {
		st.Release(bytes)
	}
	s.Stop(ReasonStopped)
	switch random.IntN(3) {
	case 0:
		s.Delete()
	case 1:
		s.discard(errClosed)
	}
	if a, offered := <-seen, s.Status().Offered; after+a.total() != offered {
		t.Errorf("of %d events, a reader after %d saw %+v", offered, after, a)
	}
}
