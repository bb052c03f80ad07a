//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"context"
	"math"
	"math/bits"
	"reflect"
	"runtime"
	"runtime/metrics"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/memory/offheap"
)

// Walker walks the heap, as often as it is asked to. It is for one goroutine.
type Walker struct {
	process
	options Options
	budget  budget
	globals *globals

	// These last from one walk to the next.
	paths        []*path
	roots        map[string]*path
	rootNodes    []*Node
	scheduler    *path
	steps        map[step]*path
	recentSteps  [1024]cachedStep
	shapes       map[shape][]*goType
	dynamicTypes map[uintptr]*goType
	functions    map[uintptr]*function // by return address
	sites        map[uintptr]*Site     // by bucket
	stackItems   int
	skeleton     queue // the first object of each path
	branches     queue // what is scanned depth first, one after another

	pass
	marks marks
}

// pass is the state of one walk.
type pass struct {
	ctx    context.Context
	err    error // why it must end
	ticks  uint
	totals Totals
	search *search // nil unless the walk is for [Walker.Reach]

	stack      []item // never grows past its capacity
	floor      int    // where the items begin that the object being scanned has put on the stack
	inBranch   bool   // that object came off the stack
	overflowed bool

	postponed  []item                // of late paths
	lateStacks [System + 1][]uintptr // goroutines that run none of the host's code, by owner
	finishing  bool                  // neither is postponed any longer

	owners    map[uintptr]*path
	frames    []frame
	objects   []frameObject
	unscanned []*frameObject
}

const (
	chunkBytes   = 8 << 10
	stackItems   = 16 << 10
	maxPostponed = 4 << 10
	maxWatched   = 16 << 10
)

// Open checks that this process's heap can be walked. The error says why not.
func Open(options Options) (w *Walker, err error) {
	// A probe reads tables that the runtime is changing, so it can fail by bad luck.
	for range 3 {
		if w, err = open(options, assumedConstants(), func(*offsets) {}); err == nil || err == ErrNoMemory || err == errPlugin { //nolint:errorlint // never wrapped
			break
		}
	}
	return w, err
}

