// Package activity gives an identity to units of work: a request being served,
// an outbound call, a span of the host's own.
//
// An [Activity] is a context, so its id reaches whatever is called with it, and
// the next activity begun there becomes its child. What else it does depends on
// what is being watched (see [Need]): it puts its route and id in the
// goroutine's pprof labels, for samples; marks its start and end in the
// runtime's execution trace, for explanations; and stands in a table of open
// activities, which lists requests in flight and finds labels that have outlived
// their activity. Writing the event at its end is the caller's job.
package activity

import (
	"context"
	"runtime/pprof"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// Label is the pprof label that carries an activity's id, in decimal.
const Label = "diag.activity"

// Kind says what an activity is.
type Kind uint8

// The kinds.
const (
	Span    Kind = iota // declared by the host
	Request             // an HTTP request being served
	Client              // an outbound HTTP call
)

var kindNames = [...]string{Span: "span", Request: "request", Client: "client"}

// String returns the kind's name in a mark.
func (k Kind) String() string { return kindNames[k] }

// Name says what an activity does.
type Name struct {
	Kind   Kind
	Method string // "" for a span
	// Route is a request's pattern, a call's host, or a span's Provider/Activity.
	Route string
	Path  string
}

// Activity is one unit of work, and the context for all that it calls. It is
// made to be a field of its user's struct, so that both take one allocation.
type Activity struct {
	// Set by Begin, and only read afterwards.
	scope      rt.LabelScope
	id, parent uint64
	start      int64
	name       Name
	request    *Activity // the request that this is or is part of, if any
	host       string
	findRoute  RouteFinder
	labelled   bool
	marked     bool
	listed     bool

	ended   atomic.Bool
	renamed atomic.Pointer[renaming]
	next    *Activity // in the table, under its shard's lock
}

// RouteFinder returns the route that a request takes. Any goroutine may call it.
type RouteFinder func(method, host, path string) string

// renaming is a route that became known after its request began.
type renaming struct {
	route string
	ctx   context.Context // takes over from the activity's own, for its labels
}

type contextKey struct{}

var lastID atomic.Uint64

// Value implements context.Context.
func (a *Activity) Value(key any) any {
	if key == (contextKey{}) {
		return a
	}
	if r := a.renamed.Load(); r != nil {
		return r.ctx.Value(key)
	}
	return a.scope.Value(key)
}

// Deadline implements context.Context.
func (a *Activity) Deadline() (time.Time, bool) { return a.scope.Deadline() }

// Done implements context.Context.
func (a *Activity) Done() <-chan struct{} { return a.scope.Done() }

// Err implements context.Context.
func (a *Activity) Err() error { return a.scope.Err() }

// String keeps fmt from reading fields that another goroutine may be writing.
func (a *Activity) String() string { return "activity " + strconv.FormatUint(a.id, 10) }

func from(ctx context.Context) *Activity {
	if ctx == nil {
		return nil
	}
	a, _ := ctx.Value(contextKey{}).(*Activity)
	return a
}

// ID returns the id of the innermost activity of ctx, or 0.
func ID(ctx context.Context) uint64 {
	if a := from(ctx); a != nil {
		return a.id
	}
	return 0
}

// Serving returns the request that ctx belongs to, or nil if it has none or that
// request is over.
func Serving(ctx context.Context) *Activity {
	if a := from(ctx); a != nil && a.request != nil && !a.request.ended.Load() {
		return a.request
	}
	return nil
}

// Begin starts a, which must be zero, as a child of the activity of ctx. A
// request must end on the goroutine that began it; the other kinds may end on any.
func (a *Activity) Begin(ctx context.Context, name Name) {
	a.scope.Context, a.name, a.id = ctx, name, lastID.Add(1)
	if parent := from(ctx); parent != nil {
		a.parent, a.request = parent.id, parent.request
	}
	if name.Kind == Request {
		a.request = a
	}
	need := Needs()
	a.label(need)
	a.start = rt.Now()
	if name.Kind != Span || need&(ids|Marks) != 0 {
		shardOf(a.id).add(a)
	}
	if need&Marks != 0 {
		a.marked = true
		a.markStart()
	}
}

func (a *Activity) label(need Need) {
	// A call's own CPU time is slight, and the goroutines of a connection that
	// it dials would inherit its id.
	if a.name.Kind == Client {
		return
	}
	pairs := make([]string, 0, 4)
	if need&ids != 0 {
		pairs = append(pairs, Label, strconv.FormatUint(a.id, 10))
	}
	if a.name.Kind == Request && need&(ids|Routes) != 0 {
		if a.name.Route != "" {
			pairs = append(pairs, event.RouteLabel, a.name.Route)
		}
	} else if len(pairs) == 0 {
		return
	}
	a.scope.Push(pairs...)
	a.labelled = true
	if a.name.Kind == Span {
		a.scope.Claim()
	}
}

// Ended describes an activity that is over.
type Ended struct {
	ID, Parent uint64
	Kind       Kind
	Start      int64 // by rt.Now
	Duration   time.Duration
}

// Extra returns what the event at an activity's end carries beside its fields.
func (e Ended) Extra() pipe.Extra {
	return pipe.Extra{Activity: e.ID, Ends: true, Parent: e.Parent, Start: e.Start, Duration: e.Duration}
}

// End ends a. Only the first call reports true, and none does after [Exclude].
func (a *Activity) End() (Ended, bool) {
	e, first := a.finish()
	if a.labelled {
		if a.name.Kind == Request {
			a.scope.Restore()
		} else {
			a.scope.RestoreIfOwner()
		}
	}
	if first {
		tellHooks(e)
	}
	return e, first
}

func (a *Activity) finish() (Ended, bool) {
	if a.ended.Swap(true) {
		return Ended{}, false
	}
	// An end mark alone is enough to find the goroutine of one that began before the trace.
	if a.marked || Needs()&Marks != 0 {
		a.markEnd()
	}
	now := rt.Now()
	if a.listed {
		shardOf(a.id).remove(a, now)
	}
	return Ended{a.id, a.parent, a.name.Kind, a.start, time.Duration(now - a.start)}, true
}

// Exclude disowns the request that ctx belongs to: it is not recorded, counted
// or listed. diagpipe's handler calls it for its own routes.
func Exclude(ctx context.Context) {
	if a := Serving(ctx); a != nil {
		a.finish()
		if a.labelled {
			// Goroutines that the handler starts must not inherit the labels.
			a.scope.Restore()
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
	r := &renaming{route, &a.scope}
	if a.labelled {
		r.ctx = pprof.WithLabels(&a.scope, pprof.Labels(event.RouteLabel, route))
		here := rt.LabelScope{Context: ctx}
		here.Push(event.RouteLabel, route) // undone when the request ends
	}
	a.renamed.Store(r)
}

// RoutesCanWait reports whether nothing needs a request's route as it begins.
func RoutesCanWait() bool { return Needs()&(Routes|Marks) == 0 }

// RouteLater has [Activity.Route] call find, which spares routing for the many
// requests that nobody asks about while they run. Call it before Begin.
func (a *Activity) RouteLater(host string, find RouteFinder) { a.host, a.findRoute = host, find }

// Route returns a's route, and whether [SetRoute] gave it.
func (a *Activity) Route() (route string, explicit bool) {
	if r := a.renamed.Load(); r != nil {
		return r.route, true
	}
	if a.findRoute != nil {
		return a.findRoute(a.name.Method, a.host, a.name.Path), false
	}
	return a.name.Route, false
}

// Renamed reports whether [SetRoute] has given a its route.
func (a *Activity) Renamed() bool { return a.renamed.Load() != nil }
