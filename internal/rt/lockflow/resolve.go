package lockflow

import "slices"

// Frame is a call on a goroutine's stack.
type Frame struct {
	ReturnAddress uintptr // in its function
	SP            uintptr
}

// Stack is a goroutine's frames, innermost first, and a way to read what they point to.
type Stack struct {
	Frames []Frame
	// Load returns 0 for an address that it cannot read.
	Load func(address uintptr) uintptr
}

// Resolve returns what a Value of frame i is, or 0. It is exact if the very word is still on the
// stack or is a constant, and not if memory that may have changed was read again.
func (a *Analyzer) Resolve(s *Stack, i int, v Value) (address uintptr, exact bool) {
	return a.resolve(s, i, v, maxInwards, true)
}

// ResolveStep returns the address that a step of frame i will act on, or 0. isUnused reports whether the frame is
// done with the word at an offset. Such a word is written again before the step, as a loop's variable is.
func (a *Analyzer) ResolveStep(s *Stack, i int, step *Step, isUnused func(offset int32) bool) uintptr {
	word := step.Address.offsets[0]
	comesFromWord := func(v Value) bool { return v.root == rootFrame && v.loads > 0 && v.offsets[0] == word }
	isCopy := func(o slot) bool { return comesFromWord(o.value) && !isUnused(o.offset) }
	if comesFromWord(step.Address) && isUnused(word) && !slices.ContainsFunc(a.At(s.Frames[i].ReturnAddress).slots, isCopy) {
		return 0
	}
	address, _ := a.Resolve(s, i, step.Address)
	return address
}

// maxInwards is how many callees are searched for an argument that their caller has not kept.
const maxInwards = 3

func (a *Analyzer) resolve(s *Stack, i int, v Value, inwards int, outwards bool) (uintptr, bool) {
	frame := s.Frames[i]
	site := a.At(frame.ReturnAddress)
	switch {
	case v.root <= rootNumber:
		return 0, false
	case v.is(rootProgram):
		return a.Global(v), true
	case v.is(rootFrame):
		return frame.SP + uintptr(v.Offset()), true
	}
	for n := range site.slots {
		if o := &site.slots[n]; o.value.SameBase(v) {
			return shifted(s.Load(frame.SP+uintptr(o.offset)), v.Offset()-o.value.Offset()), true
		}
	}
	// A wrapper that an indirect call goes through may change an argument and leave no frame.
	for _, r := range site.registers {
		if inwards > 0 && i > 0 && r.value.SameBase(v) && site.calls == a.At(s.Frames[i-1].ReturnAddress).entry {
			if address, exact := a.resolve(s, i-1, Value{root: rootArgument + r.offset}, inwards-1, false); address != 0 {
				return shifted(address, v.Offset()-r.value.Offset()), exact
			}
		}
	}
	switch {
	case v.loads > 0:
		from := v.source()
		if _, overwritten := slotAt(site.slots, from.Offset()); overwritten && from.is(rootFrame) {
			return 0, false
		}
		if address, _ := a.resolve(s, i, from, inwards, outwards); address != 0 {
			return shifted(s.Load(address), v.Offset()), false
		}
	case v.isArgument() && outwards && i+1 < len(s.Frames):
		caller := a.At(s.Frames[i+1].ReturnAddress)
		given, _ := slotAt(caller.registers, v.root-rootArgument)
		address, exact := a.resolve(s, i+1, given, 0, true)
		return shifted(address, v.Offset()), exact && caller.calls == site.entry
	}
	return 0, false
}

func shifted(address uintptr, offset int32) uintptr {
	if address == 0 {
		return 0
	}
	return address + uintptr(offset)
}
