package explain

import (
	"math"
	"slices"

	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

func markBytes(a activity.Mark) int { return sizeOf[mark]() + mapEntryBytes + len(a.Name) }

func (m *model) startMark(g *goroutine, a activity.Mark, now int64) {
	k := &mark{Mark: a, interval: interval{now, math.MaxInt64}, starter: g, queued: g.queued}
	if g.queued = 0; !m.take(markBytes(a)) || !appendIn(m.room, &g.marks, k) {
		m.incomplete = true
		return
	}
	m.marks[a.ID] = k
	if n := len(g.open); n > 0 {
		k.enclosing = g.open[n-1]
	}
	// Activities that never end must not pile up on a long-lived goroutine.
	const maxNesting = 64
	if len(g.open) < maxNesting {
		g.open = append(g.open, k)
	}
}

func (m *model) endMark(g *goroutine, a activity.Mark, now int64) {
	g.queued = 0
	k := m.marks[a.ID]
	if k == nil {
		if m.windows.touch(0, now) && m.take(markBytes(a)) {
			k = &mark{Mark: a, interval: interval{0, now}, ender: g}
			m.marks[a.ID], g.early = k, append(g.early, k)
		}
		return
	}
	k.to, k.ender = min(k.to, now), g
	starter := k.starter
	if starter == nil {
		return
	}
	if i := slices.Index(starter.open, k); i >= 0 && starter == g && k.Kind != activity.Client {
		// What began inside it has no claim on the goroutine's next request.
		for _, inner := range g.open[i:] {
			inner.to = now
		}
		g.open = g.open[:i]
	} else if i >= 0 {
		starter.open = slices.Delete(starter.open, i, i+1)
	}
	if n := len(starter.marks); n > 0 && starter.marks[n-1] == k && !m.windows.touch(k.from, now) {
		starter.marks[n-1] = nil
		starter.marks = starter.marks[:n-1]
		delete(m.marks, a.ID)
		m.room.giveBack(markBytes(k.Mark))
	}
}

// owner returns the request that g worked for at t, or else its outermost activity, or
// nil. A goroutine with none of its own works for the one that started it, for as long
// as that lasts.
func (m *model) owner(g *goroutine, t int64) *mark {
	k := g.markAt(t)
	for depth := 0; k == nil && g.creator != nil && depth < maxAncestors; depth++ {
		k, g = g.creator.markAt(g.created), g.creator
	}
	for depth := 0; k != nil && k.Kind != activity.Request && m.marks[k.Parent] != nil && depth < maxAncestors; depth++ {
		k = m.marks[k.Parent]
	}
	if k == nil || k.to < t {
		return nil
	}
	return k
}
