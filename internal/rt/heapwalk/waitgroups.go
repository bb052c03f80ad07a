//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/rt/lockflow"
)

const (
	// Of the goroutines at one place, those that wait for this many different objects are listed
	// with them, the largest crowds first. So are the holders of what is listed, and all who wait
	// for it. The others are one group.
	waitSamples     = 4
	maxWaitObjects  = 1000
	maxWaitHolders  = 32 // of one object
	maxWaitGroupIDs = 4
)

// waitListing makes [Waits] of a look.
type waitListing struct {
	*WaitReader
	out     *Waits
	search  *waitSearch // nil if holders are not searched for
	objects []waitListed
	indexes map[uintptr]int // of objects, by address
	courses map[*waitPlace]*waitCourse
	helped  map[uint64]bool // by the id of a job's goroutine
	// workWaits says that a job waits, or that a question lies in a queue.
	workWaits bool
}

// waitListed is an object that is listed.
type waitListed struct {
	address uintptr
	sample  int // one of its waiters
	how     event.WaitKind
	claims  []waitClaim
	proven  bool
}

// beginListing puts the waiters in order, and lists the samples.
func (r *WaitReader) beginListing() *waitListing {
	l := &waitListing{WaitReader: r, out: &Waits{GroupOf: map[uint64]int{}}, indexes: map[uintptr]int{}, courses: map[*waitPlace]*waitCourse{}}
	for i, place := range slices.SortedFunc(maps.Values(r.places), func(p, q *waitPlace) int {
		return cmp.Or(slices.Compare(p.stack.pcs, q.stack.pcs), cmp.Compare(p.creator, q.creator), cmp.Compare(p.route, q.route))
	}) {
		place.rank = i
	}
	slices.SortFunc(r.waiters, func(a, b waiter) int {
		if a.place != b.place {
			return a.place.rank - b.place.rank
		}
		return cmp.Or(cmp.Compare(a.object, b.object), cmp.Compare(a.index, b.index))
	})
	l.listSamples()
	return l
}

// unnamed returns the locks and full channels among the samples that only a walk could name.
func (r *WaitReader) unnamed() (addresses []uintptr) {
	l := r.beginListing()
	for i, name := range l.nameObjects() {
		if o := l.objects[i]; name.text == "" && r.mayBeStuck(r.waiters[o.sample]) {
			addresses = append(addresses, o.address)
		}
	}
	return addresses
}

// describe returns nil if ctx ends. What takes long is reading code, which each step does for few functions.
func (r *WaitReader) describe(ctx context.Context, thorough bool, all func(func(uintptr) bool)) *Waits {
	goroutines := func(yield func(uintptr) bool) { all(func(g uintptr) bool { return ctx.Err() == nil && yield(g) }) }
	l := r.beginListing()
	if r.NoHolders == nil {
		l.readCourses(ctx)
		l.findHelped(goroutines)
	}
	if r.NoHolders == nil && len(r.waiters) > 0 && (thorough || l.workWaits || slices.ContainsFunc(r.waiters, r.mayBeStuck)) {
		l.search = r.searchClaims(goroutines, l.objects)
	}
	for i := 0; i < len(l.objects) && l.search != nil && ctx.Err() == nil; i++ { // the list grows meanwhile
		l.listHolders(i)
	}
	if ctx.Err() != nil {
		return nil
	}
	groups := l.makeGroups()
	names := l.nameObjects()
	for i := range l.objects {
		if l.addHolders(i, groups, names[i]); ctx.Err() != nil {
			return nil
		}
	}
	l.out.Watched = time.Duration(r.lookedAt - r.firstLookAt)
	l.out.Goroutines, l.out.Searched, l.out.Cut = r.goroutineCount, l.search != nil, r.cut || l.search != nil && l.search.missed
	return l.out
}

