//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unsafe"
)

// form says how the words of a path's objects are labelled.
type form uint8

const (
	untyped   form = iota
	single         // one typ, where the pointer points
	repeated       // an array of typ, from the object's start
	channel        // a channel of typ
	mapHeader      // a map whose groups are typ. Its parts follow.
	mapDirectory
	mapTable
	mapGroups
)

// path is how the objects of a node are scanned. The parts of a map have paths of their own,
// which share the map's node.
type path struct {
	node     *Node
	parent   *path
	root     *path
	children []*path
	rest     *path // takes what there is no room to tell apart
	via      *slot
	typ      *goType // may be nil for a map
	shape    shape   // of untyped objects
	reached  int64   // objects in this walk
	lastG    uintptr // of a stack root: the goroutine that was counted last
	id       uint32
	size     int32 // of a root: the paths below it
	form     form
	depth    uint8
	inner    bool // a part of a map
	late     bool // scanned after everything else
}

const (
	maxPaths = 20_000
	// One root may not use them all, and past maxPaths each may still have a few.
	maxPathsOfRoot, leastPathsOfRoot = 8000, 24
	maxDepth                         = 48
	pathBytes                        = int(unsafe.Sizeof(path{})+unsafe.Sizeof(Node{})) + 96
)

// step is all that decides which path an object gets, so that classify runs once for each.
type step struct {
	from *path
	via  *slot
	// hint is an interface's type, a closure's code, or else the pointer's offset.
	hint uintptr
	// layout is the object's type, its pointer mask or 0, and size its size if that tells anything.
	layout uint64
	size   uintptr
	// content tells apart the maps and the channels that no type describes, whose headers are all alike.
	content uint64
}

type cachedStep struct {
	step
	to *path
}

func (w *Walker) cacheFor(s step) *cachedStep {
	hash := (uint64(s.from.id)<<32 + uint64(uintptr(unsafe.Pointer(s.via))+s.hint+s.size<<20) + s.layout*31 + s.content*37) * 0x9e3779b97f4a7c15
	return &w.recentSteps[hash>>54]
}

// The slots inside maps and channels, which no type describes, and the one that leads to the scheduler.
var (
	directorySlot, tableSlot, groupsSlot = new(slot), new(slot), new(slot)
	schedulerSlot                        = new(slot)
	bufferSlot                           = &slot{label: "[buffer]"}
)

// slotAt labels the word at an offset from where the path's type begins.
func (w *Walker) slotAt(p *path, o object, offset uintptr) *slot {
	switch p.form {
	case single:
		return p.typ.slotAt(offset)
	case repeated, mapGroups:
		if p.typ != nil {
			return p.typ.slotAt(offset % p.typ.size)
		}
	case channel:
		if offset == w.ChanBuffer {
			return bufferSlot
		}
		return w.chanType.slotAt(offset)
	case mapHeader:
		if load(o.base+w.MapDirectoryLength) == 0 {
			return groupsSlot
		}
		return directorySlot
	case mapDirectory:
		return tableSlot
	case mapTable:
		return groupsSlot
	}
	return nil
}

// pathOf returns the path of o, which ref points to.
func (w *Walker) pathOf(ref reference, o object) *path {
	var header uintptr
	if o.hasHeader() {
		// Any timer or stale stack slot leads to a processor, and that to all of its timers.
		if header, _ = w.header(o); header != 0 && slices.Contains(w.schedulerTypes[:], header) {
			ref = reference{from: w.scheduler, via: schedulerSlot, target: ref.target}
		}
	}
	if ref.from.node.Rest {
		return ref.from
	}
	s := step{from: ref.from, via: ref.via}
	kind := ref.kind()
	var dynamic *goType
	if kind == reflect.Interface || kind == reflect.UnsafePointer || ref.via == nil {
		// The two words are not written together. If the second is no longer what was
		// read before the first, the first may belong to another value.
		if dynamic = w.dynamicType(load(ref.at-wordSize), kind == reflect.Interface); dynamic != nil && load(ref.at) == ref.target {
			s.hint = dynamic.address
		} else {
			dynamic, s.hint = nil, ref.offset
		}
	}
	switch {
	case o.hasHeader():
		if s.size = maxBitmapObject + 1; w.types.section.has(header) {
			s.layout = uint64(header)
		}
	case o.hasBitmap() && kind == reflect.Slice:
		s.size = 1
	case o.hasBitmap():
		s.layout, s.size = w.pointerMask(o), o.size
		if s.layout&1 == 0 && kind != reflect.Pointer && w.text.has(load(o.base)) {
			s.hint = load(o.base)
		}
	}
	if dynamic == nil && (ref.via == nil || kind == reflect.UnsafePointer) {
		s.content = w.contentOf(o, s.layout)
	}
	cached := w.cacheFor(s)
	if cached.step != s {
		to := w.steps[s]
		if to == nil {
			if w.hasRoomBelow(ref.from) {
				to = w.place(ref.from, w.classify(ref, o, dynamic))
				w.steps[s] = to
			} else {
				to = w.rest(ref.from)
			}
			to.late = to.late || ref.via == schedulerSlot
		}
		*cached = cachedStep{s, to}
	}
	return cached.to
}

