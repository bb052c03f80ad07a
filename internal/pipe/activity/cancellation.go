package activity

import (
	"context"
	"errors"
	"reflect"
	"runtime"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/rt"
	"github.com/diagpipe/diagpipe/internal/secret"
)

// A context passes its error and its cause on to its children. So the one that ended first is found
// by going up from a call's own, until a link's parent is alive, has another cause, or was alive when
// the link was seen to be cancelled. Nothing here changes a context or an error.
// database/sql hides a derived context that ends before its statement has a connection.

// The goroutine that ends a context wakes the call before it leaves its own evidence, which takes
// microseconds unless it loses its CPU. These bound how long a call that has failed waits for that.
const (
	waitForCertain  = 10 * time.Millisecond // for what is sure to come
	waitForPossible = 2 * time.Millisecond
)

func waitFor(limit time.Duration, happened func() bool) bool {
	for end := rt.Now() + int64(limit); !happened(); time.Sleep(20 * time.Microsecond) {
		if rt.Now() > end {
			return false
		}
	}
	return true
}

// CallCanceled explains the end of the context of a call that has just failed. It returns nil if that
// has not ended, or if a is no call. clientTimeout is the Cancel of an HTTP request, or nil.
func (a *Activity) CallCanceled(clientTimeout <-chan struct{}) *event.Cancellation {
	if a.name.Kind != Client {
		return nil
	}
	c := a.explain(a.start, clientTimeout)
	if c != nil {
		name := a.current()
		c.Call = callName(name.Method, name.Route)
		c.Early = c.Early || a.name.tooLate
		a.noteExplained()
	}
	return c
}

func callName(method, name string) string { return strings.TrimSpace(method + " " + name) }

func (a *Activity) noteExplained() {
	if a.request != nil {
		log := a.request.lockLog()
		defer log.mu.Unlock()
		log.explained = true
	}
}

// WriteRefusal is set by package eventpipe. It records a call that never began, inside an activity.
var WriteRefusal func(c *event.Cancellation, activity uint64)

// noteRefusal is called by Err. If a statement's context ends before it has a connection,
// database/sql returns that error, and no driver hears of it.
func (a *Activity) noteRefusal() {
	if Needs()&Requests == 0 || !askedBySQL() {
		return
	}
	if c := a.explain(rt.Now(), nil); c != nil {
		c.Call = "database/sql"
		a.noteExplained()
		WriteRefusal(c, a.id)
	}
}

// askedBySQL reports whether database/sql, in search of a connection, called Err with no other activity between.
func askedBySQL() bool {
	var pcs [16]uintptr
	n, _ := rt.Callers(pcs[:])
	activities := 0
	for _, pc := range pcs[:n] {
		switch name := runtime.FuncForPC(pc - 1).Name(); {
		case strings.HasSuffix(name, "activity.(*Activity).Err"):
			activities++
		case activities > 0 && !strings.HasSuffix(name, ".Err"):
			return activities == 1 && (name == "database/sql.(*DB).conn" || name == "database/sql.(*Tx).grabConn")
		}
	}
	return false
}

// explain returns nil unless a's context has ended. began is when the work that met this began.
func (a *Activity) explain(began int64, clientTimeout <-chan struct{}) *event.Cancellation {
	ctx := a.scope.Context
	err := ctx.Err()
	// Sockets and other processes go by the same deadline, and may be quicker than its timer.
	deadline, timed := ctx.Deadline()
	overdue := timed && err == nil && time.Until(deadline) <= 0
	if err == nil && !overdue {
		return nil
	}
	c := a.newCancellation()
	if timed && (overdue || errors.Is(err, context.DeadlineExceeded)) {
		a.explainDeadline(c, deadline, began, clientTimeout)
	} else {
		// gRPC adds a link of its own, which it cancels only after the call.
		a.explainCancel(c, a.name.Kind == Client && a.name.System == grpcSystem)
	}
	if cause := context.Cause(ctx); err != nil && !sameError(cause, err) {
		c.Cause = secret.Failure(cause)
	}
	return c
}

func (a *Activity) newCancellation() *event.Cancellation {
	c := &event.Cancellation{Reason: event.UnknownReason}
	if r := a.request; r != nil {
		name := r.Name()
		c.Request, c.Route = r.id, callName(name.Method, name.Route)
	}
	return c
}

