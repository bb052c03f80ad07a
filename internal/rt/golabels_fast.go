//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package rt

import (
	"context"
	"runtime/pprof"
	"unsafe"
)

//go:linkname getGoroutineLabels runtime/pprof.runtime_getProfLabel
func getGoroutineLabels() unsafe.Pointer

//go:linkname setGoroutineLabels runtime/pprof.runtime_setProfLabel
func setGoroutineLabels(unsafe.Pointer)

// SavedLabels is what a goroutine needs to undo [PushLabels].
type SavedLabels struct{ before, after unsafe.Pointer }

// PushLabels gives the calling goroutine the pprof labels of ctx and the key and
// value pairs, on top of those it has. It returns a context with all of them.
func PushLabels(ctx context.Context, pairs ...string) (context.Context, SavedLabels) {
	before := getGoroutineLabels()
	if before != nil {
		// A goroutine inherits labels from its creator and a context does not,
		// so the host may have set some that only the goroutine knows.
		var inherited []string
		for _, l := range *(*[]struct{ key, value string })(before) {
			if _, ok := pprof.Label(ctx, l.key); !ok {
				inherited = append(inherited, l.key, l.value)
			}
		}
		if inherited != nil {
			pairs = append(inherited, pairs...)
		}
	}
	ctx = pprof.WithLabels(ctx, pprof.Labels(pairs...))
	pprof.SetGoroutineLabels(ctx)
	return ctx, SavedLabels{before, getGoroutineLabels()}
}

// Claim prepares for [SavedLabels.RestoreIfOwner]. Call it on the goroutine that pushed.
func (s *SavedLabels) Claim() {}

// Restore gives the calling goroutine the labels from before the push.
func (s *SavedLabels) Restore() { setGoroutineLabels(s.before) }

// RestoreIfOwner is Restore for a caller that may be any goroutine. It leaves
// alone one that does not carry the pushed labels.
func (s *SavedLabels) RestoreIfOwner() {
	if getGoroutineLabels() == s.after {
		s.Restore()
	}
}
