package model

import (
	"math"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/memory"
)

// room is the memory of some tables that are given up together. Whatever grows with the
// recording does so through put, push or allocate, and does without if it is refused.
type room struct {
	meter memory.Meter
	// makeRoom, if set, is called on a refusal. It reports whether it gave anything back.
	makeRoom func() bool
}

func newRoom(budget *memory.Account) *room {
	return &room{meter: memory.Meter{Account: memory.NewAccount(budget, 0)}}
}

func (r *room) take(bytes int) bool {
	for refused := r.meter.Refused; !r.meter.Take(bytes, math.MaxInt); r.meter.Refused = refused {
		if r.makeRoom == nil || !r.makeRoom() {
			return false
		}
	}
	return true
}

func (r *room) giveBack(bytes int) { r.meter.GiveBack(bytes) }

func (r *room) refused() bool { return r.meter.Refused }

// close gives everything back to the server.
func (r *room) close() { r.meter.Account.Close() }

func sizeOf[T any]() int {
	var v T
	return int(unsafe.Sizeof(v))
}

// entrySize is what a map spends on an entry. It may be half empty, and holds both tables while it grows.
func entrySize[K comparable, V any]() int { return 3 * (sizeOf[K]() + sizeOf[V]() + 1) }

// allocate returns a copy of v, or nil. texts is the bytes that v keeps alive beside itself.
func allocate[T any](r *room, v T, texts int) *T {
	if !r.take(sizeOf[T]() + texts) {
		return nil
	}
	return &v
}

// put sets a map's entry, and reports whether it fitted. It makes the map if that is nil.
func put[K comparable, V any](r *room, m *map[K]V, key K, value V) bool {
	if _, ok := (*m)[key]; !ok && !r.take(entrySize[K, V]()) {
		return false
	}
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
	return true
}

// remove undoes put.
func remove[K comparable, V any](r *room, m map[K]V, key K) {
	before := len(m)
	delete(m, key)
	r.giveBack((before - len(m)) * entrySize[K, V]())
}

// push appends to a slice, and reports whether v fitted.
func push[T any](r *room, list *[]T, v T) bool {
	if n := len(*list); n == cap(*list) {
		size := max(2, n+n/2+1)
		// Both arrays exist during the copy.
		if !r.take(size * sizeOf[T]()) {
			return false
		}
		r.giveBack(cap(*list) * sizeOf[T]())
		*list = append(make([]T, 0, size), *list...)
	}
	*list = append(*list, v)
	return true
}

// discard undoes every push.
func discard[T any](r *room, list *[]T) {
	r.giveBack(cap(*list) * sizeOf[T]())
	*list = nil
}
