package model

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// Openers is the code that opened descriptors in [Census.Watched]. The trace has the stack of each
// system call, but neither its arguments nor its result. So an open is known by the call that follows
// only a successful one, and a close is paired with an open of the same goroutine.
type Openers struct {
	// Sites has those that keep the most first.
	Sites []*OpenSite
	// FinalizedFiles and FinalizedSockets were closed by the collector, since the program had dropped them.
	FinalizedFiles, FinalizedSockets int64
}

// Way is how a line comes by a descriptor.
type Way uint8

// The ways, and what [OpenSite.Kept] counts for each.
const (
	// For these it is the opens that the same goroutine was not seen to close.
	OpensFile   Way = iota // or a pipe
	DialsTCP               // by itself, or through any goroutines that it starts
	DialsOther             // UDP, or a Unix socket
	TakesClient            // accepts a connection, or takes one over from net/http

	GetsResponse // over HTTP/1: the responses whose body is neither closed nor being read
	DialsHTTP    // the HTTP connections that it made, and that lie idle
	Queries      // through database/sql: the times that it was the last to use a pool that then had to connect
	HoldsPooled  // the connections that it has long had, by an integration's records or by the goroutines that watch their contexts
)

// OpenSite is one stack of the user's, and one way.
type OpenSite struct {
	Way         Way
	Stack       *Stack
	Count, Kept int64
	// Active is for how much of the time it was in use.
	Active time.Duration
	// Peers counts the connections from here that were seen, by their peer. One that another site may have made counts in part.
	Peers map[string]float64

	lastSpell int64
	peerTotal float64 // of Peers
}

// spell is the unit of [OpenSite.Active].
const spell = 500 * time.Millisecond

type siteKey struct {
	way  Way
	path uint64
}

// openerSearch follows one run of the trace.
type openerSearch struct {
	*trace
	found     Openers
	run       int64 // when it began
	sites     map[siteKey]*OpenSite
	states    map[uint64]*openerState // of the goroutines that have any
	outer     map[*Stack]*Stack       // see outsideClients
	sightings []peerSighting
	passed    int // how many of them are over
	dials     []dial
	lastQuery *OpenSite // nil after a statement that keeps no connection
}

type openerState struct {
	// origin is the user's stack that started the goroutine, by way of any others. It is set for a library's only.
	origin *Stack
	opened []openRun
	// previous is the stack of its last system call.
	previous *Stack
	// response is, on a connection's reader, the line that it last answered. reader is that reader, on the caller.
	response *OpenSite
	reader   uint64
}

// openRun is opens from one site, that a goroutine has yet to close.
type openRun struct {
	site  *OpenSite
	count int64
}

const maxOpenRuns = 8

func (o *openerSearch) state(id uint64) *openerState {
	s := o.states[id]
	if s == nil {
		s = &openerState{previous: NoStack}
		if o.room.take(openerStateSize) && !put(o.room, &o.states, id, s) {
			o.room.giveBack(openerStateSize)
		}
	}
	return s
}

var openerStateSize = sizeOf[openerState]() + maxOpenRuns*sizeOf[openRun]()

func (o *openerSearch) forget(id uint64) {
	if o.states[id] != nil {
		remove(o.room, o.states, id)
		o.room.giveBack(openerStateSize)
	}
}

// blame returns the user's stack that is behind what a goroutine does at a stack.
func (o *openerSearch) blame(id uint64, at *Stack) *Stack {
	if s := o.states[id]; s != nil && s.origin != nil && (at.Has(frames.Transport) || !at.IsUsersBeside(s.origin)) {
		return s.origin
	}
	if !at.Has(frames.UsesSQLPool | frames.HTTPClient) {
		return at
	}
	if o.outer[at] == nil && !put(o.room, &o.outer, at, o.stacks.outsideClients(at)) {
		return at
	}
	return o.outer[at]
}

// outsideClients returns a stack up to its call of database/sql or of an http.Client. Any of
// the user's code inside those is a driver, a dialer or a RoundTripper, which all calls share.
func (t *stackTable) outsideClients(s *Stack) *Stack {
	i := slices.IndexFunc(s.recorded, func(f event.Frame) bool { return frames.Is(f.Func, frames.UsesSQLPool|frames.HTTPClient) })
	if i < 0 || !slices.ContainsFunc(s.Frames[:i], func(f Frame) bool { return f.User }) {
		return s
	}
	outer := t.describe(s.recorded[i:])
	if !outer.Place.User {
		return s
	}
	outer.traits = s.traits
	return outer
}

// site returns one that is in no list if there is no room.
func (o *openerSearch) site(way Way, at *Stack) *OpenSite {
	key := siteKey{way, at.Path}
	s := o.sites[key]
	if s == nil {
		if s = (&OpenSite{Way: way, Stack: at}); o.room.take(sizeOf[OpenSite]()) {
			put(o.room, &o.sites, key, s)
		}
	}
	return s
}

func (o *openerSearch) use(way Way, at *Stack) *OpenSite {
	s := o.site(way, at)
	if s.Count++; o.Now/int64(spell) != s.lastSpell {
		s.Active, s.lastSpell = s.Active+spell, o.Now/int64(spell)
	}
	return s
}

