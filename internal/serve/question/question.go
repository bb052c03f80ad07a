// Package question decides what each question records while it watches the process.
//
// It asks for all the evidence that the answer can use. A provider that the process has
// no room for does less by itself, and leaves a note in the recording.
package question

import (
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/provider/gogoroutines"
	"github.com/diagpipe/diagpipe/internal/provider/goheap"
	"github.com/diagpipe/diagpipe/internal/provider/gosched"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

// Explain returns the session that explains the requests of the next d, with more providers if wanted.
func Explain(d time.Duration, more []pipe.Filter) session.Config {
	return session.Config{Kind: "explain", Filters: append(explainFilters(d, false), more...), Duration: d}
}

// shortestForWalks is the least time in which a slow leak shows, and walking the heap five times is worth its CPU.
const shortestForWalks = 3 * time.Second

// Diagnose returns the session that finds what is wrong in the next d.
func Diagnose(d time.Duration) session.Config {
	filters, _ := parse.Merge(slices.Concat(explainFilters(d, true), []pipe.Filter{ // no two give one argument
		{Name: "go.runtime", Arguments: every(d, 40)},
		{Name: goheap.Name, Arguments: every(d, 20)},
		{Name: gogoroutines.Name, Arguments: every(d, 20)},
		{Name: event.DescriptorsProvider, Arguments: every(d, 16)},
		{Name: event.MemoryProvider, Arguments: every(d, 20)},
	}))
	if d >= shortestForWalks {
		filters = append(filters, pipe.Filter{Name: event.HoldersProvider, Arguments: every(d, 5)})
	}
	return untracedInACrowd(session.Config{Kind: "diagnose", Filters: filters, Duration: d})
}

// Goroutines returns the session that shows which goroutines grow or are stuck in the next d.
func Goroutines(d time.Duration) session.Config {
	filters := []pipe.Filter{{Name: gogoroutines.Name, Arguments: every(d, 12)}, {Name: gotrace.Provider}, waits(d, true)}
	return untracedInACrowd(session.Config{Kind: "goroutines", Filters: filters, Duration: d})
}

// Descriptors returns the session that shows which descriptors grow in the next d, and who opens them.
func Descriptors(d time.Duration) session.Config {
	filters, _ := parse.Providers("@request,@call") // for the connections that are taken from pools and kept
	filters = append(filters, pipe.Filter{Name: event.DescriptorsProvider, Arguments: every(d, 12)})
	return untracedInACrowd(session.Config{Kind: "descriptors", Filters: append(filters, Goroutines(d).Filters...), Duration: d})
}

// untracedInACrowd leaves out the execution trace where it would take much of the CPU and many
// collections, and so change the very figures that the question judges.
func untracedInACrowd(c session.Config) session.Config {
	if gosched.IsCrowded() {
		c.Filters = slices.DeleteFunc(c.Filters, func(f pipe.Filter) bool { return f.Name == gotrace.Provider })
		c.Notes = []event.Note{{Topic: gotrace.Provider, Text: fmt.Sprintf(
			"The execution trace was not taken, since the runtime would list all %d goroutines each second; GET /explain takes it.", runtime.NumGoroutine())}}
	}
	return c
}

// waits returns the filter for what goroutines wait for. walk allows a short walk of the heap, if some do not move.
func waits(d time.Duration, walk bool) pipe.Filter {
	arguments, crowded := every(d, 10), gosched.IsCrowded()
	if crowded && d < 10*time.Second { // a look takes a tenth of a second
		arguments = every(min(d, 4*time.Second), 4)
	}
	arguments["walk"] = strconv.FormatBool(walk)
	arguments["queues"] = strconv.FormatBool(!crowded) // a consumer that is behind shows its loop in no other way
	return pipe.Filter{Name: event.WaitsProvider, Arguments: arguments}
}

func explainFilters(d time.Duration, walk bool) []pipe.Filter {
	filters, _ := parse.Providers(analysis.ExplainProviders) // a constant, which every test of /explain reads
	filters = slices.DeleteFunc(filters, func(f pipe.Filter) bool { return f.Name == event.WaitsProvider })
	return append(filters, waits(d, walk))
}

// every returns the arguments that have a provider report some number of times in d.
func every(d time.Duration, times int) map[string]string {
	return map[string]string{"interval": min(max(d/time.Duration(times), 100*time.Millisecond), time.Minute).String()}
}
