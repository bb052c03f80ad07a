package event

import "time"

// Record is one event. Times are Unix nanoseconds.
type Record struct {
	Schema  *Schema
	Payload []byte // the schema's fields in order, each laid out as its Kind says

	// Seq numbers the events offered to a session, from 1. A Lost record
	// carries the last number that it covers, and End the number after the last.
	Seq uint64
	// Time is when the record was written. It never goes backwards in a Reader.
	Time int64
	// Start, unless 0, is when an activity began or a sample was taken.
	Start int64

	// Activity is the activity that this happened in, or that this record ends.
	Activity uint64
	// Ends says that the record is the end of Activity. Only then do Parent,
	// Duration and Failure mean anything.
	Ends     bool
	Parent   uint64
	Duration time.Duration
	Failure  string // the text given to Span.Fail

	// Cut says that a field was too long for an event and lost its tail.
	Cut bool

	Labels []Label // sorted by key; never changed, so it may be kept
	Stack  *Stack  // nil if none; never changed, so it may be kept
}

// When returns the time that ranges go by.
func (r *Record) When() int64 {
	if r.Start != 0 {
		return r.Start
	}
	return r.Time
}

// Label returns the value of a label, or "".
func (r *Record) Label(key string) string {
	for _, l := range r.Labels {
		if l.Key == key {
			return l.Value
		}
	}
	return ""
}

// Label is a pprof label.
type Label struct{ Key, Value string }

// Stack is a call stack, leaf first. A Reader usually gives the same pointer for
// the same stack, so a pointer may key a bounded cache; but equal stacks may
// also come under different pointers.
type Stack struct {
	Frames []Frame
	// Code is nil, or has an entry for each frame. Only samples have it.
	Code []Code
}

// Frame is one logical call.
type Frame struct {
	Func string
	File string
	Line int
	// Inlined says that the compiler merged this call into the next frame.
	Inlined bool
}

// TruncatedFunc names the root frame of a stack that was too deep to keep whole.
const TruncatedFunc = "[truncated]"

// Info says where a recording comes from.
type Info struct {
	Process   Process
	Name      string  // the session's label
	Providers string  // in the grammar of the providers parameter
	Start     int64   // Unix nanoseconds
	End       int64   // how far the records reach; 0 while that is not known
	Taken     []Taken // what Providers came to; see [Info.Takes]
	Notes     []Note
	// Unsampled is for how much of that time a reading for a profile has no samples, since none were taken or kept.
	Unsampled time.Duration
}

// Process identifies the program that was recorded.
type Process struct {
	PID       int    `json:"pid"`
	Name      string `json:"name"` // the executable's base name, with no arguments
	Host      string `json:"host"`
	GoVersion string `json:"goVersion"`
	OS        string `json:"os"`
	Arch      string `json:"arch"`
	CPUs      int    `json:"cpus"`
	Module    string `json:"module,omitempty"`
	Version   string `json:"version,omitempty"`
	Revision  string `json:"revision,omitempty"`
	// UserPackages are import paths that the host counts as its own code, beside
	// main and Module. Each stands for the packages below it too.
	UserPackages []string `json:"userPackages,omitempty"`
}

// Range is a span of Unix nanoseconds, From included and To not. A zero bound is open.
type Range struct{ From, To int64 }

// Contains reports whether t lies in the range.
func (r Range) Contains(t int64) bool {
	return (r.From == 0 || t >= r.From) && (r.To == 0 || t < r.To)
}
