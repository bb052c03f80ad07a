package diagnose

import (
	"fmt"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
)

// nearLimit is the share of a limit from which a process counts as being at it.
const nearLimit = 0.85

// checkMemoryLimit finds a heap that has filled GOMEMLIMIT, and a container that is about to be killed.
func checkMemoryLimit(f *facts) (found []*Finding, cannotTell string) {
	if why := f.whyNoReadings(); why != "" {
		return nil, why
	}
	now := f.latest()
	where, at := f.largest()
	evidence := func() Evidence {
		return Evidence{"liveBytes": now.liveBytes, "memoryLimitBytes": now.limitBytes, "containerLimitBytes": now.containerLimit}
	}
	if shareOfTime(f.recent(), reading.isAtGoLimit) >= 0.5 || now.limitBytes > 0 && now.liveBytes >= now.limitBytes {
		found = append(found, f.dig(&Finding{
			Severity: criticalIf(f.isThrashing() || now.liveBytes >= now.limitBytes),
			Summary: fmt.Sprintf("The heap is at its limit: %s is live and GOMEMLIMIT is %s, so the garbage collector ran %s in %s and took %.1f of %s.%s",
				words.Size(now.liveBytes), words.Size(now.limitBytes), words.Count(now.gcCycles-f.readings[0].gcCycles, "time"), words.Duration(f.span()),
				f.gcCores(), cpus(now.cores()), where),
			Advice: "Raise GOMEMLIMIT, and the container's limit with it, or keep less alive.", Evidence: evidence(),
		}, askHeap, "").placed(at))
	}
	// Below GOMEMLIMIT the runtime makes room by itself.
	protected := now.limitBytes > 0 && now.limitBytes < now.containerLimit && len(found) == 0
	if now.containerLimit > 0 && float64(now.containerBytes) >= 0.9*float64(now.containerLimit) && !protected {
		advice := "Raise the container's limit, or keep less alive."
		if now.limitBytes <= 0 && now.liveBytes < now.containerLimit*2/3 {
			advice = fmt.Sprintf("Set GOMEMLIMIT to about %s, so that garbage is collected before the limit is reached.", words.Size(now.containerLimit/10*8))
		}
		found = append(found, f.dig(&Finding{
			Severity: Critical,
			Summary: fmt.Sprintf("The container uses %s of its memory limit of %s, past which the kernel kills the process. %s of Go's heap is live.%s",
				words.Size(now.containerBytes), words.Size(now.containerLimit), words.Size(now.liveBytes), where),
			Advice: advice, Evidence: evidence(),
		}, askHeap, "").placed(at))
	}
	return found, ""
}

// isAtGoLimit reports whether GOMEMLIMIT leaves the collector little room. Being near the
// limit is not enough: with GOGC=off a healthy heap grows to it in every cycle.
func (r reading) isAtGoLimit() bool {
	limit := float64(r.limitBytes)
	return limit > 0 && (float64(r.liveBytes) >= nearLimit*limit ||
		float64(r.runtimeBytes) >= nearLimit*limit && float64(r.goalBytes) <= 1.4*float64(r.liveBytes))
}
