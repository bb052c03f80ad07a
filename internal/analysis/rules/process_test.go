package rules_test

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/testkit/scripted"
)

const mib = 1 << 20

// steady is a change of the counters that lasts all the while.
func steady(changed ...scripted.Values) func(time.Duration, scripted.Values) {
	return func(_ time.Duration, v scripted.Values) {
		for _, some := range changed {
			maps.Copy(v, some)
		}
	}
}

// rising is a change in which counters grow by so much each second.
func rising(perSecond map[string]int) func(time.Duration, scripted.Values) {
	return func(at time.Duration, v scripted.Values) {
		for name, rate := range perSecond {
			v[name] = int64(v[name].(int)) + int64(float64(rate)*at.Seconds())
		}
	}
}

func container(used, limit, kill int) scripted.Values {
	return scripted.Values{"containerMemoryBytes": used * mib, "containerLimitBytes": limit * mib, "containerMaxBytes": kill * mib}
}

var (
	queueForCPUs = scripted.Values{"cpu": 4.0, "runnable": 60, "schedLatencyP99": 200 * ms}
	atGoLimit    = scripted.Values{
		"memoryLimitBytes": 300 * mib, "runtimeBytes": 300 * mib, "heapLiveBytes": 270 * mib, "heapGoalBytes": 280 * mib, "cpu": 3.0, "gcCPU": 2.0,
	}
)

func TestRulesOnCounters(t *testing.T) {
	type values = scripted.Values
	for _, c := range []struct {
		name, want string
		change     func(time.Duration, values)
		says       string
	}{
		{"healthy", "", nil, "Nothing stands out"},
		{"throttled", "throttling", steady(values{"throttled": 100 * ms}), "400ms in each second"},
		{"throttled in bursts", "throttling", steady(values{"throttled": 100 * ms, "cpuLimit": 0.5}), "GOMAXPROCS at 4"},
		{"throttled at the start", "", func(at time.Duration, v values) { v["throttled"] = max(3*time.Second-at, 0) / 20 }, ""},
		{"no cgroup", "?throttling", steady(values{"throttled": time.Duration(-1)}), "no cgroup"},
		{"garbage", "gc", steady(values{"cpu": 3.0, "gcCPU": 1.5}), "takes 1.5 of 4 CPUs"},
		{"a collector on idle CPUs", "", steady(values{"cpu": 2.0, "gcCPU": 1.5, "gcIdleCPU": 1.3}), ""},
		{"one long collection", "", steady(values{"cpu": 3.0, "gcCPU": 1.5, "gcCycles": 7}), ""},
		{"busy", "", steady(values{"cpu": 4.0, "gcCPU": 0.4, "runnable": 3, "schedLatencyP99": 10 * ms}), ""},
		{"overloaded", "cpu", steady(queueForCPUs), "no:Other processes"},
		{"crowded out", "cpu", steady(queueForCPUs, values{"cpu": 1.0}), "Other processes"},
		{"at GOMEMLIMIT", "memory-limit! gc cpu", steady(atGoLimit, queueForCPUs), "GOMEMLIMIT is 300"},
		{"GOGC=off under GOMEMLIMIT", "", steady(atGoLimit, values{"heapLiveBytes": 100 * mib, "gcCPU": 0.05}, container(300, 320, 320)), ""},
		{"a container full of garbage", "memory-limit!", steady(container(300, 310, 310), values{"runtimeBytes": 300 * mib}), "Set GOMEMLIMIT to about 248"},
		{"a container full of live data", "memory-limit!", steady(container(508, 512, 512), values{"runtimeBytes": 500 * mib, "heapLiveBytes": 450 * mib}), "keep less alive"},
		{
			"a container that GOMEMLIMIT cannot save", "memory-limit!",
			steady(container(508, 512, 512), values{"memoryLimitBytes": 400 * mib}), "Go's runtime has only 60",
		},
		{"a container with room", "", steady(container(70, 512, 512)), ""},
		{"past memory.high", "memory-limit!", steady(container(260, 256, 1024), values{"runtimeBytes": 250 * mib}), "kernel stalls"},
		{"a growing heap", "heap-growth", rising(map[string]int{"heapLiveBytes": 20 * mib}), "The live heap grew by 200"},
		{"a warm cache", "", func(at time.Duration, v values) { v["heapLiveBytes"] = (20 + 20*min(int(at.Seconds()), 5)) * mib }, ""},
		{"no collection", "?heap-growth", func(at time.Duration, v values) { v["gcCycles"], v["heapBytes"] = 3, (30+int(at.Seconds()))*mib }, "no collection ran"},
		{"more goroutines", "goroutine-growth", rising(map[string]int{"goroutines": 50}), "Goroutines grew by 500"},
		{"more clients", "", rising(map[string]int{"goroutines": 48, "inFlight": 24, "fds": 24}), ""},
		{"descriptors run out", "descriptors!", steady(values{"fds": 1020}), "1,020 file descriptors"},
		{"descriptors leak", "descriptors", rising(map[string]int{"fds": 20}), "run out in 41s"},
		{"descriptors not known", "?descriptors", steady(values{"fds": -1}), ""},
		{"more threads", "threads", rising(map[string]int{"threads": 6}), "grew by 60"},
		{"threads near the runtime's limit", "threads!", steady(values{"threads": 9000}), ""},
		{"many CPUs", "", steady(values{"gomaxprocs": 128, "cpuLimit": 128.0, "threads": 190}), ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			expect(t, scripted.New(10*time.Second).Counters(c.change), c.want, c.says)
		})
	}
}

