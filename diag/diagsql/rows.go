package diagsql

import (
	"database/sql/driver"
	"io"
	"reflect"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
)

// rows is the result of a query that began while someone listened.
type rows struct {
	conn   *conn
	inner  driver.Rows
	span   *eventpipe.Span
	read   int64
	closed bool
}

// The parts of a result's wrapper, as for a connection's.
type (
	rowsBase      struct{ r *rows }
	rowsSets      rowsBase
	rowsScanType  rowsBase
	rowsTypeName  rowsBase
	rowsLength    rowsBase
	rowsNullable  rowsBase
	rowsPrecision rowsBase
	rowsScanner   rowsBase
)

func wrapRows(r *rows) driver.Rows {
	in := r.inner
	return newRows(rowsBase{r}, bits(
		has[driver.RowsNextResultSet](in), has[driver.RowsColumnTypeScanType](in), has[driver.RowsColumnTypeDatabaseTypeName](in),
		has[driver.RowsColumnTypeLength](in), has[driver.RowsColumnTypeNullable](in), has[driver.RowsColumnTypePrecisionScale](in),
		scansColumns(in),
	))
}

// moved notes the outcome of a move to the next row or result set, and returns it.
func (r *rows) moved(by int64, err error) error {
	if err == nil {
		r.read += by
	} else if err != io.EOF { //nolint:errorlint // database/sql compares in the same way
		r.conn.fail(r.span, err)
	}
	return err
}

func (w *rowsBase) Columns() []string              { return w.r.inner.Columns() }
func (w *rowsBase) Next(dest []driver.Value) error { return w.r.moved(1, w.r.inner.Next(dest)) }

func (w *rowsBase) Close() (err error) {
	r := w.r
	if !r.closed {
		r.closed = true
		statements.Update(r.span, func(s *statement) { s.Rows = r.read })
		defer r.conn.finish(r.span, &err)
	}
	return r.inner.Close()
}

func (w *rowsSets) HasNextResultSet() bool {
	return w.r.inner.(driver.RowsNextResultSet).HasNextResultSet()
}

func (w *rowsSets) NextResultSet() error {
	return w.r.moved(0, w.r.inner.(driver.RowsNextResultSet).NextResultSet())
}

func (w *rowsScanType) ColumnTypeScanType(index int) reflect.Type {
	return w.r.inner.(driver.RowsColumnTypeScanType).ColumnTypeScanType(index)
}

func (w *rowsTypeName) ColumnTypeDatabaseTypeName(index int) string {
	return w.r.inner.(driver.RowsColumnTypeDatabaseTypeName).ColumnTypeDatabaseTypeName(index)
}

func (w *rowsLength) ColumnTypeLength(index int) (length int64, ok bool) {
	return w.r.inner.(driver.RowsColumnTypeLength).ColumnTypeLength(index)
}

func (w *rowsNullable) ColumnTypeNullable(index int) (nullable, ok bool) {
	return w.r.inner.(driver.RowsColumnTypeNullable).ColumnTypeNullable(index)
}

func (w *rowsPrecision) ColumnTypePrecisionScale(index int) (precision, scale int64, ok bool) {
	return w.r.inner.(driver.RowsColumnTypePrecisionScale).ColumnTypePrecisionScale(index)
}
