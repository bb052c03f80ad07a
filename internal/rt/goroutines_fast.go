//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package rt

import (
	"runtime"
	"slices"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/event"
)

// stackRecord is internal/profilerecord.StackRecord.
type stackRecord struct{ stack []uintptr }

// runtime.GoroutineProfile has no labels and cuts stacks at 32 frames, and
// runtime/pprof spends most of its time on formatting. Both are built on this.
//
//go:linkname goroutineProfile runtime.pprof_goroutineProfileWithLabels
func goroutineProfile(records []stackRecord, labels []unsafe.Pointer) (n int, ok bool)

type goroutineBuffers struct {
	records []stackRecord
	labels  []unsafe.Pointer
}

// takeFactor is what take allocates for each byte of its copies of the stacks.
const takeFactor = 1

// take also returns for how many goroutines it made new records.
func (p *goroutineBuffers) take(yield func([]uintptr, []event.Label, int)) (records int64, err error) {
	n := runtime.NumGoroutine()
	for ok := false; !ok; {
		if room := n + n/4 + 16; n+n/16 >= len(p.records) || len(p.records) > 4*room {
			p.records, p.labels = make([]stackRecord, room), make([]unsafe.Pointer, room)
			records += int64(n)
		}
		n, ok = goroutineProfile(p.records, p.labels)
	}
	// The members of a pool were started together, and so mostly come in a row.
	for first, next := 0, 0; first < n; first = next {
		stack, labels := p.records[first].stack, p.labels[first]
		for next < n && p.labels[next] == labels && slices.Equal(p.records[next].stack, stack) {
			next++
		}
		yield(stack, ProfileLabels(labels), next-first)
	}
	clear(p.records[:n])
	clear(p.labels[:n])
	return records, nil
}
