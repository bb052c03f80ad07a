//go:build linux && (amd64 || arm64)

package sampler

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"reflect"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/rt"
	"github.com/diagpipe/diagpipe/internal/testkit/leaktest"
)

// perfSink keeps all that an engine gives it.
type perfSink struct {
	t       *testing.T
	mu      sync.Mutex
	samples []sample
	lost    uint64
	said    string
}

func (s *perfSink) deliver(v *sample) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.samples = append(s.samples, sample{at: v.at, weight: v.weight, stack: slices.Clone(v.stack)})
}
func (s *perfSink) lose(n uint64)      { s.mu.Lock(); s.lost += n; s.mu.Unlock() }
func (s *perfSink) caveat(text string) { s.mu.Lock(); s.said = text; s.mu.Unlock() }
func (s *perfSink) fail(err error)     { s.t.Errorf("the engine failed: %v", err) }

// timeIn returns the weight of the samples whose stack, written leaf first as
// "a<b<c<" with short names, holds part.
func (s *perfSink) timeIn(part string) (total time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, v := range s.samples {
		var text strings.Builder
		for _, pc := range v.stack {
			name, named := pipe.PCName(pc)
			if !named {
				name = runtime.FuncForPC(pc - 1).Name()
			}
			text.WriteString(name[strings.LastIndex(name, ".")+1:] + "<")
		}
		if strings.Contains(text.String(), part) {
			total += v.weight
		}
	}
	return total
}

// startTestPerf skips only where the system refuses the plainest perf event.
func startTestPerf(t *testing.T, hz int, adjust func(*perfConfig)) (*perfEngine, *perfSink) {
	t.Helper()
	plain := unix.PerfEventAttr{Type: unix.PERF_TYPE_SOFTWARE, Bits: unix.PerfBitExcludeKernel | unix.PerfBitExcludeHv}
	fd, err := unix.PerfEventOpen(&plain, 0, -1, -1, 0)
	if err != nil {
		skipWithoutPerf(t, err)
	}
	_ = unix.Close(fd)

	leaktest.Check(t)
	config, err := probePerf(perfPeriod(hz))
	if err != nil {
		t.Fatal(err)
	}
	if adjust != nil {
		adjust(&config)
	}
	out := &perfSink{t: t}
	e, err := startPerfWith(config, out)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(e.stop)
	return e, out
}

// perfBurn calls work until this thread has used d of CPU time, and returns how much it used.
//
//go:noinline
func perfBurn(d time.Duration, work func()) time.Duration {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	tid := unix.Gettid()
	start := threadCPUTime(tid)
	for threadCPUTime(tid)-start < d {
		work()
	}
	return threadCPUTime(tid) - start
}

//go:noinline
//go:norace
func perfLeaf(x uint64, rounds int) {
	for range rounds {
		x = x*6364136223846793005 + 1
	}
	perfResult = x
}

var perfResult uint64

//go:noinline
func perfCaller() { perfLeaf(1, 100_000) }

// perfChatter spends much of its time making and leaving frames.
//
//go:noinline
//go:norace
func perfChatter() {
	for range 20_000 {
		perfFramed()
	}
}

//go:noinline
//go:norace
func perfFramed() { perfLeaf(1, 0) }

//go:noinline
func perfDeep(n int) {
	if n == 0 {
		perfCaller()
		return
	}
	perfDeep(n - 1)
}

