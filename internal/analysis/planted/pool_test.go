package planted_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"time"
)

// nullDriver gives database/sql's real pool connections that lead nowhere.
type nullDriver struct{}

func (nullDriver) Connect(context.Context) (driver.Conn, error) { return nullDriver{}, nil }
func (nullDriver) Driver() driver.Driver                        { return nil }
func (nullDriver) Prepare(string) (driver.Stmt, error)          { return nil, errors.ErrUnsupported }
func (nullDriver) Begin() (driver.Tx, error)                    { return nil, errors.ErrUnsupported }
func (nullDriver) Close() error                                 { return nil }

func openPool(size int) *sql.DB {
	db := sql.OpenDB(nullDriver{})
	db.SetMaxOpenConns(size)
	return db
}

func listOrders(ctx context.Context, db *sql.DB, hold time.Duration) {
	if conn, err := db.Conn(ctx); err == nil {
		time.Sleep(hold)
		_ = conn.Close()
	}
}
