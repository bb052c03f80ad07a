package activity

import (
	"cmp"
	"context"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/rt"
	"github.com/diagpipe/diagpipe/internal/secret"
)

// Kind says what an activity is.
type Kind uint8

// The kinds.
const (
	Span    Kind = iota // any other work that the host declares
	Request             // work that the process serves
	Client              // a call to something outside
)

var kindNames = [...]string{Span: "span", Request: "request", Client: "client"}

// String returns the kind's name in a mark.
func (k Kind) String() string { return kindNames[k] }

// CallKind is an [event.CallKind] in one byte, numbered as package eventpipe numbers them.
type CallKind uint8

var callKinds = [...]event.CallKind{event.RoundTrip, event.PoolWait, event.PoolHold, event.Transaction}

// Stored returns the kind as records have it.
func (k CallKind) Stored() event.CallKind { return callKinds[k] }

// Name says what an activity does.
type Name struct {
	Kind   Kind
	Call   CallKind
	Stream bool // long on purpose
	// Fallback gives way to a request, or a round trip, that begins inside it.
	Fallback bool
	// Background marks a job, which is never the same work as a request around it.
	Background bool
	// Nested promises that the function that begins it ends it, on the same goroutine.
	Nested bool
	// WholePath says that the host has asked for Path as it is, tokens and all.
	WholePath bool
	// tooLate says that a call's context had ended before it began.
	tooLate bool

	// Route is a request's pattern or name; an HTTP call's host or another call's
	// operation; or a span's Provider/Activity.
	Route        string
	Method, Path string // for HTTP
	System       string
	Traceparent  string // valid, or ""
}

func (n *Name) isRoundTrip() bool { return n.Kind == Client && n.Call.Stored() == event.RoundTrip }

// isMarked is false for what is only held: no goroutine spends its time on that.
func (n *Name) isMarked() bool { return n.Call.Stored().Waits() }

// Work returns the request or call as its record would describe it.
func (n *Name) Work() event.Work {
	w := event.Work{System: n.System, Kind: n.Call.Stored(), Traceparent: n.Traceparent, Stream: n.Stream, Method: n.Method, Path: n.Path}
	switch {
	case n.Kind != Client:
		w.Route = n.Route
	case n.Method != "":
		w.Host = n.Route
	default:
		w.Operation = n.Route
	}
	return w
}

// amendment is an activity's name as it has changed since its start. It is
// replaced, never changed.
type amendment struct {
	Name
	renamed bool
	err     error           // that its handler returned
	ctx     context.Context // if set, takes over from the activity's own, for its labels
}

func (a *Activity) current() *Name {
	if m := a.amended.Load(); m != nil {
		return &m.Name
	}
	return &a.name
}

// Amend replaces a's route, system and traceparent with those of n that are set,
// and makes it a stream if n is one. Any goroutine may call it.
func (a *Activity) Amend(n Name) {
	n.Route = secret.Label(n.Route)
	a.amend(n, false)
	if a.name.Kind == Client && n.Traceparent != "" {
		a.lendTrace(n.Traceparent)
	}
}

// amend keeps a traceparent that a already has, if keepTrace is set.
func (a *Activity) amend(n Name, keepTrace bool) {
	for {
		old := a.amended.Load()
		m := amendment{Name: a.name}
		if old != nil {
			m = *old
		}
		if keepTrace && m.Traceparent != "" {
			n.Traceparent = ""
		}
		before := m
		m.Route, m.System, m.Traceparent = cmp.Or(n.Route, m.Route), cmp.Or(n.System, m.System), cmp.Or(n.Traceparent, m.Traceparent)
		m.Stream, m.renamed = m.Stream || n.Stream, m.renamed || n.Route != ""
		if m.Name == before.Name && m.renamed == before.renamed {
			return
		}
		m.Path = m.pathOn(n.Route)
		if n.Route != "" && a.name.Kind == Request && a.labelled {
			m.ctx = a.scope.With(a.labels(Needs(), n.Route))
		}
		if next := new(m); a.amended.CompareAndSwap(old, next) {
			if j := a.journal(); j != nil {
				j.Rename(a.id, &next.Name)
			}
			return
		}
	}
}

// SetRoute names the route of the request that ctx belongs to, and labels the
// calling goroutine with it.
func SetRoute(ctx context.Context, route string) {
	a := Serving(ctx)
	if a == nil {
		return
	}
	route = secret.Label(route)
	if a.labelled {
		here := rt.LabelScope{Context: ctx}
		here.Push(a.labels(Needs(), route)) // undone when the request ends
	}
	a.amend(Name{Route: route}, false)
}

// SetError keeps the error of the request that ctx belongs to, for whoever ends it.
func SetError(ctx context.Context, err error) {
	for a := Serving(ctx); a != nil; {
		old, m := a.amended.Load(), amendment{Name: a.name}
		if old != nil {
			m = *old
		}
		if m.err = err; a.amended.CompareAndSwap(old, &m) {
			return
		}
	}
}

// HandlerError returns what [SetError] was last given.
func (a *Activity) HandlerError() error {
	if m := a.amended.Load(); m != nil {
		return m.err
	}
	return nil
}

// Route returns a's route, and whether it was given after the start.
func (a *Activity) Route() (route string, explicit bool) {
	if m := a.amended.Load(); m != nil {
		return m.Route, m.renamed
	}
	return a.name.Route, false
}

// Name returns what a does, with all amendments.
func (a *Activity) Name() Name { return *a.current() }

// Traceparent returns a's W3C trace context, or "".
func (a *Activity) Traceparent() string { return a.current().Traceparent }

// IsHTTP reports whether go.http began a.
func (a *Activity) IsHTTP() bool { return a.name.Method != "" || a.name.Nested }
