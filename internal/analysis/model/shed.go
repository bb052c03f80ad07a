package model

// This file is what the trace does when it has no room: it sheds the history of
// busy goroutines that serve no request, which are most of a crowded trace.

func (t *trace) appendSegment(g *goroutine, s segment) {
	if g.dropped {
		return
	}
	t.added++
	switch fitted := push(t.room, &g.segments, s); {
	case g.dropped: // it was itself shed to make room
		discard(t.room, &g.segments)
	case !fitted:
		if g.dropped = true; g.last() != nil {
			*g.last() = segment{start: g.last().start}
		}
	}
}

// shed forgets the busiest goroutine that has no activity, and reports whether there was one.
func (t *trace) shed() bool {
	const worthShedding = 1024
	if t.incomplete { // looking costs a visit to every goroutine, so it is not repeated once it has failed
		return false
	}
	var busiest *goroutine
	for _, g := range t.goroutines {
		if len(g.marks)+len(g.early) == 0 && !g.indexed && len(g.segments) >= worthShedding && (busiest == nil || len(g.segments) > len(busiest.segments)) {
			busiest = g
		}
	}
	if t.incomplete = busiest == nil; t.incomplete {
		return false
	}
	discard(t.room, &busiest.segments)
	busiest.dropped, t.wasShed = true, true
	return true
}
