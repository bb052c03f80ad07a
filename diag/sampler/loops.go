//go:build linux && (amd64 || arm64)

package sampler

import (
	"runtime"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/rt/lockflow"
)

// pollDepth is how many frames a select or a context's Err may have.
const pollDepth = 4

var ownLoops = lockflow.Loops{
	Arch: runtime.GOARCH,
	Code: func(pc uintptr) []byte {
		const longestInstruction = 15
		size := uintptr(longestInstruction)
		if entryOf(pc) == 0 {
			return nil
		}
		for entryOf(pc+size-1) == 0 {
			size--
		}
		return code(pc, size)
	},
	Polls: func(entry uintptr) bool { return frames.UseOf([]event.Frame{{Func: funcName(entry + 1)}}).IsPolling() },
}

// loopReader remembers what it has read of the code that samples are in.
type loopReader struct {
	idle  knownPCs[bool]
	roles knownPCs[codeRole]
	turns knownPCs[turns]
}

// codeRole is what the code at an address is part of.
type codeRole struct {
	inlinedLock, isPoll bool
	poll                lockflow.Poll
}

type turns struct{ loops, works bool }

// label returns a sample's [event.LoopLabel], or "".
func (r *loopReader) label(stack []uintptr) string {
	if len(stack) > 0 && r.idle.ask(stack[0], isInIdleLoop) {
		return event.IdleLoop
	}
	for i := range min(pollDepth, len(stack)) {
		at := r.roles.ask(stack[i], roleOf)
		if i == 0 && at.inlinedLock && r.turnsFrom(stack[0]-1, lockflow.AnyPoll).works || at.isPoll && r.works(stack[i+1:], at.poll) {
			return event.WorkingLoop
		}
	}
	return ""
}

// works takes the callers of a poll. The first may be a helper with no loop.
func (r *loopReader) works(callers []uintptr, poll lockflow.Poll) bool {
	if len(callers) < 2 {
		return false
	}
	if t := r.turnsFrom(callers[0], poll); t.loops || poll == lockflow.SelectPoll {
		return t.works
	}
	return r.turnsFrom(callers[1], lockflow.AnyPoll).works
}

func (r *loopReader) turnsFrom(pc uintptr, poll lockflow.Poll) turns {
	return r.turns.ask(pc, func(pc uintptr) (t turns) {
		t.loops, t.works = ownLoops.WorksBetween(pc, poll)
		return t
	})
}

func isInIdleLoop(pc uintptr) bool {
	return !frames.IsRuntime(outermostName(pc)) && ownLoops.IsIdle(pc-1)
}

func roleOf(pc uintptr) codeRole {
	switch outermostName(pc) {
	case "runtime.selectgo":
		return codeRole{isPoll: true, poll: lockflow.SelectPoll}
	case "runtime.selectnbrecv", "context.(*cancelCtx).Err":
		return codeRole{isPoll: true, poll: lockflow.TryPoll}
	}
	return codeRole{inlinedLock: strings.HasPrefix(funcName(pc), "internal/sync.(*Mutex).") && !frames.IsRuntime(outermostName(pc))}
}

// outermostName is [funcName] without what was inlined.
func outermostName(pc uintptr) string { return funcName(entryOf(pc-1) + 1) }
