package rules

import (
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/analysis/trend"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// ManyThreads is goroutines that each hold a thread, in a system call or in C.
type ManyThreads struct {
	Rise    trend.Series // nil unless they grow
	InCalls *Goroutines  // a large group that is in system calls, or nil
}

func manyThreads(f *Facts) []*Finding {
	now := f.Counters.Now()
	fault := ManyThreads{Rise: f.Counters.Series(func(r model.Reading) int64 { return r.Threads }).Rise(threshold.ThreadLeak + now.Procs)}
	var inCalls int64
	var most Most
	for _, g := range f.Goroutines {
		if g.State != frames.Syscall {
			continue
		}
		inCalls += g.Count()
		if fault.InCalls == nil && g.Count() >= threshold.ThreadHolders {
			fault.InCalls, most.At = g, g.At
		}
	}
	// The runtime keeps the threads that a burst once needed, and those do no harm.
	idle := f.has(SawGoroutines) && inCalls < threshold.SpareThreads/2 && now.Goroutines < now.Threads/2
	if fault.Rise == nil && (now.Threads < threshold.SpareThreads+threshold.ThreadsPerCPU*now.Procs || idle) {
		return nil
	}
	return []*Finding{measured(criticalIf(now.Threads >= threshold.NearThreadLimit), fault, most)}
}
