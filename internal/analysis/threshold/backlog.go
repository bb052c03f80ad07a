package threshold

import "time"

// Consumers and their queues.
const (
	// BacklogGrowth is more items than a queue gains by chance while its consumer keeps up.
	BacklogGrowth = 8
	// BacklogItems is the fewest that must be served, or the consumer is stuck and not slow.
	BacklogItems = 3
	// BacklogIdle is the share of its time that an overloaded consumer may still seem to wait for items.
	BacklogIdle = 0.02
	// BacklogWatch is longer than a consumer that keeps up stays busy by chance. It is for queues whose length is unknown.
	BacklogWatch = 2500 * time.Millisecond
	// FeederWaits is the share of the time in which a library must have an item that it cannot hand over.
	FeederWaits = 0.85
	// SeenBusy is the share of the counts of goroutines from which the execution trace is worth reading.
	SeenBusy = 0.7
	// FullQueue is the share of its capacity that a full channel keeps, though items leave it.
	FullQueue = 0.9
	// LargeQueue is more than the buffers that only smooth a hand-over.
	LargeQueue = 16
	// BackToBack is the share of jobs that must begin as another ends.
	BackToBack = 0.95
	// PromptShare of the usual time between jobs is no longer than a busy worker takes to fetch the next.
	PromptShare = 0.1
	// EveryItemShare of a consumer's time is more than a line takes that only some items pass.
	EveryItemShare = 0.2
	// OneWorker is the mean number of goroutines at a function from which it rounds to one.
	OneWorker = 0.5
)
