//go:build !(linux && (amd64 || arm64) && !go1.28 && !diag_portable)

package rt

import (
	"bytes"
	"context"
	"runtime"
	"runtime/pprof"
)

// LabelScope is a context that can add pprof labels to itself and to the
// goroutine, and take them off the goroutine again.
type LabelScope struct {
	context.Context
	before context.Context
	owner  string
	undone bool // only the owner touches it
}

// Push gives the calling goroutine and the scope the labels of the context and
// the pairs. This build cannot read a goroutine's labels, so like pprof.Do it
// takes them to be those of the context.
func (s *LabelScope) Push(pairs ...string) {
	s.before, s.Context = s.Context, pprof.WithLabels(s.Context, pprof.Labels(pairs...))
	pprof.SetGoroutineLabels(s.Context)
}

// Claim prepares for [LabelScope.RestoreIfOwner]. Call it on the goroutine that pushed.
func (s *LabelScope) Claim() { s.owner = goroutineName() }

// Restore gives the calling goroutine the labels from before the push.
func (s *LabelScope) Restore() { pprof.SetGoroutineLabels(s.before) }

// RestoreIfOwner is Restore for a caller that may be any goroutine. It leaves
// alone all but the one that pushed, and that one after the first time.
func (s *LabelScope) RestoreIfOwner() {
	if goroutineName() == s.owner && !s.undone {
		s.undone = true
		s.Restore()
	}
}

// goroutineName returns "goroutine N ", from the head of the caller's traceback.
func goroutineName() string {
	var buf [32]byte
	name, _, _ := bytes.Cut(buf[:runtime.Stack(buf[:], false)], []byte("["))
	return string(name)
}
