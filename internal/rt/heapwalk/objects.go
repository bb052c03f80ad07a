//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import "runtime"

// object is one allocation. The zero object is none.
type object struct {
	base, size uintptr
	span       uintptr // its mspan
	spanStart  uintptr
	index      uint32 // among the span's objects
	noPointers bool
}

func (o object) extent() extent { return extent{o.base, o.base + o.size} }

// hasBitmap reports whether pointerMask applies, and hasHeader whether header does.
func (o object) hasBitmap() bool { return !o.noPointers && o.size <= maxBitmapObject }
func (o object) hasHeader() bool { return !o.noPointers && o.size > maxBitmapObject }

func arenaIndex(address uintptr) uintptr {
	if runtime.GOARCH == "amd64" {
		address += 1 << 47 // the runtime counts from the lowest negative address
	}
	return address / arenaSize
}

func pageIndex(address uintptr) uintptr { return address / pageSize % pagesPerArena }

// find returns the heap object that has an address. The span may be freed and used again
// at any moment, so its fields are read once and checked against each other.
func (p *process) find(address uintptr) object {
	if address>>48 != 0 || arenaIndex(address) >= arenaCount {
		return object{}
	}
	arena := load(p.arenas + arenaIndex(address)*wordSize)
	if arena == 0 {
		return object{}
	}
	span := load(arena + pageIndex(address)*wordSize)
	if span == 0 || uintptr(load8(span+p.SpanState)) != p.SpanInUse {
		return object{}
	}
	start, limit, size := load(span+p.SpanStart), load(span+p.SpanLimit), load(span+p.SpanObjectSize)
	if address < start || address >= limit || start == 0 || size < wordSize || size > limit-start+pageSize {
		return object{}
	}
	o := object{base: start, size: size, span: span, spanStart: start, noPointers: load8(span+p.SpanClass)&1 != 0}
	if size <= maxSharedObject {
		o.index = uint32(address-start) / uint32(size)
		o.base += uintptr(o.index) * size
	}
	return o
}

// isFree reports whether o's slot is unused. Only a word that may not be a pointer needs the test.
func (p *process) isFree(o object) bool {
	return o.index >= uint32(load16(o.span+p.SpanFreeIndex)) && o.index < pageSize/wordSize &&
		!loadBit(load(o.span+p.SpanAllocBits), uintptr(o.index))
}

// pointerMask returns a bit for each word of o that is a pointer. Its span is one page.
func (p *process) pointerMask(o object) uint64 {
	bitmap := o.base&^(pageSize-1) + pageSize - bitmapBytes
	if o.size > wordSize {
		bitmap -= p.markBytes
	}
	first, words := o.base%pageSize/wordSize, o.size/wordSize
	at, shift := bitmap+first/64*wordSize, first%64
	mask := uint64(load(at)) >> shift
	if shift+words > 64 && at+wordSize < bitmap+bitmapBytes {
		mask |= uint64(load(at+wordSize)) << (64 - shift)
	}
	return mask & lowBits(words)
}

func lowBits(n uintptr) uint64 { return uint64(1)<<n - 1 }

// header returns the address of the type that o is an array of, and where the array begins.
func (p *process) header(o object) (typ, start uintptr) {
	if load8(o.span+p.SpanClass)>>1 == 0 {
		return load(o.span + p.SpanType), o.base
	}
	return load(o.base), o.base + wordSize
}

// maxSpecials bounds a span's list, which can turn into a loop while it is read.
const maxSpecials = 4096

// special returns the body of o's special record of one kind, or 0.
func (p *process) special(o object, kind uintptr) uintptr {
	record := load(o.span + p.SpanSpecials)
	for n := 0; record != 0 && n < maxSpecials; n++ {
		address := o.spanStart + load(record+p.SpecialOffset)
		if address >= o.base+o.size { // the list is sorted
			break
		}
		if address >= o.base && uintptr(load8(record+p.SpecialKind)) == kind {
			return record + p.SpecialBody
		}
		record = load(record + p.SpecialNext)
	}
	return 0
}

// bucketStack returns the stack of one of the heap profile's buckets.
func (p *process) bucketStack(bucket uintptr) (pcs []uintptr) {
	const maxDepth = 64
	for i := range min(p.peek(bucket+p.BucketDepth), maxDepth) {
		if pc := load(bucket + p.BucketStack + i*wordSize); p.function(pc-1) != nil {
			pcs = append(pcs, pc)
		}
	}
	return pcs
}