// grafana/pyroscope-go#91: a second profiler must work beside the host's.
// dotnet/diagnostics#3554: a sleeper shows no CPU time.
func TestPerfBesideHostProfiler(t *testing.T) {
	measure(t, func(t *testing.T) {
		e, out := startTestPerf(t, 1000, nil)
		if err := pprof.StartCPUProfile(io.Discard); err != nil {
			t.Fatal(err)
		}
		defer pprof.StopCPUProfile()
		began := rt.Now()
		used := perfBurn(300*time.Millisecond, perfCaller)
		time.Sleep(100 * time.Millisecond)
		e.flush()

		wantAbout(t, "time in the leaf, with its callers", out.timeIn("perfLeaf<perfCaller<perfBurn<"), used)
		if slept := out.timeIn("Sleep<"); slept > 10*time.Millisecond {
			miss(t, "sleeping was charged %v", slept)
		}
		out.mu.Lock()
		defer out.mu.Unlock()
		if last := out.samples[len(out.samples)-1].at; last < began || last > rt.Now() {
			t.Errorf("a sample's time, %d, is not after %d and before now", last, began)
		}
	})
}

func TestPerfKeepsCallersInProloguesAndEpilogues(t *testing.T) {
	measure(t, func(t *testing.T) {
		e, out := startTestPerf(t, 4000, nil)
		perfBurn(200*time.Millisecond, perfChatter)
		e.flush()
		all, right := out.timeIn("perfFramed<"), out.timeIn("perfFramed<perfChatter<perfBurn<")
		if all == 0 {
			t.Fatal("no sample is in the small function")
		} else if right < all*98/100 {
			miss(t, "of %v in a small function, %v had the right callers", all, right)
		}
		if all, right := out.timeIn("perfLeaf<"), out.timeIn("perfLeaf<perfFramed<"); right < all*98/100 {
			miss(t, "of %v in a frameless leaf, %v had the right caller", all, right)
		}
	})
}

// Which functions have a padded return differs from build to build, so this finds one.
func TestPerfKeepsCallersAtAPaddedReturn(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("only amd64 pads returns")
	}
	start := reflect.ValueOf(runtime.GC).Pointer()
	at := bytes.Index(code(start, 256<<10), []byte{opPopBP, opNop, opReturn})
	if at < 0 {
		t.Fatal("the runtime has no padded return")
	}
	for i, want := range []int{8, 0, 0} {
		if got := describeCode(start + uintptr(at+i)); got.returnAt != want || got.hasFrame != (i == 0) {
			t.Errorf("at instruction %d of POP, NOP, RET it finds %+v, want the caller at %d", i, got, want)
		}
	}
}

// golang/go#43669: a deep stack is marked as cut.
func TestPerfMarksDeepStacks(t *testing.T) {
	measure(t, func(t *testing.T) {
		e, out := startTestPerf(t, 1000, nil)
		used := perfBurn(100*time.Millisecond, func() { perfDeep(300) })
		e.flush()
		wantAbout(t, "cut stacks", out.timeIn("perfDeep<[truncated]<"), used)
	})
}

func TestPerfChangesRate(t *testing.T) {
	measure(t, func(t *testing.T) {
		e, out := startTestPerf(t, 200, nil)
		used := perfBurn(200*time.Millisecond, perfCaller)
		e.setRate(2000)
		used += perfBurn(200*time.Millisecond, perfCaller)
		e.flush()
		wantAbout(t, "time over both rates", out.timeIn("perfBurn<"), used)
		out.mu.Lock()
		defer out.mu.Unlock()
		if n := len(out.samples); n < 300 {
			miss(t, "%d samples, want about 440", n)
		}
	})
}

func perfFollows(e *perfEngine, tid int) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.listed = rt.Now() // puts off the routine listing, so that only the rings tell of threads
	return e.threads[tid] != nil
}

func perfEventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(10 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Errorf("never happened: %s", what)
			return
		}
	}
}

