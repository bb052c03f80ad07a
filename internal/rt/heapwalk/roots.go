//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"slices"
	"unsafe"
)

// scanRoots does the whole walk. Roots that say most about who holds an object come first.
func (w *Walker) scanRoots() {
	w.claim(w.find(uintptr(unsafe.Pointer(w)))) // the walk's own tables are left out
	w.guarded(w.claimGoroutines)
	w.scanGlobals(User)
	w.scanGlobals(Library)
	w.scanStacks(w.goroutines)

	w.finishing = true
	for _, it := range w.postponed {
		w.stack = append(w.stack, it)
		if w.drain(); w.err != nil {
			return
		}
	}
	for _, owner := range []Owner{Ours, System} {
		w.scanGlobals(owner)
		w.scanStacks(slices.Values(w.lateStacks[owner]))
	}
	w.scanFinalizers()
}

// claimGoroutines keeps the walk from entering a g, or the record of its wait, by a pointer.
// Otherwise a channel would seem to hold the goroutines that wait on it and all that those
// hold, and the other channels of their selects.
func (w *Walker) claimGoroutines() {
	all := w.root(Runtime, "goroutine records", System)
	claim := func(address uintptr) {
		if o := w.find(address); o.base != 0 {
			if k, first := w.claim(o); first {
				w.count(all, o, k)
			}
		}
	}
	for g := range w.goroutines {
		claim(g)
		for sudog := range w.waits(g) {
			claim(sudog)
		}
		if !w.going() {
			return
		}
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
				start := s.start
				if p := w.globals.placeOf(at); p != nil { // not v's own if it is a literal's
					start = p.address
				}
				if v.root == nil {
					v.root = w.rootAt(v.address, Global, v.name, owner)
				}
				// The words of a large array are alike, and need no steps of their own.
				w.follow(reference{from: v.root, at: at, offset: min(at, start+1<<10), target: target})
			})
			w.makeRoom()
		}
	}
	w.drain()
}
