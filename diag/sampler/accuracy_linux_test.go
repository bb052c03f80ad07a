package sampler

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// golang/go#42502: the runtime's own timer cannot go faster than the kernel's tick.
func TestTotalAt1000Hz(t *testing.T) {
	measure(t, func(t *testing.T) {
		setUpSignal(t)
		s := open(t, "hz=1000")
		began := rt.Now()
		used := burn(600 * time.Millisecond)
		s.stop()

		near(t, "the time in burn", s.timeIn(".burn"), used, 0.05)
		if got := s.sum(func(*taken) bool { return true }); got.hz() < 500 {
			miss(t, "the rate is %.0f Hz; the notes are: %s", got.hz(), s.allNotes())
		}
		if misdated := s.sum(func(x *taken) bool { return x.in(".burn") && (x.Start < began || x.Start > rt.Now()) }); misdated.count > 0 {
			t.Errorf("%d samples bear a time outside the work", misdated.count)
		}
		wantText(t, "the notes", s.allNotes(), "signal engine at 1000 Hz", "the default")
	})
}

//go:noinline
func firstHalf(d time.Duration) time.Duration { return burn(d) }

//go:noinline
func secondHalf(d time.Duration) time.Duration { return burn(d) }

// pingcap/tidb#30890: overlapping profiles fought over the profiler.
// dotnet/dotnet-monitor#2370: one session changed another's settings.
func TestSixteenRatesAtOnce(t *testing.T) {
	measure(t, func(t *testing.T) {
		setUpSignal(t)
		rates := []int{50, 64, 77, 100, 101, 150, 200, 250, 333, 400, 500, 640, 750, 900, 999, 1000}
		all := make([]*session, len(rates))
		for i, hz := range rates {
			all[i] = open(t, fmt.Sprint("hz=", hz))
		}
		if s := status(); s.Hz != 1000 || len(s.Engines) != 1 || s.Engines[0].Sessions != 16 {
			t.Errorf("the status is %+v", s)
		}
		var other time.Duration
		var wg sync.WaitGroup
		wg.Go(func() { other = secondHalf(500 * time.Millisecond) })
		used := firstHalf(500 * time.Millisecond)
		wg.Wait()
		for i, s := range slices.Backward(all) {
			s.stop()
			near(t, fmt.Sprint("the total at ", rates[i], " Hz"), s.timeIn(".burn"), used+other, 0.10)
			if got := s.sum(func(*taken) bool { return true }); got.hz() > 1.01*float64(rates[i]) {
				t.Errorf("a session that asked for %d Hz got %.0f", rates[i], got.hz())
			}
			if i > 0 && status().Hz != rates[i-1] {
				t.Errorf("the rate is %d once the fastest left is %d", status().Hz, rates[i-1])
			}
		}
	})
}

func TestLateSessionGetsNothingEarlier(t *testing.T) {
	eachProfilerEngine(t, func(t *testing.T, engine string) {
		early := open(t, engine)
		firstHalf(150 * time.Millisecond)
		late := open(t, engine, "hz=1000")
		secondHalf(150 * time.Millisecond)
		late.stop()
		early.stop()
		if before := late.timeIn("firstHalf"); before > 0 {
			t.Errorf("the late session has %v from before it", before)
		}
		wantSamples(t, late, "secondHalf")
		wantSamples(t, early, "firstHalf", "secondHalf")
	})
}

// dotnet/diagnostics#3554: waiting was shown as CPU time.
func TestSleeperShowsNoTimeAndIsLeftAsleep(t *testing.T) {
	measure(t, func(t *testing.T) {
		setUpSignal(t)
		const naps = 40
		s := open(t, "hz=1000")
		interrupted := make(chan int)
		go func() { interrupted <- sleeper(naps) }()
		burn(200 * time.Millisecond)
		count := <-interrupted
		s.stop()
		if got := s.timeIn(".sleeper"); got > 10*time.Millisecond {
			miss(t, "400 ms of sleep shows as %v of CPU time", got)
		}
		if count > naps/8 {
			miss(t, "%d of %d sleeps were interrupted", count, naps)
		}
	})
}

//go:noinline
func sleeper(naps int) (interrupted int) {
	for range naps {
		pause := unix.NsecToTimespec(int64(10 * time.Millisecond))
		if unix.Nanosleep(&pause, nil) != nil {
			interrupted++
		}
	}
	return interrupted
}

func TestShortBurstsBesideSteadyWork(t *testing.T) {
	measure(t, func(t *testing.T) {
		setUpSignal(t)
		s := open(t, "hz=1000")
		var wg sync.WaitGroup
		var steady, bursts time.Duration
		wg.Go(func() { steady = secondHalf(500 * time.Millisecond) })
		for range 400 {
			bursts += firstHalf(500 * time.Microsecond)
			time.Sleep(time.Millisecond)
		}
		wg.Wait()
		s.stop()
		near(t, "the bursts", s.timeIn("firstHalf"), bursts, 0.35)
		near(t, "the steady work", s.timeIn("secondHalf"), steady, 0.15)
	})
}

