package rt

import (
	"runtime"
	"runtime/metrics"
)

// TraceBatchBytes is the size of a full batch of the execution trace. The flight
// recorder copies each into an allocation of its own.
const TraceBatchBytes = 64 << 10

// TraceGenerationGarbage returns about how much the runtime allocates to end one generation of
// the trace: it appends a record of 48 bytes for each waiting goroutine to a new slice.
func TraceGenerationGarbage() int64 { return int64(runtime.NumGoroutine()) * 48 * 5 }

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

// GoroutineProfileBytes returns about how much memory a goroutine profile would take now:
// a record for each goroutine, and a word for each call, of which it keeps 128.
func GoroutineProfileBytes() int64 {
	const perRecord, mostPerStack, stackBytesPerByte = 40, 128 * 8, 24
	sample := [1]metrics.Sample{{Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(sample[:])
	n := int64(runtime.NumGoroutine())
	return n*perRecord + min(int64(sample[0].Value.Uint64())/stackBytesPerByte, n*mostPerStack)
}
