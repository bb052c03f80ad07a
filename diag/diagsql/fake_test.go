package diagsql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"strings"
)

// fakeConnector gives the connections that its function makes.
type fakeConnector func() driver.Conn

func (f fakeConnector) Connect(context.Context) (driver.Conn, error) { return f(), nil }
func (f fakeConnector) Open(string) (driver.Conn, error)             { return f(), nil }
func (f fakeConnector) Driver() driver.Driver                        { return f }

func init() { sql.Register("bare", fakeConnector(func() driver.Conn { return bareConn{} })) }

// bareConn has no optional interface. A statement's text says how it behaves.
type bareConn struct{}

func (bareConn) Prepare(query string) (driver.Stmt, error) {
	if query == "convert" {
		return lenientStmt{}, nil
	}
	return bareStmt(query), nil
}

func (bareConn) Close() error              { return nil }
func (bareConn) Begin() (driver.Tx, error) { return bareConn{}, nil }
func (bareConn) Commit() error             { return nil }
func (bareConn) Rollback() error           { return nil }

type bareStmt string

var errQuoting = errors.New("duplicate entry 'secret'")

func (bareStmt) Close() error  { return nil }
func (bareStmt) NumInput() int { return -1 }

func (s bareStmt) Exec([]driver.Value) (driver.Result, error) {
	switch {
	case strings.HasPrefix(string(s), "fail"):
		return nil, errQuoting
	case s == "bad":
		return nil, driver.ErrBadConn
	case s == "panic":
		panic("in the driver")
	}
	return driver.ResultNoRows, nil
}

func (s bareStmt) Query([]driver.Value) (driver.Rows, error) { return &bareRows{left: 3}, nil }

// lenientStmt takes arguments that database/sql's own conversion refuses.
type lenientStmt struct{ bareStmt }

func (lenientStmt) ColumnConverter(int) driver.ValueConverter { return driver.String }

type bareRows struct{ left int64 }

func (*bareRows) Columns() []string { return []string{"n"} }
func (*bareRows) Close() error      { return nil }

func (r *bareRows) Next(dest []driver.Value) error {
	if r.left--; r.left < 0 {
		return io.EOF
	}
	dest[0] = r.left
	return nil
}

// modernConn is like MySQL's: it declines statements that have arguments.
type modernConn struct{ bareConn }

func (modernConn) IsValid() bool                      { return true }
func (modernConn) ResetSession(context.Context) error { return nil }

func (modernConn) ExecContext(_ context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if len(args) > 0 {
		return nil, driver.ErrSkip
	}
	return bareStmt(query).Exec(nil)
}

func (modernConn) QueryContext(_ context.Context, query string, _ []driver.NamedValue) (driver.Rows, error) {
	return bareStmt(query).Query(nil)
}

// oldConn has the interfaces from before contexts.
type oldConn struct{ bareConn }

func (oldConn) Exec(query string, args []driver.Value) (driver.Result, error) {
	return bareStmt(query).Exec(args)
}

func (oldConn) Query(query string, args []driver.Value) (driver.Rows, error) {
	return bareStmt(query).Query(args)
}
