package profile

import (
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/memory"
	et "github.com/diagpipe/diagpipe/internal/testkit/eventtest"
)

func label(key, value string) event.Label { return event.Label{Key: key, Value: value} }

func TestActivitiesDoNotSplitSamples(t *testing.T) {
	const count = 3 * maxJoined / memory.EntrySize
	stack := et.Stack("f")
	p, err := Read(et.Generate(count, func(i int) event.Record {
		r := et.CPU(1, stack, label(activityLabel, strconv.Itoa(i)))
		r.Activity = uint64(i + 1)
		return r
	}), Options{ByLabels: true})
	if err != nil || len(p.Rows) != 1 || p.Total != count {
		t.Errorf("got %+v, %v", p, err)
	}
}

func TestALevelReplacesTheLastAtItsSite(t *testing.T) {
	schema := et.SampleSchema("Any/Live", event.MeasureLive, "weight", event.KindInt64, "objects", event.KindInt64, "site", event.KindUint64)
	live := func(site uint64, bytes int, name string) event.Record {
		return event.Record{Schema: schema, Payload: et.Payload(bytes, bytes/10, site), Stack: et.Stack(name)}
	}
	p, err := Read(et.Read(live(1, 100, "grows"), live(2, 50, "freed"), live(3, 70, "other"), live(1, 300, "grows"), live(2, 0, "freed"), live(3, 80, "other")),
		Options{Func: "grows|freed"})
	if err != nil || p.Total != 300 || p.Count != 30 || len(p.Rows) != 1 {
		t.Fatalf("got %+v, %v", p, err)
	}
	if p.Omitted.FilteredOut != 80 {
		t.Errorf("omitted %+v", p.Omitted)
	}
}

func TestCostlyPatternsAreRefused(t *testing.T) {
	for pattern, allowed := range map[string]bool{
		strings.Repeat("a{1000}", 130):                   false,
		`^(\pL|x){900}`:                                  false,
		strings.Repeat(`\pL`, 20_000):                    false,
		strings.Repeat(`main\.handleOrder|`, 100) + "x$": true,
		"(*T).Get": true,
	} {
		if _, err := NewSum(Options{Func: pattern}); (err == nil) != allowed || (CheckFunc(pattern) == nil) != allowed {
			t.Errorf("%.20s: %v", pattern, err)
		}
	}
	account := memory.NewAccount(nil, 0)
	if _, err := NewSum(Options{Func: "(ab){1000}", Memory: account}); err != nil || account.Held() == 0 {
		t.Errorf("charged %d bytes: %v", account.Held(), err)
	}
}

func TestFullTableKeepsTotalsAndSaysSo(t *testing.T) {
	const count = 20_000
	long := strings.Repeat("x", 8<<10)
	heap := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	before := heap()
	p, err := Read(et.Generate(count, func(i int) event.Record {
		unique := fmt.Sprint(i, long)
		return et.CPU(3, et.Stack("leaf", unique), label("id", unique), label("route", "/a"))
	}), Options{ByLabels: true})
	if err != nil {
		t.Fatal(err)
	}
	if held := heap() - before; held > 80<<20 {
		t.Errorf("the profile holds %d MiB", held>>20)
	}
	var total int64
	for _, r := range p.Rows {
		if slices.Contains(p.LabelSets[r.Labels], label("route", "/a")) {
			total += r.Weight
		}
	}
	last := p.Stacks[len(p.Stacks)-1]
	if total != 3*count || p.Frames[last.At(0)].Func != "leaf" || p.Frames[last.At(1)].Func != FoldedFunc {
		t.Errorf("the route has %d of %d, and the last stack %d frames", total, 3*count, last.Len())
	}
	if p.Omitted.FoldedStacks == 0 || p.Omitted.FoldedLabels == 0 {
		t.Errorf("omitted %+v", p.Omitted)
	}
}

func TestServerLimitBoundsTheTable(t *testing.T) {
	const count, limit = 50_000, 1 << 20
	account := memory.NewAccount(nil, limit)
	p, err := Read(et.Generate(count, func(i int) event.Record {
		return et.CPU(1, et.Stack("leaf", strconv.Itoa(i)), label("id", strconv.Itoa(i)))
	}), Options{Memory: account, ByLabels: true})
	if err != nil {
		t.Fatal(err)
	}
	if used := len(p.Stacks) * (6*memory.EntrySize + 3*frameSize); account.Held() < limit || used > limit+4*memory.Step || p.Total != count {
		t.Errorf("asked for %d bytes and used %d, for %d samples", account.Held(), used, p.Total)
	}
	if p.Omitted.FoldedStacks == 0 {
		t.Errorf("omitted %+v", p.Omitted)
	}
}
