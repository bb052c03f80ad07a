package sampler

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/diagpipe/diagpipe/internal/pipe"
)

// namedThreads finds sampling threads as top would.
func namedThreads() (ids []int) {
	paths, _ := filepath.Glob("/proc/self/task/*/comm")
	for _, path := range paths {
		if name, _ := os.ReadFile(path); strings.TrimSpace(string(name)) == threadName {
			id, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			ids = append(ids, id)
		}
	}
	return ids
}

func TestThreadIsWhatTheStatusSays(t *testing.T) {
	setUpSignal(t)
	open(t, "hz=1000")
	open(t, "hz=10")
	s, ids := status(), namedThreads()
	if len(ids) != 1 || ids[0] == os.Getpid() || s.Thread != "ticking" {
		t.Fatalf("the sampling threads are %v, and the status %+v", ids, s)
	}
	attr, err := unix.SchedGetAttr(ids[0], 0)
	if err != nil {
		t.Fatal(err)
	}
	if fifo := attr.Policy == unix.SCHED_FIFO; fifo != (s.Policy == "fifo") || fifo && attr.Flags&unix.SCHED_FLAG_RESET_ON_FORK == 0 {
		t.Errorf("the kernel has %+v, and the status says %q", attr, s.Policy)
	}
	if allowed := exec.Command("chrt", "-f", "1", "true").Run() == nil; allowed && s.Policy != "fifo" {
		t.Errorf("SCHED_FIFO is allowed here, but the policy is %q: %s", s.Policy, s.PolicyReason)
	}
	state, _ := os.ReadFile(fmt.Sprintf("/proc/self/task/%d/status", ids[0]))
	wantText(t, "the thread's state", string(state), "SigBlk:\t0000000004000000")
}

// With the one P kept by a goroutine that cannot be preempted, no Go code runs.
func TestTicksNeedNoP(t *testing.T) {
	measure(t, func(t *testing.T) {
		setUpSignal(t)
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
		open(t, "hz=1000")
		status() // the thread is in its loop
		sampling.Lock()
		ticker := sampling.current.ticker
		sampling.Unlock()

		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		var preemption, old unix.Sigset_t
		preemption.Val[0] = 1 << (unix.SIGURG - 1)
		_ = unix.PthreadSigmask(unix.SIG_BLOCK, &preemption, &old)
		pause := unix.NsecToTimespec(int64(200 * time.Millisecond))
		before := ticker.Ticks.Load()
		_, _, errno := unix.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&pause)), uintptr(unsafe.Pointer(&pause)), 0)
		for errno == unix.EINTR {
			_, _, errno = unix.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&pause)), uintptr(unsafe.Pointer(&pause)), 0)
		}
		ticks := ticker.Ticks.Load() - before
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &old, nil)
		if ticks == 0 {
			t.Error("there was no tick at all")
		} else if ticks < 20 {
			miss(t, "%d ticks in 200 ms", ticks)
		}
	})
}

// dotnet/runtime#36728: work went on after the last stop.
func TestThreadParksIsReusedAndEnds(t *testing.T) {
	setUpSignal(t)
	open(t, "hz=1000").stop()
	parked, ids := status(), namedThreads()
	burn(20 * time.Millisecond)
	if later := status(); parked.Thread != "parked" || later.Ticks != parked.Ticks || later.SignalsSent != parked.SignalsSent {
		t.Errorf("after the stop the status went from %+v to %+v", parked, later)
	}

	s := open(t, "hz=1000")
	if again := namedThreads(); len(again) != 1 || again[0] != ids[0] {
		t.Errorf("the threads were %v, and are %v", ids, again)
	}
	EndThread(pipe.Key{}) // another server closes
	burn(150 * time.Millisecond)
	s.stop()
	wantSamples(t, s, ".burn")

	// A shorter wait stands in for linger's seconds.
	sampling.Lock()
	sampling.current.ticker.Linger = int64(10 * time.Millisecond)
	sampling.current.wake()
	sampling.Unlock()
	waitFor(t, "the thread to end by itself", func() bool { return len(namedThreads()) == 0 })
	if s := status(); s.Thread != "none" || s.Ticks <= parked.Ticks || s.Policy == "none" {
		t.Errorf("with the thread gone the status is %+v", s)
	}
}

