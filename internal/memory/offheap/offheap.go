// Package offheap allocates the bytes that buffers and logs are made of.
//
// Where it can, it takes them from the kernel and not from Go's heap. A recording
// then neither moves the host's garbage collector, whose goal would grow by twice
// the recording's size, nor shows up in the heap figures that are being looked
// at. Pages cost nothing until touched, and go back at once when freed.
package offheap

// Block is zeroed memory that holds no pointers.
type Block struct {
	Bytes  []byte
	mapped bool
}

// Alloc returns a block of size bytes.
func Alloc(size int) Block {
	if b := mapPages(size); b != nil {
		return Block{Bytes: b, mapped: true}
	}
	return Block{Bytes: make([]byte, size)}
}

// Free gives the block back. Touching its bytes afterwards kills the process.
func (b Block) Free() {
	if b.mapped {
		unmapPages(b.Bytes)
	}
}
