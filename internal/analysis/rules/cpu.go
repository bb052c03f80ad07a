package rules

import (
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
)

// Most is the function that has the most of something. It is zero if no sample says.
type Most struct {
	At     model.Frame
	Amount int64
}

func (f *Facts) most(amount func(*model.Function) int64) Most {
	if top, most := f.Samples.Top(amount); top != nil {
		return Most{top.At, most}
	}
	return Most{}
}

func (f *Facts) busiest() Most { return f.most(func(p *model.Function) int64 { return p.CPU }) }

// measured returns a finding of the counters. That the function with the most is the one to change is a guess.
func measured(severity Severity, fault any, most Most) *Finding {
	return &Finding{Severity: severity, Basis: Measured, Key: CauseKey{Func: most.At.Func}, Fault: fault, At: most.At, Culprits: guessed(most.At)}
}

// Overloaded is more work than there are CPUs for. CPUs that are merely all in use are no fault.
type Overloaded struct {
	Used, Queued float64
	Wait         time.Duration
	Busiest      Most
	// Crowded says that other processes seem to take the rest of the CPUs.
	Crowded bool
}

func overloaded(f *Facts) []*Finding {
	c := &f.Counters
	// The runtime times only some of the waits, so a reading may have seen none.
	wait := time.Duration(c.Lately(func(r model.Reading) float64 { return float64(r.SchedLatency) }))
	queued := c.ShareLately(func(r model.Reading) bool { return r.Runnable >= threshold.QueuedPerCPU*r.Procs })
	if queued < threshold.QueuedShare || wait < threshold.LongQueue {
		return nil
	}
	fault := Overloaded{Used: c.Lately(cpuOf), Queued: c.Lately(func(r model.Reading) float64 { return float64(r.Runnable) }), Wait: wait, Busiest: f.busiest()}
	fault.Crowded = fault.Used < threshold.OwnCPUShare*c.Now().Cores()
	return []*Finding{measured(Warning, fault, fault.Busiest)}
}

func cpuOf(r model.Reading) float64 { return r.CPU }

// Throttled is a container that the kernel stops for having used up its CPU quota.
type Throttled struct {
	Share   float64 // of the time. The kernel adds up that of each CPU that it stops.
	Busiest Most
	// Bursty says that GOMAXPROCS is far above the quota.
	Bursty bool
}

func throttled(f *Facts) []*Finding {
	share := f.Counters.Lately(func(r model.Reading) float64 { return max(r.Throttled, 0).Seconds() / r.Interval.Seconds() })
	if share < threshold.ThrottledShare {
		return nil
	}
	now := f.Counters.Now()
	fault := Throttled{share, f.busiest(), float64(now.Procs) > max(now.CPULimit+1, threshold.FewestProcs)}
	return []*Finding{measured(Warning, fault, fault.Busiest)}
}

// Thrashing is a garbage collector that takes much of the CPUs.
type Thrashing struct {
	Cores, AllocRate float64
	Allocator        Most
	// AtLimit says that it runs so often to stay under GOMEMLIMIT.
	AtLimit bool
}

func thrashing(f *Facts) []*Finding {
	if !f.isThrashing() {
		return nil
	}
	now := f.Counters.Now()
	fault := Thrashing{
		Cores: f.gcCores(), AllocRate: f.Counters.Lately(func(r model.Reading) float64 { return r.AllocRate }),
		Allocator: f.most(func(p *model.Function) int64 { return p.Allocated }),
		AtLimit:   now.LimitBytes > 0 && float64(now.RuntimeBytes) >= threshold.NearGoLimit*float64(now.LimitBytes),
	}
	return []*Finding{measured(Warning, fault, fault.Allocator)}
}

func gcCPUOf(r model.Reading) float64 { return r.GCCPU }

// gcCores returns how many CPUs the collector has kept busy of late. The runtime counts the
// time that its workers were scheduled, which on a crowded machine is more than they ran.
func (f *Facts) gcCores() float64 { return min(f.Counters.Lately(gcCPUOf), f.Counters.Lately(cpuOf)) }

// isThrashing reports whether the collector runs most of the time.
func (f *Facts) isThrashing() bool {
	c := &f.Counters
	return f.has(TwoReadings) && c.Collections() >= threshold.ThrashingCycles &&
		c.Lately(gcCPUOf) >= threshold.ThrashingShare*c.Now().Cores() &&
		c.Lately(func(r model.Reading) float64 { return r.GCCPU - r.GCIdleCPU }) >= threshold.ThrashingBusyShare*c.Now().Cores()
}
