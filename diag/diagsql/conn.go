package diagsql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
)

// conn wraps one connection. database/sql holds a lock round every call on a
// connection and on its statements, rows and transaction, so it needs none of its own.
//
// Where the driver lacks an optional method, the wrapper's does what database/sql would.
type conn struct {
	connector *connector
	inner     driver.Conn

	uses      int                // statements, rows and transactions that are open
	hold      eventpipe.Checkout // open while it is out of the pool
	validated bool               // IsValid has been called, so it tells when a hold ends
	fresh     bool               // it was opened during a recording, and no call on it has ended

	// These spare an allocation for each query and transaction.
	rows rows
	tx   tx
}

func (c *conn) unwrap() driver.Conn { return c.inner }

func (c *conn) Close() error {
	defer c.hold.End()
	return c.inner.Close()
}

func (c *conn) Prepare(query string) (driver.Stmt, error) {
	return c.PrepareContext(context.Background(), query)
}

// PrepareContext wraps the statement even while nobody listens, since it may run much later.
func (c *conn) PrepareContext(ctx context.Context, query string) (_ driver.Stmt, err error) {
	s := &stmt{conn: c, query: query}
	if !c.idle() {
		ctx = s.startPrepare(ctx)
		defer s.finishPrepare(&err)
	}
	if s.inner, err = prepare(ctx, c.inner, query); err != nil {
		s.inner = nil
		return nil, err
	}
	if has[converter](s.inner) {
		return convertingStmt{s}, nil
	}
	return s, nil
}

func prepare(ctx context.Context, c driver.Conn, query string) (driver.Stmt, error) {
	if preparer, ok := c.(driver.ConnPrepareContext); ok {
		return preparer.PrepareContext(ctx, query)
	}
	s, err := c.Prepare(query)
	if err == nil && ctx.Err() != nil {
		_ = s.Close()
		return nil, ctx.Err()
	}
	return s, err
}

func (c *conn) Begin() (driver.Tx, error) { return c.BeginTx(context.Background(), driver.TxOptions{}) }

func (c *conn) BeginTx(ctx context.Context, opts driver.TxOptions) (_ driver.Tx, err error) {
	inside, span := c.start(ctx, "begin")
	defer c.finish(span, &err)
	t := &c.tx
	if t.conn != nil { // the host has begun another in this one
		t = new(tx)
	}
	var call *callContext
	if span != nil {
		call = withinCall(ctx, inside)
		inside = call
	}
	inner, err := begin(inside, c.inner, opts)
	if err != nil {
		return nil, err
	}
	*t = tx{conn: c, inner: inner, ctx: call}
	c.take(ctx) // until the transaction ends
	_, t.span = transactions.Start(ctx, eventpipe.Work{Name: "transaction", System: c.connector.system, Kind: eventpipe.Transaction}, struct{}{})
	return t, nil
}

func begin(ctx context.Context, c driver.Conn, opts driver.TxOptions) (driver.Tx, error) {
	switch beginner, ok := c.(driver.ConnBeginTx); {
	case ok:
		return beginner.BeginTx(ctx, opts)
	case opts.Isolation != driver.IsolationLevel(sql.LevelDefault):
		return nil, errors.New("sql: driver does not support non-default isolation level")
	case opts.ReadOnly:
		return nil, errors.New("sql: driver does not support read-only transactions")
	}
	t, err := c.Begin() //nolint:staticcheck // the driver has no BeginTx
	if err == nil && ctx.Err() != nil {
		_ = t.Rollback()
		return nil, ctx.Err()
	}
	return t, err
}

// tx is a transaction. One that began while nobody listened has no ctx, and only keeps the hold open.
type tx struct {
	conn  *conn
	inner driver.Tx
	ctx   *callContext // the driver keeps it, and commits with it
	span  *eventpipe.Span
}

func (t *tx) Commit() error   { return t.end("commit", t.inner.Commit) }
func (t *tx) Rollback() error { return t.end("rollback", t.inner.Rollback) }

func (t *tx) end(name string, run func() error) (err error) {
	defer func() { *t = tx{} }()
	defer t.conn.release()
	defer t.span.End()
	if t.ctx == nil {
		return run()
	}
	inside, span := t.conn.start(t.ctx.Context, name)
	defer t.conn.finish(span, &err)
	t.ctx.call.Store(&inside)
	return run()
}

func (c *conn) Ping(ctx context.Context) (err error) {
	pinger, ok := c.inner.(driver.Pinger)
	if !ok {
		return nil
	}
	ctx, span := c.start(ctx, "ping")
	defer c.finish(span, &err)
	return pinger.Ping(ctx)
}

func (c *conn) CheckNamedValue(v *driver.NamedValue) error {
	if checker, ok := c.inner.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(v)
	}
	return driver.ErrSkip
}

func (r resetter) ResetSession(ctx context.Context) error {
	// The connection has just been taken from the pool. If its return will be seen
	// too, the hold begins now, whether or not the taker ever uses it.
	if r.c.validated {
		r.c.take(ctx)
		r.c.release()
	}
	return r.c.inner.(driver.SessionResetter).ResetSession(ctx)
}

func (v validator) IsValid() bool {
	v.c.validated = true
	v.c.hold.End()
	return v.c.inner.(driver.Validator).IsValid()
}

func (e execer) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (_ driver.Result, err error) {
	c := e.c
	ctx, span := c.startStatement(ctx, query, args)
	defer c.finish(span, &err)
	if inner, ok := c.inner.(driver.ExecerContext); ok {
		return inner.ExecContext(ctx, query, args)
	}
	values, err := oldArgs(ctx, args)
	if err != nil {
		return nil, err
	}
	return c.inner.(oldExecer).Exec(query, values)
}

func (q queryer) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (result driver.Rows, err error) {
	c := q.c
	ctx, span := c.startStatement(ctx, query, args)
	defer c.followRows(ctx, span, &result, &err)
	if inner, ok := c.inner.(driver.QueryerContext); ok {
		return inner.QueryContext(ctx, query, args)
	}
	values, err := oldArgs(ctx, args)
	if err != nil {
		return nil, err
	}
	return c.inner.(oldQueryer).Query(query, values)
}

// oldArgs returns the arguments for a method that takes no context, or why it must not be called.
func oldArgs(ctx context.Context, args []driver.NamedValue) ([]driver.Value, error) {
	values := make([]driver.Value, len(args))
	for i, arg := range args {
		if arg.Name != "" {
			return nil, errors.New("sql: driver does not support the use of Named Parameters")
		}
		values[i] = arg.Value
	}
	return values, ctx.Err()
}
