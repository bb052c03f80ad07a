//go:build linux

// Working is the host of the benchmark of staying on. It prints its address. Then for each line that it
// reads, which is empty, "floor" or a list of providers, it prints what a request costs with that on.
// It uses only released names, so that it builds with an earlier commit too.
package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"runtime"
	"runtime/pprof"
	"runtime/trace"
	"slices"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/diagpipe/diagpipe/diag"
)

var (
	steps  = flag.Int("steps", 0, "the steps of arithmetic that a request takes")
	length = flag.Duration("for", time.Second, "how long each measurement takes")
)

// work has the CPU time of each request's arithmetic.
var work struct {
	sync.Mutex
	times []time.Duration
}

func main() {
	flag.Parse()
	mux := http.NewServeMux()
	mux.HandleFunc("GET /orders/{id}", serveOrder)
	diag.Mount(mux, diag.WithAuthorizer(func(*http.Request) error { return nil }))
	fmt.Println(httptest.NewServer(diag.Middleware(mux)).Listener.Addr())
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		stop := start(mux, lines.Text())
		cost := measure()
		stop()
		fmt.Println(cost)
	}
}

func serveOrder(w http.ResponseWriter, _ *http.Request) {
	began, x := cpuTime(unix.CLOCK_THREAD_CPUTIME_ID), uint64(*steps)
	for range *steps {
		x = x*6364136223846793005 + x>>29
	}
	runtime.KeepAlive(x)
	took := cpuTime(unix.CLOCK_THREAD_CPUTIME_ID) - began // wrong for the few that change threads, which the median ignores
	work.Lock()
	work.times = append(work.times, took)
	work.Unlock()
	_, _ = io.WriteString(w, "ok")
}

// cpuTime makes a raw system call, which the execution trace does not record.
func cpuTime(clock uintptr) time.Duration {
	var t unix.Timespec
	_, _, _ = unix.RawSyscall(unix.SYS_CLOCK_GETTIME, clock, uintptr(unsafe.Pointer(&t)), 0)
	return time.Duration(t.Nano())
}

// measure returns the process's CPU time for a request, in units of its work, so that the machine's speed
// drops out. The unit is CPU time too: by the clock, it would grow with whatever else runs, and hide that.
func measure() float64 {
	time.Sleep(20 * time.Millisecond) // starting is not staying on
	work.Lock()
	work.times = work.times[:0]
	before := cpuTime(unix.CLOCK_PROCESS_CPUTIME_ID)
	work.Unlock()
	time.Sleep(*length)
	work.Lock()
	defer work.Unlock()
	used, n := cpuTime(unix.CLOCK_PROCESS_CPUTIME_ID)-before, len(work.times)
	slices.Sort(work.times)
	return float64(used) / float64(n) / float64(work.times[n/2])
}

func start(mux http.Handler, what string) (stop func()) {
	switch what {
	case "":
		return func() {}
	case "floor":
		recorder := trace.NewFlightRecorder(trace.FlightRecorderConfig{})
		if err := errors.Join(recorder.Start(), pprof.StartCPUProfile(io.Discard)); err != nil {
			log.Fatal(err)
		}
		return func() {
			pprof.StopCPUProfile()
			recorder.Stop()
		}
	}
	path := "/" + call(mux, http.MethodPost, "?duration=forever&providers="+url.QueryEscape(what)).ID
	return func() {
		if s := call(mux, http.MethodGet, path); s.Dropped > s.Offered/1000 || s.Offered == 0 {
			log.Fatalf("%s dropped %d events of %d", what, s.Dropped, s.Offered)
		}
		call(mux, http.MethodDelete, path)
	}
}

type session struct {
	ID               string
	Offered, Dropped uint64
}

func call(mux http.Handler, method, path string) (s session) {
	w := httptest.NewRecorder()
	mux.ServeHTTP(w, httptest.NewRequest(method, "/debug/diag/sessions"+path, nil))
	if w.Code >= http.StatusMultipleChoices || w.Body.Len() > 0 && json.Unmarshal(w.Body.Bytes(), &s) != nil {
		log.Fatalf("%s %s: %d %s", method, path, w.Code, w.Body)
	}
	return s
}
