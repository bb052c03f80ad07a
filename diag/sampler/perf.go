//go:build linux && (amd64 || arm64)

package sampler

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/diagpipe/diagpipe/diag/poll"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/rt"
)

const (
	// perfDrainEvery bounds how late a sample is, and how long a new thread goes
	// unsampled. A ring that fills faster wakes the loop by itself.
	perfDrainEvery = 20 * time.Millisecond
	// perfListEvery is how often threads are listed, for any whose birth a full ring dropped.
	perfListEvery = time.Second
)

// perfEngine has the kernel sample each thread on that thread's own CPU clock, and
// walk its frame pointers. It uses no signal and nothing of the runtime's, so it
// runs beside the host's profiler; but the kernel knows nothing of pprof labels.
//
// Each thread has an event and a ring. (Events that new threads inherit would need
// a descriptor for every pair of thread and CPU.) A thread's ring also announces
// the threads that it starts. The poll loop drains the rings.
type perfEngine struct {
	out   sink
	loop  *poll.Loop
	timer *poll.Task

	mu         sync.Mutex // guards the rest, and is held while the sink is called
	config     perfConfig
	threads    map[int]*perfThread
	births     bool  // there may be threads that the last listing did not see
	listed     int64 // when, by rt.Now
	unsampled  int   // threads that the last listing could not follow
	clockShift int64 // rt.Now less CLOCK_MONOTONIC
	leaves     callerFinder
	record     perfSample
	sample     sample
	stopped    bool
}

// perfThread is one thread that is being sampled.
type perfThread struct {
	*perfEvent
	tid   int
	watch *poll.Watch // nil if the loop takes no descriptors

	// accounted is how much of the thread's clock has been delivered or counted as
	// lost. Whole periods between it and a sample are ticks that left no sample.
	accounted time.Duration
	// overflowed says that such ticks found no room, or were throttled.
	overflowed bool
}

func startPerf(hz int, out sink) (engine, error) {
	config, err := probePerf(perfPeriod(hz))
	if err != nil {
		return nil, err
	}
	e, err := startPerfWith(config, out)
	if err != nil {
		return nil, err
	}
	return e, nil
}

func startPerfWith(config perfConfig, out sink) (*perfEngine, error) {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now); err != nil {
		return nil, fmt.Errorf("the monotonic clock cannot be read: %w", err)
	}
	e := &perfEngine{out: out, config: config, threads: map[int]*perfThread{}, clockShift: rt.Now() - now.Nano()}
	var err error
	if e.loop, err = poll.Acquire(pipe.Key{}); err != nil {
		return nil, err
	}
	e.timer = e.loop.NewTask(e.tick)

	e.mu.Lock()
	err = e.listThreads()
	sampling := len(e.threads) > 0
	e.mu.Unlock()
	if !sampling {
		e.stop()
		return nil, err
	}
	e.timer.After(perfDrainEvery)
	return e, nil
}

// perfPeriod is a little short of 1/hz. The kernel's timer has no jitter, and a
// round period would keep meeting a workload with a round period at the same spot.
func perfPeriod(hz int) time.Duration { return time.Second / time.Duration(hz) * 991 / 1000 }

func (e *perfEngine) setRate(hz int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.catchUpAll() // what is in the rings weighs the old period
	e.config.period = perfPeriod(hz)
	for _, t := range e.threads {
		if err := t.setPeriod(e.config.period); err != nil {
			e.out.fail(fmt.Errorf("the kernel would not change a perf event's rate: %w", err))
			return
		}
	}
}

func (e *perfEngine) flush() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.catchUpAll()
}

func (e *perfEngine) stop() {
	e.mu.Lock()
	e.stopped = true
	for _, t := range e.threads {
		e.drop(t)
	}
	e.mu.Unlock()
	e.timer.Remove()
	e.loop.Release()
}

func (e *perfEngine) tick() {
	e.timer.After(perfDrainEvery)
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stopped {
		return
	}
	for _, t := range e.threads {
		e.drain(t)
	}
	if e.births || rt.Now()-e.listed >= int64(perfListEvery) {
		if err := e.listThreads(); len(e.threads) == 0 {
			e.out.fail(err)
		}
	}
}

// listThreads makes the threads that are sampled those that exist. The error is
// why some are not.
func (e *perfEngine) listThreads() (refusal error) {
	// Only a thread that is new to us has used all its CPU time during the profile.
	allNew := e.listed != 0 && e.unsampled == 0
	e.listed, e.births = rt.Now(), false
	entries, err := os.ReadDir("/proc/self/task")
	if err != nil {
		return fmt.Errorf("the threads cannot be listed (%w): it needs /proc and a free descriptor", err)
	}
	e.config.threads = len(entries)
	e.unsampled = 0
	alive := make(map[int]bool, len(entries))
	for _, entry := range entries {
		tid, _ := strconv.Atoi(entry.Name())
		alive[tid] = true
		if err := e.follow(tid, allNew); err != nil {
			e.unsampled++
			refusal = err
		}
	}
	if len(e.threads) == 0 && refusal == nil {
		refusal = errors.New("none of the threads that /proc lists exists: mount /proc for this PID namespace")
	}
	for tid, t := range e.threads {
		if !alive[tid] {
			e.catchUp(t)
			e.drop(t)
		}
	}
	e.out.caveat(e.caveat(refusal))
	return refusal
}

