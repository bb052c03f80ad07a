//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import (
	"cmp"
	"slices"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/rt/lockflow"
)

// Nobody waits on a channel whose buffer is filling: its senders find room, and its consumers find
// items. So it is found from the code of the consumers, which has a receive ahead of where they are.

// maxBuffers is how many channels are followed in one session.
const maxBuffers = 64

// waitBuffers is the channels that have been seen with items in them.
type waitBuffers struct {
	list []*waitBuffer
	// consumers has the ids of the goroutines that had one of them ahead at the last search, at searchedAt.
	consumers  map[uint64]bool
	searchedAt int64
}

type waitBuffer struct {
	Queue
	address uintptr
	next    int // the place in the buffer that is received from next
	named   bool
}

// Queues returns the buffered channels that goroutines consume, from the first look at which each had items.
func (r *WaitReader) Queues() (queues []Queue, err error) {
	err = isolated(func() error {
		b, before, index := &r.buffers, r.buffers.consumers, 0
		b.consumers = map[uint64]bool{}
		for _, q := range b.list {
			q.Consumers = 0
		}
		for g := range r.goroutines {
			// One that has not moved since it was searched has nothing new ahead.
			known := index < len(r.seen) && r.seen[index].since < b.searchedAt && !before[r.seen[index].id]
			if index++; !known && r.status(g) != r.StatusDead && !r.isCurrent(g) {
				faulted(func() { r.findBuffers(g) })
			}
		}
		b.searchedAt = r.lookedAt
		for _, q := range b.list {
			if !faulted(func() { r.readBuffer(q) }) && q.Capacity > 0 {
				queues = append(queues, q.Queue)
			}
		}
		return nil
	})
	return queues, err
}

// findBuffers counts g as a consumer of each channel that it will receive from, and not send on as a pool's borrower does.
func (r *WaitReader) findBuffers(g uintptr) {
	if !r.readFrames(g) && !r.guessFrames(g) {
		return
	}
	type receive struct {
		address uintptr
		stack   []uintptr
	}
	var receives []receive
	var others []uintptr
	for i, pc := range r.scratch.pcs {
		for _, step := range r.flow.At(pc).Ahead {
			address := r.resolveStep(i, &step)
			if step.Action == lockflow.Send {
				others = append(others, address)
			} else if step.Action == lockflow.Receive && r.bufferElem(address) != nil {
				receives = append(receives, receive{address, slices.Concat(step.At, r.scratch.pcs[i+1:])})
			}
		}
	}
	b := &r.buffers
	for _, found := range receives {
		at := slices.IndexFunc(b.list, func(q *waitBuffer) bool { return q.address == found.address })
		if slices.Contains(others, found.address) || at < 0 && (load(found.address+r.chanLength) == 0 || len(b.list) == maxBuffers) {
			continue
		}
		if others = append(others, found.address); at < 0 {
			at, b.list = len(b.list), append(b.list, &waitBuffer{
				Queue: Queue{Stack: found.stack, Queue: event.Queue{
					ID: len(b.list) + 1, Elem: r.bufferElem(found.address).name, Capacity: int(load(found.address + r.chanCapacity)),
				}},
				address: found.address, next: int(load(found.address + r.chanNext)),
			})
		}
		q := b.list[at]
		if q.Consumers++; !q.named {
			q.named, q.Name = true, r.nameOf(q.address, &event.WaitObject{Kind: event.ObjectChannel, Elem: q.Elem}, &waiter{g: g}).text
			r.nameByGlobals(map[uintptr]int{q.address: 0}, func(_ int, name string) { q.Name = cmp.Or(q.Name, name) })
		}
		b.consumers[uint64(load(g+r.gID))] = true
	}
}

// bufferElem returns the element type of a buffered channel, or nil. A timer's channel and a semaphore hold no work.
func (r *WaitReader) bufferElem(address uintptr) *goType {
	o := r.find(address)
	if o.base == 0 || o.base != address {
		return nil
	}
	elem := r.channelElem(o)
	if elem == nil || elem.size == 0 || load(address+r.chanCapacity) < 2 || load(address+r.chanTimer) != 0 {
		return nil
	}
	return elem
}

// readBuffer sets the capacity to 0 for good if the channel has been freed.
func (r *WaitReader) readBuffer(q *waitBuffer) {
	if elem := r.bufferElem(q.address); elem == nil || elem.name != q.Elem || int(load(q.address+r.chanCapacity)) != q.Capacity {
		q.address, q.Capacity = 0, 0
		return
	}
	next := int(load(q.address + r.chanNext))
	q.Length, q.Blocked = int(load(q.address+r.chanLength)), load(q.address+r.chanSenders) != 0
	q.Taken, q.next = (next-q.next+q.Capacity)%q.Capacity, next
}
