//go:build unix

package drivers

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/XSAM/otelsql"
	"github.com/exaring/otelpgx"
	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/multitracer"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/lib/pq"
	"go.opentelemetry.io/otel"
	"modernc.org/sqlite"

	"github.com/diagpipe/diagpipe/contrib/diagpgx"
	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/diag/diagsql"
	"github.com/diagpipe/diagpipe/diag/diagtest"
)

// dsnConnector makes a connector of any driver.
type dsnConnector struct {
	driver driver.Driver
	dsn    string
}

func (c dsnConnector) Connect(context.Context) (driver.Conn, error) { return c.driver.Open(c.dsn) }
func (c dsnConnector) Driver() driver.Driver                        { return c.driver }

// connectorDriver makes a driver of any connector, for otelsql.
type connectorDriver struct {
	driver.Driver
	connector driver.Connector
}

func (d connectorDriver) OpenConnector(string) (driver.Connector, error) { return d.connector, nil }

// otelsqlOptions has the ways in which hosts commonly set otelsql up.
var otelsqlOptions = map[string][]otelsql.Option{
	"otelsql":       nil,
	"otelsql-quiet": {otelsql.WithSpanOptions(otelsql.SpanOptions{DisableErrSkip: true, OmitConnResetSession: true, RowsChildOfQuery: true})},
	"otelsql-named": {otelsql.WithSpanNameFormatter(func(_ context.Context, _ otelsql.Method, query string) string { return query })},
}

// pgxTracer returns the tracers among some integrations, in their order.
func pgxTracer(integrations []string) pgx.QueryTracer {
	var tracers []pgx.QueryTracer
	for _, name := range integrations {
		switch name {
		case "diagpgx":
			tracers = append(tracers, diagpgx.Tracer())
		case "otelpgx":
			tracers = append(tracers, otelpgx.NewTracer())
		}
	}
	return multitracer.New(tracers...)
}

// openStack opens a database of one connection, given its integrations from the outside in, and then its driver.
func openStack(t *testing.T, stack string) (db *sql.DB, q func(string) string) {
	names := strings.Fields(stack)
	name := names[len(names)-1]
	dsn := dataSource(t, name)
	var c driver.Connector = dsnConnector{map[string]driver.Driver{"postgres": new(pq.Driver), "mysql": new(mysql.MySQLDriver), "sqlite": new(sqlite.Driver)}[name], dsn}
	if name == "pgx" {
		config, err := pgx.ParseConfig(dsn)
		check(t, err)
		config.Tracer = pgxTracer(names)
		c = stdlib.GetConnector(*config)
	}
	for _, name := range slices.Backward(names) {
		if opts, ok := otelsqlOptions[name]; ok {
			var err error
			c, err = otelsql.WrapDriver(connectorDriver{c.Driver(), c}, opts...).(driver.DriverContext).OpenConnector("")
			check(t, err)
		} else if name == "diagsql" {
			c = diagsql.Wrap(c)
		}
	}
	db = sql.OpenDB(c)
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { db.Close() })
	return db, dialect(name)
}

// recordJob records the calls of one job, which has a span since otelpgx makes none outside one.
// Each call must belong to the job, and have no secret.
func recordJob(t *testing.T, work func(context.Context)) []diagtest.Event {
	t.Helper()
	r := diagtest.Record(t, "@call,go.job")
	defer r.Stop()
	ctx, job := diag.StartJob(t.Context(), "Work")
	ctx, span := otel.Tracer("test").Start(ctx, "work")
	work(ctx)
	span.End()
	job.End()
	wantNoSecret(t, r)

	calls := slices.DeleteFunc(r.Events(), func(e diagtest.Event) bool { return e.Fields["operation"] == nil })
	known := map[uint64]bool{r.Events("Job")[0].Activity: true}
	for _, e := range calls {
		known[e.Activity] = true
	}
	for _, e := range calls {
		if !known[e.Parent] && e.Fields["operation"] != "connect" { // go-redis dials in the background
			t.Errorf("%s %v has lost its job", e.Name, e.Fields)
		}
	}
	return calls
}

