//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package rt

import (
	"runtime"
	"slices"
	"sync"
)

// goroutineWord reads a word of the runtime's record of the calling goroutine.
func goroutineWord(offset uintptr) uint64

// GoroutineID returns the number that a traceback gives the calling goroutine, or 0 if
// that cannot be had cheaply.
func GoroutineID() uint64 {
	if offset := goroutineIDOffset(); offset != 0 {
		return goroutineWord(offset)
	}
	return 0
}

// goroutineIDOffset finds the one word that agrees with the tracebacks of several goroutines.
var goroutineIDOffset = sync.OnceValue(func() uintptr {
	const searched = 256 // bytes; the record is longer in every release
	var offsets []uintptr
	for offset := uintptr(8); offset < searched; offset += 8 {
		offsets = append(offsets, offset)
	}
	for range 3 {
		var probe sync.WaitGroup
		probe.Go(func() {
			text := make([]byte, 64)
			g, _ := ParseGoroutineHeader(string(text[:runtime.Stack(text, false)]))
			offsets = slices.DeleteFunc(offsets, func(offset uintptr) bool { return goroutineWord(offset) != g.ID })
		})
		probe.Wait()
	}
	if len(offsets) != 1 {
		return 0
	}
	return offsets[0]
})
