package model

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/analysis/trend"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/words"
)

// Census is the host's goroutines, in groups. diagpipe's own and the runtime's are left out.
//
// It has two kinds of evidence, and works with either alone. Counts by stack (counts.go) are
// cheap at any size, and show growth and routes. The execution trace tells one goroutine from
// another, and so shows who started each, and that one has not moved.
type Census struct {
	Groups []*Group // those that have a member at the end
	// Counts is how many times they were counted, over Span. Growth is the change of their total.
	Counts int
	Span   time.Duration
	Growth int64
	// Watched is the stretch at the end in which the trace saw every goroutine. It may be empty.
	Watched Interval
	// Glimpsed says that only the end of the trace was read.
	Glimpsed bool
	// Earlier has the handlers that wait since before the trace, and that no chosen request accounts for.
	Earlier []Earlier
	Labour  Labour

	stacks  *stackTable
	room    *room
	byKey   map[string]*Group
	times   []int64 // of the whole counts
	partial partialCount
	yielder *CPUPath

	// These are for one reading of the trace.
	reach    reach
	span     event.Range
	from     int64 // the generations that end after this are needed
	counting bool  // the trace stands in for counts
	whole    bool  // the last generation parsed without an error
	end      int64 // of that generation
	exits    []exits
	groupAt  map[gotrace.Position]*Group // by stack and state
	waiting  map[gotrace.StackID]int     // how many waited throughout, for no request on record
}

// Earlier counts handlers that wait at one place, and have no id because they
// began before anything recorded them.
type Earlier struct {
	Count int     `json:"count"`
	State Kind    `json:"state"`
	Stack []Frame `json:"stack"`

	Place Frame `json:"-"`
}

// reach is how much of the trace is parsed for the census, beside what the chosen requests need.
type reach uint8

const (
	windowsOnly reach = iota
	lastGeneration
	lastSecond
	wholeRange
)

// exits is the waits that ended at one stack.
type exits struct {
	state                    frames.State
	left, returned, lastLeft int64
}

// watch has the census follow a reading of the trace, which ends at about end.
func (c *Census) watch(t *trace, r reach, span event.Range, end int64) {
	c.forgetTrace()
	t.census, c.span, c.counting = c, span, len(c.times) == 0
	c.setReach(r, end)
}

func (c *Census) setReach(r reach, end int64) {
	span := c.span
	c.reach, c.from, c.Glimpsed = r, math.MaxInt64, r != wholeRange
	switch r {
	case lastSecond:
		c.from = max(end-int64(time.Second), span.From)
	case wholeRange:
		c.from = span.From
	}
}

// forgetTrace leaves only what the counts said.
func (c *Census) forgetTrace() {
	c.Labour = Labour{}
	for _, g := range c.byKey {
		g.Moves, g.Requests = Moves{}, nil
		if c.counting {
			g.seen = g.seen[:0]
		}
	}
	if c.counting {
		c.times = c.times[:0]
	}
	c.Watched, c.whole, c.exits, c.groupAt, c.waiting = Interval{}, false, nil, map[gotrace.Position]*Group{}, map[gotrace.StackID]int{}
}

func (c *Census) needs(g *gotrace.Generation) bool { return g.To >= c.from }

// needsLast is needs for the last generation of all, which may end before the events do.
func (c *Census) needsLast(g *gotrace.Generation) bool {
	return c.reach != windowsOnly && g.To >= c.span.From
}

func (c *Census) isOver(g *gotrace.Generation) bool { return c.span.To != 0 && g.From >= c.span.To }

// moved counts a goroutine's change of state.
func (c *Census) moved(g *tracked, was gotrace.Position) {
	if was.Stack != 0 && (was.State.Blocked() || was.State == frames.Syscall) {
		for len(c.exits) <= int(was.Stack) {
			c.exits = append(c.exits, exits{})
		}
		e := &c.exits[was.Stack]
		e.state, e.left, e.lastLeft = was.State, e.left+1, g.Since
		if g.Data.home == 0 && (was.State == frames.Receive || was.State == frames.Select || was.State == frames.Sleep) {
			g.Data.home = was.Stack
		}
	}
	if g.Data.home != 0 && g.Stack == g.Data.home && g.State.Blocked() {
		c.exits[g.Stack].returned++
	}
}

// tracedGroup is groupOf for a stack of the trace.
func (c *Census) tracedGroup(t *trace, id gotrace.StackID, state frames.State) *Group {
	key := gotrace.Position{State: state, Stack: id}
	g, ok := c.groupAt[key]
	if !ok && id != 0 {
		if state.Blocked() {
			state = t.Stacks[id].Wait // as a count would name it
		}
		g = c.groupOf(t.Stacks[id].Frames, state)
		c.groupAt[key] = g
	}
	return g
}

