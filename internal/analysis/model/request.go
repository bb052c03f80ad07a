package model

import (
	"net/http"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
)

// Request is work that the process serves, or another activity. Answers give it as it is.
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
	Stream   bool          `json:"stream,omitempty"`   // it is long on purpose
	Inferred bool          `json:"inferred,omitempty"` // nobody declared it, and only the execution trace shows it
	Service  string        `json:"service,omitempty"`  // set in an answer that spans several
	LongPoll bool          `json:"longPoll,omitempty"` // in a list, its route looks like one that waits on purpose
	// Unrecorded says that only another's evidence names it, so that it has no explanation of its own.
	Unrecorded bool `json:"unrecorded,omitempty"`

	InFlight bool    `json:"inFlight,omitempty"`
	State    Kind    `json:"state,omitempty"`
	Stack    []Frame `json:"stack,omitempty"`

	SpanID string `json:"-"`
	Pass   Pass   `json:"-"`
	// Endpoint has the requests like it. Only the chosen requests have one.
	Endpoint *Endpoint `json:"-"`
	// Now is where it is, if it is in flight at a known place. Group has the goroutines there.
	Now   *Stack `json:"-"`
	Group *Group `json:"-"`
}

// Failed says whether a request or a call that ended in this way failed.
func Failed(failure string, status int) bool {
	return failure != "" || status >= http.StatusInternalServerError
}

// Failed reports whether the request failed.
func (r *Request) Failed() bool { return Failed(r.Failure, r.Status) }

// Interval returns when it began and ended.
func (r *Request) Interval() Interval {
	from := r.Start.UnixNano()
	return Interval{from, from + int64(max(r.Duration, 0))}
}

// texts is the bytes that a request's strings take.
func (r *Request) texts() int {
	return len(r.Name) + len(r.Route) + len(r.Path) + len(r.Failure) + len(r.TraceID)
}

func nameOf(schema *event.Schema, w *event.Work) string {
	if name := w.Name(); name != "" {
		return name
	}
	return schema.Provider + "/" + schema.Name
}

func intervalOf(r *event.Record) Interval {
	return Interval{r.When(), r.When() + int64(max(r.Duration, 0))}
}

// requestOf describes the activity that a record ends.
func requestOf(r *event.Record) *Request {
	w := r.Work()
	q := newRequest(r.Activity, &w, intervalOf(r))
	q.Name, q.Duration, q.Failure = nameOf(r.Schema, &w), max(r.Duration, 0), r.Failure
	return q
}

func flightOf(f *event.InFlight) *Request {
	w := f.Work()
	r := newRequest(f.ID, &w, Interval{f.Start, f.At})
	r.InFlight = true
	return r
}

func newRequest(id uint64, w *event.Work, in Interval) *Request {
	return &Request{
		ID: id, Name: w.Name(), Method: w.Method, Route: w.Route, Path: w.Path, Status: w.Status,
		Start: time.Unix(0, in.From).UTC(), Duration: in.Length(), TraceID: w.TraceID(), Stream: w.Stream, SpanID: w.SpanID(),
	}
}
