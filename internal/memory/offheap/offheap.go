// Package offheap allocates the bytes that buffers and logs are made of.
//
// Where it can, it takes them from the kernel and not from Go's heap. A recording
// then neither moves the host's garbage collector, whose goal would grow by twice
// the recording's size, nor shows up in the heap figures that are being looked
// at. Pages cost nothing until touched, and go back at once when freed.
package offheap

import (
	"maps"
	"sync"
	"unsafe"
)

// taken has the size of each mapped block, by its address.
var taken = struct {
	sync.Mutex
	sizes map[uintptr]int
}{sizes: map[uintptr]int{}}

// Mapped returns the size of each block that is outside Go's heap now, by its address.
// The kernel lists them among the host's own mappings.
func Mapped() map[uintptr]int {
	taken.Lock()
	defer taken.Unlock()
	return maps.Clone(taken.sizes)
}

func addressOf(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// Block is zeroed memory that holds no pointers.
type Block struct {
	Bytes  []byte
	mapped bool
}

// Alloc returns a block of size bytes.
func Alloc(size int) Block {
	if b := mapPages(size); b != nil {
		taken.Lock()
		defer taken.Unlock()
		taken.sizes[addressOf(b)] = size
		return Block{Bytes: b, mapped: true}
	}
	return Block{Bytes: make([]byte, size)}
}

// Free gives the block back. Touching its bytes afterwards kills the process.
func (b Block) Free() {
	if b.mapped {
		taken.Lock()
		delete(taken.sizes, addressOf(b.Bytes))
		taken.Unlock()
		unmapPages(b.Bytes)
	}
}
