package diagnose

import (
	"fmt"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
)

// leastDescriptorLeak is more new descriptors than a pool that is filling opens.
const leastDescriptorLeak = 50

// checkDescriptors finds file descriptors that are running out, or that leak.
func checkDescriptors(f *facts) (found []*Finding, cannotTell string) {
	if why := f.whyNoReadings(); why != "" {
		return nil, why
	}
	now := f.latest()
	if now.fds < 0 {
		return nil, "This system does not say how many descriptors the process has open."
	}
	// Each request in flight has its client's connection.
	rise := f.series(func(r reading) int64 { return r.fds - max(r.inFlight, 0) }).Rise(leastDescriptorLeak)
	nearlyOut := now.fdLimit > 0 && float64(now.fds) >= 0.8*float64(now.fdLimit)
	if rise == nil && !nearlyOut {
		return nil, ""
	}
	finding := &Finding{
		Severity: criticalIf(now.fdLimit > 0 && float64(now.fds) >= 0.95*float64(now.fdLimit)),
		Summary:  fmt.Sprintf("The process has %s open, of the %s that it may.", words.Count(now.fds, "file descriptor"), words.Number(now.fdLimit)),
		Advice: fmt.Sprintf("Close each file, connection and response body, or raise the limit if they are all needed. On the host, ls -l /proc/%d/fd shows what they are.",
			f.info.Process.PID),
		Evidence: Evidence{"descriptors": now.fds, "limit": now.fdLimit, "growth": rise.Change()},
	}
	if rise != nil {
		finding.Summary += fmt.Sprintf(" They grew by %s in %s.", words.Number(rise.Change()), words.Duration(rise.Span()))
		if left := float64(now.fdLimit-now.fds) / rise.PerSecond(); left > 0 && left < 24*3600 {
			finding.Summary += fmt.Sprintf(" At that pace they run out in %s.", time.Duration(left+1)*time.Second)
		}
	}
	return []*Finding{f.dig(finding, askGoroutines, "")}, ""
}
