package sampler

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/rt"
)

const (
	threadName = "diag-sampler"
	// linger is how long the thread stays parked, in case another session comes.
	linger = 3 * time.Second
	// shortSlice has Linux 6.12 and later run an ordinary thread soon after it wakes.
	shortSlice = 100 * time.Microsecond
	// leastRealTimeLimit is the lowest RLIMIT_RTTIME under which the thread runs in real
	// time. The kernel kills the whole process if such a thread passes it without sleeping.
	leastRealTimeLimit = 100 * time.Millisecond
)

// thread is the sampling thread: an OS thread that spends its life in
// [rt.Ticker.Run], with no P.
//
// Coming back from there means queueing for a P, so nothing that starts or stops
// a session waits for that. Commands go through the ticker's memory and a futex.
type thread struct {
	id     int
	ticker *rt.Ticker
	sliced bool // the kernel gave it shortSlice
	done   <-chan struct{}
	// limited says that RLIMIT_RTTIME has been too low, so it stays an ordinary thread.
	limited atomic.Bool

	// Under sampling's lock, once the thread is ready.
	inUse    bool
	filtered error // why it never tried for a better policy
}

// sampling holds the process's one sampling thread.
var sampling struct {
	sync.Mutex
	current *thread
	ending  *thread            // the last to have been current
	past    pipe.SamplerStatus // the counts and the policy of those before current
}

// acquireThread returns the thread, parked and paused, which it starts if need be.
func acquireThread() *thread {
	sampling.Lock()
	defer sampling.Unlock()
	if sampling.current == nil {
		t := &thread{ticker: &rt.Ticker{PID: int64(unix.Getpid()), Linger: int64(linger)}}
		t.ticker.Paused.Store(1)
		ready := make(chan struct{})
		t.done = spawn("the sampling thread", func() { onDisposableThread(func() { t.run(ready) }) }, nil)
		select {
		case <-ready:
		case <-t.done:
		}
		sampling.current = t
	}
	sampling.current.inUse = true
	sampling.current.heedRealTimeLimit()
	return sampling.current
}

// release stops the signals and parks the thread.
func (t *thread) release() {
	t.pause().Threads = nil
	t.setPeriod(0)
	_ = t.heedFilter(fmt.Sprint("/proc/self/task/", t.id)) // the host may have confined itself meanwhile
	sampling.Lock()
	defer sampling.Unlock()
	t.inUse = false
}

// onDisposableThread runs fn on a thread that ends when fn returns.
func onDisposableThread(fn func()) {
	runtime.LockOSThread()
	// The main thread cannot end, and its name and policy pass for the process's.
	// The end of a thread that has started a child sends that child its Pdeathsig.
	if unix.Gettid() != unix.Getpid() && !hasChildren() {
		fn()
		return
	}
	// While this one stays locked, the next goroutine must get another.
	locked := make(chan struct{})
	done := spawn("the sampling thread", func() {
		onDisposableThread(func() { close(locked); fn() })
	}, nil)
	<-locked
	runtime.UnlockOSThread()
	<-done
}

// hasChildren reports whether the calling thread is the parent of a process.
func hasChildren() bool {
	const options = unix.WEXITED | unix.WNOHANG | unix.WNOWAIT | unix.WALL | unix.WNOTHREAD
	var info unix.Siginfo
	_, _, errno := unix.RawSyscall6(unix.SYS_WAITID, unix.P_ALL, 0, uintptr(unsafe.Pointer(&info)), options, 0, 0)
	return errno == 0
}

func (t *thread) run(ready chan<- struct{}) {
	t.prepare()
	close(ready)
	for {
		t.ticker.Run()
		if t.retire() {
			break
		}
	}
	// The runtime deletes a thread's profiling timer as it schedules a goroutine
	// there, but not as the thread ends.
	runtime.Gosched()
}

// retire reports whether the thread is to end. A session may have come since it
// left the loop.
func (t *thread) retire() bool {
	sampling.Lock()
	defer sampling.Unlock()
	if t.inUse && t.failure() == nil {
		return false
	}
	t.clearCurrent()
	return true
}