// ofKind returns the calls of one kind, with "failed" for the text of each failure.
func ofKind(calls []diagtest.Event, kind string) (found []diagtest.Event) {
	for _, e := range calls {
		if fmt.Sprint(e.Fields["kind"]) == kind {
			if e.Failure != "" {
				e.Failure = "failed"
			}
			found = append(found, e)
		}
	}
	return found
}

const roundTrip = ""

func TestEachStatementIsOneCall(t *testing.T) {
	var stacks []string
	for _, name := range []string{"pgx", "postgres", "mysql", "sqlite"} {
		for _, wrappers := range []string{"diagsql", "otelsql", "otelsql-quiet", "otelsql-named", "diagsql diagsql", "diagsql otelsql", "otelsql diagsql", "otelsql-quiet diagsql", "otelsql otelsql"} {
			stacks = append(stacks, wrappers+" "+name)
		}
	}
	for _, wrappers := range []string{"", "diagsql ", "otelsql ", "diagsql otelsql ", "otelsql diagsql "} {
		for _, tracers := range []string{"diagpgx", "otelpgx", "diagpgx otelpgx", "otelpgx diagpgx", "diagpgx diagpgx"} {
			stacks = append(stacks, wrappers+tracers+" pgx")
		}
	}
	for _, stack := range stacks {
		t.Run(stack, func(t *testing.T) {
			db, q := openStack(t, stack)
			const create = "create temporary table stock (id integer primary key, name text)"
			insert, read, remove := q("insert into stock values ($1, $2)"), q("select name from stock where id > $1"), q("delete from stock where id = $1")
			calls := recordJob(t, func(ctx context.Context) {
				check(t, second(db.ExecContext(ctx, create)))
				check(t, second(db.ExecContext(ctx, insert, 1, "secret")), second(db.ExecContext(ctx, insert, 2, "secret")))
				_, _ = db.ExecContext(ctx, insert, 2, "secret")
				check(t, db.QueryRowContext(ctx, read, 0).Scan(new(string)))
				_ = db.QueryRowContext(ctx, read, 9).Scan(new(string))
				_, _ = db.ExecContext(ctx, q("select 'secret' from absent where id = $1"), 1)
				for _, end := range []func(*sql.Tx) error{(*sql.Tx).Commit, (*sql.Tx).Rollback} {
					tx, err := db.BeginTx(ctx, nil)
					check(t, err)
					check(t, second(tx.ExecContext(ctx, insert, 3+len(stack), "secret")), second(tx.ExecContext(ctx, remove, 3+len(stack))), end(tx))
				}
				stmt, err := db.PrepareContext(ctx, remove)
				check(t, err)
				check(t, second(stmt.ExecContext(ctx, 1)), stmt.Close())
			})
			wantCalls(t, ofKind(calls, roundTrip), "connect", create, insert, insert, insert+" ! failed", read, read, q("select ? from absent where id = $1 ! failed"),
				"begin", insert, remove, "commit", "begin", insert, remove, "rollback", "prepare "+remove, remove)
			if strings.Contains(stack, "diag") {
				wantCalls(t, ofKind(calls, "transaction"), "transaction", "transaction")
			}
		})
	}
}

// MySQL reports this error only as the rows are read, long after the query has returned.
func TestAStatementLastsFromItsPreparationToItsLastRow(t *testing.T) {
	for _, stack := range []string{"diagsql mysql", "otelsql mysql", "otelsql-quiet mysql", "otelsql diagsql mysql"} {
		db, _ := openStack(t, stack)
		check(t, db.Ping())
		const reading = 30 * time.Millisecond
		calls := ofKind(recordJob(t, func(ctx context.Context) {
			rows, err := db.QueryContext(ctx, "select repeat(?, 9000), exp(seq) from seq_1_to_800", "x")
			check(t, err)
			time.Sleep(reading)
			for rows.Next() {
			}
		}), roundTrip)
		if len(calls) != 1 || calls[0].Failure == "" || calls[0].Duration < reading {
			t.Errorf("%s: want one long call that failed, got %+v", stack, calls)
		}
	}
}

