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
	maxVisits = 4000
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

// WorksBetween reports whether the poll that returns to an address is in a loop that, having found nothing, always
// computes something or calls a function that does not poll. If the poll is selectgo, it must have a default.
func (l Loops) WorksBetween(returnsTo uintptr, isSelect bool) (loops bool) {
	type visit struct {
		pc, skipped        uintptr
		work               int
		tested, hasDefault bool
	}
	seen, block := map[visit]bool{}, machines[l.Arch].selectBlocks
	for todo := []visit{{pc: returnsTo}}; len(todo) > 0; todo = todo[1:] {
		v := todo[0]
		here := l.at(v.pc)
		if len(here) == 0 {
			continue
		}
		in := here[len(here)-1]
		switch isCall := in.op == opCall || in.op == opCallRegister; {
		case len(seen) > maxVisits, isCall && in.next == returnsTo && (v.work < leastWork || isSelect && !v.hasDefault):
			return false
		case isCall && in.next == returnsTo:
			loops = true
			continue
		case in.op == opCall && !l.Polls(in.target()):
			v.work = leastWork
		case in.computes:
			v.work = min(v.work+1, leastWork)
		case in.op == opAdd && in.register == block:
			v.hasDefault = in.base == number && in.offset == 0
		case in.spoils&(1<<block) != 0:
			v.hasDefault = false
		}
		next := in.successors()
		switch in.op {
		case opJump:
			v.skipped = in.next
		case opBranch:
			if !v.tested && in.onNothing != eitherWay {
				next = next[in.onNothing-taken:][:1]
			} else if v.skipped != 0 && v.skipped <= in.target() && in.target() < in.pc {
				next = next[:1] // an inner loop begins with a jump over its body, and is taken to make a turn
			}
			v.tested, v.skipped = true, 0
		}
		for _, v.pc = range next {
			if !seen[v] {
				seen[v], todo = true, append(todo, v)
			}
		}
	}
	return loops
}
