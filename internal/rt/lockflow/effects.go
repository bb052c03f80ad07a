package lockflow

import (
	"slices"
	"strings"
)

// Action is something that code does to a lock, a channel, a WaitGroup or a Cond.
type Action uint8

// The actions.
const (
	acquire Action = iota + 1
	release
	Receive
	Send   // or close
	Signal // Done, Signal or Broadcast
	selects
	add // to a WaitGroup
)

// primitive is a function whose action is known. Its first argument is the object, but for an offset.
type primitive struct {
	action Action
	read   bool
	slow   bool // it is the slow path of what was inlined
	offset int32
}

// ReaderSemaphore is the offset in a sync.RWMutex of what its readers wait on.
const ReaderSemaphore = 12

// condList is the offset in a sync.Cond of its list of waiters.
const condList = 16

var primitives = map[string]primitive{
	"sync.(*Mutex).Lock":                {action: acquire},
	"sync.(*Mutex).Unlock":              {action: release},
	"sync.(*RWMutex).Lock":              {action: acquire},
	"sync.(*RWMutex).Unlock":            {action: release},
	"sync.(*RWMutex).RLock":             {action: acquire, read: true},
	"sync.(*RWMutex).RUnlock":           {action: release, read: true},
	"sync.(*rlocker).Lock":              {action: acquire, read: true},
	"sync.(*rlocker).Unlock":            {action: release, read: true},
	"internal/sync.(*Mutex).Lock":       {action: acquire},
	"internal/sync.(*Mutex).Unlock":     {action: release},
	"internal/sync.(*Mutex).lockSlow":   {action: acquire, slow: true},
	"internal/sync.(*Mutex).unlockSlow": {action: release, slow: true},
	"sync.runtime_SemacquireRWMutexR":   {action: acquire, read: true, slow: true, offset: -ReaderSemaphore},
	"sync.(*RWMutex).rUnlockSlow":       {action: release, read: true, slow: true},

	"runtime.chanrecv1":                {action: Receive},
	"runtime.chanrecv2":                {action: Receive},
	"runtime.chansend1":                {action: Send},
	"runtime.selectnbsend":             {action: Send},
	"runtime.closechan":                {action: Send},
	"runtime.selectgo":                 {action: selects},
	"sync.(*WaitGroup).Add":            {action: add},
	"sync.(*WaitGroup).Done":           {action: Signal},
	"sync.(*Cond).Signal":              {action: Signal},
	"sync.(*Cond).Broadcast":           {action: Signal},
	"sync.runtime_notifyListNotifyOne": {action: Signal, offset: -condList},
	"sync.runtime_notifyListNotifyAll": {action: Signal, offset: -condList},
}

// Locks reports whether a function is the Lock method of one of package sync's Lockers, and whether it locks for reading.
func Locks(function string) (locks, read bool) {
	p := primitives[function]
	return p.action == acquire, p.read
}

// effect is an action at an instruction.
type effect struct {
	index  int
	action Action
	lockKey
	inCallee bool
	maybe    bool // a callee does it on some paths only
	deferred bool
	at       []uintptr // return addresses, from the action out to this function
}

// lockKey is an object within one function.
type lockKey struct {
	Address Value
	// Methods is the method table, if the object is an interface's value. It may then be no lock at all.
	Methods Value
	Read    bool
}

// IsDynamic reports whether Methods is set.
func (k lockKey) IsDynamic() bool { return k.Methods.root != rootUnknown }

// mayBe reports whether two keys may be one lock, as db.mu and tx.db.mu are.
func (k lockKey) mayBe(other lockKey) bool {
	return k.Read == other.Read && !k.IsDynamic() && !other.IsDynamic() && k.Address.Offset() == other.Address.Offset()
}

// The places of sync.Locker's methods in a method table.
const (
	LockMethod   = 24
	unlockMethod = 32
)

// findEffects lists the effects of a block.
func (f *function) findEffects(b *block) {
	s := frameState{b.values.registers, append(f.slots[:0], b.values.slots...)}
	defer func() { f.slots = s.slots }()
	// A closure is filled in by several stores, so it is looked at by the next jump, or call but the race detector's.
	type closure struct {
		code    uintptr
		context Value
	}
	var closures []closure
	for i := b.start; i < b.end; i++ {
		in := &f.code[i]
		isCall := in.op == opCall || in.op == opCallRegister || in.op == opJump && b.returns
		if in.op == opStore {
			if to, code := f.address(&s, in), f.closureCode(s.registers[in.register]); to.is(rootFrame) && code != 0 {
				closures = append(closures, closure{code, to})
			}
		}
		if !isCall {
			f.step(&s, i)
		}
		if isCall && !strings.HasPrefix(f.callee(in.target()).name, "runtime.race") || i == b.end-1 {
			for _, c := range closures {
				call := frameState{slots: s.slots}
				call.registers[f.machine.closure] = c.context
				f.addSummary(b, i, &call, c.code, true)
			}
			closures = closures[:0]
		}
		if isCall {
			f.addCall(b, i, &s)
			f.step(&s, i)
		}
	}
}

