package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime/metrics"
	"sync"

	"github.com/diagpipe/diagpipe/diag"
)

var _ = register("pprof/pauses", pprofPauses)

// pprofPauses finds the longest stop of the world that a profile causes on a large host.
func pprofPauses() error {
	const goroutines = 200_000
	var parked sync.WaitGroup
	leave := make(chan struct{})
	defer parked.Wait()
	defer close(leave)
	for range goroutines {
		parked.Go(func() { <-leave })
	}
	mux := http.NewServeMux()
	d := diag.Mount(mux, letIn)
	defer func() { _ = d.Close() }()
	host := httptest.NewServer(mux)
	defer host.Close()

	pauses := func() *metrics.Float64Histogram {
		sample := []metrics.Sample{{Name: "/sched/pauses/total/other:seconds"}}
		metrics.Read(sample)
		return sample[0].Value.Float64Histogram()
	}
	for _, path := range []string{"", "heap", "heap?debug=1", "goroutine", "goroutine?debug=1", "block?seconds=0.1", "profile?seconds=0.1", "trace?seconds=0.1"} {
		before := pauses()
		response, err := http.Get(host.URL + "/debug/diag/pprof/" + path)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, response.Body)
		if _ = response.Body.Close(); err != nil || response.StatusCode != http.StatusOK {
			return errors.Join(fmt.Errorf("/pprof/%s: %s", path, response.Status), err)
		}
		after, longest := pauses(), 0.0
		for i, count := range after.Counts {
			if count > before.Counts[i] {
				longest = after.Buckets[i+1]
			}
		}
		report("longest pause of /pprof/"+path, exactly(1000*longest), "ms", atMost(10))
	}
	return nil
}
