//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"cmp"
	"fmt"
	"io"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"unsafe"
	"weak"
)

func failed(what string) error {
	return fmt.Errorf("this runtime (%s) is not laid out as the walk expects: the check of %s failed", runtime.Version(), what)
}

// check returns the error for a probe that does not hold.
func check(what string, holds bool) error {
	if holds {
		return nil
	}
	return failed(what)
}

// The objects that the probes look for.
type (
	probeSmall struct {
		_      *int
		_      uintptr
		reader io.Reader
		_      [3]uintptr
		last   []byte
	}
	probeLarge struct {
		_ *int
		_ [100]uintptr
	}
)

const probeSmallMask = 0b1000_1001 // the first word of an interface does not count

var (
	probeData = struct {
		number uintptr
		_      *int
	}{number: 1}
	probeBSS struct {
		_      *int
		number uintptr
	}
)

// pinned makes objects escape to the heap, and keeps them alive.
type pinned struct{ objects []any }

//go:noinline
func (k *pinned) address(v any) uintptr {
	k.objects = append(k.objects, v)
	return reflect.ValueOf(v).Pointer()
}

// probe finds the runtime's tables, and tests each assumption before the next depends on it.
func (p *process) probe() error {
	keep := new(pinned)
	defer runtime.KeepAlive(keep)
	for _, step := range []func(*pinned) error{p.probeSegments, p.probeObjects, p.probeCollections, p.probeSpecials, p.probeGoroutines, p.probeFrames} {
		if err := step(keep); err != nil {
			return err
		}
	}
	return nil
}

func (p *process) probeTypes() error {
	want := reflect.TypeFor[probeSmall]()
	t, table := p.types.at(typeAddress(probeSmall{})), p.types.at(typeAddress(map[int]*probeSmall(nil)))
	if t == nil || table == nil || t.name != want.String() || t.size != want.Size() || t.kind != reflect.Struct {
		return failed("a type's description")
	}
	pointer := p.types.at(typeAddress(new(probeSmall)))
	last, reader := t.field("last"), t.field("reader")
	return cmp.Or(
		check("a pointer's name", pointer != nil && pointer.name == "*"+t.name),
		check("a type's pointers", t.pointerMask() == probeSmallMask),
		check("a type's package", t.packagePath() == want.PkgPath()),
		check("a struct's fields", last != nil && last.offset == unsafe.Offsetof(probeSmall{}.last) &&
			last.typ.elem() != nil && last.typ.elem().kind == reflect.Uint8),
		check("an interface's methods", reader != nil && reader.offset == unsafe.Offsetof(probeSmall{}.reader) &&
			load(reader.typ.address+p.InterfaceMethods) == 1),
		check("a map's type", table.group() != nil && table.group().isGroup()),
	)
}

func (p *process) probeSegments(*pinned) error {
	data, bss := uintptr(unsafe.Pointer(&probeData)), uintptr(unsafe.Pointer(&probeBSS))
	ordered := p.text.end <= p.data.start && p.data.end <= p.bss.start && p.bss.end-p.text.start < 1<<40
	if !ordered || !p.text.has(codeAddress(failed)) || !p.data.has(data) || !p.bss.has(bss) || (p.data.start|p.bss.start)%wordSize != 0 {
		return failed("the program's segments")
	}
	return check("the globals' pointers",
		!p.data.isPointer(data) && p.data.isPointer(data+wordSize) && p.bss.isPointer(bss) && !p.bss.isPointer(bss+wordSize))
}

func (p *process) probeObjects(keep *pinned) error {
	huge := keep.address(new([50]probeLarge))
	if !p.findArenas(huge) {
		return failed("the table of arenas")
	}
	small, large, plain := keep.address(new(probeSmall)), keep.address(new(probeLarge)), keep.address(new([48]byte))
	o := p.find(small + 9)
	if o.base != small || o.size != unsafe.Sizeof(probeSmall{}) || !o.hasBitmap() || p.isFree(o) ||
		p.find(plain).size != 48 || !p.find(plain).noPointers || p.find(o.spanStart+pageSize-1).base != 0 {
		return failed("a span")
	}
	// Green Tea, which a build can switch off, keeps its marks after the bitmap. One object
	// could match by chance at the wrong place, so several must.
	objects := []object{o}
	for range 8 {
		objects = append(objects, p.find(keep.address(new(probeSmall))))
	}
	wrong := func(o object) bool { return o.base == 0 || p.pointerMask(o) != probeSmallMask }
	if p.markBytes = 128; slices.ContainsFunc(objects, wrong) {
		p.markBytes = 0
	}
	largeType, start := p.header(p.find(large))
	hugeType, _ := p.header(p.find(huge))
	var reader io.Reader = new(strings.Reader)
	itab := (*[2]uintptr)(unsafe.Pointer(&reader))[0]
	return cmp.Or(
		check("a span's bitmap", !slices.ContainsFunc(objects, wrong) && p.pointerMask(p.find(keep.address(new(*int)))) == 1),
		check("an object's header", largeType == typeAddress(probeLarge{}) && start == large),
		check("a large object's type", hugeType == typeAddress([50]probeLarge{})),
		check("an interface", p.peek(itab+p.ItabType) == typeAddress(reader)),
	)
}

