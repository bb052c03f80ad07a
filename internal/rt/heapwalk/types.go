//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"reflect"
	"slices"
	"sort"
	"strings"
)

// goType is a copy of one of the compiler's descriptions of a type. Package reflect cannot be
// used for this: it would throw on a word that only looks like a type.
type goType struct {
	table              *typeTable
	address            uintptr
	size, pointerBytes uintptr
	kind               reflect.Kind
	name               string

	fields []field // of a struct, once read
	slots  []*slot // for each word of a small type, once worked out

	owner    Owner
	hasOwner bool
}

type field struct {
	name   string
	offset uintptr
	typ    *goType
}

// slot is a word that holds a pointer. Equal slots are one *slot.
type slot struct {
	label string  // the fields that lead to it, such as .peers[].name
	typ   *goType // a pointer, slice, string, map, channel, func or interface type
}

// nesting is a slot of a struct's field, or of an array's element, seen from outside.
type nesting struct {
	outer *goType
	field int
	inner *slot
}

// shape is all that the allocator knows of a small object.
type shape struct {
	size uintptr
	mask uint64
}

// typeTable reads the binary's types, and keeps those that were asked for.
type typeTable struct {
	*constants
	section extent
	budget  *budget
	known   map[uintptr]*goType
	slots   map[slot]*slot
	nested  map[nesting]*slot
	// bySize has the addresses of the structs with pointers, by the size of their allocation.
	bySize map[uintptr][]uintptr
	// allocated is the size of the allocation for so many words.
	allocated [maxBitmapObject/wordSize + 1]uintptr
}

// descriptorBytes covers the fixed part of the description of any type.
const descriptorBytes = 88

func newTypeTable(c *constants, section extent, b *budget) *typeTable {
	tt := &typeTable{constants: c, section: section, budget: b,
		known: map[uintptr]*goType{}, slots: map[slot]*slot{}, nested: map[nesting]*slot{}, bySize: map[uintptr][]uintptr{}}
	for words := range tt.allocated {
		tt.allocated[words] = uintptr(cap(slices.Grow([]byte(nil), words*wordSize)))
	}
	return tt
}

// allocationFor returns the size class of a small object, or 0 if it is not small.
func (tt *typeTable) allocationFor(size uintptr) uintptr {
	if size > maxBitmapObject {
		return 0
	}
	return tt.allocated[(size+wordSize-1)/wordSize]
}

// index fills bySize, and returns the structs that have the wanted names. No list of all
// types exists, so it tries every address.
func (tt *typeTable) index(wanted []string) map[string]*goType {
	found := map[string]*goType{}
	var buffer [32]byte
	for at := tt.section.start &^ (wordSize - 1); at+descriptorBytes <= tt.section.end; at += wordSize {
		if tt.kindAt(at) != reflect.Struct || !tt.looksLikeType(at) || !tt.section.has(load(at+tt.StructFields)) {
			continue
		}
		if size := tt.allocationFor(load(at + tt.TypeSize)); size != 0 && load(at+tt.TypePointerBytes) != 0 {
			tt.budget.force(2 * wordSize)
			tt.bySize[size] = append(tt.bySize[size], at)
		}
		name := tt.appendName(buffer[:0], tt.nameAddress(at+tt.TypeName), len(buffer))
		for _, w := range wanted {
			if len(name) > 0 && string(name[1:]) == w && name[0] == '*' {
				if t := tt.at(at); t != nil && isRuntimePackage(t.packagePath()) {
					found[w] = t
				}
			}
		}
	}
	return found
}

func isRuntimePackage(path string) bool {
	return path == "runtime" || strings.HasPrefix(path, "internal/runtime/")
}

func (tt *typeTable) kindAt(at uintptr) reflect.Kind { return reflect.Kind(load8(at+tt.TypeKind) & 31) }

func (tt *typeTable) nameAddress(at uintptr) uintptr { return tt.section.start + uintptr(load32(at)) }

func (tt *typeTable) looksLikeType(at uintptr) bool {
	if at%wordSize != 0 || !tt.section.holds(at, tt.TypeElem) {
		return false
	}
	kind, align := tt.kindAt(at), load8(at+tt.TypeAlign)
	size, pointerBytes := load(at+tt.TypeSize), load(at+tt.TypePointerBytes)
	return kind != reflect.Invalid && kind <= reflect.UnsafePointer &&
		align != 0 && align <= wordSize && align&(align-1) == 0 && align == load8(at+tt.TypeAlign+1) &&
		size < 1<<40 && pointerBytes <= size && pointerBytes%wordSize == 0 && tt.section.has(tt.nameAddress(at+tt.TypeName))
}

