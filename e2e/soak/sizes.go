//go:build linux && cgo

package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/diag"
)

// longPause is more than a crowded machine stretches a short pause to, and far less
// than anything that visits each goroutine of the big host takes.
const longPause = 200 * time.Millisecond

// bigHost has many deep goroutines.
func bigHost(length time.Duration, box diag.Option) error {
	var parked sync.WaitGroup
	for range 20_000 {
		parked.Add(1)
		go park(50, &parked)
	}
	parked.Wait()
	return watchHost(length, heldBytes, memoryLimit*6/5, box, diag.WithMemoryLimit(memoryLimit))
}

// exactCollections is the GODEBUG that heldBytes needs. A concurrent collection counts as
// live all that is allocated while it scans the stacks, which is tens of megabytes here.
const exactCollections = "gcstoptheworld=1"

// heldBytes is the resident memory less the heap's garbage and free pages. A host with
// large stacks lets those grow to the size of its stacks, whoever allocates.
func heldBytes() (int64, error) {
	runtime.GC()
	heap := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/memory/classes/heap/unused:bytes"}, {Name: "/memory/classes/heap/free:bytes"},
	}
	metrics.Read(heap)
	resident, err := residentBytes()
	return resident + int64(heap[0].Value.Uint64()-heap[1].Value.Uint64()-heap[2].Value.Uint64()-heap[3].Value.Uint64()), err
}

//go:noinline
func park(depth int, parked *sync.WaitGroup) {
	if depth > 0 {
		park(depth-1, parked)
		return
	}
	parked.Done()
	select {}
}

// smallHost has the memory of a small container, and goroutines that switch as fast as they can.
func smallHost(length time.Duration, box diag.Option) error {
	debug.SetMemoryLimit(64 << 20)
	ball := make(chan int)
	go func() {
		for range ball {
		}
	}()
	go func() {
		for {
			ball <- 1
		}
	}()
	return watchHost(length, residentBytes, 20e6, box)
}

// watchHost looks at a host as people do in an incident. It fails on a long pause, and
// if its memory, by some measure, grows by more than room.
func watchHost(length time.Duration, measure func() (int64, error), room int64, options ...diag.Option) error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /work", serveWork)
	mux.HandleFunc("GET /stuck", func(http.ResponseWriter, *http.Request) { select {} })
	d := diag.Mount(mux, append(options, letIn, diag.WithTrigger(diag.Trigger{When: "@request duration > 1h"}))...)
	server := httptest.NewServer(diag.Middleware(mux))
	c := client{server.Client(), server.URL}
	go c.call("GET", "/stuck", nil) //nolint:errcheck // it never ends

	debug.FreeOSMemory()
	before, err := measure()
	if err != nil {
		return err
	}
	session, err := c.start("duration=forever&providers=go.runtime,go.cpu,go.sched,go.heap,go.goroutines,@request,@call,@log")
	if err != nil {
		return err
	}
	inTurn := func(paths ...string) func(int) error {
		return func(turn int) error {
			return unless(c.call("GET", paths[turn%len(paths)], nil), http.StatusTooManyRequests)
		}
	}
	var most int64
	err = repeat(map[string]chore{
		"requests":              {5 * time.Millisecond, inTurn("/work")},
		"the dashboard's polls": {300 * time.Millisecond, inTurn(session+"/requests", session+"/diagnose?last=10s", prefix+"/sessions", prefix+"/info")},
		"questions": {100 * time.Millisecond, inTurn(prefix+"/explain?seconds=1", prefix+"/goroutines?seconds=1",
			prefix+"/sample?mode=wall&seconds=1", prefix+"/diagnose?seconds=1", prefix+"/heap")},
		"checks of memory": {500 * time.Millisecond, func(int) error {
			now, err := measure()
			if most = max(most, now-before); most > room {
				err = fmt.Errorf("it grew by %d MiB, with room for %d", most>>20, room>>20)
			}
			return err
		}},
	}, length)

	pause := longestPause()
	fmt.Printf("memory grew by %d MiB at most; the longest pause was %v\n", most>>20, pause)
	if pause > longPause {
		err = errors.Join(err, fmt.Errorf("the world was stopped for %v", pause))
	}
	return errors.Join(err, watched("Close", d.Close))
}

// longestPause returns the longest time that anything but the collector kept the world stopped.
func longestPause() (longest time.Duration) {
	sample := []metrics.Sample{{Name: "/sched/pauses/total/other:seconds"}}
	metrics.Read(sample)
	pauses := sample[0].Value.Float64Histogram()
	for i, count := range pauses.Counts {
		if count > 0 {
			longest = time.Duration(pauses.Buckets[i] * 1e9)
		}
	}
	return longest
}

// residentBytes leaves out the pages of the program's file, which the kernel can take back.
func residentBytes() (int64, error) {
	var size, resident, fileBacked int64
	text, err := os.ReadFile("/proc/self/statm")
	if err == nil {
		_, err = fmt.Sscan(string(text), &size, &resident, &fileBacked)
	}
	return (resident - fileBacked) * int64(os.Getpagesize()), err
}
