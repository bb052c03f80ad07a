package sampler

import (
	"errors"
	"io"
	"runtime"
	"runtime/pprof"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/rt"
)

var (
	errProfilerInUse   = errors.New("the host is using the runtime's one CPU profiler, until it calls pprof.StopCPUProfile")
	errProfilerStopped = errors.New("the host stopped the runtime's CPU profiler")
	errProfilerFatal   = errors.New("RLIMIT_RTTIME is 0, under which the kernel kills a process as soon as the runtime's CPU profiler takes a sample")
)

// whyNoProfiler returns why a session must leave the runtime's profiler alone, or nil.
func whyNoProfiler(policy pipe.Policy) error {
	switch {
	case policy.NoRuntimeProfiler:
		return errProfilerForbidden
	case cpuTimersAreFatal():
		return errProfilerFatal
	}
	return nil
}

// runtimeFrames is the most frames that the runtime's profiler keeps of a stack.
const runtimeFrames = 64

// unsampledFrame names CPU time that was measured, but for which no stack could be had.
const unsampledFrame = "[unsampled]"

// unsampled returns the sample that stands for such time.
func unsampled(at int64, weight time.Duration) *sample {
	return &sample{at: at, weight: weight, stack: []uintptr{pipe.NamedPC(unsampledFrame)}}
}

// funcName returns the innermost function at a return address.
func funcName(pc uintptr) string {
	if f := runtime.FuncForPC(pc - 1); f != nil {
		return f.Name()
	}
	return ""
}

// stopOurProfile stops a profile that we started, unless ended says that the host
// has done so. pprof.StopCPUProfile stops whichever profile runs, and that could
// by now be the host's. It reports whether the stop was ours.
func stopOurProfile(ended func() bool) bool {
	if ended() || !stillProfiling() || ended() {
		return false
	}
	pprof.StopCPUProfile()
	return true
}

// stillProfiling reports whether runtime/pprof has a profile running. Its only
// way to say so is to refuse another. This waits for any StopCPUProfile under way.
func stillProfiling() bool {
	if pprof.StartCPUProfile(io.Discard) != nil {
		return true
	}
	pprof.StopCPUProfile()
	return false
}

// hostIsStopping reports whether a goroutine is inside pprof.StopCPUProfile. It takes a
// goroutine profile, so it is for rare occasions. With no room for one, it says yes.
func hostIsStopping() (found bool) {
	profile := rt.GoroutineProfile{Garbage: memory.Garbage{Limit: memory.NewLimit(0)}}
	err := profile.Take(func(stack []uintptr, _ []event.Label, _ int) {
		found = found || inFunc(stack, pprof.StopCPUProfile)
	})
	return found || err != nil
}

// spawn runs fn on a new goroutine, and closes the channel when it has returned.
// A panic goes to failed.
func spawn(what string, fn func(), failed func(error)) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := fault.Contain(what, fn); err != nil && failed != nil {
			failed(err)
		}
	}()
	return done
}