func (o *openerSearch) step(g *tracked, was gotrace.Position, s *gotrace.Step) {
	if o.run != o.From {
		for id := range o.states {
			o.forget(id)
		}
		discard(o.room, &o.dials)
		*o = openerSearch{trace: o.trace, run: o.From, sightings: o.sightings}
	}
	switch {
	case s.Op == gotrace.Create:
		o.started(g, s)
	case s.Op != gotrace.Change:
	case s.State == frames.Gone:
		o.forget(g.ID)
	case s.State == frames.Syscall:
		o.systemCall(g.ID, o.stack(s.Stack))
	case s.By != 0 && was.State == frames.Select:
		o.handOver(s.By, o.stack(s.ByStack), g.ID, o.stack(was.Stack))
		o.handOver(g.ID, o.stack(was.Stack), s.By, o.stack(s.ByStack))
	case s.State == frames.Sync && o.stack(s.Stack).Has(frames.Hijacks): // it waits for the server's reader to stop
		o.open(g.ID, TakesClient, o.stack(s.Stack))
	}
}

func (o *openerSearch) started(g *tracked, s *gotrace.Step) {
	from := o.blame(s.By, o.stack(s.ByStack))
	startsServer := from.Has(frames.AwaitsTraffic) && !from.Has(frames.Handler)
	if entry := o.stack(s.Stack); from.Place.User && !startsServer && !entry.IsUsersBeside(from) {
		o.state(g.ID).origin = from
	}
}

// handOver notes a response that passes from a connection's reader to its caller, whichever of them
// waited. The caller is the one to blame for its body: another call may have made the connection.
func (o *openerSearch) handOver(reader uint64, reading *Stack, caller uint64, calling *Stack) {
	if reading.Has(frames.ReadsResponses) && calling.Has(frames.AwaitsResponse) {
		o.state(reader).response, o.state(caller).reader = o.use(GetsResponse, o.blame(caller, calling)), reader
	}
}

func (o *openerSearch) systemCall(id uint64, at *Stack) {
	const telling = frames.OpensFile | frames.RawDescriptor | frames.Dials | frames.Accepts | frames.ClosesFile | frames.ClosesSocket | frames.UsesSQLPool
	previous := NoStack
	if s := o.states[id]; s != nil || at.Has(telling) {
		s = o.state(id)
		previous, s.previous = s.previous, at
	}
	if !at.Has(telling) || at.Has(frames.StartsProcess) || at.housekeeping && !at.Has(frames.Finalizes) {
		return
	}
	if at.Has(frames.UsesSQLPool) {
		o.query(id, at, previous)
	}
	raw := at.Has(frames.RawDescriptor) && frames.Is(at.Called, frames.RawDescriptor)
	switch {
	case at.Has(frames.ClosesFile|frames.ClosesSocket) && at.Has(frames.Finalizes):
		if at.Has(frames.ClosesFile) {
			o.found.FinalizedFiles++
		} else {
			o.found.FinalizedSockets++
		}
	case at.Has(frames.ClosesFile | frames.ClosesSocket):
		if !at.Has(frames.ListsDirectory | frames.Dials) { // the opens of these are not counted
			o.close(id, at)
		}
	case raw && at.Has(frames.RawClose):
		o.close(id, at)
	case raw, at.Has(frames.OpensFile) && !previous.Has(frames.OpensFile):
		o.open(id, OpensFile, at)
	case at.Has(frames.Dials) && at.Has(frames.Connected):
		o.open(id, DialsTCP, at)
	case at.Has(frames.DialsTCP) && at.Has(frames.Connects):
		o.dialed(o.site(DialsTCP, o.blame(id, at)))
	case at.Has(frames.Dials) && at.Has(frames.Connects):
		o.open(id, DialsOther, at)
	case at.Has(frames.Accepts) && at.Has(frames.Connected) && frames.Is(at.Called, frames.Accepts):
		o.open(id, TakesClient, at)
	}
}

func (o *openerSearch) open(id uint64, way Way, at *Stack) *OpenSite {
	site, s := o.use(way, o.blame(id, at)), o.state(id)
	site.Kept++
	if n := len(s.opened); n > 0 && s.opened[n-1].site == site {
		s.opened[n-1].count++
	} else {
		s.opened = append(slices.Delete(s.opened, 0, max(n+1-maxOpenRuns, 0)), openRun{site, 1})
	}
	return site
}

// close pairs a close with the goroutine's open that is nearest to it in the code, and then in time.
func (o *openerSearch) close(id uint64, at *Stack) {
	s, best, nearest := o.state(id), -1, 0
	for i, run := range s.opened {
		if (run.site.Way == OpensFile) == at.Has(frames.ClosesSocket) {
			continue
		}
		nearness := 0
		if opening := run.site.Stack; opening.Place == at.Place {
			nearness = 3
		} else if opening.Place.Func == at.Place.Func {
			nearness = 2
		} else if _, ok := opening.FrameIn(at.Place.Func); ok {
			nearness = 1
		}
		if nearness >= nearest {
			best, nearest = i, nearness
		}
	}
	if best < 0 {
		o.closeForAnother(at)
		return
	}
	run := &s.opened[best]
	if run.site.Kept, run.count = run.site.Kept-1, run.count-1; run.count == 0 {
		s.opened = slices.Delete(s.opened, best, best+1)
	}
}

