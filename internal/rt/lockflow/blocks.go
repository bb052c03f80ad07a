package lockflow

import (
	"slices"
	"sort"
)

// block is a run of instructions that is entered only at its start.
type block struct {
	start, end int // in the function's code
	next, from []*block
	// order puts a block after all that lead to it, but for loops. It is 0 if nothing leads there.
	order   int
	returns bool
	// slow is the successor that calls the slow path of an inlined Lock or Unlock. Locks are counted
	// as if it were always taken, so the processor's atomic instructions need not be understood.
	slow *block

	values  frameState // at its start
	varies  variation
	effects []effect
	locks   lockState // at its start
}

// function is a function while it is being worked through.
type function struct {
	*Analyzer
	name    string
	entry   uintptr
	code    []instruction
	blockOf []*block // for each instruction
	blocks  []*block // those that can be reached, in order
	keys    []lockKey
	slots   []slot // room for the state within a block
	// storedBefore is where its blocks begin in the Analyzer's storage.
	storedBefore int
}

// indexOf returns the first instruction at or past an address.
func (f *function) indexOf(pc uintptr) int {
	return sort.Search(len(f.code), func(i int) bool { return f.code[i].pc >= pc })
}

func (f *function) has(pc uintptr) bool { return f.entry <= pc && pc < f.code[len(f.code)-1].next }

// maxCases bounds a switch's table.
const maxCases = 1 << 10

// targets returns the instructions that can follow the one at i, if that ends a block. It uses room if that will do.
func (f *function) targets(i int, room *[2]int) (list []int, ends bool) {
	in, list := &f.code[i], room[:0]
	switch in.op {
	case opCall:
		return nil, f.callee(in.target()).neverReturns
	case opBranch:
		list = append(list, i+1)
		fallthrough
	case opJump:
		if f.has(in.target()) {
			list = append(list, f.indexOf(in.target()))
		}
	case opJumpTable:
		// The table's length is not known. To read on into the next one only adds paths.
		for at := f.tableBefore(i); at != 0 && len(list) < maxCases && f.has(f.program.Word(at)); at += wordSize {
			list = append(list, f.indexOf(f.program.Word(at)))
		}
	case opReturn, opStop:
	default:
		return nil, false
	}
	slices.Sort(list)
	return slices.DeleteFunc(slices.Compact(list), func(i int) bool { return i >= len(f.code) }), true
}

// tableBefore returns the address that was put in a register last before a jump, or 0.
func (f *function) tableBefore(jump int) uintptr {
	for i := jump - 1; i >= max(jump-8, 0); i-- {
		if in, then := &f.code[i], &f.code[i+1]; in.op == opAdd && in.base == absolute {
			if then.op == opAdd && then.base == in.register {
				return uintptr(in.offset + then.offset)
			}
			return in.target()
		}
	}
	return 0
}

// link cuts the code into blocks.
func (f *function) link() {
	starts := make([]bool, len(f.code)+1)
	for i := range f.code {
		list, ends := f.targets(i, new([2]int))
		starts[i+1] = starts[i+1] || ends
		for _, target := range list {
			starts[target] = true
		}
	}
	var current *block
	for i := range f.code {
		if i == 0 || starts[i] {
			if f.stored == len(f.storage) {
				f.storage = append(f.storage, new(block))
			}
			current, f.stored = f.storage[f.stored], f.stored+1
			*current = block{start: i, next: current.next[:0], from: current.from[:0], values: frameState{slots: current.values.slots[:0]}}
		}
		f.blockOf, current.end = append(f.blockOf, current), i+1
	}

	f.visit(f.blockOf[0])
	slices.Reverse(f.blocks)
	for i, b := range f.blocks {
		b.order = i + 1
	}
}

// visit links b to what follows, and lists it after all of that.
func (f *function) visit(b *block) {
	b.order = -1
	last := &f.code[b.end-1]
	list, ends := f.targets(b.end-1, new([2]int))
	if !ends && b.end < len(f.code) {
		list = []int{b.end}
	}
	b.returns = last.op == opReturn || last.op == opJump && !f.has(last.target())
	for _, i := range list {
		next := f.blockOf[i]
		if b.next, next.from = append(b.next, next), append(next.from, b); next.order == 0 {
			f.visit(next)
		}
	}
	f.blocks = append(f.blocks, b)
}

// markSlow finds the branch that chooses between b and a fast path.
func (b *block) markSlow() {
	for len(b.from) == 1 && b.from[0].order < b.order {
		if len(b.from[0].next) > 1 {
			b.from[0].slow = b
			return
		}
		b = b.from[0]
	}
}

// reachable returns the blocks that can come after b, by their order.
func (f *function) reachable(b *block) []bool {
	seen := make([]bool, len(f.blocks)+1)
	for todo := slices.Clone(b.next); len(todo) > 0; {
		if b, todo = todo[len(todo)-1], todo[:len(todo)-1]; !seen[b.order] {
			seen[b.order], todo = true, append(todo, b.next...)
		}
	}
	return seen
}
