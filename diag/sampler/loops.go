//go:build linux && (amd64 || arm64)

package sampler

import (
	"runtime"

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
type loopReader struct{ idle, inPoll, works knownPCs }

// label returns a sample's [event.LoopLabel], or "".
func (r *loopReader) label(stack []uintptr) string {
	if len(stack) > 0 && r.idle.ask(stack[0], isInIdleLoop) {
		return event.IdleLoop
	}
	for i := range min(pollDepth, len(stack)-1) {
		works := func(pc uintptr) bool { return ownLoops.WorksBetween(pc, outermostName(stack[i]) == "runtime.selectgo") }
		if r.inPoll.ask(stack[i], isInPoll) && r.works.ask(stack[i+1], works) {
			return event.WorkingLoop
		}
	}
	return ""
}

func isInIdleLoop(pc uintptr) bool {
	return !frames.IsRuntime(outermostName(pc)) && ownLoops.IsIdle(pc-1)
}

func isInPoll(pc uintptr) bool {
	name := outermostName(pc)
	return name == "runtime.selectgo" || name == "runtime.selectnbrecv" || name == "context.(*cancelCtx).Err"
}

// outermostName is [funcName] without what was inlined.
func outermostName(pc uintptr) string { return funcName(entryOf(pc-1) + 1) }
