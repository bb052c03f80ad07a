package diagnose

import (
	"fmt"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
)

const (
	// spareThreads is how many a healthy process may have beyond one for each CPU.
	spareThreads = 100
	// fatalThreads is where the runtime ends the process, unless the host has set another limit.
	fatalThreads = 10_000
)

// checkThreads finds goroutines that each hold a thread, in a system call or in C.
func checkThreads(f *facts) (found []*Finding, cannotTell string) {
	if why := f.whyNoReadings(); why != "" {
		return nil, why
	}
	now := f.latest()
	rise := f.series(func(r reading) int64 { return r.threads }).Rise(spareThreads/4 + now.procs)
	var inCalls int64
	finding := &Finding{
		Severity: criticalIf(now.threads >= fatalThreads*8/10),
		Summary:  fmt.Sprintf("The process has %s for %s.", words.Count(now.threads, "thread"), cpus(now.cores())),
		Advice:   "A goroutine holds a thread while it is in a system call, in C, or locked to one. Bound how many can be at once: at 10,000 threads the runtime ends the process.",
		Evidence: Evidence{"threads": now.threads, "growth": rise.Change()},
	}
	if rise != nil {
		finding.Summary += fmt.Sprintf(" They grew by %s in %s.", words.Number(rise.Change()), words.Duration(rise.Span()))
	}
	for _, g := range f.goroutines.Groups {
		if g.IsInSyscall() {
			if inCalls += g.Count; finding.At == nil && g.Count >= spareThreads/10 {
				finding.Summary += " " + g.Summary
				finding.placed(g.At)
			}
		}
	}
	// The runtime keeps the threads that a burst once needed, and those do no harm.
	idle := f.goroutines.Counts > 0 && inCalls < spareThreads/2 && now.goroutines < now.threads/2
	if rise == nil && (now.threads < spareThreads+2*now.procs || idle) {
		return nil, ""
	}
	return []*Finding{f.dig(finding, askGoroutines, "")}, ""
}
