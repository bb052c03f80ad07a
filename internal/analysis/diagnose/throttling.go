package diagnose

import (
	"fmt"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
)

// checkThrottling finds a container that the kernel stops for having used up its CPU quota.
func checkThrottling(f *facts) (found []*Finding, cannotTell string) {
	if why := f.whyNoReadings(); why != "" {
		return nil, why
	}
	now := f.latest()
	if now.throttled < 0 {
		return nil, "This system does not say whether the process is throttled: it has no cgroup with a CPU controller."
	}
	// The kernel adds up the time of each CPU that it stops.
	stopped := mean(f.recent(), func(r reading) float64 { return max(r.throttled, 0).Seconds() / r.interval.Seconds() })
	if stopped < 0.1 {
		return nil, ""
	}
	where, at := f.busiest()
	finding := &Finding{
		Severity: Warning,
		Summary: fmt.Sprintf("The container is throttled: it used up its quota of %s, and the kernel held its threads back for %.0fms in each second.%s",
			cpus(now.cpuLimit), 1000*stopped, where),
		Advice:   "Raise the container's CPU limit, or use less CPU.",
		Evidence: Evidence{"cpuLimit": now.cpuLimit, "throttledPerSecond": stopped, "gomaxprocs": now.procs},
	}
	if float64(now.procs) > max(now.cpuLimit+1, 2) {
		finding.Advice += fmt.Sprintf(" With GOMAXPROCS at %s the quota goes in a short burst, so bring that nearer to the limit.", words.Number(now.procs))
	}
	return []*Finding{f.dig(finding, askCPU, "").placed(at)}, ""
}
