package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/analysis/trend"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/words"
)

// Group is the goroutines that are in one state, at one stack of the user's code.
type Group struct {
	Stack *Stack // of the first member seen
	State frames.State
	// At is the line that stands for them, and Entry the function that they were started on.
	At, Entry Frame
	// Sizes has their number at each count.
	Sizes trend.Series
	// Routes are those of the requests that they serve or that started them, commonest first.
	Routes []RouteCount
	// Requests are the chosen requests in flight that are here, oldest first.
	Requests []*Request
	Moves

	seen   trend.Series     // Sizes, but for the counts that found none
	routes map[string]int64 // at the last count
}

// Moves is what the execution trace shows of a group.
type Moves struct {
	// Left counts the waits here that ended, and LastLeft is when the last did. Returned is
	// how many of those goroutines came back, as a loop does.
	Left, Returned, LastLeft int64
	// Unmoved is how many did not move for half of the time watched, or for [threshold.StuckAfter].
	Unmoved int64
	// Longest is the longest that any of them has been seen to wait.
	Longest time.Duration
	// Earlier is how many wait here since before the trace, for no request on record.
	Earlier int64
	// StartedBy is the commonest go statement, or zero if none was seen.
	StartedBy Frame
	// Origin is, for a library's goroutines, the user's stack that most are there for. It may be nil.
	Origin *Stack
}

// RouteCount is the part of a group that one route is behind.
type RouteCount struct {
	Route string `json:"route"`
	Count int64  `json:"count"`
}

// Count returns how many there are at the end.
func (g *Group) Count() int64 { return g.Sizes.Last() }

// Serving reports whether each is the handler of a request.
func (g *Group) Serving() bool { return g.Stack.Has(frames.Handler) }

// RouteNames returns the routes behind the group, the commonest first.
func (g *Group) RouteNames() (names []string) {
	for _, r := range g.Routes {
		names = append(names, r.Route)
	}
	return names
}

// ShouldEnd reports whether the group's kind of wait is one that a healthy program keeps short.
func (g *Group) ShouldEnd() bool {
	inner := g.Stack.recorded // what the user's code called
	if i := g.Stack.program.Site(inner).Index; i >= 0 {
		inner = inner[:i]
	}
	switch {
	case !g.Serving() && frames.TraitsOf(inner).Has(frames.AwaitsTraffic):
		return false // even in a mutex, as when several goroutines accept on one listener
	case g.State == frames.Mutex:
		return true
	case g.Serving():
		return g.State != frames.Running && !g.Stack.WaitsForNews(g.State)
	}
	// A receiver may only be idle. A sender has something that nobody takes.
	return g.State == frames.Send && g.Left == 0
}

// ShouldEnd is [Group.ShouldEnd] for the goroutines at a stack that a count gave.
func ShouldEnd(p frames.Program, stack []event.Frame) bool {
	stacks := stackTable{program: p, room: newRoom(nil)}
	return (&Group{Stack: stacks.describe(stack), State: frames.StateOf(stack)}).ShouldEnd()
}

// keyFrames is how many of the user's frames tell groups apart. Recursion would otherwise make one for each depth.
const keyFrames = 6

// groupOf returns the group of goroutines in a state at a stack. It returns nil for
// diagpipe's and the runtime's own, and when there is no room.
func (c *Census) groupOf(stack []event.Frame, state frames.State) *Group {
	program := c.stacks.program
	if len(stack) == 0 || program.Housekeeping(stack) {
		return nil
	}
	if state == frames.Runnable || state == frames.GC {
		state = frames.Running
	}
	key := groupKey(program, stack, state)
	if c.byKey[key] != nil {
		return c.byKey[key]
	}
	g := allocate(c.room, Group{Stack: c.stacks.describe(stack), State: state}, len(key))
	if g == nil || g.Stack == NoStack || !put(c.room, &c.byKey, key, g) {
		return nil
	}
	g.At, g.Entry = g.Stack.Place, words.FrameOf(entryOf(program, stack))
	if state == frames.Mutex && g.Stack.LockCaller.User {
		g.At = g.Stack.LockCaller
	} else if state != frames.Mutex && program.Site(stack).Index < 0 {
		g.At = g.Entry
	}
	g.At.User = false
	return g
}

// groupKey is the same for the same wait whether a count or the trace saw it, though
// they keep different frames of the runtime's.
func groupKey(p frames.Program, stack []event.Frame, state frames.State) string {
	if state == frames.Running { // they are at another line each time
		return "running " + entryOf(p, stack).Func
	}
	places := p.UserFrames(stack)
	if len(places) == 0 {
		places = []event.Frame{stack[max(frames.Caller(stack), 0)], entryOf(p, stack)}
	}
	var key strings.Builder
	key.WriteString(state.String())
	for _, f := range places[:min(len(places), keyFrames)] {
		fmt.Fprintf(&key, " %s:%d", f.Func, f.Line)
	}
	if state == frames.Mutex { // one call of a library may wait for several of its locks
		key.WriteString(" " + frames.LockCaller(stack).Func)
	}
	return key.String()
}

// entryOf returns the user's outermost frame, or else the outermost that is not the runtime's.
func entryOf(p frames.Program, stack []event.Frame) event.Frame {
	if user := p.UserFrames(stack); len(user) > 0 {
		return user[len(user)-1]
	}
	i := len(stack) - 1
	for i > 0 && frames.IsRuntime(stack[i].Func) {
		i--
	}
	return stack[i]
}

// count adds n goroutines to a group's size at a time, which is never before the last.
func (c *Census) count(g *Group, at, n int64) {
	if last := len(g.seen) - 1; last >= 0 && g.seen[last].At == at {
		g.seen[last].Value += n
	} else {
		push(c.room, (*[]trend.Point)(&g.seen), trend.Point{At: at, Value: n})
	}
}

// sizesAt returns the group's size at each of the times of the counts.
func (g *Group) sizesAt(times []int64) trend.Series {
	all, found := make(trend.Series, len(times)), g.seen
	for i, at := range times {
		if all[i].At = at; len(found) > 0 && found[0].At == at {
			all[i], found = found[0], found[1:]
		}
	}
	return all
}

func (g *Group) sortRoutes() {
	for route, count := range g.routes {
		g.Routes = append(g.Routes, RouteCount{route, count})
	}
	slices.SortFunc(g.Routes, func(a, b RouteCount) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Route, b.Route)) })
}

// mayBeFaulty reports whether the execution trace could show the group to be stuck or leaking.
func (g *Group) mayBeFaulty(sizes trend.Series) bool {
	lately := sizes[len(sizes)-1:]
	for i := len(sizes) - 1; i >= 0 && lately.Span() < min(threshold.Of(threshold.LateShare, sizes.Span()), threshold.StuckAfter/2); i-- {
		lately = sizes[i:]
	}
	always := !slices.ContainsFunc(lately, func(p trend.Point) bool { return p.Value == 0 })
	suspect := len(g.routes) > 0 && g.State == frames.Receive || g.ShouldEnd()
	return always && suspect || sizes.Grows(threshold.GoroutineGrowth)
}
