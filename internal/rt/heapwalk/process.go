//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"errors"
	"iter"
	"reflect"
	"runtime"
	"unsafe"
)

//go:linkname lastModule runtime.lastmoduledatap
var lastModule unsafe.Pointer

// segment is a range of global variables, with a bit for each word that is a pointer.
type segment struct {
	extent
	mask uintptr
}

func (s segment) isPointer(address uintptr) bool { return loadBit(s.mask, (address-s.start)/wordSize) }

// process knows where this process's runtime keeps things.
type process struct {
	constants
	offsets
	*peeker
	types *typeTable

	text      extent
	data, bss segment
	// codeTables has the functions' tables by instruction, and funcData their bitmaps.
	codeTables extent
	funcData   uintptr
	arenas     uintptr // the runtime's array of *heapArena
	allGs      uintptr // the runtime's slice of all goroutines
	// markBytes is what Green Tea keeps after the bitmap, at the end of a span.
	markBytes uintptr

	// functionTable has 8 bytes for each function, of which the first 4 are its offset in the code.
	functionTable extent
	// The globals that lead to the blocks of finalizers and cleanups that are waiting to run, or 0.
	finalizerBlocks, cleanupBlocks uintptr

	gType, chanType, mapType *goType
	schedulerTypes           [3]uintptr // of processors and threads
}

var errPlugin = errors.New("the program has loaded a plugin or a shared Go library, whose variables and types the walk would miss")

// locate finds the segments, the types and the runtime's field offsets.
func (p *process) locate(budget *budget, amend func(*offsets)) error {
	module := uintptr(lastModule)
	types := extent{load(module + p.ModuleTypes), load(module + p.ModuleTypes + wordSize)}
	if types.end < types.start { // Go 1.27 has a length between the two
		types.end = load(module + p.ModuleTypes + 2*wordSize)
	}
	if !types.has(typeAddress(probeSmall{})) || types.end-types.start > 1<<31 {
		if p.isPlugin(module) {
			return errPlugin
		}
		return failed("the table of types")
	}
	p.types = newTypeTable(&p.constants, types, budget)
	if err := p.probeTypes(); err != nil {
		return err
	}
	structs := p.types.index(describedStructs)
	if err := p.read(structs); err != nil {
		return err
	}
	amend(&p.offsets)
	p.gType, p.chanType, p.mapType = structs["runtime.g"], structs["runtime.hchan"], structs["maps.Map"]
	for i, name := range []string{"runtime.p", "runtime.m", "runtime.mPadded"} {
		if t := structs[name]; t != nil {
			p.schedulerTypes[i] = t.address
		}
	}

	p.text = extent{load(module + p.ModuleText), load(module + p.ModuleTextEnd)}
	p.data = segment{extent{load(module + p.ModuleData), load(module + p.ModuleDataEnd)}, load(module + p.ModuleDataMask)}
	p.bss = segment{extent{load(module + p.ModuleBSS), load(module + p.ModuleBSSEnd)}, load(module + p.ModuleBSSMask)}
	tables := load(module + p.ModuleCodeTables)
	p.codeTables, p.funcData = extent{tables, tables + load(module+p.ModuleCodeTables+wordSize)}, load(module+p.ModuleFuncData)
	functions := load(module + p.ModuleFunctions)
	p.functionTable = extent{functions, functions + 8*load(module+p.ModuleFunctions+wordSize)}
	if p.isPlugin(module) {
		return errPlugin
	}
	return nil
}

// isPlugin reports whether the module is not the one that the runtime's own variables are in.
// The first module's record lies among those variables, and a plugin's in its own mapping.
func (p *process) isPlugin(module uintptr) bool {
	variable := uintptr(unsafe.Pointer(&runtime.MemProfileRate))
	return max(module, variable)-min(module, variable) > 1<<30 ||
		p.text.start != 0 && p.text.has(codeAddress(failed)) && !p.text.has(codeAddress(runtime.GC))
}

