//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package rt

import (
	"runtime"
	"sync/atomic"
	"unsafe"
)

// Pin gives the caller a shard number that nobody else has until [Unpin]. Here
// it is the P's id, and the goroutine cannot be preempted meanwhile. A panic or
// a block while pinned kills the process, whatever recover does.
//
//go:linkname Pin runtime.procPin
func Pin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

// Unpin gives up the shard that Pin returned.
func Unpin(int) { procUnpin() }

// Shards returns how many numbers Pin is likely to give. It can give more, since
// GOMAXPROCS changes at run time.
func Shards() int { return max(runtime.GOMAXPROCS(0), runtime.NumCPU()) }

// StoreRelease stores v so that whoever loads it sees the caller's earlier
// writes. Unlike an atomic store, it does not order the caller's later loads.
func StoreRelease(p *atomic.Uint64, v uint64) {
	if runtime.GOARCH == "amd64" && !Race {
		// Every store releases on x86, and the compiler keeps stores in order.
		// An atomic one is an XCHG, which costs a fifth of a clock read.
		*(*uint64)(unsafe.Pointer(p)) = v
		return
	}
	p.Store(v)
}
