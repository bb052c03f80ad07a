package model

import (
	"math"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/analysis/trend"
	"github.com/diagpipe/diagpipe/internal/event"
)

// Counters is the readings of the process's counters, in a recording of some span. Its
// methods need two readings.
type Counters struct {
	Readings []Reading
	Span     time.Duration
}

// Reading is one record of the process's counters. docs/providers.md describes each
// field. A number that the system does not give is negative.
type Reading struct {
	At       int64
	Interval time.Duration // since the reading before; 0 for the first

	CPU, CPULimit    float64 // in cores
	GCCPU, GCIdleCPU float64 // in cores: the collector's, and the part of that which nothing else wanted
	Throttled        time.Duration
	Procs, Runnable  int64
	SchedLatency     time.Duration // the 99th percentile

	ResidentBytes, RuntimeBytes, HeapBytes, LiveBytes, GoalBytes, LimitBytes int64
	// The kernel stalls the process past ContainerLimit, and kills it past ContainerMax.
	ContainerBytes, ContainerLimit, ContainerMax int64
	AllocRate                                    float64
	GCCycles                                     int64

	Goroutines, Threads, FDs, FDLimit, InFlight int64
	ReadRate, ReadByteRate                      float64
}

func (c *Counters) add(room *room, r *event.Record) {
	values := r.Values()
	if _, ok := values["heapLiveBytes"]; !ok {
		return // they are some other counters than the runtime's
	}
	number := func(name string) int64 { return field[int64](values, name) }
	push(room, &c.Readings, Reading{
		At: r.Time, Interval: field[time.Duration](values, "interval"),
		CPU: field[float64](values, "cpu"), CPULimit: field[float64](values, "cpuLimit"),
		GCCPU: field[float64](values, "gcCPU"), GCIdleCPU: max(field[float64](values, "gcIdleCPU"), 0),
		Throttled: field[time.Duration](values, "throttled"), SchedLatency: field[time.Duration](values, "schedLatencyP99"),
		Procs: number("gomaxprocs"), Runnable: number("runnable"),
		ResidentBytes: number("rssBytes"), RuntimeBytes: number("runtimeBytes"), HeapBytes: number("heapBytes"), LiveBytes: number("heapLiveBytes"),
		GoalBytes: number("heapGoalBytes"), LimitBytes: number("memoryLimitBytes"), AllocRate: field[float64](values, "allocRate"),
		ContainerBytes: number("containerMemoryBytes"), ContainerLimit: number("containerLimitBytes"), ContainerMax: number("containerMaxBytes"),
		GCCycles: number("gcCycles"), Goroutines: number("goroutines"), Threads: number("threads"),
		FDs: number("fds"), FDLimit: number("fdLimit"), InFlight: number("inFlight"),
		ReadRate: field[float64](values, "readRate"), ReadByteRate: field[float64](values, "readByteRate"),
	})
}

// field returns a value of a record, or -1 if the record has none of that name and type.
// A damaged file may have one that is no number, which JSON could not hold.
func field[T int64 | float64 | time.Duration](values map[string]any, name string) T {
	if v, ok := values[name].(T); ok && math.Abs(float64(v)) <= math.MaxInt64 {
		return v
	}
	return -1
}

// Cores returns how many CPUs the process can use.
func (r Reading) Cores() float64 { return max(min(float64(r.Procs), r.CPULimit), 0.01) }

// Now returns the last reading.
func (c *Counters) Now() Reading { return c.Readings[len(c.Readings)-1] }

// Collections returns how many ended between the first reading and the last.
func (c *Counters) Collections() int64 { return c.Now().GCCycles - c.Readings[0].GCCycles }

// Series returns one number of each reading.
func (c *Counters) Series(number func(Reading) int64) trend.Series {
	s := make(trend.Series, len(c.Readings))
	for i, r := range c.Readings {
		s[i] = trend.Point{At: r.At, Value: number(r)}
	}
	return s
}

// Known is [Counters.Series] without the readings that lack the number.
func (c *Counters) Known(number func(Reading) int64) trend.Series {
	return slices.DeleteFunc(c.Series(number), func(p trend.Point) bool { return p.Value < 0 })
}

// Lately returns the mean of a number over the last half of the recording, or over
// [threshold.Lately] if that is less. Each reading counts for the time that it covers.
func (c *Counters) Lately(number func(Reading) float64) float64 {
	from := c.Now().At - int64(min(c.Span/2, threshold.Lately))
	first := len(c.Readings) - 1
	for first > 1 && c.Readings[first-1].At > from {
		first--
	}
	var sum, seconds float64
	for _, r := range c.Readings[first:] {
		if r.Interval > 0 {
			sum, seconds = sum+number(r)*r.Interval.Seconds(), seconds+r.Interval.Seconds()
		}
	}
	return sum / max(seconds, 1e-9)
}

// ShareLately returns for how much of that time a condition held.
func (c *Counters) ShareLately(holds func(Reading) bool) float64 {
	return c.Lately(func(r Reading) float64 {
		if holds(r) {
			return 1
		}
		return 0
	})
}
