package memory

import (
	"math"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"
)

const mib = 1 << 20

func inContainer(limit, left int64) *Limit { return NewLimitIn(limit, func() int64 { return left }) }

func TestWhatIsLeftGoesByTheContainerAndTheMachine(t *testing.T) {
	for want, files := range map[int64]map[string]string{
		math.MaxInt64: {},
		2048:          {"proc/meminfo": "MemTotal: 9 kB\nMemAvailable: 2 kB\n", "sys/fs/cgroup/memory.max": "9000", "sys/fs/cgroup/memory.current": "10"},
		300:           {"proc/meminfo": "MemAvailable: 2 kB\n", "sys/fs/cgroup/memory.max": "1000", "sys/fs/cgroup/memory.current": "700"},
		0:             {"sys/fs/cgroup/memory.high": "1000", "sys/fs/cgroup/memory.current": "1100"},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte("0::/\n")}}
		for name, text := range files {
			root[name] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := memoryLeft(root); got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
}

func TestANearlyFullContainerShrinksEveryShare(t *testing.T) {
	l := inContainer(256*mib, 64*mib)
	if room := l.Room(); room != 32*mib || !strings.Contains(l.Shortage(), "container has only 64MiB") {
		t.Errorf("the room is %d, and %s", room, l.Shortage())
	}
	if all := exhaust(l.Take) + exhaust(l.Reads().Reserve); all != 32*mib {
		t.Errorf("recordings and reads got %d", all)
	}
	if l = inContainer(256*mib, 0); l.Room() != MinLimit || !l.Take(MinLimit/2) || l.Reads().Reserve(2*mib) {
		t.Errorf("a full container has room of %d, used as %+v", l.Room(), l.Usage())
	}
}

func TestRecordingsKeepWhatTheyHaveWhenTheContainerFills(t *testing.T) {
	left := int64(1024 * mib)
	l := NewLimitIn(256*mib, func() int64 { return left })
	l.Room()
	l.Take(100 * mib)
	left, l.looked = 10*mib, time.Time{}
	if l.Room(); l.Take(mib) || l.Free() != 0 {
		t.Fatalf("%d bytes are free", l.Free())
	}
	if l.Release(mib); !l.Take(mib) {
		t.Error("new data cannot replace old")
	}
}

func TestARoomyContainerIsReadLessOften(t *testing.T) {
	for left, want := range map[int64]int{2048 * mib: 8, 4096 * mib: 2} {
		synctest.Test(t, func(t *testing.T) {
			looks := 0
			l := NewLimitIn(256*mib, func() int64 { looks++; return left })
			for range 200 {
				l.Room()
				time.Sleep(10 * time.Millisecond)
			}
			if looks != want {
				t.Errorf("with %d bytes left, %d looks in two seconds, want %d", left, looks, want)
			}
		})
	}
}

// withNoGarbage starts a test with no garbage counted, no rest owed, and a collector that waits to be started.
func withNoGarbage(t *testing.T) (collections func() uint64) {
	old := debug.SetGCPercent(100_000)
	t.Cleanup(func() { debug.SetGCPercent(old) })
	runtime.GC()
	heap.took, heap.paidUntil = 0, time.Time{}
	before := metric(gcCycles)
	return func() uint64 { return metric(gcCycles) - before }
}

func TestGarbageIsCollectedOnlyToMakeRoom(t *testing.T) {
	collections := withNoGarbage(t)
	g := Garbage{Limit: inContainer(30*mib, math.MaxInt64)}
	defer g.Done()
	for i, want := range []uint64{0, 0, 1, 1, 2} {
		if err := g.Expect(8 * mib); err != nil || collections() != want {
			t.Fatalf("step %d: %v, after %d collections", i, err, collections())
		}
		g.Leave(8 * mib)
	}
	if err := g.Expect(21 * mib); err == nil || !strings.Contains(err.Error(), "DIAG_MEMORY_LIMIT") || collections() != 2 {
		t.Errorf("for what can never fit: %v, after %d collections", err, collections())
	}
}

func TestGarbageIsRefusedWhenNoCollectionCanBeAfforded(t *testing.T) {
	for name, prepare := range map[string]func(*Garbage){
		"in the background, soon after one": func(g *Garbage) { g.Background, heap.took, heap.ended = true, time.Minute, time.Now() },
		"after many long ones":              func(*Garbage) { heap.paidUntil = time.Now().Add(time.Hour) },
		"with GOGC off":                     func(*Garbage) { debug.SetGCPercent(-1) },
	} {
		t.Run(name, func(t *testing.T) {
			collections := withNoGarbage(t)
			g := Garbage{Limit: inContainer(30*mib, math.MaxInt64)}
			defer g.Done()
			prepare(&g)
			if g.Leave(15 * mib); g.Expect(8*mib) == nil || collections() != 0 {
				t.Errorf("it was granted, or there were %d collections", collections())
			}
			if runtime.GC(); g.Expect(8*mib) != nil {
				t.Error("the host's own collection made no room")
			}
		})
	}
}

func TestTwoPiecesOfWorkCannotExpectTheSameRoom(t *testing.T) {
	withNoGarbage(t)
	l := inContainer(30*mib, math.MaxInt64)
	first, second := Garbage{Limit: l}, Garbage{Limit: l}
	defer second.Done()
	if first.Expect(15*mib) != nil || second.Expect(15*mib) == nil {
		t.Error("not just one was granted")
	}
	if first.Done(); second.Expect(15*mib) != nil {
		t.Error("the room did not come back")
	}
}

func TestAReadCollectsGarbageOrDoesWithLess(t *testing.T) {
	collections := withNoGarbage(t)
	l := inContainer(64*mib, math.MaxInt64)
	new(Garbage).Leave(40 * mib)
	heap.paidUntil = time.Now().Add(time.Hour)
	if got := exhaust(l.Reads().Reserve); got != 8*mib {
		t.Errorf("with no collection, reads got %d", got)
	}
	heap.paidUntil = time.Time{}
	if !l.Reads().Reserve(20*mib) || collections() != 1 {
		t.Errorf("it was refused, or there were %d collections", collections())
	}
	table := make([]byte, 10*mib)
	runtime.KeepAlive(table)
	if l.Reads().Release(28 * mib); uncollected() < 9*mib || uncollected() > 12*mib {
		t.Errorf("a read with 10 MiB on the heap left %d bytes of garbage", uncollected())
	}
}

func TestASmallHeapIsLeftToItsOwnCollector(t *testing.T) {
	withNoGarbage(t)
	debug.SetGCPercent(100)
	forced := metric("/gc/cycles/forced:gc-cycles")
	g := Garbage{Limit: inContainer(6*mib, math.MaxInt64)}
	defer g.Done()
	if g.Leave(20 * mib); g.Expect(5*mib) != nil || !g.Limit.Reads().Reserve(2*mib) || metric("/gc/cycles/forced:gc-cycles") != forced {
		t.Error("it was refused, or a collection was started")
	}
	if g.Expect(7*mib) == nil {
		t.Error("more than the limit was granted")
	}
}
