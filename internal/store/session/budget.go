package session

import (
	"sync/atomic"

	"github.com/diagpipe/diagpipe/internal/memory"
)

// budget is what one session's log and attachments draw on. It implements memory.Budget.
//
// An ordinary session makes room as [Store.Reserve] does. One that only answers a request
// is close to a read: on a full server it borrows from the room for reads, and if that is
// not enough it takes the oldest events of running logs, but never a stopped recording.
type budget struct {
	store      *Store
	forRequest bool

	taken atomic.Int64 // from the room for recordings; the rest of what it holds is borrowed
}

// Limit is for [memory.Account.Limit].
func (b *budget) Limit() *memory.Limit { return b.store.limit }

// reserveFree is Reserve without evicting, and so without waiting.
func (b *budget) reserveFree(bytes int64) bool {
	switch limit := b.store.limit; {
	case limit.Take(bytes):
		b.taken.Add(bytes)
	case b.forRequest && limit.Caches().Reserve(bytes):
	default:
		return false
	}
	return true
}

func (b *budget) Reserve(bytes int64) bool {
	if b.reserveFree(bytes) {
		return true
	}
	if b.forRequest && !b.store.reserveFromRunning(bytes) || !b.forRequest && !b.store.Reserve(bytes) {
		return false
	}
	b.taken.Add(bytes)
	return true
}

// Release gives to recordings first, since they are who asks a log to shrink.
func (b *budget) Release(bytes int64) {
	held := b.taken.Load()
	for !b.taken.CompareAndSwap(held, held-min(bytes, held)) {
		held = b.taken.Load()
	}
	taken := min(bytes, held)
	b.store.Release(taken)
	b.store.limit.Caches().Release(bytes - taken)
}
