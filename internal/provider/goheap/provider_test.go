package goheap

import (
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/pipe/packed"
	"github.com/diagpipe/diagpipe/internal/rt"
)

var kept [][]byte

//go:noinline
func keep(count, size int) {
	for range count {
		kept = append(kept, make([]byte, size))
	}
}

//go:noinline
func descend(depth int, then func()) {
	if depth == 0 {
		then()
		return
	}
	descend(depth-1, then)
}

// under takes a reading, and adds up the sites that are in keep, called by the test.
func under(t *testing.T, s *sites) (a alloc, l live, depth int) {
	t.Helper()
	if !s.update(runtime.MemProfileRate) {
		t.Fatal("the reading was refused")
	}
	for i := range s.list {
		site := &s.list[i]
		stack := packed.Symbolize(s.stack(site))
		if len(stack) > 0 && strings.HasSuffix(stack[0].Func, ".keep") && slices.ContainsFunc(stack, func(f event.Frame) bool { return strings.Contains(f.Func, t.Name()) }) {
			a.Weight, a.Objects = a.Weight+site.alloc.Weight, a.Objects+site.alloc.Objects
			l.Weight, l.Recent, l.Freed = l.Weight+site.live.Weight, l.Recent+site.live.Recent, l.Freed+site.live.Freed
			site.alloc, depth = alloc{}, len(stack)
		}
	}
	return a, l, depth
}

func near(got, want int64) bool { return got > want*6/10 && got < want*14/10 }

func collect() {
	runtime.GC()
	runtime.GC()
}

func TestSitesFollowAllocationsAndFrees(t *testing.T) {
	const count, size = 2000, 64 << 10
	keep(100, 1<<20) // before the session, so live and not allocated in it
	collect()
	s := newSites(nil)
	if a, l, _ := under(t, s); a.Weight != 0 || !near(l.Weight, 100<<20) {
		t.Errorf("at the start: %+v, %+v", a, l)
	}
	kept = make([][]byte, 0, count) // one sample of a small slice that keep grew would count as thousands of objects
	keep(count, size)
	collect()
	if a, l, _ := under(t, s); !near(a.Weight, count*size) || !near(a.Objects, count) || !near(l.Weight, count*size) || l.Recent != 0 {
		t.Errorf("after allocating: %+v, %+v", a, l)
	}
	_, held, _ := under(t, s)
	kept = nil
	collect()
	if a, l, _ := under(t, s); a.Weight != 0 || l.Weight != 0 || !near(l.Freed-held.Freed, count*size) {
		t.Errorf("after freeing: %+v, %+v", a, l)
	}
	if _, _, depth := under(t, s); depth != 0 {
		t.Error("a site that does nothing is still listed")
	}
	if s.reader.Current() != rt.Fast {
		t.Errorf("unpublished counts are read: %v; this build is fast: %v", s.reader.Current(), rt.Fast)
	}
}

func TestASiteThatWakesKeepsWhatItFreed(t *testing.T) {
	const size = 32 << 20
	s := newSites(nil)
	under(t, s)
	var before live
	for round := range int64(3) {
		keep(1, size+int(round)<<20) // each size has a bucket of its own
		collect()
		a, l, _ := under(t, s)
		if round == 0 {
			before = l // which is not 0 if the test has run before
		}
		if a.Weight/size != 1 || l.Weight/size != 1 || (l.Freed-before.Freed)/size != round {
			t.Errorf("round %d: %+v, %+v", round, a, l)
		}
		kept = nil
		collect()
		under(t, s)
		if _, _, depth := under(t, s); depth != 0 {
			t.Fatal("the site was not forgotten")
		}
	}
}

func TestAHugeDeepAllocationShowsBeforeAnyCollection(t *testing.T) {
	if !rt.Fast {
		t.Skip("a portable build sees only what the runtime has published")
	}
	const size = 64 << 20
	collect()
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	rate, s := runtime.MemProfileRate, newSites(nil)
	under(t, s)
	descend(80, func() { keep(1, size) })
	if a, l, depth := under(t, s); a.Weight/size != 1 || l.Recent/size != 1 || l.Weight != 0 || depth < 80 {
		t.Errorf("got %+v and %+v, %d frames deep", a, l, depth)
	}
	if runtime.ReadMemStats(&after); after.NumGC != before.NumGC || runtime.MemProfileRate != rate {
		t.Errorf("there were %d collections, and the rate is %d", after.NumGC-before.NumGC, runtime.MemProfileRate)
	}
	kept = nil
}

func TestTablesAreCharged(t *testing.T) {
	keep(1, 16<<20)
	defer func() { kept = nil }()
	collect()
	budget := memory.NewAccount(nil, 0)
	s := newSites(budget)
	if !s.update(runtime.MemProfileRate) || budget.Held() < int64(len(s.list)*siteBytes) || len(s.list) == 0 {
		t.Errorf("%d bytes are charged for %d sites", budget.Held(), len(s.list))
	}
	if s = newSites(memory.NewAccount(nil, 1)); s.update(runtime.MemProfileRate) || len(s.list) > 0 {
		t.Errorf("with no memory it has %d sites", len(s.list))
	}
}