// appendName appends at most limit bytes of a name, which is a byte of flags, a varint and the text.
func (tt *typeTable) appendName(to []byte, at uintptr, limit int) []byte {
	if !tt.section.holds(at, 3) {
		return to
	}
	length, text := uintptr(load8(at+1)), at+2
	if length >= 0x80 {
		length, text = length&0x7f|uintptr(load8(text))<<7, text+1
	}
	if !tt.section.holds(text, length) {
		return to
	}
	for i := range min(length, uintptr(limit)) {
		to = append(to, load8(text+i))
	}
	return to
}

func (tt *typeTable) name(at uintptr) string {
	var buffer [240]byte
	return strings.ToValidUTF8(string(tt.appendName(buffer[:0], at, len(buffer))), "")
}

// at returns the type at an address, or nil if the binary has none there.
func (tt *typeTable) at(address uintptr) *goType {
	if !tt.section.has(address) {
		return nil
	}
	if t := tt.known[address]; t != nil || !tt.looksLikeType(address) {
		return t
	}
	name := tt.name(tt.nameAddress(address + tt.TypeName))
	if uintptr(load8(address+tt.TypeFlags))&tt.FlagExtraStar != 0 {
		name = strings.TrimPrefix(name, "*")
	}
	if name == "" {
		return nil
	}
	t := &goType{table: tt, address: address, name: name, kind: tt.kindAt(address),
		size: load(address + tt.TypeSize), pointerBytes: load(address + tt.TypePointerBytes)}
	tt.budget.force(160 + len(name))
	tt.known[address] = t
	return t
}

// elem returns the element type of an array, channel, pointer or slice.
func (t *goType) elem() *goType { return t.table.at(load(t.address + t.table.TypeElem)) }

// group returns the struct in which a map keeps eight keys and values.
func (t *goType) group() *goType { return t.table.at(load(t.address + t.table.MapGroup)) }

const groupPrefix = "map.group"

func (t *goType) isGroup() bool { return strings.HasPrefix(t.name, groupPrefix+"[") }

func (t *goType) hasMethods() bool { return load(t.address+t.table.InterfaceMethods) != 0 }

// maxNesting bounds recursion through types, since a false one may contain itself.
const maxNesting = 24

// packagePath returns the import path of the named struct that t is, or is made of.
func (t *goType) packagePath() string {
	for n := 0; t != nil && n < maxNesting; n++ {
		tt := t.table
		switch {
		case t.isGroup():
			if t = t.lastField(); t != nil && t.kind == reflect.Array {
				t = t.elem()
			}
			if t != nil && t.field("elem") != nil {
				t = t.lastField()
			}
		case t.kind == reflect.Struct && uintptr(load8(t.address+tt.TypeFlags))&tt.FlagUncommon != 0:
			return tt.name(tt.nameAddress(t.address + tt.StructPackage))
		case t.kind == reflect.Pointer, t.kind == reflect.Slice, t.kind == reflect.Array:
			t = t.elem()
		default:
			return ""
		}
	}
	return ""
}

func (t *goType) lastField() *goType {
	if fields := t.allFields(); len(fields) > 0 {
		return fields[len(fields)-1].typ
	}
	return nil
}

// allFields returns a struct's fields in order of offset. A nil type has none.
func (t *goType) allFields() []field {
	if t == nil || t.kind != reflect.Struct {
		return nil
	}
	tt := t.table
	array, count := load(t.address+tt.StructFields), load(t.address+tt.StructFields+wordSize)
	if t.fields != nil || count > 1<<16 || !tt.section.holds(array, count*tt.FieldSize) {
		return t.fields
	}
	tt.budget.force(48 * int(count))
	fields := make([]field, 0, count)
	for i := range count {
		at := array + i*tt.FieldSize
		if typ := tt.at(load(at + tt.FieldType)); typ != nil {
			fields = append(fields, field{tt.name(load(at)), load(at + tt.FieldOffset), typ})
		}
	}
	t.fields = fields
	return fields
}

