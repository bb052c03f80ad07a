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
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/rt"
)

const (
	// perfDrainEvery bounds how late a sample is, and how long a new thread goes
	// unsampled. The ring of a busy thread also wakes the loop by itself.
	perfDrainEvery = 20 * time.Millisecond
	// perfListEvery is how often threads are listed, for any whose birth a full ring dropped.
	perfListEvery = time.Second
	// perfWatchFor is how long a ring stays on the poll loop after its last record. Every
	// turn of the loop asks about each watched descriptor, so idle rings are left to the timer.
	perfWatchFor = 500 * time.Millisecond
)

// perfEngine has the kernel sample each thread on that thread's own CPU clock, and
// walk its frame pointers. It uses no signal and nothing of the runtime's, so it
// runs beside the host's profiler; but the kernel knows nothing of pprof labels.
//
// Each thread has an event and a ring. (Events that new threads inherit would need
// a descriptor for every pair of thread and CPU.) A thread's ring also announces
// the threads that it starts. The poll loop drains the rings.
//
// C without frame pointers gives short stacks. In a starved virtual machine the
// totals are too high.
type perfEngine struct {
	out   sink
	loop  *poll.Loop
	timer *poll.Task

	mu          sync.Mutex // guards the rest, and is held while the sink is called
	config      perfConfig
	threads     map[int]*perfThread
	births      bool  // there may be threads that the last listing did not see
	listed      int64 // when, by rt.Now
	unsampled   int   // threads that the last listing could not follow
	clockShift  int64 // rt.Now less the clock of the samples
	leaves      callerFinder
	record      perfSample
	sample      sample
	refusal     error // why those threads could not be followed
	sawAssembly bool  // some sample had no frame pointer to follow
	stopped     bool
}

// perfThread is one thread that is being sampled.
type perfThread struct {
	*perfEvent
	tid   int
	watch *poll.Watch // nil while the ring is idle, or if the loop takes no descriptors
	busy  int64       // when the ring last had a record, by rt.Now
	// wantsStack says that a sample lacked its callers, which a copy of the stack would give.
	wantsStack bool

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
	e := &perfEngine{out: out, config: config, threads: map[int]*perfThread{}, clockShift: rt.Now() - now.Nano() + timeNamespaceOffset()}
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

// timeNamespaceOffset returns how far this process's CLOCK_MONOTONIC is ahead of the
// machine's. The kernel stamps samples with the machine's.
func timeNamespaceOffset() int64 {
	offsets, _ := os.ReadFile("/proc/self/timens_offsets") // absent where there are no time namespaces
	var clock string
	var seconds, nanoseconds int64
	_, _ = fmt.Sscan(string(offsets), &clock, &seconds, &nanoseconds) // the monotonic clock comes first
	return seconds*int64(time.Second) + nanoseconds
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
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stopped {
		return
	}
	// Looking at every ring and listing the threads both cost more with many threads.
	drainEvery, listEvery := perfDrainEvery, perfListEvery
	if len(e.threads) > manyThreads {
		drainEvery, listEvery = 2*drainEvery, 5*listEvery
	}
	e.timer.After(drainEvery)
	now := rt.Now()
	for _, t := range e.threads {
		if !t.ring.empty() {
			e.drain(t)
		}
		if t.wantsStack && t.stackBytes == 0 {
			e.reopenWithStack(t)
		}
		if busy := now-t.busy < int64(perfWatchFor); busy && t.watch == nil {
			t.watch, _ = e.loop.Watch(t.fd, poll.Readable|poll.Fleeting, func(events poll.Events) { e.ready(t, events) })
		} else if !busy {
			t.unwatch()
		}
	}
	if e.births || rt.Now()-e.listed >= int64(listEvery) {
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
	e.refusal = refusal
	e.out.caveat(e.caveat())
	return refusal
}

func (e *perfEngine) caveat() string {
	text := "The perf engine's samples have no labels, routes or activities."
	if e.config.userOnly {
		text += " Time in the kernel has no stack and shows as " + kernelFrame + ": CAP_PERFMON, or kernel.perf_event_paranoid at 1, would give it one."
	}
	if e.sawAssembly {
		text += " Some assembly, such as a hash's, overwrites the frame pointer. Its callers are found from a copy of the stack, " +
			"and end in " + event.TruncatedFunc + " where that is too short, as in a thread's first few samples."
	}
	if e.refusal != nil {
		text += fmt.Sprintf(" %d of %d threads are not sampled: %v.", e.unsampled, e.config.threads, e.refusal)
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
	opened, err := e.config.open(tid, 0)
	if errors.Is(err, unix.ESRCH) {
		return nil // it has ended
	} else if err != nil {
		return err
	}
	t := &perfThread{perfEvent: opened, tid: tid}
	e.threads[tid] = t
	e.births = true // no ring has announced the threads that this one started before now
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

// reopenWithStack gives a thread an event whose samples copy much of its stack.
func (e *perfEngine) reopenWithStack(t *perfThread) {
	t.wantsStack = false
	copying := 0
	for _, other := range e.threads {
		copying += min(1, other.stackBytes)
	}
	if copying >= perfMaxCopying {
		return
	}
	opened, err := e.config.open(t.tid, stackCopySize(e.config.period))
	if err != nil {
		return
	}
	e.catchUp(t)
	t.unwatch()
	t.close()
	t.perfEvent, t.accounted, t.overflowed = opened, 0, false
}

func (t *perfThread) unwatch() {
	if t.watch != nil {
		t.watch.Remove()
		t.watch = nil
	}
}

func (e *perfEngine) drop(t *perfThread) {
	t.unwatch()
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
	if !t.ring.empty() {
		t.busy = rt.Now()
	}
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
	if e.leaves.endsInAssembly(stack) {
		stack, t.wantsStack = e.leaves.unwind(stack[:1], r.stack), t.stackBytes == 0
		if !e.sawAssembly {
			e.sawAssembly = true
			e.out.caveat(e.caveat())
		}
	} else if len(r.chain) >= e.config.maxFrames {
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