// each visits the goroutines that are alive, n at a time.
func (c *Census) each(t *trace, visit func(in *Group, g *tracked, n int64)) {
	for _, g := range t.Goroutines {
		if in := c.tracedGroup(t, g.Stack, g.State); in != nil {
			visit(in, g, 1)
		}
	}
	for id, n := range t.Untracked {
		g := &tracked{Position: gotrace.Position{State: t.Stacks[id].Wait, Stack: id, Since: t.From}}
		if in := c.tracedGroup(t, id, g.State); in != nil {
			visit(in, g, int64(n))
		}
	}
}

func (c *Census) afterGeneration(t *trace, g *gotrace.Generation, whole bool) {
	c.whole, c.end = whole, max(g.To, t.Now)
	if whole && c.reach == wholeRange && c.needs(g) {
		c.countTraced(t)
	}
}

func (c *Census) countTraced(t *trace) {
	if n := len(c.times); c.counting && (n == 0 || c.times[n-1] < c.end) && push(c.room, &c.times, c.end) {
		c.each(t, func(in *Group, _ *tracked, n int64) { c.count(in, c.end, n) })
	}
}

// take tells each group about its members, where the trace now stands.
func (c *Census) take(t *trace) {
	if !c.whole || c.end < c.span.From {
		return
	}
	c.countTraced(t)
	c.Watched = Interval{t.From, c.end}
	type start struct {
		group *Group
		stack gotrace.StackID
	}
	starts := map[start]int{}
	c.each(t, func(in *Group, g *tracked, n int64) {
		if g.Starter != 0 {
			starts[start{in, g.Starter}]++
		}
		if in.State == frames.Running {
			return
		}
		waited := time.Duration(c.end - g.Since)
		if in.Longest = max(in.Longest, waited); waited >= min(c.Watched.Length()/2, threshold.StuckAfter) {
			in.Unmoved += n
		}
		if h := g.Data.history; g.Since <= t.From && g.State.Blocked() && (h == nil || t.declaredOwner(h, t.Now) == nil) {
			c.waiting[g.Stack] += int(n)
		}
	})
	// The commonest comes last.
	for _, s := range slices.SortedFunc(maps.Keys(starts), func(a, b start) int { return cmp.Or(starts[a]-starts[b], cmp.Compare(b.stack, a.stack)) }) {
		s.group.StartedBy = words.FrameOf(c.stacks.program.Place(t.Stacks[s.stack].Frames))
	}
	for id, e := range c.exits {
		if e.left == 0 {
			continue
		}
		if in := c.tracedGroup(t, gotrace.StackID(id), e.state); in != nil {
			in.Left, in.Returned, in.LastLeft = in.Left+e.left, in.Returned+e.returned, max(in.LastLeft, e.lastLeft)
		}
	}
	c.placeStackless(t)
}

// placeStackless is for a trace of Go 1.22, which has no stack for a goroutine that never moves.
// Those that every count found in a wait, which the trace saw nobody leave, are such.
func (c *Census) placeStackless(t *trace) {
	var stackless int64
	for _, g := range t.Goroutines {
		if g.Stack == 0 && g.Since <= t.From && g.State.Blocked() {
			stackless++
		}
	}
	for _, g := range c.byKey {
		if c.counting || !g.State.Blocked() || g.Left > 0 || g.Longest >= c.Watched.Length() || len(g.seen) == 0 || len(g.seen) < len(c.times) {
			continue
		}
		if always := slices.MinFunc(g.seen, func(a, b trend.Point) int { return cmp.Compare(a.Value, b.Value) }).Value; always <= stackless {
			g.Unmoved, g.Longest = g.Unmoved+always, c.Watched.Length()
		}
	}
}

// finish lists the groups.
func (c *Census) finish() {
	if c.Counts = len(c.times); c.Counts == 0 {
		return
	}
	c.Span = time.Duration(c.times[c.Counts-1] - c.times[0])
	for _, key := range slices.Sorted(maps.Keys(c.byKey)) {
		g := c.byKey[key]
		sizes := g.sizesAt(c.times)
		c.Growth += sizes.Change()
		if sizes.Last() > 0 && c.room.take(len(sizes)*sizeOf[[2]int64]()) {
			g.Sizes, g.Unmoved = sizes, min(g.Unmoved, sizes.Last())
			g.sortRoutes()
			c.Groups = append(c.Groups, g)
		}
	}
}
