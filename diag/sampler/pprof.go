package sampler

import (
	"errors"
	"fmt"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/pprof/profile"

	"github.com/diagpipe/diagpipe/internal/format/gopprof"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/rt"
)

const (
	// pprofHz is fixed by runtime/pprof. Asking the runtime for more prints an error.
	pprofHz = 100

	// A profile gives its samples only when it stops, and nothing is sampled until
	// the next has started. A window is stretched to keep that share small.
	shortestWindow = time.Second
	longestWindow  = 10 * time.Second
	windowPerGap   = 50

	// windowGarbage is the runtime's buffer, and the compressor of runtime/pprof.
	windowGarbage = 3 << 20

	pprofCaveat = "The pprof engine delivers samples a second or more at a time, and dates each to the middle of that span."
)

// pprofEngine samples through runtime/pprof's public API: one short profile after
// another.
type pprofEngine struct {
	out  sink
	quit chan struct{}
	done <-chan struct{}

	mu      sync.Mutex
	window  *window // nil once the profiler is lost or given back
	began   int64
	lastGap time.Duration
	gaps    time.Duration
}

// window receives one profile.
type window struct {
	began   int64
	written atomic.Bool   // so somebody has stopped the profile
	stopped chan struct{} // the engine's; told of the first write

	mu   sync.Mutex
	data []byte
}

func (w *window) Write(p []byte) (int, error) {
	if !w.written.Swap(true) {
		select {
		case w.stopped <- struct{}{}:
		default:
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.data = append(w.data, p...)
	return len(p), nil
}

// parse returns the profile, or nil if it does not come whole in good time. After
// a stop by the host, nothing but the data can tell when the last write is done.
func (w *window) parse() *profile.Profile {
	for pause := time.Millisecond; pause < time.Second; pause *= 2 {
		w.mu.Lock()
		p, err := gopprof.Parse(w.data)
		w.mu.Unlock()
		if err == nil {
			return p
		}
		time.Sleep(pause)
	}
	return nil
}

func openWindow(stopped chan struct{}) *window {
	w := &window{began: rt.Now(), stopped: stopped}
	if pprof.StartCPUProfile(w) != nil {
		return nil
	}
	return w
}

func startPprof(_ int, out sink) (engine, error) {
	stopped := make(chan struct{}, 1)
	e := &pprofEngine{out: out, quit: make(chan struct{}), window: openWindow(stopped), began: rt.Now()}
	if e.window == nil {
		return nil, errProfilerInUse
	}
	activity.SetLabelling(true)
	out.caveat(pprofCaveat)
	e.done = spawn("go.cpu's pprof engine", func() { e.run(stopped) }, out.fail)
	return e, nil
}

func (e *pprofEngine) run(stopped <-chan struct{}) {
	garbage := memory.Garbage{Limit: memory.NewLimit(0)} // the engine is the process's, and no server's
	defer garbage.Done()
	timer := time.NewTimer(shortestWindow)
	defer timer.Stop()
	for {
		select {
		case <-e.quit:
			return
		case <-timer.C:
			next := e.turn(true)
			if garbage.Leave(windowGarbage); garbage.Expect(windowGarbage) != nil {
				next = longestWindow
			}
			timer.Reset(next)
		case <-stopped:
			e.turn(false)
		}
	}
}

func (e *pprofEngine) setRate(int) {}

func (e *pprofEngine) flush() { e.turn(true) }

func (e *pprofEngine) stop() {
	close(e.quit)
	<-e.done
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.window != nil {
		activity.SetLabelling(false)
		stopOurProfile(e.window.written.Load)
		e.window = nil
	}
}

// turn delivers the current window and opens the next, if it is due or the host
// has ended it. It returns how long the next should be.
func (e *pprofEngine) turn(due bool) time.Duration {
	e.mu.Lock()
	defer e.mu.Unlock()
	w := e.window
	if w == nil || !due && !w.written.Load() {
		return shortestWindow
	}
	e.window = nil
	ended := rt.Now()
	var lost error
	if !stopOurProfile(w.written.Load) {
		lost = errProfilerStopped
	} else if e.window = openWindow(w.stopped); e.window == nil {
		lost = errProfilerInUse
	} else {
		e.noteGap(time.Duration(e.window.began - ended))
	}
	if lost != nil {
		activity.SetLabelling(false)
		defer e.out.fail(lost)
	}
	e.deliver(w, ended)
	return min(max(shortestWindow, windowPerGap*e.lastGap), longestWindow)
}

// noteGap reports the time between windows, once it matters.
func (e *pprofEngine) noteGap(gap time.Duration) {
	e.lastGap = gap
	e.gaps += gap
	text := pprofCaveat
	if share := 100 * float64(e.gaps) / float64(rt.Now()-e.began); share >= 2 {
		text += fmt.Sprintf(" It was off for %.0f%% of the time, between those spans.", share)
	}
	e.out.caveat(text)
}

func (e *pprofEngine) deliver(w *window, ended int64) {
	p := w.parse()
	if p == nil {
		e.out.fail(errors.New("runtime/pprof's profile could not be read"))
		return
	}
	at := w.began + (ended-w.began)/2
	for _, from := range p.Sample {
		count := from.Value[0]
		stack, labels := returnAddresses(from), gopprof.Labels(from)
		if len(stack) == 1 && funcName(stack[0]) == "runtime/pprof.lostProfileEvent" {
			e.out.lose(uint64(count))
			continue
		}
		if len(stack) > 0 && funcName(stack[len(stack)-1]) == "runtime/pprof.profileWriter" {
			continue // our own work, on a goroutine that we did not start
		}
		for range count {
			e.out.deliver(&sample{at: at, earliest: w.began, weight: time.Duration(p.Period), stack: stack, labels: labels})
		}
	}
}

// returnAddresses turns a sample's locations, each the address of a call, back
// into the stack that the runtime took.
func returnAddresses(s *profile.Sample) []uintptr {
	stack := make([]uintptr, 0, len(s.Location)+1)
	frames := 0
	for _, location := range s.Location {
		stack = append(stack, uintptr(location.Address)+1)
		frames += max(1, len(location.Line))
		for _, line := range location.Line {
			rt.LearnSymbol(uintptr(location.Address), line.Function.Name)
		}
	}
	// runtime/pprof drops runtime.goexit, so a whole stack has fewer.
	if frames >= runtimeFrames {
		stack = append(stack, pipe.TruncatedPC)
	}
	return stack
}
