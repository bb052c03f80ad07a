//go:build linux

package main

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/pprof/profile"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/diag/sampler"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

var (
	_ = register("cpu/ticks", cpuTicks)
	_ = register("cpu/accuracy", cpuAccuracy)
	_ = register("cpu/throughput", func() error { return cpuThroughput(5, atLeast(0.99), atLeast(0.96)) })
	_ = register("cpu/throughput-10x", func() error { return cpuThroughput(50, noTarget, noTarget) })
	_ = register("cpu/idle-threads", func() error { return cpuIdleThreads(500, atMost(5)) })
	_ = register("cpu/idle-threads-10x", func() error { return cpuIdleThreads(5000, noTarget) })
)

func startCPUSession(store *session.Store, hz int, engine string) (*session.Session, error) {
	arguments := map[string]string{"hz": fmt.Sprint(hz), "engine": engine}
	return store.Start(session.Config{Filters: []pipe.Filter{{Name: "go.cpu", Arguments: arguments}}})
}

// keepBusy calls op from so many goroutines until stop is called.
func keepBusy(workers int, op func()) (stop func()) {
	var quit atomic.Bool
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() {
			for !quit.Load() {
				op()
			}
		})
	}
	return func() {
		quit.Store(true)
		wg.Wait()
	}
}

// cpuTicks counts the ticks missed at 1 kHz beside 64 busy goroutines, and times
// the starts and stops of sessions there.
func cpuTicks() error {
	store := session.NewStore(session.Options{})
	defer store.Close()
	steps := stepsFor(100 * time.Microsecond)
	defer keepBusy(64, func() { burn(steps) })()

	sess, err := startCPUSession(store, 1000, "signal")
	if err != nil {
		return err
	}
	before, began := sampler.Status(pipe.Key{}), time.Now()
	ticker, received := time.NewTicker(time.Millisecond), 0
	for ; time.Since(began) < scaled(10*time.Second); received++ {
		<-ticker.C
	}
	ticker.Stop()
	after, due := sampler.Status(pipe.Key{}), float64(time.Since(began))/float64(time.Millisecond)
	sess.Delete()
	// By the clock, not by the thread's own count of what it missed.
	missed := max(0, 1-float64(after.Ticks-before.Ticks)/due)
	report("ticks missed at 1 kHz, policy "+after.Policy, exactly(100*missed), "%", atMost(1))
	report("time.Ticker meanwhile", exactly(100*(1-float64(received)/due)), "%", noTarget)

	var starts, stops series
	for range max(5, int(50**scaleFlag)) {
		began := time.Now()
		if sess, err = startCPUSession(store, 1000, "signal"); err != nil {
			return err
		}
		starts = append(starts, time.Since(began).Seconds()*1000)
		time.Sleep(40 * time.Millisecond)
		began = time.Now()
		sess.Stop("measured")
		stops = append(stops, time.Since(began).Seconds()*1000)
		sess.Delete()
	}
	report("starting the first go.cpu session, median", exactly(starts.quantile(0.5)), "ms", noTarget)
	report("starting it, p90", exactly(starts.quantile(0.9)), "ms", noTarget)
	report("stopping the last, median", exactly(stops.quantile(0.5)), "ms", noTarget)
	report("stopping it, p90", exactly(stops.quantile(0.9)), "ms", noTarget)
	return nil
}

//go:noinline
func share50(unit int) { burn(50 * unit) }

//go:noinline
func share30(unit int) { burn(30 * unit) }

//go:noinline
func share15(unit int) { burn(15 * unit) }

//go:noinline
func share5(unit int) { burn(5 * unit) }

