//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package rt

import (
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/event"
)

// Run gives up the P and ticks, until Quit is set or the loop has been parked
// for Linger. The goroutine must be locked to its thread, with SIGPROF blocked.
//
// Nothing between the two calls into the runtime may grow the stack, or enter the
// race detector or a coverage counter. Only assembly can promise that in every build.
//
//go:nosplit
//go:norace
func (t *Ticker) Run() {
	entersyscallblock()
	tickLoop(t)
	exitsyscall()
}

func tickLoop(t *Ticker)

// ReadProfile returns the next records of the runtime's CPU profiler, valid until
// the next call, and a tag for each. With none to give it sleeps until the buffer
// is half full or closed. A second reader at the same time corrupts both.
//
//go:linkname ReadProfile runtime/pprof.readProfile
func ReadProfile() (data []uint64, tags []unsafe.Pointer, eof bool)

// ProfileLabels returns the pprof labels behind a tag from [ReadProfile], sorted
// by key. The slice belongs to the runtime and must not be changed.
func ProfileLabels(tag unsafe.Pointer) []event.Label {
	if tag == nil {
		return nil
	}
	// runtime/pprof's labelMap is one slice of key and value strings.
	return *(*[]event.Label)(tag)
}
