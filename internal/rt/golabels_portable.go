//go:build !(linux && (amd64 || arm64) && !go1.28 && !diag_portable)

package rt

import (
	"bytes"
	"context"
	"runtime"
	"runtime/pprof"
)

// SavedLabels is what a goroutine needs to undo [PushLabels].
type SavedLabels struct {
	before context.Context
	owner  string
}

// PushLabels gives the calling goroutine the pprof labels of ctx and the key and
// value pairs, and returns a context with all of them. This build cannot read a
// goroutine's labels, so like pprof.Do it takes them to be those of ctx.
func PushLabels(ctx context.Context, pairs ...string) (context.Context, SavedLabels) {
	labelled := pprof.WithLabels(ctx, pprof.Labels(pairs...))
	pprof.SetGoroutineLabels(labelled)
	return labelled, SavedLabels{before: ctx}
}

// Claim prepares for [SavedLabels.RestoreIfOwner]. Call it on the goroutine that pushed.
func (s *SavedLabels) Claim() { s.owner = goroutineName() }

// Restore gives the calling goroutine the labels from before the push.
func (s *SavedLabels) Restore() { pprof.SetGoroutineLabels(s.before) }

// RestoreIfOwner is Restore for a caller that may be any goroutine. It leaves
// alone all but the one that pushed.
func (s *SavedLabels) RestoreIfOwner() {
	if goroutineName() == s.owner {
		s.Restore()
	}
}

// goroutineName returns "goroutine N ", from the head of the caller's traceback.
func goroutineName() string {
	var buf [32]byte
	name, _, _ := bytes.Cut(buf[:runtime.Stack(buf[:], false)], []byte("["))
	return string(name)
}
