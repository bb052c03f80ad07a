// Package scripted makes recordings from scripts, for tests of the answers. Nothing runs and nothing sleeps.
//
// A script says what each goroutine does, by that goroutine's own clock:
//
//	r := scripted.New(2 * time.Second)
//	holder := r.Serve(100*time.Millisecond, "POST /import")
//	waiter := r.Serve(200*time.Millisecond, "GET /price").Wait(scripted.Lock, "main.price:12")
//	holder.WaitFor(time.Second, scripted.Sleep, "main.load:31").Wake(waiter, scripted.Unlock, "main.load:33").End()
//	waiter.End()
//	analysis.Explain(ctx, &model.Source{Source: r}, model.Query{})
//
// All the evidence follows from that one script, and so agrees: the records of requests and calls,
// the list of those that have not ended, counts of goroutines, and an execution trace in the
// runtime's own format. [Recording.Without] takes a kind of evidence away.
//
// Times count from the recording's start. What is scripted before 0 or after the end leaves only
// the signs that it would in a real recording.
package scripted

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/testkit/eventtest"
)

// Module is the main module of the scripted process.
const Module = "example.com/shop"

// The providers, for [Recording.Without].
const (
	Requests = "requests"
	Calls    = "calls" // and their marks in the trace, as in a host with no integration
	Logs     = "go.log"
	Counters = "go.runtime"
	Counts   = "go.goroutines"
	Trace    = gotrace.Provider
)

// Recording is a script, and an [event.Source] of what it comes to. The script must be whole before the first Read.
type Recording struct {
	// Info may be changed before the first Read.
	Info event.Info
	// TraceFrom is when the execution trace begins. Each generation lasts a second.
	TraceFrom time.Duration

	length     time.Duration
	without    []string
	goroutines []*Goroutine
	steps      []step
	activities []*activity
	stacks     map[string]*event.Stack
	added      []event.Record
	records    []event.Record // all of them, once it has been read
}

// New returns a recording of some length, in which nothing has happened.
func New(length time.Duration) *Recording {
	r := &Recording{length: length, stacks: map[string]*event.Stack{}}
	r.Info = event.Info{
		Process: event.Process{Name: "shop", PID: 7, Host: "box", GoVersion: "go1.26", OS: "linux", CPUs: 4, Module: Module},
		Start:   Time(0), End: Time(length),
	}
	return r
}

// Time returns a time of a script in Unix nanoseconds.
func Time(at time.Duration) int64 { return eventtest.Start + int64(at) }

// Without leaves out all that some providers would have recorded.
func (r *Recording) Without(providers ...string) *Recording {
	r.without = append(r.without, providers...)
	return r
}

func (r *Recording) takes(provider string) bool { return !slices.Contains(r.without, provider) }

// Add adds any record, as written at a time.
func (r *Recording) Add(at time.Duration, record event.Record) {
	if record.Time = Time(at); 0 <= at && at <= r.length {
		r.added = append(r.added, record)
	}
}

// Read implements [event.Source]. Like a session, it leaves out the stacks that were not asked for.
func (r *Recording) Read(ctx context.Context, o event.ReadOptions) (event.Reader, func(), error) {
	if r.records == nil {
		r.finish()
	}
	var wanted []event.Record
	for _, record := range r.records {
		if record.Schema.Bulk && !o.Bulk || record.Schema.IsEvent() && !o.Range.Contains(record.When()) {
			continue
		}
		if stack := record.Stack; !record.Schema.Bulk && o.NeedsStack != nil {
			if record.Stack = nil; o.NeedsStack(&record) {
				record.Stack = stack
			}
		}
		wanted = append(wanted, record)
	}
	reader := eventtest.Read(wanted...)
	reader.About = r.Info
	return reader, func() {}, context.Cause(ctx)
}

func (r *Recording) finish() {
	slices.SortStableFunc(r.steps, byTime)
	attachments := r.listUnended()
	r.addCounts()
	if len(r.goroutines) > 0 && r.takes(Trace) {
		r.Info.Taken = event.AddTaken(r.Info.Taken, Trace, "")
		for _, g := range r.Generations() {
			g.Pieces(func(piece *event.Record) bool {
				attachments = append(attachments, event.Record{Schema: piece.Schema, Payload: slices.Clone(piece.Payload)})
				return true
			})
		}
	}
	r.records = slices.DeleteFunc(append([]event.Record{}, r.added...), func(record event.Record) bool { return !r.takes(record.Schema.Provider) })
	slices.SortStableFunc(r.records, func(a, b event.Record) int { return cmp.Compare(a.Time, b.Time) })
	for _, s := range []*event.Schema{requestSchema, callSchema} {
		if r.takes(s.Provider) {
			r.Info.Taken = event.AddTakenSchema(r.Info.Taken, s)
		}
	}
	for _, record := range r.records {
		r.Info.Taken = event.AddTakenSchema(r.Info.Taken, record.Schema)
	}
	for _, record := range attachments {
		record.Time = r.Info.End
		r.records = append(r.records, record)
	}
}