func TestEndThreadEndsItAtOnce(t *testing.T) {
	setUpSignal(t)
	for range 5 {
		open(t).stop()
		EndThread(pipe.Key{})
		if ids := namedThreads(); len(ids) > 0 {
			t.Fatalf("threads %v are left", ids)
		}
	}
}

// golang/go#27505: a child's Pdeathsig comes when the thread that started it ends.
func TestThreadsEndKillsNoChild(t *testing.T) {
	setUpSignal(t)
	children := make([]*exec.Cmd, 12)
	var started, done sync.WaitGroup
	started.Add(len(children))
	for i := range children { // on as many threads, which then go back to the runtime
		children[i] = exec.Command("sleep", "60")
		children[i].SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGUSR1}
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			if err := children[i].Start(); err != nil {
				t.Error(err)
			}
			started.Done()
			started.Wait()
		})
	}
	if done.Wait(); t.Failed() {
		return
	}
	for range 3 {
		open(t).stop()
		EndThread(pipe.Key{})
	}
	for _, child := range children {
		_ = child.Process.Signal(syscall.SIGTERM)
		_ = child.Wait()
		if got := child.ProcessState.Sys().(syscall.WaitStatus).Signal(); got != syscall.SIGTERM {
			t.Errorf("a child was ended by %q", got)
		}
	}
}

const confinementVariable = "DIAG_TEST_CONFINEMENT"

// confinements each run in a process of their own, and return the policy that
// they rule out, if any.
var confinements = map[string]func() (fifoRefused bool, err error){
	"unprivileged": func() (bool, error) {
		if err := unix.Setrlimit(unix.RLIMIT_RTPRIO, &unix.Rlimit{}); err != nil || os.Getuid() != 0 {
			return true, err
		}
		return true, syscall.Setuid(65534)
	},
	"a filter that is declared safe": func() (bool, error) {
		return true, errors.Join(os.Setenv(safeCallsVariable, "perf_event_open,sched_setattr"),
			filterCalls(unix.SECCOMP_RET_ERRNO|uint32(unix.EPERM), unix.SYS_SCHED_SETATTR, unix.SYS_PERF_EVENT_OPEN))
	},
	"one CPU": func() (bool, error) { return false, pinToOneCPU() },
}

// golang/go#79900: setting the profiler's rate printed an error. Nothing may.
func TestConfined(t *testing.T) {
	setUpSignal(t)
	if name := os.Getenv(confinementVariable); name != "" {
		sampleConfined(t, confinements[name])
		return
	}
	for name := range confinements {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var stderr strings.Builder
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestConfined$", "-test.timeout=1m")
			child.Env = append(os.Environ(), confinementVariable+"="+name, "GORACE=atexit_sleep_ms=0")
			child.Stderr = &stderr
			if out, err := child.Output(); err != nil || stderr.Len() > 0 {
				t.Errorf("%v\n%s\nstandard error: %s", err, out, &stderr)
			}
		})
	}
}

func sampleConfined(t *testing.T, confine func() (bool, error)) {
	fifoRefused, err := confine()
	if err != nil {
		t.Fatal(err)
	}
	var during pipe.SamplerStatus
	measure(t, func(t *testing.T) {
		s := open(t, "hz=1000")
		used := burn(300 * time.Millisecond)
		during = status()
		s.stop()
		near(t, "the time in burn", s.timeIn(".burn"), used, 0.15)
	})
	if during.Engine != "signal" || during.Ticks == 0 || during.SignalsSent == 0 {
		t.Errorf("the status is %+v", during)
	}
	if fifoRefused {
		if during.Policy != "short-slice" && during.Policy != "normal" {
			t.Errorf("the policy is %q", during.Policy)
		}
		wantText(t, "the reason for the policy", during.PolicyReason, "SCHED_FIFO was refused", "CAP_SYS_NICE")
	}
	if EndThread(pipe.Key{}); !t.Failed() && testing.CoverMode() != "" {
		syscall.Exit(0) // another user cannot write the coverage files
	}
}

