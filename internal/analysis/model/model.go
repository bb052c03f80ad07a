package model

import (
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// Model is what a recording says of a process. Its [Query] decides which parts are filled.
type Model struct {
	Query   Query
	Info    event.Info
	Program frames.Program
	// Span runs from the first event in the query's range to the last.
	Span   Interval
	Limits Limits

	// Total counts the requests that the query takes. Streams, InFlight and Inferred are parts of it.
	Total, Streams, InFlight, Inferred int
	Endpoints                          []*Endpoint // in the order of their first request
	// Requests are the chosen ones, slowest first. Delays, if asked for, has one for each.
	Requests []*Request
	Delays   []*Delay
	Holds    Holds

	Census      Census
	Waits       Waits
	Queues      []*Queue
	Descriptors Descriptors

	Counters Counters
	Samples  Samples
	CPUPaths CPUPaths
	Logs     LastLogs
	Trouble  Trouble

	Cancellations Cancellations

	Outside   Outside
	HeapWalks HeapWalks
	// Death is the one that the recording ends with, if any.
	Death *death.Death
	// EarlierDeath is [Source.EarlierDeath].
	EarlierDeath *EarlierDeath

	source  *Source
	room    *room // of all that the first pass keeps
	stacks  *stackTable
	catalog catalog
	trace   *trace
	records map[uint64]*ownRecords // of the chosen requests
	others  map[uint64]*Request    // the requests that turn up as causes
}

// Limits is what the model lacks, so that an answer can say how far to trust it.
type Limits struct {
	// Dropped and Evicted count the events that the recording lost.
	Dropped, Evicted uint64
	// Unlisted is how many requests in flight were too new to be listed.
	Unlisted int
	// NoStacks says why some requests in flight have no stack.
	NoStacks error
	// BadTrace says why some of the execution trace could not be read.
	BadTrace error

	// These say what the memory limit had no room for.
	NoRoomForEvents, NoRoomForTrace, NoRoomForBusiest, NoRoomForPasses bool
	// Unexplained is how many fewer requests were chosen for lack of room.
	Unexplained int

	// OutOfTime says that a live process was too short of CPU for the later passes, and
	// PartlyRead that it did not finish the first either.
	OutOfTime, PartlyRead bool
	// InferredFor, unless 0, is how much of the start of its trace there was time to search for work that nobody declared.
	InferredFor time.Duration
}

// HasNote reports whether the recording has a note on any of these topics.
func (m *Model) HasNote(topics ...string) bool {
	return slices.ContainsFunc(m.Info.Notes, func(n event.Note) bool { return slices.Contains(topics, n.Topic) })
}

// Declared counts the requests that the process recorded as such.
func (m *Model) Declared() int { return m.Total - m.Inferred }

// IsCut reports whether the recording is a file that was cut short or damaged.
func (m *Model) IsCut() bool { return m.HasNote(event.TopicCutShort, event.TopicDamaged) }

// Covered returns the part of the recording's time that lies in the query's range.
func (m *Model) Covered() Interval {
	covered := Interval{max(m.Info.Start, m.Query.Range.From), m.end()}
	if to := m.Query.Range.To; to != 0 {
		covered.To = min(covered.To, to)
	}
	return covered
}

func (m *Model) end() int64 {
	if m.Info.End != 0 {
		return m.Info.End
	}
	return m.catalog.last
}
