package main

import (
	"bytes"
	"context"
	"runtime"
	"sync"

	"example.com/bookshop/incident"
)

// searches is a cache that nothing evicts from.
var searches = searchCache{results: map[int]*searchResult{}}

type searchCache struct {
	mu      sync.Mutex
	results map[int]*searchResult
}

type searchResult struct{ page []byte }

const (
	pageBytes     = 128 << 10
	maxResults    = 512 << 20 / pageBytes
	maxGoroutines = 20_000
)

func search(context.Context, int) (int, error) {
	result := &searchResult{page: bytes.Repeat([]byte{' '}, pageBytes)}
	if incident.MemoryLeak.Strikes() && searches.add(result) == 1 {
		incident.MemoryLeak.Afterwards(searches.clear)
	}
	return len(result.page), nil
}

// add returns how many results are kept.
func (c *searchCache) add(result *searchResult) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.results) < maxResults {
		c.results[len(c.results)] = result
	}
	return len(c.results)
}

func (c *searchCache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.results)
}

// suggest asks two sources and takes the first answer. Without room in the
// channel, the other source waits for ever to give its own.
func suggest(context.Context, int) (int, error) {
	answers := make(chan int, 2)
	leak := incident.GoroutineLeak.Strikes() && runtime.NumGoroutine() < maxGoroutines
	if leak {
		answers = make(chan int)
	}
	go askSource(1, answers)
	go askSource(2, answers)
	first := <-answers
	if leak {
		incident.GoroutineLeak.Afterwards(func() { <-answers })
	}
	return first, nil
}

func askSource(source int, answers chan<- int) { answers <- source }
