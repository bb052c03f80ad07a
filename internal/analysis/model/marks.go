package model

import (
	"math"
	"slices"

	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

// addMark returns nil if there is no room.
func (t *trace) addMark(k mark, list *[]*mark) *mark {
	kept := allocate(t.room, k, len(k.Name))
	if kept == nil || !put(t.room, &t.marks, k.ID, kept) || !push(t.room, list, kept) {
		return nil
	}
	return kept
}

func (t *trace) startMark(g *goroutine, a activity.Mark, now int64) {
	if !t.mayWork(g) {
		return
	}
	k := t.addMark(mark{Mark: a, Interval: Interval{now, math.MaxInt64}, starter: g, queued: g.queued}, &g.marks)
	g.queued = 0
	if k == nil {
		return
	}
	if n := len(g.open); n > 0 {
		k.enclosing = g.open[n-1]
	}
	// Activities that never end must not pile up on a long-lived goroutine.
	const maxNesting = 64
	if len(g.open) < maxNesting {
		g.open = append(g.open, k)
	}
}

func (t *trace) endMark(g *goroutine, a activity.Mark, now int64) {
	g.queued = 0
	k := t.marks[a.ID]
	if k == nil {
		if t.windows.touch(0, now) && t.mayWork(g) {
			t.addMark(mark{Mark: a, Interval: Interval{0, now}, ender: g}, &g.early)
		}
		return
	}
	k.To, k.ender = min(k.To, now), g
	starter := k.starter
	if starter == nil {
		return
	}
	if i := slices.Index(starter.open, k); i >= 0 && starter == g && k.Kind != activity.Client {
		// What began inside it has no claim on the goroutine's next request.
		for _, inner := range g.open[i:] {
			inner.To = now
		}
		g.open = g.open[:i]
	} else if i >= 0 {
		starter.open = slices.Delete(starter.open, i, i+1)
	}
	if n := len(starter.marks); n > 0 && starter.marks[n-1] == k && !t.wasWanted(k.From, now) {
		starter.marks[n-1] = nil
		starter.marks = starter.marks[:n-1]
		remove(t.room, t.marks, a.ID)
		t.room.giveBack(sizeOf[mark]() + len(k.Name))
	}
}

// owner returns the request that g worked for at t, or else its outermost activity, or
// nil. A goroutine with none of its own works for the one that started it, for as long
// as that lasts.
func (t *trace) owner(g *goroutine, when int64) *mark {
	k := t.declaredOwner(g, when)
	for at, depth := when, 0; (k == nil || k.Kind == activity.Client) && g != nil && depth < maxAncestors; depth++ {
		if pass := g.passAt(at); pass != nil && pass.To >= when {
			return pass
		}
		at, g = g.created, g.creator
	}
	return k
}

func (t *trace) declaredOwner(g *goroutine, when int64) *mark {
	k := g.markAt(when)
	for depth := 0; k == nil && g.creator != nil && depth < maxAncestors; depth++ {
		k, g = g.creator.markAt(g.created), g.creator
	}
	for depth := 0; k != nil && k.Kind != activity.Request && t.marks[k.Parent] != nil && depth < maxAncestors; depth++ {
		k = t.marks[k.Parent]
	}
	if k == nil || k.To < when {
		return nil
	}
	return k
}