// findArenas looks among the globals for mheap_.arenas: the table that leads to the span of
// a large object of ours.
func (p *process) findArenas(large uintptr) bool {
	for at := p.bss.start; at < p.bss.end; at += wordSize {
		table := load(at)
		if table < 1<<20 || table >= 1<<48 || table%4096 != 0 {
			continue
		}
		if arena := p.peek(table + arenaIndex(large)*wordSize); arena != 0 {
			if span := p.peek(arena + pageIndex(large)*wordSize); span != 0 && p.peek(span+p.SpanStart) == large {
				p.arenas = table
				return true
			}
		}
	}
	return false
}

// findGoroutines looks among the globals for allgs: the slice of g that has this goroutine's.
func (p *process) findGoroutines() bool {
	for at := p.bss.start; at+3*wordSize <= p.bss.end; at += wordSize {
		if !p.bss.isPointer(at) || p.bss.isPointer(at+wordSize) {
			continue
		}
		array, capacity := p.find(load(at)), load(at+2*wordSize)
		if array.base == 0 || array.noPointers || capacity > array.size/wordSize || capacity < array.size/wordSize/2 {
			continue
		}
		p.allGs = at
		for g := range p.goroutines {
			if p.isCurrent(g) {
				return true
			}
		}
	}
	return false
}

// goroutines yields the address of each g, oldest first.
func (p *process) goroutines(yield func(uintptr) bool) {
	// The slice is read again for each, since the runtime may replace its array.
	for i, n := uintptr(0), load(p.allGs+wordSize); i < n; i++ {
		at := load(p.allGs)
		if array := p.find(at); array.base == 0 || !array.extent().has(at+i*wordSize) {
			return
		}
		g := load(at + i*wordSize)
		if o := p.find(g); o.base == 0 || o.noPointers || !o.extent().holds(g, p.gType.size) || !yield(g) {
			return
		}
	}
}

// waits yields the sudogs of what g waits for: one for each case of a select.
func (p *process) waits(g uintptr) iter.Seq[uintptr] {
	const maxCases = 1 << 16
	return func(yield func(uintptr) bool) {
		sudog := load(g + p.GWaiting)
		// A semaphore's sudog is linked to those of the other goroutines that wait for it.
		for n := 0; n < maxCases && p.find(sudog).base != 0 && load(sudog+p.SudogG) == g && yield(sudog); n++ {
			sudog = load(sudog + p.SudogNext)
		}
	}
}

// isCurrent reports whether g is the calling goroutine.
func (p *process) isCurrent(g uintptr) bool {
	var local byte
	for {
		before := uintptr(unsafe.Pointer(&local))
		stack := extent{load(g + p.StackLow), load(g + p.StackHigh)}
		if uintptr(unsafe.Pointer(&local)) == before { // or the stack has moved meanwhile
			return stack.has(before)
		}
	}
}

// function returns the function whose code has pc, not one that was inlined there, or nil.
func (p *process) function(pc uintptr) *runtime.Func {
	if !p.text.has(pc) {
		return nil
	}
	f := runtime.FuncForPC(pc)
	if f == nil {
		return nil
	}
	return runtime.FuncForPC(f.Entry())
}

// allFunctions yields each function and its code, in order of address. The runtime's come first.
func (p *process) allFunctions(yield func(*runtime.Func, extent) bool) {
	for at := p.functionTable.start; p.functionTable.holds(at, 16); at += 8 { // the last entry is the end of the code
		code := extent{p.text.start + uintptr(load32(at)), p.text.start + uintptr(load32(at+8))}
		if !p.text.holds(code.start, code.end-code.start) {
			return
		}
		if f := p.function(code.start); f != nil && f.Entry() == code.start && !yield(f, code) {
			return
		}
	}
}

func codeAddress(fn any) uintptr { return reflect.ValueOf(fn).Pointer() }

// typeAddress returns the first word of an interface.
func typeAddress(v any) uintptr { return (*[2]uintptr)(unsafe.Pointer(&v))[0] }
