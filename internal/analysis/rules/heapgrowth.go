package rules

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/analysis/trend"
)

// HeapLeak is memory that is kept at a steady pace, right up to the recording's end.
type HeapLeak struct {
	Function *model.Function   // nil unless samples showed it
	Holder   *model.HeapHolder // nil unless walks did
	Rise     trend.Series
	// Collected says that a collection or a walk in the recording found the new memory alive.
	Collected bool
	// Limit is reached in Left, unless that is 0.
	Limit int64
	Left  time.Duration
}

func growingHeap(f *Facts) (found []*Finding) {
	for _, l := range f.withHolders(f.heapLeaks()) {
		if len(f.Counters.Readings) > 0 {
			now := f.Counters.Now()
			l.Limit = cmp.Or(max(now.LimitBytes, 0), max(now.ContainerLimit, 0))
			l.Left = timeToReach(l.Limit-max(now.LiveBytes, l.Rise.Last()), l.Rise)
		}
		finding := &Finding{Severity: criticalIf(l.Left > 0 && l.Left < threshold.SoonAtLimit), Basis: Measured, Fault: l}
		if !l.Collected {
			finding.Basis = Inferred
		}
		if p := l.Function; p != nil {
			// Samples say who allocated it, and not who keeps it.
			finding.At, finding.Key, finding.Culprits = p.At, CauseKey{Func: p.At.Func}, guessed(p.At)
		}
		if h := l.Holder; h != nil && l.Function == nil {
			finding.Basis, finding.At, finding.Culprits = Read, h.AllocatedAt, guessed(h.AllocatedAt)
			if finding.Key.Func = h.AllocatedAt.Func; finding.Key.Func == "" {
				finding.Key.Object, _, _ = strings.Cut(h.Path, " ->")
			}
			if l.Rise.Change() < threshold.HolderLeak {
				finding.Severity = Note
			}
		}
		found = append(found, finding)
	}
	return found
}

// wasWalked reports whether walks of the heap say what was alive over much of the recording.
func (f *Facts) wasWalked() bool {
	walks := f.HeapWalks.Bytes
	return len(walks) >= trend.MinPoints && walks.Span() >= threshold.Of(threshold.WalkedShare, f.Span.Length())
}

// withHolders corrects the leaks that samples show by what walks found, and adds those that only walks show.
func (f *Facts) withHolders(leaks []HeapLeak) []HeapLeak {
	walks := &f.HeapWalks
	// What no collection had looked at was garbage, if nothing holds it. Two walks can show that.
	leaks = slices.DeleteFunc(leaks, func(l HeapLeak) bool {
		during := slices.DeleteFunc(slices.Clone(walks.Bytes), func(p trend.Point) bool { return p.At < l.Rise[0].At })
		return !l.Collected && during.Span() >= threshold.Of(threshold.OverlapShare, l.Rise.Span()) && during.PerSecond() < threshold.StoppedRate*l.Rise.PerSecond()
	})
	if !f.wasWalked() {
		return leaks
	}
	for _, h := range walks.Holders {
		rise := h.Grown.Rise(threshold.SlowHolderLeak)
		// What more and more goroutines hold is their growth. What one holder only takes over from another is none.
		if rise == nil || h.Goroutines.Change() > 0 || rise.Span() < threshold.Of(threshold.Lasting, walks.Bytes.Span()) || walks.Bytes.Change() < rise.Change()/2 {
			continue
		}
		switch i := slices.IndexFunc(leaks, func(l HeapLeak) bool { return l.Function != nil && l.Function.At.Func == h.AllocatedAt.Func }); {
		case i < 0:
			leaks = append(leaks, HeapLeak{Holder: h, Rise: rise, Collected: true})
		case leaks[i].Holder == nil:
			leaks[i].Holder, leaks[i].Collected = h, true
		}
	}
	return leaks
}

// timeToReach returns in whole seconds when a rise will have used up some room, or 0 if it has or that is too far off.
func timeToReach(room int64, rise trend.Series) time.Duration {
	if seconds := float64(room) / rise.PerSecond(); seconds > 0 && seconds < threshold.Foreseeable.Seconds() {
		return time.Duration(seconds+1) * time.Second
	}
	return 0
}

