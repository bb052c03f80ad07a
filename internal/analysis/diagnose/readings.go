package diagnose

import (
	"fmt"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/trend"
	"github.com/diagpipe/diagpipe/internal/event"
)

// reading is one record of the process's counters. docs/providers.md describes each
// field. A number that the system does not give is negative.
type reading struct {
	at       int64
	interval time.Duration // since the reading before; 0 for the first

	cpu, cpuLimit    float64 // in cores
	gcCPU, gcIdleCPU float64 // in cores: the collector's, and the part of that which nothing else wanted
	throttled        time.Duration
	procs, runnable  int64
	schedLatency     time.Duration // the 99th percentile

	runtimeBytes, heapBytes, liveBytes, goalBytes, limitBytes int64
	containerBytes, containerLimit                            int64
	allocRate                                                 float64
	gcCycles                                                  int64

	goroutines, threads, fds, fdLimit, inFlight int64
}

const readingBytes = 400 // with the room that append leaves

func (f *facts) addReading(r *event.Record) {
	values := r.Values()
	if _, ok := values["heapLiveBytes"]; !ok || !f.charge(readingBytes) {
		return // they are some other counters than the runtime's
	}
	f.readings = append(f.readings, reading{
		at: r.Time, interval: field[time.Duration](values, "interval"),
		cpu: field[float64](values, "cpu"), cpuLimit: field[float64](values, "cpuLimit"), gcCPU: field[float64](values, "gcCPU"),
		gcIdleCPU: max(field[float64](values, "gcIdleCPU"), 0),
		throttled: field[time.Duration](values, "throttled"), schedLatency: field[time.Duration](values, "schedLatencyP99"),
		procs: field[int64](values, "gomaxprocs"), runnable: field[int64](values, "runnable"),
		runtimeBytes: field[int64](values, "runtimeBytes"), heapBytes: field[int64](values, "heapBytes"),
		liveBytes: field[int64](values, "heapLiveBytes"), goalBytes: field[int64](values, "heapGoalBytes"),
		limitBytes: field[int64](values, "memoryLimitBytes"), allocRate: field[float64](values, "allocRate"),
		containerBytes: field[int64](values, "containerMemoryBytes"), containerLimit: field[int64](values, "containerLimitBytes"),
		gcCycles: field[int64](values, "gcCycles"), goroutines: field[int64](values, "goroutines"), threads: field[int64](values, "threads"),
		fds: field[int64](values, "fds"), fdLimit: field[int64](values, "fdLimit"), inFlight: field[int64](values, "inFlight"),
	})
}

// field returns a value of a record, or -1 if the record has none of that name and type.
func field[T int64 | float64 | time.Duration](values map[string]any, name string) T {
	if v, ok := values[name].(T); ok {
		return v
	}
	return -1
}

// whyNoReadings says why the counters cannot be judged, or returns "".
func (f *facts) whyNoReadings() string {
	switch {
	case len(f.readings) >= 2:
		return ""
	case f.info.TakesRole(event.RoleCounters):
		return "The recording is too short to have two readings of the runtime's counters."
	}
	return "The recording did not take go.runtime."
}

func (f *facts) latest() reading { return f.readings[len(f.readings)-1] }

// cores returns how many CPUs the process can use.
func (r reading) cores() float64 { return max(min(float64(r.procs), r.cpuLimit), 0.01) }

// series returns one number of each reading.
func (f *facts) series(number func(reading) int64) trend.Series {
	s := make(trend.Series, len(f.readings))
	for i, r := range f.readings {
		s[i] = trend.Point{At: r.at, Value: number(r)}
	}
	return s
}

// recent returns the readings of the last half of the recording, or of its last ten
// seconds if that is less. A fault that was over before then is not a fault now.
func (f *facts) recent() []reading {
	from := f.latest().at - int64(min(f.span()/2, 10*time.Second))
	i := len(f.readings) - 1
	for i > 1 && f.readings[i-1].at > from {
		i--
	}
	return f.readings[i:]
}

// mean weighs a number of each reading by the time that the reading covers.
func mean(readings []reading, number func(reading) float64) float64 {
	var sum, seconds float64
	for _, r := range readings {
		if r.interval > 0 {
			sum, seconds = sum+number(r)*r.interval.Seconds(), seconds+r.interval.Seconds()
		}
	}
	return sum / max(seconds, 1e-9)
}

// shareOfTime returns for how much of the readings' time a condition held.
func shareOfTime(readings []reading, holds func(reading) bool) float64 {
	return mean(readings, func(r reading) float64 {
		if holds(r) {
			return 1
		}
		return 0
	})
}

func cpuOf(r reading) float64 { return r.cpu }

func cpus(n float64) string {
	if n == 1 {
		return "1 CPU"
	}
	return fmt.Sprintf("%.3g CPUs", n)
}
