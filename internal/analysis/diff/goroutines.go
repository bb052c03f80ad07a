package diff

import (
	"cmp"
	"maps"
	"slices"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/words"
)

// census is where a recording's goroutines were at its end.
type census struct {
	counts map[int64]counted       // by the provider's site
	byID   map[uint64]*event.Stack // only a dump has it
}

type counted struct {
	stack *event.Stack
	count int64
}

func (c *census) add(r *event.Record) {
	if r.Stack == nil || len(r.Stack.Frames) == 0 {
		return
	}
	if r.Schema.Measure == event.MeasureGoroutines {
		c.counts[r.IntField("site", event.KindUint64)] = counted{r.Stack, max(r.Weight(), 0)}
	}
	for _, id := range r.Members() {
		c.byID[id] = r.Stack
	}
}

// GoroutineChanges is how the goroutines of two recordings differ. The runtime's own are left out.
type GoroutineChanges struct {
	Before int64 `json:"before"`
	After  int64 `json:"after"`
	// Followed says that both have ids, and seem to be of one process, so that Unmoved is known.
	Followed   bool              `json:"followed"`
	Groups     []GoroutineChange `json:"groups"`
	MoreGroups int               `json:"moreGroups,omitempty"`
}

// GoroutineChange is the goroutines in one state at one line.
type GoroutineChange struct {
	At     words.Frame `json:"at"`
	State  string      `json:"state"`
	Before int64       `json:"before"`
	After  int64       `json:"after"`
	// Unmoved is how many had the same id and the same stack in both. One that left and came back looks the same.
	Unmoved int64 `json:"unmoved"`
	// Grew says that they grew by enough to matter, and Stuck that some are unmoved in a kind of wait that should end.
	Grew  bool `json:"grew"`
	Stuck bool `json:"stuck"`

	shouldEnd bool
}

func compareGoroutines(a, b *Recording, rows int) *GoroutineChanges {
	type key struct {
		at    event.Frame
		state frames.State
	}
	program := frames.For(b.Process)
	groups, byStack := map[key]*GoroutineChange{}, map[*event.Stack]*GoroutineChange{}
	groupOf := func(stack *event.Stack) *GoroutineChange {
		if g, known := byStack[stack]; known || program.Housekeeping(stack.Frames) {
			return cmp.Or(g, new(GoroutineChange))
		}
		k := key{program.Place(stack.Frames), frames.StateOf(stack.Frames)}
		if program.Site(stack.Frames).Index < 0 || k.state == frames.Running {
			k.at = entryOf(program, stack.Frames)
		}
		if groups[k] == nil {
			groups[k] = &GoroutineChange{At: words.FrameOf(k.at), State: k.state.String()}
		}
		byStack[stack], groups[k].shouldEnd = groups[k], groups[k].shouldEnd || model.ShouldEnd(program, stack.Frames)
		return groups[k]
	}
	for _, c := range a.census.counts {
		groupOf(c.stack).Before += c.count
	}
	for _, c := range b.census.counts {
		groupOf(c.stack).After += c.count
	}
	changes := &GoroutineChanges{Followed: isOneProcess(a.census.byID, b.census.byID)}
	unmoved := map[*event.Stack]int64{}
	for id, after := range b.census.byID {
		if before := a.census.byID[id]; changes.Followed && before != nil && isSameWait(before.Frames, after.Frames) {
			unmoved[after]++
		}
	}
	for stack, n := range unmoved {
		g := groupOf(stack)
		g.Unmoved, g.Stuck = g.Unmoved+n, g.Stuck || model.ShouldEnd(program, stack.Frames)
	}
	var all []GoroutineChange
	for g := range maps.Values(groups) {
		growth := g.After - g.Before
		// A leak that is old grows by a small share of itself.
		piles := g.shouldEnd || g.Unmoved == g.Before
		g.Grew = growth >= threshold.GoroutineGrowth && (piles || float64(growth) >= threshold.ChangeShare*float64(g.After))
		changes.Before, changes.After, all = changes.Before+g.Before, changes.After+g.After, append(all, *g)
	}
	slices.SortFunc(all, func(x, y GoroutineChange) int {
		return cmp.Or(model.CompareBools(y.Grew, x.Grew), model.CompareBools(y.Stuck, x.Stuck), cmp.Compare(y.After-y.Before, x.After-x.Before),
			cmp.Compare(y.After, x.After), cmp.Compare(x.At.Func, y.At.Func), cmp.Compare(x.At.Line, y.At.Line), cmp.Compare(x.State, y.State))
	})
	changes.Groups, changes.MoreGroups = firstOf(all, rows)
	return changes
}

// isSameWait leaves out the runtime's frames, which SIGQUIT prints and debug=2 does not.
func isSameWait(a, b []event.Frame) bool {
	shown := func(stack []event.Frame) []event.Frame {
		return slices.DeleteFunc(slices.Clone(stack), func(f event.Frame) bool { return frames.IsRuntime(f.Func) })
	}
	return slices.Equal(a, b) || frames.StateOf(a) == frames.StateOf(b) && slices.Equal(shown(a), shown(b))
}

// isOneProcess reports whether the goroutines that have one id in both also began in one function. Go never uses an id twice.
func isOneProcess(a, b map[uint64]*event.Stack) bool {
	var program frames.Program
	common := 0
	for id, after := range b {
		// One that ran on another thread is given as only its creator.
		if before := a[id]; before != nil && len(before.Frames) > 1 && len(after.Frames) > 1 {
			if common++; entryOf(program, before.Frames).Func != entryOf(program, after.Frames).Func && id != 1 {
				return false
			}
		}
	}
	return common > 0
}