// closeForAnother pairs a close in a function literal, on a goroutine of its own, with an open in the function around it.
func (o *openerSearch) closeForAnother(at *Stack) {
	if !strings.Contains(at.Place.Func, ".func") || at.Has(frames.ClosesSocket) {
		return
	}
	var most *OpenSite
	for _, s := range o.sites {
		inside := s.Way == OpensFile && strings.HasPrefix(at.Place.Func, s.Stack.Place.Func+".")
		if inside && s.Kept > 0 && (most == nil || cmp.Or(cmp.Compare(s.Kept, most.Kept), cmp.Compare(s.Stack.Path, most.Stack.Path)) > 0) {
			most = s
		}
	}
	if most != nil {
		most.Kept--
	}
}

// query follows database/sql's pool, which takes a connection back with no trace. But it connects only
// when it has none idle, so a line that keeps its connections is usually the last user before that.
func (o *openerSearch) query(id uint64, at, previous *Stack) {
	switch {
	case at.Has(frames.TakesSQLConnection):
		if !at.Has(frames.TestsSQLConnection) && (!previous.Has(frames.TakesSQLConnection) || previous.Has(frames.TestsSQLConnection)) && o.lastQuery != nil {
			o.lastQuery.Kept++
		}
	case at.Has(frames.ReturnsSQLConnection):
		o.lastQuery = nil
	case previous != at:
		o.lastQuery = o.use(Queries, o.blame(id, at))
	default:
		o.lastQuery = o.site(Queries, o.blame(id, at))
	}
}

// take looks at the goroutines that are left, and tells the census which line is behind each group of a library's.
func (o *openerSearch) take(c *Census) {
	o.findPeers()
	beingRead := map[uint64]bool{}
	for id, s := range o.states {
		if g := o.Goroutines[id]; g != nil && s.reader != 0 && o.stack(g.Stack).Has(frames.HTTPCall) {
			beingRead[s.reader] = true
		}
	}
	type originOf struct {
		group *Group
		path  uint64
	}
	origins, most := map[originOf]int{}, map[*Group]int{}
	for _, id := range slices.Sorted(maps.Keys(o.states)) {
		s, g := o.states[id], o.Goroutines[id]
		if g == nil {
			continue
		}
		at, origin := o.stack(g.Stack), s.origin
		switch long := o.Now-g.Since >= int64(event.QuietAfter); {
		case at.Has(frames.ReadsResponses) && g.State == frames.Select && s.response != nil:
			if origin = s.response.Stack; long && !beingRead[id] {
				s.response.Kept++
				o.sharePeers(s.origin, s.response)
			}
		case at.Has(frames.Transport) && g.State == frames.Network && origin != nil && origin.Has(frames.HTTPCall) && long && (s.response != nil || !at.Has(frames.ReadsResponses)):
			site := o.use(DialsHTTP, origin)
			site.Kept++
			o.sharePeers(origin, site)
		case at.Has(frames.WatchesRows|frames.WatchesTransaction) && origin != nil && long:
			o.use(HoldsPooled, origin).Kept++
		}
		if group := c.tracedGroup(o.trace, g.Stack, g.State); group != nil && origin != nil {
			key := originOf{group, origin.Path}
			if origins[key]++; origins[key] > most[group] {
				most[group], group.Origin = origins[key], origin
			}
		}
	}
	o.found.Sites = slices.Collect(maps.Values(o.sites))
}

// finishOpeners adds the connections that integrations say are held, and puts the sites in order.
func (m *Model) finishOpeners() {
	d := &m.Descriptors
	if m.trace != nil && m.trace.openers != nil && m.Census.Watched.Length() > 0 {
		d.Openers = m.trace.openers.found
	}
	held := map[uint64]*OpenSite{}
	for _, call := range m.catalog.sortedOpenCalls() {
		if call.Work.Kind != event.PoolHold || call.At-call.Start < int64(event.QuietAfter) || m.catalog.flights[call.Request] != nil {
			continue
		}
		at := m.stacks.ofRecord(call.Stack)
		if held[at.Path] == nil {
			if site := allocate(m.room, OpenSite{Way: HoldsPooled, Stack: at}, 0); site == nil || !put(m.room, &held, at.Path, site) || !push(m.room, &d.Sites, site) {
				break
			}
		}
		held[at.Path].Count++
		held[at.Path].Kept++
	}
	slices.SortFunc(d.Sites, func(a, b *OpenSite) int {
		return cmp.Or(cmp.Compare(b.Kept, a.Kept), cmp.Compare(b.Count, a.Count), cmp.Compare(a.Way, b.Way), cmp.Compare(a.Stack.Path, b.Stack.Path))
	})
}
