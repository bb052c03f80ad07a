package main

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"net/http"
	"sync"

	"github.com/diagpipe/diagpipe/diag/diagsql"
)

const poolSize = 3

func open(integrated bool) *sql.DB {
	var c driver.Connector = endless{}
	if integrated {
		c = diagsql.Wrap(c)
	}
	db := sql.OpenDB(c)
	db.SetMaxOpenConns(poolSize)
	return db
}

func sizeOf(db *sql.DB) (n int) {
	db.QueryRow("select size from blocks").Scan(&n)
	return n
}

// taken is done once every connection is.
var taken sync.WaitGroup

func drain(db *sql.DB, take func(*sql.DB)) {
	taken.Add(poolSize)
	times(poolSize, func() { take(db) })
	taken.Wait()
	call(12, "/size", func(http.ResponseWriter, *http.Request) { sizeOf(db) })
}

func scanFolder(db *sql.DB) {
	rows := must(db.Query("select name from files"))
	defer rows.Close()
	taken.Done()
	for rows.Next() {
		taken.Wait()
		sizeOf(db)
	}
}

func moveFolder(db *sql.DB) {
	tx := must(db.Begin())
	defer tx.Rollback()
	taken.Done()
	taken.Wait()
	sizeOf(db)
	tx.Commit()
}

func refund(db *sql.DB) {
	must(db.Begin())
	taken.Done()
}

// leaked has a second pool too, whose one checkout harms nobody.
func leaked() {
	kept = append(kept, must(open(true).Begin()))
	drain(open(true), refund)
}

func held() {
	peer := silentPeer()
	drain(open(true), func(db *sql.DB) { export(db, peer.Write) })
}

func export(db *sql.DB, write func([]byte) (int, error)) {
	rows := must(db.Query("select name from files"))
	defer rows.Close()
	taken.Done()
	for page := make([]byte, 1<<20); rows.Next(); {
		write(page)
	}
}

// endless is a driver whose rows never end.
type endless struct{ driver.Conn }

func (e endless) Connect(context.Context) (driver.Conn, error) { return e, nil }
func (e endless) Begin() (driver.Tx, error)                    { return e, nil }
func (endless) Commit() error                                  { return nil }
func (endless) Rollback() error                                { return nil }
func (endless) Driver() driver.Driver                          { return nil }
func (endless) Close() error                                   { return nil }
func (endless) Columns() []string                              { return []string{"n"} }
func (endless) Next(row []driver.Value) error                  { row[0] = int64(1); return nil }
func (e endless) QueryContext(context.Context, string, []driver.NamedValue) (driver.Rows, error) {
	return e, nil
}
