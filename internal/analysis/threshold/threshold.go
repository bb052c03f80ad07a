// Package threshold holds every figure by which a measurement is judged, each with its reason.
// Limits on work and memory are not here: they stand beside the code that they bound. Nor is a half,
// where it only means "most".
package threshold

import "time"

// Of returns a share of a whole. An integer is rounded towards 0.
func Of[T ~int | ~int64 | ~float64](share float64, whole T) T { return T(share * float64(whole)) }

// Slow requests. Below AlwaysSlow it takes more than one request's duration to tell a
// fault from a busy machine.
const (
	// AlwaysSlow is a delay that a person notices, whatever its cause.
	AlwaysSlow = 100 * time.Millisecond
	// OftenSlow is too long for a lock, a pool or a sleep, and for anything that recurs.
	OftenSlow = 50 * time.Millisecond
	// SeldomSlow is too long for a lock or a pool that several requests met.
	SeldomSlow = 25 * time.Millisecond
	// NeverSlow is one time slice of the scheduler, which any request may lose.
	NeverSlow = 10 * time.Millisecond
	// SeveralRequests is more than chance brings together.
	SeveralRequests = 3
	// TimesTheMedian makes a short sleep or timeout stand out from the other requests.
	TimesTheMedian = 4
	// VictimFraction: a request of its usual duration that took under this part of the
	// slowest one's time did not suffer from the same thing.
	VictimFraction = 10
	// StarvedShare of its time is more than a request waits for a CPU on a machine that has room.
	StarvedShare = 0.2
	// LongJob is more than a call or two to another system take.
	LongJob = 200 * time.Millisecond
	// SlowShare of the requests is more than a crowded machine holds up by taking their threads' CPUs.
	SlowShare = 0.01

	// Moment is as long as any machine stalls now and then.
	Moment = 500 * time.Millisecond
	// WellRoute is how many requests it takes to say that a route was well but for one moment.
	WellRoute = 10
	// WellFor is long enough to see a route well both before a Moment and after.
	WellFor = 6 * Moment
	// WellPerStruck is how many requests a well route has for each that the moment struck.
	WellPerStruck = 4
)

// Causes of a wait.
const (
	// ManyCalls from one place are a loop, and so an N+1.
	ManyCalls = 10
	// BriefWork between two round trips is decoding, and counts as part of them.
	BriefWork = 500 * time.Microsecond
	// LongWait is more than taking a free connection or running a trivial statement needs.
	LongWait = 2 * time.Millisecond
	// LeakGrace lets a connection come back a little after its request has ended.
	LeakGrace = 100 * time.Millisecond
	// UnendedWait is too long for a wait that is merely next in line.
	UnendedWait = 200 * time.Millisecond
	// TellingTrace is enough of a request's trace to say more than events that show nothing.
	TellingTrace = 200 * time.Millisecond
	// BriefPoll is the shortest time that long polls are given in practice.
	BriefPoll = 400 * time.Millisecond
	// LongPoll is longer than a handler that has work to answer with waits on a timer.
	LongPoll = 2 * time.Second
	// ManyPolls that were long and did not fail, on a route that is named for it, go to the end of a list.
	ManyPolls = 10
	// PollSpread is the most that a poll in flight outlasts the quickest quarter of its route's, which got news.
	PollSpread = 20
)

// Goroutines.
const (
	// ShortestWatch is the least time in which growth differs from a burst, and not moving
	// means anything. A recording of one second falls a little short of a second.
	ShortestWatch = 900 * time.Millisecond
	// StuckAfter is a wait that counts as not moving, however long the recording.
	StuckAfter = 5 * time.Second
	// StuckShare of a shorter recording counts as well.
	StuckShare = 0.8
	// ManySenders is more goroutines than wait to send in a pipeline that is only idle.
	ManySenders = 100
	// ManyStuckHandlers is an outage rather than a stray request.
	ManyStuckHandlers = 10
	// GoroutineGrowth is the fewest new goroutines that can show a steady rise.
	GoroutineGrowth = 3
	// GoroutineLeak is more new goroutines than a few clients bring.
	GoroutineLeak = 8
	// UnplacedGoroutineLeak is for their total alone, which load moves far more than one group.
	UnplacedGoroutineLeak = 80
	// ConnectionLeak is more new connections or descriptors than a pool that is filling opens.
	ConnectionLeak = 50
	// LateShare of the counts, at their end, is enough to show a group that has only now begun to stick.
	LateShare = 1.0 / 3
	// PassedShare of the time watched is later than the holder at the start of a wait would leave.
	PassedShare = 0.1
	// HelpersPerHandler is the most goroutines that a library keeps beside one handler.
	HelpersPerHandler = 3
	// GoroutinesPerRequest is what net/http keeps for a request in flight: its handler and a reader.
	GoroutinesPerRequest = 2
)

