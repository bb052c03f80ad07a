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
	checkouts  int // how many of those hold a connection, and so note where they began while nobody listens
	bare, with op
	peer       op // with another tool's instrumentation, or nil
}

const (
	rounds = 15
	// Without this many at each end, the rounds span a 95% confidence interval of their median.
	outliers = 3
	depth    = 20 // frames above a call, as under net/http, two middlewares and a data layer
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
	report("added while nobody listens", added(c.bare, 50_000, c.with)[0], "ns", float64(20+100*c.checkouts))
	allocations := func(o op) float64 { return testing.AllocsPerRun(1000, func() { o(ctx) }) }
	report("allocations added while nobody listens", series{allocations(c.with) - allocations(c.bare)}, "", 0)

	filters, err := parse.Providers("@request,@call,@log")
	check(err)
	store := session.NewStore(session.Options{})
	defer store.Close()
	_, err = store.Start(session.Config{Filters: filters})
	check(err)
	contenders := []op{c.with}
	if c.peer != nil {
		contenders = append(contenders, c.peer)
	}
	recording := added(c.bare, 2000, contenders...)
	var each, share series
	for round, ns := range recording[0] {
		if each = append(each, ns/float64(c.calls)); c.peer != nil {
			share = append(share, ns/recording[1][round])
		}
	}
	if c.calls > 1 {
		fmt.Printf("  %-44s %8.4g ns\n", fmt.Sprintf("added while recording, for %d calls", c.calls), recording[0].median())
	}
	report("added to each call while recording", each, "ns", 1500)
	if c.peer != nil {
		report("as a share of what the peer adds", share, "", 1.0/3)
	}
}

// series holds a result for each round, or one that was counted.
type series []float64

func (s series) median() float64 { return slices.Sorted(slices.Values(s))[len(s)/2] }

// added returns how many nanoseconds longer than bare each contender takes.
func added(bare op, n int, contenders ...op) []series {
	results := make([]series, len(contenders))
	for range rounds {
		for i, with := range contenders {
			time.Sleep(20 * time.Millisecond) // for the session to take what was last written
			results[i] = append(results[i], timeOp(with, n, depth)-timeOp(bare, n, depth))
		}
	}
	return results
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

func report(what string, s series, unit string, most float64) {
	verdict, interval := "met", ""
	if s.median() > most {
		verdict = "MISSED"
	}
	if sorted := slices.Sorted(slices.Values(s)); len(s) == rounds {
		interval = fmt.Sprintf("[%.4g, %.4g]", sorted[outliers], sorted[rounds-1-outliers])
	}
	fmt.Printf("  %-44s %8.4g %-3s %-18s ≤ %.4g: %s\n", what, s.median(), unit, interval, most, verdict)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
