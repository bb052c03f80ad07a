package activity

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/diagpipe/diagpipe/internal/event"
)

// NextTraceparent returns the trace context for a call made with ctx: that of its
// request, with a new span id. A request that has none is given one.
func NextTraceparent(ctx context.Context) string {
	request := Serving(ctx)
	if request == nil {
		return newTrace()
	}
	if request.Traceparent() == "" {
		request.amend(Name{Traceparent: newTrace()}, true)
	}
	parent := request.Traceparent()
	return fmt.Sprintf("00-%s-%016x-%s", event.TraceID(parent), newID(), parent[len(parent)-2:])
}

// newTrace marks the trace as sampled. Otherwise a tracer in the next service would
// drop requests that it keeps when they come with no trace context.
func newTrace() string { return fmt.Sprintf("00-%016x%016x-%016x-01", newID(), newID(), newID()) }

// newID is never 0, which a trace context may not hold.
func newID() uint64 { return max(rand.Uint64(), 1) }

// lendTrace puts the request of a call in the call's trace, unless it is in one:
// a tracer that we do not see began the trace while serving it. The request gets a
// span id of its own, so that it is not taken for the answer to that call.
func (a *Activity) lendTrace(traceparent string) {
	if r := a.request; r != nil && r.Traceparent() == "" {
		r.amend(Name{Traceparent: fmt.Sprintf("%s%016x%s", traceparent[:36], newID(), traceparent[52:])}, true)
	}
}