func (t *goType) field(name string) *field {
	fields := t.allFields()
	if i := slices.IndexFunc(fields, func(f field) bool { return f.name == name }); i >= 0 {
		return &fields[i]
	}
	return nil
}

// slotAt returns the slot at an offset in t, or nil if that word holds no pointer to the heap.
func (t *goType) slotAt(offset uintptr) *slot {
	if i := offset / wordSize; i < uintptr(len(t.slots)) {
		return t.slots[i]
	}
	return t.findSlot(offset, 0)
}

func (t *goType) findSlot(offset uintptr, depth int) *slot {
	const maxRemembered = 4 << 10
	switch {
	case t == nil || offset >= t.pointerBytes || depth > maxNesting:
		return nil
	case t.pointerBytes > maxRemembered:
		return t.resolve(offset, depth)
	case t.slots == nil:
		t.table.budget.force(int(t.pointerBytes))
		t.slots = make([]*slot, t.pointerBytes/wordSize) // before it is filled, since a false type may contain itself
		for i := range t.slots {
			t.slots[i] = t.resolve(uintptr(i)*wordSize, 0)
		}
	}
	return t.slots[offset/wordSize]
}

// resolve runs for every word of a large type, so it allocates only for a slot that is new.
func (t *goType) resolve(offset uintptr, depth int) *slot {
	switch t.kind {
	case reflect.Struct:
		fields := t.allFields()
		i := t.fieldIndexAt(offset)
		if i < 0 {
			return nil
		}
		// The first field of an atomic.Pointer[T] is a [0]*T, and the pointer itself is untyped.
		if first := fields[0].typ; strings.HasPrefix(t.name, "atomic.Pointer[") && first.kind == reflect.Array {
			return first.elem().findSlot(0, depth+1)
		}
		return t.nest(i, fields[i].typ.findSlot(offset-fields[i].offset, depth+1))
	case reflect.Array:
		if elem := t.elem(); elem != nil && elem.size != 0 {
			return t.nest(0, elem.findSlot(offset%elem.size, depth+1))
		}
		return nil
	case reflect.Interface:
		if offset == 0 { // the type word
			return nil
		}
	}
	return t.table.slot("", t)
}

// fieldIndexAt returns the last of a struct's fields that begins at or before an offset, or -1.
func (t *goType) fieldIndexAt(offset uintptr) int {
	fields := t.allFields()
	return sort.Search(len(fields), func(i int) bool { return fields[i].offset > offset }) - 1
}

var groupLabels = strings.NewReplacer(".slots[].key", "[key]", ".slots[].elem", "[value]", ".keys[]", "[key]", ".elems[]", "[value]")

// nest returns t's slot for one of a field or an element.
func (t *goType) nest(field int, inner *slot) *slot {
	if inner == nil {
		return nil
	}
	tt, key := t.table, nesting{t, field, inner}
	s := tt.nested[key]
	if s == nil {
		label := "[]" + inner.label
		if t.kind == reflect.Struct {
			label = "." + t.fields[field].name + inner.label
		}
		if t.isGroup() {
			label = groupLabels.Replace(label)
		}
		s = tt.slot(label, inner.typ)
		tt.budget.force(64)
		tt.nested[key] = s
	}
	return s
}

func (tt *typeTable) slot(label string, typ *goType) *slot {
	s := tt.slots[slot{label, typ}]
	if s == nil {
		s = &slot{label, typ}
		tt.budget.force(80 + len(label))
		tt.slots[*s] = s
	}
	return s
}

// pointerMask returns a bit for each of t's first 64 words that the allocator calls a pointer.
func (t *goType) pointerMask() uint64 { return t.table.maskAt(t.address) }

// maskAt reads a type's bitmap without keeping a copy of the type.
func (tt *typeTable) maskAt(address uintptr) (mask uint64) {
	words, bitmap := load(address+tt.TypePointerBytes)/wordSize, load(address+tt.TypeBitmap)
	const nearby = 1 << 31 // bitmaps are in the binary, though not always among the types
	if words > 64 || bitmap-tt.section.start+nearby > 2*nearby {
		return 0
	}
	for i := uintptr(0); i < words; i += 8 {
		mask |= uint64(load8(bitmap+i/8)) << i
	}
	return mask & lowBits(words)
}
