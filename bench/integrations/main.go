// Integrations measures what each integration adds to a call, and prints it with its target.
//
//	go run -C bench/integrations . [-run REGEXP]
//
// The library behind each is replaced by one that does nothing, so that what is left is
// the integration. Calls are made inside a request, from a stack of a usual depth.
// Run nothing else on the machine meanwhile.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

// An op does one piece of work.
type op func(context.Context)

// A comparison is one piece of work done without an integration and with it.
type comparison struct {
	name       string
	calls      int // how many requests, calls or lines it records
	bare, with op
	peer       op // with another tool's instrumentation, or nil
}

const (
	rounds = 15
	depth  = 20 // frames above a call, as under net/http, two middlewares and a data layer
)

func main() {
	pattern := flag.String("run", "", "run only the cases whose names match this `regexp`")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this `file`")
	flag.Parse()
	wanted, err := regexp.Compile(*pattern)
	check(err)
	if *profile != "" {
		file, err := os.Create(*profile)
		check(err)
		check(pprof.StartCPUProfile(file))
		defer pprof.StopCPUProfile()
	}
	fmt.Printf("%s %s/%s, %d CPUs; medians of %d alternating rounds\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), rounds)
	for _, c := range slices.Concat(sqlCases(), pgxCases(), redisCases(), grpcCases(), otelCases(), zapCases()) {
		if wanted.MatchString(c.name) {
			c.measure()
		}
	}
}

func (c comparison) measure() {
	ctx := context.Background()
	fmt.Println(c.name)
	report("added while nobody listens", added(c.bare, c.with, 50_000), "ns", 20)
	allocations := func(o op) float64 { return testing.AllocsPerRun(1000, func() { o(ctx) }) }
	report("allocations added while nobody listens", allocations(c.with)-allocations(c.bare), "", 0)

	filters, err := parse.Providers("@request,@call,@log")
	check(err)
	store := session.NewStore(session.Options{})
	defer store.Close()
	_, err = store.Start(session.Config{Filters: filters})
	check(err)
	recording := added(c.bare, c.with, 2000)
	if c.calls > 1 {
		fmt.Printf("  %-44s %8.4g ns\n", fmt.Sprintf("added while recording, for %d calls", c.calls), recording)
	}
	report("added to each call while recording", recording/float64(c.calls), "ns", 1500)
	if c.peer != nil {
		report("as a share of what the peer adds", recording/added(c.bare, c.peer, 2000), "", 1.0/3)
	}
}

// added returns how many nanoseconds longer with takes than bare.
func added(bare, with op, n int) float64 {
	var differences []float64
	for range rounds {
		time.Sleep(20 * time.Millisecond) // for the session to take what the last round wrote
		differences = append(differences, timeOp(with, n, depth)-timeOp(bare, n, depth))
	}
	slices.Sort(differences)
	return differences[rounds/2]
}

//go:noinline
func timeOp(o op, n, frames int) float64 {
	if frames > 0 {
		return timeOp(o, n, frames-1)
	}
	ctx, job := diag.StartJob(context.Background(), "Measure")
	defer job.End()
	start := time.Now()
	for range n {
		o(ctx)
	}
	return float64(time.Since(start)) / float64(n)
}

func report(what string, value float64, unit string, most float64) {
	verdict := "met"
	if value > most {
		verdict = "MISSED"
	}
	fmt.Printf("  %-44s %8.4g %-3s ≤ %.4g: %s\n", what, value, unit, most, verdict)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
