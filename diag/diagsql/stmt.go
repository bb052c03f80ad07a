package diagsql

import (
	"context"
	"database/sql/driver"
)

// stmt is a prepared statement.
type stmt struct {
	conn  *conn
	inner driver.Stmt
	query string
}

// The parts of a statement's wrapper, as for a connection's.
type (
	stmtBase      struct{ s *stmt }
	stmtExecer    stmtBase
	stmtQueryer   stmtBase
	stmtChecker   stmtBase
	stmtConverter stmtBase
)

func wrapStmt(b stmtBase) driver.Stmt {
	in := b.s.inner
	return newStmt(b, bits(has[driver.StmtExecContext](in), has[driver.StmtQueryContext](in), has[driver.NamedValueChecker](in), has[converter](in)))
}

func (w *stmtBase) Close() error  { return w.s.inner.Close() }
func (w *stmtBase) NumInput() int { return w.s.inner.NumInput() }

func (w *stmtBase) Exec(args []driver.Value) (driver.Result, error) {
	s := w.s
	run := func(context.Context) (driver.Result, error) { return s.inner.Exec(args) } //nolint:staticcheck // the driver has no ExecContext
	if s.conn.idle() {
		return run(context.Background())
	}
	return s.conn.exec(context.Background(), s.query, named(args), run)
}

func (w *stmtBase) Query(args []driver.Value) (driver.Rows, error) {
	s := w.s
	run := func(context.Context) (driver.Rows, error) { return s.inner.Query(args) } //nolint:staticcheck // the driver has no QueryContext
	if s.conn.idle() {
		return run(context.Background())
	}
	return s.conn.query(context.Background(), s.query, named(args), run)
}

func (w *stmtExecer) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	s, inner := w.s, w.s.inner.(driver.StmtExecContext)
	if s.conn.idle() {
		return inner.ExecContext(ctx, args)
	}
	return s.conn.exec(ctx, s.query, args, func(ctx context.Context) (driver.Result, error) { return inner.ExecContext(ctx, args) })
}

func (w *stmtQueryer) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	s, inner := w.s, w.s.inner.(driver.StmtQueryContext)
	if s.conn.idle() {
		return inner.QueryContext(ctx, args)
	}
	return s.conn.query(ctx, s.query, args, func(ctx context.Context) (driver.Rows, error) { return inner.QueryContext(ctx, args) })
}

func (w *stmtChecker) CheckNamedValue(v *driver.NamedValue) error {
	return w.s.inner.(driver.NamedValueChecker).CheckNamedValue(v)
}

func (w *stmtConverter) ColumnConverter(index int) driver.ValueConverter {
	return w.s.inner.(converter).ColumnConverter(index)
}
