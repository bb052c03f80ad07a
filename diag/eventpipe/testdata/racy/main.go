// Racy has one data race, between goroutines that also write events.
package main

import (
	"runtime"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

type order struct {
	ID    int64
	SKU   string
	Total float64
}

var (
	placed = eventpipe.NewEvent[order](eventpipe.NewProvider("Shop"), "Placed", eventpipe.Options{})
	shared int
)

//go:noinline
func unguarded() { shared++ }

func main() {
	runtime.GOMAXPROCS(1) // so that both write to one shard
	store := session.NewStore(session.Options{})
	defer store.Close()
	if _, err := store.Start(session.Config{Filters: []pipe.Filter{{Name: "Shop"}}}); err != nil {
		panic(err)
	}
	write := func() {
		for range 2000 {
			placed.Write(order{1, "hat", 2})
		}
	}
	var wg sync.WaitGroup
	wg.Go(func() {
		unguarded()
		write()
	})
	wg.Go(func() {
		time.Sleep(100 * time.Millisecond)
		write()
		unguarded()
	})
	wg.Wait()
}
