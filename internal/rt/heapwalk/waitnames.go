//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/rt/lockflow"
)

// A small object does not record its type. But the code that waits for a lock or a channel nearly
// always belongs to the package of the struct that has it, and is mostly a method of that struct.
// So an object is named by trying those structs on the memory around it, with no walk.

// waitName is what an object is called.
type waitName struct {
	text   string
	owner  string  // the struct that it is a part of, without its package; "" if it is none's
	offset uintptr // in that struct
}

// waitContainer is memory that may be a struct with the object in it, or with a pointer to it.
type waitContainer struct {
	start, offset uintptr
	points        bool
	size          uintptr // of a global
}

const (
	waitNamingFrames = 4  // outside the runtime
	waitNamingWords  = 96 // of a frame, and of a struct
	// A frame's first arguments are kept in this much of the bottom of its caller's.
	waitArgumentBytes = 8 * wordSize
)

// nameObjects names the objects that are listed. A name is kept for as long as its object is listed.
func (l *waitListing) nameObjects() []waitName {
	names, kept, unnamed := make([]waitName, len(l.objects)), map[uintptr]waitName{}, map[uintptr]int{}
	for i, o := range l.objects {
		var known bool
		if s := l.waiters[o.sample].place.stack; !s.needsWaker() || l.out.Objects[i].Kind == event.ObjectTimer {
			continue
		}
		if names[i], known = l.names[o.address]; known && l.out.Objects[i].Quiet > 0 {
			continue
		}
		if faulted(func() { names[i] = l.nameOf(o.address, &l.out.Objects[i], &l.waiters[o.sample]) }); names[i].text == "" {
			unnamed[o.address] = i
		}
	}
	l.nameByGlobals(unnamed, func(i int, name string) { names[i].text = cmp.Or(names[i].text, name) })
	for i, name := range names {
		if kept[l.objects[i].address] = name; name.text != "" {
			l.out.Objects[i].Name = name.text
		}
	}
	l.names = kept
	return names
}

// nameByGlobals calls found for each variable that points to one of some addresses, with the number given for that.
func (r *WaitReader) nameByGlobals(wanted map[uintptr]int, found func(int, string)) {
	for _, s := range []segment{r.data, r.bss} {
		for at := s.start; at < s.end && len(wanted) > 0; at += wordSize {
			if !s.isPointer(at) {
				continue
			}
			if i, ok := wanted[load(at)]; ok {
				found(i, r.globalText(at))
			}
		}
	}
}

func (r *WaitReader) nameOf(address uintptr, object *event.WaitObject, w *waiter) waitName {
	if !r.readFrames(w.g) {
		return waitName{}
	}
	var receivers, paths []string
	var containers []waitContainer
	if o := r.find(address); o.base != 0 {
		containers = append(containers, waitContainer{start: r.startOf(o), offset: address - r.startOf(o)})
	} else if place := r.globals.anyPlaceOf(address); place != nil {
		containers = append(containers, waitContainer{start: place.address, offset: address - place.address, size: uintptr(place.size)})
	}
	frames, left := r.scratch.stack.Frames, waitNamingFrames
	for i := 0; i+1 < len(frames) && left > 0; i++ {
		if r.locker(r.scratch.pcs[i:i+1]).Function == "" {
			continue
		}
		left--
		for _, call := range r.callsAt(frames[i].ReturnAddress) {
			if path := lockflow.Package(call.Function); path != "sync" && path != "internal/sync" {
				if receivers = append(receivers, waitReceiver(call.Function)); !slices.Contains(paths, path) {
					paths = append(paths, path)
				}
			}
		}
		end := frames[i+1].SP + waitArgumentBytes
		for at := max(frames[i].SP, end-waitNamingWords*wordSize); at < end; at += wordSize {
			containers = r.addContainer(containers, r.loadIfMapped(at), address)
		}
	}
	// A variable's own name is certain, where a struct's that is no receiver is only likely.
	name := r.bestName(object, containers, paths, receivers)
	if r.find(address).base == 0 && (name.owner == "" || !slices.Contains(receivers, name.owner)) {
		return waitName{text: cmp.Or(r.globalText(address), name.text)}
	}
	return name
}

// addContainer adds what a word of a frame points to, if that has the object or points to it.
func (r *WaitReader) addContainer(list []waitContainer, start, address uintptr) []waitContainer {
	o := r.find(start)
	if start%wordSize != 0 || o.base == 0 || slices.ContainsFunc(list, func(c waitContainer) bool { return c.start == start }) {
		return list
	}
	if o.extent().has(address) {
		if start < address || start == address && o.isTiny() {
			return append(list, waitContainer{start: start, offset: address - start})
		}
		return list
	}
	for at := start; !o.noPointers && at < min(o.base+o.size, start+waitNamingWords*wordSize); at += wordSize {
		if load(at) == address {
			return append(list, waitContainer{start: start, offset: at - start, points: true})
		}
	}
	return list
}

