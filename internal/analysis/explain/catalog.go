package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
)

// catalog is what the first pass learns: which requests there are, and which are slowest.
type catalog struct {
	Query
	info    event.Info
	room    *room
	listing bool // the answer is only a list, and needs no more than that

	total, streams, inFlight int
	slowest                  ranking
	routes                   routeTable
	parents                  []parentLink // sorted by child, once the pass is over
	// tracedParents are the activities that made a call in a wanted trace. That
	// is the only sign of a trace that began inside a request.
	tracedParents map[uint64]string

	flights map[uint64]*gotrace.InFlight
	// batch is the latest list of requests in flight: when it was made, and how many it left out.
	batch struct {
		at       int64
		unlisted int
	}
	stale     bool // something was listed as in flight behind events that may have ended it
	openCalls map[uint64]*gotrace.OpenCall
	lost      uint64
	last      int64 // the time of the last event
	notes     []string
}

type parentLink struct{ child, parent uint64 }

func (s *Source) catalog(ctx context.Context, q Query, listing bool) (*catalog, error) {
	q.Limit = cmp.Or(q.Limit, DefaultLimit)
	c := &catalog{
		Query: q, room: newRoom(s.Memory), listing: listing, slowest: ranking{limit: q.Limit}, notes: []string{},
		tracedParents: map[uint64]string{}, flights: map[uint64]*gotrace.InFlight{}, openCalls: map[uint64]*gotrace.OpenCall{},
	}
	options := event.ReadOptions{Bulk: s.Running == nil, Polling: listing, NeedsStack: event.NoStacks}
	if s.Running != nil {
		c.askProcess(s.Running)
		if listing {
			options.Range = q.Range
		}
	}
	var err error
	if c.info, err = s.scan(ctx, options, c.add); err != nil {
		return nil, err
	}
	if c.stale {
		if _, err := s.scan(ctx, event.ReadOptions{NeedsStack: event.NoStacks}, c.dropEnded); err != nil {
			return nil, err
		}
	}
	c.addFlights()
	c.slowest.trim()
	slices.SortFunc(c.parents, func(a, b parentLink) int { return cmp.Compare(a.child, b.child) })
	c.addNotes(c.info.Notes)
	if c.lost > 0 {
		c.note("The recording lost %s, so requests or their events may be missing: "+
			"raise retain and buffer, or leave quick requests out with @request:::slowerThan=10ms.", words.Count(c.lost, "event"))
	}
	if c.room.meter.Refused {
		c.note("The server's memory limit had no room for all of this recording's requests, so percentiles, calls and timelines may be " +
			"incomplete: narrow the range, or download the recording and use diagpipe explain.")
	}
	return c, nil
}

func (c *catalog) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(c.notes, text) {
		c.notes = append(c.notes, text)
	}
}

// addNotes takes the recording's notes, but for those on how samples were taken.
func (c *catalog) addNotes(notes []event.Note) {
	for _, note := range notes {
		if note.Aspect() != event.AspectEngine {
			c.note("%s", note.Text)
		}
	}
}

func (c *catalog) hasNote(topics ...string) bool {
	return slices.ContainsFunc(c.info.Notes, func(n event.Note) bool { return slices.Contains(topics, n.Topic) })
}

func (c *catalog) add(r *event.Record) {
	if r.Schema.Bulk {
		c.addAttachment(r)
		return
	}
	lost, _ := r.Lost()
	c.lost, c.last = c.lost+lost, r.Time
	if !r.Ends {
		return
	}
	c.dropEnded(r)
	request := r.Schema.Role == event.RoleRequest
	if !request && r.Parent != 0 && !c.listing {
		appendIn(c.room, &c.parents, parentLink{r.Activity, r.Parent})
	}
	candidate := c.Range.Contains(r.When()) && c.wantsActivity(r.Activity, request)
	if !candidate && !c.byTrace() {
		return
	}
	w := r.Work()
	trace := c.traceOf(r.Activity, &w)
	if !request {
		c.markTraced(r.Parent, trace)
	}
	if candidate {
		c.consider(&w, nameOf(r.Schema, &w), trace, max(r.Duration, 0), func() *Request { return requestOf(r) })
	}
}

