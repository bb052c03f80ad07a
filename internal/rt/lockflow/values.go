package lockflow

import "slices"

const wordSize = 8

// Value says how a word was come by: from a root, by adding an offset, and then some times over by
// loading and adding another. Memory outside the frame is taken not to change, so that the Lock
// and the Unlock of s.conn.mu have equal Values.
type Value struct {
	root, loads int32
	offsets     [5]int32
}

// The roots.
const (
	rootUnknown  = iota
	rootNumber   // zero
	rootProgram  // [Analyzer.origin]
	rootFrame    // the stack pointer, once the frame has been made
	rootArgument // and on: each register, as the function was given it
	// rootResult and on: each register, as each instruction left it, or as paths brought it there.
	rootResult = rootArgument + registers
)

func result(index int, r register) Value {
	return Value{root: rootResult + int32(2*index*registers) + int32(r)}
}

func merged(index int, r register) Value { return Value{root: result(index, r).root + registers} }

// madeAt returns the instruction that v's root comes from, or -1.
func (v Value) madeAt() int {
	if v.root < rootResult {
		return -1
	}
	return int(v.root-rootResult) / (2 * registers)
}

func (v Value) isArgument() bool { return rootArgument <= v.root && v.root < rootResult }

func (v Value) is(root int32) bool { return v.root == root && v.loads == 0 }

// Offset returns what was added last. For a field, that is its place in its object.
func (v Value) Offset() int32 { return v.offsets[v.loads] }

func (v Value) plus(offset int32) Value {
	v.offsets[v.loads] += offset
	return v
}

// SameBase reports whether two Values differ by a known distance.
func (v Value) SameBase(w Value) bool {
	return v.root == w.root && v.root != rootUnknown && v.plus(-v.Offset()) == w.plus(-w.Offset())
}

// source returns the address that v was loaded from.
func (v Value) source() Value {
	v.offsets[v.loads] = 0
	v.loads--
	return v
}

// slot is a word of the frame whose Value is known.
type slot struct {
	offset int32
	value  Value
}

// maxSlots bounds what is remembered of a frame.
const maxSlots = 96

// frameState is what the registers and the frame hold.
type frameState struct {
	registers [registers]Value
	slots     []slot
}

func (s *frameState) clone() frameState { return frameState{s.registers, slices.Clone(s.slots)} }

func slotAt(slots []slot, offset int32) (Value, bool) {
	for i := range slots {
		if slots[i].offset == offset {
			return slots[i].value, true
		}
	}
	return Value{}, false
}

func (s *frameState) load(address Value) Value {
	if address.is(rootFrame) {
		if v, ok := slotAt(s.slots, address.Offset()); ok {
			return v
		}
	}
	if address.root <= rootNumber || int(address.loads) == len(address.offsets)-1 {
		return Value{}
	}
	address.loads++
	return address
}

// forget drops the slots that a store overlaps.
func (s *frameState) forget(address Value, width int32) {
	if start := address.Offset(); address.is(rootFrame) {
		s.slots = slices.DeleteFunc(s.slots, func(o slot) bool { return o.offset < start+width && start < o.offset+wordSize })
	}
}

func (s *frameState) store(address, v Value) {
	if s.forget(address, wordSize); !address.is(rootFrame) {
		return
	}
	if len(s.slots) == maxSlots { // the first half stays, since arguments are saved early
		s.slots = slices.Delete(s.slots, maxSlots/2, maxSlots/2+1)
	}
	s.slots = append(s.slots, slot{address.Offset(), v})
}

// translate returns what a callee's Value is to the caller, whose state at the call is s. One
// that the caller cannot know keeps only its offset.
func (s *frameState) translate(v Value) Value {
	if v.root == rootProgram {
		return v
	}
	if v.isArgument() {
		mine := s.registers[v.root-rootArgument].plus(v.offsets[0])
		for i := range v.loads {
			mine = s.load(mine).plus(v.offsets[i+1])
		}
		if mine.root != rootUnknown {
			return mine
		}
	}
	return Value{}.plus(v.Offset())
}

