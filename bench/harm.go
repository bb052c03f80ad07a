//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/diag"
)

// These cases measure what looking does to a big or a small host. The case's process is
// the host. It uses only the public API, with the dashboard's session on and its views polling.
var (
	_ = register("harm/pause/2k-deep", func() error { return longestPause(2_000, 100) })
	_ = register("harm/pause/20k-deep", func() error { return longestPause(20_000, 100) })
	_ = register("harm/pause/20k-shallow", func() error { return longestPause(20_000, 0) })
	_ = register("harm/pause/200k-shallow", func() error { return longestPause(200_000, 0) })
	_ = register("harm/container/64MiB", func() error { return smallContainer(64<<20, atMost(20)) })
	_ = register("harm/container/640MiB", func() error { return smallContainer(640<<20, atMost(80)) })
	_ = register("harm/crowd/20k", func() error { return crowdedHost(20_000) })
	_ = register("harm/crowd/200k", func() error { return crowdedHost(200_000) })
)

// letIn lets a case ask its own process.
var letIn = diag.WithAuthorizer(func(*http.Request) error { return nil })

// watchedHost is a service with one stuck request, and a slow one always under way.
type watchedHost struct {
	url  string
	ctx  context.Context
	work sync.WaitGroup
	// mayBeRefused makes an answer that there is no room no failure.
	mayBeRefused bool

	mu      sync.Mutex
	failure error
	refused bool
}

// onWatchedHost starts the host and its parked goroutines, and measures it. It returns how
// far the resident memory rose, in MB, from just before the dashboard was opened.
func onWatchedHost(goroutines, depth int, prepare, measure func(*watchedHost)) (growth float64, err error) {
	ctx, cancel := context.WithCancel(context.Background())
	h := &watchedHost{ctx: ctx}
	defer h.serve(letIn)()
	defer cancel()

	var parked sync.WaitGroup
	parked.Add(goroutines)
	for range goroutines {
		h.work.Go(func() { parkAtDepth(depth, &parked, ctx.Done()) })
	}
	parked.Wait()
	prepare(h)
	h.every(0, "/slow")
	time.Sleep(300 * time.Millisecond)
	debug.FreeOSMemory()
	if err := resetPeakResident(); err != nil {
		return 0, err
	}
	before := h.peakResidentMB()
	h.openDashboard()
	measure(h)
	growth = h.peakResidentMB() - before
	h.mu.Lock()
	defer h.mu.Unlock()
	return growth, h.failure
}

// serve mounts diagpipe beside the host's routes. stop is called once h.ctx has ended.
func (h *watchedHost) serve(options ...diag.Option) (stop func()) {
	mux := http.NewServeMux()
	mux.HandleFunc("/stuck", func(http.ResponseWriter, *http.Request) { <-h.ctx.Done() })
	mux.HandleFunc("/slow", serveSlowly)
	d := diag.Mount(mux, options...)
	server := httptest.NewServer(diag.Middleware(mux))
	h.url = server.URL
	return func() {
		h.work.Wait()
		server.Close()
		d.Close()
	}
}

func serveSlowly(http.ResponseWriter, *http.Request) { time.Sleep(200 * time.Millisecond) }

//go:noinline
func parkAtDepth(depth int, parked *sync.WaitGroup, done <-chan struct{}) {
	if depth > 0 {
		parkAtDepth(depth-1, parked, done)
		return
	}
	parked.Done()
	<-done
}

func (h *watchedHost) fail(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.failure == nil && h.ctx.Err() == nil {
		h.failure = err
	}
}

// call copies an answer to w. Anything but success is the host's failure.
func (h *watchedHost) call(method, path string, w io.Writer) {
	request, err := http.NewRequestWithContext(h.ctx, method, h.url+path, nil)
	if err != nil {
		h.fail(err)
		return
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		h.fail(err)
		return
	}
	defer response.Body.Close()
	if h.mayBeRefused && response.StatusCode == http.StatusTooManyRequests {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.refused = true
	} else if response.StatusCode/100 != 2 {
		text, _ := io.ReadAll(response.Body)
		h.fail(fmt.Errorf("%s: %s: %s", path, response.Status, text))
	} else if _, err := io.Copy(w, response.Body); err != nil {
		h.fail(err)
	}
}