func (r *WaitReader) mayBeStuck(w waiter) (may bool) {
	if s := w.place.stack; w.object != 0 && s.mayHang() {
		faulted(func() { may = r.quietOf(w.object, s) > 0 })
	}
	return may
}

// listSamples lists the largest crowds at each place.
func (l *waitListing) listSamples() {
	still := len(l.waiters)
	type crowd struct{ start, end int }
	var largest, stuck, others []crowd
	for start, end := 0, 0; start < still; start = end {
		first := l.waiters[start]
		for end < still && l.waiters[end].place == first.place && l.waiters[end].object == first.object {
			end++
		}
		largest = append(largest, crowd{start, end})
		slices.SortStableFunc(largest, func(a, b crowd) int { return (b.end - b.start) - (a.end - a.start) })
		if largest = largest[:min(len(largest), waitSamples)]; end < still && l.waiters[end].place == first.place {
			continue
		}
		if l.mayBeStuck(first) {
			stuck = append(stuck, largest...)
		} else {
			others = append(others, largest...)
		}
		largest = largest[:0]
	}
	for _, c := range append(stuck, others...) {
		if len(l.objects) < maxWaitObjects/2 && l.list(c.start) { // the other half is for what holders wait for
			for i := c.start; i < c.end; i++ {
				l.waiters[i].listed = true
			}
		}
	}
}

// list lists a waiter with its objects, and reports whether it could.
func (l *waitListing) list(index int) bool {
	w := &l.waiters[index]
	faulted(func() {
		n := 0
		for address, how := range l.objectsOf(w) {
			if _, known := l.indexes[address]; !known {
				if n++; n > maxWaitCases || len(l.objects) == maxWaitObjects {
					return
				}
				l.out.Objects = append(l.out.Objects, l.readObject(address, w.place.stack))
				l.indexes[address], l.objects = len(l.objects), append(l.objects, waitListed{address: address, sample: index, how: how})
			}
		}
		w.listed = true
	})
	return w.listed
}

func (l *waitListing) listHolders(i int) {
	o := l.objects[i]
	o.claims, o.proven = l.search.claimsOn(o.address, &l.out.Objects[i], &l.waiters[o.sample], o.how)
	if len(o.claims) > maxWaitHolders {
		o.claims, l.cut = o.claims[:maxWaitHolders], l.cut || o.how.IsLock()
	}
	l.objects[i] = o
	for _, c := range o.claims {
		l.waiters[c.waiter].holds += uint64(o.address+uintptr(c.strength)) * uint64((*c.at)[0])
		l.cut = !l.list(int(c.waiter)) || l.cut
	}
}

// makeGroups fills in the groups, and returns that of each waiter, or -1.
func (l *waitListing) makeGroups() []int32 {
	type key struct {
		place                                *waitPlace
		object                               uintptr
		holds                                uint64
		listed, moved, unwakeable, abandoned bool
	}
	indexes, groups := map[key]int{}, make([]int32, len(l.waiters))
	for i := 0; i < len(l.waiters); i++ {
		w, history := &l.waiters[i], &l.seen[l.waiters[i].index]
		if groups[i] = -1; w.moved && w.holds == 0 {
			continue
		}
		if _, known := l.indexes[w.object]; known || w.object == 0 {
			w.listed = true
		}
		k := key{place: w.place, holds: w.holds, listed: w.listed, moved: w.moved, unwakeable: history.unwakeable && !w.moved, abandoned: history.abandoned && !w.moved}
		if w.listed {
			k.object = w.object
		}
		index, known := indexes[k]
		if !known {
			if index = len(l.out.Groups); !l.addGroup(w, k.unwakeable) {
				w.moved, w.object = true, 0
				i-- // what it held at the search still counts
				continue
			}
			indexes[k], l.out.Groups[index].Abandoned = index, k.abandoned
			l.addCourse(w)
		}
		group := &l.out.Groups[index]
		if groups[i], group.Count = int32(index), group.Count+1; !w.moved {
			group.For = max(group.For, time.Duration(l.lookedAt-history.since))
		}
		if !w.moved && l.isUnlisted(w) {
			group.Jobs, group.JobAge = group.Jobs+1, group.For
		}
		group.Helped = group.Helped || l.helped[history.id]
		if l.isWanted != nil && l.isWanted(history.id) {
			l.out.GroupOf[history.id] = index
		}
		if len(group.IDs) < maxWaitGroupIDs {
			faulted(func() { l.addMember(group, w) })
		}
	}
	return groups
}

