package explain

import (
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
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
	Call    Kind = "call"    // an outbound HTTP call, or a call that an integration recorded
	Pool    Kind = "pool"    // a free slot or connection
	Timeout Kind = "timeout" // a wait that a deadline or a cancellation ended
	Child   Kind = "child"   // a goroutine that the request started
)

// Pattern names a well-known mistake that a cause looks like.
type Pattern string

// The patterns.
const (
	NPlusOne        Pattern = "n+1"              // many small calls from one place
	Leak            Pattern = "leak"             // a pool's connections were never given back
	OpenTransaction Pattern = "open-transaction" // a statement waited for another request's transaction
	Deadlock        Pattern = "deadlock"         // goroutines wait for each other's mutexes
	BusyWorker      Pattern = "busy-worker"      // the goroutine that serves a channel was busy
	LongPoll        Pattern = "long-poll"        // the request waited on purpose
)

// Frame is one call of a stack.
type Frame = words.Frame

// Request is work that the process serves, or another activity.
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
	TraceID  string        `json:"traceId,omitempty"`
	Stream   bool          `json:"stream,omitempty"`  // it is long on purpose
	Service  string        `json:"service,omitempty"` // set in an answer that spans several

	InFlight bool    `json:"inFlight,omitempty"`
	State    Kind    `json:"state,omitempty"`
	Stack    []Frame `json:"stack,omitempty"`

	spanID string
	stack  *stack // what Stack was made from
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

	stack *stack
	stuck bool // it does not look like a wait on purpose
}

// Listing is the requests of a recording, slowest first.
type Listing struct {
	Requests []*Request `json:"requests"`
	Total    int        `json:"total"`
	InFlight int        `json:"inFlight"` // how many of Total have not ended
	Earlier  []Earlier  `json:"earlier,omitempty"`
	Notes    []string   `json:"notes"`
}

// Explanation says why one request took as long as it did.
type Explanation struct {
	Request      *Request    `json:"request"`
	Cause        Cause       `json:"cause"`
	Time         []Part      `json:"time"` // adds up to the request's duration
	Waits        []Wait      `json:"waits"`
	Timeline     []Entry     `json:"timeline"`
	Calls        []CallEntry `json:"calls"` // by offset
	CallsOmitted int         `json:"callsOmitted,omitempty"`
	Traced       bool        `json:"traced"`
	Notes        []string    `json:"notes"`
	// Downstream explains the request that answered the slow call, in another service.
	Downstream *Explanation `json:"downstream,omitempty"`
	// Process is set when this is the whole answer.
	Process event.Process `json:"process,omitzero"`

	causeKey string   // the same for the requests of one cause
	detail   string   // see [verdict]
	site     int      // the path of the stack where it spent the most
	suspects []uint64 // the requests that it may have waited for
	slowCall outbound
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

	// These describe the call to another system that the time went to, if it did.
	Library   string `json:"library,omitempty"`
	System    string `json:"system,omitempty"`
	Operation string `json:"operation,omitempty"`
	Count     int    `json:"count,omitempty"` // of calls or round trips

	Pattern Pattern `json:"pattern,omitempty"`
	// Holders had what the request waited for: a pool's connections, or a table's rows.
	Holders []Holder `json:"holders,omitempty"`
}

// Culprit is the code, on another goroutine, that a request waited for.
type Culprit struct {
	Frame            // for a lock, in the function that held it
	Kind    Kind     `json:"kind"`           // what it was doing
	Doing   Frame    `json:"doing,omitzero"` // and where, which may be deeper
	Request *Request `json:"request,omitempty"`
}

// Holder is the code that took connections or began a transaction at one place.
type Holder struct {
	At       Frame         `json:"at"`
	Stack    []Frame       `json:"stack,omitempty"`
	Count    int           `json:"count"`
	Duration time.Duration `json:"durationNs"`        // of the longest
	Request  *Request      `json:"request,omitempty"` // that had the longest
	// Leaked says that it still had them after its request had ended.
	Leaked bool `json:"leaked,omitempty"`
}

// CallEntry is one call that a request made.
type CallEntry struct {
	ID        uint64        `json:"id"`
	Offset    time.Duration `json:"offsetNs"`
	Duration  time.Duration `json:"durationNs"`
	Kind      string        `json:"kind"` // call, pool, connection or transaction
	Name      string        `json:"name"`
	Operation string        `json:"operation,omitempty"`
	System    string        `json:"system,omitempty"`
	Status    int           `json:"status,omitempty"`
	Failure   string        `json:"failure,omitempty"`
	InFlight  bool          `json:"inFlight,omitempty"`
	At        Frame         `json:"at,omitzero"`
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
	// Summary is the answer in a sentence or a few. Slow says whether there is a cause to report.
	Summary   string        `json:"summary"`
	Slow      bool          `json:"slow"`
	Start     time.Time     `json:"start"`
	Duration  time.Duration `json:"durationNs"`
	Total     int           `json:"total"`
	Streams   int           `json:"streams,omitempty"` // of Total; the percentiles leave them out
	Median    time.Duration `json:"medianNs"`
	P99       time.Duration `json:"p99Ns"`
	Explained int           `json:"explained"`
	Groups    []*Group      `json:"groups"` // worst first
	InFlight  []*Request    `json:"inFlight"`
	Earlier   []Earlier     `json:"earlier,omitempty"`
	Notes     []string      `json:"notes"`
	// Process is what the answer is about. One that spans several has Services instead.
	Process  event.Process `json:"process,omitzero"`
	Services []ServiceInfo `json:"services,omitempty"`

	asked    bool // the question was about some requests, so they are explained even if quick
	slowFrom time.Duration
	routes   []*route // that the percentiles are of
	preamble string   // what an answer that spans services says of them
}

// Group is the requests that one cause slowed.
type Group struct {
	Summary  string        `json:"summary"` // names the slowest request and the cause
	Routes   []string      `json:"routes"`  // the requests' names, commonest first
	Cause    Cause         `json:"cause"`
	Count    int           `json:"count"`
	Total    time.Duration `json:"totalNs"`
	Requests []*Request    `json:"requests"`
	Culprits []*Request    `json:"culprits,omitempty"`
	Slowest  *Explanation  `json:"slowest"`
	// Minor says that these were not slow: they were quick, or waited on purpose.
	Minor bool `json:"minor,omitempty"`
	// Services are those that have this cause, in an answer that spans several.
	Services []string `json:"services,omitempty"`

	excess   time.Duration // what it added to the usual durations
	suspects []uint64
}

// ServiceInfo says which process a service's name stands for.
type ServiceInfo struct {
	Name    string        `json:"name"`
	Process event.Process `json:"process"`
}
