//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"reflect"
	"runtime"
)

// frameMap is what the compiler recorded of a function's frame at one call. Without it, a word
// left over from an earlier call would seem to hold whatever has since been allocated at its address.
type frameMap struct {
	size         uintptr // of the frame, without a return address that the call pushed
	locals, args bitmap  // the pointers that are still in use
	// objects lists the variables whose address is taken. One is in use only if something points to it.
	objects, objectCount uintptr
}

type bitmap struct{ address, bits uintptr }

// isUnused reports whether the word at an offset from the stack pointer is a local one that the frame is done with.
func (m *frameMap) isUnused(offset uintptr) bool {
	if m == nil || m.size < (m.locals.bits+1)*wordSize {
		return false
	}
	end := m.size - wordSize // below the saved frame pointer
	locals := extent{end - m.locals.bits*wordSize, end}
	return locals.has(offset) && !loadBit(m.locals.address, (offset-locals.start)/wordSize)
}

// maxFrameWords bounds a bitmap, and a list of a frame's objects.
const maxFrameWords = 1 << 24

// frameMapAt returns nil for a function in assembly, and for one that has no map.
func (p *process) frameMapAt(returnAddress uintptr) *frameMap {
	f := p.function(returnAddress - 1)
	record := reflect.ValueOf(f).Pointer()
	// Package runtime makes up a record on the heap for an inlined function.
	if f == nil || p.find(record).base != 0 || uintptr(load8(record+p.FuncFlags))&p.FlagAssembly != 0 {
		return nil
	}
	tables, offset := uintptr(load32(record+p.FuncTableCount)), returnAddress-1-f.Entry()
	data := func(i uintptr) uintptr {
		at := load32(record + p.FuncTables + 4*(tables+i))
		if i >= uintptr(load8(record+p.FuncDataCount)) || at == 1<<32-1 {
			return 0
		}
		return p.funcData + uintptr(at)
	}
	if tables > 16 || data(p.DataLocals) == 0 || data(p.DataArgs) == 0 {
		return nil
	}
	var index int32
	if p.TableStackMap < tables {
		index = max(p.tableValue(load32(record+p.FuncTables+4*p.TableStackMap), offset), 0)
	}
	// A set of bitmaps begins with their number and their length.
	pick := func(set uintptr) bitmap {
		bits := uintptr(load32(set + 4))
		if uint32(index) >= load32(set) || bits > maxFrameWords {
			return bitmap{}
		}
		return bitmap{set + 8 + uintptr(index)*((bits+7)/8), bits}
	}
	m := &frameMap{
		size:   uintptr(p.tableValue(load32(record+p.FuncFrameSizes), offset)),
		locals: pick(data(p.DataLocals)), args: pick(data(p.DataArgs)),
	}
	if list := data(p.DataObjects); list != 0 {
		m.objects, m.objectCount = list+wordSize, min(load(list), maxFrameWords)
	}
	return m
}

// tableValue returns what one of a function's tables says of an offset in its code, or -1.
// A table is pairs of varints: a change of the value, and for how long the value holds.
func (p *process) tableValue(table uint32, offset uintptr) int32 {
	at := p.codeTables.start + uintptr(table)
	varint := func() (v uint32) {
		for shift := 0; shift < 32 && p.codeTables.has(at); shift += 7 {
			b := load8(at)
			at++
			if v |= uint32(b&0x7f) << shift; b < 0x80 {
				break
			}
		}
		return v
	}
	value, end := int32(-1), uintptr(0)
	for table != 0 && p.codeTables.has(at) {
		change := varint()
		if change == 0 && end != 0 {
			break
		}
		value += int32(change>>1) ^ -int32(change&1)
		if end += uintptr(varint()) * instructionStep(); offset < end {
			return value
		}
	}
	return -1
}

// instructionStep is what the addresses of instructions are multiples of.
func instructionStep() uintptr {
	if runtime.GOARCH == "arm64" {
		return 4
	}
	return 1
}

// objectAt returns where one of a frame's objects is.
func (p *process) objectAt(f *frame, i uintptr) extent {
	record := f.code.frameMap.objects + i*p.ObjectRecordSize
	offset, start := int32(load32(record)), f.args
	if offset < 0 {
		start = f.localsEnd
	}
	start += uintptr(offset)
	return extent{start, start + uintptr(load32(record+4))}
}