// Signals that come during one system call merge into a single sample.
func TestLongSystemCalls(t *testing.T) {
	measure(t, func(t *testing.T) {
		setUpSignal(t)
		s := open(t, "hz=1000")
		used := populate(t, 300*time.Millisecond)
		s.stop()
		near(t, "the time in the kernel", s.timeIn(".populate"), used, 0.30)
	})
}

// populate makes system calls of about 5 ms on any machine: several periods, and well under longestCall.
//
//go:noinline
func populate(t *testing.T, d time.Duration) (used time.Duration) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for size := 1 << 20; used < d; {
		began := cpuTime(unix.CLOCK_THREAD_CPUTIME_ID)
		memory, err := unix.Mmap(-1, 0, size, unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_POPULATE)
		if err != nil {
			t.Fatal(err)
		}
		_ = unix.Munmap(memory)
		took := cpuTime(unix.CLOCK_THREAD_CPUTIME_ID) - began
		if used += took; took < 5*time.Millisecond {
			size += size / 2
		} else {
			size -= size / 3
		}
	}
	return used
}

// felixge/fgprof#26: missed ticks made the profile understate time.
func TestStarvedSamplerKeepsTotalsAndTellsItsRate(t *testing.T) {
	measure(t, func(t *testing.T) {
		setUpSignal(t)
		s := open(t, "hz=1000")
		before := status()
		e := running(signalKind).engine.(*signalEngine)
		var thread *thread
		e.stepElsewhere(func() { thread = e.targets.thread })
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		var used time.Duration
		for range 20 {
			e.stepElsewhere(func() { thread.pause() })
			used += burn(18 * time.Millisecond)
			thread.resume()
			used += burn(4 * time.Millisecond)
		}
		after := status()
		s.stop()
		near(t, "the time in burn", s.timeIn(".burn"), used, 0.20)
		if missed := after.MissedTicks - before.MissedTicks; missed < 200 {
			miss(t, "%d ticks count as missed", missed)
		}
		if hz := after.Engines[0].AchievedHz; hz <= 0 || hz > 700 {
			miss(t, "the status gives an achieved rate of %v", hz)
		}
		wantText(t, "the notes", s.allNotes(), "The sampler achieved", "Hz of 1000")
	})
}

func TestTimeWithoutAStackIsStillCounted(t *testing.T) {
	t.Run("a thread that blocks the signal", func(t *testing.T) {
		measure(t, func(t *testing.T) {
			setUpSignal(t)
			s := open(t, "hz=1000")
			used := make(chan time.Duration)
			go onDisposableThread(func() {
				var all unix.Sigset_t
				all.Val[0] = 1 << (unix.SIGPROF - 1)
				_ = unix.PthreadSigmask(unix.SIG_BLOCK, &all, nil)
				used <- burn(300 * time.Millisecond)
			})
			want := <-used
			s.stop()
			near(t, unsampledFrame, s.timeIn(unsampledFrame), want, 0.20)
		})
	})
	t.Run("threads too short-lived to be listed", func(t *testing.T) {
		measure(t, func(t *testing.T) {
			setUpSignal(t)
			s := open(t, "hz=1000")
			var want time.Duration
			for range 200 {
				used := make(chan time.Duration)
				go onDisposableThread(func() { used <- burn(2 * time.Millisecond) })
				want += <-used
			}
			waitFor(t, "the account of their time", func() bool { return s.total() > want*9/10 })
			if total := s.total(); total > 2*want {
				miss(t, "%v of work shows as %v", want, total)
			}
		})
	})
}

func TestThreadThatWakesAmongManyIdle(t *testing.T) {
	measure(t, func(t *testing.T) {
		setUpSignal(t)
		wake, used := make(chan time.Duration), make(chan time.Duration)
		defer close(wake)
		var locked sync.WaitGroup
		for range 300 {
			locked.Add(1)
			go func() {
				runtime.LockOSThread()
				locked.Done()
				for d := range wake {
					used <- burn(d)
				}
			}()
		}
		locked.Wait()
		s := open(t, "hz=1000")
		time.Sleep(500 * time.Millisecond) // they go cold
		wake <- 300 * time.Millisecond
		want := <-used
		s.stop()
		near(t, "the time in burn", s.timeIn(".burn"), want, 0.10)
	})
}

func TestLabels(t *testing.T) {
	eachProfilerEngine(t, func(t *testing.T, engine string) {
		s := open(t, engine)
		pprof.Do(context.Background(), pprof.Labels("tenant", "a\x00<b>", "kind", "report"), func(context.Context) {
			firstHalf(150 * time.Millisecond)
		})
		secondHalf(150 * time.Millisecond)
		s.stop()
		want := []event.Label{{Key: "kind", Value: "report"}, {Key: "tenant", Value: "a\x00<b>"}}
		labelled := s.sum(func(x *taken) bool { return x.in("firstHalf") && slices.Equal(x.Labels, want) })
		wantSamples(t, s, "firstHalf")
		if labelled.weight != s.timeIn("firstHalf") {
			t.Errorf("%v of %v has the labels", labelled.weight, s.timeIn("firstHalf"))
		}
		if stray := s.sum(func(x *taken) bool { return x.in("secondHalf") && len(x.Labels) > 0 }); stray.count > 0 {
			t.Errorf("%d later samples have labels", stray.count)
		}
	})
}