func TestLibpqsCopyIsOneCall(t *testing.T) {
	for stack, count := range map[string]int{"diagsql postgres": 50_000, "otelsql postgres": 500, "diagsql otelsql postgres": 500, "otelsql diagsql postgres": 500} {
		db, _ := openStack(t, stack)
		check(t, second(db.Exec("create temporary table stock (id integer primary key)")))
		load := func(ctx context.Context) {
			tx, err := db.BeginTx(ctx, nil)
			check(t, err)
			stmt, err := tx.PrepareContext(ctx, "copy stock (id) from stdin")
			check(t, err)
			for i := 0; i < count && err == nil; i++ {
				_, err = stmt.Exec(i)
			}
			if err == nil {
				_, _ = stmt.Exec()
			}
			_, _ = stmt.Close(), tx.Commit()
		}
		calls := ofKind(recordJob(t, load), roundTrip)
		wantCalls(t, calls, "begin", "copy stock (id) from stdin", "commit")
		if !strings.Contains(stack, "diagsql") {
			continue
		}
		if rows := calls[1].Fields["rows"]; rows != int64(count) {
			t.Errorf("%s: %v rows", stack, rows)
		}
		// Each key is now a duplicate.
		wantCalls(t, ofKind(recordJob(t, load), roundTrip), "begin", "copy stock (id) from stdin ! failed", "commit ! failed")
	}
}

func TestPgxPoolCallsAreRecordedOnce(t *testing.T) {
	for _, tracers := range []string{"diagpgx", "otelpgx", "diagpgx otelpgx", "otelpgx diagpgx", "diagpgx diagpgx"} {
		t.Run(tracers, func(t *testing.T) {
			pool := openPool(t, pgxTracer(strings.Fields(tracers)))
			calls := recordJob(t, func(ctx context.Context) {
				_, _ = pool.CopyFrom(ctx, pgx.Identifier{"absent"}, []string{"name"}, pgx.CopyFromRows([][]any{{"secret"}}))
				batch := new(pgx.Batch)
				batch.Queue("select name from things where name = 'secret'").QueryRow(func(row pgx.Row) error { return row.Scan(new(string)) })
				_ = pool.SendBatch(ctx, batch).Close()
			})
			want, holds := []string{"copy absent from stdin ! failed", "batch: select name from things where name = ?"}, 2
			if tracers == "otelpgx" {
				want, holds = []string{`copy_from "absent" ! failed`, "batch start"}, 0
			}
			wantCalls(t, ofKind(calls, roundTrip), want...)
			if len(calls) != 4+holds {
				t.Errorf("want two waits for the pool and %d holds beside those, got %+v", holds, calls)
			}
		})
	}
}

func TestACopyThatPgxAbandonsIsEnded(t *testing.T) {
	config, err := pgx.ParseConfig(servers(t).PostgresURL)
	check(t, err)
	config.Tracer, config.StatementCacheCapacity = diagpgx.Tracer(), 0 // which its default mode needs
	conn, err := pgx.ConnectConfig(t.Context(), config)
	check(t, err)
	defer conn.Close(t.Context())
	wantCalls(t, recordJob(t, func(ctx context.Context) {
		_, _ = conn.CopyFrom(ctx, pgx.Identifier{"things"}, []string{"name"}, pgx.CopyFromRows(nil))
		check(t, second(conn.Exec(ctx, "select 1")))
	}), "copy things from stdin ! pgx could not begin the copy", "select ?")
}