func (f *Facts) heapLeaks() (leaks []HeapLeak) {
	if !f.Samples.HasHeap() {
		live := f.Counters.Known(func(r model.Reading) int64 { return r.LiveBytes })
		if len(live) == 0 {
			return nil
		}
		if rise := live.Rise(max(threshold.UnplacedHeapLeak, int64(threshold.UnplacedHeapLeakShare*float64(live[0].Value)))); rise != nil {
			return []HeapLeak{{Rise: rise, Collected: true}}
		}
		return nil
	}
	var total int64
	for _, p := range f.Samples.Functions {
		total += p.Heap.Live
	}
	for _, p := range f.Samples.Functions {
		if l := f.leakIn(p, max(threshold.HeapLeak, int64(threshold.HeapLeakShare*float64(total)))); l.Rise != nil {
			leaks = append(leaks, l)
		}
	}
	slices.SortFunc(leaks, func(a, b HeapLeak) int {
		return cmp.Or(cmp.Compare(b.Rise.PerSecond(), a.Rise.PerSecond()), cmp.Compare(a.Function.At.Func, b.Function.At.Func))
	})
	return leaks
}

// leakIn returns a leak with no Rise unless what a function allocated grows by at least least.
func (f *Facts) leakIn(p *model.Function, least int64) HeapLeak {
	// A recording that was slow to stop goes on after its samples and counters, which is no sign that growth has ended.
	end := f.Span.To
	if f.has(TwoReadings) {
		end = min(end, f.Counters.Now().At+int64(f.Counters.Now().Interval))
	}
	evenly := func(s trend.Series) trend.Series { return s.Evenly(f.Span.From, end) }
	live, held := evenly(p.LiveAt), evenly(p.HeldAt)
	l := HeapLeak{Function: p, Collected: live.Change() >= least/2}
	// A heap that grows is collected ever more seldom. Between collections a function
	// seems to hold all that it allocated, which is true if it hardly ever frees any.
	if p.Heap.Live >= threshold.Of(threshold.SurvivedShare, least) && FateOf(p) == StayedAlive {
		l.Rise = held.Rise(least)
	}
	if l.Rise == nil {
		l.Rise = live.Rise(least)
	}
	if l.Rise == nil && l.Collected && p.Heap.Freed <= threshold.AppendTurnover*p.Heap.Live {
		l.Rise = held.Rise(least)
	}
	// A collection may find a cache full long after it stopped growing.
	if evenly(p.AllocatedAt).Tail(threshold.LatePoints).PerSecond() < threshold.StoppedRate*l.Rise.PerSecond() {
		l.Rise = nil
	}
	return l
}

// Fate is what collections have made of a function's earlier allocations. The likeliest to leak is first.
type Fate int

// The fates.
const (
	StayedAlive Fate = iota
	NeverCollected
	PartlyFreed
)

// FateOf judges a function by its samples.
func FateOf(p *model.Function) Fate {
	switch {
	case p.Heap.Live == 0 && p.Heap.Freed == 0:
		return NeverCollected
	case p.Heap.Freed <= p.Heap.Live/threshold.KeptPerFreed:
		return StayedAlive
	}
	return PartlyFreed
}

// HeapGrowth returns how much the heap grew between the first reading and the last, garbage included.
func (f *Facts) HeapGrowth() int64 {
	return f.Counters.Known(func(r model.Reading) int64 { return r.HeapBytes }).Change()
}

// hostHardlyAllocated reports whether samples show that what the heap grew by is the recording's own garbage.
func (f *Facts) hostHardlyAllocated() bool {
	var total int64
	for _, p := range f.Samples.Functions {
		total += max(p.Allocated, p.HeldAt.Change())
	}
	return f.Samples.HasHeap() && total < threshold.HeapLeak
}

// HeapSuspects returns the functions that allocated much. The busiest is seldom the one that
// leaks, so their fate ranks them first.
func (f *Facts) HeapSuspects() []*model.Function {
	all := slices.DeleteFunc(slices.Collect(maps.Values(f.Samples.Functions)), func(p *model.Function) bool { return p.Allocated < threshold.HeapSuspect })
	slices.SortFunc(all, func(a, b *model.Function) int {
		return cmp.Or(cmp.Compare(FateOf(a), FateOf(b)), cmp.Compare(b.Allocated, a.Allocated), cmp.Compare(a.At.Func, b.At.Func))
	})
	return all
}
