package gowall

import (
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
)

// follower adds up where goroutines spend time, from the execution trace.
//
// The trace gives each wait with its stack, and how long each goroutine ran, but not
// where. So a generation's running time is shared out among its CPU samples.
type follower struct {
	gotrace.Tracker[timekeeping]
	program  frames.Program
	memory   *memory.Account
	requests map[uint64]struct{} // that have begun and not ended
	sites    []*site             // by stack id
	routes   map[string]*string
	spent    map[spot]*total
	ran      map[*string]int64 // running time, by route
	sampled  map[spot]int64    // CPU samples
}

type goroutine = gotrace.Goroutine[timekeeping]

// timekeeping is what a follower adds to a goroutine's position.
type timekeeping struct {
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
	frames []event.Frame // the same, named
	labels []event.Label
}

// newFollower returns a follower that takes up to most bytes from budget. The caller closes its memory.
func newFollower(budget memory.Budget, most int64) *follower {
	f := &follower{program: frames.Here(), memory: memory.NewAccount(budget, most), routes: map[string]*string{}, requests: map[uint64]struct{}{}}
	f.Memory, f.Visit = f.memory, f.visit
	return f
}

func (f *follower) continuesWith(g *gotrace.Generation) bool {
	return f.Continues(g) && len(f.Stacks) < maxStacks
}

func (f *follower) add(g *gotrace.Generation) ([]entry, error) {
	f.spent, f.ran, f.sampled = map[spot]*total{}, map[*string]int64{}, map[spot]int64{}
	if err := f.Follow(g); err != nil {
		return nil, err
	}
	for _, g := range f.Goroutines {
		if t := f.count(&g.Data, g.Position); t != nil {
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
	f.sites[id] = tracedSite(f.program, f.Stacks[id])
	return f.sites[id]
}

func (f *follower) visit(g *goroutine, was gotrace.Position, s *gotrace.Step) {
	switch s.Op {
	case gotrace.Create:
		g.Data = timekeeping{counted: f.Now, lastRan: f.Now, created: true}
		if creator := f.Goroutines[s.By]; creator != nil {
			g.Data.request, g.Data.route = creator.Data.request, creator.Data.route // as a pprof label is inherited
		}
		f.enter(g)
	case gotrace.Status:
		g.Data.counted = max(g.Data.counted, g.Since)
		f.enter(g)
	case gotrace.Change:
		f.count(&g.Data, was)
		f.enter(g)
	case gotrace.Sample:
		if g.State == gotrace.Running && s.Stack != 0 && !f.site(s.Stack).housekeeping {
			f.sampled[spot{state: gotrace.Running, stack: s.Stack, route: g.Data.route}]++
		}
	case gotrace.Log:
		f.mark(g, s)
	}
}

// enter notes what a goroutine's new position says of it.
func (f *follower) enter(g *goroutine) {
	switch g.State {
	case gotrace.Running:
		g.Data.lastRan = f.Now
	case gotrace.Select, gotrace.Receive:
		g.Data.waits = min(g.Data.waits+1, 2)
	}
	if g.Stack != 0 {
		g.Data.hidden = f.site(g.Stack).housekeeping
	}
}

func (f *follower) mark(g *goroutine, s *gotrace.Step) {
	m, ok := activity.ParseMark(s.Category, s.Message)
	switch {
	case ok && m.End && m.ID == g.Data.request:
		f.count(&g.Data, g.Position)
		delete(f.requests, m.ID)
	case ok && m.End:
		delete(f.requests, m.ID)
	case ok && m.Kind == activity.Request:
		if m.Route != "" && f.routes[m.Route] == nil && len(f.routes) < maxRoutes {
			f.routes[m.Route] = new(m.Route)
		}
		f.count(&g.Data, g.Position)
		if len(f.requests) < maxRequests {
			f.requests[m.ID] = struct{}{}
		}
		g.Data.request, g.Data.route = m.ID, f.routes[m.Route]
	}
}

// count gives a goroutine's time up to now to a position, and returns the total that it went to.
func (f *follower) count(l *timekeeping, p gotrace.Position) *total {
	d := f.Now - l.counted
	l.counted = f.Now
	if l.request != 0 {
		if _, open := f.requests[l.request]; !open {
			l.request, l.route = 0, nil // a goroutine may outlive the request that started it
		}
	}
	// The trace gives no stack for a switch to or from an iterator. The other side has the time.
	if l.hidden || p.State == gotrace.Coroutine && p.Stack == 0 {
		return nil
	}
	if p.State == gotrace.Running {
		f.ran[l.route] += d
		return nil
	}
	at := spot{state: p.State, stack: p.Stack, route: l.route}
	if p.State.Blocked() || p.State == gotrace.Syscall {
		at.idle = f.isIdle(l, p)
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
func (f *follower) isIdle(l *timekeeping, p gotrace.Position) bool {
	switch f.site(p.Stack).idleness {
	case frames.NeverIdle:
		return false
	case frames.AlwaysIdle:
		if p.State != gotrace.Syscall {
			return true
		}
	case frames.Looping:
		// One that began while we watched and has waited only once is more likely a task than a loop.
		if l.request == 0 && (!l.created || l.waits > 1) {
			return true
		}
	}
	return l.lastRan == 0 || f.Now-l.lastRan > idleAfter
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
		frames: f.site(at.stack).frames,
	}
	switch {
	case at.stack == 0 && at.state == gotrace.Running:
		e.stack, e.frames = []uintptr{pipe.NamedPC(notSampled)}, []event.Frame{{Func: notSampled}}
	case at.stack == 0:
		e.stack, e.frames = []uintptr{pipe.NamedPC(notTraced)}, []event.Frame{{Func: notTraced}}
	}
	if at.route != nil {
		e.labels = []event.Label{{Key: event.RouteLabel, Value: *at.route}}
	}
	return e
}
