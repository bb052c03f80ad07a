package diagsql

import (
	"context"
	"database/sql/driver"
	"errors"
	"sync/atomic"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/diag/redact"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

var (
	provider     = eventpipe.NewProvider("database.sql")
	statements   = eventpipe.NewCall[statement](provider, "Statement", eventpipe.Options{})
	holds        = eventpipe.NewCall[struct{}](provider, "Hold", eventpipe.Options{})
	transactions = eventpipe.NewCall[struct{}](provider, "Transaction", eventpipe.Options{})
)

type statement struct {
	Rows int64    `diag:"rows"` // that a query's caller read, or that a bulk copy sent
	Text string   `diag:"text"` // only with RecordValues
	Args []string `diag:"args"` // likewise
}

// startCall begins a round trip. The driver must be given the context that it returns,
// so that an integration further in knows that the call is recorded.
func (c *connector) startCall(ctx context.Context, name string) (context.Context, *eventpipe.Span) {
	return statements.Start(ctx, eventpipe.Work{Name: name, System: c.system}, statement{})
}

// fail marks a span as failed, unless err is nil.
func (c *connector) fail(span *eventpipe.Span, err error) {
	if span == nil || err == nil {
		return
	}
	if c.values {
		span.Fail(redact.KeepValues(err))
	} else {
		span.Fail(redact.Error(err))
	}
}

// idle reports whether no statement is recorded. Who has the connection is noted even then.
func (c *conn) idle() bool { return !statements.Enabled() }

// take notes that the connection is in use. Each take needs a release.
func (c *conn) take(ctx context.Context) {
	c.uses++
	if !c.hold.IsOpen() {
		c.hold = holds.Checkout(ctx, c.connector.pool, c.connector.system)
	}
}

// release notes the end of one use. Most drivers are asked whether a connection is valid
// as it goes back to the pool, and then that ends the hold. With the others the end of
// the last use has to, which misses the time that a [sql.Conn] lies unused.
func (c *conn) release() {
	if c.uses--; c.uses == 0 && !c.validated {
		c.hold.End()
	}
}

// start takes the connection and begins a round trip. finish undoes it.
func (c *conn) start(ctx context.Context, name string) (context.Context, *eventpipe.Span) {
	c.take(ctx)
	return c.connector.startCall(ctx, name)
}

func (c *conn) startStatement(ctx context.Context, query string, args []driver.NamedValue) (context.Context, *eventpipe.Span) {
	if c.idle() {
		c.take(ctx)
		return ctx, nil
	}
	ctx, span := c.start(ctx, redact.SQL(c.connector.system, query))
	c.keepValues(span, query, args)
	return ctx, span
}

const maxArgs = 50

// keepValues adds a statement's text and arguments to its call, if the host asked for them.
func (c *conn) keepValues(span *eventpipe.Span, query string, args []driver.NamedValue) {
	if !c.connector.values {
		return
	}
	var texts []string
	for _, arg := range args[:min(len(args), maxArgs)] {
		texts = append(texts, redact.Shorten(arg.Value))
	}
	statements.Update(span, func(s *statement) { s.Text, s.Args = query, texts })
}

// finish is made to be deferred, so that a driver's panic leaves no call open.
func (c *conn) finish(span *eventpipe.Span, err *error) {
	switch {
	case span == nil:
		c.fresh = false
	case errors.Is(*err, driver.ErrSkip):
		span.Discard() // the driver did nothing, and database/sql will now prepare the statement
	case errors.Is(*err, driver.ErrBadConn) && !c.fresh && c.uses == 1 && calledBy(retryFunc):
		// The connection broke while it lay in the pool. The statement will run on another,
		// in the end on a fresh one, and that run has the outcome.
		span.Amend(eventpipe.Work{Name: "try a stale connection"})
	default:
		c.connector.fail(span, *err)
		c.fresh = false
	}
	span.End()
	c.release()
}

// callContext is its caller's context in all but one thing: it is inside a call that
// began with another context.
type callContext struct {
	context.Context
	call atomic.Pointer[context.Context]
}

func withinCall(ctx, call context.Context) *callContext {
	c := &callContext{Context: ctx}
	c.call.Store(&call)
	return c
}

func (c *callContext) Value(key any) any {
	if a, ok := (*c.call.Load()).Value(key).(*activity.Activity); ok {
		return a
	}
	return c.Context.Value(key)
}
