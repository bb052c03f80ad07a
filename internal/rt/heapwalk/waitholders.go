//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"cmp"
	"slices"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/rt/lockflow"
)

// waitClaim says that a goroutine holds a lock, or would serve a channel, a WaitGroup or a Cond.
type waitClaim struct {
	// address is the object's, or only its offset in a struct if the strength is waitByOffset.
	address  uintptr
	at       *[]uintptr // from the action out to the frame
	waiter   int32
	frame    int16
	action   lockflow.Action // 0 for a lock
	read     bool
	strength waitStrength
}

// waitStrength ranks the evidence for a claim, best first.
type waitStrength uint8

const (
	// Every path to where it is has locked this very address, and it has yet to unlock.
	waitProven waitStrength = iota
	waitLikely              // every path has locked it, but one of the other things is not known
	waitPossible
	waitByOffset // it has locked something, whose address it has not kept
)

const (
	// Of the goroutines at one stack, this many are searched for steps ahead. All are for locks.
	maxWaitSearched = 1000
	maxWaitByOffset = 64
)

// waitSearch is one search of all goroutines for claims.
type waitSearch struct {
	*WaitReader
	waited           []uintptr // sorted
	claims, byOffset []waitClaim
	found            []waitClaim // of the goroutine in hand
	listed           []int32     // for each goroutine, one more than its place among the waiters
	missed           bool        // some goroutine's claims are not known
	// unkept has one claim for each line whose claims by offset did not all fit.
	unkept []waitClaim
}

// searchGarbage is what a search leaves for each goroutine.
const searchGarbage = 16

// searchClaims returns the claims on all that is waited for, by address, the strongest and oldest first.
// It adds to the waiters those goroutines that have moved and have a claim. The next search reuses its memory.
func (r *WaitReader) searchClaims(goroutines func(func(uintptr) bool), objects []waitListed) *waitSearch {
	s := &r.search
	*s = waitSearch{
		WaitReader: r, waited: slices.Grow(s.waited[:0], len(r.waiters)), claims: slices.Grow(s.claims[:0], len(r.waiters)),
		listed: slices.Grow(s.listed[:0], len(r.seen))[:len(r.seen)],
	}
	r.garbage += searchGarbage * len(r.seen)
	listed := s.listed
	clear(listed)
	add := func(address uintptr, _ event.WaitKind) bool { s.waited = append(s.waited, address); return true }
	for i := range r.waiters {
		w := &r.waiters[i]
		listed[w.index] = int32(i + 1)
		r.objectsOf(w)(add) // a range would allocate its body for each
	}
	for _, o := range objects { // a queue has no goroutine that waits on it
		s.waited = append(s.waited, o.address)
	}
	slices.Sort(s.waited)
	s.waited = slices.Compact(s.waited)

	index := 0
	for g := range goroutines {
		if index == len(listed) {
			break
		}
		if r.status(g) != r.StatusDead && !r.isCurrent(g) && faulted(func() { s.searchGoroutine(g, index, int(listed[index])-1) }) {
			s.missed = true
		}
		index++
	}
	age := func(c waitClaim) int64 { return r.seen[r.waiters[c.waiter].index].since }
	slices.SortFunc(s.claims, func(a, b waitClaim) int {
		if a.address != b.address {
			return cmp.Compare(a.address, b.address)
		}
		return cmp.Or(cmp.Compare(a.strength, b.strength), cmp.Compare(age(a), age(b)))
	})
	return s
}

// searchGoroutine adds g's claims. known is its place among the waiters, or -1.
func (s *waitSearch) searchGoroutine(g uintptr, index, known int) {
	moved := waiter{g: g, index: int32(index), moved: true}
	w := moved
	if known >= 0 && s.isStill(&s.waiters[known]) {
		w = s.waiters[known]
		if stack := w.place.stack; stack.searched > 0 && len(stack.acting) == 0 {
			return
		}
	}
	before := s.markOf(g)
	paused := s.readFrames(g)
	if !paused && !s.guessFrames(g) && !s.guessFrames(g) { // twice, since its stack may have been moving
		s.missed = s.missed || s.status(g) != s.StatusDead
		return
	}
	stack := &waitStack{pcs: s.scratch.pcs}
	if !w.moved && slices.Equal(w.place.stack.pcs, stack.pcs) {
		stack = w.place.stack
	} else {
		w = moved // perhaps only just now
	}
	s.findClaims(&w, stack)
	if len(s.found) == 0 {
		return
	}
	if len(s.claims) > len(s.seen)+maxWaitSearched {
		s.missed = true
		return
	}
	if w.moved {
		if w.place = s.placeOf(g); w.place == nil {
			s.missed = true
			return
		}
		known, s.waiters = len(s.waiters), append(s.waiters, w)
	}
	unchanged := paused && s.markOf(g) == before && s.status(g) != s.StatusRunning && load(g+s.StackLow) == s.scratch.bounds.start
	for _, c := range s.found {
		if c.waiter = int32(known); !unchanged {
			c.strength = max(c.strength, waitLikely)
		}
		if c.strength != waitByOffset {
			s.claims = append(s.claims, c)
		} else if len(s.byOffset) < maxWaitByOffset {
			s.byOffset = append(s.byOffset, c)
		} else if !slices.ContainsFunc(s.unkept, func(o waitClaim) bool { return (*o.at)[0] == (*c.at)[0] }) {
			s.unkept = append(s.unkept, c)
		}
	}
}

