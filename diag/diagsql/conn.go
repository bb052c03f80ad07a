package diagsql

import (
	"context"
	"database/sql/driver"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/diag/redact"
)

// conn is the state of one connection. database/sql holds a lock round every call on
// a connection and on its statements, rows and transaction, so it needs none of its own.
type conn struct {
	*connector
	inner driver.Conn

	uses      int             // recorded statements, rows and transactions that are open
	hold      *eventpipe.Span // nil while it is in the pool, or is not being recorded
	validated bool            // IsValid has been called, so it tells when a hold ends
}

// A driver chooses its behaviour by the interfaces that it has, so a wrapper must have
// the same ones. Each type below gives a conn the methods of one interface, and
// newConn, which is generated, puts together those that a driver has.
type (
	connBase           struct{ c *conn }
	connPinger         connBase
	connPreparer       connBase
	connBeginner       connBase
	connResetter       connBase
	connValidator      connBase
	connChecker        connBase
	connExecer         connBase
	connExecerContext  connBase
	connQueryer        connBase
	connQueryerContext connBase
)

// These are deprecated, but drivers have them and database/sql calls them.
type (
	execer    = driver.Execer          //nolint:staticcheck
	queryer   = driver.Queryer         //nolint:staticcheck
	converter = driver.ColumnConverter //nolint:staticcheck
)

// wrapConn leaves out Execer and Queryer where their Context forms hide them from database/sql.
func wrapConn(c *conn) driver.Conn {
	in := c.inner
	return newConn(connBase{c}, bits(
		has[driver.Pinger](in), has[driver.ConnPrepareContext](in), has[driver.ConnBeginTx](in),
		has[driver.SessionResetter](in), has[driver.Validator](in), has[driver.NamedValueChecker](in),
		has[execer](in) && !has[driver.ExecerContext](in), has[driver.ExecerContext](in),
		has[queryer](in) && !has[driver.QueryerContext](in), has[driver.QueryerContext](in),
	))
}

func has[Interface any](v any) bool {
	_, ok := v.(Interface)
	return ok
}

// bits returns a number whose lowest bit is the first flag.
func bits(flags ...bool) (n int) {
	for i, set := range flags {
		if set {
			n |= 1 << i
		}
	}
	return n
}

func (w *connBase) unwrap() driver.Conn { return w.c.inner }

func (w *connBase) Close() error {
	defer w.c.endHold()
	return w.c.inner.Close()
}

func (w *connBase) Prepare(query string) (driver.Stmt, error) {
	return w.c.prepare(context.Background(), query, func() (driver.Stmt, error) { return w.c.inner.Prepare(query) })
}

func (w *connPreparer) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	return w.c.prepare(ctx, query, func() (driver.Stmt, error) {
		return w.c.inner.(driver.ConnPrepareContext).PrepareContext(ctx, query)
	})
}

// prepare wraps the statement even while nobody listens, since it may run much later.
func (c *conn) prepare(ctx context.Context, query string, run func() (driver.Stmt, error)) (_ driver.Stmt, err error) {
	if !c.idle() {
		c.take(ctx)
		defer c.finish(c.startStep(ctx, "prepare "+redact.SQL(c.system, query)), &err)
	}
	inner, err := run()
	if err != nil {
		return nil, err
	}
	return wrapStmt(stmtBase{&stmt{c, inner, query}}), nil
}

func (w *connBase) Begin() (driver.Tx, error) {
	return w.c.begin(context.Background(), w.c.inner.Begin) //nolint:staticcheck // the driver has no BeginTx
}

func (w *connBeginner) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	return w.c.begin(ctx, func() (driver.Tx, error) { return w.c.inner.(driver.ConnBeginTx).BeginTx(ctx, opts) })
}

func (c *conn) begin(ctx context.Context, run func() (driver.Tx, error)) (_ driver.Tx, err error) {
	if c.idle() {
		return run()
	}
	c.take(ctx)
	defer c.finish(c.startStep(ctx, "begin"), &err)
	inner, err := run()
	if err != nil {
		return nil, err
	}
	c.take(ctx) // until the transaction ends
	_, span := transactions.Start(ctx, eventpipe.Work{Name: "transaction", System: c.system, Kind: eventpipe.Transaction}, struct{}{})
	return &tx{c, inner, ctx, span}, nil
}

// tx is a transaction that began while someone listened.
type tx struct {
	conn  *conn
	inner driver.Tx
	ctx   context.Context
	span  *eventpipe.Span
}

func (t *tx) Commit() error   { return t.end("commit", t.inner.Commit) }
func (t *tx) Rollback() error { return t.end("rollback", t.inner.Rollback) }

func (t *tx) end(name string, run func() error) error {
	defer t.conn.release()
	defer t.span.End()
	return t.conn.step(t.ctx, name, run)
}

func (w *connPinger) Ping(ctx context.Context) error {
	inner := w.c.inner.(driver.Pinger)
	if w.c.idle() {
		return inner.Ping(ctx)
	}
	return w.c.step(ctx, "ping", func() error { return inner.Ping(ctx) })
}

func (w *connResetter) ResetSession(ctx context.Context) error {
	// The connection has just been taken from the pool. If its return will be seen
	// too, the hold begins now, whether or not the taker ever uses it.
	if c := w.c; c.validated && holds.Enabled() {
		c.take(ctx)
		c.release()
	}
	return w.c.inner.(driver.SessionResetter).ResetSession(ctx)
}

func (w *connValidator) IsValid() bool {
	w.c.validated = true
	w.c.endHold()
	return w.c.inner.(driver.Validator).IsValid()
}

func (w *connChecker) CheckNamedValue(v *driver.NamedValue) error {
	return w.c.inner.(driver.NamedValueChecker).CheckNamedValue(v)
}

func (w *connExecer) Exec(query string, args []driver.Value) (driver.Result, error) {
	inner := w.c.inner.(execer)
	if w.c.idle() {
		return inner.Exec(query, args)
	}
	return w.c.exec(context.Background(), query, named(args), func(context.Context) (driver.Result, error) { return inner.Exec(query, args) })
}

func (w *connExecerContext) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	inner := w.c.inner.(driver.ExecerContext)
	if w.c.idle() {
		return inner.ExecContext(ctx, query, args)
	}
	return w.c.exec(ctx, query, args, func(ctx context.Context) (driver.Result, error) { return inner.ExecContext(ctx, query, args) })
}

func (w *connQueryer) Query(query string, args []driver.Value) (driver.Rows, error) {
	inner := w.c.inner.(queryer)
	if w.c.idle() {
		return inner.Query(query, args)
	}
	return w.c.query(context.Background(), query, named(args), func(context.Context) (driver.Rows, error) { return inner.Query(query, args) })
}

func (w *connQueryerContext) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	inner := w.c.inner.(driver.QueryerContext)
	if w.c.idle() {
		return inner.QueryContext(ctx, query, args)
	}
	return w.c.query(ctx, query, args, func(ctx context.Context) (driver.Rows, error) { return inner.QueryContext(ctx, query, args) })
}
