package model

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

// locate says where the chosen requests in flight are: by the trace, or else by the process.
func (m *Model) locate() {
	for _, r := range m.Requests {
		r.Now, r.Group = nil, nil
		if k := m.trace.marks[r.ID]; r.InFlight && k != nil && k.starter != nil {
			m.locateByTrace(r, k)
		}
	}
	m.locateByProcess()
	m.locateByRoute()
	m.adoptGoroutines()
	if m.Query.AsksNow() || m.Query.isListing() {
		m.Census.Earlier = m.earlier()
	}
}

func (m *Model) locateByTrace(r *Request, k *mark) {
	g := k.starter
	now := g.find(min(r.Interval().To, m.trace.Now-1))
	if now < 0 || g.segments[now].state() <= frames.Gone {
		return
	}
	// A running goroutine is where it was last seen.
	for i := now; i >= 0 && g.end(i) > k.From; i-- {
		if id := g.segments[i].stack; id != 0 {
			m.place(r, m.trace.stack(id), g.segments[now].state())
			return
		}
	}
}

func (m *Model) place(r *Request, at *Stack, state frames.State) {
	r.Now, r.Stack, r.State = at, at.Frames, kindOfState[state]
	if m.Query.isListing() {
		return
	}
	if r.Group = m.Census.groupOf(at.recorded, state); r.Group != nil && !r.Stream && (!r.Inferred || r.Group.Serving()) {
		r.Group.Requests = append(r.Group.Requests, r)
	}
}

func isUnplaced(r *Request) bool { return r.InFlight && r.Now == nil }

func (m *Model) locateByProcess() {
	requests := slices.Concat(m.Requests, m.unseenJobs())
	if m.source.Stacks == nil || !slices.ContainsFunc(requests, isUnplaced) {
		return
	}
	var stacks map[uint64]*event.Stack
	stacks, m.Limits.NoStacks = m.source.Stacks(m.source.Memory)
	// The runtime's frames tell the state. The trace's stacks start after them.
	trimmed := map[*event.Stack]*Stack{}
	for _, r := range requests {
		found := stacks[r.ID]
		if found == nil || !isUnplaced(r) {
			continue
		}
		if trimmed[found] == nil {
			first := slices.IndexFunc(found.Frames, func(f event.Frame) bool { return !frames.Is(f.Func, frames.Parking) })
			trimmed[found] = m.stacks.describe(found.Frames[max(first, 0):])
		}
		m.place(r, trimmed[found], frames.StateOf(found.Frames))
	}
}

// locateByRoute places the requests that are older than the trace, where there is no process to ask.
// Counts of goroutines have their routes. So if all of a route's handlers that waited throughout for
// no known request are at one stack, its requests are there.
func (m *Model) locateByRoute() {
	t, byRoute := m.trace, map[string][]*Request{}
	for _, r := range m.Requests {
		if isUnplaced(r) && r.Route != "" && t.marks[r.ID] == nil {
			byRoute[r.Route] = append(byRoute[r.Route], r)
		}
	}
	for _, route := range slices.Sorted(maps.Keys(byRoute)) {
		var stacks []gotrace.StackID
		for id := range m.Census.waiting {
			if g := m.Census.tracedGroup(t, id, t.Stacks[id].Wait); g != nil && g.Serving() && g.routes[route] > 0 {
				stacks = append(stacks, id)
			}
		}
		if len(stacks) == 1 && m.Census.waiting[stacks[0]] >= len(byRoute[route]) {
			for _, r := range byRoute[route] {
				m.place(r, t.stack(stacks[0]), t.Stacks[stacks[0]].Wait)
			}
		}
	}
}

// unseenJobs returns the jobs that began before anybody listened, unless a look at the waits tells of them.
func (m *Model) unseenJobs() []*Request {
	if m.Waits.Look != nil || !m.Query.AsksNow() {
		return nil
	}
	for _, r := range m.catalog.earlierJobs {
		r.Now, r.Group = nil, nil
	}
	return m.catalog.earlierJobs
}

// adoptGoroutines gives a request that is older than the trace, and so has no mark in it, a
// goroutine that waited throughout at the very place where the request is now.
func (m *Model) adoptGoroutines() {
	t := m.trace
	var byPath map[uint64]*goroutine
	for _, r := range m.Requests {
		if r.Now == nil || r.Now == NoStack || t.marks[r.ID] != nil {
			continue
		}
		if byPath == nil {
			byPath = t.ownerlessWaiters()
		}
		if g := byPath[r.Now.Path]; g != nil {
			put(t.room, &t.marks, r.ID, &mark{Mark: activity.Mark{ID: r.ID, Kind: activity.Request}, Interval: Interval{0, math.MaxInt64}, starter: g})
		}
	}
}

