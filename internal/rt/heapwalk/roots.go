//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"maps"
	"slices"
	"unsafe"
)

// scanRoots does the whole walk. Roots that say most about who holds an object come first.
func (w *Walker) scanRoots() {
	w.claim(w.find(uintptr(unsafe.Pointer(w)))) // the walk's own tables are left out
	w.guarded(w.claimGoroutines)
	w.scanGlobals(User)
	w.scanGlobals(Library)
	w.scanStacks()

	w.finishing = true
	for _, it := range w.postponed {
		w.stack = append(w.stack, it)
		if w.drain(); w.err != nil {
			return
		}
	}
	w.scanGlobals(System)
	w.scanFinalizers()
}

// claimGoroutines keeps the walk from entering a g by a pointer. Otherwise a channel would
// seem to hold the goroutines that wait on it, and all that those hold.
func (w *Walker) claimGoroutines() {
	all := w.root(Runtime, "goroutine records", System)
	for g := range w.goroutines {
		o := w.find(g)
		if k, first := w.claim(o); first {
			w.count(all, o, k)
		}
		if !w.going() {
			return
		}
	}
}

// makeRoom scans what is on the stack once that is half full, between one root's words.
func (w *Walker) makeRoom() {
	if len(w.stack) > cap(w.stack)/2 {
		w.drain()
	}
}

// scanGlobals scans the variables of one owner.
func (w *Walker) scanGlobals(owner Owner) {
	for _, s := range []segment{w.data, w.bss} {
		for at := s.start; at < s.end && w.going(); at += wordSize {
			if !s.isPointer(at) || load(at) == 0 {
				continue
			}
			w.guarded(func() {
				target := load(at)
				if w.find(target).base == 0 {
					return
				}
				v := w.globals.at(at)
				if v.owner != owner {
					return
				}
				if v.root == nil {
					v.root = w.rootAt(v.address, Global, v.name, owner)
				}
				// The words of a large array are alike, and need no steps of their own.
				w.follow(reference{from: v.root, at: at, offset: min(at-v.address, 1<<10), target: target})
			})
			w.makeRoom()
		}
	}
	w.drain()
}

// scanFinalizers scans what only finalizers and cleanups keep alive.
func (w *Walker) scanFinalizers() {
	for _, arena := range slices.Sorted(maps.Keys(w.marks.arenas)) {
		for page := arena * arenaSize; page < (arena+1)*arenaSize && w.going(); page += pageSize {
			w.guarded(func() {
				if o := w.find(page); o.spanStart == page {
					w.scanSpecials(o)
				}
			})
			w.makeRoom()
		}
	}
	w.drain()
}

// scanSpecials scans the special records of the span that first is the first object of.
func (w *Walker) scanSpecials(first object) {
	record := load(first.span + w.SpanSpecials)
	for n := 0; record != 0 && n < maxSpecials; n++ {
		body := record + w.SpecialBody
		switch uintptr(load8(record + w.SpecialKind)) {
		case w.KindFinalizer:
			root := w.root(Runtime, "finalizers", System)
			w.followIfPointer(root, body, 0)
			w.follow(reference{from: root, at: body, offset: wordSize, target: first.spanStart + load(record+w.SpecialOffset)})
		case w.KindCleanup:
			// Its three words are a wrapper, the function and the argument.
			for offset := uintptr(0); offset < 3*wordSize; offset += wordSize {
				w.followIfPointer(w.root(Runtime, "cleanups", System), body+offset, offset)
			}
		}
		record = load(record + w.SpecialNext)
	}
}
