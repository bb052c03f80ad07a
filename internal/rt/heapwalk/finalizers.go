//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"maps"
	"runtime"
	"slices"
)

// blockLayout describes the blocks, outside the heap, in which the runtime queues calls. The
// binary has no description of them. All blocks ever made are linked, the empty ones too.
type blockLayout struct{ next, count, entries, entrySize, size uintptr }

var (
	// A finalizer's entry is its function, its object, two other words, and the object's type.
	finalizerBlock = blockLayout{next: 0, count: 16, entries: 24, entrySize: 40, size: 4 << 10}
	cleanupBlock   = blockLayout{next: 16, count: 24, entries: 32, entrySize: cleanupBytes, size: 512}
)

const (
	cleanupBytes = 3 * wordSize // a wrapper, the function and the argument
	// maxRecords bounds a list of blocks or of special records. One object can have any number of cleanups.
	maxRecords = 1 << 22
)

// findQueues finds runtime.allfin and runtime.gcCleanups with no symbol table. Each is the
// first global that both of two functions of the runtime refer to. The linker puts the small ones first.
func (p *process) findQueues() {
	users := map[string][]uintptr{"runtime.markroot": nil, "runtime.queuefinalizer": nil, "runtime.runCleanups": nil, "runtime.freeSpecial": nil}
	missing := len(users)
	for f, code := range p.allFunctions {
		addresses, wanted := users[f.Name()]
		if !wanted {
			continue
		}
		for pc := code.start; pc+8 <= code.end; pc += instructionStep() {
			if address := referredTo(pc); p.bss.has(address) || address > p.bss.end && address-p.bss.end < 1<<31 { // those with no pointers follow
				addresses = append(addresses, address)
			}
		}
		slices.Sort(addresses)
		users[f.Name()] = slices.Compact(addresses)
		if missing--; missing == 0 {
			break
		}
	}
	shared := func(a, b string) uintptr {
		both := slices.DeleteFunc(users[a], func(address uintptr) bool { return !slices.Contains(users[b], address) })
		if len(both) == 0 {
			return 0
		}
		return both[0]
	}
	p.finalizerBlocks = shared("runtime.markroot", "runtime.queuefinalizer")
	if queue := shared("runtime.runCleanups", "runtime.freeSpecial"); queue != 0 {
		// The list follows two cache lines.
		if p.cleanupBlocks = queue + 2*64; runtime.GOARCH == "arm64" {
			p.cleanupBlocks = queue + 2*128
		}
	}
}

// scanFinalizers scans what only finalizers, cleanups and weak pointers keep alive.
func (w *Walker) scanFinalizers() {
	root := w.root(Runtime, QueuedFinalizers, System)
	w.scanBlocks(w.finalizerBlocks, finalizerBlock, func(entry uintptr) {
		w.followFinalizer(root, entry, load(entry+wordSize), load(entry+4*wordSize))
	})
	root = w.root(Runtime, QueuedCleanups, System)
	w.scanBlocks(w.cleanupBlocks, cleanupBlock, func(entry uintptr) { w.followCleanup(root, entry) })

	finalizers, cleanups, handles := w.root(Runtime, "finalizers", System), w.root(Runtime, "cleanups", System), w.root(Runtime, "weak pointers", System)
	scanSpecials := func(first object) {
		record := load(first.span + w.SpanSpecials)
		for n := 0; record != 0 && n < maxRecords && w.going(); n++ {
			switch body := record + w.SpecialBody; uintptr(load8(record + w.SpecialKind)) {
			case w.KindFinalizer: // its body is an entry without the object
				w.followFinalizer(finalizers, body, first.spanStart+load(record+w.SpecialOffset), load(body+3*wordSize))
			case w.KindCleanup:
				w.followCleanup(cleanups, body)
			case w.KindWeak:
				w.followIfPointer(handles, body, 0)
				if w.search != nil { // whoever has the weak pointer can make it strong, and then wake a waiter
					w.follow(reference{from: handles, at: body, target: first.spanStart + load(record+w.SpecialOffset)})
				}
			}
			record = load(record + w.SpecialNext)
		}
	}
	for _, arena := range w.allArenas() {
		for page := arena * arenaSize; page < (arena+1)*arenaSize && w.going(); page += pageSize {
			w.guarded(func() {
				if o := w.find(page); o.spanStart == page {
					scanSpecials(o)
				}
			})
			w.makeRoom()
		}
	}
	w.drain()
}

// allArenas returns the arenas that the walk has been in, and those that the heap has grown
// into from them. A cycle with a finalizer is never freed, and can fill arenas that no root leads to.
func (w *Walker) allArenas() []uintptr {
	all := map[uintptr]bool{}
	add := func(arena uintptr) bool {
		index := arenaIndex(arena * arenaSize)
		if all[arena] || index >= arenaCount || load(w.arenas+index*wordSize) == 0 {
			return false
		}
		all[arena] = true
		return true
	}
	for arena := range w.marks.arenas {
		for up := arena; add(up); up++ {
		}
		for down := arena - 1; add(down); down-- {
		}
	}
	return slices.Sorted(maps.Keys(all))
}

// scanBlocks visits each entry of the blocks that a global leads to.
func (w *Walker) scanBlocks(global uintptr, layout blockLayout, visit func(entry uintptr)) {
	read := global != 0 && w.guarded(func() {
		block := load(global)
		for n := 0; block != 0 && n < maxRecords && w.going(); n++ {
			count := w.peek(block+layout.count) & (1<<32 - 1)
			end := block + layout.entries + count*layout.entrySize
			if end > block+layout.size {
				w.totals.QueuesUnread = true
				return
			}
			for entry := block + layout.entries; entry < end; entry += layout.entrySize {
				visit(entry)
			}
			w.makeRoom()
			block = w.peek(block + layout.next)
		}
	})
	w.totals.QueuesUnread = w.totals.QueuesUnread || !read
	w.drain()
}

// followFinalizer follows the function that an entry begins with, and its object, which a pointer of a type points to.
func (w *Walker) followFinalizer(root *path, entry, object, pointerType uintptr) {
	w.followIfPointer(root, entry, 0)
	ref := reference{from: root, at: entry, offset: wordSize, target: object}
	if t := w.types.at(pointerType); t != nil {
		ref.via = t.slotAt(0)
	}
	w.follow(ref)
}

func (w *Walker) followCleanup(root *path, entry uintptr) {
	for offset := uintptr(0); offset < cleanupBytes; offset += wordSize {
		w.followIfPointer(root, entry+offset, offset)
	}
}
