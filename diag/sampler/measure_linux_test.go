package sampler

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"
)

// attempt is one of measure's tries.
type attempt struct {
	misses       []string
	stolenBefore time.Duration
}

var trying *attempt

// measure runs a test of the sampler's accuracy. A hypervisor that holds back one
// CPU for a moment spoils such a figure once, and a fault spoils it every time,
// so what [miss] reports is measured again. Any other failure is final.
func measure(t *testing.T, test func(t *testing.T)) {
	t.Helper()
	defer func() { trying = nil }()
	const tries = 5
	began, stolenBefore := time.Now(), stolenTime()
	for try := 1; try <= tries; try++ {
		trying = &attempt{stolenBefore: stolenTime()}
		if !t.Run(fmt.Sprint("try ", try), test) || len(trying.misses) == 0 {
			return
		}
	}
	report := strings.Join(trying.misses, "\n")
	if share := float64(stolenTime()-stolenBefore) / float64(time.Since(began)) / float64(runtime.NumCPU()); share > 0.1 {
		t.Skipf("the hypervisor took %.0f%% of the CPUs' time, so this cannot be measured:\n%s", 100*share, report)
	}
	t.Errorf("in the last of %d tries:\n%s", tries, report)
}

// miss reports a figure that is off.
func miss(t *testing.T, format string, args ...any) {
	t.Helper()
	if trying == nil {
		t.Errorf(format, args...)
		return
	}
	t.Logf(format, args...)
	trying.misses = append(trying.misses, fmt.Sprintf(format, args...))
}

// near wants got to be within a share of want.
func near(t *testing.T, what string, got, want time.Duration, share float64) {
	t.Helper()
	if (got - want).Abs() > time.Duration(share*float64(want)) {
		miss(t, "%s is %v, want %v within %.0f%%", what, got, want, 100*share)
	}
}

// wantAbout is near for the perf engine, whose clock also counts what a hypervisor takes.
func wantAbout(t *testing.T, what string, got, want time.Duration) {
	t.Helper()
	near(t, what, max(got-(stolenTime()-trying.stolenBefore), min(got, want)), want, 0.15)
}

// wantSamples wants a session to have some time in each function.
func wantSamples(t *testing.T, s *session, functions ...string) {
	t.Helper()
	for _, function := range functions {
		if s.timeIn(function) == 0 {
			miss(t, "no sample is in %s", function)
		}
	}
}

// stolenTime returns how long a hypervisor has kept this machine's CPUs waiting.
func stolenTime() time.Duration {
	stat, _ := os.ReadFile("/proc/stat")
	var other, ticks int64
	_, _ = fmt.Sscanf(string(stat), "cpu %d %d %d %d %d %d %d %d", &other, &other, &other, &other, &other, &other, &other, &ticks)
	return time.Duration(ticks) * 10 * time.Millisecond
}