// closureCode returns the code of a function literal or of a defer statement, if v is that code
// or a closure of it that captures nothing. Any such function that unlocks is taken to be deferred.
func (f *function) closureCode(v Value) uintptr {
	if v.is(rootProgram) {
		address := f.origin + uintptr(v.Offset())
		for _, code := range []uintptr{address, f.program.Word(address)} {
			if c := f.callee(code); c.isClosure && c.entry == code {
				return code
			}
		}
	}
	return 0
}

func (f *function) addCall(b *block, i int, s *frameState) {
	in, argument := &f.code[i], func(n int) Value { return s.registers[f.machine.arguments[n]] }
	emit := func(action Action, key lockKey) {
		b.effects = append(b.effects, effect{index: i, action: action, lockKey: key, at: []uintptr{in.next}})
	}
	target := in.target()
	if in.op == opCallRegister {
		v := s.registers[in.register]
		switch {
		case v.is(rootProgram):
			target = f.origin + uintptr(v.Offset())
		case v.loads == 0 || v.Offset() != 0:
			return
		case v.source().is(rootProgram): // a closure that captures nothing, or a method table that is known
			target = f.program.Word(f.origin + uintptr(v.source().Offset()))
		default:
			if action := map[int32]Action{LockMethod: acquire, unlockMethod: release}[v.source().Offset()]; action != 0 {
				emit(action, lockKey{Address: argument(0), Methods: v.source().plus(-v.source().Offset())})
			}
			return
		}
	}
	switch p := f.callee(target).primitive; p.action {
	case 0:
		f.addSummary(b, i, s, target, false)
	case add:
		if argument(1) == (Value{root: rootNumber}).plus(-1) {
			emit(Signal, lockKey{Address: argument(0)})
		}
	case selects:
		// The cases are pairs of words that begin with the channel, those that send first.
		sends, receives := argument(3), argument(4)
		for n := int32(0); sends.is(rootNumber) && receives.is(rootNumber) && n < min(sends.Offset()+receives.Offset(), maxSignals); n++ {
			action := Receive
			if n < sends.Offset() {
				action = Send
			}
			emit(action, lockKey{Address: s.load(argument(0).plus(2 * wordSize * n))})
		}
	default:
		if emit(p.action, lockKey{Address: argument(0).plus(p.offset), Read: p.read}); p.slow {
			b.markSlow()
		}
	}
}

// looksInto reports whether a call of target, which is in c, needs c's summary.
// Only the function that was asked about looks into other packages. That bounds the work.
func (f *function) looksInto(c *callee, target uintptr) bool {
	return c.entry != 0 && c.entry == target && !isRuntime(c.name) && (f.depth == 0 || Package(c.name) == Package(f.name))
}

// summarizeCallees reads what f calls directly, before f has blocks of its own. Otherwise
// every function in a chain of calls would hold its blocks at once, which takes megabytes.
func (f *function) summarizeCallees() {
	for i := range f.code {
		if in := &f.code[i]; in.op == opCall {
			if c := f.callee(in.target()); c.primitive.action == 0 && f.looksInto(c, in.target()) {
				f.summaryOf(c)
			}
		}
	}
}

// addSummary adds what a call of a function leaves behind.
func (f *function) addSummary(b *block, i int, s *frameState, target uintptr, deferred bool) {
	c := f.callee(target)
	if !f.looksInto(c, target) {
		return
	}
	for _, e := range f.summaryOf(c).effects {
		if deferred && e.action == acquire {
			continue
		}
		e.index, e.inCallee, e.deferred, e.Address = i, true, deferred, s.translate(e.Address)
		if e.at = append(slices.Clip(e.at), f.code[i].next); deferred {
			e.at = e.at[len(e.at)-1:]
		}
		// A helper may lock what it has looked up, and return the function that unlocks it.
		if e.Address.root != rootUnknown || e.action == release || e.action == acquire && !e.maybe && f.depth == 0 {
			b.effects = append(b.effects, e)
		}
	}
}

func isRuntime(function string) bool {
	return strings.HasPrefix(function, "runtime.") || strings.HasPrefix(function, "internal/")
}

// Package returns the import path in a function's name.
func Package(function string) string {
	function, _, _ = strings.Cut(function, "[")
	slash := strings.LastIndexByte(function, '/') + 1
	return function[:slash+max(strings.IndexByte(function[slash:], '.'), 0)]
}