// contentOf returns a number for the type of what a map or a channel holds, and 0 for any other object.
func (w *Walker) contentOf(o object, layout uint64) uint64 {
	if elem := w.channelElem(o); elem != nil {
		return uint64(elem.address)
	}
	if layout != 1<<(w.MapDirectory/wordSize) {
		return 0
	}
	switch groups, _ := w.mapGroups(o); {
	case groups.hasHeader():
		header, _ := w.header(groups)
		return uint64(header)
	case groups.base != 0 && groups.hasBitmap():
		return w.pointerMask(groups)*31 + uint64(groups.size)
	}
	return 0
}

// hasRoomBelow charges for a step and for the path that is made to classify it, whether or not that is kept.
func (w *Walker) hasRoomBelow(p *path) bool {
	if w.search != nil && len(w.search.unnamed) == 0 { // nothing needs types
		return false
	}
	room := p.root.size < maxPathsOfRoot && len(w.paths) < maxPaths || p.root.size < leastPathsOfRoot && len(w.paths) < 2*maxPaths
	return room && p.depth < maxDepth && len(w.steps) < 4*maxPaths && w.budget.take(96+pathBytes)
}

// rest returns the path that takes the objects below p that cannot be told apart.
func (w *Walker) rest(p *path) *path {
	if p.node.Rest {
		return p
	}
	if p.rest == nil {
		w.budget.force(pathBytes)
		p.rest = w.add(p, &path{node: &Node{Rest: true, Owner: Library}})
	}
	return p.rest
}

// classify describes o. The slot and the interface are only hints: what the allocator knows comes first.
func (w *Walker) classify(ref reference, o object, dynamic *goType) *path {
	p := &path{via: ref.via, node: &Node{Owner: Library}}
	switch ref.via {
	case directorySlot:
		return &path{via: ref.via, form: mapDirectory, typ: ref.from.typ, inner: true}
	case tableSlot:
		return &path{via: ref.via, form: mapTable, typ: ref.from.typ, inner: true}
	case groupsSlot:
		return &path{via: ref.via, form: mapGroups, typ: ref.from.typ, inner: true}
	case bufferSlot:
		return &path{via: ref.via, form: repeated, typ: ref.from.typ, inner: true}
	}
	declared := dynamic
	if ref.via != nil {
		if p.node.Field = ref.via.label; ref.kind() != reflect.Interface && dynamic == nil {
			declared = ref.via.typ
		}
	}
	switch {
	case dynamic != nil && (dynamic.size != wordSize || dynamic.pointerBytes == 0):
		// The interface points to a copy of its value.
		if w.agrees(dynamic, o, ref.target) {
			p.describe(single, dynamic, dynamic.name)
		}
	case declared != nil:
		w.declare(p, declared, o, ref.target)
	}
	w.recognise(p, o, ref.target)

	if p.typ != nil {
		p.node.Package, p.node.Owner = p.typ.packagePath(), w.ownerOfType(p.typ)
	} else if p.form == untyped && o.hasBitmap() {
		p.shape = shape{o.size, w.pointerMask(o)}
	}
	p.node.Abstract = ref.kind() == reflect.Func || ref.kind() == reflect.Interface && ref.via.typ.hasMethods()
	p.node.Collection = p.node.Collection || p.form == channel || p.form == mapHeader
	return p
}

func (p *path) describe(f form, t *goType, name string) {
	if t != nil && t.size == 0 {
		t = nil
	}
	if t == nil && f != mapHeader && f != channel {
		f = untyped
	}
	p.form, p.typ, p.node.Name = f, t, name
}

// declare describes p by the type of the pointer to it, unless o contradicts that.
func (w *Walker) declare(p *path, t *goType, o object, target uintptr) {
	switch t.kind {
	case reflect.Pointer:
		if elem := t.elem(); elem != nil && w.agrees(elem, o, target) {
			p.describe(single, elem, t.name)
		}
	case reflect.Slice:
		if elem := t.elem(); elem != nil && w.agrees(elem, o, target) {
			p.describe(repeated, elem, t.name)
			p.node.Collection = true
		}
	case reflect.Map:
		if o.hasBitmap() && w.pointerMask(o) == w.mapType.pointerMask() {
			p.describe(mapHeader, t.group(), t.name)
		}
	case reflect.Chan:
		p.describe(channel, t.elem(), t.name)
	case reflect.String, reflect.Func:
		p.describe(untyped, nil, t.name)
	case reflect.Struct, reflect.Array: // of one pointer, which an interface holds in place of a copy
		if s := t.slotAt(0); s != nil {
			w.declare(p, s.typ, o, target)
		}
	}
}