// address returns an instruction's base plus its offset.
func (f *function) address(s *frameState, in *instruction) Value {
	switch in.base {
	case anywhere:
		return Value{}
	case absolute:
		return Value{root: rootProgram}.plus(int32(in.offset - int64(f.origin)))
	case number:
		return Value{root: rootNumber}.plus(int32(in.offset))
	}
	return s.registers[in.base].plus(int32(in.offset))
}

// step applies the instruction at i. The stack pointer never changes: between a function's
// first and last few instructions, it does not.
func (f *function) step(s *frameState, i int) {
	in := &f.code[i]
	spoils := in.spoils
	switch in.op {
	case opAdd, opLoad:
		v := f.address(s, in)
		if in.op == opLoad {
			v = s.load(v)
		}
		if s.registers[in.register] = v; v.root == rootUnknown {
			spoils = 1 << in.register
		}
	case opStore:
		s.store(f.address(s, in), s.registers[in.register])
	case opCall, opCallRegister:
		if spoils = 1<<registers - 1; in.op == opCall && f.callee(in.target()).keepsRegisters {
			spoils = f.machine.scratch
		}
	case opOther:
		if in.width != 0 {
			s.forget(f.address(s, in), int32(in.width))
		}
	}
	for r := register(0); spoils != 0; r, spoils = r+1, spoils>>1 {
		if spoils&1 != 0 {
			s.registers[r] = result(i, r)
		}
	}
	s.registers[f.machine.sp] = Value{root: rootFrame}
}

// variation lists what differs between the paths into a block.
type variation struct {
	registers uint32
	slots     []int32
}

// merge makes b's state at its start agree with one more path, and reports whether it had to change.
func (b *block) merge(s *frameState) (changed bool) {
	for r := range register(registers) {
		if b.varies.registers&(1<<r) == 0 && b.values.registers[r] != s.registers[r] {
			b.varies.registers, changed = b.varies.registers|1<<r, true
		}
	}
	for _, o := range b.values.slots {
		if v, _ := slotAt(s.slots, o.offset); v != o.value {
			b.varies.slots, changed = append(b.varies.slots, o.offset), true
		}
	}
	b.dropWhatVaries()
	return changed
}

func (b *block) dropWhatVaries() {
	for r := range register(registers) {
		if b.varies.registers&(1<<r) != 0 {
			b.values.registers[r] = merged(b.start, r)
		}
	}
	b.values.slots = slices.DeleteFunc(b.values.slots, func(o slot) bool { return slices.Contains(b.varies.slots, o.offset) })
}

const maxRounds = 12

// followValues gives each block its state. It hopes that loops change nothing, and starts over
// each time that it learns otherwise. It reports false if that does not settle.
func (f *function) followValues() bool {
	var start frameState
	for r := range start.registers {
		start.registers[r] = Value{root: rootArgument + int32(r)}
	}
	start.registers[f.machine.sp] = Value{root: rootFrame}
	for range maxRounds {
		entered, settled := make([]bool, len(f.blocks)+1), true
		enter := func(b *block, s *frameState) bool {
			if entered[b.order] {
				return b.merge(s)
			}
			entered[b.order], b.values = true, frameState{s.registers, append(b.values.slots[:0], s.slots...)}
			b.dropWhatVaries()
			return false
		}
		enter(f.blocks[0], &start)
		for _, b := range f.blocks {
			s := frameState{b.values.registers, append(f.slots[:0], b.values.slots...)}
			for i := b.start; i < b.end; i++ {
				f.step(&s, i)
			}
			f.slots = s.slots
			for _, next := range b.next {
				if enter(next, &s) && next.order <= b.order {
					settled = false
				}
			}
		}
		if settled {
			return true
		}
	}
	return false
}
