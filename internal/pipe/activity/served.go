package activity

import (
	"context"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// A server cancels a request's context when its client goes, and also when its handler returns.
// The two look alike afterwards, so a request is judged no later than its return.

// ServerJudge knows the contexts that an HTTP server makes. It judges the origin of the end of a
// request's context, which came some time after its start.
type ServerJudge func(served context.Context, origin rt.ContextLink, after time.Duration) (reason event.CancelReason, guess bool)

// ServedBy says that a request comes from an HTTP server. Call it before Begin.
func (a *Activity) ServedBy(server ServerJudge) { a.server = server }

// grpcSystem is the system of the requests and calls of contrib/diaggrpc.
const grpcSystem = "gRPC"

func (a *Activity) isGRPC() bool { return a.name.Kind == Request && a.name.System == grpcSystem }

func (a *Activity) isServed() bool { return a.server != nil || a.isGRPC() }

// servedBelow returns the request of a server that lies between a link and a context below it, or nil.
func servedBelow(link rt.ContextLink, ctx context.Context) *Activity {
	above := from(link.Parent)
	for a := from(ctx); a != nil && a != above; a = from(a.scope.Context) {
		if a.isServed() {
			return a
		}
	}
	return nil
}

type verdict struct {
	reason event.CancelReason
	guess  bool
}

// settle gives a request its verdict unless it has one, and returns that which stands.
func (a *Activity) settle(v verdict) verdict {
	log := a.lockLog()
	defer log.mu.Unlock()
	if log.verdict.reason == "" {
		log.verdict = v
	}
	return log.verdict
}

// noteReturn is called as a served request ends.
func (a *Activity) noteReturn(failed bool) {
	switch {
	case a.server != nil && a.scope.Err() != nil:
		a.whyCanceled()
	case a.server == nil && failed:
		a.settle(verdict{event.HandlerReturned, true}) // or it failed because its client had gone
	}
}

// whyCanceled judges a served request whose own context has been cancelled.
func (a *Activity) whyCanceled() verdict {
	if v := a.settle(verdict{}); v.reason != "" {
		return v
	}
	// gRPC cancels just before it tells of the return, which only the handler's own goroutine can rule out.
	elsewhere := a.server == nil && (a.goroutine == 0 || a.goroutine != rt.GoroutineID())
	if elsewhere {
		waitFor(waitForCertain, func() bool { return !a.isOpen() })
	}
	switch {
	case !a.isOpen():
		return a.settle(verdict{reason: event.HandlerReturned})
	case a.server == nil:
		return a.settle(verdict{event.ClientHungUp, elsewhere})
	}
	v := verdict{reason: event.UnknownReason}
	ctx := a.scope.Context
	for link, ok := rt.NearestLink(ctx); ok; link, ok = rt.NearestLink(link.Parent) {
		if link.Parent.Err() == nil || !sameError(context.Cause(link), context.Cause(link.Parent)) {
			v.reason, v.guess = a.server(ctx, link, time.Duration(rt.Now()-a.start))
			break
		}
	}
	return a.settle(v)
}

// Abandoned explains a request that its server says was cancelled, and that has not ended.
// It returns nil for a stream, since that is how clients leave one.
func (a *Activity) Abandoned() *event.Cancellation {
	if a.name.Kind != Request || a.current().Stream {
		return nil
	}
	if a.isGRPC() {
		a.settle(verdict{event.ClientHungUp, true}) // or the handler passed on the error of a context of its own
	}
	return a.explainRequest()
}

// RequestCanceled explains a request that has just ended, if its context ended before it did, or if it
// failed after a timeout of its own. Otherwise it returns nil, as it does if a is no request.
func (a *Activity) RequestCanceled(failed bool) *event.Cancellation {
	if a.name.Kind != Request || a.current().Stream {
		return nil
	}
	if !failed {
		// A job that ends well is not hurt by the end of its context, and gRPC ends all of them.
		if a.server == nil || a.scope.Err() == nil {
			return nil
		}
		return a.explainRequest()
	}
	if c := a.explainRequest(); c != nil {
		return c
	}
	return a.ownTimeout()
}

func (a *Activity) explainRequest() *event.Cancellation {
	c := a.explain(rt.Now(), nil)
	if c == nil || c.Reason == event.HandlerReturned && a.isServed() {
		return nil
	}
	return c
}

// ownTimeout finds a timeout that passed during a request, and that no call has met.
func (a *Activity) ownTimeout() *event.Cancellation {
	l, found := a.findLink(func(l *notedLink) bool {
		if l.canceledAt == 0 || !l.parentAlive || a.log.Load().explained {
			return false
		}
		use := readUse(l.canceled)
		return use.ofTimer && use.by.Func == "" // on the timer's own goroutine
	})
	if !found {
		return nil
	}
	c := a.newCancellation()
	c.Reason, c.Guess = event.TimedOut, true // nothing shows that this is why it failed
	l.describeMaker(c)
	a.describeTimeout(c, l.madeAt, l.canceledAt, l.canceledAt)
	return c
}
