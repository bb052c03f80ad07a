// Mortal is the host of the black box's benchmarks. It prints its address, and serves until it is
// killed. It uses only released names, so that it builds with an earlier commit too.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"runtime/pprof"
	"runtime/trace"
	"strings"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/diag"
)

func main() {
	floor := flag.Bool("floor", false, "run the runtime's flight recorder and profiler")
	flag.Parse()
	mux := http.NewServeMux()
	mux.HandleFunc("GET /orders/{id}", serveOrder)
	mux.HandleFunc("GET /hang", hang)
	diag.Mount(mux) // DIAG_BLACKBOX switches the black box on
	if *floor {
		if err := errors.Join(trace.NewFlightRecorder(trace.FlightRecorderConfig{}).Start(), pprof.StartCPUProfile(io.Discard)); err != nil {
			log.Fatal(err)
		}
	}
	server := httptest.NewServer(diag.Middleware(mux))
	fmt.Println(server.Listener.Addr())
	for range time.Tick(time.Second) {
		go http.Get(server.URL + "/hang") //nolint:errcheck,bodyclose // it never ends
	}
}

// serveOrder fails one order in a hundred, by a timeout.
func serveOrder(w http.ResponseWriter, r *http.Request) {
	if strings.HasSuffix(r.PathValue("id"), "00") {
		ctx, cancel := context.WithTimeout(r.Context(), 100*time.Microsecond)
		defer cancel()
		<-ctx.Done()
		w.WriteHeader(http.StatusGatewayTimeout)
	}
	_, _ = io.WriteString(w, "ok")
}

var stuck sync.Mutex

// hang keeps the lock for ever, so all later requests wait behind the first.
func hang(http.ResponseWriter, *http.Request) {
	stuck.Lock()
	defer stuck.Unlock()
	select {}
}
