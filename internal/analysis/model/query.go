package model

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/parse"
)

// Source is a recording that can be read more than once.
type Source struct {
	event.Source
	// Running is set for a session that is still recording.
	Running *Process
	// Stacks is set if the recording is of this very process. It says where the requests
	// in flight are now.
	Stacks func(*memory.Account) (map[uint64]*event.Stack, error)
	// Memory, unless nil, is charged for all that grows with the recording.
	Memory *memory.Account
	// Hurried limits the time that reading may take, for a process that diagnoses itself.
	Hurried bool
	// EarlierDeath may be set for a process that still runs.
	EarlierDeath *EarlierDeath
}

// EarlierDeath is the latest death in the black box of a process that runs.
type EarlierDeath struct {
	Capture string // its id
	*death.Death
}

// Process asks the running process what has not ended, which a stopped recording's
// attachments say.
type Process struct {
	CountInFlight func() int
	// InFlight and OpenCalls return the oldest, up to most.
	InFlight  func(most int) []event.InFlight
	OpenCalls func(most int) []event.OpenCall
}

func (s *Source) scan(ctx context.Context, o event.ReadOptions, visit func(*event.Record)) (event.Info, error) {
	return event.Scan(ctx, s.Source, o, visit)
}

// Parts is a set of the parts of a model. With none, it only lists requests.
type Parts uint8

// The parts.
const (
	// Delays is where each chosen request's time went.
	Delays Parts = 1 << iota
	// Suspects is what goroutines did over time, where their counts leave that in doubt.
	Suspects
	// Goroutines is what all of them did over time.
	Goroutines
	// Health is the counters, samples, logs, failures and death.
	Health
)

// Query says what a model is to hold.
type Query struct {
	Parts Parts
	Range event.Range
	// Route, unless empty, is a request's route or path, with or without its method.
	Route string
	// Traces, unless empty, are trace ids as [ParseTraceID] returns them.
	Traces []string
	// IDs, unless empty, are the only activities wanted.
	IDs []uint64
	// Limit is how many of the slowest are wanted. 0 means [DefaultLimit].
	Limit int
	// Slow, unless 0, is the duration from which a request counts as slow.
	Slow time.Duration
	// Activities adds every other activity to the requests.
	Activities bool
}

// DefaultLimit is how many requests are listed or explained unless asked otherwise.
const DefaultLimit = 100

func (q *Query) wants(some Parts) bool { return q.Parts&some != 0 }

func (q *Query) isListing() bool { return q.Parts == 0 }

// focus returns the time that the events of use overlap, or zero for all of the recording. Only a
// list has one: a cause, a leak or a part of a trace may lie at any time.
func (q *Query) focus() event.Range {
	if !q.isListing() || q.byTrace() {
		return event.Range{}
	}
	return q.Range
}

// IsNarrow reports whether the query is about some requests, and not all.
func (q *Query) IsNarrow() bool { return q.Route != "" || q.byTrace() || len(q.IDs) > 0 }

// AsksNow reports whether the query is about the state at the recording's end too.
func (q *Query) AsksNow() bool { return q.Range.To == 0 && !q.byTrace() && len(q.IDs) == 0 }

// ParseTraceID reads a W3C trace id as tools show it: in either case, with or without
// dashes or leading zeros, or inside a whole traceparent.
func ParseTraceID(text string) (string, error) {
	const digits, fewest = 32, 16
	id := strings.ToLower(strings.Trim(text, " \t\r\n\"'"))
	if whole := event.ValidTraceparent(id); whole != "" {
		return event.TraceID(whole), nil
	}
	id = strings.ReplaceAll(strings.TrimPrefix(id, "0x"), "-", "")
	if len(id) < fewest || len(id) > digits || strings.Trim(id, "0123456789abcdef") != "" {
		return "", fault.Invalid.Errorf("%s is not a trace id: write its 32 hexadecimal digits, or a whole traceparent", parse.Quote(text))
	}
	return strings.Repeat("0", digits-len(id)) + id, nil
}

func (q *Query) byTrace() bool { return len(q.Traces) > 0 }

func (q *Query) onTrace(id string) bool { return id != "" && slices.Contains(q.Traces, id) }

func (q *Query) wantsActivity(id uint64, request bool) bool {
	if len(q.IDs) > 0 {
		return slices.Contains(q.IDs, id)
	}
	return request || q.Activities
}

func (q *Query) onRoute(w *event.Work, name string) bool {
	want := strings.TrimSpace(q.Route)
	return want == "" || want == name || w.IsOn(want)
}
