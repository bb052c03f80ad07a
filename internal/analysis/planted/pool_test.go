package planted_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"net/http"
	"strings"
	"testing"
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

func listUsers(ctx context.Context, db *sql.DB) {
	if conn, err := db.Conn(ctx); err == nil {
		_ = conn.Close()
	}
}

func init() {
	// The pool's one connection leaks, and two routes queue for it.
	plants["a dry pool"] = func(a app) {
		db := openPool(1)
		_, _ = db.Conn(context.Background())
		a.serve("/orders", 6, 0, func(_ http.ResponseWriter, r *http.Request) { listOrders(r.Context(), db, 0) })
		a.serve("/users", 6, 0, func(_ http.ResponseWriter, r *http.Request) { listUsers(r.Context(), db) })
		for db.Stats().WaitCount < 12 {
			time.Sleep(time.Millisecond)
		}
	}
	plants["more orders"] = func(a app) { every(500*time.Millisecond, func() { go a.get("/orders") }) }
}

func TestADryPoolIsOneFinding(t *testing.T) {
	t.Parallel()
	for name, planted := range map[string][]string{
		"with no request on record": {"a dry pool", "stuck"},
		"with new requests":         {"a dry pool", "stuck", "more orders"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startHost(t, nil, planted...).diagnose("/diagnose?seconds=3&format=json")
			wantFinding(t, r, "stuck", "awaitReply (host_test.go:")
			if i := wantFinding(t, r, "pool", "listOrders (pool_test.go:", "6 in planted_test.listUsers (pool_test.go:"); i != 0 {
				t.Fatalf("the pool is finding %d", i)
			}
			for _, f := range r.Findings[1:] {
				if strings.Contains(f.Summary, "pool_test.go") {
					t.Errorf("it is also told of as %s", f.Kind)
				}
			}
		})
	}
}
