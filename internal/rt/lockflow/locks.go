package lockflow

import "slices"

const maxKeys = 24

// balance is a set of possibilities, for one lock at one instruction.
type balance uint8

const (
	released  balance = 1 << iota // the function has unlocked what it did not lock
	untouched                     // or has unlocked all that it locked
	held
	// The same three follow, for paths on which an Unlock has been deferred.
	deferredShift = 3
)

func (b balance) now() balance { return (b | b>>deferredShift) & 7 }

func (b balance) isDeferred() bool { return b>>deferredShift != 0 }

// after returns the balance after a Lock or an Unlock.
func (b balance) after(action Action) balance {
	const ends = 1<<deferredShift | 1
	if action == acquire {
		return b&^(held*ends)<<1 | b&(held*ends)
	}
	return b&^(released*ends)>>1 | b&(released*ends)
}

// lockState is the balance of each of a function's keys, and the effect that took it.
type lockState struct {
	balances [maxKeys]balance
	taken    [maxKeys]*effect
}

// findKeys lists the locks that the function touches. Calls through interfaces get half the room at most.
func (f *function) findKeys() {
	for _, b := range f.blocks {
		for _, e := range b.effects {
			if e.action <= release && !slices.Contains(f.keys, e.lockKey) && len(f.keys) < maxKeys && (!e.IsDynamic() || len(f.keys) < maxKeys/2) {
				f.keys = append(f.keys, e.lockKey)
			}
		}
	}
}

// does reports whether the function has an action on a key anywhere.
func (f *function) does(action Action, key lockKey) bool {
	return f.hasEffect(func(e effect) bool { return e.action == action && e.lockKey == key })
}

func (f *function) hasEffect(match func(effect) bool) bool {
	return slices.ContainsFunc(f.blocks, func(b *block) bool { return slices.ContainsFunc(b.effects, match) })
}

func (f *function) apply(s *lockState, e *effect) {
	k := slices.Index(f.keys, e.lockKey)
	if e.action > release || k < 0 {
		return
	}
	if e.action == release && s.balances[k].now()&held == 0 {
		for other, key := range f.keys {
			if s.balances[other].now()&held != 0 && key.mayBe(e.lockKey) {
				k = other
			}
		}
	}
	before := s.balances[k]
	after := before.after(e.action)
	switch {
	case !e.deferred:
	case e.maybe:
		s.balances[k] = before.now() << deferredShift
		return
	case before.now()&held != 0:
		after = held << deferredShift // whatever else seemed possible, nobody defers the Unlock of what is not locked
	case !f.does(acquire, e.lockKey):
		after, s.taken[k] = held<<deferredShift, e // by TryLock, or by the caller
	default:
		after = before.now() << deferredShift
	}
	// What one callee may lock and another may unlock, as a transaction's Begin and Rollback do, is unlocked after both.
	if e.maybe && (e.action == acquire || s.taken[k] == nil || !s.taken[k].maybe) {
		after |= before
	} else if e.maybe {
		after = before&^(held|held<<deferredShift) | after&^(released|released<<deferredShift)
	}
	if s.balances[k] = after; e.action == acquire {
		s.taken[k] = e
	}
}

// followLocks gives each block its lockState.
func (f *function) followLocks() {
	for k := range f.keys {
		f.blocks[0].locks.balances[k] = untouched
	}
	for changed := len(f.keys) > 0; changed; {
		changed = false
		for _, b := range f.blocks {
			s := f.locksBefore(b, b.end)
			for _, next := range b.next {
				if (b.slow == nil || b.slow == next) && f.mergeLocks(next, &s, next.order <= b.order) {
					changed = true
				}
			}
		}
	}
}

