package rt

import (
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// TraceBatchBytes is the size of a full batch of the execution trace. The flight
// recorder copies each into an allocation of its own.
const TraceBatchBytes = 64 << 10

// TraceGenerationGarbage returns about how much the runtime allocates to end one generation of
// the trace: it appends a record of 48 bytes for each waiting goroutine to a new slice.
func TraceGenerationGarbage() int64 { return int64(runtime.NumGoroutine()) * 48 * 5 }

// generationsCounted is until when, by Now, the generations that the runtime ends by itself
// have been counted as garbage. The process has one trace, however many take it.
var generationsCounted atomic.Int64

// ExpectTrace sets aside room for the garbage of ending some generations of the trace.
func ExpectTrace(g *memory.Garbage, generations int64) error {
	if err := g.Expect(generations * TraceGenerationGarbage()); err != nil {
		return fault.Limit.Errorf("the process has too many goroutines to trace, since the runtime lists all %d each second: %w", runtime.NumGoroutine(), err)
	}
	return nil
}

// CountTraceGarbage counts the generations that the runtime has ended by itself, one a second,
// since the trace began. It is called several times a second, and so counts each just before it comes.
func CountTraceGarbage(g *memory.Garbage, began int64) {
	const period, early = int64(time.Second), int64(time.Second / 4)
	counted := generationsCounted.Load()
	from := max(counted, began)
	if due := (Now() + early - from) / period; due > 0 && generationsCounted.CompareAndSwap(counted, from+due*period) {
		g.Leave(due * TraceGenerationGarbage())
	}
}

// SwitchBytes returns about how much trace the goroutine switches so far would have made.
// It works with the tracer off: the runtime times one in eight of them.
func SwitchBytes() (bytes int64) {
	const timedOneIn, perSwitch = 8, 16
	sample := [1]metrics.Sample{{Name: "/sched/latencies:seconds"}}
	metrics.Read(sample[:])
	for _, count := range sample[0].Value.Float64Histogram().Counts {
		bytes += int64(count) * timedOneIn * perSwitch
	}
	return bytes
}

// LargeAllocations counts the process's allocations of more than 32 KiB. That bounds the
// batches that the flight recorder has taken in, which it tells only by ending a generation.
type LargeAllocations struct{ sample [1]metrics.Sample }

// Count returns how many there have been. It takes microseconds and stops nothing.
func (l *LargeAllocations) Count() int64 {
	l.sample[0].Name = "/gc/heap/allocs-by-size:bytes"
	metrics.Read(l.sample[:])
	counts := l.sample[0].Value.Float64Histogram().Counts
	return int64(counts[len(counts)-1])
}
