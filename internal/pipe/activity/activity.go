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
	"cmp"
	"context"
	"strconv"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// Activity is one unit of work, and the context for all that it calls. It is
// made to be a field of its user's struct, so that both take one allocation.
type Activity struct {
	// Set by Begin, and only read afterwards.
	scope      rt.LabelScope
	id, parent uint64
	start      int64
	goroutine  uint64 // that began it, for calls and for requests that are not nested
	name       Name
	request    *Activity // the request that this is or is part of, if any
	server     ServerJudge
	pcs        *uintptr // the stack of its start, if KeepStack was called. A slice would take a request to the next size class.
	depth      uint8
	labelled   bool
	marked     bool
	listed     bool

	state   atomic.Uint32 // one of the states below
	amended atomic.Pointer[amendment]
	log     atomic.Pointer[contextLog]
	next    *Activity // in the table, under its shard's lock
}

// The states of an activity.
const (
	open     = iota
	ended    // by End
	excluded // by Exclude
	replaced // a fallback, inside which the same work began again
)

func (a *Activity) isOpen() bool { return a.state.Load() == open }

type contextKey struct{}

var lastID atomic.Uint64

// Value implements context.Context.
func (a *Activity) Value(key any) any {
	if key == (contextKey{}) {
		return a
	}
	if key == rt.CancelKey && a.watchesLinks() {
		a.noteLink()
	}
	if m := a.amended.Load(); m != nil && m.ctx != nil {
		return m.ctx.Value(key)
	}
	return a.scope.Value(key)
}

// Deadline implements context.Context.
func (a *Activity) Deadline() (time.Time, bool) { return a.scope.Deadline() }

// Done implements context.Context.
func (a *Activity) Done() <-chan struct{} {
	done := a.scope.Done()
	if done == nil && a.name.Kind == Request {
		a.noteLink() // Value is not called on a parent that never ends
	}
	return done
}

// Err implements context.Context.
func (a *Activity) Err() error {
	err := a.scope.Err()
	if err != nil {
		a.noteRefusal()
	}
	return err
}

// String keeps fmt from reading fields that another goroutine may be writing.
func (a *Activity) String() string { return "activity " + strconv.FormatUint(a.id, 10) }

func from(ctx context.Context) *Activity {
	if ctx == nil {
		return nil
	}
	a, _ := ctx.Value(contextKey{}).(*Activity)
	return a
}

// Carry gives set the key and the value by which a context holds the innermost activity of ctx, if there is one.
func Carry(ctx context.Context, set func(key, value any)) {
	if a := from(ctx); a != nil {
		set(contextKey{}, a)
	}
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
	if a := from(ctx); a != nil && a.request != nil && a.request.isOpen() {
		return a.request
	}
	return nil
}

// OpenCall returns the call of any kind that ctx is directly inside, or nil.
func OpenCall(ctx context.Context) *Activity {
	if a := from(ctx); a != nil && a.name.Kind == Client && a.isOpen() {
		return a
	}
	return nil
}

// Calling is [OpenCall] for a round trip.
func Calling(ctx context.Context) *Activity {
	if a := OpenCall(ctx); a != nil && a.name.isRoundTrip() {
		return a
	}
	return nil
}

// Begin starts a, which must be zero, as a child of the activity of ctx. Its name loses
// its secrets here, before any table, label or mark has it.
func (a *Activity) Begin(ctx context.Context, name *Name) {
	a.name = *name
	a.scope.Context, a.id = ctx, lastID.Add(1)
	a.name.hideSecrets()
	if parent := from(ctx); parent != nil {
		a.descendFrom(parent)
	} else if name.isRoundTrip() { // as http.Get and DB.Query make, which take no context
		a.parent = OfGoroutine()
	}
	if name.Kind == Request {
		a.request = a
	}
	if name.Kind == Client && a.name.Traceparent != "" {
		a.lendTrace(a.name.Traceparent)
	}
	if name.Kind == Client || name.Kind == Request && !name.Nested {
		a.goroutine = rt.GoroutineID()
	}
	if name.Kind == Client {
		a.name.tooLate = ctx.Err() != nil
	}
	need := Needs()
	a.label(need)
	a.start = rt.Now()
	if name.Kind != Span || need&(ids|Marks) != 0 {
		shardOf(a.id).add(a)
	}
	if j := a.journal(); j != nil {
		j.Begin(a.id, a.start, &a.name)
	}
	if need&Marks != 0 && name.isMarked() {
		a.marked = true
		a.markStart()
	}
}

