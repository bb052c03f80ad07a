package main

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/provider/goheap"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

var _ = register("alloc/sites", allocSites)

// allocateAt allocates at a stack of its own for each value of path.
//
//go:noinline
func allocateAt(path, depth int) *[64]byte {
	switch {
	case depth == 0:
		return new([64]byte)
	case path&1 == 0:
		return allocateAt(path/2, depth-1)
	}
	return allocateAt((path-1)/2, depth-1)
}

// allocSites measures the hard case, in which every site has live memory to report.
func allocSites() error {
	const sites = 10_000
	rate := runtime.MemProfileRate
	runtime.MemProfileRate = 1
	kept := make([]*[64]byte, sites)
	for i := range kept {
		kept[i] = allocateAt(i, 24)
	}
	runtime.MemProfileRate = rate
	runtime.GC()
	runtime.GC()

	store := session.NewStore(session.Options{})
	defer store.Close()
	sess, err := store.Start(session.Config{Filters: []pipe.Filter{{Name: goheap.Name}}})
	if err != nil {
		return err
	}
	time.Sleep(500 * time.Millisecond) // so that each round has one full report
	var costs series
	for range 3 {
		before, start := processCPU(), time.Now()
		time.Sleep(scaled(10 * time.Second))
		costs = append(costs, 100*float64(processCPU()-before)/float64(time.Since(start)))
	}
	sess.Stop("done")
	seen, lost := map[int64]bool{}, uint64(0)
	_, err = event.Scan(context.Background(), sess.Source(), event.ReadOptions{}, func(r *event.Record) {
		seen[r.IntField("site", event.KindUint64)] = true
		if count, cause := r.Lost(); cause == event.CauseDropped {
			lost += count
		}
	})
	if runtime.KeepAlive(kept); err != nil {
		return err
	} else if len(seen) < sites {
		return fmt.Errorf("only %d of %d sites were reported", len(seen), sites)
	}
	report("go.heap at 10,000 live sites", costs.mean(), "% of a core", atMost(0.5))
	report("samples dropped", exactly(float64(lost)), "", atMost(0))
	return nil
}
