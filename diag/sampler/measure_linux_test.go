package sampler

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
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

// measure runs a test of the sampler's accuracy. A busy machine spoils such a figure now
// and then, and a fault spoils it often, so what [miss] reports is decided by a majority:
// two good tries with at most one bad, or three of five. Any other failure is final.
func measure(t *testing.T, test func(t *testing.T)) {
	t.Helper()
	defer func() { trying = nil }()
	const mostStolen = 5
	var good, stolen int
	var bad []string
	for try := 1; good < 2 || good <= len(bad); try++ {
		began := time.Now()
		trying = &attempt{stolenBefore: stolenTime()}
		var skipped bool
		if !t.Run(fmt.Sprint("try ", try), func(t *testing.T) { defer func() { skipped = t.Skipped() }(); test(t) }) {
			return
		}
		switch share := float64(stolenTime()-trying.stolenBefore) / float64(time.Since(began)) / float64(runtime.NumCPU()); {
		case skipped:
			t.SkipNow()
		case len(trying.misses) == 0:
			good++
		case share > 0.1 && stolen < mostStolen:
			stolen++ // a hypervisor had the CPUs, so this try says nothing
		default:
			if bad = append(bad, strings.Join(trying.misses, "; ")); len(bad) == 3 {
				t.Fatalf("%d tries were good, and these were not:\n%s", good, strings.Join(bad, "\n"))
			}
		}
	}
}

// skipWithoutPerf skips a test that perf refused. Under CI that is a failure where the
// kernel has perf and its settings let this user have it.
func skipWithoutPerf(t *testing.T, refusal any) {
	t.Helper()
	setting, err := os.ReadFile("/proc/sys/kernel/perf_event_paranoid")
	paranoid, _ := strconv.Atoi(strings.TrimSpace(string(setting)))
	if os.Getenv("CI") != "" && err == nil && paranoid <= 2 && (runtime.GOARCH == "amd64" || runtime.GOARCH == "arm64") {
		t.Fatalf("this kernel has perf, but: %v", refusal)
	}
	t.Skipf("no perf events here: %v", refusal)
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
	if got == 0 {
		t.Errorf("%s has no sample at all, want %v", what, want)
	} else if (got - want).Abs() > time.Duration(share*float64(want)) {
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
			t.Errorf("no sample is in %s", function)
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
