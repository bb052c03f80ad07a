package sampler

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

// kind is an engine that may be started.
type kind struct {
	name          string
	start         func(hz int, out sink) (engine, error)
	maxHz         int
	takesProfiler bool
}

const autoEngine = "auto"

var (
	signalKind = &kind{name: "signal", start: startSignal, maxHz: maxHz, takesProfiler: true}
	pprofKind  = &kind{name: "pprof", start: startPprof, maxHz: pprofHz, takesProfiler: true}
	perfKind   = &kind{name: "perf", start: startPerf, maxHz: maxHz}

	// kinds are best first. Labels are worth more to most readers than a high rate.
	kinds = []*kind{signalKind, pprofKind, perfKind}
)

// retryInterval is how often a session that has lost its engine, and found no
// other, tries again. One that never had an engine tries ever more seldom.
const retryInterval, longestRetry = time.Second, time.Minute

// engineBytes is about what any engine takes to run: the profiler's buffers, or perf's rings.
const engineBytes = 4 << 20

var errProfilerForbidden = errors.New("the host does not let diagpipe take the runtime's CPU profiler (WithoutRuntimeProfiler)")

// process is who listens and what runs. Its lock is held across every call of an
// engine's methods.
var process struct {
	sync.Mutex
	listeners []*listener
	feeds     []*feed
	// repair runs when an engine has failed, and while a listener has none. It is
	// nil while nobody listens.
	repair *time.Timer
}

// join finds an engine for a new listener.
func join(l *listener) error {
	process.Lock()
	defer process.Unlock()
	if process.repair == nil {
		process.repair = time.AfterFunc(time.Hour, func() { _ = fault.Contain("go.cpu's change of engine", repair) })
		process.repair.Stop()
	}
	defer tidy()
	retireFailed()
	if err := place(l, l.choices()); err != nil {
		if !l.leavesProfiler() {
			return err
		}
		// A trigger or the black box is of use without CPU samples, and what keeps them away may pass.
		l.Note(missingTopic, fmt.Sprintf("There are no CPU samples: %s. A recording with no end leaves the runtime's CPU profiler "+
			"to the host; /sample, or a session of up to ten minutes, takes it for a while.", reasons(l.passedOver)))
		l.lostEngine, l.lostAt = nil, time.Now()
		process.repair.Reset(retryInterval)
	}
	process.listeners = append(process.listeners, l)
	return nil
}

// leave gives a listener its last samples, and stops what only it needed.
func leave(l *listener) {
	process.Lock()
	defer process.Unlock()
	defer tidy()
	process.listeners = slices.DeleteFunc(process.listeners, func(other *listener) bool { return other == l })
	if f := l.feed; f != nil {
		if f.remove(l) == 0 {
			retire(f)
		}
	}
	l.noteRate()
	l.feed = nil
}

// rest gives up the listener's engine, or finds it one again.
func (l *listener) rest(resting bool) {
	if resting {
		leave(l)
	} else if err := join(l); err != nil {
		l.Note(engineTopic, err.Error()+".")
	}
}

func tidy() {
	if len(process.listeners) == 0 && process.repair != nil {
		process.repair.Stop()
		process.repair = nil
	}
}

func retire(f *feed) {
	process.feeds = slices.DeleteFunc(process.feeds, func(other *feed) bool { return other == f })
	f.engine.stop()
}

// retireFailed stops the engines that have failed. Their listeners wait for repair.
func retireFailed() {
	for _, f := range slices.Clone(process.feeds) {
		reason := f.failure()
		if reason == nil {
			continue
		}
		retire(f)
		for _, l := range f.listeners {
			l.feed = nil
			l.lostEngine, l.lostAt = &pipe.Fallback{Engine: f.kind.name, Reason: reason.Error()}, time.Now()
			l.Note(changeTopic, fmt.Sprintf("The %s engine took the CPU samples until %s, when it had to stop: %v.",
				f.kind.name, l.lostAt.UTC().Format(time.RFC3339), reason))
		}
	}
}

