package pipe

import (
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// Builtin declares one of the go.* providers.
type Builtin struct {
	Name    string
	Summary string
	// Arguments are all that a session may pass. Any other is refused.
	Arguments []Argument
	// Start, if set, is called for each session that names the provider, once
	// that session takes writes. Calls for different sessions may overlap. An
	// error, best of a fault.Kind, fails the session; or becomes a note, if only
	// a wildcard matched. stop is called once, while the session still takes
	// writes, so it may flush. It must return promptly, and nothing may be written
	// to the listener's bit afterwards: the slot goes to another session.
	Start func(*Listener) (stop func(), err error)
}

// Argument describes one key of Name:::key=value.
type Argument struct {
	Name    string `json:"name"`
	Default string `json:"default,omitempty"`
	Summary string `json:"summary"`
}

// Listener is one session, as a built-in provider sees it.
type Listener struct {
	// Bit is the session's bit in the allow-write mask, for [Extra.Slots].
	Bit   uint64
	Level event.Level
	// Named says that the session asked for the provider by name, and not by a wildcard alone.
	Named bool
	// Arguments holds what the session passed, under the declared names.
	Arguments map[string]string
	Policy
	Owner
	// Rest may be set by the Start of a provider that costs the host even when it writes
	// little. It pauses or resumes the provider, and is not called during or after stop.
	Rest func(resting bool)
}

// Policy is what a session's server and purpose ask of the samplers.
type Policy struct {
	// NoRuntimeProfiler forbids taking the runtime's one CPU profiler.
	NoRuntimeProfiler bool
	// NoHeapWalk forbids walking the heap.
	NoHeapWalk bool
	// LongLived marks a recording with no end in sight, such as a trigger's. It leaves
	// that profiler to the host, and takes less of the host's CPU and memory.
	LongLived bool
	// Duration is how long the session lasts at most, or 0 if it has no end.
	Duration time.Duration
	// Limit is the server's, of whose room a provider should take only a part. nil sets no bound.
	Limit *memory.Limit
	// Epoch is what the session adds to rt.Now to date its records. It never changes.
	Epoch int64
}

// Garbage returns a new count of the garbage that a provider leaves for the session.
func (p Policy) Garbage() memory.Garbage {
	return memory.Garbage{Limit: p.Limit, Background: p.LongLived}
}

// Owner is the recording behind a session. Its methods are safe from any goroutine.
type Owner interface {
	// Note sets the sentence that the session and its exports give on a topic,
	// as [event.Note] defines it. Empty text removes it.
	Note(topic, text string)
	// Drop counts events that were lost before they could be written.
	Drop(count uint64)
	// Attach adds bulk data that lives as long as the recording does.
	Attach(Attachment)
	// Memory returns the account of the recording, which is closed when that is freed.
	// It evicts events to make room.
	Memory() *memory.Account
}

// Attachment is data that a recording keeps apart from its events.
type Attachment interface {
	// Pieces yields records of a Bulk schema, each with a payload of at most
	// event.MaxPayload, for all that bears on o.Range. The recording sets their
	// time. It is called from readers' goroutines, also after the session stops.
	Pieces(o event.ReadOptions, yield func(*event.Record) bool)
	// Free releases the data. Pieces may still be running.
	Free()
}

// Go runs a provider's work on a goroutine of its own. Stop closes quit, and waits for it.
// If the work panics, the session gets a note of that topic, which begins with ended.
func (l *Listener) Go(topic, ended string, work func(quit <-chan struct{})) (stop func()) {
	quit := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		if err := fault.Contain(topic, func() { work(quit) }); err != nil {
			l.Note(topic, ended+": "+err.Error())
		}
	})
	return func() {
		close(quit)
		running.Wait()
	}
}
