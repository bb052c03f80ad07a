package eventpipe

import (
	"math/bits"

	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/packed"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// writePoint is a place in publish where table.hook is called.
type writePoint int

const (
	beforeMarker writePoint = iota // the writer has read the mask, but nobody knows of it
	afterStamp                     // it is inside, and has taken its time
)

// publish stamps a packed event and copies it to the buffers of the sessions
// that want it, among those in to.
//
// Between Pin and Unpin nothing may block, panic or call the host's code.
//
// The race detector sees the loads that order a writer after a session's start,
// and nothing else: plain accesses to a shard would look like races, and visible
// atomics would order the host's goroutines and hide their real ones. For the
// same reason a writer then wakes nobody, and the collector never sleeps.
//
//go:norace
func publish(d *declaration, to uint64, rec []byte) {
	if to &= table.allow.Load() & d.mask.Load(); to == 0 {
		return
	}
	id := rt.Pin()
	shards := *table.shards.Load()
	for id >= len(shards) {
		rt.Unpin(id)
		growShards(id + 1)
		id = rt.Pin()
		shards = *table.shards.Load()
	}
	sh := shards[id]
	if table.hook != nil {
		table.hook(beforeMarker)
	}

	rt.RaceDisable()
	sh.inside.Store(to)
	rt.RaceEnable()
	// Stop clears its bit and then reads the markers; we set ours and then read
	// the mask again. So either it waits for us, or we leave its session alone.
	// The event's own mask is read again in case the slot has a new session.
	to &= table.allow.Load() & d.mask.Load() // the second read
	rt.RaceDisable()

	now := max(rt.Now(), table.floor.Load(), sh.last)
	sh.last = now
	if table.hook != nil {
		table.hook(afterStamp)
	}

	wake, help := table.asleep.Load()&to, uint64(0)
	for rest := to; rest != 0; rest &= rest - 1 {
		slot := bits.TrailingZeros64(rest) % pipe.Slots
		l := &sh.lanes[slot]
		if len(rec) > len(l.data)-l.used || l.recalled.Load() {
			ok, p := l.advance(&table.slots[slot].Load().buffer, len(rec), now)
			if p >= wantsCollector {
				wake |= 1 << slot
			}
			if p == wantsHelp {
				help |= 1 << slot
			}
			if !ok {
				continue
			}
		}
		// Stamping the copy, not the original, spares the copy a wait for that store.
		dst := l.data[l.used:]
		rt.CopyUnseen(dst, rec)
		stamp(dst, now)
		l.used += len(rec)
		rt.StoreRelease(&l.chunk.used, uint64(l.used))
	}

	rt.StoreRelease(&sh.inside, 0)
	rt.Unpin(id)
	rt.RaceEnable()
	if wake != 0 && !rt.Race {
		alert(wake, help)
	}
}

//go:norace
func stamp(rec []byte, now int64) {
	if !rt.Race {
		packed.SetTime(rec, now)
		return
	}
	var header [packed.HeaderSize]byte
	rt.CopyUnseen(header[:], rec)
	packed.SetTime(header[:], now)
	rt.CopyUnseen(rec, header[:])
}

// alert wakes the collectors of some slots, and lends a hand to those in help.
// The writer is no longer inside, so a slot may have changed hands; the new
// session then gets a wake-up that it did not need.
func alert(wake, help uint64) {
	if table.asleep.Load()&wake != 0 {
		table.asleep.And(^wake)
	}
	for s := range sessionsIn(wake) {
		s.config.Wake()
		if help&s.bit != 0 {
			s.help()
		}
	}
}
