//go:build linux

package main

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime/pprof"
	"runtime/trace"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/diag"
)

var _ = register("middleware/staying-on", stayingOn)

const (
	stayingOnProviders = "go.runtime,go.http,go.cpu,go.sched,go.log"
	// loadVariable makes the case the client of the server at this address.
	loadVariable = "BENCH_LOAD"
)

// stayingOn measures the CPU that a server spends on a request. Throughput is too
// noisy for a few percent, so the client is another process, and CPU is counted in
// units of the handler's fixed work as timed at that moment: the machine's speed drops out.
func stayingOn() error {
	if addr := os.Getenv(loadVariable); addr != "" {
		return sendLoad(addr)
	}
	var mu sync.Mutex
	var work series // how long each request's work took
	steps, mux := stepsFor(200*time.Microsecond), http.NewServeMux()
	mux.HandleFunc("GET /orders/{id}", func(w http.ResponseWriter, _ *http.Request) {
		start := time.Now()
		burn(steps)
		took := time.Since(start)
		mu.Lock()
		work = append(work, float64(took))
		mu.Unlock()
		_, _ = io.WriteString(w, "ok")
	})
	server := httptest.NewServer(diag.Middleware(mux))
	defer server.Close()

	client := exec.Command("/proc/self/exe", "-case", "middleware/staying-on")
	client.Env = append(os.Environ(), loadVariable+"="+server.Listener.Addr().String())
	untilClosed, err := client.StdinPipe()
	if err := errors.Join(err, client.Start()); err != nil {
		return err
	}
	perRequest := func() float64 {
		time.Sleep(20 * time.Millisecond) // starting is not staying on
		mu.Lock()
		work = work[:0]
		before := processCPU()
		mu.Unlock()
		time.Sleep(scaled(1050 * time.Millisecond)) // the trace ends a generation each second
		mu.Lock()
		defer mu.Unlock()
		return float64(processCPU()-before) / float64(len(work)) / work.quantile(0.5)
	}
	var counts tally
	r := interleave(60, perRequest, underTheRuntimesOwn(perRequest),
		counts.listening(stayingOnProviders, perRequest), counts.listening(defaultProviders, perRequest),
		counts.listening(labellingProviders, perRequest))
	added := func(s, base series) estimate {
		e := ratio(s, base)
		return estimate{100 * (e.value - 1), 100 * (e.low - 1), 100 * (e.high - 1)}
	}
	report("a 200 µs request's CPU, with no session", r[0].mean(), "× its work", noTarget)
	report("added by the runtime's flight recorder and profiler: the floor", added(r[1], r[0]), "%", noTarget)
	report("added by "+stayingOnProviders, added(r[2], r[0]), "%", atMost(4))
	report("  above the floor", added(r[2], r[1]), "%", atMost(1.5))
	report("added by the default session with no end", added(r[3], r[0]), "%", atMost(1.5))
	report("  with labels, as when it has an end", added(r[4], r[0]), "%", atMost(2))
	report("events dropped", counts.lostPercent(), "%", noTarget)
	return errors.Join(untilClosed.Close(), client.Wait())
}

func underTheRuntimesOwn(measure func() float64) func() float64 {
	return func() float64 {
		recorder := trace.NewFlightRecorder(trace.FlightRecorderConfig{})
		if err := errors.Join(recorder.Start(), pprof.StartCPUProfile(io.Discard)); err != nil {
			panic(err)
		}
		defer recorder.Stop()
		defer pprof.StopCPUProfile()
		return measure()
	}
}

// sendLoad keeps a few connections busy until its standard input ends.
func sendLoad(addr string) error {
	for range 8 {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			return err
		}
		go func() {
			for answers := bufio.NewReader(conn); ; {
				_, _ = io.WriteString(conn, "GET /orders/7 HTTP/1.1\r\nHost: bench\r\n\r\n")
				resp, err := http.ReadResponse(answers, nil)
				if err != nil {
					return
				}
				_ = resp.Body.Close()
			}
		}()
	}
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}