func (c *catalog) wantsActivity(id uint64, request bool) bool {
	if c.ids != nil {
		return slices.Contains(*c.ids, id)
	}
	return request || c.Activities
}

// traceOf returns the trace that an activity which has just ended belongs to.
func (c *catalog) traceOf(id uint64, w *event.Work) string {
	trace, ok := c.tracedParents[id]
	if ok {
		delete(c.tracedParents, id)
		c.room.giveBack(mapEntryBytes)
		return trace
	}
	return w.TraceID()
}

func (c *catalog) markTraced(parent uint64, trace string) {
	if parent != 0 && c.onTrace(trace) && c.tracedParents[parent] == "" && c.room.take(mapEntryBytes) {
		c.tracedParents[parent] = trace
	}
}

// consider counts a request if the query wants it. describe is called only if it is among the slowest.
func (c *catalog) consider(w *event.Work, name, trace string, d time.Duration, describe func() *Request) {
	if !c.onRoute(w, name) || c.byTrace() && !c.onTrace(trace) {
		return
	}
	if c.total++; w.Stream {
		c.streams++
	}
	var route *route
	if !c.listing && !w.Stream {
		route = c.routes.add(c.room, w, d)
	}
	overall := c.slowest.admits(w.Stream, d) && (!w.Stream || c.listing || c.ids != nil || c.byTrace())
	inRoute := route != nil && d >= quick && route.slowest.admits(false, d)
	if !overall && !inRoute {
		return
	}
	r := describe()
	if r.TraceID = trace; overall {
		c.slowest.add(c.room, r)
	}
	if inRoute {
		route.slowest.add(c.room, r)
	}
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

func nameOf(schema *event.Schema, w *event.Work) string {
	if name := w.Name(); name != "" {
		return name
	}
	return schema.Provider + "/" + schema.Name
}

// requestOf describes the activity that a record ends.
func requestOf(r *event.Record) *Request {
	w := r.Work()
	q := newRequest(r.Activity, &w, interval{r.When(), r.When() + int64(max(r.Duration, 0))})
	q.Name, q.Duration, q.Failure = nameOf(r.Schema, &w), max(r.Duration, 0), r.Failure
	return q
}

func flightOf(f *gotrace.InFlight) *Request {
	w := f.Work()
	r := newRequest(f.ID, &w, interval{f.Start, f.At})
	r.InFlight = true
	return r
}

func newRequest(id uint64, w *event.Work, in interval) *Request {
	return &Request{
		ID: id, Name: w.Name(), Method: w.Method, Route: w.Route, Path: w.Path, Status: w.Status,
		Start: time.Unix(0, in.from).UTC(), Duration: in.length(), TraceID: w.TraceID(), Stream: w.Stream, spanID: w.SpanID(),
	}
}

// whyEmpty says why there may be no requests.
func (c *catalog) whyEmpty() string {
	switch {
	case !c.info.TakesRole(event.RoleRequest):
		return "This recording has no requests because it took no provider of them, such as go.http: add @request to providers."
	case c.hasNote(event.TopicCutShort, event.TopicDamaged):
		return "What is left of the file has no such request."
	case c.Trace != "":
		return fmt.Sprintf("No request belongs to the trace %s: only one that ran during the recording can be found.", c.Trace)
	case c.Route != "":
		return fmt.Sprintf("No request matched the route %q: leave route out to see which there are.", c.Route)
	case c.Range != (event.Range{}):
		return "No request began in this range: widen it, or leave it out."
	case c.lost > 0:
		return "No request is among the events that are left."
	}
	return "No request was recorded. If the server had traffic, wrap its handler in diag.Middleware, or add the integration for its protocol."
}
