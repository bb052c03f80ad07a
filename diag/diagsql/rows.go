package diagsql

import (
	"context"
	"database/sql/driver"
	"io"
	"reflect"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
)

// rows is the result of a query. Where the driver
// lacks an optional method, the wrapper's gives what database/sql would assume.
type rows struct {
	conn  *conn // nil once it is closed
	inner driver.Rows
	span  *eventpipe.Span
	ctx   context.Context // of the query, if it is recorded
	read  int64
}

// followRows is [conn.finish] for a query. If that gave rows, its call lasts until they
// are closed, since many drivers do their work while the rows are read.
func (c *conn) followRows(ctx context.Context, span *eventpipe.Span, result *driver.Rows, err *error) {
	if *err != nil || *result == nil {
		c.finish(span, err)
		return
	}
	r := &c.rows
	if r.conn != nil { // a transaction may have several open
		r = new(rows)
	}
	*r = rows{conn: c, inner: *result, span: span}
	if span != nil {
		r.ctx = ctx
	}
	*result = wrapRows(r)
}

// moved notes the outcome of a move to the next row or result set, and returns it.
func (r *rows) moved(by int64, err error) error {
	if err == nil {
		r.read += by
	} else if err != io.EOF { //nolint:errorlint // database/sql compares in the same way
		r.conn.connector.fail(r.span, err)
	}
	return err
}

func (r *rows) Columns() []string              { return r.inner.Columns() }
func (r *rows) Next(dest []driver.Value) error { return r.moved(1, r.inner.Next(dest)) }

func (r *rows) Close() (err error) {
	closed := *r
	if closed.conn == nil {
		return nil
	}
	*r = rows{} // or the connection would keep the driver's buffers and the caller's context
	statements.Update(closed.span, func(s *statement) { s.Rows = closed.read })
	if closed.ctx != nil && closed.ctx.Err() != nil && calledBy(awaitFunc) {
		closed.conn.connector.fail(closed.span, closed.ctx.Err()) // which is what the caller gets from Rows.Err
	}
	defer closed.conn.finish(closed.span, &err)
	return closed.inner.Close()
}

func (r *rows) HasNextResultSet() bool {
	inner, ok := r.inner.(driver.RowsNextResultSet)
	return ok && inner.HasNextResultSet()
}

func (r *rows) NextResultSet() error {
	if inner, ok := r.inner.(driver.RowsNextResultSet); ok {
		return r.moved(0, inner.NextResultSet())
	}
	return io.EOF
}

func (r *rows) ColumnTypeScanType(index int) reflect.Type {
	if inner, ok := r.inner.(driver.RowsColumnTypeScanType); ok {
		return inner.ColumnTypeScanType(index)
	}
	return reflect.TypeFor[any]()
}

func (r *rows) ColumnTypeDatabaseTypeName(index int) string {
	if inner, ok := r.inner.(driver.RowsColumnTypeDatabaseTypeName); ok {
		return inner.ColumnTypeDatabaseTypeName(index)
	}
	return ""
}

func (r *rows) ColumnTypeLength(index int) (length int64, ok bool) {
	if inner, ok := r.inner.(driver.RowsColumnTypeLength); ok {
		return inner.ColumnTypeLength(index)
	}
	return 0, false
}

func (r *rows) ColumnTypeNullable(index int) (nullable, ok bool) {
	if inner, ok := r.inner.(driver.RowsColumnTypeNullable); ok {
		return inner.ColumnTypeNullable(index)
	}
	return false, false
}

func (r *rows) ColumnTypePrecisionScale(index int) (precision, scale int64, ok bool) {
	if inner, ok := r.inner.(driver.RowsColumnTypePrecisionScale); ok {
		return inner.ColumnTypePrecisionScale(index)
	}
	return 0, 0, false
}