// descendFrom makes a the child of parent, or replaces a fallback with it.
func (a *Activity) descendFrom(parent *Activity) {
	a.parent, a.request = parent.id, parent.request
	// A call that was replaced has no record, and what is held outlasts the call that took it.
	if parent.name.Kind == Client && (!a.name.isMarked() || parent.state.Load() == replaced) {
		a.parent = parent.parent
	}
	var outer *Activity
	switch {
	case a.name.Fallback || a.name.Background:
	case a.name.Kind == Request:
		outer = parent.request
	case a.name.Kind == Client && parent.name.Kind == Client && a.name.Call == parent.name.Call:
		outer = parent
	}
	if outer == nil || !outer.name.Fallback {
		return
	}
	if outer.finish(replaced); outer.state.Load() == replaced {
		a.parent = outer.parent
		a.name.Traceparent = cmp.Or(a.name.Traceparent, outer.current().Traceparent)
	}
}

// KeepStack gives a the stack of its start, which it does not copy. Call it before Begin.
func (a *Activity) KeepStack(stack []uintptr) {
	a.pcs, a.depth = unsafe.SliceData(stack), uint8(min(len(stack), pipe.MaxFrames))
}

func (a *Activity) stack() []uintptr { return unsafe.Slice(a.pcs, a.depth) }

// Ended describes an activity that is over.
type Ended struct {
	ID, Parent uint64
	Kind       Kind
	Stream     bool
	Start      int64 // by rt.Now
	Duration   time.Duration
}

// Extra returns what the event at the end of a carries beside its fields.
func (a *Activity) Extra(e Ended) pipe.Extra {
	return pipe.Extra{Activity: e.ID, Ends: true, Parent: e.Parent, Start: e.Start, Duration: e.Duration, Stack: a.stack()}
}

// End ends a, and counts it in [Totals] if it is a request. Only the first call
// reports true, and none does if a was excluded or replaced.
func (a *Activity) End(failed bool) (Ended, bool) {
	if a.isServed() && a.isOpen() {
		a.noteReturn(failed)
	}
	e, first := a.finish(ended)
	if a.labelled {
		if a.name.Nested {
			a.scope.Restore()
		} else {
			a.scope.RestoreIfOwner()
		}
	}
	if !first {
		return e, false
	}
	if e.Kind == Request {
		totals.add(e.Duration, e.Stream, failed)
	} else if e.Kind == Client && a.name.isMarked() {
		a.noteSpent(e)
	}
	if !e.Stream && a.name.isMarked() {
		tellHooks(e)
	}
	return e, true
}

func (a *Activity) finish(state uint32) (Ended, bool) {
	if !a.state.CompareAndSwap(open, state) {
		return Ended{}, false
	}
	// An end mark alone is enough to find the goroutine of one that began before the trace.
	if a.marked || Needs()&Marks != 0 && a.name.isMarked() {
		a.markEnd()
	}
	now := rt.Now()
	if a.listed {
		shardOf(a.id).remove(a, now)
	}
	if j := a.journal(); j != nil && state == ended {
		j.End(a.id, now)
	} else if j != nil {
		j.Forget(a.id)
	}
	return Ended{a.id, a.parent, a.name.Kind, a.current().Stream, a.start, time.Duration(now - a.start)}, true
}

// Exclude disowns the request that ctx belongs to: it is not recorded, counted
// or listed. diagpipe's handler calls it for its own routes.
func Exclude(ctx context.Context) {
	if a := Serving(ctx); a != nil && !a.name.Background {
		a.finish(excluded)
		if a.labelled {
			// Goroutines that the handler starts must not inherit the labels.
			a.scope.Restore()
		}
	}
}
