package scripted

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	marks "github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/testkit/eventtest"
)

// activity is a request, a call or a span.
type activity struct {
	event.Work
	schema     *event.Schema
	id         uint64
	parent     *activity
	start, end time.Duration
	ended      bool
	failure    string
	stack      *event.Stack
}

func workSchema(name string, role event.Role) *event.Schema {
	text := event.KindString
	s := eventtest.Schema(name, "route", text, "operation", text, "system", text, "kind", text, "traceparent", text,
		"method", text, "host", text, "path", text, "status", event.KindInt32, "stream", event.KindBool)
	s.Role = role
	return s
}

var (
	requestSchema = workSchema(Requests+"/Request", event.RoleRequest)
	callSchema    = workSchema(Calls+"/Call", event.RoleCall)
)

// HTTP describes a request such as "GET /orders/{id}", whose path is its route.
func HTTP(name string) event.Work {
	method, route, _ := strings.Cut(name, " ")
	return event.Work{Method: method, Route: route, Path: route}
}

// SQL describes a call to PostgreSQL.
func SQL(kind event.CallKind, operation string) event.Work {
	return event.Work{System: "PostgreSQL", Kind: kind, Operation: operation}
}

// Serve starts a goroutine of net/http's that begins a request such as "GET /orders/{id}".
func (r *Recording) Serve(at time.Duration, name string) *Goroutine {
	return r.ServeWork(at, HTTP(name))
}

// ServeWork is Serve for a request with any description.
func (r *Recording) ServeWork(at time.Duration, w event.Work) *Goroutine {
	return r.Start(at, recordedHTTP).Begin(w)
}

// Begin begins a request on this goroutine.
func (g *Goroutine) Begin(w event.Work) *Goroutine {
	return g.begin(&activity{Work: w, schema: requestSchema})
}

// BeginCall begins a call, from a stack.
func (g *Goroutine) BeginCall(w event.Work, stack ...string) *Goroutine {
	return g.begin(&activity{Work: w, schema: callSchema, parent: g.current(), stack: g.r.Stack(g.stackAt(stack))})
}

// BeginSpan begins an activity of the host's own, such as "shop/Render".
func (g *Goroutine) BeginSpan(name string) *Goroutine {
	return g.begin(&activity{schema: eventtest.Schema(name), parent: g.current()})
}

// Call is a whole call, which waits at a stack. Its record has the part from the last of the texts on.
func (g *Goroutine) Call(w event.Work, d time.Duration, stack ...string) *Goroutine {
	return g.BeginCall(w, stack[len(stack)-1]).WaitFor(d, stack...).End()
}

// Within makes what the goroutine does next part of what another is doing, as passing a context does.
func (g *Goroutine) Within(other *Goroutine) *Goroutine {
	g.open = append(g.open, other.current())
	return g
}

func (g *Goroutine) begin(a *activity) *Goroutine {
	g.r.activities, g.open = append(g.r.activities, a), append(g.open, a)
	a.id, a.start = uint64(len(g.r.activities)), g.Now
	return g.do(step{kind: evLog, activity: a}, nil)
}

// current returns the activity that new ones are part of. Nothing is part of a call.
func (g *Goroutine) current() *activity {
	for _, a := range slices.Backward(g.open) {
		if a.schema != callSchema {
			return a
		}
	}
	return nil
}

// Activity returns the id of the request or span that the goroutine is in, or 0.
func (g *Goroutine) Activity() uint64 { return g.current().idOrZero() }

func (a *activity) idOrZero() uint64 {
	if a == nil {
		return 0
	}
	return a.id
}

// End ends the activity that began last. A goroutine of [Recording.Serve] ends with its request.
func (g *Goroutine) End() *Goroutine { return g.Fail(0, "") }

// Fail is End with an HTTP status, the text of a failure, or both. A stack is that of a panic.
func (g *Goroutine) Fail(status int, failure string, stack ...string) *Goroutine {
	a := g.open[len(g.open)-1]
	g.open, a.end, a.ended, a.failure = g.open[:len(g.open)-1], g.Now, true, failure
	if a.Method != "" && failure == "" {
		status = cmp.Or(status, http.StatusOK)
	}
	if a.Status = status; len(stack) > 0 {
		a.stack = g.r.Stack(g.stackAt(stack))
	}
	g.r.Add(g.Now, a.record())
	if g.do(step{kind: evLog, activity: a, ends: true}, nil); len(g.open) == 0 && g.root == recordedHTTP {
		g.Exit()
	}
	return g
}

// Leak forgets the activity that began last, which so never ends.
func (g *Goroutine) Leak() *Goroutine {
	g.open = g.open[:len(g.open)-1]
	return g
}

// mark returns what the activity logs in the trace, if anything.
func (a *activity) mark(ends bool) (category, message string, ok bool) {
	kind, name := marks.Span, a.schema.Provider+"/"+a.schema.Name
	switch a.schema {
	case requestSchema:
		kind, name = marks.Request, a.Method+" "+cmp.Or(a.Route, a.Path)
	case callSchema:
		kind, name = marks.Client, a.Name()
	}
	if ends {
		return marks.MarkEnd, fmt.Sprint(a.id), a.Kind.Waits()
	}
	return marks.MarkStart, fmt.Sprintf("%d %d %s %s", a.id, a.parent.idOrZero(), kind, name), a.Kind.Waits()
}

// listUnended returns the records of the requests and calls that had not ended.
func (r *Recording) listUnended() (unended []event.Record) {
	open := map[*event.Schema][]*activity{}
	for _, a := range r.activities {
		if (!a.ended || a.end > r.length) && a.start <= r.length && r.takes(a.schema.Provider) {
			open[a.schema] = append(open[a.schema], a)
		}
	}
	for _, a := range open[requestSchema] {
		f := event.InFlight{
			ID: a.id, Start: Time(a.start), At: r.Info.End, Total: len(open[requestSchema]),
			Method: a.Method, Route: a.Route, Path: a.Path, System: a.System, Traceparent: a.Traceparent, Stream: a.Stream,
		}
		unended = append(unended, *f.Record())
	}
	for _, a := range open[callSchema] {
		c := event.OpenCall{ID: a.id, Parent: a.parent.idOrZero(), Start: Time(a.start), At: r.Info.End, Work: a.Work, Stack: a.stack, Total: len(open[callSchema])}
		for p := a.parent; p != nil; p = p.parent {
			c.Request, c.RequestName = p.id, p.Name()
		}
		unended = append(unended, *c.Record())
	}
	return unended
}

func (a *activity) record() event.Record {
	record := event.Record{
		Schema: a.schema, Start: Time(a.start), Duration: a.end - a.start, Activity: a.id, Ends: true,
		Parent: a.parent.idOrZero(), Failure: a.failure, Stack: a.stack,
	}
	if len(a.schema.Fields) > 0 {
		record.Payload = eventtest.Payload(a.Route, a.Operation, a.System, string(a.Kind), a.Traceparent, a.Method, a.Host, a.Path, int32(a.Status), a.Stream)
	}
	return record
}
