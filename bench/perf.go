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

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

// The engine's cost to a busy app is in cpu/throughput, beside the other engines'.
var (
	_ = register("perf/accuracy", perfAccuracy)
	_ = register("perf/idle-threads", perfIdleThreads)
)

// underPerf runs fn while the perf engine samples at 1 kHz, and then gives each
// sample to seen, if that is set.
func underPerf(fn func(), seen func(*event.Record)) error {
	store := session.NewStore(session.Options{})
	defer store.Close()
	sess, err := startCPUSession(store, 1000, "perf")
	if err != nil {
		return err
	}
	fn()
	sess.Stop("done")
	cursor := sess.Read(context.Background(), event.ReadOptions{})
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

// perfAccuracy samples as the engine mostly will: while the host holds the profiler.
func perfAccuracy() error {
	if err := pprof.StartCPUProfile(io.Discard); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	truth := map[string]float64{"share50": 50, "share30": 30, "share15": 15, "share5": 5}
	unit := stepsFor(10 * time.Microsecond) // a cycle as long as the period is the hard case

	var used, total, inShares time.Duration
	shares := map[string]time.Duration{}
	err := underPerf(func() {
		before := processCPU()
		throughput(runtime.GOMAXPROCS(0), scaled(5*time.Second), func() {
			share50(unit)
			share30(unit)
			share15(unit)
			share5(unit)
		})
		used = processCPU() - before
	}, func(r *event.Record) {
		total += time.Duration(r.Weight())
		if r.Stack == nil {
			return
		}
		if i := slices.IndexFunc(r.Stack.Frames, func(f event.Frame) bool { return strings.HasPrefix(f.Func, "main.share") }); i >= 0 {
			shares[strings.TrimPrefix(r.Stack.Frames[i].Func, "main.")] += time.Duration(r.Weight())
			inShares += time.Duration(r.Weight())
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
		report("cost beside 500 idle threads", exactly(100*float64(processCPU()-before)/float64(time.Since(start))), "% of a core", atMost(2))
	}, nil)
}
