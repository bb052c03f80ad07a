package goruntime

import (
	"math"
	"runtime"
	"runtime/metrics"
	"time"

	"github.com/diagpipe/diagpipe/internal/cgroup"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/pipe/gauge"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// unknown is the value of what this system cannot tell.
const unknown = cgroup.Unknown

// counters is the Counters event. docs/providers.md describes each field.
type counters struct {
	Interval time.Duration `diag:"interval"`

	CPU        float64       `diag:"cpu"`
	CPUUser    time.Duration `diag:"cpuUser"`
	CPUSystem  time.Duration `diag:"cpuSystem"`
	CPULimit   float64       `diag:"cpuLimit"`
	Throttled  time.Duration `diag:"throttled"`
	GOMAXPROCS int64         `diag:"gomaxprocs"`

	RSSBytes         int64   `diag:"rssBytes"`
	RuntimeBytes     int64   `diag:"runtimeBytes"`
	HeapBytes        int64   `diag:"heapBytes"`
	HeapLiveBytes    int64   `diag:"heapLiveBytes"`
	HeapGoalBytes    int64   `diag:"heapGoalBytes"`
	StackBytes       int64   `diag:"stackBytes"`
	MemoryLimitBytes int64   `diag:"memoryLimitBytes"`
	HeapObjects      int64   `diag:"heapObjects"`
	AllocBytes       int64   `diag:"allocBytes"`
	AllocRate        float64 `diag:"allocRate"`
	AllocObjectRate  float64 `diag:"allocObjectRate"`

	GCCycles   int64         `diag:"gcCycles"`
	GCRate     float64       `diag:"gcRate"`
	GCCPU      float64       `diag:"gcCPU"`
	GCPause    time.Duration `diag:"gcPause"`
	GCPauseMax time.Duration `diag:"gcPauseMax"`

	Goroutines      int64         `diag:"goroutines"`
	Runnable        int64         `diag:"runnable"`
	SchedLatencyP50 time.Duration `diag:"schedLatencyP50"`
	SchedLatencyP99 time.Duration `diag:"schedLatencyP99"`
	SchedLatencyMax time.Duration `diag:"schedLatencyMax"`
	MutexWait       time.Duration `diag:"mutexWait"`

	Threads int64 `diag:"threads"`
	FDs     int64 `diag:"fds"`
	FDLimit int64 `diag:"fdLimit"`

	Requests      int64         `diag:"requests"`
	RequestErrors int64         `diag:"requestErrors"`
	RequestRate   float64       `diag:"requestRate"`
	ErrorRate     float64       `diag:"errorRate"`
	LatencyP50    time.Duration `diag:"latencyP50"`
	LatencyP90    time.Duration `diag:"latencyP90"`
	LatencyP99    time.Duration `diag:"latencyP99"`
	LatencyMax    time.Duration `diag:"latencyMax"`
	InFlight      int64         `diag:"inFlight"`

	ContainerMemoryBytes int64   `diag:"containerMemoryBytes"`
	ContainerLimitBytes  int64   `diag:"containerLimitBytes"`
	ContainerMaxBytes    int64   `diag:"containerMaxBytes"`
	OOMKills             int64   `diag:"oomKills"`
	ThrottledShare       float64 `diag:"throttledShare"`
	GCLimited            bool    `diag:"gcLimited"`
	GCIdleCPU            float64 `diag:"gcIdleCPU"`
	ThreadLimit          int64   `diag:"threadLimit"`
	ReadRate             float64 `diag:"readRate"`
	ReadByteRate         float64 `diag:"readByteRate"`

	Gauges []gauge.Reading `diag:"gauges"`
}

// The runtime's metrics that are read.
const (
	maxProcs     = "/sched/gomaxprocs:threads"
	mapped       = "/memory/classes/total:bytes"
	released     = "/memory/classes/heap/released:bytes"
	heapBytes    = "/memory/classes/heap/objects:bytes"
	stackBytes   = "/memory/classes/heap/stacks:bytes"
	heapLive     = "/gc/heap/live:bytes"
	heapGoal     = "/gc/heap/goal:bytes"
	memoryLimit  = "/gc/gomemlimit:bytes"
	heapObjects  = "/gc/heap/objects:objects"
	allocBytes   = "/gc/heap/allocs:bytes"
	allocObjects = "/gc/heap/allocs:objects"
	tinyObjects  = "/gc/heap/tiny/allocs:objects"
	gcCycles     = "/gc/cycles/total:gc-cycles"
	gcCPU        = "/cpu/classes/gc/total:cpu-seconds"
	gcIdleCPU    = "/cpu/classes/gc/mark/idle:cpu-seconds"
	gcLimited    = "/gc/limiter/last-enabled:gc-cycle"
	runnable     = "/sched/goroutines/runnable:goroutines"
	threads      = "/sched/threads/total:threads"
	schedLatency = "/sched/latencies:seconds"
	mutexWait    = "/sync/mutex/wait/total:seconds"
)

var metricNames = [...]string{
	maxProcs, mapped, released, heapBytes, stackBytes, heapLive, heapGoal, memoryLimit, heapObjects,
	allocBytes, allocObjects, tinyObjects, gcCycles, gcCPU, runnable, threads, schedLatency, mutexWait,
	gcIdleCPU, gcLimited,
}

// process is what the operating system says.
type process struct {
	user, system                    time.Duration
	rssBytes, threads, fds, fdLimit int64
	reads, readBytes                int64
	container
}

// container is what the tightest control groups over the process say. A limit is 0 if there is none.
type container struct {
	quota                     float64       // in cores
	throttled                 time.Duration // in all
	periods, throttledPeriods int64
	memory                    cgroup.Memory
	taskLimit                 int64
}

var noContainer = container{throttled: unknown, memory: cgroup.Memory{Used: unknown, OOMKills: unknown}}

// snapshot is everything at one moment.
type snapshot struct {
	at time.Time
	process
	metrics map[string]metrics.Value
	latency *metrics.Float64Histogram
	streams uint64
	errors  uint64
}

func takeSnapshot() *snapshot {
	s := &snapshot{at: time.Now(), metrics: make(map[string]metrics.Value, len(metricNames))}
	s.user, s.system = rt.CPUTime()
	s.latency, s.streams, s.errors = activity.Totals()
	samples := make([]metrics.Sample, len(metricNames))
	for i, name := range metricNames {
		samples[i].Name = name
	}
	metrics.Read(samples)
	for _, sample := range samples {
		s.metrics[sample.Name] = sample.Value
	}
	s.rssBytes, s.threads, s.fds, s.fdLimit, s.container = unknown, s.count(threads), unknown, unknown, noContainer
	s.reads, s.readBytes = unknown, unknown
	s.readSystem()
	return s
}

// integer also serves a metric that a later Go has dropped.
func integer(v metrics.Value) int64 {
	if v.Kind() != metrics.KindUint64 {
		return unknown
	}
	return int64(min(v.Uint64(), math.MaxInt64))
}

func (s *snapshot) count(name string) int64 { return integer(s.metrics[name]) }

func (s *snapshot) seconds(name string) float64 {
	if v := s.metrics[name]; v.Kind() == metrics.KindFloat64 {
		return v.Float64()
	}
	return 0
}

func (s *snapshot) histogram(name string) *metrics.Float64Histogram {
	if v := s.metrics[name]; v.Kind() == metrics.KindFloat64Histogram {
		return v.Float64Histogram()
	}
	return new(metrics.Float64Histogram)
}

// levels returns the counters that need no earlier snapshot.
func (s *snapshot) levels() counters {
	c := counters{
		CPUUser: s.user, CPUSystem: s.system, CPULimit: float64(runtime.NumCPU()), GOMAXPROCS: s.count(maxProcs),
		RSSBytes: s.rssBytes, RuntimeBytes: s.count(mapped) - s.count(released),
		HeapBytes: s.count(heapBytes), HeapLiveBytes: s.count(heapLive), HeapGoalBytes: s.count(heapGoal),
		StackBytes: s.count(stackBytes), HeapObjects: s.count(heapObjects),
		AllocBytes: s.count(allocBytes), GCCycles: s.count(gcCycles),
		Goroutines: int64(runtime.NumGoroutine()), Runnable: s.count(runnable),
		Threads: s.threads, FDs: s.fds, FDLimit: s.fdLimit,
		InFlight: int64(activity.CountInFlight()),
		Gauges:   gauge.Read(),

		ContainerMemoryBytes: s.memory.Used, ContainerLimitBytes: s.memory.Limit, ContainerMaxBytes: s.memory.Max,
		OOMKills: s.memory.OOMKills, ThreadLimit: s.taskLimit,
	}
	if s.quota > 0 {
		c.CPULimit = min(c.CPULimit, s.quota)
	}
	if limit := s.count(memoryLimit); limit != math.MaxInt64 {
		c.MemoryLimitBytes = limit
	}
	return c
}

// addChanges fills in what happened between two snapshots.
func (c *counters) addChanges(from, to *snapshot) {
	c.Interval = max(to.at.Sub(from.at), 1)
	elapsed := c.Interval.Seconds()
	rate := func(name string) float64 { return float64(to.count(name)-from.count(name)) / elapsed }

	c.CPU = (to.user + to.system - from.user - from.system).Seconds() / elapsed
	c.Throttled = max(to.throttled-from.throttled, 0)
	if from.throttled == unknown || to.throttled == unknown {
		c.Throttled, c.ThrottledShare = unknown, unknown
	} else if periods := to.periods - from.periods; periods > 0 {
		c.ThrottledShare = float64(max(to.throttledPeriods-from.throttledPeriods, 0)) / float64(periods)
	}
	c.ReadRate, c.ReadByteRate = float64(to.reads-from.reads)/elapsed, float64(to.readBytes-from.readBytes)/elapsed
	if from.reads == unknown || to.reads == unknown {
		c.ReadRate, c.ReadByteRate = unknown, unknown
	}
	c.AllocRate, c.AllocObjectRate, c.GCRate = rate(allocBytes), rate(allocObjects)+rate(tinyObjects), rate(gcCycles)
	cores := func(name string) float64 { return (to.seconds(name) - from.seconds(name)) / elapsed }
	c.GCCPU, c.GCIdleCPU = cores(gcCPU), cores(gcIdleCPU)
	c.GCLimited = to.count(gcLimited) > max(from.count(gcLimited), 0)
	c.MutexWait = duration(to.seconds(mutexWait) - from.seconds(mutexWait))

	sched := between(from.histogram(schedLatency), to.histogram(schedLatency))
	c.SchedLatencyP50, c.SchedLatencyP99, c.SchedLatencyMax = sched.quantile(0.5), sched.quantile(0.99), sched.quantile(1)

	served := between(from.latency, to.latency)
	c.Requests, c.RequestErrors = int64(served.total+to.streams-from.streams), int64(to.errors-from.errors)
	c.RequestRate, c.ErrorRate = float64(c.Requests)/elapsed, float64(c.RequestErrors)/elapsed
	c.LatencyP50, c.LatencyP90 = served.quantile(0.5), served.quantile(0.9)
	c.LatencyP99, c.LatencyMax = served.quantile(0.99), served.quantile(1)
}

func duration(seconds float64) time.Duration { return time.Duration(math.Round(seconds * 1e9)) }

// growth is what a histogram of seconds gained between two readings.
type growth struct {
	from, to *metrics.Float64Histogram
	total    uint64
}

func between(from, to *metrics.Float64Histogram) growth {
	g := growth{from: from, to: to}
	for i, n := range to.Counts {
		g.total += n - from.Counts[i]
	}
	return g
}

// quantile returns the middle of the bucket that holds it, or 0 if all are empty.
func (g growth) quantile(q float64) time.Duration {
	rank := max(uint64(math.Ceil(q*float64(g.total))), 1)
	var seen uint64
	for i, n := range g.to.Counts {
		if seen += n - g.from.Counts[i]; seen >= rank {
			low, high := max(g.to.Buckets[i], 0), g.to.Buckets[i+1]
			if math.IsInf(high, 1) {
				return duration(low)
			}
			return duration((low + high) / 2)
		}
	}
	return 0
}
