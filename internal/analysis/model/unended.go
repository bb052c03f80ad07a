package model

import (
	"cmp"
	"maps"
	"slices"

	"github.com/diagpipe/diagpipe/internal/event"
)

// This file is the catalog's list of the requests and calls that have not ended.

// usualTexts is about what the strings of one of them take, which is charged before they are known.
const usualTexts = 200

// askProcess lists what is in flight: all of it if that fits, and else the oldest.
func (m *Model) askProcess(p *Process) {
	const few = 500
	most := p.CountInFlight() + few
	for most > few && !m.room.take((most-few)*(sizeOf[event.InFlight]()+entrySize[uint64, *event.InFlight]()+usualTexts)) {
		most /= 2
	}
	flights := p.InFlight(most)
	m.catalog.flights = make(map[uint64]*event.InFlight, len(flights))
	for i := range flights {
		m.catalog.flights[flights[i].ID], m.Limits.Unlisted = &flights[i], flights[i].Total-len(flights)
	}
	if m.Query.wants(Delays) || m.Query.byTrace() {
		for _, call := range p.OpenCalls(2 * few) {
			keepLatest(m.room, &m.catalog.openCalls, call.ID, call)
		}
	}
}

// listsUnended reports whether an attachment may be one that addAttachment takes.
func listsUnended(s *event.Schema) bool {
	return s.Name == event.InFlightSchema.Name || s.Name == event.OpenCallSchema.Name
}

// addAttachment takes what was in flight. A capture may say so several times, and the last counts.
func (m *Model) addAttachment(r *event.Record) {
	c := &m.catalog
	if call, ok := event.ReadOpenCall(r); ok {
		keepLatest(m.room, &c.openCalls, call.ID, call)
		c.stale = c.stale || call.At <= c.last
	}
	f, ok := event.ReadInFlight(r)
	if !ok {
		return
	}
	if f.At != c.listedAt {
		c.listedAt, m.Limits.Unlisted = f.At, f.Total
	}
	if keepLatest(m.room, &c.flights, f.ID, f) {
		c.stale = c.stale || f.At <= c.last
		m.Limits.Unlisted--
	}
}

func keepLatest[T any](r *room, byID *map[uint64]*T, id uint64, v T) bool {
	if known := (*byID)[id]; known != nil {
		*known = v
		return true
	}
	kept := allocate(r, v, usualTexts)
	return kept != nil && put(r, byID, id, kept)
}

func (m *Model) addFlights() {
	c, q := &m.catalog, &m.Query
	for _, call := range c.openCalls {
		m.markTraced(call.Request, call.Work.TraceID())
		if call.Request != 0 && q.wants(Delays) {
			push(m.room, &c.parents, parentLink{call.ID, call.Request})
		}
	}
	ended := m.Total
	for _, id := range slices.Sorted(maps.Keys(c.flights)) {
		// It is in any range that it has lived through.
		f := c.flights[id]
		if !q.wantsActivity(id, true) || q.Range.To != 0 && f.Start >= q.Range.To || f.At < q.Range.From {
			continue
		}
		if c.hasVanished(f) {
			continue
		}
		// What it did with its time is not known, so it is not slow for being old. It may be stuck.
		if f.Earlier && !q.isListing() && !q.IsNarrow() {
			if r := allocate(m.room, *flightOf(f), 0); r != nil && !f.Stream {
				push(m.room, &c.earlierJobs, r)
			}
			continue
		}
		w := f.Work()
		e := m.consider(&w, w.Name(), m.traceOf(id, &w), Interval{f.Start, f.At}.Length(), true, func() *Request { return flightOf(f) })
		if e != nil && w.Stream {
			e.OpenStreams++
		}
	}
	if m.Limits.Unlisted < 0 || len(q.IDs) > 0 {
		m.Limits.Unlisted = 0
	}
	if !q.IsNarrow() && q.Range.To == 0 {
		m.Total += m.Limits.Unlisted
	}
	m.InFlight = m.Total - ended
}

// hasVanished reports whether work that was in flight has ended since, and left no record.
func (c *catalog) hasVanished(f *event.InFlight) bool { return f.Earlier && f.At < c.listedAt }

// dropEnded takes what a record ends off the list.
func (m *Model) dropEnded(r *event.Record) {
	if r.Ends {
		delete(m.catalog.flights, r.Activity)
		delete(m.catalog.openCalls, r.Activity)
	}
}

func (c *catalog) sortedOpenCalls() []*event.OpenCall {
	return slices.SortedFunc(maps.Values(c.openCalls), func(a, b *event.OpenCall) int { return cmp.Compare(a.ID, b.ID) })
}