func (f *function) mergeLocks(b *block, s *lockState, loops bool) (changed bool) {
	for k, key := range f.keys {
		balance := s.balances[k]
		if loops && balance != 0 && f.changesIn(b, key.Address) {
			balance = untouched // the next turn has another lock
		}
		if balance&^b.locks.balances[k] != 0 {
			b.locks.balances[k], changed = b.locks.balances[k]|balance, true
		}
		if b.locks.taken[k] == nil && balance.now()&held != 0 && s.taken[k] != nil {
			b.locks.taken[k], changed = s.taken[k], true
		}
	}
	return changed
}

// changesIn reports whether v is made anew in each turn of the loop that begins with b.
func (f *function) changesIn(b *block, v Value) bool {
	if v.root == rootFrame {
		return slices.Contains(b.varies.slots, v.offsets[0])
	}
	return v.madeAt() >= 0 && f.blockOf[v.madeAt()].order >= b.order
}

// locksBefore returns the state before the instruction at i, which is in b or ends it.
func (f *function) locksBefore(b *block, i int) lockState {
	s := b.locks
	if s.balances[0] == 0 { // no path has come here yet
		return s
	}
	for n := range b.effects {
		if e := &b.effects[n]; e.index < i || e.index == i && e.deferred {
			f.apply(&s, e)
		}
	}
	return s
}

// summary is what a function has done once it returns.
type summary struct {
	effects []effect // in terms of its arguments
	leaks   []Leak
}

// Leak is a way for a function to end with a lock still held.
type Leak struct {
	lockKey
	Kind LeakKind
	At   []uintptr // return addresses, from the Lock out to the function
}

// LeakKind says how. Those that are likelier to be mistakes come first.
type LeakKind uint8

// The kinds.
const (
	OnSomeReturns LeakKind = iota
	OnEveryReturn
	OnPanic
)

// maxSignals bounds the actions on channels that are kept of a function, and of a select.
const maxSignals = 16

func (f *function) summarize() *summary {
	var end lockState
	sum, exit := new(summary), new(block)
	for _, b := range f.blocks {
		if b.returns {
			s := f.locksBefore(b, b.end)
			f.mergeLocks(exit, &s, false)
		}
		for _, e := range b.effects {
			known := func(o effect) bool { return o.action == e.action && o.lockKey == e.lockKey }
			if e.action > release && (e.Address.isArgument() || e.Address.root == rootProgram) &&
				len(sum.effects) < maxSignals && !slices.ContainsFunc(sum.effects, known) {
				sum.effects = append(sum.effects, e)
			}
			if k := slices.Index(f.keys, e.lockKey); k >= 0 && e.action == acquire && end.taken[k] == nil {
				end.taken[k] = &e
			}
		}
	}
	for k, key := range f.keys {
		balance, taken := exit.locks.balances[k], exit.locks.taken[k]
		switch {
		case key.IsDynamic():
			if balance&(held|released) == held && taken != nil && f.does(release, key) {
				sum.leaks = append(sum.leaks, Leak{key, OnSomeReturns, taken.at})
			}
		case balance.isDeferred() && balance&held == 0:
			if end.taken[k] == nil { // it unlocks for its caller
				sum.effects = append(sum.effects, effect{action: release, lockKey: key, maybe: true})
			}
		case balance&(held|released) == held && taken != nil:
			leak := Leak{key, OnSomeReturns, taken.at}
			if balance == held && !taken.maybe && !f.does(release, key) {
				leak.Kind = OnEveryReturn
			}
			sum.leaks = append(sum.leaks, leak)
			// If a callee may lock and this function unlocks, the paths that seem to leak are mostly those on which the callee failed.
			if !taken.maybe || !f.hasEffect(func(e effect) bool { return e.action == release && e.mayBe(key) }) {
				sum.effects = append(sum.effects, effect{action: acquire, lockKey: key, maybe: balance != held, at: taken.at})
			}
		case balance&(held|released) == released:
			sum.effects = append(sum.effects, effect{action: release, lockKey: key, maybe: balance != released})
		case end.taken[k] != nil:
			sum.leaks = append(sum.leaks, Leak{key, OnPanic, end.taken[k].at})
		}
	}
	return sum
}
