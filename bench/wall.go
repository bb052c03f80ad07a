//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"
	"time"

	"github.com/felixge/fgprof"
	"github.com/google/pprof/profile"

	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/provider/gowall"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

var (
	_ = register("wall/10k", func() error { return wallOverhead(10_000, 10, time.Second) })
	// A round has to outlast the gap between snapshots.
	_ = register("wall/100k", func() error { return wallOverhead(100_000, 5, 5*time.Second) })
)

// wallOverhead runs an app that keeps every processor busy, beside a pool of idle
// goroutines. Each round is a new session, and so pays for at least one snapshot,
// even where the round is too short to afford it.
func wallOverhead(goroutines, rounds int, length time.Duration) error {
	var pool sync.WaitGroup
	leave := make(chan struct{})
	defer pool.Wait()
	defer close(leave)
	for range goroutines {
		pool.Go(func() { <-leave })
	}
	store := session.NewStore(session.Options{})
	defer store.Close()

	steps := stepsFor(200 * time.Microsecond)
	app := func() float64 {
		return throughput(runtime.GOMAXPROCS(0), scaled(length), func() { burn(steps) })
	}
	var failure error
	var ourRates, costs, peerRates series
	withWall := func() float64 {
		sess, err := store.Start(session.Config{Filters: []pipe.Filter{
			{Name: "go.wall", Arguments: map[string]string{"hz": "99", "engine": "snapshot"}},
		}})
		if err != nil {
			failure = err
			return 0
		}
		defer sess.Delete()
		calls := app()
		status := gowall.ReadStatus().Snapshot
		if status.Goroutines < goroutines {
			failure = errors.Join(failure, fmt.Errorf("go.wall did not see the pool: %+v", status))
		}
		ourRates, costs = append(ourRates, status.AchievedHz), append(costs, status.Cost.Seconds()*1000)
		return calls
	}
	withPeer := func() float64 {
		var data bytes.Buffer
		stop := fgprof.Start(&data, fgprof.FormatPprof) // it asks for 99 Hz
		calls := app()
		failure = errors.Join(failure, stop())
		seen, err := countSamples(&data)
		failure = errors.Join(failure, err)
		peerRates = append(peerRates, float64(seen)/float64(goroutines)/scaled(length).Seconds())
		return calls
	}
	// Without this, one contender's garbage would be collected in the next one's time.
	clean := func(contender func() float64) func() float64 {
		return func() float64 { runtime.GC(); return contender() }
	}
	results := interleave(rounds, clean(app), clean(withWall), clean(withPeer))
	if failure != nil {
		return failure
	}
	report("app throughput with go.wall", ratio(results[1], results[0]), "×", atLeast(0.97))
	report("go.wall's rate, of 99 asked", ourRates[1:].mean(), "Hz", noTarget)
	report("processor time of a snapshot", costs[1:].mean(), "ms", noTarget)
	report("app throughput with fgprof", ratio(results[2], results[0]), "×", noTarget)
	report("fgprof's rate, of 99 asked", peerRates[1:].mean(), "Hz", noTarget)
	return nil
}

func countSamples(data io.Reader) (count int64, err error) {
	p, err := profile.Parse(data)
	if err != nil {
		return 0, err
	}
	for _, s := range p.Sample {
		count += s.Value[0]
	}
	return count, nil
}
