package activity

import (
	"math/bits"
	"runtime/metrics"
	"sync/atomic"
	"time"
)

// Each power of two of nanoseconds is split into 16 buckets, so a bucket's middle
// is within about 3% of what it holds. The last ends at some ten hours.
const (
	splitBits = 4
	split     = 1 << splitBits
	buckets   = 42 * split
)

type counters struct {
	latency [buckets]atomic.Uint64
	streams atomic.Uint64 // requests whose length is no latency
	errors  atomic.Uint64
}

var totals counters

func (c *counters) add(d time.Duration, stream, failed bool) {
	if stream {
		c.streams.Add(1)
	} else {
		c.latency[bucketOf(d)].Add(1)
	}
	if failed {
		c.errors.Add(1)
	}
}

func bucketOf(d time.Duration) int {
	ns := uint64(max(d, 0))
	shift := max(bits.Len64(ns)-splitBits-1, 0)
	return min(shift*split+int(ns>>shift), buckets-1)
}

func bucketStart(i int) time.Duration {
	shift := max(i/split-1, 0)
	return time.Duration(i-shift*split) << shift
}

// Totals returns the latency of every request that has been watched, in seconds,
// how many more were streams, and how many of both failed.
func Totals() (latency *metrics.Float64Histogram, streams, errors uint64) {
	// Read first, so that no error is counted before its request.
	errors = totals.errors.Load()
	latency = &metrics.Float64Histogram{Counts: make([]uint64, buckets), Buckets: make([]float64, buckets+1)}
	for i := range buckets {
		latency.Counts[i] = totals.latency[i].Load()
		latency.Buckets[i+1] = bucketStart(i + 1).Seconds()
	}
	return latency, totals.streams.Load(), errors
}
