package explain

import (
	"cmp"
	"maps"
	"slices"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
)

// This file is the catalog's list of the requests and calls that have not ended.

// flightBytes is what one request in flight or one open call takes, with its texts.
const flightBytes = 448

// askProcess lists what is in flight: all of it if that fits, and else the oldest.
func (c *catalog) askProcess(p *Process) {
	const few = 500
	most := p.CountInFlight() + few
	for most > few && !c.room.take((most-few)*flightBytes) {
		most /= 2
	}
	flights := p.InFlight(most)
	for i := range flights {
		c.flights[flights[i].ID], c.batch.unlisted = &flights[i], flights[i].Total-len(flights)
	}
	if !c.listing || c.byTrace() {
		for _, call := range p.OpenCalls(2 * few) {
			c.addOpenCall(call)
		}
	}
}

// addAttachment takes what was in flight. A capture may say so several times, and the last counts.
func (c *catalog) addAttachment(r *event.Record) {
	if call, ok := gotrace.ReadOpenCall(r); ok {
		c.addOpenCall(call)
		c.stale = c.stale || call.At <= c.last
	}
	f, ok := gotrace.ReadInFlight(r)
	if !ok {
		return
	}
	if f.At != c.batch.at {
		c.batch.at, c.batch.unlisted = f.At, f.Total
	}
	if c.flights[f.ID] != nil || c.room.take(flightBytes) {
		c.flights[f.ID], c.stale = &f, c.stale || f.At <= c.last
		c.batch.unlisted--
	}
}

func (c *catalog) addOpenCall(call gotrace.OpenCall) {
	if c.openCalls[call.ID] != nil || c.room.take(flightBytes) {
		c.openCalls[call.ID] = &call
	}
}

func (c *catalog) addFlights() {
	for _, call := range c.openCalls {
		c.markTraced(call.Request, call.Work.TraceID())
		if call.Request != 0 && !c.listing {
			appendIn(c.room, &c.parents, parentLink{call.ID, call.Request})
		}
	}
	before := c.total
	for _, id := range slices.Sorted(maps.Keys(c.flights)) {
		// It is in any range that it has lived through.
		f := c.flights[id]
		if c.wantsActivity(id, true) && (c.Range.To == 0 || f.Start < c.Range.To) && f.At >= c.Range.From {
			w := f.Work()
			c.consider(&w, w.Name(), c.traceOf(id, &w), interval{f.Start, f.At}.length(), func() *Request { return flightOf(f) })
		}
	}
	if unlisted := c.batch.unlisted; unlisted > 0 && c.ids == nil {
		if c.Route == "" && !c.byTrace() && c.Range.To == 0 {
			c.total += unlisted
		}
		c.note("Of the requests in flight, the newest %s could not be looked at.", words.Number(unlisted))
	}
	c.inFlight = c.total - before
}

// dropEnded takes what a record ends off the list.
func (c *catalog) dropEnded(r *event.Record) {
	if r.Ends {
		delete(c.flights, r.Activity)
		delete(c.openCalls, r.Activity)
	}
}

func (c *catalog) sortedOpenCalls() []*gotrace.OpenCall {
	return slices.SortedFunc(maps.Values(c.openCalls), func(a, b *gotrace.OpenCall) int { return cmp.Compare(a.ID, b.ID) })
}
