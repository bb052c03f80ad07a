package model

import (
	"cmp"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/event"
)

// catalog is what the first pass keeps about activities.
type catalog struct {
	slowest, slowestInferred ranking
	keys                     WorkKeys
	endpoints                map[WorkKey]*Endpoint
	parents                  []parentLink // sorted by child, once the pass is over
	// tracedParents are the activities that made a call in a wanted trace. That
	// is the only sign of a trace that began inside a request.
	tracedParents map[uint64]string
	// clues has the first thing that went wrong inside each request that has not ended.
	clues map[uint64]*Clue

	flights map[uint64]*event.InFlight
	// earlierJobs are the flights that began while nobody listened, unless they were asked for.
	earlierJobs []*Request
	openCalls   map[uint64]*event.OpenCall
	listedAt    int64 // when the latest list of requests in flight was made
	stale       bool  // something was listed as in flight behind events that may have ended it
	last        int64 // the time of the last event
}

type parentLink struct{ child, parent uint64 }

// addEnded takes a record that ends an activity.
func (m *Model) addEnded(r *event.Record) {
	c, q := &m.catalog, &m.Query
	m.dropEnded(r)
	request := r.Schema.Role == event.RoleRequest
	if !request && r.Parent != 0 && q.wants(Delays) {
		push(m.room, &c.parents, parentLink{r.Activity, r.Parent})
	}
	if !request {
		m.passClue(r.Activity, r.Parent)
	}
	candidate := q.Range.Contains(r.When()) && q.wantsActivity(r.Activity, request)
	if !candidate && !q.byTrace() {
		return
	}
	w := r.Work()
	trace := m.traceOf(r.Activity, &w)
	if !request {
		m.markTraced(r.Parent, trace)
	}
	if !candidate {
		return
	}
	switch e := m.consider(&w, nameOf(r.Schema, &w), trace, max(r.Duration, 0), false, func() *Request { return requestOf(r) }); {
	case e == nil:
	case q.isListing():
		e.pollSigns.add(r, &w)
	default:
		m.addOutcome(e, r, &w)
		if request && w.Method == "" && w.System == "" {
			e.Turns.add(m.room, intervalOf(r))
		}
	}
}

// traceOf returns the trace that an activity which has just ended belongs to.
func (m *Model) traceOf(id uint64, w *event.Work) string {
	trace, ok := m.catalog.tracedParents[id]
	if !ok {
		return w.TraceID()
	}
	remove(m.room, m.catalog.tracedParents, id)
	return trace
}

func (m *Model) markTraced(parent uint64, trace string) {
	if c := &m.catalog; parent != 0 && m.Query.onTrace(trace) && c.tracedParents[parent] == "" {
		put(m.room, &c.tracedParents, parent, trace)
	}
}

// consider counts a request if the query wants it, and returns its endpoint if there is
// room for that. describe is called only if it is among the slowest.
func (m *Model) consider(w *event.Work, name, trace string, d time.Duration, inFlight bool, describe func() *Request) *Endpoint {
	c, q := &m.catalog, &m.Query
	if !q.onRoute(w, name) || q.byTrace() && !q.onTrace(trace) {
		return nil
	}
	m.Total++
	e := m.endpointOf(w)
	if w.Stream {
		m.Streams++
	} else if e != nil && !q.isListing() {
		push(m.room, &e.durations, d)
	}
	slowest := &c.slowest
	if w.System == inferredSystem {
		slowest = &c.slowestInferred
	}
	overall := slowest.admits(w.Stream, d) && (!w.Stream || q.isListing() || len(q.IDs) > 0 || q.byTrace())
	inEndpoint := e != nil && !w.Stream && d >= threshold.NeverSlow && e.slowest.admits(false, d)
	flying := e != nil && !w.Stream && inFlight && q.isListing() && e.flying.admits(false, d)
	if !overall && !inEndpoint && !flying {
		return e
	}
	r := describe()
	r.TraceID, r.Endpoint = trace, e
	if overall {
		slowest.add(m.room, r)
	}
	if inEndpoint {
		e.slowest.add(m.room, r)
	}
	if flying {
		e.flying.add(m.room, r)
	}
	return e
}

func (m *Model) finishCatalog() {
	m.addFlights()
	m.catalog.slowest.trim()
	for _, e := range m.Endpoints {
		e.finish()
	}
	slices.SortFunc(m.catalog.parents, func(a, b parentLink) int { return cmp.Compare(a.child, b.child) })
}

// parent returns the activity that another began in, or 0. A request has none.
func (c *catalog) parent(id uint64) uint64 {
	if i, ok := slices.BinarySearchFunc(c.parents, id, func(l parentLink, id uint64) int { return cmp.Compare(l.child, id) }); ok {
		return c.parents[i].parent
	}
	return 0
}

// root returns the request that an activity is part of, or else its outermost ancestor.
func (c *catalog) root(id uint64) uint64 {
	for depth := 0; depth < maxAncestors && c.parent(id) != 0; depth++ {
		id = c.parent(id)
	}
	return id
}

// eachOwner calls visit for each of some activities that a record happened in.
func eachOwner[T any](c *catalog, r *event.Record, owners map[uint64]*T, visit func(*T)) {
	for id, depth := r.Activity, 0; id != 0 && depth < maxAncestors; depth++ {
		if owner := owners[id]; owner != nil {
			visit(owner)
		}
		if depth == 0 && r.Ends {
			id = r.Parent
		} else {
			id = c.parent(id)
		}
	}
}

// isOwned returns a test of whether [eachOwner] finds anyone for a record.
func isOwned[T any](c *catalog, owners map[uint64]*T) func(*event.Record) bool {
	return func(r *event.Record) (owned bool) {
		eachOwner(c, r, owners, func(*T) { owned = true })
		return owned
	}
}
