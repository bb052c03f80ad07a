package waitgraph

import (
	"slices"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// graph has a node for each group of a look, under the group's index.
type graph struct {
	*event.WaitLook
	Options
	holders  [][]*event.Holder // of each object
	waiters  [][]int           // the groups that wait for each object and for nothing else
	next     [][]edge          // of each group
	previous [][]int
}

// edge leads to a group that is depended on. With no holder, it leads to the group that stands
// for all that wait in vain for one object.
type edge struct {
	to     int
	holder *event.Holder
}

// Crowd is how many senders make a full channel trouble. One or two may be generators, which wait to be asked.
const Crowd = 3

func newGraph(look *event.WaitLook, o Options) *graph {
	g := &graph{WaitLook: look, Options: o,
		holders: make([][]*event.Holder, len(look.Objects)), waiters: make([][]int, len(look.Objects)),
		next: make([][]edge, len(look.Groups)), previous: make([][]int, len(look.Groups))}
	for i := range look.Holders {
		h := &look.Holders[i]
		g.holders[h.Object] = append(g.holders[h.Object], h)
	}
	for i, group := range look.Groups {
		if len(group.On) == 1 && group.Kind != event.WaitSelect {
			g.waiters[group.On[0].Object] = append(g.waiters[group.On[0].Object], i)
		}
	}
	for i := range look.Groups {
		g.next[i] = g.dependencies(i)
		for _, e := range g.next[i] {
			g.previous[e.to] = append(g.previous[e.to], i)
		}
	}
	return g
}

// canMove reports whether something that a group waits for has lately served a waiter, or is a timer.
func (g *graph) canMove(group *event.Waiters) bool {
	return !group.Unwakeable && slices.ContainsFunc(group.On, func(w event.Wait) bool {
		return g.Objects[w.Object].Quiet < max(g.MinWait, 1) || g.Objects[w.Object].Kind == event.ObjectTimer
	})
}

func (g *graph) dependencies(i int) (edges []edge) {
	group := &g.Groups[i]
	if g.canMove(group) {
		return nil
	}
	for _, w := range group.On {
		before := len(edges)
		for _, h := range g.holders[w.Object] {
			switch {
			case h.Group < 0:
			case w.Kind.IsLock() || g.isHeldUp(&g.Groups[h.Group], group):
				edges = append(edges, edge{h.Group, h})
			case w.Kind != event.WaitGroup: // any one could end the wait, where a WaitGroup needs all
				return g.toRepresentative(i)
			}
		}
		if len(edges) == before {
			return g.toRepresentative(i)
		}
	}
	// Receivers that wait to send on the same channel are a cycle only if there is no other.
	isFellow := func(e edge) bool {
		return e.holder.Role == event.WouldReceive && slices.Contains(g.Groups[e.to].On, event.Wait{Object: e.holder.Object, Kind: event.WaitSend})
	}
	if others := slices.DeleteFunc(slices.Clone(edges), isFellow); len(others) > 0 {
		return others
	}
	return edges
}

func (g *graph) toRepresentative(i int) []edge {
	if group := &g.Groups[i]; group.Kind.IsLock() || group.Kind == event.WaitSend {
		for _, w := range group.On {
			if others := g.waiters[w.Object]; len(others) > 0 && others[0] != i {
				return []edge{{to: others[0]}}
			}
		}
	}
	return nil
}

// isHeldUp reports whether a peer, which would end a waiter's wait, is kept from doing so.
func (g *graph) isHeldUp(peer, waiter *event.Waiters) bool {
	switch {
	case peer.Kind == event.WaitNone || g.canMove(peer) || isForever(peer):
		return false
	case peer.Unwakeable, peer.Kind.IsLock(), peer.Kind == event.WaitSend, peer.Kind == event.WaitWrite, peer.Kind == event.WaitGroup:
		return true
	}
	// A peer that waits for news may have nothing to send. But it should have taken what is sent to it, or have finished.
	return waiter.Kind == event.WaitSend || waiter.Kind == event.WaitGroup
}

// isForever reports whether a group is in select {}, which is written to wait for ever.
func isForever(group *event.Waiters) bool {
	return group.Kind == event.WaitSelect && len(group.On) == 0 && !group.Rest
}

func isOnNilChannel(group *event.Waiters) bool {
	return (group.Kind == event.WaitSend || group.Kind == event.WaitReceive) && len(group.On) == 0 && !group.Rest
}

func (g *graph) isInTrouble(i int) bool {
	group := &g.Groups[i]
	switch isMain := slices.Contains(group.IDs, 1); {
	case group.Kind == event.WaitNone || g.Program.Housekeeping(group.Stack.Frames) && g.Program.Owner(group.Creator) != frames.User:
		return false
	case g.Overdue != nil && g.Overdue(group):
		return true
	case isForever(group), isMain && !group.Kind.IsLock() && group.Kind != event.WaitSend:
		return false // main may wait for ever in any way, to keep the program running
	case group.Unwakeable, isOnNilChannel(group):
		return true
	case group.For < g.MinWait || len(group.On) == 0 || g.canMove(group):
		return false
	case group.Kind == event.WaitSend:
		return g.sendsInVain(i)
	}
	return group.Kind.IsLock()
}

func (g *graph) sendsInVain(i int) bool {
	group := &g.Groups[i]
	object, senders := group.On[0].Object, 0
	for _, other := range g.waiters[object] {
		senders += g.Groups[other].Count
	}
	hasReceiver := slices.ContainsFunc(g.holders[object], func(h *event.Holder) bool { return h.Group >= 0 && !g.isHeldUp(&g.Groups[h.Group], group) })
	isWork := len(group.Activities) > 0 || group.Jobs > 0 || frames.TraitsOf(group.Stack.Frames).Has(frames.Handler)
	return !hasReceiver && (senders >= Crowd || isWork || g.cycleFrom(i) != nil)
}

// components returns the largest sets of groups that all depend on each other, by Kosaraju's method.
func (g *graph) components() (all [][]int) {
	seen := make([]bool, len(g.Groups))
	var order []int
	var visit func(int)
	visit = func(i int) {
		if !seen[i] {
			seen[i] = true
			for _, e := range g.next[i] {
				visit(e.to)
			}
			order = append(order, i)
		}
	}
	for i := range g.Groups {
		visit(i)
	}
	clear(seen)
	for _, i := range slices.Backward(order) {
		if !seen[i] {
			all = append(all, g.withDependents([]int{i}, seen))
		}
	}
	return all
}

// withDependents appends to some groups all that depend on them and were not seen, nearest first.
func (g *graph) withDependents(groups []int, seen []bool) []int {
	for _, i := range groups {
		seen[i] = true
	}
	for n := 0; n < len(groups); n++ {
		for _, i := range g.previous[groups[n]] {
			if !seen[i] {
				seen[i], groups = true, append(groups, i)
			}
		}
	}
	return groups
}

// cycleFrom returns the edges of the shortest way from a group back to itself, or nil. The last leads to it.
func (g *graph) cycleFrom(start int) (cycle []edge) {
	type step struct {
		edge
		from int // in steps
	}
	steps, seen := []step{{edge{to: start}, -1}}, map[int]bool{}
	for n := 0; n < len(steps); n++ {
		if n > 0 && steps[n].to == start {
			for ; n > 0; n = steps[n].from {
				cycle = append(cycle, steps[n].edge)
			}
			slices.Reverse(cycle)
			return cycle
		}
		for _, e := range g.next[steps[n].to] {
			if !seen[e.to] {
				seen[e.to], steps = true, append(steps, step{e, n})
			}
		}
	}
	return nil
}
