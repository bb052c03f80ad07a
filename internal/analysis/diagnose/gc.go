package diagnose

import (
	"fmt"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
)

// checkGC finds a garbage collector that takes much of the CPUs.
func checkGC(f *facts) (found []*Finding, cannotTell string) {
	if why := f.whyNoReadings(); why != "" || !f.isThrashing() {
		return nil, why
	}
	now := f.latest()
	rate := mean(f.recent(), func(r reading) float64 { return r.allocRate })
	finding := &Finding{
		Severity: Warning,
		Summary: fmt.Sprintf("The garbage collector takes %.1f of %s: the program allocates %s a second, and %s is live.",
			f.gcCores(), cpus(now.cores()), words.Size(int64(rate)), words.Size(now.liveBytes)),
		Advice:   "Allocate less, or raise GOGC if there is memory to spare.",
		Evidence: Evidence{"gcCPU": f.gcCores(), "allocBytesPerSecond": rate, "liveBytes": now.liveBytes},
	}
	if now.limitBytes > 0 && float64(now.runtimeBytes) >= nearLimit*float64(now.limitBytes) {
		finding.Advice = fmt.Sprintf("It runs so often to stay under GOMEMLIMIT, which is %s. Raise that, or allocate less.", words.Size(now.limitBytes))
	}
	if p, bytes := f.places.top(func(p *place) int64 { return p.allocated }); p != nil {
		finding.Summary += fmt.Sprintf(" The most, about %s in %s, is allocated in %s.", words.Size(bytes), words.Duration(f.span()), p.at)
		finding.placed(p.at)
	}
	return []*Finding{f.dig(finding, askAllocations, "")}, ""
}

// gcCores returns how many CPUs the collector has kept busy of late. The runtime counts the
// time that its workers were scheduled, which on a crowded machine is more than they ran.
func (f *facts) gcCores() float64 {
	recent := f.recent()
	return min(mean(recent, func(r reading) float64 { return r.gcCPU }), mean(recent, cpuOf))
}

// isThrashing reports whether the collector runs most of the time. While it runs it takes
// a quarter of the CPUs from the program, and besides those any that are idle.
func (f *facts) isThrashing() bool {
	recent, now := f.recent(), f.latest()
	return now.gcCycles-f.readings[0].gcCycles >= 3 &&
		mean(recent, func(r reading) float64 { return r.gcCPU }) >= 0.25*now.cores() &&
		mean(recent, func(r reading) float64 { return r.gcCPU - r.gcIdleCPU }) >= 0.15*now.cores()
}