// recognise describes p by o itself, where that says more than the pointer's type did.
func (w *Walker) recognise(p *path, o object, target uintptr) {
	if o.hasHeader() {
		header, _ := w.header(o)
		switch t := w.types.at(header); {
		case t == nil || t == p.typ:
		case t.isGroup(): // a small map that a stack holds
			p.describe(repeated, t, "map"+strings.TrimPrefix(t.name, groupPrefix))
			p.node.Collection = true
		case o.size < 2*t.size:
			p.describe(repeated, t, "*"+t.name)
		default:
			p.describe(repeated, t, "[]"+t.name)
			p.node.Collection = true
		}
		if p.form == single {
			p.form = repeated
		}
		return
	}
	if p.form == untyped {
		if elem := w.channelElem(o); elem != nil {
			p.describe(channel, elem, "chan "+elem.name)
			return
		}
	}
	// A pointer to a struct's field keeps the whole struct alive.
	partial := p.form == single && o.size != w.types.allocationFor(p.typ.size)
	if o.noPointers || p.form != untyped && !partial {
		return
	}
	if f := w.function(load(o.base)); f != nil && !partial && target == o.base && f.Entry() == load(o.base) {
		p.node.Name, p.node.Owner = "func "+f.Name(), w.options.Owner(f.Name())
	} else if groups, isMap := w.mapGroups(o); isMap {
		w.recogniseMap(p, groups)
	} else if t := w.guess(o, false); t != nil {
		p.describe(repeated, t, "*"+t.name)
		p.node.Guessed = true
	}
}

func (w *Walker) recogniseMap(p *path, groups object) {
	var group *goType
	switch {
	case groups.hasHeader():
		header, _ := w.header(groups)
		group = w.types.at(header)
	case groups.base != 0 && groups.hasBitmap():
		group = w.guess(groups, true)
		p.node.Guessed = group != nil
	}
	if group == nil || !group.isGroup() {
		p.describe(mapHeader, nil, "map")
		return
	}
	p.describe(mapHeader, group, "map"+strings.TrimPrefix(group.name, groupPrefix))
}

func (w *Walker) ownerOfType(t *goType) Owner {
	if !t.hasOwner {
		t.owner, t.hasOwner = Library, true
		if path := t.packagePath(); path != "" {
			t.owner = w.options.Owner(path + ".T")
		}
	}
	return t.owner
}

// place returns the path that stands for p below from: an ancestor if p repeats it, an equal
// sibling, or else p itself.
func (w *Walker) place(from, p *path) *path {
	if p.inner {
		p.node = from.node
	} else if p.late = p.node.Owner == Ours; from.root == w.scheduler && p.node.Name == "[]runtime.timerWhen" {
		from, p.node.Field = w.root(Runtime, Timers, System), ""
	}
	for up, distance := from, 0; up.parent != nil && !p.inner; up, distance = up.parent, distance+1 {
		// Less is known of an untyped object, so it must be nearer to count as the same.
		if up.sameKind(p) && (p.isStruct() || p.typ != nil && up.via == p.via || p.shape.size != 0 && distance < 2) {
			up.node.Linked = true
			return up
		}
	}
	for _, sibling := range from.children {
		if sibling.sameKind(p) && sibling.node.Field == p.node.Field {
			return sibling
		}
	}
	return w.add(from, p)
}

func (p *path) isStruct() bool {
	return p.typ != nil && p.typ.kind == reflect.Struct && !p.node.Collection
}

// sameKind reports whether p can stand for q's objects. A guess never hides in what is known.
func (p *path) sameKind(q *path) bool {
	if p.typ != q.typ || p.inner != q.inner || p.shape != q.shape || p.node.Rest || q.node.Guessed && !p.node.Guessed {
		return false
	}
	return p.isStruct() && q.isStruct() || p.form == q.form && p.node.Name == q.node.Name
}

// add links a new path into the tree. A nil parent makes it a root.
func (w *Walker) add(parent, p *path) *path {
	p.id, p.root = uint32(len(w.paths)), p
	w.paths = append(w.paths, p)
	if parent == nil {
		w.rootNodes = append(w.rootNodes, p.node)
		return p
	}
	p.parent, p.root, p.depth = parent, parent.root, parent.depth+1
	p.root.size++
	parent.children = append(parent.children, p)
	if !p.inner {
		p.node.Parent = parent.node
		parent.node.Children = append(parent.node.Children, p.node)
	}
	return p
}

// root returns the root of a name, which it makes if need be.
func (w *Walker) root(kind RootKind, name string, owner Owner) *path {
	return w.rootAt(0, kind, name, owner)
}

// rootAt is root for a name that is not unique without an address.
func (w *Walker) rootAt(address uintptr, kind RootKind, name string, owner Owner) *path {
	key := string(kind) + name + strconv.FormatUint(uint64(address), 16)
	p := w.roots[key]
	if p == nil {
		w.budget.force(pathBytes + 2*len(key))
		p = w.add(nil, &path{node: &Node{Kind: kind, Name: name, Owner: owner}})
		w.roots[key] = p
	}
	return p
}