func TestARecordingSaysWhatItCannotTell(t *testing.T) {
	const all = "?death ?memory-limit ?deadlock ?gc ?throttling ?cpu ?pool ?stuck ?goroutine-growth ?heap-growth ?threads ?descriptors ?slow-requests ?errors"
	r := scripted.New(2*time.Second).Without(scripted.Requests, scripted.Calls, scripted.Counts, scripted.Trace)
	r.Start(ms, "main.main").Log(event.Informational, "hello")
	expect(t, r, all, "nothing to diagnose by", "did not take go.runtime", "did not take requests")

	r = scripted.New(100 * ms).Counters(steady(atGoLimit))
	r.Goroutine("main.main").Wait(scripted.Select)
	expect(t, r, all, "too short to have two readings", "too short to show what goroutines do", "No request began")
}

func TestTheBusiestFunctionIsNamed(t *testing.T) {
	r := scripted.New(2 * time.Second).Counters(steady(queueForCPUs, scripted.Values{"throttled": 100 * ms}))
	r.Start(0, "main.main").Run(1500*ms, "crypto/sha256.block main.hash:7").Run(500*ms, "main.sort")
	for _, f := range expect(t, r, "throttling cpu").Findings {
		has(t, f.Summary, "75% of the CPU time is in main.hash (main.go:7)")
	}
}

func TestThreadsInSystemCalls(t *testing.T) {
	for calls, want := range map[int]string{150: "threads", 0: ""} { // the runtime keeps the threads of a burst that is over
		r := scripted.New(2 * time.Second).Counters(steady(scripted.Values{"threads": 160, "goroutines": 5 + calls}))
		r.Goroutine("main.main").Wait(scripted.Select)
		for range calls {
			r.Goroutine("main.resolve:9").Syscall(2*time.Hour, "runtime.cgocall")
		}
		if d := expect(t, r, want); calls > 0 {
			has(t, d.Summary, "150 goroutines are in a system call in main.resolve")
		}
	}
}

// keeps is memory that stays as it is.
func keeps(live, freed int64) func(time.Duration) (int64, int64, int64) {
	return func(time.Duration) (int64, int64, int64) { return live, 0, freed }
}

func TestTheRecordingsOwnGarbageLeavesNoDoubt(t *testing.T) {
	for perSecond, want := range map[int64]string{mib / 10: "no:Cannot tell heap-growth", mib: "Cannot tell heap-growth"} {
		r := scripted.New(10 * time.Second).Counters(func(at time.Duration, v scripted.Values) {
			v["gcCycles"], v["heapBytes"] = 3, (30+int(at.Seconds()))*mib
		})
		r.Heap(func(time.Duration) (int64, int64, int64) { return 20 * mib, 0, 0 }, "main.load")
		r.Allocate(perSecond, "main.tick")
		expect(t, r, "", want)
	}
}

