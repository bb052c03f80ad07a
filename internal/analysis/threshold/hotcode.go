package threshold

import "time"

// The code that takes the CPU.
const (
	// HotSamples is the fewest samples whose shares say anything.
	HotSamples = 12
	// HotCores is more than an idle service uses in all.
	HotCores = 0.08
	// HotShare of the process's CPU time is enough that making one function cheaper would show.
	HotShare = 0.3
	// HotFor is longer than the work that follows a start or a reload. Half of a shorter recording will do.
	HotFor = 5 * time.Second

	// WasteCores and WasteShare are lower, since the remedy is known and takes a line.
	WasteCores = 0.01
	WasteShare = 0.15

	// SpinShare of a loop's time is more than one that has work spends on looking for it.
	SpinShare = 0.6
	// InputSpinShare is higher, since reading is most of the cost of some real work, such as a checksum.
	InputSpinShare = 0.93
	// SpinHandOvers is less of its time than a loop that really gets values from a channel spends on taking them.
	SpinHandOvers = 0.02
	// SpinCalls is more of its time than a loop that only waits for the clock spends in functions that do not poll.
	SpinCalls = 0.05
	// SpinRunning is the share of the counts of goroutines that must find the loop awake.
	SpinRunning = 0.8
	// SpinCores says as much without counts.
	SpinCores = 0.75
	// SpinSleeps a second is more than one goroutine can make of sleeps that let a CPU rest.
	SpinSleeps = 2500
	// EmptyReads a second is more than come from files that end and sockets that are drained.
	EmptyReads = 10_000
	// LoopShare of the time, spent in a caller's own lines, shows that the loop is there and not in its callee.
	LoopShare = 0.02
)
