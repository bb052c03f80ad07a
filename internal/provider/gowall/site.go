package gowall

import (
	"runtime"
	"slices"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

// unstartedFrame is the leaf of a goroutine that has yet to run its first instruction.
const unstartedFrame = "[not yet started]"

// site is a stack, and what can be read from it.
type site struct {
	stack        []uintptr // as an event takes it
	frames       []event.Frame
	state        frames.State
	idleness     frames.Idleness
	housekeeping bool // its goroutine is diagpipe's or the runtime's
}

// newSite reads a stack of a snapshot. It keeps nothing of pcs, which has an address
// for every call, inlined or not.
func newSite(pcs []uintptr) *site {
	for len(pcs) > 1 && frames.Is(frameAt(pcs[0]).Function, frames.Preemption) {
		pcs = pcs[1:]
	}
	s := &site{stack: slices.Clone(pcs), frames: make([]event.Frame, len(pcs), len(pcs)+1)}
	for i, pc := range pcs {
		f := frameAt(pc)
		s.frames[i] = event.Frame{Func: f.Function, File: f.File}
	}
	whole := len(pcs) == 0 || s.frames[len(pcs)-1].Func == "runtime.goexit"
	s.state = frames.StateOf(s.frames)
	// A new goroutine is at its function's entry. If its go statement has arguments,
	// that function is a wrapper, which the runtime hides: only runtime.goexit is left.
	if len(pcs) == 1 && whole || len(pcs) == 2 && frameAt(pcs[0]).Entry >= pcs[0]-1 {
		s.stack, s.state = slices.Insert(s.stack, 0, pipe.NamedPC(unstartedFrame)), frames.Runnable
	}
	s.judge(frames.Here(), whole && len(pcs) <= pipe.MaxFrames)
	s.housekeeping = s.housekeeping || len(pcs) == 0
	return s
}

// tracedSite reads a stack of the execution trace.
func tracedSite(program frames.Program, stack gotrace.Stack) *site {
	s := &site{stack: stack.PCs, frames: stack.Frames, state: stack.Wait}
	if len(s.frames) > 0 && frames.StateOf(s.frames) == frames.Syscall {
		s.state = frames.Syscall
	}
	// The trace keeps 128 frames, less a few of its own, and does not say when it cut.
	s.judge(program, len(s.frames) < pipe.MaxFrames-8)
	return s
}

// judge marks a stack that is not whole, and fills in what package frames says of it.
func (s *site) judge(program frames.Program, whole bool) {
	if !whole {
		s.stack = append(slices.Clip(s.stack[:min(len(s.stack), pipe.MaxFrames-1)]), pipe.TruncatedPC)
		s.frames = append(slices.Clip(s.frames), event.Frame{Func: event.TruncatedFunc})
	}
	s.idleness, s.housekeeping = program.Idleness(s.frames, s.state), program.Housekeeping(s.frames)
}

func frameAt(returnAddress uintptr) runtime.Frame {
	frame, _ := runtime.CallersFrames([]uintptr{returnAddress}).Next()
	return frame
}

// caller returns the function that asked to wait.
func (s *site) caller() string {
	if i := frames.Caller(s.frames); i >= 0 {
		return s.frames[i].Func
	}
	return ""
}