func TestThrashingBlamesWhatIsKeptAndNotTheGarbage(t *testing.T) {
	r := scripted.New(4 * time.Second).Counters(steady(atGoLimit))
	r.Heap(keeps(200*mib, 0), "main.fillCache")
	// What is allocated during a collection passes for alive.
	r.Heap(func(at time.Duration) (int64, int64, int64) { return 400 * mib, 0, int64(at/ms) * mib }, "main.encode")
	r.Allocate(1000*mib, "main.encode")
	d := expect(t, r, "memory-limit! gc")
	has(t, d.Findings[0].Summary, "about 200MiB, was allocated in main.fillCache", "no:main.encode")
	has(t, d.Findings[1].Summary+d.Findings[1].Advice, "is allocated in main.encode", "to stay under GOMEMLIMIT")

	r = scripted.New(4 * time.Second).Counters(steady(atGoLimit))
	r.Heap(keeps(400*mib, 0), "main.fillCache")
	expect(t, r, "memory-limit! gc", "The most, about 270MiB") // and never more than is alive
}

func TestHeapGrowth(t *testing.T) {
	type bytes = func(at time.Duration) (live, recent, freed int64)
	grown := func(at time.Duration) int64 { return int64(4 * mib * at.Seconds()) }
	for _, c := range []struct {
		name, want string
		heap       bytes
		allocates  bool
		basis      rules.Basis
	}{
		{"a leak", "heap-growth", func(at time.Duration) (int64, int64, int64) { return grown(at), 0, 0 }, true, rules.Measured},
		{"a leak between collections", "heap-growth", func(at time.Duration) (int64, int64, int64) { return 900 * mib, grown(at), 0 }, true, rules.Inferred},
		{"garbage between collections", "", func(at time.Duration) (int64, int64, int64) { return mib, grown(at), 900 * mib }, true, ""},
		{"a cache that has filled", "", func(at time.Duration) (int64, int64, int64) { return grown(min(at, 3*time.Second)), 0, 0 }, true, ""},
		{"a cache that collections only now find full", "", func(at time.Duration) (int64, int64, int64) { return grown(at), 0, 0 }, false, ""},
		{"much that stays as it is", "", keeps(900*mib, 0), true, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := scripted.New(10 * time.Second).Counters(nil)
			if r.Heap(c.heap, "bytes.growSlice main.remember:8"); c.allocates {
				r.Allocate(4*mib, "bytes.growSlice main.remember:8")
			}
			if d := expect(t, r, c.want); c.want != "" {
				has(t, d.Summary+string(d.Findings[0].Basis), "main.remember (main.go:8)", "by 4.00MiB a second", string(c.basis))
			}
		})
	}
	r := scripted.New(10 * time.Second).Counters(steady(container(100, 200, 200)))
	r.Heap(func(at time.Duration) (int64, int64, int64) { return grown(at), 0, 0 }, "main.remember")
	r.Allocate(4*mib, "main.remember")
	expect(t, r, "heap-growth!", "reaches the limit of 200MiB in 4")
}

func TestUnclearGrowthSaysWhereToLookAndWhatToDo(t *testing.T) {
	const server = "http://shop/debug/diag"
	for _, c := range []struct {
		target   render.Target
		headroom int64
		want     []string // in this order
	}{
		{render.Target{URL: server, Server: server}, 400 * mib, []string{"about every 41s", "watch for 60 seconds", "curl '" + server + "/heap?seconds=10'"}},
		{render.Target{File: "f"}, 8 << 30, []string{"watch for 130 seconds", "ask the running process for /heap"}},
	} {
		r := scripted.New(10 * time.Second).Counters(func(at time.Duration, v scripted.Values) {
			v["heapBytes"], v["heapLiveBytes"], v["heapGoalBytes"], v["gcCycles"] = 4<<30+int64(10*mib*at.Seconds()), int64(4<<30), 4<<30+c.headroom, 3
		})
		r.Heap(keeps(mib, 9<<30), "main.encode")
		r.Heap(keeps(3<<30, 0), "main.remember")
		for function, rate := range map[string]int64{"main.encode": 8 * mib, "main.fresh": 2 * mib, "main.remember": mib} {
			r.Allocate(rate, function)
		}
		d, err := analysis.Diagnose(t.Context(), source(r), event.Range{}, c.target)
		rest := textOf(t, d, err)
		for _, phrase := range append([]string{"main.remember (main.go:1), whose earlier allocations stayed alive", "main.fresh", "main.encode"}, c.want...) {
			has(t, rest, phrase)
			_, rest, _ = strings.Cut(rest, phrase)
		}
	}
}
