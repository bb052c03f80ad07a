package waitgraph

import (
	"fmt"
	"slices"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// rootOf makes a root of a component, if it is one and somebody is in trouble because of it.
func (g *graph) rootOf(members []int) (root Root, ok bool) {
	first := members[0]
	if len(members) == 1 && len(g.next[first]) > 0 && !slices.ContainsFunc(g.next[first], func(e edge) bool { return e.to == first }) {
		return root, false
	}
	affected := g.affectedBy(members)
	if len(affected) == 0 {
		return root, false
	}
	if cycle := g.shortestCycle(members); cycle != nil {
		root = g.cycleRoot(cycle)
	} else {
		root = g.endRoot(first, affected)
	}
	root.Instances = 1
	for _, i := range affected {
		group := &g.Groups[i]
		if root.For = max(root.For, group.For); !slices.ContainsFunc(root.Links, func(l Link) bool { return l.Group == group }) {
			root.Behind = append(root.Behind, group)
		}
		// Whatever its pattern, a lock whose holder will never wake has nobody left to release it.
		if group.Kind.IsLock() && root.Verdict == Leak {
			root.Verdict = Deadlock
		}
	}
	return root, true
}

// affectedBy returns the groups in trouble that depend on some groups or are among them, and those
// between, nearest first. Workers that merely get nothing to do are left out.
func (g *graph) affectedBy(members []int) []int {
	all := g.withDependents(slices.Clone(members), make([]bool, len(g.Groups)))
	needed := map[int]bool{}
	var need func(int)
	need = func(i int) {
		if !needed[i] {
			needed[i] = true
			for _, e := range g.next[i] {
				need(e.to)
			}
		}
	}
	for _, i := range all {
		if !needed[i] && g.isInTrouble(i) {
			need(i)
		}
	}
	return slices.DeleteFunc(all, func(i int) bool { return !needed[i] })
}

func (g *graph) shortestCycle(members []int) (shortest []edge) {
	const tried = 16
	for _, i := range members[:min(len(members), tried)] {
		if cycle := g.cycleFrom(i); cycle != nil && (shortest == nil || len(cycle) < len(shortest)) {
			shortest = cycle
		}
	}
	return shortest
}

func (g *graph) link(e edge) Link {
	link := Link{Group: &g.Groups[e.to], Holder: e.holder}
	if len(link.Group.On) == 1 {
		link.Waits = &g.Objects[link.Group.On[0].Object]
	}
	if e.holder != nil {
		link.Holds = &g.Objects[e.holder.Object]
	}
	return link
}

func (g *graph) cycleRoot(cycle []edge) Root {
	root, locks, selects := Root{Verdict: Deadlock, IsCycle: true}, 0, 0
	for _, e := range cycle {
		link := g.link(e)
		if root.Links = append(root.Links, link); link.Group.Kind.IsLock() {
			locks++
		} else if link.Group.Kind == event.WaitSelect {
			selects++
		}
		if e.holder != nil {
			root.addCulprit(g.culprit(e.holder))
		}
	}
	switch only := root.Links[0].Group; {
	case locks == 0 && selects > 0 && only.Unwakeable: // loops that served each other, and were abandoned together
		root.Pattern, root.Verdict, root.Culprits = Unwakeable, Leak, nil
		for _, link := range root.Links {
			root.addCulprit(g.waitingAt(link.Group))
		}
	case locks < len(cycle):
		root.Pattern = MixedCycle
	case len(cycle) > 1:
		root.Pattern = OppositeOrders
	case only.Kind == event.WaitReadLock && cycle[0].holder != nil && cycle[0].holder.Role == event.HoldsReadLock:
		root.Pattern = ReadLockTwice
	default:
		root.Pattern = LockedTwice
	}
	return root
}

// endRoot makes a root of a group that depends on no other.
func (g *graph) endRoot(i int, affected []int) Root {
	wanted := edge{to: i}
	for _, from := range affected {
		for _, e := range g.next[from] {
			if e.to == i && e.holder != nil && (wanted.holder == nil || g.isSurer(e.holder, wanted.holder)) {
				wanted = e
			}
		}
	}
	root := Root{Verdict: Stuck, Links: []Link{g.link(wanted)}}
	group := root.Links[0].Group
	if group.Kind.IsLock() && len(group.On) > 0 && !g.canMove(group) {
		g.blameLeavers(&root, group)
		return root
	}
	forever := group.Unwakeable || isOnNilChannel(group) || isForever(group)
	if forever {
		root.Verdict = Leak
	}
	switch {
	case group.Kind == event.WaitNone:
		root.Pattern = HolderRunning
	case wanted.holder != nil && (holdsLock(wanted.holder) || !forever):
		root.Pattern = HolderBlocked
	case isOnNilChannel(group):
		root.Pattern = NilChannel
	case group.Kind == event.WaitSend && !g.canMove(group):
		root.Pattern = NoReceiver
	case group.Abandoned:
		root.Pattern = NoSender
	case !forever:
		root.Pattern = Overdue
	case group.Kind == event.WaitReceive:
		root.Pattern = NoSender
	default:
		root.Pattern = Unwakeable
	}
	if wanted.holder != nil && holdsLock(wanted.holder) {
		root.addCulprit(g.culprit(wanted.holder))
	}
	root.addCulprit(g.waitingAt(group))
	return root
}

// isSurer ranks what one group may have that others want: a lock first, and of guesses that with the fewest rivals.
func (g *graph) isSurer(a, b *event.Holder) bool {
	switch {
	case holdsLock(a) != holdsLock(b):
		return holdsLock(a)
	case a.Guess != b.Guess:
		return b.Guess
	}
	return a.Guess && len(g.holders[a.Object]) < len(g.holders[b.Object])
}

func holdsLock(h *event.Holder) bool { return h.Role.IsHold() }

// blameLeavers fills in the root of a lock that no goroutine was found to hold. A look lists
// those that may have left it only if it can have missed no holder.
func (g *graph) blameLeavers(root *Root, group *event.Waiters) {
	for _, h := range g.holders[group.On[0].Object] {
		// A function that only a panic would leave is no suspect beside one that can return.
		if len(root.Culprits) == 0 || h.Role == root.Culprits[0].Role {
			root.addCulprit(Culprit{g.Program.Place(h.Stack.Frames), true, h.Role})
		}
	}
	if root.Pattern = HolderUnknown; group.Unwakeable || len(root.Culprits) > 0 {
		root.Verdict = Deadlock
		if g.Searched {
			root.Pattern = NeverReleased
		}
	}
}

// culprit follows a holder out of helpers and libraries to the user's code.
func (g *graph) culprit(h *event.Holder) Culprit {
	return Culprit{g.Program.Place(frames.LockHolder(h.Stack.Frames, g.Groups[h.Group].Stack.Frames)), h.Guess, h.Role}
}

func (g *graph) waitingAt(group *event.Waiters) Culprit {
	return Culprit{Frame: g.Program.Place(group.Stack.Frames), Guess: true}
}

// addCulprit keeps facts before guesses, and one line of each function.
func (r *Root) addCulprit(c Culprit) {
	if i := slices.IndexFunc(r.Culprits, func(o Culprit) bool { return o.Frame.Func == c.Frame.Func }); i >= 0 {
		if c.Guess || !r.Culprits[i].Guess {
			return
		}
		r.Culprits = slices.Delete(r.Culprits, i, i+1)
	}
	at := slices.IndexFunc(r.Culprits, func(o Culprit) bool { return o.Guess && !c.Guess })
	if at < 0 {
		at = len(r.Culprits)
	}
	r.Culprits = slices.Insert(r.Culprits, at, c)
}

// merge makes one root of those that are the same code on different objects, and puts each
// group whose objects were not listed behind the root that its samples are at or behind.
func (g *graph) merge(roots []Root) (merged []Root) {
	byCode, byStack := map[string]int{}, map[string]int{}
	type member struct {
		root  int
		group *event.Waiters
	}
	has := map[member]bool{}
	add := func(i int, group *event.Waiters) {
		if !has[member{i, group}] {
			has[member{i, group}], merged[i].Behind = true, append(merged[i].Behind, group)
			merged[i].For = max(merged[i].For, group.For)
		}
	}
	var rests []Root
	for _, root := range roots {
		if root.Links[0].Group.Rest && root.Links[0].Holder == nil {
			rests = append(rests, root)
			continue
		}
		key := g.codeOf(&root)
		i, known := byCode[key]
		groups := root.Behind
		if known {
			merged[i].Instances++
		} else {
			i, byCode[key], root.Behind = len(merged), len(merged), nil
			merged = append(merged, root)
		}
		for _, link := range root.Links {
			groups, has[member{i, link.Group}] = append(groups, link.Group), !known || has[member{i, link.Group}]
		}
		for _, group := range groups {
			add(i, group)
			byStack[stackOf(group)] = i
		}
	}
	for n := range g.Groups {
		if group := &g.Groups[n]; group.Rest {
			if i, ok := byStack[stackOf(group)]; ok {
				add(i, group)
				rests = slices.DeleteFunc(rests, func(r Root) bool { return r.Links[0].Group == group })
			}
		}
	}
	return append(merged, rests...)
}

func stackOf(group *event.Waiters) string { return fmt.Sprint(group.Unwakeable, group.Stack.Frames) }

// codeOf tells roots apart by their code and not by their objects.
func (g *graph) codeOf(root *Root) string {
	var parts []string
	for _, c := range root.Culprits {
		parts = append(parts, fmt.Sprint(c.Frame))
	}
	for _, link := range root.Links {
		if root.Pattern != NeverReleased && link.Group.Kind != event.WaitNone || len(root.Culprits) == 0 {
			parts = append(parts, fmt.Sprint(g.Program.Place(link.Group.Stack.Frames)))
		}
	}
	slices.Sort(parts)
	return fmt.Sprint(root.Pattern, root.Verdict, parts)
}
