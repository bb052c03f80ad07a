package explain

import (
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
)

// Kind is a way to spend time.
type Kind string

// The kinds that a request's time is split into.
const (
	Running  Kind = "running"
	Runnable Kind = "runnable" // waiting for a CPU
	Lock     Kind = "lock"
	Channel  Kind = "channel" // also a WaitGroup or a Cond
	Network  Kind = "network"
	Sleep    Kind = "sleep"
	Syscall  Kind = "syscall"
	GC       Kind = "gc"
	Unknown  Kind = "unknown"
)

var splitOrder = []Kind{Running, Runnable, Lock, Channel, Network, Sleep, Syscall, GC, Unknown}

// Waits and causes have these finer kinds as well.
const (
	Call    Kind = "call"    // an outbound HTTP call
	Pool    Kind = "pool"    // a free slot or connection
	Timeout Kind = "timeout" // a wait that a deadline or a cancellation ended
	Child   Kind = "child"   // a goroutine that the request started
)

// Frame is one call of a stack.
type Frame struct {
	Func string `json:"func"`
	File string `json:"file"`
	Line int    `json:"line"`
}

func frameOf(f event.Frame) Frame { return Frame{f.Func, f.File, f.Line} }

func framesOf(stack []event.Frame) []Frame {
	var frames []Frame
	for _, f := range stack {
		frames = append(frames, frameOf(f))
	}
	return frames
}

func eventFrames(stack []Frame) []event.Frame {
	var frames []event.Frame
	for _, f := range stack {
		frames = append(frames, event.Frame{Func: f.Func, File: f.File, Line: f.Line})
	}
	return frames
}

// Request is an HTTP request, or another activity.
type Request struct {
	ID       uint64        `json:"id"`
	Name     string        `json:"name"`
	Method   string        `json:"method,omitempty"`
	Route    string        `json:"route,omitempty"`
	Path     string        `json:"path,omitempty"`
	Status   int           `json:"status,omitempty"`
	Start    time.Time     `json:"start"`
	Duration time.Duration `json:"durationNs"` // so far, if it is in flight
	Failure  string        `json:"failure,omitempty"`

	InFlight bool    `json:"inFlight,omitempty"`
	State    Kind    `json:"state,omitempty"`
	Stack    []Frame `json:"stack,omitempty"`
}

func (r *Request) interval() interval {
	from := r.Start.UnixNano()
	return interval{from, from + int64(max(r.Duration, 0))}
}

// Earlier counts handlers that wait at one place, and have no id because they
// began before anything recorded them.
type Earlier struct {
	Count int     `json:"count"`
	State Kind    `json:"state"`
	Stack []Frame `json:"stack"`
}

// Listing is the requests of a recording, slowest first.
type Listing struct {
	Requests []*Request `json:"requests"`
	Total    int        `json:"total"`
	Earlier  []Earlier  `json:"earlier,omitempty"`
	Notes    []string   `json:"notes"`
}

// Explanation says why one request took as long as it did.
type Explanation struct {
	Request  *Request `json:"request"`
	Cause    Cause    `json:"cause"`
	Time     []Part   `json:"time"` // adds up to the request's duration
	Waits    []Wait   `json:"waits"`
	Timeline []Entry  `json:"timeline"`
	Traced   bool     `json:"traced"`
	Notes    []string `json:"notes"`
}

// Cause is what took the most time.
type Cause struct {
	Kind     Kind          `json:"kind"`
	Summary  string        `json:"summary"`
	Duration time.Duration `json:"durationNs"`
	Guess    bool          `json:"guess,omitempty"`
	At       *Frame        `json:"at,omitempty"`
	Stack    []Frame       `json:"stack,omitempty"`
	Culprit  *Culprit      `json:"culprit,omitempty"`

	call string // whom it called, which tells one cause of kind Call from another
}

// Culprit is the code, on another goroutine, that a request waited for.
type Culprit struct {
	Frame            // for a lock, in the function that held it
	Kind    Kind     `json:"kind"`           // what it was doing
	Doing   Frame    `json:"doing,omitzero"` // and where, which may be deeper
	Request *Request `json:"request,omitempty"`
}

// Part is a request's time of one kind.
type Part struct {
	Kind     Kind          `json:"kind"`
	Duration time.Duration `json:"durationNs"`
}

// Wait is all the time that a request spent at one place.
type Wait struct {
	Kind     Kind          `json:"kind"`
	Offset   time.Duration `json:"offsetNs"`
	Duration time.Duration `json:"durationNs"`
	Count    int           `json:"count"`
	Stack    []Frame       `json:"stack,omitempty"`
	Summary  string        `json:"summary"`
	Guess    bool          `json:"guess,omitempty"`
	Chain    []Link        `json:"chain,omitempty"`
}

// Link is one goroutine on the way from a wait to its cause, and what it did.
type Link struct {
	Relation  string        `json:"relation"`
	Kind      Kind          `json:"kind"`
	Duration  time.Duration `json:"durationNs"`
	Goroutine uint64        `json:"goroutine"`
	At        Frame         `json:"at"`
	Stack     []Frame       `json:"stack,omitempty"`
	Request   *Request      `json:"request,omitempty"`
}

// Entry is something that a request did.
type Entry struct {
	Offset   time.Duration  `json:"offsetNs"`
	Type     string         `json:"type"` // event, log, call, activity or cpu
	Name     string         `json:"name"`
	Summary  string         `json:"summary"`
	Duration time.Duration  `json:"durationNs,omitempty"`
	Activity uint64         `json:"activity,omitempty"`
	Fields   map[string]any `json:"fields,omitempty"`
	Stack    []Frame        `json:"stack,omitempty"`
}

// Report explains the slowest requests of a recording.
type Report struct {
	Start     time.Time     `json:"start"`
	Duration  time.Duration `json:"durationNs"`
	Total     int           `json:"total"`
	Median    time.Duration `json:"medianNs"`
	P99       time.Duration `json:"p99Ns"`
	Explained int           `json:"explained"`
	Groups    []*Group      `json:"groups"` // worst first
	InFlight  []*Request    `json:"inFlight"`
	Earlier   []Earlier     `json:"earlier,omitempty"`
	Notes     []string      `json:"notes"`
}

// Group is the victims of one cause.
type Group struct {
	Cause    Cause         `json:"cause"`
	Count    int           `json:"count"`
	Total    time.Duration `json:"totalNs"`
	Requests []*Request    `json:"requests"`
	Culprits []*Request    `json:"culprits,omitempty"`
	Slowest  *Explanation  `json:"slowest"`
	// Minor says that these were quick, both outright and beside the slowest of all.
	Minor bool `json:"minor,omitempty"`
}
