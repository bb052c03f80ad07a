//go:build !(linux && (amd64 || arm64) && !go1.28 && !diag_portable)

package rt

import (
	"bytes"
	"context"
	"runtime"
	"runtime/pprof"
	"strconv"

	"github.com/diagpipe/diagpipe/internal/event"
)

// LabelScope is a context that can add pprof labels to itself and to the
// goroutine, and take them off the goroutine again.
type LabelScope struct {
	context.Context
	before context.Context
	owner  string
	undone bool // only the owner touches it
}

func hiddenOwner([]event.Label) uint64 { return 0 }

// GoroutineOwner returns 0: this build cannot read a goroutine's labels.
func GoroutineOwner() uint64 { return 0 }

// Push gives the calling goroutine and the scope l, on top of the labels of the
// context. Like pprof.Do it takes the goroutine's labels to be those.
func (s *LabelScope) Push(l Labels) {
	s.before, s.Context = s.Context, s.With(l)
	pprof.SetGoroutineLabels(s.Context)
}

// With returns a context that has l on top of the scope's labels. It changes no goroutine.
func (s *LabelScope) With(l Labels) context.Context {
	var pairs []string
	if l.ShowOwner {
		pairs = append(pairs, OwnerLabel, strconv.FormatUint(l.Owner, 10))
	}
	if l.Route != "" {
		pairs = append(pairs, event.RouteLabel, l.Route)
	}
	return pprof.WithLabels(s.Context, pprof.Labels(pairs...))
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