// clearCurrent keeps the thread's counts, and lets the next session start another. It needs sampling's lock.
func (t *thread) clearCurrent() {
	if sampling.current == t {
		t.describe(&sampling.past)
		sampling.current, sampling.ending = nil, t
	}
}

// prepare sets up the calling thread. It samples without any part that is refused.
func (t *thread) prepare() {
	t.id = unix.Gettid()
	name := []byte(threadName + "\x00")
	_, _, _ = unix.RawSyscall(unix.SYS_PRCTL, unix.PR_SET_NAME, uintptr(unsafe.Pointer(&name[0])), 0)
	_, _, _ = unix.RawSyscall(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, 1, 0)

	// SIGPROF's handler spins on a lock, and a real-time thread would never yield
	// to the holder. This also keeps the thread out of every profile.
	var blocked unix.Sigset_t
	blocked.Val[0] = 1 << (unix.SIGPROF - 1)
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, nil)

	if t.filtered = t.heedFilter("/proc/thread-self"); t.filtered != nil {
		return
	}
	// The loop raises the thread as it enters, and lowers it to this as it leaves.
	ordinary := ownSchedAttr()
	ordinary.Flags = unix.SCHED_FLAG_RESET_ON_FORK
	if ordinary.Policy == unix.SCHED_NORMAL {
		ordinary.Runtime = uint64(shortSlice)
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_SETATTR, 0, uintptr(unsafe.Pointer(&ordinary)), 0)
		t.sliced = ownSchedAttr().Runtime == uint64(shortSlice)
	}
	// The lowest real-time priority is above every ordinary thread, and below all
	// that the host may run in real time.
	realTime := unix.SchedAttr{Size: unix.SizeofSchedAttr, Policy: unix.SCHED_FIFO, Priority: 1, Flags: unix.SCHED_FLAG_RESET_ON_FORK}
	if realTimeLimitIsLow() {
		realTime = ordinary
		t.limited.Store(true)
	}
	copy(t.ticker.Raise[:], schedAttrBytes(&realTime))
	copy(t.ticker.Lower[:], schedAttrBytes(&ordinary))
}

// heedFilter keeps the thread from setting its policy if it has a seccomp filter by now, and says so.
func (t *thread) heedFilter(procDir string) error {
	err := whyUnsafe(schedSetattr, procDir)
	if err != nil {
		t.ticker.KeepPolicy.Store(1)
	}
	return err
}

func realTimeLimitIsLow() bool {
	var limit unix.Rlimit
	return unix.Getrlimit(unix.RLIMIT_RTTIME, &limit) == nil && limit.Cur < uint64(leastRealTimeLimit.Microseconds())
}

// heedRealTimeLimit lowers the thread if the limit has been lowered since it started.
func (t *thread) heedRealTimeLimit() {
	if t.id != 0 && t.filtered == nil && realTimeLimitIsLow() {
		t.limited.Store(true)
		_ = ifSafe(schedSetattr, func() { // or else it keeps its policy
			_, _, _ = unix.RawSyscall(unix.SYS_SCHED_SETATTR, uintptr(t.id), uintptr(unsafe.Pointer(&t.ticker.Lower)), 0)
		})
	}
}

func ownSchedAttr() unix.SchedAttr {
	attr := unix.SchedAttr{Size: unix.SizeofSchedAttr}
	_, _, _ = unix.RawSyscall6(unix.SYS_SCHED_GETATTR, 0, uintptr(unsafe.Pointer(&attr)), unix.SizeofSchedAttr, 0, 0, 0)
	return attr
}

func schedAttrBytes(attr *unix.SchedAttr) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(attr)), unix.SizeofSchedAttr)
}

// pause waits out the tick that is under way, and lets no other begin until resume.
func (t *thread) pause() *rt.Ticker {
	t.ticker.Paused.Store(1)
	for t.ticker.InTick.Load() != 0 {
		nap()
	}
	return t.ticker
}

func (t *thread) resume() { t.ticker.Paused.Store(0) }

