//go:build linux

package main

import (
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

var _ = register("flow/many-ps", trickleOnManyPs)

// trickleOnManyPs measures loss where a session has more lanes than chunks.
func trickleOnManyPs() error {
	for _, c := range []struct {
		procs, sessions int
		limit           int64
	}{{256, 20, 256 << 20}, {256, 1, 64 << 20 / 10}, {256, 20, 16 << 20}, {2560, 20, 256 << 20}} {
		runtime.GOMAXPROCS(c.procs)
		store := session.NewStore(session.Options{MemoryLimit: c.limit})
		for range c.sessions {
			if _, err := store.Start(session.Config{Filters: []pipe.Filter{{Name: "Bench"}}}); err != nil {
				return err
			}
		}
		trickle(256, scaled(4*time.Second))
		var offered, dropped uint64
		for _, s := range store.List() {
			status := s.Status()
			offered, dropped = offered+status.Offered, dropped+status.Dropped
		}
		what := fmt.Sprintf("%d Ps, %d sessions, limit %d MiB: dropped", c.procs, c.sessions, c.limit>>20)
		report(what, exactly(100*float64(dropped)/float64(offered)), "%", atMost(0))
		report("  events a session", exactly(float64(offered)/float64(c.sessions)), "", noTarget)
		report("  memory", exactly(float64(store.Memory().Used)/(1<<20)), "MiB", noTarget)
		store.Close()
	}
	return nil
}

// trickle writes ten events a second from each of so many goroutines. They stay busy
// in between, since that is what keeps each on a P of its own.
func trickle(writers int, d time.Duration) {
	end := time.Now().Add(d)
	var all sync.WaitGroup
	for range writers {
		all.Go(func() {
			write := writeOrders(orderEvent, usualSKU)
			for next := time.Now(); next.Before(end); next = next.Add(100 * time.Millisecond) {
				write(1)
				for time.Now().Before(next) {
					burn(1000)
				}
			}
		})
	}
	all.Wait()
}
