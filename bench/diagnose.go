//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/diag"
)

var (
	_ = register("goroutines/10k", func() error { return countGoroutines(10_000) })
	_ = register("goroutines/100k", func() error { return countGoroutines(100_000) })
	_ = register("diagnose/answer", diagnoseAnswer)
)

// ask makes a request of a handler with no network between, and decodes its JSON.
func ask(h http.Handler, method, path string, answer any) error {
	request := httptest.NewRequest(method, "/debug/diag"+path, nil)
	request.Header.Set("Authorization", "Bearer "+askToken)
	response := httptest.NewRecorder()
	if h.ServeHTTP(response, request); response.Code/100 != 2 {
		return fmt.Errorf("%s: %d: %s", path, response.Code, response.Body)
	}
	return json.NewDecoder(response.Body).Decode(answer)
}

const askToken = "a token for benchmarks"

func countGoroutines(n int) error {
	mux := http.NewServeMux()
	defer diag.Mount(mux, diag.WithToken(askToken)).Close()
	done := make(chan struct{})
	defer close(done)
	var parked sync.WaitGroup
	parked.Add(n)
	for i := range n {
		go parkAtDepth(i%8, &parked, done)
	}
	parked.Wait()
	debug.FreeOSMemory()

	host := new(watchedHost)
	if err := resetPeakResident(); err != nil {
		return err
	}
	resident, cpu := host.peakResidentMB(), processCPU()
	var answer struct{ Total int }
	if err := ask(mux, http.MethodGet, "/goroutines?format=json", &answer); err != nil {
		return err
	}
	report("CPU time", exactly((processCPU() - cpu).Seconds()), "s", atMost(1))
	report("more resident memory", exactly(host.peakResidentMB()-resident), "MB", atMost(50))
	report("share counted", exactly(float64(answer.Total)/float64(n)), "", atLeast(1))
	return host.failure
}

// diagnoseAnswer times a diagnosis of 5,000 requests a second: live, and of recordings of two lengths.
func diagnoseAnswer() error {
	mux := http.NewServeMux()
	defer diag.Mount(mux, diag.WithToken(askToken)).Close()
	steps := stepsFor(20 * time.Microsecond)
	mux.HandleFunc("GET /work/{id}", func(w http.ResponseWriter, _ *http.Request) {
		burn(steps)
		_, _ = io.WriteString(w, "done")
	})
	server := httptest.NewServer(diag.Middleware(mux))
	defer server.Close()
	stop := requestSteadily(server, "/work/7", 5000)

	window := scaled(10 * time.Second)
	var short, long struct{ ID string }
	providers := strings.Join([]string{"@request", "@call", "@log", "go.runtime", "go.cpu", "go.sched", "go.heap", "go.goroutines"}, ",")
	var diagnosis struct{ Checked []string }
	began := time.Now()
	err := ask(mux, http.MethodGet, fmt.Sprintf("/diagnose?format=json&seconds=%v", window), &diagnosis)
	report("answer after the window's end", exactly((time.Since(began) - window).Seconds()), "s", atMost(1))
	for session, length := range map[*struct{ ID string }]time.Duration{&short: window / 10, &long: window} {
		if err == nil {
			err = ask(mux, http.MethodPost, fmt.Sprintf("/sessions?retain=64MiB&providers=%s&duration=%v", providers, length), session)
		}
	}
	time.Sleep(window + time.Second)
	stop()
	seconds := func(id string) func() float64 {
		return func() float64 {
			began := time.Now()
			if err == nil {
				err = ask(mux, http.MethodGet, "/sessions/"+id+"/diagnose?format=json", &diagnosis)
			}
			return time.Since(began).Seconds()
		}
	}
	times := interleave(5, seconds(long.ID), seconds(short.ID))
	report("time for ten times the recording", ratio(times[0], times[1]), "×", atMost(10))
	return err
}

// requestSteadily asks for a path so many times a second, until stop is called.
func requestSteadily(server *httptest.Server, path string, perSecond int) (stop func()) {
	const clients = 20
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}}
	quit := make(chan struct{})
	var running sync.WaitGroup
	for range clients {
		running.Go(func() {
			ticker := time.NewTicker(time.Second * clients / time.Duration(perSecond))
			defer ticker.Stop()
			for {
				select {
				case <-quit:
					return
				case <-ticker.C:
				}
				if response, err := client.Get(server.URL + path); err == nil {
					_, _ = io.Copy(io.Discard, response.Body)
					_ = response.Body.Close()
				}
			}
		})
	}
	return func() {
		close(quit)
		running.Wait()
	}
}