// repair finds new engines for the listeners that have none.
func repair() {
	process.Lock()
	defer process.Unlock()
	retireFailed()
	soonest := longestRetry
	for _, l := range process.listeners {
		if l.feed != nil {
			continue
		}
		// Any engine is better than none by now, whichever was asked for. But a host
		// that has just stopped the profiler is probably about to start it.
		choices := []*kind{perfKind}
		if time.Since(l.lostAt) >= retryInterval && !l.leavesProfiler() {
			choices = []*kind{perfKind, signalKind, pprofKind}
		}
		if err := place(l, choices); err != nil {
			wait := min(max(time.Since(l.lostAt), retryInterval), longestRetry)
			if l.lostEngine != nil { // or it never had one, and has said so
				wait = retryInterval
				l.Note(engineTopic, fmt.Sprintf("CPU samples have been missing since %s: %s.",
					l.lostAt.UTC().Format(time.RFC3339), reasons(l.passedOver)))
			}
			if wait <= soonest {
				soonest = wait
				process.repair.Reset(wait)
			}
		} else if gap := time.Since(l.lostAt); gap >= retryInterval {
			l.Note(gapTopic, fmt.Sprintf("No engine could take CPU samples for %v, from %s.",
				gap.Round(100*time.Millisecond), l.lostAt.UTC().Format(time.RFC3339)))
		}
	}
}

// leavesProfiler reports whether the listener does without the runtime's profiler: it has no
// end, and has not named an engine.
func (l *listener) leavesProfiler() bool { return l.LongLived && l.asked == nil }

// choices returns the engines to try for a new listener, in order.
func (l *listener) choices() []*kind {
	switch {
	case l.leavesProfiler():
		return []*kind{perfKind}
	case l.asked == nil:
		return kinds
	}
	// The two that take the profiler cannot run together, and two profiles must
	// never collide: the later one shares what runs, and says so.
	if holder := profilerHolder(); holder != nil && holder != l.asked && l.asked.takesProfiler {
		return []*kind{l.asked, holder}
	}
	return []*kind{l.asked}
}

// place puts l on the first of the engines that runs or can be started.
func place(l *listener, choices []*kind) error {
	l.passedOver = nil
	errorKind := fault.Unavailable
	for _, k := range choices {
		f, err := feedFor(l, k)
		if err == nil {
			f.add(l)
			l.Note(missingTopic, "")
			l.noteEngine()
			return nil
		}
		if errors.Is(err, errProfilerInUse) {
			errorKind = fault.Conflict
		}
		l.passedOver = append(l.passedOver, pipe.Fallback{Engine: k.name, Reason: err.Error()})
	}
	remedy := "Remove any one of these causes"
	if l.asked != nil {
		remedy = "Leave out engine, and the best one that works is used"
		if l.LongLived {
			remedy = "Leave out engine and give a duration of up to ten minutes, and the best one that works is used"
		}
	}
	return errorKind.Errorf("go.cpu cannot take samples: %s. %s", reasons(l.passedOver), remedy)
}

// feedFor returns the feed of an engine, which it starts if need be.
func feedFor(l *listener, k *kind) (*feed, error) {
	if err := whyNoProfiler(l.Policy); k.takesProfiler && err != nil {
		return nil, err
	}
	if f := running(k); f != nil {
		return f, nil
	}
	if holder := profilerHolder(); holder != nil && k.takesProfiler {
		return nil, fmt.Errorf("the %s engine holds the runtime's CPU profiler for another session", holder.name)
	}
	if !l.Limit.ContainerHas(engineBytes) {
		return nil, errors.New(l.Limit.Shortage())
	}
	f := &feed{kind: k, hz: min(l.hz, k.maxHz), emit: l.emit, repair: process.repair}
	var err error
	if f.engine, err = k.start(f.hz, f); err != nil {
		return nil, err
	}
	process.feeds = append(process.feeds, f)
	return f, nil
}

func running(k *kind) *feed {
	for _, f := range process.feeds {
		if f.kind == k {
			return f
		}
	}
	return nil
}

// profilerHolder returns which of our engines has the runtime's profiler, if any.
func profilerHolder() *kind {
	for _, f := range process.feeds {
		if f.kind.takesProfiler {
			return f.kind
		}
	}
	return nil
}

// reasons puts fallbacks into one clause, and says a shared reason once.
func reasons(list []pipe.Fallback) string {
	var clauses []string
	for i := 0; i < len(list); i++ {
		names := list[i].Engine
		for ; i+1 < len(list) && list[i+1].Reason == list[i].Reason; i++ {
			names += " or " + list[i+1].Engine
		}
		clauses = append(clauses, fmt.Sprintf("not by %s, because %s", names, list[i].Reason))
	}
	return strings.Join(clauses, "; ")
}
