//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"math/bits"
	"reflect"
	"strings"
)

// A small object does not record its type, and a global or a stack slot does not either.
// The functions here recognise such an object by what it holds.

// mapGroups reports whether o is the header of a map, and returns its first array of groups.
func (p *process) mapGroups(o object) (groups object, isMap bool) {
	if !o.hasBitmap() || o.size != p.types.allocationFor(p.mapType.size) || p.pointerMask(o) != 1<<(p.MapDirectory/wordSize) {
		return object{}, false
	}
	used, tables, next := load(o.base+p.MapUsed), load(o.base+p.MapDirectoryLength), load(o.base+p.MapDirectory)
	// The seed is random, so it is almost never a small number.
	if load(o.base+p.MapSeed)>>32 == 0 || used > 1<<40 || tables&(tables-1) != 0 || tables == 0 && used > 8 {
		return object{}, false
	}
	if tables == 0 {
		return p.find(next), true
	}
	if p.find(next).base == 0 || next%wordSize != 0 {
		return object{}, false
	}
	table := p.find(load(next))
	if !table.hasBitmap() || p.pointerMask(table) != 1<<(p.TableGroups/wordSize) {
		return object{}, false
	}
	return p.find(load(table.base + p.TableGroups)), true
}

// channelElem returns the element type if o is a channel, and otherwise nil. A channel whose
// elements have no pointers is one object with its buffer.
func (p *process) channelElem(o object) *goType {
	if o.size < p.chanType.size {
		return nil
	}
	inline := o.noPointers && o.extent().has(load(o.base+p.ChanBuffer))
	separate := o.hasBitmap() && o.size == p.types.allocationFor(p.chanType.size) && p.pointerMask(o) == p.chanType.pointerMask()
	if !inline && !separate {
		return nil
	}
	return p.types.at(load(o.base + p.ChanElem))
}

// agrees reports whether the allocator's records allow a t at an address in o.
func (p *process) agrees(t *goType, o object, address uintptr) bool {
	switch {
	case !o.extent().holds(address, t.size), t.pointerBytes != 0 && o.noPointers:
		return false
	case o.hasBitmap():
		return p.pointerMask(o)>>((address-o.base)/wordSize)&lowBits(t.size/wordSize) == t.pointerMask()
	}
	return true
}

// dynamicType returns the type that the first word of an interface stands for, or nil if it
// is no such word. A method table that the runtime made lies outside the binary, and is
// looked at only where the word is known to be one.
func (w *Walker) dynamicType(word uintptr, isMethodTable bool) *goType {
	if word == 0 || !isMethodTable && (word < w.text.end || word >= w.data.start) {
		return nil
	}
	t, known := w.dynamicTypes[word]
	if known {
		return t
	}
	if t = w.types.at(word); t == nil {
		if face := w.types.at(w.peek(word)); face != nil && face.kind == reflect.Interface {
			t = w.types.at(w.peek(word + w.ItabType))
		}
	}
	if len(w.dynamicTypes) < 1<<15 && w.budget.take(32) {
		w.dynamicTypes[word] = t
	}
	return t
}

// guess returns the struct type that explains a small object best, or nil if none stands out.
// It chooses among the groups of maps or among all others.
func (w *Walker) guess(o object, groups bool) *goType {
	const leastEvidence, depth = 2, 2
	var best *goType
	top, tied := 0, false
	for _, t := range w.candidates(shape{o.size, w.pointerMask(o)}) {
		// A struct with no name, as the compiler makes for generic code, would tie with the one it mirrors.
		if t.isGroup() != groups || strings.Contains(genericName(t), "struct {") || !w.budget.take(0) {
			continue
		}
		// What an allocation has beyond its type's size stays zero.
		if t.size+wordSize <= o.size && load(o.base+o.size-wordSize) != 0 {
			continue
		}
		evidence := w.evidence(t, o.base, depth)
		if evidence < leastEvidence {
			continue
		}
		// Between equals, the user's type is the likelier one to hold much.
		if evidence *= 2; w.ownerOfType(t) == User {
			evidence++
		}
		switch {
		case evidence > top:
			best, top, tied = t, evidence, false
		case evidence == top && (groups || genericName(t) != genericName(best)):
			tied = true
		}
	}
	if tied {
		return nil
	}
	return best
}

