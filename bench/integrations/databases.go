package main

import (
	"context"
	"database/sql/driver"
	"io"
	"net"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"

	"github.com/diagpipe/diagpipe/contrib/diagpgx"
	"github.com/diagpipe/diagpipe/contrib/diagredis"
	"github.com/diagpipe/diagpipe/diag/diagsql"
)

const statement = "select id, sku, qty from items where order_id = $1 and state = 'open' order by id limit 100"

// nullDriver is a connector, a connection and a result, and does nothing.
type nullDriver struct {
	driver.Conn
	driver.Rows
}

func (d *nullDriver) Connect(context.Context) (driver.Conn, error) { return d, nil }
func (d *nullDriver) Driver() driver.Driver                        { return nil }
func (d *nullDriver) Close() error                                 { return nil }
func (d *nullDriver) Next([]driver.Value) error                    { return io.EOF }

func (d *nullDriver) QueryContext(context.Context, string, []driver.NamedValue) (driver.Rows, error) {
	return d, nil
}

func sqlCases() []comparison {
	query := func(c driver.Connector) op {
		conn, err := c.Connect(context.Background())
		check(err)
		queryer := conn.(driver.QueryerContext)
		return func(ctx context.Context) {
			rows, _ := queryer.QueryContext(ctx, statement, nil)
			_ = rows.Next(nil)
			_ = rows.Close()
		}
	}
	return []comparison{{name: "diagsql: a query, and the hold of its connection", calls: 2, checkouts: 1, bare: query(new(nullDriver)), with: query(diagsql.Wrap(new(nullDriver)))}}
}

func pgxCases() []comparison {
	tracer, conn, pool := diagpgx.Tracer(), pgxConn(), new(pgxpool.Pool)
	acquirer, releaser := tracer.(pgxpool.AcquireTracer), tracer.(pgxpool.ReleaseTracer)
	query := func(ctx context.Context) {
		tracer.TraceQueryEnd(tracer.TraceQueryStart(ctx, conn, pgx.TraceQueryStartData{SQL: statement}), conn, pgx.TraceQueryEndData{})
	}
	return []comparison{
		{name: "diagpgx: a query", calls: 1, bare: nothing, with: query},
		{name: "diagpgx: a pool's acquire and release", calls: 2, checkouts: 1, bare: nothing, with: func(ctx context.Context) {
			acquirer.TraceAcquireEnd(acquirer.TraceAcquireStart(ctx, pool, pgxpool.TraceAcquireStartData{}), pool, pgxpool.TraceAcquireEndData{Conn: conn})
			releaser.TraceRelease(pool, pgxpool.TraceReleaseData{Conn: conn})
		}},
	}
}

func nothing(context.Context) {}

// pgxConn returns a connection to a server that only lets it in.
func pgxConn() *pgx.Conn {
	client, server := net.Pipe()
	go func() {
		backend := pgproto3.NewBackend(server, server)
		_, err := backend.ReceiveStartupMessage()
		check(err)
		backend.Send(&pgproto3.AuthenticationOk{})
		backend.Send(&pgproto3.ReadyForQuery{TxStatus: 'I'})
		check(backend.Flush())
	}()
	config, err := pgx.ParseConfig("host=127.0.0.1 sslmode=disable")
	check(err)
	config.DialFunc = func(context.Context, string, string) (net.Conn, error) { return client, nil }
	conn, err := pgx.ConnectConfig(context.Background(), config)
	check(err)
	return conn
}

func redisCases() []comparison {
	cmd := redis.NewStringCmd(context.Background(), "get", "user:7")
	process := func(hook redis.ProcessHook) op { return func(ctx context.Context) { _ = hook(ctx, cmd) } }
	null := func(context.Context, redis.Cmder) error { return nil }
	return []comparison{{name: "diagredis: a command", calls: 1, bare: process(null), with: process(diagredis.Hook().ProcessHook(null))}}
}