// mayHaveMissed reports whether a lock that sample waits for may have a holder which the search does not know.
func (s *waitSearch) mayHaveMissed(address uintptr, sample *waiter) bool {
	return s.missed || slices.ContainsFunc(s.unkept, func(c waitClaim) bool { return s.mayBeOn(c, address, sample) })
}

// mayBeOn reports whether a claim by offset fits the lock that sample waits for.
func (s *waitSearch) mayBeOn(c waitClaim, address uintptr, sample *waiter) bool {
	return s.mayBeAt(address, c.address) && s.lockerPackage(*c.at) == s.lockerPackage(sample.place.stack.pcs)
}

// findClaims fills s.found from the frames that were read last. It goes from the outermost in,
// since a callee may unlock what its caller holds, as Cond.Wait does.
func (s *waitSearch) findClaims(w *waiter, stack *waitStack) {
	if stack.searched++; stack.searched == 1 {
		for i, pc := range slices.Backward(stack.pcs) {
			if site := s.flow.At(pc); len(site.Locks)+len(site.Ahead) > 0 {
				stack.acting = append(stack.acting, i)
			}
		}
	}
	s.found = s.found[:0]
	for _, i := range stack.acting {
		site := s.flow.At(stack.pcs[i])
		for n := range site.Locks {
			if site.Locks[n].Held {
				s.claimLock(stack, i, &site.Locks[n])
			}
		}
		for n := range site.Locks {
			if site.Locks[n].Released && !site.Locks[n].Held && len(s.found) > 0 {
				s.releaseLock(i, &site.Locks[n])
			}
		}
		for n := 0; n < len(site.Ahead) && stack.searched <= maxWaitSearched; n++ {
			s.claimStep(w, i, &site.Ahead[n])
		}
	}
}

func (s *waitSearch) isWaited(address uintptr) bool {
	_, found := slices.BinarySearch(s.waited, address)
	return found
}

// resolveLock returns the address of a lock of frame i, or 0 if it is not known. ok is false if
// it is not one that is waited for.
func (s *waitSearch) resolveLock(i int, lock *lockflow.Lock) (address uintptr, read, exact, ok bool) {
	address, exact = s.flow.Resolve(&s.scratch.stack, i, lock.Address)
	if address == 0 {
		address, _ = s.flow.Resolve(&s.scratch.stack, i, lock.Alias)
		exact = false
	}
	if !lock.IsDynamic() {
		return address, lock.Read, exact, address == 0 || s.isWaited(address)
	}
	if s.isWaited(address) {
		methods, _ := s.flow.Resolve(&s.scratch.stack, i, lock.Methods)
		name, _ := waitProgram{&s.process}.Function(s.peek(methods + lockflow.LockMethod))
		ok, read = lockflow.Locks(name)
	}
	return address, read, false, ok
}

func (s *waitSearch) claimLock(stack *waitStack, i int, lock *lockflow.Lock) {
	address, read, exact, ok := s.resolveLock(i, lock)
	c := waitClaim{address: address, at: &lock.At, frame: int16(i), read: read, strength: waitPossible}
	switch {
	case !ok:
		return
	case address == 0:
		c.address, c.strength = uintptr(lock.Address.Offset()), waitByOffset
	case !lock.Always || lock.Deferred && s.runsDeferred(stack.pcs[:i]):
	case exact && lock.Unlocks:
		c.strength = waitProven
	default:
		c.strength = waitLikely
	}
	s.found = append(s.found, c)
}

// runsDeferred reports whether the runtime is calling deferred functions in one of these frames.
func (s *waitSearch) runsDeferred(pcs []uintptr) bool {
	return slices.ContainsFunc(pcs, func(pc uintptr) bool {
		name := s.functionAt(pc).name
		return name == "runtime.deferreturn" || name == "runtime.gopanic" || name == "runtime.Goexit"
	})
}

func (s *waitSearch) releaseLock(i int, lock *lockflow.Lock) {
	address, read, _, ok := s.resolveLock(i, lock)
	for n, c := range slices.Backward(s.found) {
		switch {
		case !ok || c.action != 0 || c.read != read:
		case c.address == address && lock.Always:
			s.found = slices.Delete(s.found, n, n+1)
			return
		case c.address == address || address == 0:
			s.found[n].strength = max(c.strength, waitPossible)
		}
	}
}

