//go:build unix

package drivers

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/lib/pq"
	_ "modernc.org/sqlite"

	"github.com/diagpipe/diagpipe/diag/diagsql"
	"github.com/diagpipe/diagpipe/diag/diagtest"
)

// dataSource returns the address of a driver's database.
func dataSource(t *testing.T, driverName string) string {
	switch driverName {
	case "sqlite":
		return filepath.Join(t.TempDir(), "db")
	case "mysql":
		return mariaDB(t)
	}
	return servers(t).PostgresURL
}

// dialect returns a function that rewrites one of PostgreSQL's statements for a driver.
func dialect(driverName string) func(string) string {
	if driverName == "mysql" || driverName == "sqlite" {
		return strings.NewReplacer("$1", "?", "$2", "?", "$3", "?", "$4", "?", "$5", "?", "bytea", "blob").Replace
	}
	return strings.Clone
}

// One script runs on the plain driver, on the wrapped one, and on that while it is recorded.
func TestDiagsqlChangesNoBehaviour(t *testing.T) {
	for name, system := range map[string]string{"pgx": "PostgreSQL", "postgres": "PostgreSQL", "mysql": "MySQL", "sqlite": "SQLite"} {
		t.Run(name, func(t *testing.T) {
			run := func(open func(string, string) (*sql.DB, error)) []string {
				db, err := open(name, dataSource(t, name))
				check(t, err)
				defer db.Close()
				return script(t, db, dialect(name))
			}
			plain, idle := run(sql.Open), run(diagsql.Open)
			r := diagtest.Record(t, "database.sql")
			recorded := run(diagsql.Open)
			for i := range plain {
				if idle[i] != plain[i] || recorded[i] != plain[i] {
					t.Errorf("plain    %s\nidle     %s\nrecorded %s", plain[i], idle[i], recorded[i])
				}
			}
			t.Log(strings.Join(plain, "\n"))
			statements := r.Events("Statement")
			if len(statements) < 30 || statements[0].Fields["system"] != system || len(r.Events("Transaction")) < 3 {
				t.Errorf("too little was recorded: %v", statements)
			}
			wantNoSecret(t, r)
		})
	}
}

// counted counts how often database/sql or the driver converts it.
type counted struct{ times *int }

func (c counted) Value() (driver.Value, error) {
	*c.times++
	return "secret counted", nil
}