// every asks for a path again and again, with a gap between.
func (h *watchedHost) every(gap time.Duration, path string) {
	h.work.Go(func() {
		for ; h.ctx.Err() == nil; time.Sleep(gap) {
			h.call(http.MethodGet, path, io.Discard)
		}
	})
}

func (h *watchedHost) openDashboard() {
	var answer strings.Builder
	query := url.Values{"name": {"dashboard"}, "duration": {"forever"}, "providers": {"go.runtime,go.cpu,go.sched,go.heap,go.goroutines,@request,@call,@log"}}
	h.call(http.MethodPost, "/debug/diag/sessions?"+query.Encode(), &answer)
	var session struct{ ID string }
	if err := json.Unmarshal([]byte(answer.String()), &session); err != nil {
		h.fail(err)
	}
	h.every(0, "/stuck")
	h.every(time.Second, "/debug/diag/sessions/"+session.ID+"/requests")
	h.every(5*time.Second, "/debug/diag/sessions/"+session.ID+"/diagnose?last=30s")
	h.every(time.Second, "/debug/diag/sessions")
}

func resetPeakResident() error { return os.WriteFile("/proc/self/clear_refs", []byte("5"), 0) }

func (h *watchedHost) peakResidentMB() float64 {
	status, err := os.ReadFile("/proc/self/status")
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	if _, scanErr := fmt.Sscan(peak, &kibibytes); scanErr != nil {
		h.fail(errors.Join(err, scanErr))
	}
	return kibibytes * 1024 / 1e6
}

// explain reports whether /explain found the slow request's function.
func (h *watchedHost) explain() estimate {
	var answer strings.Builder
	h.call(http.MethodGet, "/debug/diag/explain?seconds=3", &answer)
	if strings.Contains(answer.String(), "main.serveSlowly") {
		return exactly(1)
	}
	return exactly(0)
}

func (h *watchedHost) wallProfile() {
	h.call(http.MethodGet, "/debug/diag/sample?mode=wall&seconds=3", io.Discard)
}

func longestPause(goroutines, depth int) error {
	_, err := onWatchedHost(goroutines, depth, func(*watchedHost) {}, func(h *watchedHost) {
		h.call(http.MethodGet, "/debug/diag/sample?mode=wall&engine=snapshot&seconds=2", io.Discard)
		h.explain()
	})
	// The host itself stops the world only to collect garbage, so all other pauses are ours.
	sample := []metrics.Sample{{Name: "/sched/pauses/total/other:seconds"}}
	metrics.Read(sample)
	pauses, longest := sample[0].Value.Float64Histogram(), 0.0
	for i, count := range pauses.Counts {
		if count > 0 {
			longest = pauses.Buckets[i+1]
		}
	}
	report("longest pause of ours", exactly(longest*1000), "ms", atMost(10))
	return err
}

// smallContainer has two pairs of goroutines pass values as fast as they can.
func smallContainer(goMemLimit int64, most target) error {
	debug.SetMemoryLimit(goMemLimit)
	var named estimate
	growth, err := onWatchedHost(0, 0, func(h *watchedHost) {
		for range 2 {
			ball := make(chan int)
			h.work.Go(func() {
				defer close(ball)
				for h.ctx.Err() == nil {
					ball <- 1
				}
			})
			h.work.Go(func() {
				for range ball { //nolint:revive // receiving is the work
				}
			})
		}
	}, func(h *watchedHost) {
		time.Sleep(scaled(5 * time.Second))
		named = h.explain()
	})
	report("more resident memory", exactly(growth), "MB", most)
	report("/explain names a handler (1 is yes)", named, "", noTarget)
	return err
}

func crowdedHost(goroutines int) error {
	var named estimate
	growth, err := onWatchedHost(goroutines, 0, func(*watchedHost) {}, func(h *watchedHost) {
		named = h.explain()
		h.wallProfile()
	})
	report("more resident memory", exactly(growth), "MB", atMost(math.Round(defaultLimit/1e6)))
	report("/explain names a handler (1 is yes)", named, "", atLeast(1))
	return err
}