func genericName(t *goType) string {
	name, _, _ := strings.Cut(t.name, "[")
	return name
}

// candidates returns the structs of one shape.
func (w *Walker) candidates(s shape) []*goType {
	types, known := w.shapes[s]
	if known || !w.budget.take(64) {
		return types
	}
	for _, address := range w.types.bySize[s.size] {
		if w.types.maskAt(address) == s.mask && w.budget.take(wordSize) {
			if t := w.types.at(address); t != nil {
				types = append(types, t)
			}
		}
	}
	w.shapes[s] = types
	return types
}

// contradicted is the evidence for a type that cannot be right.
const contradicted = -1 << 20

// evidence scores how well the words at an address, and what they point to, match t.
func (w *Walker) evidence(t *goType, address uintptr, depth int) (score int) {
	for mask := t.pointerMask(); mask != 0 && score >= 0; mask &= mask - 1 {
		offset := uintptr(bits.TrailingZeros64(mask)) * wordSize
		if s := t.slotAt(offset); s != nil {
			score += w.slotEvidence(s.typ, address+offset, depth)
		}
	}
	return score
}

func scoreIf(holds bool, score int) int {
	if holds {
		return score
	}
	return contradicted
}

// slotEvidence scores one word as a value of the pointer-like type t.
func (w *Walker) slotEvidence(t *goType, at uintptr, depth int) int {
	target := load(at)
	o := w.find(target)
	switch t.kind {
	case reflect.Interface:
		word := load(at - wordSize)
		switch {
		case word == 0:
			return scoreIf(target == 0, 0)
		case t.hasMethods():
			return scoreIf(w.find(word).base == 0 && w.peek(word) == t.address, 4)
		}
		return scoreIf(w.types.at(word) != nil, 3)
	case reflect.String:
		length := load(at + wordSize)
		if o.base == 0 {
			return scoreIf(length < 1<<31 && (target != 0 || length == 0), 0)
		}
		return scoreIf(o.noPointers && length != 0 && o.extent().holds(target, length), 2)
	case reflect.Slice:
		length, capacity, elem := load(at+wordSize), load(at+2*wordSize), t.elem()
		if length > capacity || capacity > 1<<40 || target == 0 && capacity != 0 {
			return contradicted
		}
		if o.base == 0 || elem == nil {
			return 0
		}
		// A capacity that fills the object is more than chance.
		filled := scoreIf(capacity != 0 && o.extent().holds(target, capacity*elem.size), 1)
		if capacity*elem.size > o.size/4*3 {
			filled += 2
		}
		return filled + w.targetEvidence(elem, o, target, 0)
	}
	if o.base == 0 {
		return 0
	}
	switch t.kind {
	case reflect.Map:
		groups, isMap := w.mapGroups(o)
		if group := t.group(); isMap && groups.base != 0 && group != nil {
			return 2 + w.targetEvidence(group, groups, 0, depth)
		}
		return scoreIf(isMap, 2)
	case reflect.Chan:
		return scoreIf(w.channelElem(o) == t.elem(), 6)
	case reflect.Func:
		return scoreIf(w.text.has(load(target&^(wordSize-1))), 2)
	case reflect.Pointer:
		if elem := t.elem(); elem != nil {
			return w.targetEvidence(elem, o, target, depth)
		}
	}
	return 0
}

// targetEvidence scores the claim that an address in o holds a t. An address of 0 is o's first.
func (w *Walker) targetEvidence(t *goType, o object, address uintptr, depth int) int {
	if o.hasHeader() {
		header, start := w.header(o)
		if header == t.address {
			return 10
		}
		return scoreIf(address != 0 && address != start, 0)
	}
	if address == 0 {
		address = o.base
	}
	switch {
	case !w.agrees(t, o, address):
		return contradicted
	case o.noPointers || o.size != w.types.allocationFor(t.size):
		return 1
	case depth == 0:
		return 2
	}
	return 2 + w.evidence(t, address, depth-1)
}