func (s *waitSearch) claimStep(w *waiter, i int, step *lockflow.Step) {
	address := s.resolveStep(i, step)
	known := func(c waitClaim) bool { return c.address == address && c.action == step.Action }
	if !s.isWaited(address) || slices.ContainsFunc(s.found, known) {
		return
	}
	for own, how := range s.objectsOf(w) {
		// It cannot serve what it waits for. But a consumer that sends to its own queue waits
		// for itself, and so does one that wants a second slot of a semaphore.
		if own == address && (!step.Due || how != event.WaitSend) {
			return
		}
	}
	s.found = append(s.found, waitClaim{address: address, at: &step.At, frame: int16(i), action: step.Action, strength: waitPossible})
}

// claimsOn returns the claims on an object that agree with its state, and with how sample waits
// for it. proven says that those of the strength waitProven are facts.
func (s *waitSearch) claimsOn(address uintptr, o *event.WaitObject, sample *waiter, how event.WaitKind) (claims []waitClaim, proven bool) {
	wanted := map[event.WaitKind]lockflow.Action{
		event.WaitSend: lockflow.Receive, event.WaitReceive: lockflow.Send, event.WaitGroup: lockflow.Signal, event.WaitCond: lockflow.Signal,
	}[how]
	if wanted == 0 && !how.IsLock() {
		return nil, false
	}
	// A lock has one writer, or as many readers as it counts. Weaker claims are for the places that are left.
	read, places := how.IsLock() && o.Count > 0, max(o.Count, 1)
	first, _ := slices.BinarySearchFunc(s.claims, address, func(c waitClaim, a uintptr) int { return cmp.Compare(c.address, a) })
	for _, c := range s.claims[first:] {
		if c.address != address || how.IsLock() && len(claims) >= places && c.strength != claims[len(claims)-1].strength {
			break
		}
		if c.action == wanted && c.read == read {
			claims = append(claims, c)
		}
	}
	// One that only may hold what it waits for is ruled out if others fill the places.
	isSelf := func(c waitClaim) bool { return c.strength >= waitPossible && s.waiters[c.waiter].object == address }
	others := slices.DeleteFunc(slices.Clone(claims), isSelf)
	if len(others) == 0 && how.IsLock() {
		for _, c := range s.byOffset {
			if c.read == read && !isSelf(c) && s.mayBeOn(c, address, sample) && s.pointsNear(c, address) {
				others = append(others, c)
			}
		}
	}
	if len(others) >= places || len(claims) == 0 {
		claims = others
	}
	return claims, len(claims) <= places || claims[places].strength != waitProven
}

// pointsNear reports whether a claim's frame, or one that it has called, points into the object that has an address.
func (s *waitSearch) pointsNear(c waitClaim, address uintptr) (points bool) {
	faulted(func() {
		const searched = 16 << 10
		if frames := &s.scratch.stack.Frames; s.readFrames(s.waiters[c.waiter].g) && int(c.frame)+1 < len(*frames) {
			object, end := s.find(address).extent(), (*frames)[c.frame+1].SP+waitArgumentBytes
			for at := max((*frames)[0].SP, end-searched); at < end && !points; at += wordSize {
				word := s.loadIfMapped(at)
				points = object.has(word) || s.isClosureOver(word, object)
			}
		}
	})
	return points
}

// isClosureOver reports whether a word is a small func value, such as mu.Unlock, that points into an object.
func (r *WaitReader) isClosureOver(word uintptr, object extent) bool {
	o := r.find(word)
	if o.base == 0 || o.base != word || o.noPointers || o.size > 8*wordSize || !r.text.has(load(word)) {
		return false
	}
	for at := word + wordSize; at < word+o.size; at += wordSize {
		if object.has(load(at)) {
			return true
		}
	}
	return false
}

// mayBeAt reports whether an address in the heap may be at an offset in its struct.
func (r *WaitReader) mayBeAt(address, offset uintptr) bool {
	o := r.find(address)
	return o.base != 0 && (address-r.startOf(o) == offset || o.isTiny() && offset <= address-o.base)
}

// startOf returns where the value in an object begins.
func (r *WaitReader) startOf(o object) uintptr {
	if !o.hasHeader() {
		return o.base
	}
	_, start := r.header(o)
	return start
}

// locker returns the innermost function at some return addresses that is not the runtime's or package sync's.
func (r *WaitReader) locker(pcs []uintptr) waitCall {
	for _, pc := range pcs {
		for _, call := range r.callsAt(pc) {
			if path := lockflow.Package(call.Function); path != "runtime" && path != "sync" && path != "internal/sync" {
				return call
			}
		}
	}
	return waitCall{}
}

func (r *WaitReader) lockerPackage(pcs []uintptr) string {
	return lockflow.Package(r.locker(pcs).Function)
}
