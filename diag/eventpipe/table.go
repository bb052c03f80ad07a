package eventpipe

import (
	"iter"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/diagpipe/diagpipe/internal/pipe"
)

const allSlots = ^uint64(0)

// table is the process's sessions, and all that writers need to reach them.
//
// Whether a slot holds a session and whether it takes writes are separate facts.
// Start fills the slot, then sets its bit in allow. Stop clears the bit, waits for
// the writers that are already inside, drains them, and only then empties the
// slot. If writers went by the slot, new ones would keep arriving and that wait
// might never end.
//
// Writers take no lock. Lock order: a session's collecting, then mu, then package activity's.
var table struct {
	// Every write reads these, and they seldom change.
	allow  atomic.Uint64            // the allow-write mask
	asleep atomic.Uint64            // slots whose collector waits to be woken
	floor  atomic.Int64             // no write that begins from now on is stamped earlier
	shards atomic.Pointer[[]*shard] // by the number from rt.Pin; only grows
	// hook is nil but in tests, which hold a writer at a chosen point with it.
	hook func(writePoint)
	_    [64]byte

	slots [pipe.Slots]atomic.Pointer[session]

	mu        sync.Mutex // guards changes to slots, allow, shards and events' masks
	providers map[string]*Provider
}

// shard is what one P writes to. Whoever is pinned to that P owns it.
type shard struct {
	// inside holds the slots that the owner may be writing to right now.
	inside atomic.Uint64
	last   int64 // the latest time that it stamped
	_      [48]byte
	lanes  [pipe.Slots]lane
}

// AllowWrite returns the mask of the slots that take writes.
func AllowWrite(pipe.Key) uint64 { return table.allow.Load() }

// sessionsIn yields the sessions whose slots are in mask.
func sessionsIn(mask uint64) iter.Seq[*session] {
	return func(yield func(*session) bool) {
		for rest := mask; rest != 0; rest &= rest - 1 {
			if s := table.slots[bits.TrailingZeros64(rest)].Load(); s != nil && !yield(s) {
				return
			}
		}
	}
}

// growShards makes sure that there are n shards. None is ever taken away: when
// GOMAXPROCS shrinks, a shard may still hold events.
func growShards(n int) {
	table.mu.Lock()
	defer table.mu.Unlock()
	var shards []*shard
	if old := table.shards.Load(); old != nil {
		shards = slices.Clone(*old)
	}
	for len(shards) < n {
		shards = append(shards, new(shard))
	}
	table.shards.Store(&shards)
}
