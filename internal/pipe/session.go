package pipe

import "github.com/diagpipe/diagpipe/internal/event"

// MinBuffer is the part of a session's buffer that it may use without asking
// [Sink.Grow], so that a server at its limit still records.
const MinBuffer = 128 << 10

// Config describes a session to the table.
type Config struct {
	Filters []Filter
	Buffer  int64 // bytes, for events not yet collected
	Policy  Policy
	Sink    Sink
	Owner   Owner
	// Wake asks for a call of [Session.Collect]. Writers call it, so it must not block.
	Wake func()
}

// Session is the table's side of a recording: a slot, and the buffers behind it.
type Session interface {
	// Start takes a slot and starts the providers. After an error the session is over.
	Start() error
	// Slot returns the slot that Start took.
	Slot() int
	// Taken lists what the session listens to, or did when it stopped.
	Taken() []event.Taken
	// Collect moves a bounded slice of events to the sink, in time order.
	Collect() Progress
	// Flush collects what was written before the call.
	Flush()
	// Drop counts events that were lost before they could be written.
	Drop(count uint64)
	// Rest pauses or resumes the providers that have a [Listener.Rest], and notes that
	// they run only part of the time. Calls must alternate, and not overlap Stop.
	Rest(resting bool)
	// Stop ends the session and frees its slot. When it returns, the sink has every
	// event and every loss, and is not used again. Call it once.
	Stop()
}

// Progress says when a session wants to be collected again.
type Progress int

// What Collect can report.
const (
	Idle    Progress = iota // not until Wake is called
	Flowing                 // in a little while
	Behind                  // at once
)

// Sink takes a session's packed records. Space and Commit are called by one
// goroutine at a time.
type Sink interface {
	// Space returns room for at least need bytes. Unless wait is set it never
	// blocks, and may return nil instead.
	Space(need int, wait bool) []byte
	// Commit publishes the front of the last Space.
	Commit(Batch)
	// Grow reports whether the buffer may take this much more memory. It is called
	// by a pinned writer, so it must not block, allocate or panic.
	Grow(bytes int64) bool
}

// Batch describes a run of packed records.
type Batch struct {
	Bytes   int
	Events  uint64
	Dropped uint64 // the sum of the run's loss records
	Last    int64  // the time of its last record
}
