package lockflow

import "slices"

// Loops tells loops that work from those that only wait, which their stacks do not.
type Loops struct {
	Arch string // amd64 or arm64
	// Code returns the code from an address on, for at least one instruction, or nil.
	Code func(pc uintptr) []byte
	// Polls reports whether the function at an entry only looks for something to do.
	Polls func(entry uintptr) bool
}

const (
	// maxIdleLoop is the most instructions that it takes to test a few variables.
	maxIdleLoop = 12
	// leastWork is more instructions that compute than it takes to count the turns.
	leastWork = 2
	maxVisits = 2000
)

// at returns what the instruction at an address does, or nothing.
func (l Loops) at(pc uintptr) []instruction {
	code, size := l.Code(pc), 4
	if l.Arch == "amd64" {
		x := x86{code: code}
		x.read()
		size = len(code) - len(x.code)
	}
	return machines[l.Arch].decode(nil, code[:min(size, len(code))], pc)
}

// successors returns where its function may go on after an instruction.
func (in *instruction) successors() []uintptr {
	switch in.op {
	case opJump:
		return []uintptr{in.target()}
	case opBranch:
		return []uintptr{in.target(), in.next}
	case opJumpTable, opReturn, opStop:
		return nil
	}
	return []uintptr{in.next}
}

// IsIdle reports whether an instruction lies on a loop whose turns change nothing: it only loads and
// compares, and no turn leaves a value for the next, as a walk along a list does.
func (l Loops) IsIdle(start uintptr) bool {
	acts := func(in instruction) bool {
		return in.computes || in.width > 0 || in.op == opStore || in.op == opCall || in.op == opCallRegister
	}
	var follow func(pc uintptr, path []instruction) bool
	follow = func(pc uintptr, path []instruction) bool {
		if pc == start && len(path) > 0 {
			return !carriesValue(path)
		}
		here := l.at(pc)
		if len(here) == 0 || len(path) >= maxIdleLoop || slices.ContainsFunc(here, acts) {
			return false
		}
		path = append(path, here...)
		return slices.ContainsFunc(here[0].successors(), func(next uintptr) bool { return follow(next, path) })
	}
	return follow(start, nil)
}

// carriesValue reports whether some register of a loop depends on what earlier turns have put there.
func carriesValue(loop []instruction) bool {
	sets := func(in instruction) uint32 {
		if in.op == opLoad || in.op == opAdd {
			return 1 << in.register
		}
		return in.spoils &^ (1 << zeroRegister)
	}
	var carried uint32
	for _, in := range loop {
		carried |= sets(in)
	}
	for _, in := range slices.Concat(loop, loop) { // the first turn began in the middle
		if in.base == anywhere || in.base >= 0 && carried&(1<<in.base) != 0 {
			carried |= sets(in)
		} else {
			carried &^= sets(in)
		}
	}
	return carried != 0
}

// Poll is how a loop looks for something to do.
type Poll uint8

// The polls.
const (
	AnyPoll Poll = iota
	// TryPoll returns false or nil if it finds nothing.
	TryPoll
	// SelectPoll is selectgo, which is a poll only with a default.
	SelectPoll
)

// turn is one way round a loop, as far as it has been followed.
type turn struct {
	pc, skipped uintptr // the latter is where the code begins that the last jump passed over
	work        int
	// method has a bit for each register that was loaded with some other function than a context's Done or Err.
	method             uint32
	tested, hasDefault bool
}

// WorksBetween takes the address at which a function goes on from a poll. It reports whether that is in a
// loop, and whether each turn that finds nothing computes something or calls a function that does not poll.
func (l Loops) WorksBetween(start uintptr, poll Poll) (loops, works bool) {
	seen := map[turn]bool{}
	for todo := []turn{{pc: start, tested: poll == AnyPoll}}; len(todo) > 0; todo = todo[1:] {
		t := todo[0]
		here := l.at(t.pc)
		if len(here) == 0 {
			continue
		}
		for i := range here {
			if in := &here[i]; in.next != start || in.op != opCall && in.op != opCallRegister { // which is the poll itself
				l.execute(&t, in)
			}
		}
		for _, t.pc = range t.waysOn(&here[len(here)-1]) {
			switch {
			case len(seen) > maxVisits, t.pc == start && (t.work < leastWork || poll == SelectPoll && !t.hasDefault):
				return true, false
			case t.pc == start:
				loops = true
			case !seen[t]:
				seen[t], todo = true, append(todo, t)
			}
		}
	}
	return loops, loops
}

func (l Loops) execute(t *turn, in *instruction) {
	const doneAt, errAt = 32, 40 // in the table of a context's methods
	m := machines[l.Arch]
	switch {
	case in.op == opCall && !l.Polls(in.target()), in.op == opCallRegister && t.method&(1<<in.register) != 0:
		t.work, t.method = leastWork, 0
	case in.op == opCall, in.op == opCallRegister:
		t.method = 0
	case in.computes:
		t.work = min(t.work+1, leastWork)
	case in.op == opLoad:
		if t.method &^= 1 << in.register; in.base != m.sp && in.offset != doneAt && in.offset != errAt {
			t.method |= 1 << in.register
		}
	case in.op == opAdd && in.register == m.selectBlocks:
		t.hasDefault = in.base == number && in.offset == 0
	}
}

// waysOn returns the successors of an instruction that the turn takes.
func (t *turn) waysOn(in *instruction) []uintptr {
	next := in.successors()
	switch in.op {
	case opJump:
		t.skipped = in.next
	case opBranch:
		if !t.tested && in.onNothing != eitherWay {
			next = next[in.onNothing-taken:][:1]
		} else if t.skipped != 0 && t.skipped <= in.target() && in.target() < in.pc {
			next = next[:1] // an inner loop begins with a jump over its body, and is taken to make a turn
		}
		t.tested, t.skipped, t.method = true, 0, 0
	}
	return next
}
