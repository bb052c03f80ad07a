package explain

// This file is what the model does when it has no room: it sheds the history of
// busy goroutines that serve no request, which are most of a crowded trace.

// take is [room.take], after shedding what it can.
func (m *model) take(bytes int) bool {
	for !m.room.take(bytes) {
		if !m.shed() {
			m.incomplete = true
			return false
		}
	}
	return true
}

func (m *model) appendSegment(g *goroutine, s segment) {
	for !g.dropped && !appendIn(m.room, &g.segments, s) {
		if !m.shed() {
			m.incomplete, g.dropped = true, true
			if n := len(g.segments); n > 0 {
				g.segments[n-1] = segment{start: g.segments[n-1].start}
			}
		}
	}
}

// shed forgets the busiest goroutine that has no activity, and reports whether there was one.
func (m *model) shed() bool {
	// Looking costs a visit to every goroutine, so it is not repeated once it has failed.
	const worthShedding = 1024
	var busiest *goroutine
	for _, g := range m.goroutines {
		if m.incomplete {
			return false
		}
		if len(g.marks)+len(g.early) == 0 && len(g.segments) >= worthShedding && (busiest == nil || len(g.segments) > len(busiest.segments)) {
			busiest = g
		}
	}
	if busiest == nil {
		return false
	}
	m.room.giveBack(cap(busiest.segments) * sizeOf[segment]())
	busiest.segments, busiest.dropped = nil, true
	return true
}
