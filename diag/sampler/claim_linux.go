package sampler

import (
	"io"
	"runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"

	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// claim is our hold on the runtime's CPU profiler, with the right to read it.
//
// The profiler's buffer bears one reader. If we only set its rate and read, a host
// that called pprof.StartCPUProfile would add a second, and panic. So we start a
// profile in the public way, end its data at once, and keep runtime/pprof's reader
// blocked in our Write. Then we open a new buffer for ourselves. For as long as
// Write is blocked, the host's StartCPUProfile fails cleanly, and its
// StopCPUProfile closes our buffer and waits for us to notice.
type claim struct {
	writing chan struct{} // closed once runtime/pprof's reader is in Write
	resume  chan struct{} // closed to let it go
	hold    sync.Once

	closing atomic.Bool // we have asked for the end of the data
	ended   atomic.Bool // the reader has come to it
}

// claimProfiler takes the profiler. The caller must read it to the end of its
// data, and then call finish.
func claimProfiler() (*claim, error) {
	c := &claim{writing: make(chan struct{}), resume: make(chan struct{})}
	if pprof.StartCPUProfile(c) != nil {
		return nil, errProfilerInUse
	}
	runtime.SetCPUProfileRate(0)
	<-c.writing
	// The runtime unwinds any SIGPROF while its profiler is on. At the lowest rate,
	// nearly all of them are ours.
	runtime.SetCPUProfileRate(1)
	if !c.confirm() {
		return nil, errProfilerStopped
	}
	activity.SetLabelling(true)
	return c, nil
}

// Write is where runtime/pprof's reader waits. The error spares it a megabyte of
// compressor for a profile that nobody wants.
func (c *claim) Write([]byte) (int, error) {
	c.hold.Do(func() {
		close(c.writing)
		<-c.resume
	})
	return 0, io.ErrClosedPipe
}

// confirm makes sure that the host did not call StopCPUProfile before our buffer
// was open. That call would have closed nothing, and would wait for as long as we
// sample. If it did, confirm gives everything back.
func (c *claim) confirm() bool {
	var ours bool
	probed := spawn("go.cpu's check of the profiler", func() { ours = stillProfiling() }, nil)
	// A look at many goroutines is costly, and on a busy host the probe is often just late.
	for patience := 20*time.Millisecond + time.Duration(runtime.NumGoroutine())*10*time.Microsecond; ; patience *= 2 {
		select {
		case <-probed:
			return true
		case <-time.After(patience):
		}
		if hostIsStopping() {
			runtime.SetCPUProfileRate(0)
			discardProfile()
			close(c.resume)
			if <-probed; ours {
				pprof.StopCPUProfile() // the host was not stopping it after all
			}
			return false
		}
	}
}

// discardProfile reads a closed buffer to its end, which frees it for the next profile.
func discardProfile() {
	for eof := false; !eof; {
		_, _, eof = rt.ReadProfile()
	}
}

// end closes the buffer, and returns once its reader has called finish.
func (c *claim) end() {
	c.closing.Store(true)
	stopOurProfile(c.ended.Load)
}

// finish gives the profiler back. No signal may be sent from here on: it would
// count in the host's profile.
func (c *claim) finish() {
	activity.SetLabelling(false)
	// If the data was ended by runtime.SetCPUProfileRate alone, runtime/pprof still
	// counts our profile as running, and would refuse every later one.
	abandoned := !c.closing.Load() && !hostIsStopping()
	c.ended.Store(true)
	close(c.resume)
	if abandoned {
		pprof.StopCPUProfile()
	}
}