// script uses all of database/sql, and returns all that it saw.
func script(t *testing.T, db *sql.DB, q func(string) string) (saw []string) {
	ctx := t.Context()
	note := func(what string, values ...any) {
		stats := db.Stats()
		saw = append(saw, fmt.Sprintf("%s: %v; %d open, %d in use", what, values, stats.OpenConnections, stats.InUse))
	}
	exec := func(what string) func(sql.Result, error) {
		return func(result sql.Result, err error) {
			if err != nil {
				note(what, fmt.Sprintf("%T", err), err)
				return
			}
			note(what, fmt.Sprint(result.RowsAffected()), fmt.Sprint(result.LastInsertId()))
		}
	}
	query := func(what string) func(*sql.Rows, error) {
		return func(rows *sql.Rows, err error) { note(what, readRows(rows, err)) }
	}

	note("driver", fmt.Sprintf("%T", db.Driver()), db.PingContext(ctx))
	exec("two statements")(db.Exec(q("drop table if exists things; create table things (id integer primary key, name varchar(30), price numeric(8,2), data bytea, at timestamp)")))
	exec("insert")(db.Exec(q("insert into things values ($1, $2, $3, $4, $5)"), 1, "secret", 1.5, []byte("secret"), time.Unix(1e9, 0).UTC()))
	exec("nulls")(db.Exec(q("insert into things (id, name) values (2, 'secret'), ($1, $2)"), uint8(3), sql.NullString{}))
	exec("duplicate")(db.Exec("insert into things (id) values (1)"))
	exec("syntax")(db.Exec("insert 'secret"))
	exec("wrong type")(db.Exec(q("insert into things (id) values ($1)"), "secret"))
	exec("unknown type")(db.Exec(q("insert into things (id) values ($1)"), struct{ S string }{"secret"}))
	exec("too few")(db.Exec(q("insert into things (id, name) values ($1, $2)"), 9))
	times := 0
	exec("valuer")(db.Exec(q("update things set name = $1 where id = 2"), counted{&times}))
	note("conversions", times)
	query("all")(db.Query("select * from things order by id"))
	query("none")(db.Query("select id from things where id < 0"))
	query("slice")(db.Query(q("select id from things where id = any($1) order by id"), []int{1, 2}))
	query("named")(db.Query("select id from things where id = @id", sql.Named("id", 1)))
	query("pgx's named")(db.Query("select id from things where id = @id", pgx.NamedArgs{"id": 1}))
	query("two results")(db.Query("select 1 as one; select 2 as two, 3 as three"))
	query("fails late")(db.Query("select 1 / (id - 3) from things order by id"))
	note("no rows", db.QueryRow("select id from things where id < 0").Scan(new(int)))

	stmt, err := db.Prepare(q("select name from things where id = $1"))
	check(t, err)
	query("prepared")(stmt.Query(1))
	query("prepared, too many")(stmt.Query(1, 2))
	exec("prepared, run")(stmt.Exec(1))
	note("bad prepare", second(db.Prepare("select from from")))

	for _, opts := range []*sql.TxOptions{nil, {ReadOnly: true}, {Isolation: sql.LevelSerializable}, {Isolation: sql.LevelLinearizable}} {
		tx, err := db.BeginTx(ctx, opts)
		if note("begin", err); err == nil {
			query("prepared, in a transaction")(tx.Stmt(stmt).Query(2))
			exec("in a transaction")(tx.Exec("update things set price = price + 1"))
			note("commit", tx.Commit(), tx.Rollback())
		}
	}
	note("close", stmt.Close())

	// Whether a cancelled transaction's connection is kept depends on the driver's interfaces.
	cancelled, cancel := context.WithCancel(ctx)
	tx, err := db.BeginTx(cancelled, nil)
	check(t, err, second(tx.Exec("delete from things")))
	for cancel(); db.Stats().InUse > 0; {
		time.Sleep(time.Millisecond)
	}
	if _, isPQ := db.Driver().(*pq.Driver); isPQ { // its own watcher races the rollback, and may drop the connection
		check(t, db.Ping())
	}
	note("cancelled", tx.Commit())
	query("cancelled before")(db.QueryContext(cancelled, "select 1"))
	query("after the rollback")(db.Query("select id, price from things order by id"))

	conn, err := db.Conn(ctx)
	check(t, err)
	check(t, conn.Raw(func(c any) error {
		_, isPgx := diagsql.Unwrap(c).(*stdlib.Conn)
		_, resets := c.(driver.SessionResetter)
		_, validates := c.(driver.Validator)
		saw = append(saw, fmt.Sprint("raw: ", isPgx, resets, validates))
		return nil
	}))
	note("pinned", conn.Close())

	short, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	endless := "with recursive r(n) as (select 1 union all select n + 1 from r) select count(*) from r"
	if _, ok := db.Driver().(*mysql.MySQLDriver); ok {
		endless = "select sleep(10)"
	}
	_, err = db.ExecContext(short, endless)
	return append(saw, fmt.Sprint("timeout: ", err != nil, short.Err()))
}

// readRows returns the columns' types and the values of every result set.
func readRows(rows *sql.Rows, err error) string {
	if err != nil {
		return fmt.Sprintf("%T %[1]v", err)
	}
	defer rows.Close()
	var b strings.Builder
	for more := true; more; more = rows.NextResultSet() {
		types, err := rows.ColumnTypes()
		fmt.Fprintln(&b, err)
		for _, c := range types {
			fmt.Fprintln(&b, c.Name(), c.DatabaseTypeName(), c.ScanType(), fmt.Sprint(c.Length()), fmt.Sprint(c.Nullable()), fmt.Sprint(c.DecimalSize()))
		}
		for rows.Next() {
			values, places := make([]any, len(types)), make([]any, len(types))
			for i := range values {
				places[i] = &values[i]
			}
			err := rows.Scan(places...)
			fmt.Fprintf(&b, "%v %v\n", values, err)
		}
	}
	return fmt.Sprintf("%q %v", b.String(), rows.Err())
}
