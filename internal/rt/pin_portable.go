//go:build !(linux && (amd64 || arm64) && !go1.28 && !diag_portable)

package rt

import (
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"
)

var shardLocks [64]struct {
	sync.Mutex
	_ [56]byte // a cache line each
}

// Pin gives the caller a shard number that nobody else has until [Unpin].
func Pin() int {
	RaceDisable() // or the lock would order the host's goroutines, and hide their races
	defer RaceEnable()

	// The stack's address keeps a goroutine on one shard most of the time.
	var local byte
	n := Shards()
	home := int(uint32(uintptr(unsafe.Pointer(&local))>>13) * 0x9E3779B1 >> 16 % uint32(n))
	for i := range n {
		if id := (home + i) % n; shardLocks[id].TryLock() {
			return id
		}
	}
	shardLocks[home].Lock()
	return home
}

// Unpin gives up the shard that Pin returned.
func Unpin(id int) {
	RaceDisable()
	shardLocks[id].Unlock()
	RaceEnable()
}

// Shards returns how many numbers Pin gives.
func Shards() int { return min(2*runtime.NumCPU(), len(shardLocks)) }

// StoreRelease stores v so that whoever loads it sees the caller's earlier writes.
func StoreRelease(p *atomic.Uint64, v uint64) { p.Store(v) }