// cpuAccuracy asks /sample about a known workload. A round of it takes 1 ms, the
// sampler's own period, which is the hardest case.
func cpuAccuracy() error {
	mux := http.NewServeMux()
	d := diag.Mount(mux, letIn)
	defer func() { _ = d.Close() }()
	server := httptest.NewServer(mux)
	defer server.Close()
	unit := stepsFor(10 * time.Microsecond)
	defer keepBusy(runtime.GOMAXPROCS(0), func() { share50(unit); share30(unit); share15(unit); share5(unit) })()

	before := processCPU()
	response, err := http.Get(fmt.Sprintf("%s/debug/diag/sample?hz=1000&duration=%v", server.URL, scaled(5*time.Second)))
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	p, err := profile.Parse(response.Body)
	if err != nil {
		return fmt.Errorf("/sample answered %s: %w", response.Status, err)
	}
	used := processCPU() - before

	byFunc := map[string]float64{}
	var total float64
	for _, s := range p.Sample {
		weight := float64(s.Value[len(s.Value)-1])
		total += weight
		for _, location := range s.Location {
			for _, line := range location.Line {
				byFunc[line.Function.Name] += weight
			}
		}
	}
	withStacks := total - byFunc["[unsampled]"]
	report("/sample?hz=1000: time with a stack, off from getrusage by", exactly(100*math.Abs(withStacks/float64(used)-1)), "%", atMost(5))
	report("[unsampled]", exactly(100*byFunc["[unsampled]"]/total), "%", noTarget)
	var worst float64
	for _, share := range []float64{50, 30, 15, 5} {
		worst = max(worst, math.Abs(100*byFunc[fmt.Sprint("main.share", share)]/total-share))
	}
	report("50/30/15/5 workload: the share furthest off", exactly(worst), "points", atMost(2))
	return nil
}

//go:noinline
func burnAtDepth(depth, steps int) {
	if depth > 1 {
		burnAtDepth(depth-1, steps)
		return
	}
	burn(steps)
}

// cpuThroughput keeps every core busy at so many calls deep, so that all that
// sampling and collecting cost is taken from the work.
func cpuThroughput(depth int, at100, at1000 target) error {
	store := session.NewStore(session.Options{})
	defer store.Close()
	steps := stepsFor(50 * time.Microsecond)
	alone := func() float64 {
		return throughput(runtime.GOMAXPROCS(0), 250*time.Millisecond, func() { burnAtDepth(depth, steps) })
	}
	var failure error
	sampled := func(hz int, engine string) func() float64 {
		return func() float64 {
			sess, err := startCPUSession(store, hz, engine)
			if err != nil {
				failure = err
				return math.NaN()
			}
			defer sess.Delete()
			runtime.GC() // of what starting left behind, which a longer run would not notice
			rate := alone()
			if sess.Stop("measured"); sess.Status().Offered == 0 || sess.Status().Dropped > 0 {
				failure = fmt.Errorf("the %s engine did not keep its samples: %+v", engine, sess.Status())
			}
			return rate
		}
	}
	stock := func() float64 {
		if err := pprof.StartCPUProfile(io.Discard); err != nil {
			failure = err
		}
		defer pprof.StopCPUProfile()
		runtime.GC()
		return alone()
	}
	unsampled := func() float64 { runtime.GC(); return alone() }
	contenders := []func() float64{unsampled, sampled(100, "signal"), sampled(1000, "signal"), stock}
	if sess, err := startCPUSession(store, 1000, "perf"); err == nil {
		sess.Delete()
		contenders = append(contenders, sampled(1000, "perf"))
	}
	r := interleave(max(3, int(40**scaleFlag)), contenders...)
	if failure != nil {
		return failure
	}
	report(fmt.Sprintf("throughput at 100 Hz, %d calls deep", depth), ratio(r[1], r[0]), "×", at100)
	report("at 1 kHz", ratio(r[2], r[0]), "×", at1000)
	report("runtime/pprof, at its 100 Hz", ratio(r[3], r[0]), "×", noTarget)
	if len(r) > 4 {
		report("the perf engine at 1 kHz", ratio(r[4], r[0]), "×", noTarget)
	}
	return nil
}

// cpuIdleThreads measures the whole process, in which only the sampler has work.
func cpuIdleThreads(threads int, t target) error {
	quit := make(chan struct{})
	defer close(quit)
	var locked sync.WaitGroup
	locked.Add(threads)
	for range threads {
		go func() {
			runtime.LockOSThread()
			locked.Done()
			<-quit
		}()
	}
	locked.Wait()
	store := session.NewStore(session.Options{})
	defer store.Close()
	for _, hz := range []int{100, 1000} {
		before, began := processCPU(), time.Now()
		sess, err := startCPUSession(store, hz, "signal")
		if err != nil {
			return err
		}
		time.Sleep(scaled(5 * time.Second))
		sess.Delete()
		cost := 100 * float64(processCPU()-before) / float64(time.Since(began))
		report(fmt.Sprintf("the signal engine at %d Hz beside %d idle threads", hz, threads), exactly(cost), "% of a core", t)
	}
	return nil
}