// Memory.
const (
	// NearGoLimit is the share of GOMEMLIMIT from which the collector runs short of room.
	NearGoLimit = 0.85
	// AtGoLimitShare of the time is more than a few peaks of the heap.
	AtGoLimitShare = 0.5
	// TightGoal is a heap goal, as a multiple of the live heap, far under the usual 2.
	TightGoal = 1.4
	// NearContainerLimit leaves less than one burst of allocation takes.
	NearContainerLimit = 0.9
	// HeapLeak is eight of the runtime's samples, at its usual rate.
	HeapLeak = 4 << 20
	// HeapLeakShare keeps the noise of a large heap's samples from passing for growth.
	HeapLeakShare = 0.01
	// UnplacedHeapLeak is more than a recording itself adds to the heap.
	UnplacedHeapLeak = 48 << 20
	// UnplacedHeapLeakShare is more than the live heap varies between collections.
	UnplacedHeapLeakShare = 0.1
	// KeptPerFreed is how many bytes a function keeps for each that it frees, if it hardly ever frees any.
	KeptPerFreed = 4
	// AppendTurnover is how many times its size a slice leaves behind as append grows it.
	AppendTurnover = 6
	// HeapSuspect is two of the runtime's samples, at its usual rate.
	HeapSuspect = 1 << 20
	// SoonAtLimit leaves about the time that it takes a person to respond.
	SoonAtLimit = 5 * time.Minute
	// WalkedShare of a recording is enough for walks of the heap to speak for it.
	WalkedShare = 1.0 / 3
	// OverlapShare of a rise is enough of it for walks to contradict it.
	OverlapShare = 0.25
	// StoppedRate of a rise's rate is too little to be that rise going on.
	StoppedRate = 0.25
	// LatePoints at the end of a series give a rate that one sample does not decide.
	LatePoints = 4
	// SurvivedShare of the least leak must have outlived a collection, for the rest to be taken as alive.
	SurvivedShare = 0.25
	// Lasting of the time watched is more than a burst fills.
	Lasting = 2.0 / 3
	// Foreseeable is as far as the rate of a short recording is worth projecting.
	Foreseeable = 24 * time.Hour
	// RoomToCollect of a container's limit is a live heap that GOMEMLIMIT can still keep within it.
	RoomToCollect = 2.0 / 3
	// UnfreedShare of the calls that allocate outside Go is more than a recording's ends part from their frees.
	UnfreedShare = 0.05
)

// CPUs, threads and descriptors.
const (
	// Lately is the end of a recording by which counters are judged. A fault that was over
	// before then is not a fault now.
	Lately = 10 * time.Second
	// LongQueue is a wait for a CPU of several time slices.
	LongQueue = 30 * time.Millisecond
	// QueuedPerCPU is a queue that a burst does not explain, once it lasts for QueuedShare of the time.
	QueuedPerCPU = 2
	QueuedShare  = 0.75
	// OwnCPUShare is the least of its CPUs that a process with a queue gets, unless others take them.
	OwnCPUShare = 0.6
	// ThrottledShare of the time is enough to show in latency.
	ThrottledShare = 0.1
	// ThrashingShare of the CPUs is what the collector takes when it runs all the time.
	ThrashingShare = 0.25
	// ThrashingBusyShare is that without the CPUs that nothing else wanted.
	ThrashingBusyShare = 0.15
	// ThrashingCycles keeps one long collection from passing for thrashing.
	ThrashingCycles = 3
	// SpareThreads is how many a healthy process may have beyond ThreadsPerCPU.
	SpareThreads = 100
	// ThreadsPerCPU allows each CPU a thread that runs and one in a system call.
	ThreadsPerCPU = 2
	// FewestProcs is the least GOMAXPROCS that the runtime sets under a CPU quota.
	FewestProcs = 2
	// ThreadHolders is enough goroutines in one system call to be named for the threads.
	ThreadHolders = 10
	// ThreadLeak is more new threads than a burst of system calls leaves.
	ThreadLeak = 25
	// NearThreadLimit is four fifths of the 10,000 at which the runtime ends the process.
	NearThreadLimit = 8000
	// NearDescriptorLimit leaves room for one burst of clients, and AtDescriptorLimit does not.
	NearDescriptorLimit = 0.8
	AtDescriptorLimit   = 0.95
)

// Failures.
const (
	// Failures is more than a deployment or one bad client causes in a short recording.
	Failures = 3
	// HangUpShare of all requests is more than people who close a page account for.
	HangUpShare = 0.25
	// FailingShare of a route's requests is past any usual error budget.
	FailingShare = 0.02
	// OutageShare of them is an outage of that route.
	OutageShare = 0.25
	// FatalGrowth is enough to suspect a kill for memory where no limit was in sight, as by a node that evicts.
	FatalGrowth = 16 << 20
	// RecentDeath is for how long a death is still news.
	RecentDeath = 24 * time.Hour
)

// Two recordings compared.
const (
	// ChangeDeviations is a difference that chance reaches about once in 2,000 tries.
	ChangeDeviations = 3.5
	// ChangeShare of the larger value is the least that is worth acting on.
	ChangeShare = 0.15
	// ComparedRequests is how many of a route each recording needs for its times to have a variance.
	ComparedRequests = 5
	// ChangedLoad is the ratio of two rates of requests from which background work, divided by them, misleads.
	ChangedLoad = 1.5
	// ComparedTime is more than cold caches add to a request.
	ComparedTime = 20 * time.Microsecond
)