// nap gives up the CPU for a moment, and keeps the P.
func nap() {
	pause := unix.NsecToTimespec(int64(20 * time.Microsecond))
	_, _, _ = unix.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&pause)), 0, 0)
}

func (t *thread) setPeriod(period time.Duration) {
	t.ticker.Period.Store(int64(period))
	t.wake()
}

func (t *thread) wake() {
	const futexWakePrivate = 129
	t.ticker.Command.Add(1)
	_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&t.ticker.Command)), futexWakePrivate, 1)
}

func (t *thread) takeSignals(dst []rt.Signal) []rt.Signal { return t.ticker.TakeSignals(dst) }

func (t *thread) seen() time.Duration { return time.Duration(t.ticker.Seen.Load()) }

func (t *thread) failure() error {
	if errno := t.ticker.WaitError.Load(); errno != 0 {
		return fmt.Errorf("the sampling thread cannot sleep on a futex (%w)", unix.Errno(-errno))
	}
	return nil
}

// describe adds the thread's counts to s, and sets its policy.
func (t *thread) describe(s *pipe.SamplerStatus) {
	s.Ticks += t.ticker.Ticks.Load()
	s.MissedTicks += t.ticker.Missed.Load()
	s.SignalsSent += t.ticker.Sent.Load()
	s.SignalsSkipped += t.ticker.Skipped.Load()

	// A new thread is within microseconds of finding out.
	for limit := rt.Now() + int64(time.Second); t.ticker.Entered.Load() == 0 && rt.Now() < limit; {
		time.Sleep(100 * time.Microsecond)
	}
	refusal := unix.Errno(-t.ticker.RaiseError.Load())
	switch {
	case t.ticker.Entered.Load() == 0:
		return
	case t.filtered != nil:
		s.Policy, s.PolicyReason = "normal", fmt.Sprintf("SCHED_FIFO is not used, since %v", t.filtered)
		return
	case refusal == 0 && !t.limited.Load():
		s.Policy, s.PolicyReason = "fifo", ""
		return
	case t.sliced:
		s.Policy = "short-slice"
	default:
		s.Policy = "normal"
	}
	if t.limited.Load() {
		s.PolicyReason = fmt.Sprintf("SCHED_FIFO is not used, since RLIMIT_RTTIME is under %v and the kernel kills a process that passes it", leastRealTimeLimit)
		return
	}
	s.PolicyReason = fmt.Sprintf("SCHED_FIFO was refused (%v)", refusal)
	if errors.Is(refusal, unix.EPERM) {
		s.PolicyReason += "; it needs CAP_SYS_NICE or an RLIMIT_RTPRIO of 1, and a cgroup and seccomp filter that allow it"
	}
}

func describeThread(s *pipe.SamplerStatus) {
	sampling.Lock()
	defer sampling.Unlock()
	past := &sampling.past
	s.Ticks, s.MissedTicks, s.SignalsSent, s.SignalsSkipped = past.Ticks, past.MissedTicks, past.SignalsSent, past.SignalsSkipped
	if past.Policy != "" {
		s.Policy, s.PolicyReason = past.Policy, past.PolicyReason
	}
	if t := sampling.current; t != nil {
		t.describe(s)
		s.Thread = "parked"
		if t.inUse {
			s.Thread = "ticking"
		}
	}
}

func endParkedThread() {
	sampling.Lock()
	if t := sampling.current; t != nil && !t.inUse {
		t.ticker.Quit.Store(1)
		t.wake()
		t.clearCurrent()
	}
	t := sampling.ending
	sampling.Unlock()
	if t == nil {
		return
	}
	<-t.done
	// The runtime ends the thread just after its goroutine.
	for limit := rt.Now() + int64(time.Second); rt.Now() < limit; time.Sleep(100 * time.Microsecond) {
		if _, alive := readClock(threadClock(t.id)); !alive {
			break
		}
	}
	sampling.Lock()
	defer sampling.Unlock()
	if sampling.ending == t {
		sampling.ending = nil
	}
}
