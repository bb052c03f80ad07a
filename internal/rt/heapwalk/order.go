//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import "unsafe"

// The order of scanning decides which path an object gets, since the first one counts. The
// first object of each path goes breadth first, so the program's skeleton of single structs
// gets its shortest paths. All else that the roots and the skeleton point to is a branch.
// Each branch is finished, depth first, before the next is begun, so that two collections
// which share their elements do not get half each.

// item is an object that has been counted, and is yet to be scanned.
type item struct {
	address uintptr
	path    uint32
	chunk   uint32 // of a large object, where to go on
}

const itemBytes = int(unsafe.Sizeof(item{}))

// queue is first in, first out.
type queue struct {
	items []item
	head  int
	full  bool // it was refused more room in this walk
}

func (q *queue) len() int { return len(q.items) - q.head }
func (q *queue) reset()   { *q = queue{items: q.items[:0]} }

func (q *queue) pop() item {
	q.head++
	return q.items[q.head-1]
}

// enqueue reports whether there was room for the item.
func (w *Walker) enqueue(q *queue, it item) bool {
	if len(q.items) == cap(q.items) {
		to := q.items[:0]
		if size := max(2*cap(q.items), 64); q.head <= len(q.items)/2 {
			// A long queue must leave room for the marks of a heap of the smallest objects.
			if q.full || size > w.stackItems && !w.marks.prepay(4*expectedMarkBytes()) || !w.budget.take(size*itemBytes) {
				q.full = true
				return false
			}
			to = make([]item, 0, size)
		}
		q.items, q.head = append(to, q.items[q.head:]...), 0
	}
	q.items = append(q.items, it)
	return true
}

// schedule has o scanned in its turn. It was reached from an object of another path, or of the same.
func (w *Walker) schedule(it item, from *path, o object, k mark) {
	p := w.paths[it.path]
	first := p.reached == 1 && !p.inner
	if p.late && !w.finishing && len(w.postponed) < maxPostponed {
		w.postponed = append(w.postponed, it)
		return
	}
	if first || !w.inBranch {
		q := &w.branches
		if first && !p.node.Collection && o.size <= chunkBytes {
			q = &w.skeleton
		}
		if w.enqueue(q, it) {
			return
		}
	}
	last := len(w.stack)
	if last == cap(w.stack) {
		w.leaveWaiting(it, o, k)
		return
	}
	w.stack = append(w.stack, it)
	// A list's next node goes below its value, or the stack would fill with the values of all nodes.
	if p.depth <= from.depth && w.floor <= last {
		w.stack[w.floor], w.stack[last] = it, w.stack[w.floor]
		w.floor++
	}
}

// leaveWaiting keeps an item that found the stack full. The marks can do that at no cost, but
// only with one path for a whole span, and without the place in the object that was pointed to.
func (w *Walker) leaveWaiting(it item, o object, k mark) {
	p := w.paths[it.path]
	alike := k.span.waitingPath == 0 || k.span.waitingPath == p.id+1
	if !alike || p.form == single && it.address != o.base {
		if w.enqueue(&w.branches, it) {
			return
		}
		if p = w.rest(p); k.span.waitingPath != 0 {
			p = w.commonRest(p, w.paths[k.span.waitingPath-1])
		}
	}
	k.set(waiting)
	k.span.waitingPath, w.overflowed = p.id+1, true
}

// commonRest returns a path that is true of whatever lies below either of two.
func (w *Walker) commonRest(p, q *path) *path {
	if p.root != q.root {
		return w.rest(w.root(Unknown, "an unknown holder", Library))
	}
	for p != q {
		if p.depth < q.depth {
			p, q = q, p
		}
		p = p.parent
	}
	return w.rest(p)
}

// makeRoom scans what has piled up, between one root's words.
func (w *Walker) makeRoom() {
	if w.branches.len()+len(w.stack) > cap(w.stack)/4 {
		w.drain()
	}
}

// drain scans until nothing is left to scan.
func (w *Walker) drain() {
	for w.going() {
		if !w.guarded(w.scanStack) {
			continue
		}
		switch {
		case w.overflowed:
			w.rescan()
		case w.branches.len() > 0:
			w.stack = append(w.stack, w.branches.pop())
		default:
			return
		}
	}
}

func (w *Walker) scanStack() {
	for w.going() {
		var next item
		switch last := len(w.stack) - 1; {
		case w.skeleton.len() > 0:
			next, w.inBranch = w.skeleton.pop(), false
		case last >= 0:
			next, w.stack, w.inBranch = w.stack[last], w.stack[:last], true
		default:
			w.inBranch = false
			return
		}
		w.scan(next)
	}
}

// rescan scans the objects that found the stack full. That may leave others waiting.
func (w *Walker) rescan() {
	w.overflowed = false
	w.marks.takeWaiting(func(spanStart uintptr, index, path uint32) bool {
		w.totals.Rescanned++
		w.guarded(func() {
			if first := w.find(spanStart); first.base != 0 && len(w.stack) < cap(w.stack) {
				w.stack = append(w.stack, item{address: spanStart + uintptr(index)*first.size, path: path})
			}
		})
		for !w.guarded(w.scanStack) {
		}
		return w.going()
	})
}
