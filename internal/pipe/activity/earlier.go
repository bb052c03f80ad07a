package activity

import (
	"slices"

	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/rt"
	"github.com/diagpipe/diagpipe/internal/secret"
)

// This file is the part of the table for jobs and checkouts that begin while nobody listens.
// They have no [Activity], which would cost too much and keep the host's context alive. Each
// has a slot, into which all that is known of it is copied.

const (
	maxSlotsPerShard = 512
	// idleSlotsPerShard is the most that a shard keeps for reuse once all are free.
	idleSlotsPerShard = 16
	slotFrames        = 48
	slotNameBytes     = 256
)

// slot is guarded by its shard's lock.
type slot struct {
	id, goroutine uint64 // id is 0 while it is free
	start         int64
	nextFree      *slot
	name          []byte // with its secrets, which take too long to find
	system        string
	kind          Kind
	call          CallKind
	depth         int
	stack         [slotFrames]uintptr
}

// Ticket stands for work that began while nobody listened. The zero Ticket stands for none.
type Ticket struct {
	slot *slot
	id   uint64
}

// Note lists a request or a call until its ticket is ended, with the calling goroutine and its stack.
func Note(kind Kind, call CallKind, name, system string) Ticket {
	if len(name) > slotNameBytes {
		name = secret.Label(name) // a secret that is cut may not be known for one
		name = name[:min(len(name), slotNameBytes)]
	}
	id, goroutine, now := lastID.Add(1), rt.GoroutineID(), rt.Now()
	s := shardOf(id)
	s.mu.Lock()
	e := s.takeSlot(id)
	if e == nil {
		s.mu.Unlock()
		return Ticket{}
	}
	e.id, e.goroutine, e.start, e.kind, e.call = id, goroutine, now, kind, call
	e.name, e.system = append(e.name[:0], name...), system
	var whole bool
	if e.depth, whole = rt.Callers(e.stack[:slotFrames-1]); !whole {
		e.stack[e.depth] = pipe.TruncatedPC
		e.depth++
	}
	s.mu.Unlock()
	return Ticket{e, id}
}

// takeSlot returns a slot for id, or nil. Jobs that are never ended can fill a shard. Then one in its
// second half gives way, so that both the oldest and the newest work are known.
func (s *shard) takeSlot(id uint64) *slot {
	e := s.freeSlots
	switch {
	case e != nil:
		s.freeSlots = e.nextFree
	case len(s.slots) < maxSlotsPerShard:
		e = new(slot)
		s.slots = append(s.slots, e)
	default:
		const half = maxSlotsPerShard / 2
		if e = s.slots[half+id/shardCount%half]; e.kind != Request {
			return nil
		}
		return e
	}
	s.usedSlots++
	return e
}

// End takes the work off the list. It is safe twice, and on any goroutine.
func (t Ticket) End() {
	if t.slot == nil {
		return
	}
	s := shardOf(t.id)
	s.mu.Lock()
	if e := t.slot; e.id == t.id {
		e.id, e.nextFree, s.freeSlots = 0, s.freeSlots, e
		if s.usedSlots--; s.usedSlots == 0 && len(s.slots) > idleSlotsPerShard {
			s.slots, s.freeSlots = nil, nil
		}
	}
	s.mu.Unlock()
}

// Flight describes the work, and reports whether it is still listed.
func (t Ticket) Flight() (f Flight, ok bool) {
	if t.slot == nil {
		return f, false
	}
	s, e := shardOf(t.id), t.slot
	s.mu.Lock()
	if ok = e.id == t.id; ok {
		f = Flight{
			ID: e.id, Goroutine: e.goroutine, Start: e.start, Earlier: true, Stack: slices.Clone(e.stack[:e.depth]),
			Name: Name{Kind: e.kind, Call: e.call, Route: string(e.name), System: e.system},
		}
	}
	s.mu.Unlock()
	f.hideSecrets()
	return f, ok
}

// earlierWork returns the tickets of one kind, in no order. Of the jobs that one goroutine began
// at one stack it returns only the last: the goroutine has left the others without ending them.
func earlierWork(kind Kind) (list []Ticket) {
	type place struct{ goroutine, stack uint64 }
	indexes := map[place]int{}
	for i := range shards {
		s := &shards[i]
		s.mu.Lock()
		for _, e := range s.slots {
			if e.id == 0 || e.kind != kind {
				continue
			}
			at := place{goroutine: e.goroutine}
			for _, pc := range e.stack[:e.depth] {
				at.stack = at.stack*1099511628211 + uint64(pc)
			}
			if n, known := indexes[at]; !known || kind != Request || e.goroutine == 0 {
				indexes[at], list = len(list), append(list, Ticket{e, e.id})
			} else if e.id > list[n].id {
				list[n] = Ticket{e, e.id}
			}
		}
		s.mu.Unlock()
	}
	return list
}