// filterCalls has a seccomp filter answer them with an action, on every thread.
func filterCalls(action uint32, numbers ...uint32) error {
	filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}} // the call's number
	for _, number := range numbers {
		filter = append(filter,
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: number, Jf: 1},
			unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action})
	}
	filter = append(filter, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW})
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	}
	return nil
}

func pinToOneCPU() error {
	var allowed, one unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return err
	}
	cpu := 0
	for !allowed.IsSet(cpu) {
		cpu++
	}
	one.Set(cpu)
	threads, err := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		if err := unix.SchedSetaffinity(id, &one); err != nil {
			return err
		}
	}
	return err
}

func TestLowRealTimeLimitKeepsTheThreadOrdinary(t *testing.T) {
	setUpSignal(t)
	var old unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_RTTIME, &old); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Setrlimit(unix.RLIMIT_RTTIME, &old) }()
	for _, when := range []string{"while the thread is parked", "before it starts"} {
		if when == "while the thread is parked" {
			open(t).stop()
			status() // it has entered its loop
		}
		// Not 0, which the kernel raises by a second as soon as any thread's CPU timer fires.
		low := unix.Rlimit{Cur: uint64(leastRealTimeLimit.Microseconds() / 2), Max: old.Max}
		if err := unix.Setrlimit(unix.RLIMIT_RTTIME, &low); err != nil {
			t.Fatal(err)
		}
		s := open(t, "hz=1000")
		burn(100 * time.Millisecond)
		during := status()
		if attr, err := unix.SchedGetAttr(namedThreads()[0], 0); err != nil || attr.Policy == unix.SCHED_FIFO || during.Policy == "fifo" {
			t.Errorf("set %s: the kernel has %+v, %v, and the status says %q", when, attr, err, during.Policy)
		}
		wantText(t, "the reason for the policy", during.PolicyReason, "RLIMIT_RTTIME")
		s.stop()
		wantSamples(t, s, ".burn")
		EndThread(pipe.Key{})
	}
}

// golang/go#55243: a call that gives up at a signal, and starts over, never finished.
func TestRestartedSystemCallsFinish(t *testing.T) {
	measure(t, func(t *testing.T) {
		setUpSignal(t)
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		buf := make([]byte, 4<<20)
		fill := func() (whole bool, took time.Duration) { // unix.Getrandom would use the vDSO
			began := cpuTime(unix.CLOCK_THREAD_CPUTIME_ID)
			n, _, _ := unix.Syscall(unix.SYS_GETRANDOM, uintptr(unsafe.Pointer(&buf[0])), uintptr(len(buf)), 0)
			return int(n) == len(buf), cpuTime(unix.CLOCK_THREAD_CPUTIME_ID) - began
		}
		fill()
		_, took := fill()
		buf = buf[:min(len(buf), int(float64(len(buf))*float64(3*time.Millisecond)/float64(took)))]

		s := open(t, "hz=4000")
		var used, inWhole time.Duration
		for used < 400*time.Millisecond {
			whole, took := fill()
			if used += took; whole {
				inWhole += took
			}
		}
		s.stop()
		if inWhole < used/3 {
			miss(t, "of %v, only %v went to calls that finished", used, inWhole)
		}
		near(t, "the total", s.total(), used, 0.25)
		wantText(t, "the notes", s.allNotes(), "in the kernel was sampled at 100 Hz")
	})
}