func TestPerfFollowsThreadsFromBirthToEnd(t *testing.T) {
	measure(t, func(t *testing.T) {
		e, out := startTestPerf(t, 1000, nil)
		var old map[int]*perfThread
		perfEventually(t, "all threads are known", func() bool {
			e.mu.Lock()
			defer e.mu.Unlock()
			old = maps.Clone(e.threads)
			return !e.births
		})

		// Each goroutine keeps a thread, and ends it, until one gets a new one. An old one
		// may be the main thread, which never ends.
		var holders sync.WaitGroup
		tids, leave := make(chan int), make(chan bool)
		var newest int
		var used time.Duration
		for newest == 0 || old[newest] != nil {
			holders.Go(func() {
				runtime.LockOSThread()
				tid := unix.Gettid()
				perfEventually(t, "a thread is followed", func() bool { return perfFollows(e, tid) })
				tids <- tid
				<-leave
				if old[tid] == nil {
					used = perfBurn(100*time.Millisecond, perfCaller)
				}
			})
			newest = <-tids
		}
		close(leave)
		holders.Wait()
		perfEventually(t, "an ended thread is dropped", func() bool { return !perfFollows(e, newest) })
		wantAbout(t, "time on the new thread", out.timeIn("perfBurn<"), used)
	})
}

func TestPerfFindsThreadsThatNoRingAnnounced(t *testing.T) {
	e, _ := startTestPerf(t, 100, nil)
	e.mu.Lock() // the timer cannot list meanwhile
	for _, thread := range e.threads {
		e.drop(thread)
	}
	err := e.follow(unix.Gettid(), false)
	e.mu.Unlock()
	if err != nil {
		t.Fatal(err)
	}
	perfEventually(t, "following one thread leads to the others", func() bool {
		perfFollows(e, 0)
		e.mu.Lock()
		defer e.mu.Unlock()
		return len(e.threads) > 1
	})
}

func TestPerfCountsWhatAFullRingLoses(t *testing.T) {
	measure(t, func(t *testing.T) {
		e, out := startTestPerf(t, 4000, func(c *perfConfig) { c.maxRing = perfMinRing })
		e.mu.Lock() // nothing is drained
		used := perfBurn(400*time.Millisecond, perfCaller)
		e.mu.Unlock()
		e.flush()
		perfBurn(5*time.Millisecond, perfCaller) // the kernel's own word of the loss must not count again
		e.flush()

		kept := out.timeIn("perfBurn<")
		out.mu.Lock()
		defer out.mu.Unlock()
		if out.lost == 0 && os.Getpagesize() > perfMinRing {
			t.Skipf("pages here are so large that the ring kept %v", kept)
		}
		wantAbout(t, "kept and lost", kept+time.Duration(out.lost)*perfPeriod(4000), used)
	})
}

func TestPerfSaysWhichThreadsItLeavesOut(t *testing.T) {
	_, out := startTestPerf(t, 100, func(c *perfConfig) { c.maxThreads = 1 })
	out.mu.Lock()
	defer out.mu.Unlock()
	if !strings.Contains(out.said, "threads are not sampled") || !strings.Contains(out.said, "RLIMIT_NOFILE") {
		t.Errorf("caveat = %q", out.said)
	}
}

func TestPerfUnprivileged(t *testing.T) {
	if os.Geteuid() == 0 {
		const nobody = 65534
		cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^TestPerfUnprivileged$", "-test.v")
		cmd.Dir = "/"
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		output, err := cmd.CombinedOutput()
		if _, ran := errors.AsType[*exec.ExitError](err); ran {
			t.Fatalf("as nobody: %v\n%s", err, output)
		} else if err != nil || strings.Contains(string(output), "--- SKIP") {
			skipWithoutPerf(t, fmt.Sprintf("as nobody: %v\n%s", err, output))
		}
		return
	}
	measure(t, sampleUserOnly)
}

func sampleUserOnly(t *testing.T) {
	e, out := startTestPerf(t, 1000, func(c *perfConfig) { c.userOnly = true })
	zero, err := os.Open("/dev/zero")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = zero.Close() }()
	buf := make([]byte, 1<<20)
	inUser := perfBurn(200*time.Millisecond, perfCaller)
	inKernel := perfBurn(300*time.Millisecond, func() { _, _ = unix.Pread(int(zero.Fd()), buf[:len(buf):len(buf)], 0) })
	e.flush()
	wantAbout(t, "the program's time", out.timeIn("perfLeaf<perfCaller<"), inUser)
	wantAbout(t, "all time", out.timeIn(""), inUser+inKernel)
	out.mu.Lock()
	said := out.said
	out.mu.Unlock()
	if out.timeIn(kernelFrame) == 0 || !strings.Contains(said, "CAP_PERFMON") {
		t.Errorf("no time in %s, or no remedy in %q", kernelFrame, said)
	}
}

