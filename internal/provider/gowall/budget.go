package gowall

import (
	"math"
	"math/rand/v2"
	"runtime"
	"runtime/metrics"
	"time"
)

// budgetShare is how much of the process's processors snapshots may take.
const budgetShare = 0.01

// budget spaces snapshots by what they cost, which grows with the number of goroutines.
type budget struct {
	// cost is processor time per snapshot. It is a moving average, so that one slow
	// snapshot does not leave a hole for the next to fill with its own stacks.
	cost time.Duration
	// onlyOne says that there has been one snapshot. It ran at once, so the next gap pays for two.
	onlyOne bool

	reading [1]metrics.Sample
}

// charge runs a snapshot and takes in its cost: its own time on a processor, and
// the time that it kept other busy processors stopped.
func (b *budget) charge(snapshot func()) {
	procs := runtime.GOMAXPROCS(0)
	queued := b.count("/sched/goroutines/runnable:goroutines", procs)
	others := min(b.count("/sched/goroutines/running:goroutines", procs)+queued, procs) - 1
	pausedBefore := b.paused()
	// Behind a long queue, elapsed time is mostly waiting, which costs the host nothing.
	cost := timeOnCPU(snapshot, queued >= procs)
	cost += (b.paused() - pausedBefore) * time.Duration(max(others, 0))
	if b.onlyOne = b.cost == 0; b.onlyOne {
		b.cost = cost
	}
	b.cost += (cost - b.cost) / 4
}

func (b *budget) read(metric string) metrics.Value {
	b.reading[0].Name = metric
	metrics.Read(b.reading[:])
	return b.reading[0].Value
}

func (b *budget) count(metric string, ifUnknown int) int {
	if v := b.read(metric); v.Kind() == metrics.KindUint64 {
		return int(v.Uint64())
	}
	return ifUnknown
}

// paused returns, to within a histogram's bucket, how long the world has been
// stopped in all for anything but garbage collection.
func (b *budget) paused() time.Duration {
	pauses := b.read("/sched/pauses/total/other:seconds")
	if pauses.Kind() != metrics.KindFloat64Histogram {
		return 0
	}
	h := pauses.Float64Histogram()
	seconds := 0.0
	for i, count := range h.Counts {
		if low := h.Buckets[i]; !math.IsInf(low, 0) {
			seconds += low * float64(count)
		}
	}
	return time.Duration(seconds * float64(time.Second))
}

// leastGap returns the shortest mean time between snapshots that is affordable.
func (b *budget) leastGap(procs int) time.Duration {
	return time.Duration(float64(b.cost) / (budgetShare * float64(procs)))
}

// nextGap returns the time from the start of one snapshot to that of the next.
// A gap pays for the snapshot that follows it. The first gap also pays for the one
// before it, or every session would go over the budget by one snapshot.
func (b *budget) nextGap(period time.Duration, procs int, jitter float64) time.Duration {
	gaps := jitter
	if b.onlyOne {
		gaps++
	}
	return time.Duration(max(float64(period)*jitter, float64(b.leastGap(procs))*gaps))
}

// jitter returns a factor with a mean of 1, to keep snapshots out of step with
// whatever the host does on a timer.
func jitter() float64 { return 0.5 + rand.Float64() }

func elapsed(fn func()) time.Duration {
	start := time.Now()
	fn()
	return time.Since(start)
}
