//go:build unix

package drivers

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/multitracer"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/tracelog"

	"github.com/diagpipe/diagpipe/contrib/diagpgx"
	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/diag/diagtest"
)

// openPool returns a pool of one connection, which has a table named things.
func openPool(t *testing.T, tracer pgx.QueryTracer) *pgxpool.Pool {
	config, err := pgxpool.ParseConfig(servers(t).PostgresURL)
	check(t, err)
	config.MaxConns, config.ConnConfig.Tracer = 1, tracer
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	check(t, err)
	t.Cleanup(pool.Close)
	check(t, second(pool.Exec(t.Context(), "create temporary table things (name text primary key)")))
	return pool
}

func TestPgxStatements(t *testing.T) {
	var logged atomic.Int32
	other := &tracelog.TraceLog{LogLevel: tracelog.LogLevelInfo, Logger: tracelog.LoggerFunc(func(context.Context, tracelog.LogLevel, string, map[string]any) { logged.Add(1) })}
	ctx, pool := t.Context(), openPool(t, multitracer.New(other, diagpgx.Tracer()))
	r := diagtest.Record(t, "pgx")
	logged.Store(0)

	batch := new(pgx.Batch)
	batch.Queue("insert into things values ('secret 1')")
	batch.Queue("insert into things values ('secret 2')")
	check(t, pool.SendBatch(ctx, batch).Close())
	check(t, second(pool.CopyFrom(ctx, pgx.Identifier{"things"}, []string{"name"}, pgx.CopyFromRows([][]any{{"secret 3"}}))))
	check(t, pool.QueryRow(ctx, "select name from things where name = $1 /* secret */", "secret 3").Scan(new(string)))
	_, _ = pool.Exec(ctx, "insert into things values ($1)", "secret 3")
	_, _ = pool.Exec(ctx, "select $$secret$$::int")
	config := pool.Config().ConnConfig
	config.Password = "secret"
	_, _ = pgx.ConnectConfig(ctx, config)

	wantCalls(t, r.Events("Statement", "Prepare", "Connect"),
		"batch: insert into things values (?)",
		"copy things from stdin",
		"select name from things where name = $1",
		"insert into things values ($1) ! a value is not unique (SQLSTATE 23505)",
		"select ?::int ! invalid data (SQLSTATE 22P02)",
		"connect ! authentication failed (SQLSTATE 28P01)")
	wantNoSecret(t, r)
	if rows := r.Events("Statement")[0].Fields["rows"]; rows != int64(2) || logged.Load() < 6 {
		t.Errorf("the batch has %v rows, and the other tracer %d lines", rows, logged.Load())
	}
}

func TestPgxValuesOnRequest(t *testing.T) {
	pool := openPool(t, diagpgx.Tracer(diagpgx.RecordValues()))
	r := diagtest.Record(t, "pgx")
	_, _ = pool.Exec(t.Context(), "select $1::text, 'secret'::int", "secret")
	if e := r.Events("Statement")[0]; strings.Count(fmt.Sprint(e.Fields, e.Failure), "secret") != 3 {
		t.Errorf("want the statement, its argument and its error in %+v", e)
	}
}

func TestPgxHoldsAndTransactions(t *testing.T) {
	pool := openPool(t, diagpgx.Tracer())
	r := diagtest.Record(t, "pgx,go.job")
	ctx, job := diag.StartJob(t.Context(), "Hold")
	tx, err := pool.Begin(ctx)
	check(t, err)
	job.End()

	short, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, _ = pool.Exec(short, "select 1")
	name := r.Events("Acquire")[0].Fields["operation"].(string)
	wantCalls(t, r.Events("Acquire", "Hold", "Transaction"), name, name+" ! context deadline exceeded")

	check(t, tx.Commit(t.Context()))
	ended := r.Events("Hold", "Transaction")
	wantCalls(t, ended, name, "transaction")
	for _, e := range ended {
		if e.Parent != r.Events("Job")[0].Activity || !strings.Contains(fmt.Sprint(e.Stack), t.Name()) {
			t.Errorf("%+v lacks its request or its caller", e)
		}
	}
}
