package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/trend"
	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/event"
)

const (
	// leastLeak is eight of the runtime's samples, at its usual rate.
	leastLeak = 4 << 20
	// leastUnplacedLeak is more than a recording itself adds to the heap.
	leastUnplacedLeak = 48 << 20
	// shortestTrend is the least time in which growth can be told from a burst.
	shortestTrend = 900 * time.Millisecond
	maxLeaks      = 3
)

// leak is the growth of what one place has allocated.
type leak struct {
	place *place // nil if only the whole heap was seen
	rise  trend.Series
	// collected says that a collection in the recording found the new memory alive.
	collected bool
}

// checkHeapGrowth finds memory that is kept at a steady pace, right up to the recording's end.
func checkHeapGrowth(f *facts) (found []*Finding, cannotTell string) {
	var leaks []leak
	switch {
	case f.span() < shortestTrend:
		return nil, "The recording is too short to show growth."
	case len(f.places.sites) > 0:
		leaks = f.leaksByPlace()
	case f.whyNoReadings() != "":
		return nil, f.whyNoReadings()
	default:
		live := f.series(func(r reading) int64 { return r.liveBytes })
		if rise := live.Rise(max(leastUnplacedLeak, live[0].Value/10)); rise != nil {
			leaks = []leak{{rise: rise, collected: true}}
		}
	}
	for _, l := range leaks[:min(len(leaks), maxLeaks)] {
		found = append(found, f.leakFinding(l))
	}
	return found, f.whyGrowthIsUnclear()
}

func (f *facts) leaksByPlace() (leaks []leak) {
	var total int64
	for _, p := range f.places.byFunc {
		total += p.heap.live
	}
	least := max(leastLeak, total/100)
	for _, p := range f.places.byFunc {
		live, held := p.liveAt.Evenly(f.from, f.to), p.heldAt.Evenly(f.from, f.to)
		l := leak{place: p, collected: live.Change() >= least/2}
		// A heap that grows is collected ever more seldom. Between collections a place
		// seems to hold all that it allocated, which is true if it hardly ever frees any.
		if keeps := p.heap.live >= least/4 && p.fate() == stayedAlive; keeps {
			l.rise = held.Rise(least)
		}
		if l.rise == nil {
			l.rise = live.Rise(least)
		}
		if l.rise == nil && l.collected && p.heap.freed <= 6*p.heap.live { // as a slice does that append grows
			l.rise = held.Rise(least)
		}
		// A collection may find a cache full long after it stopped growing.
		allocated := p.allocatedAt.Evenly(f.from, f.to)
		if l.rise != nil && allocated.Tail(4).PerSecond() >= l.rise.PerSecond()/4 {
			leaks = append(leaks, l)
		}
	}
	slices.SortFunc(leaks, func(a, b leak) int {
		return cmp.Or(cmp.Compare(b.rise.PerSecond(), a.rise.PerSecond()), cmp.Compare(a.place.at.Func, b.place.at.Func))
	})
	return leaks
}

func (f *facts) leakFinding(l leak) *Finding {
	rate := l.rise.PerSecond()
	finding := &Finding{
		Severity: Warning, Advice: "Find what keeps it alive, and bound or expire that. If it is a cache that is still filling, ask again later.",
		Evidence: Evidence{"growthBytes": l.rise.Change(), "bytesPerSecond": rate, "bytes": l.rise.Last()},
	}
	growth := fmt.Sprintf("grew by %s in %s, to %s, and still grows by %s a second.",
		words.Size(l.rise.Change()), words.Duration(l.rise.Span()), words.Size(l.rise.Last()), words.Size(int64(rate)))
	switch {
	case l.place == nil:
		finding.Summary = "The live heap " + growth
		if !f.info.TakesMeasure(event.MeasureLive.Name) {
			finding.Advice += " A recording with go.heap says where it is allocated."
		}
	case l.collected:
		finding.Summary = fmt.Sprintf("Memory allocated in %s %s", l.place.at, growth)
	default:
		finding.Summary = fmt.Sprintf("Memory allocated in %s probably %s No collection has looked at it yet, but what this function allocated before has stayed alive.", l.place.at, growth)
	}
	if l.place != nil {
		finding.placed(l.place.at)
	}
	if len(f.readings) > 0 {
		now := f.latest()
		limit := cmp.Or(max(now.limitBytes, 0), max(now.containerLimit, 0))
		if left := float64(limit-max(now.liveBytes, l.rise.Last())) / rate; limit > 0 && left > 0 && left < 24*3600 {
			finding.Summary += fmt.Sprintf(" At that pace it reaches the limit of %s in %s.", words.Size(limit), (time.Duration(left+1) * time.Second).String())
			finding.Severity = criticalIf(left < 300)
		}
	}
	return f.dig(finding, askHeap, "")
}