// bestName tries the structs of some packages. The innermost receiver that fits wins, or else
// the only one that fits of those which a receiver points to, or else the only one of all.
func (r *WaitReader) bestName(o *event.WaitObject, containers []waitContainer, paths, receivers []string) waitName {
	var best waitName
	related, unrelated := len(receivers), len(receivers)+1
	bestRank, tied := unrelated+1, false
	for _, path := range paths {
		for _, address := range r.structsIn(path) {
			size := load(address + r.TypeSize)
			for _, c := range containers {
				if c.offset >= size || !r.hasRoomFor(c, size) {
					continue
				}
				t, in := r.types.at(address), r.find(c.start)
				fields, found := t.fieldsToLock(c.offset, c.points)
				if fields == "" || !isWaitType(found, o) || in.base != 0 && !r.isOfType(t, in, c.start) {
					continue
				}
				name := waitName{genericName(t) + fields, waitTypeName(t), c.offset}
				rank := slices.Index(receivers, name.owner)
				switch {
				case rank >= 0:
				case r.isPointedTo(t, path, receivers):
					rank = related
				case in.isTiny(): // it could be anything
					continue
				default:
					rank = unrelated
				}
				if c.points {
					name.owner = ""
				}
				if rank < bestRank {
					best, bestRank, tied = name, rank, false
				} else if rank == bestRank && rank >= related && name.text != best.text {
					tied = true
				}
			}
		}
	}
	if tied {
		return waitName{}
	}
	return best
}

// isTiny reports whether o may be a block that several small values with no pointers share.
func (o object) isTiny() bool { return o.noPointers && o.size <= 16 }

// isWaitType reports whether t is an object's type, or a pointer to that.
func isWaitType(t *goType, o *event.WaitObject) bool {
	if t.kind == reflect.Chan {
		return t.elem() != nil && t.elem().name == o.Elem
	}
	return strings.TrimPrefix(t.name, "*") == map[event.ObjectKind]string{
		event.ObjectMutex: "sync.Mutex", event.ObjectRWMutex: "sync.RWMutex", event.ObjectOnce: "sync.Once",
		event.ObjectWaitGroup: "sync.WaitGroup", event.ObjectCond: "sync.Cond",
	}[o.Kind]
}

// waitTypeName returns a type's name as a method's name has it.
func waitTypeName(t *goType) string {
	name := genericName(t)
	return name[strings.IndexByte(name, '.')+1:]
}

// isPointedTo reports whether one of a package's receivers has a field that is made of t, as *t and map[int]*t are.
func (r *WaitReader) isPointedTo(t *goType, path string, receivers []string) bool {
	return slices.ContainsFunc(r.structsIn(path), func(address uintptr) bool {
		receiver := r.types.at(address)
		return receiver != nil && slices.Contains(receivers, waitTypeName(receiver)) &&
			slices.ContainsFunc(receiver.allFields(), func(f field) bool { return strings.HasSuffix(f.typ.name, t.name) })
	})
}

// hasRoomFor reports whether a value of a size may begin where c does. One at the start of an object or a variable must fill it.
func (r *WaitReader) hasRoomFor(c waitContainer, size uintptr) bool {
	start, o := c.start, r.find(c.start)
	switch {
	case o.base == 0:
		return c.size == size && size > 3*wordSize // a smaller one may be a lock by itself
	case !o.extent().holds(start, size):
		return false
	case start != r.startOf(o) || o.size > maxBitmapObject:
		return start != r.startOf(o) || size > o.size*3/4 || o.hasHeader()
	}
	return o.size == r.types.allocationFor(size) || o.isTiny()
}

func (r *WaitReader) isOfType(t *goType, o object, start uintptr) bool {
	if o.hasHeader() && start == r.startOf(o) {
		header, _ := r.header(o)
		return header == t.address
	}
	return r.agrees(t, o, start) && (o.noPointers || r.evidence(t, start, 1) >= 0)
}

// waitReceiver returns the type that a function, or the function around a literal, is a method of, or "".
func waitReceiver(function string) string {
	_, rest, isMethod := strings.Cut(function, ".(*")
	if !isMethod {
		return ""
	}
	return rest[:max(strings.IndexAny(rest, "[)"), 0)]
}

// structsIn returns the named struct types of a package that the binary describes.
func (r *WaitReader) structsIn(path string) []uintptr {
	if r.structs == nil {
		r.structs = map[string][]uintptr{}
		tt := r.types
		for at := tt.section.start &^ (wordSize - 1); at+descriptorBytes <= tt.section.end; at += wordSize {
			if tt.kindAt(at) == reflect.Struct && tt.looksLikeType(at) && tt.section.has(load(at+tt.StructFields)) &&
				uintptr(load8(at+tt.TypeFlags))&tt.FlagUncommon != 0 {
				in := tt.name(tt.nameAddress(at + tt.StructPackage))
				r.structs[in] = append(r.structs[in], at)
				r.budget.force(2 * wordSize)
			}
		}
	}
	return r.structs[path]
}