// ownerlessWaiters returns, by its stack's path, a goroutine that waited throughout the last run for no known request.
func (t *trace) ownerlessWaiters() map[uint64]*goroutine {
	byPath := map[uint64]*goroutine{}
	for _, g := range t.goroutines {
		if !t.waitedThroughout(g) || t.declaredOwner(g, t.Now) != nil {
			continue
		}
		if path := t.stack(g.segments[g.find(t.Now-1)].stack).Path; byPath[path] == nil || g.id < byPath[path].id {
			byPath[path] = g
		}
	}
	return byPath
}

// earlier lists the handlers that have waited throughout the end of the trace, and that
// none of the chosen requests accounts for. Those that may wait on purpose come last.
func (m *Model) earlier() []Earlier {
	placed := map[uint64]bool{}
	for _, r := range m.Requests {
		if r.Now != nil {
			placed[r.Now.Path] = true
		}
	}
	// A handler with an id is a request in flight, which the process can place if it is there.
	lost := m.source.Stacks == nil || slices.ContainsFunc(m.Requests, isUnplaced)
	t, waiting := m.trace, m.Census.waiting
	var found, onPurpose []Earlier
	for _, id := range slices.SortedFunc(maps.Keys(waiting), func(a, b gotrace.StackID) int { return cmp.Or(waiting[b]-waiting[a], cmp.Compare(a, b)) }) {
		at, state := t.stack(id), t.Stacks[id].Wait
		if !at.Has(frames.Handler) || at.Has(frames.OurRequest) && (!lost || placed[at.Path]) {
			continue
		}
		e := Earlier{Count: waiting[id], State: kindOfState[state], Stack: at.Frames, Place: at.Place}
		if at.WaitsForNews(state) || state == frames.Sleep {
			onPurpose = append(onPurpose, e)
			continue
		}
		found = append(found, e)
		if g := m.Census.tracedGroup(t, id, state); g != nil {
			g.Earlier += int64(e.Count)
		}
	}
	return append(found, onPurpose...)
}

// locateListed is all that a list needs after the first pass. It is cheap enough to poll: it
// asks the runtime for no trace, and seldom parses what there is.
func (m *Model) locateListed(ctx context.Context) (err error) {
	if m.mayInfer() {
		return m.listInferred(ctx)
	}
	listed, q := m.list(&m.catalog.slowest, false), &m.Query
	defer func() { m.Requests = listed }()
	m.Requests = inFlight(listed)
	// When so little has ended, the server may be stuck, and that is worth another reading of a file.
	quiet := q.AsksNow() && m.Total-m.InFlight < q.Limit
	traced, running := m.Info.Takes(gotrace.Provider), m.source.Running != nil
	if traced && !running && (quiet || len(m.Requests) > 0) {
		return m.readTrace(ctx, lastGeneration, false, event.ReadOptions{Polling: true})
	}
	m.locateByProcess()
	if traced && running && q.AsksNow() {
		m.Requests = nil
		var found traceListing
		found, err = recentListings.get(ctx, listingKey{session: m.Info.Start}, func() (traceListing, error) {
			err := m.readTrace(ctx, lastGeneration, false, event.ReadOptions{Polling: true})
			return traceListing{earlier: m.Census.Earlier}, err
		})
		m.Census.Earlier = found.earlier
	}
	return err
}

// listInferred is locateListed for a recording in which nobody declared any work. That takes all of its trace.
func (m *Model) listInferred(ctx context.Context) error {
	q := &m.Query
	find := func() (traceListing, error) {
		err := m.readTrace(ctx, lastGeneration, true, event.ReadOptions{Polling: true})
		return traceListing{m.Census.Earlier, m.list(&m.catalog.slowestInferred, true), m.Total, m.Streams, m.InFlight}, err
	}
	var found traceListing
	var err error
	if m.source.Running == nil {
		found, err = find()
	} else {
		key := listingKey{m.Info.Start, q.Range, q.Route, q.Limit}
		if q.Range.From != 0 && q.Range.To == 0 { // the last minute begins later at each poll
			key.span.From = int64(time.Since(time.Unix(0, q.Range.From)).Round(time.Second))
		}
		found, err = recentListings.get(ctx, key, find)
	}
	m.Census.Earlier, m.Requests = found.earlier, found.requests
	m.Total, m.Inferred, m.Streams, m.InFlight = found.total, found.total, found.streams, found.inFlight
	return err
}
