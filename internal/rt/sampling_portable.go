//go:build !(linux && (amd64 || arm64) && !go1.28 && !diag_portable)

package rt

import (
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/event"
)

// The public API has no way to tick without a P or to read samples one by one.
// Where [Fast] is false, the sampler's pprof engine does the work of all three.

// Run returns at once.
func (t *Ticker) Run() {}

// ReadProfile reports the end of the data.
func ReadProfile() (data []uint64, tags []unsafe.Pointer, eof bool) { return nil, nil, true }

// ProfileLabels returns nil.
func ProfileLabels(unsafe.Pointer) []event.Label { return nil }