// open is Open with the assumptions as arguments, so that tests can make them wrong.
func open(options Options, assumed constants, amend func(*offsets)) (*Walker, error) {
	pipe, err := newPeeker()
	if err != nil {
		return nil, err
	}
	w := &Walker{
		process: process{constants: assumed, peeker: pipe}, options: options, budget: budget{account: options.Memory},
		roots: map[string]*path{}, steps: map[step]*path{}, shapes: map[shape][]*goType{}, dynamicTypes: map[uintptr]*goType{},
		functions: map[uintptr]*function{}, sites: map[uintptr]*Site{}, stackItems: stackItems,
	}
	w.marks.budget = &w.budget
	w.scheduler = w.root(Runtime, "the scheduler", System)
	err = isolated(func() error {
		if !w.budget.take(int(unsafe.Sizeof(*w))+stackItems*itemBytes) || !w.marks.prepay(expectedMarkBytes()) {
			return ErrNoMemory
		}
		if err := w.locate(&w.budget, amend); err != nil {
			return err
		}
		if err := w.probe(); err != nil {
			return err
		}
		w.findQueues()
		w.globals = findGlobals(&w.process, &w.budget, options.Owner)
		if !w.budget.take(0) {
			return ErrNoMemory
		}
		return nil
	})
	if err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// expectedMarkBytes is enough for the marks of a heap of objects of 128 bytes or more.
func expectedMarkBytes() int {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return 2*blockBytes + int(sample[0].Value.Uint64()/256)
}

// Close frees what the Walker holds outside the heap. Its nodes stay valid.
func (w *Walker) Close() {
	w.close()
	if w.globals != nil {
		w.globals.close()
	}
}

// Roots returns the roots of the tree.
func (w *Walker) Roots() []*Node { return w.rootNodes }

// Walk counts what each root keeps alive. If ctx ends or memory runs out first, it returns
// that error, and the tree has what was found until then.
func (w *Walker) Walk(ctx context.Context) (Totals, error) { return w.run(ctx, w.scanRoots) }

// run calls scan with the state of a new walk.
func (w *Walker) run(ctx context.Context, scan func()) (totals Totals, err error) {
	err = isolated(func() error {
		if w.isPlugin(uintptr(lastModule)) {
			return errPlugin
		}
		for _, p := range w.paths {
			if p.reached, p.lastG = 0, 0; !p.inner {
				p.node.PreviousBytes, p.node.Counts = p.node.Bytes, Counts{}
			}
		}
		w.skeleton.reset()
		w.branches.reset()
		block := offheap.Alloc(w.stackItems * itemBytes)
		defer func() {
			totals, w.pass = w.totals, pass{}
			w.marks.free()
			block.Free()
		}()
		w.pass = pass{ctx: ctx, err: context.Cause(ctx), owners: map[uintptr]*path{}, totals: Totals{Stripped: w.globals.file == nil}}
		w.stack = unsafe.Slice((*item)(unsafe.Pointer(&block.Bytes[0])), w.stackItems)[:0]
		scan()
		return w.err
	})
	return totals, err
}

// going reports whether the walk may go on. Every loop that can be long calls it.
func (w *Walker) going() bool {
	if w.ticks++; w.ticks%256 == 0 && w.err == nil {
		if w.err = context.Cause(w.ctx); w.budget.exhausted() {
			w.err = ErrNoMemory
		}
	}
	return w.err == nil
}

// guarded runs fn, and counts a fault that ends it. It reports whether fn finished.
func (w *Walker) guarded(fn func()) bool {
	if faulted(fn) {
		w.totals.Faults++
		return false
	}
	return true
}

func (w *Walker) scan(it item) {
	p, o := w.paths[it.path], w.find(it.address)
	if o.base == 0 || o.noPointers { // it has been freed since
		return
	}
	if o.hasHeader() {
		w.scanLarge(it, p, o)
		return
	}
	origin := o.base
	w.floor = len(w.stack)
	if p.form == single {
		origin = it.address
	}
	for mask := w.pointerMask(o); mask != 0; mask &= mask - 1 {
		at := o.base + uintptr(bits.TrailingZeros64(mask))*wordSize
		if target := load(at); target != 0 {
			w.follow(reference{from: p, via: w.slotAt(p, o, at-origin), at: at, offset: at - o.base, target: target})
		}
	}
}

// scanLarge scans one chunk of an object that has a type, and leaves the rest on the stack.
func (w *Walker) scanLarge(it item, p *path, o object) {
	header, start := w.header(o)
	t := p.typ
	if t == nil || t.address != header {
		t = w.types.at(header)
	}
	if header == 0 || t != nil && t.size == 0 { // it is still being allocated
		return
	}
	for n := 0; t != nil && t.kind == reflect.Array && n < maxNesting; n++ {
		if elem := t.elem(); elem != nil && elem.size != 0 {
			t = elem
		}
	}
	offset, end := uintptr(it.chunk)*chunkBytes, o.base+o.size-start
	// The item came off the stack, so there is room, unless its span has changed since.
	if offset+chunkBytes < end && len(w.stack) < cap(w.stack) {
		end = offset + chunkBytes
		w.stack = append(w.stack, item{it.address, it.path, it.chunk + 1})
	}
	w.floor = len(w.stack)
	for end = min(end, offset+chunkBytes); offset < end; offset += wordSize {
		ref := reference{from: p, at: start + offset}
		if t == nil { // package reflect made the type, so any word may be a pointer
			w.followIfPointer(p, ref.at, 0)
		} else if ref.target = load(ref.at); ref.target != 0 {
			if ref.via = t.slotAt(offset % t.size); ref.via != nil {
				if p.form == mapDirectory {
					ref.via = tableSlot
				}
				w.follow(ref)
			}
		}
	}
}

// reference is a pointer that has been read.
type reference struct {
	from   *path
	via    *slot   // nil if the word's type is unknown
	at     uintptr // where the word is
	offset uintptr // its place in its object or frame, which tells untyped words apart
	target uintptr
}

func (r reference) kind() reflect.Kind {
	if r.via == nil || r.via.typ == nil {
		return reflect.Invalid
	}
	return r.via.typ.kind
}

// followIfPointer follows a word that may be a number, or a pointer that is no longer used.
func (w *Walker) followIfPointer(from *path, at, offset uintptr) {
	target := load(at)
	if o := w.find(target); o.base != 0 && !w.isFree(o) {
		w.follow(reference{from: from, at: at, offset: offset, target: target})
	}
}

// claim marks o as seen, and reports whether it was not before.
func (w *Walker) claim(o object) (k mark, first bool) {
	switch k = w.marks.of(o); {
	case k.span == nil:
		w.err = ErrNoMemory
	case k.word != nil && k.get() == unseen:
		k.set(seen)
		return k, true
	}
	return k, false
}

// follow counts the object that ref points to, if it is new, and has it scanned.
func (w *Walker) follow(ref reference) {
	o := w.find(ref.target)
	if o.base == 0 {
		return
	}
	k, first := w.claim(o)
	if w.search != nil {
		w.noteReached(ref, o, first)
	}
	if !first {
		w.noteAnotherOwner(ref, o, k)
		return
	}
	p := w.pathOf(ref, o)
	w.count(p, o, k)
	if ref.kind() == reflect.String {
		p.node.StringBytes += int64(min(load(ref.at+wordSize), o.size))
	}
	if o.noPointers {
		return
	}
	w.schedule(item{address: ref.target, path: p.id}, ref.from, o, k)
}

func (w *Walker) count(p *path, o object, k mark) {
	w.totals.Bytes += int64(o.size)
	w.totals.Objects++
	p.reached++
	n := p.node
	n.Bytes += int64(o.size)
	if w.search != nil {
		return
	}
	if !p.inner {
		n.Objects++
		// The first few are watched, and then two each time that their number doubles.
		if count := uint64(n.Objects); count>>bits.TrailingZeros64(count) <= 3 && len(w.owners) < maxWatched && w.budget.take(32) {
			k.set(watched)
			w.owners[o.base] = p
			n.Watched++
		}
	}
	if body := w.special(o, w.KindProfile); body != 0 {
		w.countSample(n, load(body), o.size)
	}
}

// countSample adds the bytes that one of the heap profile's samples stands for.
func (w *Walker) countSample(n *Node, bucket, size uintptr) {
	site := w.sites[bucket]
	if site == nil && w.budget.take(640) {
		site = &Site{w.bucketStack(bucket)}
		w.sites[bucket] = site
	}
	if site == nil || len(site.PCs) == 0 || n.Sites[site] == 0 && !w.budget.take(128) {
		return
	}
	if n.Sites == nil {
		n.Sites = map[*Site]int64{}
	}
	n.Sites[site] += int64(float64(size) / -math.Expm1(-float64(size)/float64(max(runtime.MemProfileRate, 1))))
}

// noteAnotherOwner records a second pointer to an object.
func (w *Walker) noteAnotherOwner(ref reference, o object, k mark) {
	if ref.kind() == reflect.String {
		// Many strings may share a buffer, and between them use all of it.
		s := step{from: ref.from, via: ref.via}
		if cached := w.cacheFor(s); cached.step == s {
			cached.to.node.StringBytes += int64(min(load(ref.at+wordSize), o.size))
		}
	}
	if k.word == nil || k.get() != watched {
		return
	}
	p, other := w.owners[o.base], ref.from.root.node
	if p == nil || p.root.node == other || p.root.node.Owner >= Ours || other.Owner >= Ours || w.finishing {
		return
	}
	const maxOwners = 8
	if n := p.node; n.Shared[other] > 0 || len(n.Shared) < maxOwners && w.budget.take(128) {
		if n.Shared == nil {
			n.Shared = map[*Node]int{}
		}
		n.Shared[other]++
	}
}