func (p *process) probeCollections(keep *pinned) error {
	m := map[int]*probeSmall{}
	for i := range 100 {
		m[i] = nil
	}
	groups, isMap := p.mapGroups(p.find(keep.address(m)))
	if !isMap || !groups.hasHeader() {
		return failed("a map")
	}
	groupType, _ := p.header(groups)
	channel := keep.address(make(chan *probeSmall, 100))
	elem := p.channelElem(p.find(channel))
	return cmp.Or(
		check("a map's groups", groupType == p.types.at(typeAddress(m)).group().address),
		check("a channel", elem != nil && elem.address == typeAddress(new(probeSmall)) && p.find(load(channel+p.ChanBuffer)).size >= 100*wordSize),
	)
}

//go:noinline
func allocateForProfile() *[32 << 10]byte { return new([32 << 10]byte) }

func (p *process) probeSpecials(keep *pinned) error {
	watched := new(probeLarge)
	o := p.find(keep.address(watched))
	finalizer := func(*probeLarge) {}
	runtime.SetFinalizer(watched, finalizer)
	cleanup := runtime.AddCleanup(watched, func(int) {}, 0)
	body, hasCleanup := p.special(o, p.KindFinalizer), p.special(o, p.KindCleanup) != 0
	handle := weak.Make(watched)
	handleAt := p.special(o, p.KindWeak)
	hasHandle := handleAt != 0 && load(handleAt) == *(*uintptr)(unsafe.Pointer(&handle))
	holds := hasCleanup && hasHandle && body != 0 && p.peek(load(body)) == codeAddress(finalizer)
	cleanup.Stop()
	runtime.SetFinalizer(watched, nil)
	if !holds {
		return failed("finalizers")
	}

	// At the usual rate one in 16 of these is sampled. If none is, a walk finds few samples too.
	for i := 0; i < 64 && runtime.MemProfileRate > 0; i++ {
		if body := p.special(p.find(keep.address(allocateForProfile())), p.KindProfile); body != 0 {
			return check("the heap profile's samples", slices.ContainsFunc(p.bucketStack(load(body)), func(pc uintptr) bool {
				return p.function(pc-1).Entry() == codeAddress(allocateForProfile)
			}))
		}
		keep.objects = keep.objects[:len(keep.objects)-1]
	}
	return nil
}

// callWithFrame returns the address of a call at which its second argument is in use and its
// first is not, and at which its frame has two objects, of 3 and 5 words.
//
//go:noinline
func callWithFrame(used, kept *pinned) uintptr {
	first, second := [3]*pinned{used}, [5]*pinned{used}
	address := returnAddress(&first, &second)
	runtime.KeepAlive(kept)
	return address
}

//go:noinline
func returnAddress(*[3]*pinned, *[5]*pinned) uintptr {
	var pc [1]uintptr
	runtime.Callers(2, pc[:])
	return pc[0]
}

func (p *process) probeFrames(keep *pinned) error {
	m := p.frameMapAt(callWithFrame(keep, keep))
	if m == nil || m.objectCount != 2 {
		return failed("a frame's map")
	}
	f := &frame{code: &function{frameMap: m}, localsEnd: m.size}
	first, second, whole := p.objectAt(f, 0), p.objectAt(f, 1), extent{0, m.size}
	return cmp.Or(
		check("a frame's pointers", m.args.bits == 2 && load8(m.args.address) == 0b10),
		check("a frame's objects", m.size < 1<<10 && whole.has(first.start) && whole.has(second.start) && first.words()*second.words() == 3*5),
		check("a function in assembly", uintptr(load8(reflect.ValueOf(p.function(goexit())).Pointer()+p.FuncFlags))&p.FlagAssembly != 0),
	)
}

// goexit returns an address in the outermost function of any goroutine, which is in assembly.
func goexit() uintptr {
	var pcs [32]uintptr
	return pcs[runtime.Callers(0, pcs[:])-1] - 1
}

func (p *process) probeGoroutines(*pinned) error {
	if !p.findGoroutines() {
		return failed("the list of goroutines")
	}
	for g := range p.goroutines {
		if p.isCurrent(g) {
			start := p.function(load(g + p.GStart))
			return check("a goroutine", p.status(g) == p.StatusRunning && start != nil && strings.Contains(start.Name(), ".isolated."))
		}
	}
	return failed("the list of goroutines")
}
