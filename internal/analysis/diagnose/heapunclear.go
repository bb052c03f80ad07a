package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
)

const (
	// forcedCollection is the longest that the runtime goes without collecting, unless GOGC is off.
	forcedCollection = 2 * time.Minute
	// leastSuspect is two of the runtime's samples, at its usual rate.
	leastSuspect = 1 << 20
)

// whyGrowthIsUnclear says so if the heap grew much, and no collection told garbage from the
// rest. It adds where to look, and the two ways to find out.
func (f *facts) whyGrowthIsUnclear() string {
	if len(f.readings) < 2 {
		return ""
	}
	first, now := f.readings[0], f.latest()
	grown := now.heapBytes - first.heapBytes
	if now.gcCycles != first.gcCycles || grown < leastLeak {
		return ""
	}
	why := fmt.Sprintf("The heap grew by %s, but no collection ran to tell how much of that is garbage.%s", words.Size(grown), f.suspects())

	perSecond := float64(grown) / time.Duration(max(now.at-first.at, 1)).Seconds()
	if between := float64(now.goalBytes-now.liveBytes) / perSecond; between > 0 && between < forcedCollection.Seconds() {
		why += fmt.Sprintf(" At this pace one runs about every %.0fs, so watch for %.0f seconds.", between+1, max(1.25*between, f.span().Seconds())+10)
	} else {
		why += fmt.Sprintf(" Unless GOGC is off, one runs at least every two minutes, so watch for %.0f seconds.", forcedCollection.Seconds()+10)
	}
	ask := questions[askHeap].live
	if t := f.target; t.Server != "" {
		return why + " Or walk the heap, which tells without a collection: " + t.curl(t.Server+ask)
	}
	return why + " Or ask the running process for " + ask + ", which tells without a collection."
}

// fate is what collections have made of a place's earlier allocations. The likeliest to leak is first.
type fate int

const (
	stayedAlive fate = iota
	neverCollected
	partlyFreed
)

var fateClauses = [...]string{
	stayedAlive:    "whose earlier allocations stayed alive",
	neverCollected: "whose allocations no collection has seen",
	partlyFreed:    "whose earlier allocations were at least partly garbage",
}

func (p *place) fate() fate {
	switch {
	case p.heap.live == 0 && p.heap.freed == 0:
		return neverCollected
	case p.heap.freed <= p.heap.live/4:
		return stayedAlive
	}
	return partlyFreed
}

// suspects names the functions that allocated the most, in a sentence that begins with a space.
// The busiest is seldom the one that leaks, so their fate ranks them first.
func (f *facts) suspects() string {
	all := slices.DeleteFunc(slices.Collect(maps.Values(f.places.byFunc)), func(p *place) bool { return p.allocated < leastSuspect })
	slices.SortFunc(all, func(a, b *place) int {
		return cmp.Or(cmp.Compare(a.fate(), b.fate()), cmp.Compare(b.allocated, a.allocated), cmp.Compare(a.at.Func, b.at.Func))
	})
	sentence, lead := "", " Allocated meanwhile:"
	for _, p := range all[:min(len(all), maxLeaks)] {
		sentence += fmt.Sprintf("%s about %s in %s, %s", lead, words.Size(p.allocated), p.at, fateClauses[p.fate()])
		lead = ";"
	}
	if sentence == "" {
		return ""
	}
	return sentence + "."
}
