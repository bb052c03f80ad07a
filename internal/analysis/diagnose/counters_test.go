package diagnose

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/goroutines"
)

// judgeReadings judges ten seconds of a healthy process's counters, as change alters them.
func judgeReadings(change func(second int64, r *reading)) *Report {
	f := &facts{from: 1, to: 1 + 10e9, goroutines: &goroutines.Report{}, target: Target{File: "my trace.nettrace"}}
	for second := range int64(11) {
		r := reading{
			at: 1 + second*1e9, interval: time.Duration(min(second, 1)) * time.Second, cpu: 1, cpuLimit: 4, procs: 4, gcCPU: 0.05, gcCycles: second,
			runtimeBytes: 300 << 20, heapBytes: 150 << 20, liveBytes: 100 << 20, goalBytes: 200 << 20, containerBytes: 300 << 20,
			goroutines: 500, threads: 12, fds: 100, fdLimit: 1024,
		}
		change(second, &r)
		f.readings = append(f.readings, r)
	}
	return f.judge()
}

func TestRulesOnCounters(t *testing.T) {
	for _, c := range []struct {
		name, want string // the kinds found, or "?" and one that it cannot tell
		change     func(int64, *reading)
	}{
		{"healthy", "", func(int64, *reading) {}},
		{"throttled", "throttling", func(_ int64, r *reading) { r.throttled = 400 * time.Millisecond }},
		{"throttled at the start", "", func(s int64, r *reading) { r.throttled = time.Duration(max(3-s, 0)) * 300 * time.Millisecond }},
		{"no cgroup", "?throttling", func(_ int64, r *reading) { r.throttled = -1 }},
		{"garbage", "gc", func(_ int64, r *reading) { r.cpu, r.gcCPU = 3, 1.5 }},
		{"busy", "", func(_ int64, r *reading) { r.cpu, r.gcCPU, r.runnable, r.schedLatency = 4, 0.4, 3, 10*time.Millisecond }},
		{"overloaded", "cpu", func(_ int64, r *reading) { r.cpu, r.runnable, r.schedLatency = 4, 60, 200*time.Millisecond }},
		{"at GOMEMLIMIT", "memory-limit gc cpu", func(_ int64, r *reading) {
			r.limitBytes, r.liveBytes, r.goalBytes = 300<<20, 270<<20, 280<<20
			r.cpu, r.gcCPU, r.runnable, r.schedLatency = 4, 2, 60, 200*time.Millisecond
		}},
		{"GOGC=off under GOMEMLIMIT", "", func(_ int64, r *reading) { r.limitBytes, r.goalBytes, r.containerLimit = 300<<20, 280<<20, 320<<20 }},
		{"a full container", "memory-limit", func(_ int64, r *reading) { r.containerLimit = 310 << 20 }},
		{"a growing heap", "heap-growth", func(s int64, r *reading) { r.liveBytes += s * 20 << 20 }},
		{"a warm cache", "", func(s int64, r *reading) { r.liveBytes += min(s, 5) * 20 << 20 }},
		{"no collection", "?heap-growth", func(s int64, r *reading) { r.gcCycles, r.heapBytes = 0, r.heapBytes+s<<20 }},
		{"more goroutines", "goroutine-growth", func(s int64, r *reading) { r.goroutines += 50 * s }},
		{"more clients", "", func(s int64, r *reading) { r.inFlight, r.goroutines, r.fds = 25*s, r.goroutines+50*s, r.fds+25*s }},
		{"descriptors run out", "descriptors", func(_ int64, r *reading) { r.fds = 1020 }},
		{"descriptors not known", "?descriptors", func(_ int64, r *reading) { r.fds = -1 }},
		{"more threads", "threads", func(s int64, r *reading) { r.threads += 6 * s }},
		{"many CPUs", "", func(_ int64, r *reading) { r.procs, r.cpuLimit, r.threads = 128, 128, 190 }},
	} {
		r := judgeReadings(c.change)
		var kinds []string
		for _, f := range r.Findings {
			if kinds = append(kinds, f.Kind); !strings.Contains(f.Command, " 'my trace.nettrace'") {
				t.Errorf("%s: the command is %q", c.name, f.Command)
			}
		}
		if i := slices.IndexFunc(r.Unknown, func(u Unknown) bool { return "?"+u.Kind == c.want }); i >= 0 {
			kinds = append(kinds, c.want)
		}
		if got := strings.Join(kinds, " "); got != c.want {
			t.Errorf("%s: got %q, want %q: %s", c.name, got, c.want, r.Summary)
		}
	}
}
