package diagsql

import (
	"context"
	"database/sql/driver"
	"errors"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/diag/redact"
)

var (
	provider     = eventpipe.NewProvider("database.sql")
	statements   = eventpipe.NewCall[statement](provider, "Statement", eventpipe.Options{})
	holds        = eventpipe.NewCall[struct{}](provider, "Hold", eventpipe.Options{})
	transactions = eventpipe.NewCall[struct{}](provider, "Transaction", eventpipe.Options{})
)

type statement struct {
	Rows int64    `diag:"rows"` // that a query's caller read
	Text string   `diag:"text"` // only with RecordValues
	Args []string `diag:"args"` // likewise
}

// startStep begins a round trip that has no statement, such as a commit.
func (c *connector) startStep(ctx context.Context, name string) *eventpipe.Span {
	_, span := statements.Start(ctx, eventpipe.Work{Name: name, System: c.system}, statement{})
	return span
}

// fail marks a span as failed, unless err is nil.
func (c *connector) fail(span *eventpipe.Span, err error) {
	if span == nil || err == nil {
		return
	}
	if !c.values {
		err = redact.Error(err)
	}
	span.Fail(err)
}

// idle reports whether there is nothing to record, and nothing to end.
func (c *conn) idle() bool { return !statements.Enabled() && c.hold == nil }

// take notes that the connection is in use. Each take needs a release.
func (c *conn) take(ctx context.Context) {
	c.uses++
	if c.hold == nil {
		_, c.hold = holds.Start(ctx, eventpipe.Work{Name: c.pool, System: c.system, Kind: eventpipe.PoolHold}, struct{}{})
	}
}

// release notes the end of one use. Most drivers are asked whether a connection is valid
// as it goes back to the pool, and then that ends the hold. With the others the end of
// the last use has to, which misses the time that a [sql.Conn] lies unused.
func (c *conn) release() {
	if c.uses--; c.uses == 0 && !c.validated {
		c.endHold()
	}
}

func (c *conn) endHold() {
	c.hold.End()
	c.hold = nil
}

// start takes the connection and begins a statement. finish undoes it.
func (c *conn) start(ctx context.Context, query string, args []driver.NamedValue) (context.Context, *eventpipe.Span) {
	c.take(ctx)
	var s statement
	if c.values {
		s.Text = query
		for _, arg := range args[:min(len(args), maxArgs)] {
			s.Args = append(s.Args, redact.Shorten(arg.Value))
		}
	}
	return statements.Start(ctx, eventpipe.Work{Name: redact.SQL(c.system, query), System: c.system}, s)
}

const maxArgs = 50

// finish is made to be deferred, so that a driver's panic leaves no call open.
func (c *conn) finish(span *eventpipe.Span, err *error) {
	if span != nil && errors.Is(*err, driver.ErrSkip) {
		// The driver did nothing, and database/sql will now prepare the statement.
		span.Discard()
	}
	c.fail(span, *err)
	span.End()
	c.release()
}

// exec records a statement that returns no rows.
func (c *conn) exec(ctx context.Context, query string, args []driver.NamedValue, run func(context.Context) (driver.Result, error)) (_ driver.Result, err error) {
	ctx, span := c.start(ctx, query, args)
	defer c.finish(span, &err)
	return run(ctx)
}

// query records a statement until its rows are closed, since many drivers do their
// work while the rows are read.
func (c *conn) query(ctx context.Context, query string, args []driver.NamedValue, run func(context.Context) (driver.Rows, error)) (result driver.Rows, err error) {
	ctx, span := c.start(ctx, query, args)
	defer func() {
		if err != nil || result == nil {
			c.finish(span, &err)
		} else {
			result = wrapRows(&rows{conn: c, inner: result, span: span})
		}
	}()
	return run(ctx)
}

// step records a round trip that has no statement.
func (c *conn) step(ctx context.Context, name string, run func() error) (err error) {
	c.take(ctx)
	defer c.finish(c.startStep(ctx, name), &err)
	return run()
}

// named gives the arguments of the older interfaces the form that newer ones use.
func named(values []driver.Value) []driver.NamedValue {
	args := make([]driver.NamedValue, len(values))
	for i, v := range values {
		args[i] = driver.NamedValue{Ordinal: i + 1, Value: v}
	}
	return args
}
