//go:build linux

package main

import (
	"context"
	"errors"
	"io"
	"math"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"time"

	_ "github.com/diagpipe/diagpipe/diag/sampler" // declares go.cpu
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/recording"
)

var (
	_ = register("perf/accuracy", perfAccuracy)
	_ = register("perf/overhead", perfOverhead)
	_ = register("perf/idle-threads", perfIdleThreads)
)

// underPerf runs fn while the perf engine samples at 1 kHz, and then gives each
// sample to seen, if that is set.
func underPerf(fn func(), seen func(*event.Record)) error {
	store := recording.NewStore(recording.Options{})
	defer store.Close()
	session, err := store.Start(recording.Config{Filters: []pipe.Filter{
		{Name: event.CPUProvider, Arguments: map[string]string{"hz": "1000", "engine": "perf"}},
	}})
	if err != nil {
		return err
	}
	fn()
	session.Stop("done")
	cursor := session.Read(context.Background(), recording.ReadOptions{})
	defer cursor.Close()
	for seen != nil {
		record, err := cursor.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if record.Schema.IsSample() {
			seen(record)
		}
	}
	return nil
}

// These differ only in the frameless leaf's caller, which the engine has to restore.

//go:noinline
func perfShare50(unit int) { burn(50 * unit) }

//go:noinline
func perfShare30(unit int) { burn(30 * unit) }

//go:noinline
func perfShare15(unit int) { burn(15 * unit) }

//go:noinline
func perfShare5(unit int) { burn(5 * unit) }

// perfAccuracy samples as the engine mostly will: while the host holds the profiler.
func perfAccuracy() error {
	if err := pprof.StartCPUProfile(io.Discard); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	truth := map[string]float64{"perfShare50": 50, "perfShare30": 30, "perfShare15": 15, "perfShare5": 5}
	unit := stepsFor(10 * time.Microsecond) // a cycle as long as the period is the hard case

	var used, total, inShares time.Duration
	shares := map[string]time.Duration{}
	err := underPerf(func() {
		before := processCPU()
		throughput(runtime.GOMAXPROCS(0), scaled(5*time.Second), func() {
			perfShare50(unit)
			perfShare30(unit)
			perfShare15(unit)
			perfShare5(unit)
		})
		used = processCPU() - before
	}, func(r *event.Record) {
		total += r.Weight()
		if r.Stack == nil {
			return
		}
		if i := slices.IndexFunc(r.Stack.Frames, func(f event.Frame) bool { return strings.HasPrefix(f.Func, "main.perfShare") }); i >= 0 {
			shares[strings.TrimPrefix(r.Stack.Frames[i].Func, "main.")] += r.Weight()
			inShares += r.Weight()
		}
	})
	if err != nil {
		return err
	}
	worst := 0.0
	for name, want := range truth {
		worst = max(worst, math.Abs(100*float64(shares[name])/float64(inShares)-want))
	}
	report("total's distance from getrusage", exactly(100*math.Abs(float64(total)/float64(used)-1)), "%", atMost(5))
	report("worst share of a 50/30/15/5 workload is off by", exactly(worst), "points", atMost(2))
	return nil
}

func perfOverhead() error {
	steps := stepsFor(200 * time.Microsecond)
	app := func() float64 {
		return throughput(runtime.GOMAXPROCS(0), scaled(500*time.Millisecond), func() { burn(steps) })
	}
	var failure error
	results := interleave(15, app, func() (calls float64) {
		failure = errors.Join(failure, underPerf(func() { calls = app() }, nil))
		return calls
	})
	if failure == nil {
		report("app throughput at 1 kHz", ratio(results[1], results[0]), "×", atLeast(0.95))
	}
	return failure
}

func perfIdleThreads() error {
	const threads = 500
	var locked, all sync.WaitGroup
	leave := make(chan struct{})
	defer all.Wait()
	defer close(leave)
	locked.Add(threads)
	for range threads {
		all.Go(func() {
			runtime.LockOSThread()
			locked.Done()
			<-leave
		})
	}
	locked.Wait()
	return underPerf(func() {
		before, start := processCPU(), time.Now()
		time.Sleep(scaled(3 * time.Second))
		report("cost beside 500 idle threads", exactly(100*float64(processCPU()-before)/float64(time.Since(start))), "% of a core", atMost(5))
	}, nil)
}