// addGroup adds an empty group for the likes of w, unless that turns out to have moved.
func (l *waitListing) addGroup(w *waiter, unwakeable bool) (added bool) {
	group := event.Waiters{Kind: w.place.stack.kind, Unwakeable: unwakeable, Rest: !w.listed}
	group.Quiet = time.Duration(l.lookedAt - max(l.left[w.place.stack.hash], l.firstLookAt))
	if w.moved {
		group.Kind = event.WaitNone
	}
	faulted(func() {
		for address, how := range l.objectsOf(w) {
			if index, known := l.indexes[address]; known && w.listed {
				group.On = append(group.On, event.Wait{Object: index, Kind: how})
			}
		}
		added = w.moved || l.isStill(w)
	})
	if added {
		l.out.Groups = append(l.out.Groups, group)
		l.out.GroupStacks, l.out.Creators = append(l.out.GroupStacks, w.place.stack.pcs), append(l.out.Creators, w.place.creator)
	}
	return added
}

func (l *waitListing) addMember(group *event.Waiters, w *waiter) {
	before := l.markOf(w.g)
	labels, activity := l.labelsOf(w.g)
	if group.IDs = append(group.IDs, before.id); !before.paused || l.markOf(w.g) != before {
		labels, activity = nil, 0 // they may have been freed, and be anything by now
	}
	if len(group.IDs) == 1 {
		group.Labels = labels
	}
	group.Labels = slices.DeleteFunc(group.Labels, func(label event.Label) bool { return !slices.Contains(labels, label) })
	if activity != 0 && !slices.Contains(group.Activities, activity) {
		group.Activities = append(group.Activities, activity)
	}
}

var waitRoles = map[lockflow.Action]event.HolderRole{
	0: event.HoldsLock, lockflow.Receive: event.WouldReceive, lockflow.Send: event.WouldSend, lockflow.Signal: event.WouldSignal,
}

func (l *waitListing) addHolders(i int, groups []int32, name waitName) {
	o, object, first := l.objects[i], &l.out.Objects[i], len(l.out.Holders)
	add := func(h event.Holder, stack []uintptr) {
		l.out.Holders, l.out.HolderStacks = append(l.out.Holders, h), append(l.out.HolderStacks, stack)
	}
	for _, c := range o.claims {
		h := event.Holder{Object: i, Group: int(groups[c.waiter]), Role: waitRoles[c.action], Guess: c.strength != waitProven || !o.proven}
		if c.read {
			h.Role = event.HoldsReadLock
		}
		if !slices.Contains(l.out.Holders[first:], h) {
			add(h, slices.Concat(*c.at, l.waiters[c.waiter].place.stack.pcs[c.frame+1:]))
		}
	}
	if l.search == nil || !o.how.IsLock() || object.Quiet == 0 || len(o.claims) > 0 {
		return
	}
	if l.search.mayHaveMissed(o.address, &l.waiters[o.sample]) {
		l.cut = true // and it must not read as left locked
		return
	}
	for _, leak := range l.leaksOf(o.address, object.Count > 0, name, &l.waiters[o.sample]) {
		h := event.Holder{Object: i, Group: -1, Role: event.LeftByReturn, Guess: true}
		if leak.Kind == lockflow.OnPanic {
			h.Role = event.LeftByPanic
		}
		add(h, leak.At)
	}
}
