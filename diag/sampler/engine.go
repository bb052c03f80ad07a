package sampler

import (
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
)

// An engine takes samples of the whole process and hands them to a sink. One
// instance serves every session that uses it, at the highest rate among them.
// Calls of its methods never overlap, and each returns within some milliseconds.
type engine interface {
	// setRate changes the samples taken per second of CPU time.
	setRate(hz int)
	// flush returns once the samples taken so far have reached the sink.
	flush()
	// stop frees everything. The sink is not called after it returns.
	stop()
}

// A sink shares an engine's samples out among sessions. Its methods are safe from
// any goroutine, never wait for a call of the engine's methods, and keep nothing
// that they are given.
type sink interface {
	// deliver takes one sample. It may change s, and append to s.stack.
	deliver(s *sample)
	// lose counts samples that were taken but found no room.
	lose(count uint64)
	// caveat sets a sentence on what this engine's samples leave out.
	caveat(text string)
	// fail says that the engine cannot go on. Its sessions move to another, and
	// stop is called later, from another goroutine.
	fail(reason error)
}

// sample is one stack that was seen on a CPU.
type sample struct {
	at     int64         // when, by rt.Now
	weight time.Duration // the CPU time that it stands for
	stack  []uintptr     // as pipe.Extra.Stack has it
	labels []event.Label // sorted by key; the activity's label is still among them

	// earliest, unless 0, says that at is a guess, and it may have been this early.
	earliest int64
}
