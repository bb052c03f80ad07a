package blackbox

import "time"

const (
	// The execution trace gets what the events leave of bytesPerSecond. What is not used is
	// saved up, to at most maxAllowance.
	bytesPerSecond = 600_000
	maxAllowance   = 3 << 20

	// Even a service whose events leave nothing is sampled for a burst after each longest rest.
	shortestBurst = 2 * time.Second
	longestRest   = 30 * time.Second
)

// allowance decides how much of the execution trace is taken.
//
// A service that switches goroutines and threads too often for its trace to be kept is also
// the one that pays most for the tracer and for perf events. So once the allowance is spent
// both rest, until it is saved up again: nobody pays for a trace that would be thrown away.
type allowance struct {
	bytes   int64
	updated time.Time
	largest int64 // generation of the trace, since the last rest

	resting bool
	since   time.Time // when that last changed
}

func newAllowance(now time.Time) allowance {
	return allowance{bytes: maxAllowance / 2, updated: now, since: now}
}

func (a *allowance) spend(bytes int64) { a.bytes -= bytes }

// admits reports whether a generation of this size may be written.
func (a *allowance) admits(size int64) bool {
	a.largest = max(a.largest, size)
	return size <= a.bytes
}

// update adds what the time since the last call has earned, and reports whether resting changed.
func (a *allowance) update(now time.Time) (changed bool) {
	a.bytes = min(max(a.bytes, -maxAllowance)+int64(now.Sub(a.updated).Seconds()*bytesPerSecond), maxAllowance)
	a.updated = now
	if lasted := now.Sub(a.since); a.resting {
		changed = a.bytes == maxAllowance || lasted >= longestRest
	} else {
		changed = a.bytes < 2*a.largest && lasted >= shortestBurst // the trace comes two generations at a time
	}
	if changed {
		a.resting, a.since, a.largest = !a.resting, now, 0
	}
	return changed
}
