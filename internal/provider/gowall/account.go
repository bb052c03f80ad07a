package gowall

import (
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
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
	// Bounds on what an account remembers. A path stands in for a route that is not known.
	maxRoutes = 500
	maxStacks = 50000
)

// account adds up where goroutines spend time, from the execution trace.
//
// The trace gives each wait with its stack, and how long each goroutine ran, but not
// where. So a generation's running time is shared out among its CPU samples.
type account struct {
	parser  gotrace.Parser
	sites   []*site // by stack id
	lives   map[uint64]*life
	routes  map[string]*string
	number  uint64
	now     int64
	began   int64
	spent   map[spot]*total
	ran     map[*string]int64 // running time, by route
	sampled map[spot]int64    // CPU samples
}

// life is what one goroutine is doing.
type life struct {
	state   gotrace.State
	stack   gotrace.StackID
	counted int64 // its time is in the account up to here
	lastRan int64 // 0 if it has not run since the trace began
	hidden  bool  // it is diagpipe's or the runtime's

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

func newAccount() *account {
	return &account{lives: map[uint64]*life{}, routes: map[string]*string{}}
}

func (a *account) continuesWith(g *gotrace.Generation) bool {
	return g.Number == a.number+1 && len(a.parser.Stacks) < maxStacks
}

func (a *account) add(g *gotrace.Generation) ([]entry, error) {
	a.number, a.began = g.Number, max(g.From, a.now)
	a.now = a.began
	a.spent, a.ran, a.sampled = map[spot]*total{}, map[*string]int64{}, map[spot]int64{}
	if err := a.parser.Parse(g, a.step); err != nil {
		a.number = 0
		return nil, err
	}
	for _, l := range a.lives {
		if t := a.count(l); t != nil {
			t.stayers++
		}
	}
	a.shareOutRunning()
	entries := make([]entry, 0, len(a.spent))
	for at, t := range a.spent {
		if t.time > 0 {
			entries = append(entries, a.entry(at, t))
		}
	}
	return entries, nil
}

func (a *account) site(id gotrace.StackID) *site {
	for len(a.sites) <= int(id) {
		a.sites = append(a.sites, nil)
	}
	if a.sites[id] != nil {
		return a.sites[id]
	}
	stack := a.parser.Stacks[id]
	s := &site{stack: stack.PCs, state: stack.Wait.String()}
	for _, f := range stack.Frames {
		s.funcs = append(s.funcs, f.Func)
	}
	// The trace keeps 128 frames, less a few of its own, and does not say when it cut.
	whole := len(s.funcs) < pipe.MaxFrames-8
	if !whole {
		s.stack = append(slices.Clone(s.stack[:min(len(s.stack), pipe.MaxFrames-1)]), pipe.TruncatedPC)
	}
	if id != 0 {
		root := s.funcs[len(s.funcs)-1]
		s.ours = isOurs(stack.PCs) || whole && root != "runtime.main" && (strings.HasPrefix(root, "runtime.") || strings.HasPrefix(root, "runtime/trace."))
	}
	s.idleness = s.judge(whole)
	a.sites[id] = s
	return s
}

func (a *account) step(s *gotrace.Step) {
	a.now = max(a.now, s.Time)
	l := a.lives[s.G]
	switch {
	case s.G == 0:
	case l == nil && (s.Op == gotrace.Status || s.Op == gotrace.Create):
		l = &life{counted: a.began}
		if s.Op == gotrace.Create {
			l.counted, l.lastRan = a.now, a.now
			if creator := a.lives[s.By]; creator != nil {
				l.route = creator.route // as a pprof label is inherited
			}
		}
		a.lives[s.G] = l
		a.enter(l, s)
	case l == nil:
	case s.Op == gotrace.Status && l.stack == 0 && l.state == gotrace.Waiting:
		a.enter(l, s)
	case s.Op == gotrace.Change:
		a.count(l)
		if a.enter(l, s); s.State == gotrace.Gone {
			delete(a.lives, s.G)
		}
	case s.Op == gotrace.Sample && l.state == gotrace.Running && s.Stack != 0 && !a.site(s.Stack).ours:
		a.sampled[spot{state: gotrace.Running, stack: s.Stack, route: l.route}]++
	case s.Op == gotrace.Log:
		a.mark(l, s)
	}
}

func (a *account) enter(l *life, s *gotrace.Step) {
	if l.state = s.State; s.State == gotrace.Running {
		l.lastRan = a.now
	}
	// One that is woken, or helps the collector, is still where it was last seen.
	if s.Stack != 0 || s.State.Blocked() {
		l.stack, l.hidden = s.Stack, a.site(s.Stack).ours
	}
}

func (a *account) mark(l *life, s *gotrace.Step) {
	m, ok := activity.ParseMark(s.Category, s.Message)
	switch {
	case ok && m.End && m.ID == l.request:
		a.count(l)
		l.request, l.route = 0, nil
	case ok && !m.End && m.Kind == activity.Request:
		_, route, _ := strings.Cut(m.Name, " ")
		if a.routes[route] == nil && len(a.routes) < maxRoutes {
			a.routes[route] = &route
		}
		a.count(l)
		l.request, l.route = m.ID, a.routes[route]
	}
}

// count brings a goroutine's time up to now, and returns the total that it went to.
func (a *account) count(l *life) *total {
	d := a.now - l.counted
	l.counted = a.now
	if l.hidden {
		return nil
	}
	if l.state == gotrace.Running {
		a.ran[l.route] += d
		return nil
	}
	at := spot{state: l.state, stack: l.stack, route: l.route}
	if l.state.Blocked() || l.state == gotrace.Syscall {
		settled := l.lastRan == 0 || a.now-l.lastRan > idleAfter
		idleness := a.site(l.stack).idleness
		at.idle = idleness == alwaysIdle && l.state != gotrace.Syscall || idleness == maybeIdle && settled
	}
	t := a.spent[at]
	if t == nil {
		t = &total{}
		a.spent[at] = t
	}
	t.time += d
	return t
}

// shareOutRunning gives each route's running time to that route's samples.
func (a *account) shareOutRunning() {
	samples := map[*string]int64{}
	for at, n := range a.sampled {
		samples[at.route] += n
	}
	for at, n := range a.sampled {
		a.spent[at] = &total{time: int64(float64(a.ran[at.route]) * float64(n) / float64(samples[at.route]))}
	}
	for route, d := range a.ran {
		if samples[route] == 0 {
			a.spent[spot{state: gotrace.Running, route: route}] = &total{time: d}
		}
	}
}

func (a *account) entry(at spot, t *total) entry {
	e := entry{
		sample: sample{Weight: time.Duration(t.time), State: at.state.String(), Goroutines: max(t.stayers, 1), Idle: at.idle},
		stack:  a.site(at.stack).stack,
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
