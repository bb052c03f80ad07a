package godump

import (
	"cmp"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// identity is what a dump knows of which object a reference is to.
type identity struct {
	address uint64
	// base is what path starts from: an argument, or 1 for a package's variable.
	base   uint64
	path   string
	direct bool
}

// maxStruct is more than the offset of any field.
const maxStruct = 1 << 16

func (g *goroutine) identify(r reference) identity {
	id := identity{path: r.Path, direct: r.Direct}
	if r.Global {
		id.base = 1
	} else if r.Param > 0 {
		id.base = g.argument(r.frame, r.Param)
	}
	if id.base == 0 {
		return identity{}
	}
	// Offsets are those of a 64-bit machine, whose heap lies above 4 GiB.
	if !r.Global && r.Direct && (r.Offset == 0 || r.Offset > 0 && id.base >= 1<<32) {
		id.address = id.base + uint64(r.Offset)
	}
	return id
}

// awaited identifies what a goroutine waits for, which for some kinds is the argument of the function that waits.
func (g *goroutine) awaited(s *site) (id identity) {
	for _, r := range s.on {
		id = cmp.Or(g.identify(r), id)
	}
	for i, f := range s.frames[:max(s.top, 0)] {
		switch address := g.argument(i, 1); {
		case address == 0, f.Func == "runtime.semacquire1" && semaphoreOffsets[s.wants] == 0:
		case f.Func == "runtime.semacquire1":
			id.address = address - semaphoreOffsets[s.wants]
		case id.address == 0 || len(s.on) == 1:
			id.address = address
		}
	}
	return id
}

// likeness says how sure it is that a claim is to the object of a wait.
type likeness int

const (
	unrelated likeness = iota
	aliased            // it has another key, but may be the same through a pointer
	sameKey            // it is the same field or variable, of an object that is not known
	probably           // it was reached in the same way from the same object, through a pointer that may have changed
	certainly
)

func likenessOf(on []reference, awaited identity, c *claim, claimed identity) likeness {
	hasKey := slices.ContainsFunc(on, func(r reference) bool { return r.Is(c.Ref) && r.isOnce() == c.isOnce() })
	isFar := func(address uint64, of identity) bool {
		return address != 0 && of.direct && of.base > 1 && address-of.base >= maxStruct
	}
	switch samePath := awaited.base != 0 && claimed.base != 0 && awaited.path == claimed.path; {
	case awaited.address != 0 && awaited.address == claimed.address:
		return certainly
	case hasKey && samePath && awaited.base == claimed.base && claimed.direct && awaited.direct:
		return certainly
	case hasKey && samePath && awaited.base == claimed.base && !strings.Contains(awaited.path, "["):
		return probably
	case c.isLock() && (awaited.address != 0 && claimed.address != 0 || isFar(awaited.address, claimed) || isFar(claimed.address, awaited)):
		return unrelated
	case hasKey && claimed.direct && awaited.direct && (samePath || awaited.base == 1 && claimed.base == 1):
		return unrelated
	case hasKey:
		return sameKey
	case c.isOnce() || len(on) > 0 && on[0].isOnce():
		return unrelated
	case !c.isLock() || c.Alias || slices.ContainsFunc(on, func(r reference) bool { return r.Alias }):
		return aliased
	}
	return unrelated
}

// candidate is a goroutine that may hold an object, or serve it.
type candidate struct {
	*goroutine
	claim    *claim // nil for a goroutine that is only known to be the waiter's child
	likeness likeness
	score    int
}

// maxCompared bounds the claims that are compared with waits, in one dump.
const maxCompared = 2_000_000

// candidates returns the likeliest at each site, the likeliest first.
func (b *builder) candidates(waiter *goroutine, o *object) (found []candidate) {
	from := b.siteOf[waiter.stack]
	for _, s := range b.claimants {
		for i := range s.claims {
			c := &s.claims[i]
			if c.isLock() != from.kind.IsLock() || !c.isLock() && c.ends != from.kind || o.hasWriterWaiting && c.role == event.HoldsLock && !c.Alias {
				continue
			}
			// Only an address could relate the two.
			if likenessOf(from.on, identity{}, c, identity{}) == unrelated && (o.address == 0 || c.Param == 0) {
				continue
			}
			var best candidate
			for _, g := range s.shortlist(c, waiter, o.identity) {
				b.compared++
				if one := b.judge(waiter, o, g, c); one.likeness > unrelated && (best.goroutine == nil || one.compare(best, waiter) < 0) {
					best = one
				}
			}
			if best.goroutine != nil {
				found = append(found, best)
			}
		}
	}
	slices.SortStableFunc(found, func(a, b candidate) int { return a.compare(b, waiter) })
	return found
}

// claimIndex orders the members of a large site, so that a search need not try them all.
type claimIndex struct{ byBase, byID, unknownByID []keyed }

type keyed struct {
	key uint64
	*goroutine
}

// shortlist returns the members whose claim may be to an object: those with an address near its own, or with an id near the waiter's.
func (s *site) shortlist(c *claim, waiter *goroutine, awaited identity) (some []*goroutine) {
	const reach = 8
	if len(s.members) <= 8*reach {
		return s.members
	}
	byKey := func(a, b keyed) int { return cmp.Compare(a.key, b.key) }
	if c.index == nil {
		c.index = new(claimIndex)
		for _, g := range s.members {
			if base := g.identify(c.reference).base; base != 0 {
				c.index.byBase, c.index.byID = append(c.index.byBase, keyed{base, g}), append(c.index.byID, keyed{g.id, g})
			} else {
				c.index.unknownByID = append(c.index.unknownByID, keyed{g.id, g})
			}
		}
		for _, list := range [][]keyed{c.index.byBase, c.index.byID, c.index.unknownByID} {
			slices.SortFunc(list, byKey)
		}
	}
	near := func(list []keyed, key uint64) {
		i, _ := slices.BinarySearchFunc(list, keyed{key: key}, byKey)
		for _, k := range list[max(i-reach, 0):min(i+reach, len(list))] {
			some = append(some, k.goroutine)
		}
	}
	near(c.index.byBase, awaited.base)
	near(c.index.byBase, awaited.address)
	near(c.index.byID, waiter.id)
	near(c.index.unknownByID, waiter.id)
	return some
}

// compare puts the likelier first. Goroutines that work together are started at about the same time.
func (c candidate) compare(other candidate, waiter *goroutine) int {
	distance := func(g *goroutine) uint64 { return max(g.id, waiter.id) - min(g.id, waiter.id) }
	return cmp.Or(cmp.Compare(other.likeness, c.likeness), cmp.Compare(other.score, c.score), cmp.Compare(distance(c.goroutine), distance(other.goroutine)))
}

// The signs that two goroutines have one object, where no address tells.
const (
	scoreKin      = 1
	scoreAlways   = 2
	scoreSelf     = 3
	scorePointers = 4
	// A wait that may be only an instant old is likelier behind one that moves than in a deadlock.
	scoreMoves = 11
)

func (b *builder) judge(waiter *goroutine, o *object, g *goroutine, c *claim) candidate {
	from, at := b.siteOf[waiter.stack], b.siteOf[g.stack]
	one := candidate{g, c, likenessOf(from.on, o.identity, c, g.identify(c.reference)), 0}
	if g == waiter && (!c.isLock() || one.likeness < probably && from.isAnother(c)) {
		one.likeness = unrelated
	}
	if one.likeness == unrelated {
		return one
	}
	isKin := waiter.id != 0 && (g.creator == waiter.id || waiter.creator == g.id || g.creator == waiter.creator && g.creator > 1)
	shares := g == waiter || slices.ContainsFunc(g.pointers, func(p pointer) bool {
		return slices.ContainsFunc(waiter.pointers, func(own pointer) bool { return own.value == p.value })
	})
	moves := !b.hasLasted(waiter) && slices.Contains([]event.WaitKind{event.WaitNone, event.WaitSleep, event.WaitSyscall, event.WaitRead, event.WaitWrite}, at.kind)
	one.score = points(isKin, scoreKin) + points(c.always, scoreAlways) + points(g == waiter, scoreSelf) + points(shares, scorePointers) + points(moves, scoreMoves)
	switch isClose := isKin || shares; {
	case one.likeness > sameKey:
	case c.isLock() && !b.hasLasted(waiter) && at.kind.IsLock() && at.isChained(c):
		one.likeness, o.mayBeHeld = unrelated, true
	case one.likeness == aliased && c.isLock() && (!isClose || !b.hasLasted(waiter) && !b.seemsAtRest):
		one.likeness = unrelated
	case one.likeness == aliased && !c.isLock() && (g.creator != waiter.id || waiter.id == 0 || !b.hasLasted(waiter)):
		one.likeness = unrelated
	case !c.isLock() && !isClose && at.total > 1:
		one.likeness = unrelated
	}
	return one
}

func points(yes bool, n int) int {
	if yes {
		return n
	}
	return 0
}

// isAnother reports whether a lock that the waiting function holds is spelt differently from the one it wants, as from.mu and to.mu are.
func (s *site) isAnother(c *claim) bool {
	return slices.ContainsFunc(s.on, func(r reference) bool { return r.frame == c.frame && r.Text != c.Text })
}

// isChained reports whether the code that took a lock goes on to the next of its kind, as that of a tree or a list does.
// Where no address tells them apart, that looks like a deadlock.
func (s *site) isChained(c *claim) bool {
	return slices.ContainsFunc(s.on, func(r reference) bool {
		recurs := r.frame != c.frame && s.frames[r.frame].Func == s.frames[c.frame].Func
		return r.Is(c.Ref) && (recurs || r.frame == c.frame && !c.always && c.Param == 0 && !c.Global)
	})
}

// maxHolders bounds those of one object, of which each is at another stack.
const maxHolders = 8

// findHolders names who holds a lock, or else the code that may have left it locked.
func (b *builder) findHolders(o *object) {
	found, from := b.candidates(o.first, o), b.siteOf[o.first.stack]
	if len(found) == 0 || found[0].likeness == aliased {
		if b.addLeavers(o, from, len(found) == 0) || len(found) == 0 {
			return
		}
	}
	best := found[0]
	if best.likeness < probably {
		found = found[:1]
	}
	found = slices.DeleteFunc(found, func(c candidate) bool { return c.likeness < best.likeness || c.claim.role != best.claim.role })
	// A lock has one holder, unless that reads.
	isOnly := len(found) == 1 || best.claim.role == event.HoldsReadLock
	if !isOnly {
		found = found[:1]
	}
	for _, c := range found[:min(len(found), maxHolders)] {
		b.addHolder(o, c, c.likeness == certainly && c.claim.proved && isOnly && b.source.Stale == "")
	}
}

// addLeavers reports whether it found any. It looks only if no holder can have been missed.
func (b *builder) addLeavers(o *object, from *site, orPanics bool) (found bool) {
	if !b.look.Searched || b.look.Cut || o.mayBeHeld || len(from.on) == 0 || from.on[0].Key == nil {
		return false
	}
	lock := from.on[len(from.on)-1].Ref
	leavers, known := b.leavers[lock.Key]
	if !known {
		leavers = b.source.Leavers(lock)
		b.leavers[lock.Key] = leavers
	}
	// With others at work, it takes a lock that is known to have woken nobody, and that no function unlocks for another.
	isSettled := b.hasLasted(o.first) || b.look.AtRest || (o.address != 0 || b.seemsAtRest) && !b.source.IsHandedOn(lock)
	for _, l := range leavers[:min(len(leavers), maxHolders)] {
		if l.Role == event.LeftByReturn && isSettled || orPanics && b.hasLasted(o.first) {
			b.holders, found = append(b.holders, holder{event.Holder{Object: o.index, Role: l.Role, Guess: true, Stack: &event.Stack{Frames: []event.Frame{l.Frame}}}, nil}), true
		}
	}
	return found
}

// findPeers names the goroutines that would end a wait for a channel, a WaitGroup or a Cond.
func (b *builder) findPeers(o *object) {
	found := b.candidates(o.first, o)
	if len(found) > 0 {
		best := min(found[0].likeness, sameKey)
		found = slices.DeleteFunc(found, func(c candidate) bool { return c.likeness < best })
	}
	if b.hasLasted(o.first) {
		found = append(b.children(o.first), found...)
	}
	var seen []*stack
	for _, c := range found {
		if len(seen) < maxHolders && !slices.Contains(seen, c.stack) {
			seen = append(seen, c.stack)
			b.addHolder(o, c, false)
		}
	}
}

// children returns the goroutines that a waiter has started, where the source cannot show what they would do for it.
func (b *builder) children(waiter *goroutine) (found []candidate) {
	from := b.siteOf[waiter.stack]
	if waiter.id == 0 || from.kind != event.WaitGroup && from.kind != event.WaitReceive {
		return nil
	}
	if from.has("net/http/httptest.(*Server).Close") { // which waits for its handlers
		for _, s := range b.sites {
			if frames.TraitsOf(s.frames).Has(frames.Handler) {
				found = append(found, candidate{goroutine: s.members[0]})
			}
		}
	}
	for _, g := range b.childrenOf[waiter.id] {
		starter := g.stack.creator.Func
		isInGroup := starter == "sync.(*WaitGroup).Go" || strings.HasSuffix(starter, "errgroup.(*Group).Go")
		if isInGroup && from.kind == event.WaitGroup || !b.siteOf[g.stack].hasSource && from.top >= 0 && starter == from.frames[from.top].Func {
			found = append(found, candidate{goroutine: g})
		}
	}
	return found
}

func (b *builder) addHolder(o *object, c candidate, proved bool) {
	h := event.Holder{Object: o.index, Guess: !proved, Role: rolesByEnd[b.siteOf[o.first.stack].kind], Stack: b.siteOf[c.stack].show()}
	if c.claim != nil {
		stack := slices.Clone(c.stack.frames[c.claim.frame:])
		stack[0].Line = c.claim.line
		h.Role, h.Stack = c.claim.role, &event.Stack{Frames: slices.DeleteFunc(stack, isWrapper)}
	}
	b.holders = append(b.holders, holder{h, c.goroutine})
	b.follow(c.goroutine)
}