func TestPerfErrorsNameTheRemedy(t *testing.T) {
	for _, c := range []struct {
		errno    unix.Errno
		paranoid int
		want     string
	}{
		{unix.EACCES, 3, "perf_event_paranoid is 3"},
		{unix.EPERM, 2, "seccomp"},
		{unix.EMFILE, 2, "RLIMIT_NOFILE"},
		{unix.ENOSYS, 2, "has no perf events"},
		{unix.ENODEV, 2, "has no perf events"},
	} {
		if err := explainPerfError(c.errno, c.paranoid); !errors.Is(err, c.errno) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v gives %q, want %q in it", c.errno, err, c.want)
		}
	}
}

func TestPerfCallerInLinkRegister(t *testing.T) {
	inside := func(fn any) uintptr { return reflect.ValueOf(fn).Pointer() + 4 }
	leaf, caller, root := inside(perfLeaf), inside(perfCaller), inside(perfBurn)
	for name, c := range map[string]struct {
		sample perfSample
		want   uintptr
	}{
		"no frame":             {perfSample{chain: []uintptr{leaf, root}, link: caller}, caller},
		"frame, before a call": {perfSample{chain: []uintptr{leaf, caller, root}, link: caller}, 0},
		"frame, after a call":  {perfSample{chain: []uintptr{leaf, caller, root}, link: leaf + 4}, 0},
	} {
		if got := callerInLink(&c.sample); got != c.want {
			t.Errorf("%s: got %#x, want %#x", name, got, c.want)
		}
	}
}

func TestPerfRingWraps(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var head, tail uint64
	ring := perfRing{head: &head, tail: &tail, data: make([]byte, 256)}
	for range 2000 {
		var want, got [][]byte
		for range random.IntN(5) {
			body := make([]byte, 8*random.IntN(8))
			for i := range body {
				body[i] = byte(random.Uint32())
			}
			want = append(want, body)
			record := binary.NativeEndian.AppendUint16([]byte{9, 0, 0, 0, 0, 0}, uint16(8+len(body)))
			for _, b := range append(record, body...) {
				ring.data[head%256] = b
				head++
			}
		}
		ring.drain(func(_ uint32, body []byte) { got = append(got, slices.Clone(body)) })
		if !slices.EqualFunc(got, want, slices.Equal) || tail != head {
			t.Fatalf("at %d: got %x, want %x", head, got, want)
		}
	}
}

func FuzzPerfRing(f *testing.F) {
	f.Add([]byte{9, 0, 0, 0, 0, 0, 48, 0, 24: 1, 32: 0x10, 47: 0}, uint8(0))
	f.Add([]byte{9, 0, 0, 0, 0, 0, 0, 0}, uint8(31))
	f.Fuzz(func(t *testing.T, data []byte, start uint8) {
		tail := 8 * uint64(start)
		head := tail + uint64(len(data))
		ring := perfRing{head: &head, tail: &tail, data: make([]byte, 256)}
		copy(ring.data, data)
		var s perfSample
		var leaves callerFinder
		ring.drain(func(_ uint32, body []byte) {
			forkedProcess(body)
			if s.parse(body) && len(leaves.appendStack(nil, &s)) < len(s.chain) {
				t.Error("frames were lost")
			} else if len(s.chain) > 0 && len(leaves.unwind([]uintptr{reflect.ValueOf(perfFramed).Pointer() + 1}, s.stack)) > pipe.MaxFrames {
				t.Error("the stack is too deep")
			}
		})
		if tail != head {
			t.Error("the ring was not freed")
		}
	})
}
