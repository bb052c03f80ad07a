package session

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
)

// dotnet/coreclr#23414 and #25095: loss was invisible, and a stalled reader held up others.
func TestEveryReaderAccountsForEveryEvent(t *testing.T) {
	s := start(t, newStore(t, 0), Config{Buffer: 4 << 10, Retain: 16 << 10})
	stalled := s.Read(t.Context(), event.ReadOptions{Follow: true})
	accounts := make([]account, 3)
	var readers, writers sync.WaitGroup
	for i := range accounts {
		c := s.Read(t.Context(), event.ReadOptions{Follow: true})
		readers.Go(func() { accounts[i] = drain(t, c) })
	}
	const each = 30_000
	for w := range 4 {
		writers.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(w)))
			for i := range each {
				// The longest are too long for this buffer, so some are always dropped.
				if ticks.Write(tick{int64(i), kilobyte[:random.IntN(1<<random.IntN(10))]}); i%64 == 0 {
					runtime.Gosched()
					s.pipe.Flush()
				}
			}
		})
	}
	writers.Wait()
	s.Stop(ReasonStopped)
	readers.Wait()

	status := s.Status()
	late := drain(t, stalled)
	if status.Offered != 4*each || status.Dropped == 0 || status.Evicted == 0 || late.lost[event.CauseEvicted] != status.Evicted {
		t.Errorf("the status is %+v, and the stalled reader lost %v", status, late.lost)
	}
	for i, a := range append(accounts, late) {
		if a.total() != 4*each || a.lost[event.CauseDropped] != status.Dropped || a.end["offered"] != uint64(4*each) {
			t.Errorf("reader %d saw %+v, of %d with %d dropped", i, a, 4*each, status.Dropped)
		}
	}
	random := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		after := 4*each - random.Uint64N(1<<random.IntN(17))
		if a := drain(t, s.Read(t.Context(), event.ReadOptions{After: after})); a.total() != 4*each-after {
			t.Fatalf("after %d, a reader saw %+v", after, a)
		}
	}
}

func TestReadingStopsAtThePresent(t *testing.T) {
	st := newStore(t, 0)
	s := start(t, st, Config{Retain: 256 << 10})
	for range 10 {
		ticks.Write(tick{})
	}
	prompt, overtaken := s.Read(t.Context(), event.ReadOptions{}), s.Read(t.Context(), event.ReadOptions{})
	fill(st, 10)
	if a := drain(t, prompt); a.events != 10 || a.end != nil {
		t.Errorf("got %+v, want the first 10 events and no End", a)
	}
	fill(st, 1000)
	if a := drain(t, overtaken); a.lost[event.CauseEvicted] != 10 || a.total() != 10 {
		t.Errorf("got %+v, want the first 10 events as evicted", a)
	}
	if a := drain(t, s.Read(t.Context(), event.ReadOptions{After: 1 << 40})); a.total() != 0 {
		t.Errorf("past the end, got %+v", a)
	}
}

func TestFollowerIsIdleOnceAndThenWaits(t *testing.T) {
	s := start(t, newStore(t, 0), Config{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c := s.Read(ctx, event.ReadOptions{Follow: true})
	defer c.Close()
	for i := range int64(3) {
		if _, err := c.Next(); !errors.Is(err, event.ErrIdle) {
			t.Fatalf("got %v, want ErrIdle", err)
		}
		// By then the collector is asleep, and only the writer can wake it.
		time.AfterFunc(3*collectEvery, func() { ticks.Write(tick{N: i}) })
		if r, err := c.Next(); err != nil || r.Values()["N"] != i {
			t.Fatalf("got %v, %v", r, err)
		}
	}
	_, _ = c.Next()
	time.AfterFunc(time.Millisecond, cancel)
	if _, err := c.Next(); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
}

func TestRangeKeepsItsEventsAndOnlyItsLosses(t *testing.T) {
	st := newStore(t, 0)
	s := start(t, st, Config{Retain: 1 << 20})
	now := func() int64 {
		time.Sleep(5 * time.Millisecond)
		defer time.Sleep(5 * time.Millisecond)
		return time.Now().UnixNano()
	}
	fill(st, 2000)
	from := now()
	fill(st, 300)
	to := now()
	fill(st, 200)

	c := s.Read(t.Context(), event.ReadOptions{Range: event.Range{From: from, To: to}})
	if info := c.Info(); info.Start != from || info.End != to {
		t.Errorf("Info gives %d to %d, want %d to %d", info.Start, info.End, from, to)
	}
	if a := drain(t, c); a.total() != 300 || a.first != 2001 || a.last != 2300 {
		t.Errorf("got %+v, want events 2001 to 2300", a)
	}
	if a := drain(t, s.Read(t.Context(), event.ReadOptions{Range: event.Range{To: to}})); a.total() != 2300 || a.lost[event.CauseEvicted] == 0 {
		t.Errorf("got %+v, want 2300 with some evicted", a)
	}
}

func TestLargestEventFitsTheSmallestLog(t *testing.T) {
	s := start(t, newStore(t, 0), Config{Retain: 1})
	for range 10 {
		ticks.Write(tick{Pad: strings.Repeat(kilobyte, 100)})
	}
	if a := drain(t, s.Read(t.Context(), event.ReadOptions{})); a.events == 0 || a.total() != 10 || a.lost[event.CauseDropped] != 0 {
		t.Errorf("got %+v", a)
	}
}