//go:noinline
func descend(depth int, bottom func()) {
	if depth == 0 {
		bottom()
		return
	}
	descend(depth-1, bottom)
}

// golang/go#43669: stacks stopped short without a word.
func TestDeepStacksAreWholeOrMarked(t *testing.T) {
	eachProfilerEngine(t, func(t *testing.T, engine string) {
		s := open(t, engine)
		descend(45, func() { firstHalf(100 * time.Millisecond) })
		descend(200, func() { secondHalf(100 * time.Millisecond) })
		s.stop()
		whole := s.sum(func(x *taken) bool { return x.in("firstHalf") && x.in("tRunner") && !x.in(event.TruncatedFunc) })
		wantSamples(t, s, "firstHalf", "secondHalf")
		if whole.weight != s.timeIn("firstHalf") {
			t.Errorf("%v of %v at 45 calls deep has a whole stack", whole.weight, s.timeIn("firstHalf"))
		}
		marked := s.sum(func(x *taken) bool { return x.in("secondHalf") && x.funcs()[len(x.Stack)-1] == event.TruncatedFunc })
		if marked.weight != s.timeIn("secondHalf") {
			t.Errorf("%v of %v at 200 calls deep is marked as cut", marked.weight, s.timeIn("secondHalf"))
		}
	})
}

func TestOurOwnWorkStaysOut(t *testing.T) {
	eachProfilerEngine(t, func(t *testing.T, engine string) {
		s := open(t, engine, "hz=5000")
		<-spawn("test", func() { firstHalf(100 * time.Millisecond) }, nil)
		secondHalf(100 * time.Millisecond)
		s.stop()
		for _, ours := range []string{"firstHalf", "signalSelf", "tickLoop", "(*signalEngine).poll", "profileWriter"} {
			if got := s.timeIn(ours); got > 0 {
				t.Errorf("the profile has %v in %s", got, ours)
			}
		}
		wantSamples(t, s, "secondHalf")
	})
}

// A reader that is kept from running must cost neither time nor silence.
func TestStalledReader(t *testing.T) {
	measure(t, func(t *testing.T) {
		setUpSignal(t)
		s := open(t, "hz=10000")
		e := running(signalKind).engine.(*signalEngine)
		stalled, resume := make(chan struct{}), make(chan struct{})
		go e.stepElsewhere(func() { close(stalled); <-resume })
		<-stalled
		sent := status().SignalsSent
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		began := cpuTime(unix.CLOCK_THREAD_CPUTIME_ID)
		descend(100, func() { // deep stacks fill the runtime's buffer before the ring of signals
			for status().SignalsSent-sent < rt.SignalRingSize*3/4 {
				burn(20 * time.Millisecond)
			}
		})
		used := cpuTime(unix.CLOCK_THREAD_CPUTIME_ID) - began
		close(resume)
		time.Sleep(2 * flushAnswerLimit)
		s.stop()
		if s.dropped == 0 || status().LostSamples < s.dropped {
			t.Errorf("the session counts %d lost samples, and the status %d", s.dropped, status().LostSamples)
		}
		if total := s.total(); total < used*9/10 || total > 2*used {
			miss(t, "%v of work shows as %v", used, total)
		}
	})
}

func TestSessionsComeAndGoInARestlessProcess(t *testing.T) {
	setUpSignal(t)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	quit := make(chan struct{})
	var wg sync.WaitGroup
	repeat := func(fn func(i int)) {
		wg.Go(func() {
			for i := 0; ; i++ {
				select {
				case <-quit:
					return
				case <-time.After(time.Millisecond):
					fn(i)
				}
			}
		})
	}
	repeat(func(i int) { runtime.GOMAXPROCS(1 + i%5) })
	repeat(func(int) { runtime.GC() })
	repeat(func(int) { go onDisposableThread(func() { burn(100 * time.Microsecond) }) })
	repeat(func(int) {
		child, err := os.StartProcess("/bin/sh", []string{"sh", "-c", ":"}, &os.ProcAttr{})
		if err != nil {
			t.Error(err)
		} else if state, _ := child.Wait(); !state.Success() {
			t.Errorf("a child process ended with %v", state)
		}
	})
	var total time.Duration
	for i := range 20 {
		s := open(t, fmt.Sprint("hz=", 500+500*i))
		burn(10 * time.Millisecond)
		s.stop()
		total += s.timeIn(".burn")
	}
	close(quit)
	wg.Wait()
	if total == 0 {
		t.Error("nothing was sampled")
	}
}
