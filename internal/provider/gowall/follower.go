package gowall

import (
	"math"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

// Frames for time whose place the trace does not give.
const (
	notSampled = "[not sampled]"
	notTraced  = "[began before the trace]"
)

const (
	// idleAfter is how long a goroutine that has been seen to run must wait to count as idle again.
	idleAfter = int64(10 * time.Second)
	// Bounds on what a follower remembers. A path stands in for a route that is not known.
	maxRoutes   = 500
	maxStacks   = 50000
	maxRequests = 1 << 16
	// perGoroutine is the bytes of one, with its share of the map.
	perGoroutine = 128
)

// follower adds up where goroutines spend time, from the execution trace.
//
// The trace gives each wait with its stack, and how long each goroutine ran, but not
// where. So a generation's running time is shared out among its CPU samples.
type follower struct {
	memory     *memory.Account
	meter      memory.Meter        // of goroutines
	full       bool                // one did not fit
	requests   map[uint64]struct{} // that have begun and not ended
	parser     gotrace.Parser
	sites      []*site // by stack id
	goroutines map[uint64]*goroutine
	routes     map[string]*string
	number     uint64
	now        int64
	began      int64
	spent      map[spot]*total
	ran        map[*string]int64 // running time, by route
	sampled    map[spot]int64    // CPU samples
}

// goroutine is what one goroutine is doing.
type goroutine struct {
	state   gotrace.State
	stack   gotrace.StackID
	counted int64 // its time is counted up to here
	lastRan int64 // 0 if it has not run since the trace began
	hidden  bool  // it is diagpipe's or the runtime's
	created bool  // since the trace began
	waits   uint8 // how often it has begun a select or a receive, up to 2

	// The request that it serves, or that its creator served, and the route of that.
	request uint64
	route   *string
}

type spot struct {
	state gotrace.State
	stack gotrace.StackID
	route *string
	idle  bool
}

type total struct {
	time    int64
	stayers uint32 // the goroutines that were there as the generation ended
}

// entry is a sample that is ready to write.
type entry struct {
	sample
	stack  []uintptr
	labels []event.Label
}

// newFollower returns a follower that takes up to most bytes from budget. The caller closes its memory.
func newFollower(budget memory.Budget, most int64) *follower {
	account := memory.NewAccount(budget, most)
	return &follower{
		memory: account, meter: memory.Meter{Account: account}, parser: gotrace.Parser{Memory: account},
		goroutines: map[uint64]*goroutine{}, routes: map[string]*string{}, requests: map[uint64]struct{}{},
	}
}

func (f *follower) continuesWith(g *gotrace.Generation) bool {
	return g.Number == f.number+1 && len(f.parser.Stacks) < maxStacks
}

func (f *follower) add(g *gotrace.Generation) ([]entry, error) {
	f.number, f.began = g.Number, max(g.From, f.now)
	f.now = f.began
	f.spent, f.ran, f.sampled = map[spot]*total{}, map[*string]int64{}, map[spot]int64{}
	if err := f.parser.Parse(g, f.step); err != nil {
		return nil, err
	}
	if f.full {
		return nil, gotrace.ErrNoRoom
	}
	for _, l := range f.goroutines {
		if t := f.count(l); t != nil {
			t.stayers++
		}
	}
	f.shareOutRunning()
	entries := make([]entry, 0, len(f.spent))
	for at, t := range f.spent {
		if t.time > 0 {
			entries = append(entries, f.entry(at, t))
		}
	}
	return entries, nil
}

func (f *follower) site(id gotrace.StackID) *site {
	for len(f.sites) <= int(id) {
		f.sites = append(f.sites, nil)
	}
	if f.sites[id] != nil {
		return f.sites[id]
	}
	f.sites[id] = tracedSite(f.parser.Stacks[id])
	return f.sites[id]
}

func (f *follower) step(s *gotrace.Step) {
	f.now = max(f.now, s.Time)
	l := f.goroutines[s.G]
	switch {
	case s.G == 0:
	case l == nil && (s.Op == gotrace.Status || s.Op == gotrace.Create):
		f.meter.Used = (len(f.goroutines) + 1) * perGoroutine
		if f.full = f.full || !f.meter.Within(math.MaxInt); f.full {
			return
		}
		l = &goroutine{counted: f.began}
		if s.Op == gotrace.Create {
			l.counted, l.lastRan, l.created = f.now, f.now, true
			if creator := f.goroutines[s.By]; creator != nil {
				l.request, l.route = creator.request, creator.route // as a pprof label is inherited
			}
		}
		f.goroutines[s.G] = l
		f.enter(l, s)
	case l == nil:
	case s.Op == gotrace.Status && l.stack == 0 && l.state == gotrace.Waiting:
		f.enter(l, s)
	case s.Op == gotrace.Change:
		f.count(l)
		if f.enter(l, s); s.State == gotrace.Gone {
			delete(f.goroutines, s.G)
		}
	case s.Op == gotrace.Sample && l.state == gotrace.Running && s.Stack != 0 && !f.site(s.Stack).housekeeping:
		f.sampled[spot{state: gotrace.Running, stack: s.Stack, route: l.route}]++
	case s.Op == gotrace.Log:
		f.mark(l, s)
	}
}

func (f *follower) enter(l *goroutine, s *gotrace.Step) {
	if l.state = s.State; s.State == gotrace.Running {
		l.lastRan = f.now
	}
	if s.State == gotrace.Select || s.State == gotrace.Receive {
		l.waits = min(l.waits+1, 2)
	}
	// One that is woken, or helps the collector, is still where it was last seen.
	if s.Stack != 0 || s.State.Blocked() {
		l.stack = s.Stack
	}
	if s.Stack != 0 {
		l.hidden = f.site(s.Stack).housekeeping
	}
}

func (f *follower) mark(l *goroutine, s *gotrace.Step) {
	m, ok := activity.ParseMark(s.Category, s.Message)
	switch {
	case ok && m.End && m.ID == l.request:
		f.count(l)
		delete(f.requests, m.ID)
	case ok && m.End:
		delete(f.requests, m.ID)
	case ok && !m.End && m.Kind == activity.Request:
		_, route, _ := strings.Cut(m.Name, " ")
		if f.routes[route] == nil && len(f.routes) < maxRoutes {
			f.routes[route] = &route
		}
		f.count(l)
		if len(f.requests) < maxRequests {
			f.requests[m.ID] = struct{}{}
		}
		l.request, l.route = m.ID, f.routes[route]
	}
}

// count brings a goroutine's time up to now, and returns the total that it went to.
func (f *follower) count(l *goroutine) *total {
	d := f.now - l.counted
	l.counted = f.now
	if l.request != 0 {
		if _, open := f.requests[l.request]; !open {
			l.request, l.route = 0, nil // a goroutine may outlive the request that started it
		}
	}
	// The trace gives no stack for a switch to or from an iterator. The other side has the time.
	if l.hidden || l.state == gotrace.Coroutine && l.stack == 0 {
		return nil
	}
	if l.state == gotrace.Running {
		f.ran[l.route] += d
		return nil
	}
	at := spot{state: l.state, stack: l.stack, route: l.route}
	if l.state.Blocked() || l.state == gotrace.Syscall {
		at.idle = f.isIdle(l)
	}
	t := f.spent[at]
	if t == nil {
		t = &total{}
		f.spent[at] = t
	}
	t.time += d
	return t
}

// isIdle reports whether a goroutine that waits is only waiting for work.
func (f *follower) isIdle(l *goroutine) bool {
	switch f.site(l.stack).idleness {
	case frames.NeverIdle:
		return false
	case frames.AlwaysIdle:
		if l.state != gotrace.Syscall {
			return true
		}
	case frames.Looping:
		// One that began while we watched and has waited only once is more likely a task than a loop.
		if l.request == 0 && (!l.created || l.waits > 1) {
			return true
		}
	}
	return l.lastRan == 0 || f.now-l.lastRan > idleAfter
}

// shareOutRunning gives each route's running time to that route's samples.
func (f *follower) shareOutRunning() {
	samples := map[*string]int64{}
	for at, n := range f.sampled {
		samples[at.route] += n
	}
	for at, n := range f.sampled {
		f.spent[at] = &total{time: int64(float64(f.ran[at.route]) * float64(n) / float64(samples[at.route]))}
	}
	for route, d := range f.ran {
		if samples[route] == 0 {
			f.spent[spot{state: gotrace.Running, route: route}] = &total{time: d}
		}
	}
}

func (f *follower) entry(at spot, t *total) entry {
	e := entry{
		sample: sample{Weight: time.Duration(t.time), State: at.state.String(), Goroutines: max(t.stayers, 1), Idle: at.idle},
		stack:  f.site(at.stack).stack,
	}
	switch {
	case at.stack == 0 && at.state == gotrace.Running:
		e.stack = []uintptr{pipe.NamedPC(notSampled)}
	case at.stack == 0:
		e.stack = []uintptr{pipe.NamedPC(notTraced)}
	}
	if at.route != nil {
		e.labels = []event.Label{{Key: event.RouteLabel, Value: *at.route}}
	}
	return e
}
