package eventpipe_test

import (
	"runtime"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/rt"
)

func TestMergeWaitsForAnEarlierWriteInProgress(t *testing.T) {
	e, k := tapped[numbered](t, eventpipe.Options{})
	hold := eventpipe.HoldWriter(t, eventpipe.AfterStamp, func() { e.Write(numbered{N: 1}) })
	for start := rt.Now(); rt.Now() == start; {
	}
	e.Write(numbered{N: 2})
	if progress := k.Collect(); len(k.records) != 0 || progress == pipe.Idle {
		t.Errorf("emitted past a write in progress, or went to sleep: %d records, progress %d", len(k.records), progress)
	}
	hold.Release()
	k.Flush()
	if len(k.records) != 2 || k.records[0].Values()["N"] != int64(1) || k.records[0].Time >= k.records[1].Time {
		t.Errorf("got %+v, want the held write and then the other", k.records)
	}
}

func TestSlowFlushStillWaitsForAWriteInProgress(t *testing.T) {
	e, k := tapped[numbered](t, eventpipe.Options{})
	hold := eventpipe.HoldWriter(t, eventpipe.AfterStamp, func() { e.Write(numbered{}) })
	k.Drop(1) // so that the first pass has something to commit
	k.onCommit = func() {
		k.onCommit = nil
		spinUntil(60*time.Millisecond, func() bool { return false }) // longer than Flush waits
		hold.Release()
	}
	if k.Flush(); k.events != 1 {
		t.Errorf("Flush gave %d events, want the one that was being written", k.events)
	}
}

// dotnet/coreclr#23414: loss was invisible.
func TestOfferedIsCollectedPlusDroppedInTimeOrder(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	e := eventpipe.NewEvent[numbered](eventpipe.NewProvider(t.Name()), "E", eventpipe.Options{})
	k := startTap(t, 4<<10, pipe.Filter{Name: t.Name()})
	stop := flood(4, func(w, i int) {
		if e.Write(numbered{int64(w), int64(i)}); i%256 == 0 {
			runtime.Gosched()
		}
	})
	for round := 0; k.events < 20_000 || k.dropped == 0; round++ {
		if round%16 == 0 {
			runtime.GOMAXPROCS(1 + round/16%(runtime.NumCPU()+2)) // past the shards that it began with
		}
		k.Collect()
		runtime.Gosched()
	}
	written := stop()
	k.stop()

	var lost, events uint64
	var last int64
	next := map[any]int64{}
	for i := range k.records {
		r := &k.records[i]
		if r.Time < last {
			t.Fatalf("record %d is %d ns before the one ahead of it", i, last-r.Time)
		}
		last = r.Time
		if count, _ := r.Lost(); count > 0 {
			lost += count
			continue
		}
		v := r.Values()
		if events++; v["N"].(int64) < next[v["Writer"]] {
			t.Fatalf("writer %v's event %v is repeated or out of order", v["Writer"], v["N"])
		}
		next[v["Writer"]] = v["N"].(int64) + 1
	}
	if events+lost != written || lost != k.dropped || events != k.events {
		t.Errorf("wrote %d; records give %d + %d lost, batches %d + %d", written, events, lost, k.events, k.dropped)
	}
}

func TestLossStandsWhereItHappened(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	e := eventpipe.NewEvent[numbered](eventpipe.NewProvider(t.Name()), "E", eventpipe.Options{})
	k := startTap(t, 4<<10, pipe.Filter{Name: t.Name()})
	for i := range 10_000 {
		e.Write(numbered{N: int64(i)})
	}
	k.Flush()
	e.Write(numbered{N: 10_000})
	k.stop()
	n := len(k.records)
	if lost, _ := k.records[n-2].Lost(); lost == 0 || lost != k.dropped || k.records[n-1].Schema == event.LostSchema {
		t.Errorf("want events, one loss of %d, one event; the last but one record is %+v", k.dropped, k.records[n-2])
	}
}

func TestIdleSessionSleepsUntilAWriterWakesIt(t *testing.T) {
	if rt.Race {
		t.Skip("under the race detector, writers wake nobody")
	}
	e, k := tapped[numbered](t, eventpipe.Options{})
	for round := int64(1); round <= 3; round++ {
		if got := k.Collect(); got != pipe.Idle {
			t.Fatalf("with nothing written, Collect gave %d", got)
		}
		e.Write(numbered{})
		e.Write(numbered{})
		if got := k.Collect(); got != pipe.Flowing || k.wakes.Load() != round {
			t.Fatalf("round %d: Collect gave %d after %d wake-ups", round, got, k.wakes.Load())
		}
	}
}
