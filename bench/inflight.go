//go:build linux

package main

import (
	"context"
	"math"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/provider/gosched"
)

var _ = register("middleware/in-flight", inFlightCrowd)

// inFlightCrowd lists a crowd of stuck requests, and finds their stacks.
func inFlightCrowd() error {
	const crowd = 20_000
	defer activity.Watch(activity.Requests)()
	ctx, leave := context.WithCancel(context.Background())
	defer leave()
	var entered sync.WaitGroup
	mux := http.NewServeMux()
	mux.HandleFunc("GET /orders/{id}", func(http.ResponseWriter, *http.Request) {
		entered.Done()
		<-ctx.Done()
	})
	handler := diag.Middleware(mux)
	entered.Add(crowd)
	for range crowd {
		go handler.ServeHTTP(nullResponse{}, httptest.NewRequest(http.MethodGet, "/orders/7", nil))
	}
	entered.Wait()
	runtime.GC()

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start := processCPU()
	listed := gosched.InFlight(0, math.MaxInt)
	stacks, err := activity.StacksOf(memory.NewAccount(nil, 25<<20))
	cpu := processCPU() - start
	runtime.ReadMemStats(&after)
	if err != nil {
		return err
	}
	report("20,000 requests in flight, listed with their stacks: CPU", exactly(cpu.Seconds()), "s", atMost(0.3))
	report("  allocated", exactly(float64(after.TotalAlloc-before.TotalAlloc)/1e6), "MB", atMost(25))
	report("  found", exactly(float64(min(len(listed), len(stacks)))), "", atLeast(crowd))
	return nil
}
