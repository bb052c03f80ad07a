package explain

import (
	"math"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/memory"
)

// room is the memory of one table or set of tables. Whatever grows with the recording
// takes from a room first, and does without if it is refused.
type room struct{ meter memory.Meter }

func newRoom(budget *memory.Account) *room {
	return &room{meter: memory.Meter{Account: memory.NewAccount(budget, 0)}}
}

func (r *room) take(bytes int) bool { return r.meter.Take(bytes, math.MaxInt) }

func (r *room) giveBack(bytes int) { r.meter.Used -= bytes }

// close gives everything back to the server.
func (r *room) close() { r.meter.Account.Close() }

// mapEntryBytes is what a map spends on a small key and value, while it grows.
const mapEntryBytes = 64

func sizeOf[T any]() int {
	var v T
	return int(unsafe.Sizeof(v))
}

// appendIn is append for a slice that a room pays for. It reports whether v fitted.
func appendIn[T any](r *room, list *[]T, v T) bool {
	if old := *list; len(old) == cap(old) {
		size := max(2, len(old)+len(old)/2+1)
		// Both arrays exist during the copy.
		if !r.take(size * sizeOf[T]()) {
			return false
		}
		*list = append(make([]T, 0, size), old...)
		r.giveBack(cap(old) * sizeOf[T]())
	}
	*list = append(*list, v)
	return true
}
