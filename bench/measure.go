//go:build linux

package main

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// series holds one contender's result in each round.
type series []float64

// interleave runs each contender once a round, starting each round with another
// one, so that the machine's drift falls on all alike. A first round warms up
// and is not counted.
func interleave(rounds int, contenders ...func() float64) []series {
	results := make([]series, len(contenders))
	for round := range min(rounds, max(*mostFlag, 1)) + 1 {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			if v := contenders[i](); round > 0 {
				results[i] = append(results[i], v)
			}
		}
	}
	return results
}

// estimate is a figure, with its 95% confidence interval if it has one.
type estimate struct{ value, low, high float64 }

// exactly is a figure that was counted, or measured once.
func exactly(v float64) estimate { return estimate{v, v, v} }

// mean returns the arithmetic mean, with Student's interval.
func (s series) mean() estimate {
	n := float64(len(s))
	var sum, squares float64
	for _, v := range s {
		sum += v
	}
	mean := sum / n
	if len(s) < 2 {
		return exactly(mean)
	}
	for _, v := range s {
		squares += (v - mean) * (v - mean)
	}
	half := studentT(len(s)-1) * math.Sqrt(squares/(n-1)/n)
	return estimate{mean, mean - half, mean + half}
}

// studentT returns the 97.5th percentile of Student's t; past the table, to within 1%.
func studentT(degrees int) float64 {
	if table := []float64{12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26}; degrees <= len(table) {
		return table[degrees-1]
	}
	return 1.96 + 2.6/float64(degrees)
}

// quantile returns the value that a share q of the series is at or under.
func (s series) quantile(q float64) float64 {
	return slices.Sorted(slices.Values(s))[max(int(math.Ceil(q*float64(len(s))))-1, 0)]
}

// ratio returns the geometric mean of a/b, pairing the rounds of one interleave.
func ratio(a, b series) estimate {
	logs := make(series, len(a))
	for i := range a {
		logs[i] = math.Log(a[i] / b[i])
	}
	m := logs.mean()
	return estimate{math.Exp(m.value), math.Exp(m.low), math.Exp(m.high)}
}

// target is what a figure should reach. The zero target is none.
type target struct {
	sign  string
	bound float64
}

var noTarget target

func atMost(bound float64) target  { return target{"≤", bound} }
func atLeast(bound float64) target { return target{"≥", bound} }

func (t target) holds(v float64) bool {
	return t.sign == "≤" && v <= t.bound || t.sign == "≥" && v >= t.bound
}

// report prints one figure. A missed target is a result, not an error.
func report(what string, e estimate, unit string, t target) {
	figure := fmt.Sprintf("%s %s", digits(e.value), unit)
	if e.low != e.high {
		figure += fmt.Sprintf(" [%s, %s]", digits(e.low), digits(e.high))
	}
	verdict := ""
	if t != noTarget {
		verdict = fmt.Sprintf("%s %g: ", t.sign, t.bound)
		switch {
		case !t.holds(e.value):
			verdict += "MISSED"
		case t.holds(e.low) && t.holds(e.high):
			verdict += "met"
		default:
			verdict += "met, within the noise"
		}
	}
	fmt.Printf("  %-60s %-38s %s\n", what, figure, verdict)
}

func digits(v float64) string {
	if math.Abs(v) >= 1000 {
		return fmt.Sprintf("%.0f", v)
	}
	return fmt.Sprintf("%.4g", v)
}

// nsPerOp returns a contender that times loop(n), which does its work n times.
func nsPerOp(n int, loop func(n int)) func() float64 {
	n = max(int(float64(n)**scaleFlag), 1)
	return func() float64 {
		start := time.Now()
		loop(n)
		return float64(time.Since(start)) / float64(n)
	}
}

// throughput calls op from so many goroutines for d, and returns the calls a second.
func throughput(workers int, d time.Duration, op func()) float64 {
	var calls atomic.Int64
	var wg sync.WaitGroup
	start := time.Now()
	for range workers {
		wg.Go(func() {
			var n int64
			for ; time.Since(start) < d; n++ {
				op()
			}
			calls.Add(n)
		})
	}
	wg.Wait()
	return float64(calls.Load()) / time.Since(start).Seconds()
}

// processCPU returns the CPU time that the process has used, by getrusage.
func processCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // cannot fail with these arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// burn does a fixed amount of arithmetic. Work that waits for a clock instead
// would hide any time that is stolen from it.
//
//go:noinline
func burn(steps int) {
	x := uint64(steps)
	for range steps {
		x = x*6364136223846793005 + x>>29
	}
	runtime.KeepAlive(x)
}

// stepsFor returns the argument with which burn takes about d.
func stepsFor(d time.Duration) int {
	const probe = 2_000_000
	best := time.Duration(math.MaxInt64)
	for range 5 {
		start := time.Now()
		burn(probe)
		best = min(best, time.Since(start))
	}
	return int(float64(d) / float64(best) * probe)
}
