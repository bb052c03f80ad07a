package sampler

import (
	"errors"
	"runtime"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/rt"
)

const (
	readerName = "go.cpu's reader"

	// lowestTickHz keeps each thread's unsampled time small, so that a faster session that
	// joins is not charged much of what came before it. Feeds thin for lower rates.
	lowestTickHz = 100

	// readInterval is how late samples reach a session, and how long a host's
	// StopCPUProfile waits for us. hurriedInterval is for when they pile up.
	readInterval    = 25 * time.Millisecond
	hurriedInterval = 2 * time.Millisecond

	// A signal may wait as long as its thread waits for a CPU, which under a cgroup's
	// quota is most of 100 ms. A flush cannot wait for that.
	answerLimit      = 250 * time.Millisecond
	flushAnswerLimit = 10 * time.Millisecond

	// flushLimit keeps a session's stop from hanging where foreign code has taken
	// over SIGPROF, so that the reader sleeps.
	flushLimit = 2 * time.Second
)

// signalEngine samples with the sampling thread and the runtime's profiler.
//
// The thread sends the signals, and the runtime's handler puts a stack in its
// buffer for each. A timer empties that buffer, and keeps the thread's list of
// targets up to date. It understates the scheduler's futex and epoll calls, which
// perfEngine shows better.
//
// When every P is busy, a goroutine may wait hundreds of milliseconds for one:
// after a blocking system call, or when its timer fires together with another.
// So the engine makes raw calls only, never sleeps in the runtime's buffer, and
// has no goroutine of its own that a session's stop would have to wait for.
type signalEngine struct {
	out   sink
	claim *claim
	done  chan struct{} // closed once the profiler is given back

	mu       sync.Mutex // see step
	targets  *targets
	pending  pendingSignals
	timer    *time.Timer
	interval time.Duration
	eof      bool
	untimed  [][]uint64 // stacks of the current batch that wait for a time
	sample   sample
}

func startSignal(hz int, out sink) (engine, error) {
	if !rt.Fast {
		return nil, errors.New("this is a portable build: that engine needs linux/amd64 or linux/arm64, " +
			"a Go release that diagpipe was tested with, and no diag_portable tag")
	}
	targets, err := openTargets()
	if err != nil {
		return nil, err
	}
	claim, err := claimProfiler()
	if err != nil {
		targets.close()
		return nil, err
	}
	e := &signalEngine{out: out, claim: claim, targets: targets, done: make(chan struct{}), interval: readInterval}
	e.step(func() {
		targets.start(tickPeriod(hz))
		e.timer = time.AfterFunc(e.interval, func() { _ = fault.Contain(readerName, func() { e.step(e.poll) }) })
	})
	return e, nil
}

func tickPeriod(hz int) time.Duration { return periodOf(max(hz, lowestTickHz)) }

func (e *signalEngine) setRate(hz int) {
	e.stepElsewhere(func() { e.targets.setPeriod(tickPeriod(hz)) })
}

func (e *signalEngine) flush() {
	e.stepElsewhere(func() {
		e.collect(flushAnswerLimit)
		e.deliverUnsampled(e.targets.takeUncaught())
	})
}

func (e *signalEngine) stop() {
	e.stepElsewhere(func() {
		e.targets.stop()
		e.interval = hurriedInterval
	})
	// This runs as soon as end has closed the buffer and blocked. If it runs
	// sooner, the timer comes back for the end of the data.
	last := spawn(readerName, func() { e.step(e.poll) }, nil)
	e.claim.end()
	<-e.done
	<-last
}

// stepElsewhere runs a step on a new goroutine, and waits. A thread ignores SIGPROF until
// it has scheduled a goroutine with the profiler on, which the caller's may not
// have; signalSelf would do nothing there.
func (e *signalEngine) stepElsewhere(fn func()) {
	limit := time.NewTimer(flushLimit)
	defer limit.Stop()
	select {
	case <-spawn(readerName, func() { e.step(fn) }, nil):
	case <-limit.C:
	}
}