// sameError is ==, for errors on which that would panic too.
func sameError(a, b error) bool {
	return reflect.TypeOf(a) == reflect.TypeOf(b) && (a == nil || !reflect.ValueOf(a).Comparable() || a == b) //nolint:errorlint // identity is meant
}

func (a *Activity) explainCancel(c *event.Cancellation, firstIsLibrarys bool) {
	// unseen says that a link on the way may have been cancelled by itself, before its parent.
	unseen := false
	for ctx, trusted := context.Context(a), firstIsLibrarys; ; trusted = false {
		link, ok := rt.NearestLink(ctx)
		if !ok {
			return
		}
		if r := servedBelow(link, ctx); r != nil {
			v := r.whyCanceled()
			// A client does not hang up in step with the program, as a handler's return does.
			c.Reason, c.Guess = v.reason, v.guess || unseen && (a.name.tooLate || v.reason == event.HandlerReturned)
			return
		}
		l, seen := noted(link)
		if link.Parent.Err() == nil || !sameError(context.Cause(link), context.Cause(link.Parent)) || l.endedFirst() {
			if seen {
				waitFor(waitForCertain, func() bool { l, seen = noted(link); return !seen || l.canceledAt != 0 })
			}
			a.blame(c, link, &l)
			c.Guess = unseen && c.Reason != event.UnknownReason && sameError(context.Cause(link), context.Canceled)
			return
		}
		ctx, unseen = link.Parent, unseen || !seen && !trusted
	}
}

// endedFirst reports whether the link was seen to be cancelled before its parent ended. A link with
// a deadline tells its parent of every call of cancel, and others only of one that has an effect.
func (l *notedLink) endedFirst() bool {
	return l.canceledAt != 0 && (l.parentAlive || !readUse(l.canceled).ofTimer)
}

// blame names a link that was cancelled by itself. l is zero if no activity saw it.
func (a *Activity) blame(c *event.Cancellation, link rt.ContextLink, l *notedLink) {
	// Without a request of ours, a link that nobody saw may be a server's.
	if r := from(link.Parent); l.madeAt == 0 && (r == nil || r.request == nil) {
		return
	}
	c.Reason = event.CancelCalled
	l.describeMaker(c)
	if l.canceledAt == 0 {
		return
	}
	use := readUse(l.canceled)
	if use.inGroup != "" {
		c.Reason = use.inGroup
	}
	c.CanceledFunc, c.CanceledFile, c.CanceledLine = use.by.Func, use.by.File, int64(use.by.Line)
	c.Early = l.canceler != 0 && l.canceler == a.goroutine && a.name.Kind == Client
}

func (l *notedLink) describeMaker(c *event.Cancellation) {
	by := readUse(l.made).by
	c.MadeFunc, c.MadeFile, c.MadeLine = by.Func, by.File, int64(by.Line)
}

func (a *Activity) explainDeadline(c *event.Cancellation, deadline time.Time, began int64, clientTimeout <-chan struct{}) {
	due := rt.Now() + int64(time.Until(deadline))
	c.Reason, c.Left = event.TimedOut, time.Duration(max(due-began, 0))
	for ctx, nearest := context.Context(a), true; ; nearest = false {
		link, ok := rt.NearestLink(ctx)
		if !ok {
			return
		}
		if inherited, timed := link.Parent.Deadline(); timed && !inherited.After(deadline) {
			ctx = link.Parent
			continue
		}
		l, seen := noted(link)
		l.describeMaker(c)
		switch r := servedBelow(link, ctx); {
		case c.MadeFunc == "net/http.setRequestCancel",
			!seen && nearest && r == nil && clientTimeout != nil && waitFor(waitForPossible, func() bool { return isClosed(clientTimeout) }):
			c.Reason, c.MadeFunc, c.MadeFile, c.MadeLine = event.ClientTimeout, "", "", 0
		case seen:
			a.describeTimeout(c, l.madeAt, due, began)
		case r != nil && r.isGRPC():
			c.Reason = event.CallerDeadline
			a.describeTimeout(c, r.start, due, began)
		}
		return
	}
}

// describeTimeout says how long a timeout was, and what had used it before some work began.
func (a *Activity) describeTimeout(c *event.Cancellation, from, due, began int64) {
	if c.Timeout = time.Duration(max(due-from, 0)); a.request != nil {
		s := a.request.mostSpent(from, began)
		c.SpentOn, c.SpentCalls, c.Spent = callName(s.method, s.name), s.calls, s.total
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
