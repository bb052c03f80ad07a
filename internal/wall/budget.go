package wall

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

	pauses [1]metrics.Sample
}

// charge runs a snapshot and takes in its cost: its own time on a processor, and
// the time that it kept the other processors stopped.
func (b *budget) charge(snapshot func()) {
	pausedBefore := b.paused()
	cost := timeOnCPU(snapshot)
	cost += (b.paused() - pausedBefore) * time.Duration(runtime.GOMAXPROCS(0)-1)
	if b.cost == 0 {
		b.cost = cost
	}
	b.cost += (cost - b.cost) / 4
}

// paused returns, to within a histogram's bucket, how long the world has been
// stopped in all for anything but garbage collection.
func (b *budget) paused() time.Duration {
	b.pauses[0].Name = "/sched/pauses/total/other:seconds"
	metrics.Read(b.pauses[:])
	if b.pauses[0].Value.Kind() != metrics.KindFloat64Histogram {
		return 0
	}
	h := b.pauses[0].Value.Float64Histogram()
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

// jitter returns a factor with a mean of 1, to keep snapshots out of step with
// whatever the host does on a timer.
func jitter() float64 { return 0.5 + rand.Float64() }

func elapsed(fn func()) time.Duration {
	start := time.Now()
	fn()
	return time.Since(start)
}
