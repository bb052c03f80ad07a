package memory

import (
	"fmt"
	"math"
	"time"
)

// lookEvery returns how old a reading of the container may be. One takes 0.1 to 0.4 ms, which is a
// tenth of what a session costs. So there are fewer while the host could take gigabytes and leave the room as it is.
func (l *Limit) lookEvery() time.Duration {
	if l.containerShare()-l.bytes > 1<<30 {
		return time.Second
	}
	return 250 * time.Millisecond
}

// Room returns how much the server may hold at present: its limit, or half of what the
// container has left if that is less. It may read files. A nil *Limit has any room.
//
// What the server holds is no longer left, so it never comes to more than half of what
// the container would have without it.
func (l *Limit) Room() int64 {
	if l == nil {
		return math.MaxInt64 / 8 // which may be multiplied by a little
	}
	if l.looking.TryLock() {
		defer l.looking.Unlock()
		if time.Since(l.looked).Abs() >= l.lookEvery() {
			l.looked = time.Now()
			l.left.Store(l.readLeft())
			l.kept.Store(l.recorded.Load())
		}
	}
	return l.lastRoom()
}

// lastRoom is Room by the last reading, for callers that must not wait.
func (l *Limit) lastRoom() int64 { return min(l.bytes, l.containerShare()) }

// containerShare has a floor, so that a full container can still be told that it is full.
func (l *Limit) containerShare() int64 { return max(l.left.Load()/2, MinLimit) }

// ContainerHas reports whether the container can spare so many bytes, whatever the limit.
// It is for small fixed costs, which are not charged.
func (l *Limit) ContainerHas(bytes int64) bool {
	if l == nil {
		return true
	}
	l.Room()
	return bytes <= l.containerShare()
}

// Shortage returns a clause that says what sets the room, and how to get more.
func (l *Limit) Shortage() string {
	if l.Room(); l.left.Load()/2 < max(l.bytes, leastReadRoom) {
		return fmt.Sprintf("the container has only %s of memory left, of which diagpipe takes half at most", mebibytes(l.left.Load()))
	}
	return fmt.Sprintf("the server's memory limit of %s has no room for that (raise DIAG_MEMORY_LIMIT)", mebibytes(l.bytes))
}

func mebibytes(bytes int64) string {
	if bytes < 10<<20 {
		return fmt.Sprintf("%.2gMiB", float64(bytes)/(1<<20))
	}
	return fmt.Sprintf("%dMiB", bytes>>20)
}