func (e *perfEngine) caveat(refusal error) string {
	text := "The perf engine's samples have no labels, routes or activities."
	if e.config.userOnly {
		text += " Time in the kernel has no stack and shows as " + kernelFrame + ": CAP_PERFMON, or kernel.perf_event_paranoid at 1, would give it one."
	}
	if refusal != nil {
		text += fmt.Sprintf(" %d of %d threads are not sampled: %v.", e.unsampled, e.config.threads, refusal)
	}
	return text
}

// follow starts to sample a thread. What a new one did before now is counted as lost.
func (e *perfEngine) follow(tid int, isNew bool) error {
	if e.threads[tid] != nil {
		return nil
	}
	if len(e.threads) >= e.config.maxThreads {
		return fmt.Errorf("each takes a descriptor, and %d is as many as the host can spare: raise RLIMIT_NOFILE", e.config.maxThreads)
	}
	event, err := e.config.open(tid)
	if errors.Is(err, unix.ESRCH) {
		return nil // it has ended
	} else if err != nil {
		return err
	}
	t := &perfThread{perfEvent: event, tid: tid}
	e.threads[tid] = t
	e.births = true // no ring has announced the threads that this one started before now
	// Without a watch the timer still drains it.
	t.watch, _ = e.loop.Watch(t.fd, poll.Readable|poll.Fleeting, func(events poll.Events) { e.ready(t, events) })
	if isNew {
		e.lose(int(threadCPUTime(tid) / e.config.period))
	}
	return nil
}

// threadCPUTime returns 0 for a thread that has ended.
func threadCPUTime(tid int) time.Duration {
	const perThreadScheduler = 6 // the low bits of a CPU clock's id
	var used unix.Timespec
	_ = unix.ClockGettime(^int32(tid)<<3|perThreadScheduler, &used)
	return time.Duration(used.Nano())
}

// ready is called when a ring is filling up, and when its thread ends.
func (e *perfEngine) ready(t *perfThread, events poll.Events) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.threads[t.tid] != t: // dropped since the loop chose to call
	case events&poll.Failed != 0:
		e.catchUp(t)
		e.drop(t)
	default:
		e.drain(t)
	}
}

func (e *perfEngine) drop(t *perfThread) {
	if t.watch != nil {
		t.watch.Remove()
	}
	t.close()
	delete(e.threads, t.tid)
}

func (e *perfEngine) catchUpAll() {
	for _, t := range e.threads {
		e.catchUp(t)
	}
}

// catchUp drains a ring, and accounts for the ticks since its last sample too.
func (e *perfEngine) catchUp(t *perfThread) {
	clock, err := t.clock() // first, so that no sample before it can come later
	e.drain(t)
	if ticks := int((clock - t.accounted) / e.config.period); err == nil && ticks > 0 {
		t.accounted += time.Duration(ticks) * e.config.period
		e.missed(t, ticks, rt.Now())
	}
}

func (e *perfEngine) drain(t *perfThread) {
	wasFull := t.ring.drain(func(kind uint32, body []byte) {
		switch kind {
		case unix.PERF_RECORD_SAMPLE:
			if e.record.parse(body) {
				e.deliver(t, &e.record)
			} else {
				e.lose(1)
			}
		case unix.PERF_RECORD_LOST, unix.PERF_RECORD_THROTTLE:
			t.overflowed = true
		case unix.PERF_RECORD_FORK:
			e.births = e.births || forkedProcess(body) == os.Getpid()
		}
	})
	// The kernel reports a loss only with the next sample, which may never come.
	t.overflowed = t.overflowed || wasFull
}

func (e *perfEngine) deliver(t *perfThread, r *perfSample) {
	period, at := e.config.period, r.at+e.clockShift
	if ticks := int((r.clock - t.accounted + period/2) / period); ticks > 1 {
		e.missed(t, ticks-1, at)
	}
	t.accounted, t.overflowed = r.clock, false

	stack := e.leaves.appendStack(e.sample.stack[:0], r)
	if len(r.chain) >= e.config.maxFrames {
		stack = append(stack, pipe.TruncatedPC)
	}
	e.sample = sample{at: at, weight: period, stack: stack}
	e.out.deliver(&e.sample)
}

// missed accounts for ticks of a thread's clock that left no sample.
func (e *perfEngine) missed(t *perfThread, ticks int, at int64) {
	switch {
	case t.overflowed:
		e.lose(ticks)
	case e.config.userOnly:
		for range ticks {
			e.sample = sample{at: at, weight: e.config.period, stack: append(e.sample.stack[:0], pipe.NamedPC(kernelFrame))}
			e.out.deliver(&e.sample)
		}
	}
	// Otherwise the timer was late because a hypervisor had the CPU, not the thread.
}

func (e *perfEngine) lose(ticks int) {
	if ticks > 0 {
		e.out.lose(uint64(ticks))
	}
}
