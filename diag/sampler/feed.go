package sampler

import (
	"cmp"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

// totals count what all engines have taken and lost.
var totals struct{ samples, lost atomic.Uint64 }

// feed is the sink of one running engine, and the sessions that it serves.
type feed struct {
	kind   *kind
	engine engine
	emit   emitFunc
	repair *time.Timer

	mu sync.Mutex
	// These two change under process's lock as well, so either lock may read them.
	listeners []*listener
	hz        int

	taken      tally // since hz changed
	caveatText string
	failed     error
	extra      pipe.Extra    // reused for each sample
	labels     []event.Label // likewise
	handlerPCs knownPCs[bool]
	loops      loopReader
}

// add starts giving samples to l.
func (f *feed) add(l *listener) {
	if len(f.listeners) > 0 {
		f.engine.flush() // what came before l is not for l
	}
	f.mu.Lock()
	l.feed, l.thinner = f, newThinner(l.hz)
	f.listeners = append(f.listeners, l)
	if f.caveatText != "" {
		l.Note(caveatTopic, f.caveatText)
	}
	f.mu.Unlock()
	f.retune()
}

// remove gives l its last samples, and returns how many listeners are left.
func (f *feed) remove(l *listener) int {
	if f.failure() == nil {
		f.engine.flush()
	}
	f.mu.Lock()
	f.listeners = slices.DeleteFunc(f.listeners, func(other *listener) bool { return other == l })
	f.mu.Unlock()
	if len(f.listeners) > 0 {
		f.retune()
	}
	return len(f.listeners)
}

// retune sets the engine to the highest rate that is asked for.
func (f *feed) retune() {
	fastest := slices.MaxFunc(f.listeners, func(a, b *listener) int { return cmp.Compare(a.hz, b.hz) })
	hz := min(fastest.hz, f.kind.maxHz)
	if hz == f.hz {
		return
	}
	f.engine.setRate(hz)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hz, f.taken = hz, tally{}
}

func (f *feed) deliver(s *sample) {
	if s.weight <= 0 || isOurs(s.stack) {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if slices.ContainsFunc(s.stack, f.inOurHandler) {
		return
	}
	totals.samples.Add(1)
	f.taken.add(s.weight)

	x := &f.extra
	*x = pipe.Extra{Start: s.at, Stack: s.stack}
	f.labels, x.Activity = activity.Attribute(f.labels[:0], s.labels, cmp.Or(s.earliest, s.at))
	if loop := f.loops.label(s.stack); loop != "" {
		f.labels = append(f.labels, event.Label{Key: event.LoopLabel, Value: loop})
	}
	x.Labels = f.labels
	var asItIs uint64 // the sessions that take it with its own weight share one write
	for _, l := range f.listeners {
		weight := l.thinner.take(s.weight)
		if weight == 0 || l.Bit == 0 { // see SampleIntoTrace
			continue
		}
		l.got.add(weight)
		if weight == s.weight {
			asItIs |= l.Bit
			continue
		}
		x.Slots = l.Bit
		f.emit(weight, x)
	}
	if asItIs != 0 {
		x.Slots = asItIs
		f.emit(s.weight, x)
	}
}

// inOurHandler reports whether a frame serves one of diagpipe's own routes, which
// run on the host's goroutines.
func (f *feed) inOurHandler(pc uintptr) bool {
	return f.handlerPCs.ask(pc, func(pc uintptr) bool { return frames.Is(funcName(pc), frames.OurRoute) })
}

// lose charges each session the share that it would have been given.
func (f *feed) lose(count uint64) {
	totals.lost.Add(count)
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, l := range f.listeners {
		share, whole := uint64(min(l.hz, f.hz)), uint64(f.hz)
		l.Drop((count*share + whole - 1) / whole)
	}
}

func (f *feed) caveat(text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.caveatText = text
	for _, l := range f.listeners {
		l.Note(caveatTopic, text)
	}
}

func (f *feed) fail(reason error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failed == nil {
		f.failed = reason
		f.repair.Reset(0)
	}
}

func (f *feed) failure() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.failed
}

// isOurs reports whether a stack is of one of diagpipe's own goroutines, all of
// which have fault.Contain just above their root.
func isOurs(stack []uintptr) bool {
	const rootFrames = 5 // runtime.goexit, WaitGroup.Go or a timer's wrappers, our closure, Contain
	return inFunc(stack[max(0, len(stack)-rootFrames):], fault.Contain)
}

// inFunc reports whether any of the return addresses lies in fn, which must not
// be inlined.
func inFunc(stack []uintptr, fn any) bool {
	entry := reflect.ValueOf(fn).Pointer()
	return slices.ContainsFunc(stack, func(pc uintptr) bool {
		const largestFunc = 1 << 12 // spares nearly every address the look-up
		if pc-entry > largestFunc {
			return false
		}
		f := runtime.FuncForPC(pc - 1)
		return f != nil && f.Entry() == entry
	})
}