// step runs fn under the lock, unless the engine has ended. If fn comes to the end
// of the data, or panics, step gives back the thread and then the profiler.
func (e *signalEngine) step(fn func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.eof {
		return
	}
	reason := errProfilerStopped
	if err := fault.Contain(readerName, fn); err != nil {
		reason = err
	} else if !e.eof {
		return
	}
	defer close(e.done)
	defer e.claim.finish()
	if e.timer != nil {
		e.timer.Stop()
	}
	e.targets.close()
	if !e.eof {
		e.eof = true
		runtime.SetCPUProfileRate(0)
		discardProfile()
	}
	if !e.claim.closing.Load() {
		e.out.fail(reason)
	}
}

// poll is the timer's step.
func (e *signalEngine) poll() {
	e.collect(answerLimit)
	if err := e.targets.check(); err != nil {
		e.out.fail(err)
	}
	e.deliverUnsampled(e.targets.refresh())
	e.timer.Reset(e.interval)
}

// collect delivers every sample taken so far, and the time of the signals that
// have gone unanswered for this long.
func (e *signalEngine) collect(patience time.Duration) {
	began := rt.Now()
	for reached := int64(0); reached < began && !e.eof; {
		signalSelf()
		var data []uint64
		var tags []unsafe.Pointer
		data, tags, e.eof = rt.ReadProfile()
		// Every signal is in the ring before it is sent, so this order misses none.
		known := len(e.pending.open)
		e.pending.open = e.targets.takeSignals(e.pending.open)
		if e.targets.slowKernelBound(e.pending.open[known:]) {
			e.out.caveat(kernelBoundCaveat)
		}
		reached = e.deliverRecords(data, tags)
	}
	if e.targets.ticking() {
		// Aim to find the ring of signals a quarter full at most.
		e.interval = min(e.targets.readInterval(), 2*e.interval)
		if len(e.pending.open) > rt.SignalRingSize/4 {
			e.interval = max(hurriedInterval, e.interval/4)
		}
	}
	e.deliverUnsampled(e.pending.expire(began-int64(patience)) + e.targets.carryOver(e.pending.wasted))
	e.pending.wasted = e.pending.wasted[:0]
}

// signalSelf puts a sample in the runtime's buffer, so that the next read has
// something to return. The handler runs before the system call returns.
//
//go:noinline
func signalSelf() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), unix.SIGPROF) // openTargets has tried this call
}

// deliverRecords returns the time of the last record. Each is its length, a time,
// a count and a stack.
func (e *signalEngine) deliverRecords(data []uint64, tags []unsafe.Pointer) (reached int64) {
	const header = 3
	for _, tag := range tags {
		at, count, stack := int64(data[1]), data[2], data[header:data[0]]
		data = data[data[0]:]
		reached = max(reached, at)
		switch {
		case len(stack) == 0: // the first record, which gives the rate
		case count == 0:
			e.out.lose(stack[0]) // the buffer was full
		case at == 0 && count > 1:
			e.out.lose(count) // so was the one for threads that Go did not start
		case at == 0:
			// Such a thread's samples come just before the next of a Go thread.
			e.untimed = append(e.untimed, stack)
		default:
			e.deliverUntimed(at)
			s := e.load(stack)
			if isOurs(s.stack) && inFunc(s.stack, signalSelf) {
				continue
			}
			s.at, s.weight, s.labels = at, e.pending.weigh(at, s.stack), rt.ProfileLabels(tag)
			e.out.deliver(s)
		}
	}
	e.deliverUntimed(rt.Now())
	return reached
}

func (e *signalEngine) deliverUntimed(before int64) {
	for _, stack := range e.untimed {
		s := e.load(stack)
		s.at, s.weight = e.pending.weighUntimed(before)
		e.out.deliver(s)
	}
	e.untimed = e.untimed[:0]
}

// load returns the reused sample, with this stack.
func (e *signalEngine) load(stack []uint64) *sample {
	pcs := e.sample.stack[:0]
	for _, pc := range stack {
		pcs = append(pcs, uintptr(pc))
	}
	if len(pcs) >= runtimeFrames && funcName(pcs[len(pcs)-1]) != "runtime.goexit" {
		pcs = append(pcs, pipe.TruncatedPC)
	}
	e.sample = sample{stack: pcs}
	return &e.sample
}

func (e *signalEngine) deliverUnsampled(weight time.Duration) {
	if weight > 0 {
		e.out.deliver(unsampled(rt.Now(), weight))
	}
}
