package diagsql

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"io"
	"reflect"
	"strconv"
	"strings"
	"sync/atomic"
)

// Open is [sql.Open] for a database whose calls are recorded.
func Open(driverName, dataSourceName string) (*sql.DB, error) {
	return OpenWith(driverName, dataSourceName)
}

// OpenWith is [Open] with options.
func OpenWith(driverName, dataSourceName string, opts ...Option) (*sql.DB, error) {
	// Opening is the only way to find a driver by its name. It makes no connection.
	probe, err := sql.Open(driverName, dataSourceName)
	if err != nil {
		return nil, err
	}
	d := probe.Driver()
	if err := probe.Close(); err != nil {
		return nil, err
	}
	var c driver.Connector = nameConnector{d, dataSourceName}
	if opener, ok := d.(driver.DriverContext); ok {
		if c, err = opener.OpenConnector(dataSourceName); err != nil {
			return nil, err
		}
	}
	return sql.OpenDB(Wrap(c, opts...)), nil
}

// nameConnector connects with a driver that has no connector of its own.
type nameConnector struct {
	driver driver.Driver
	name   string
}

func (c nameConnector) Connect(context.Context) (driver.Conn, error) { return c.driver.Open(c.name) }
func (c nameConnector) Driver() driver.Driver                        { return c.driver }

// Wrap returns a connector whose connections' calls are recorded, for [sql.OpenDB].
// Each call of Wrap is taken to be one pool.
func Wrap(c driver.Connector, opts ...Option) driver.Connector {
	w := &connector{inner: c, system: cmp.Or(systemOf(reflect.ValueOf(c.Driver()), maxWrappers), "SQL"), pool: "database/sql"}
	if wrapped, ok := c.(*connector); ok { // or each statement would be recorded twice
		w.inner, w.values = wrapped.inner, wrapped.values
	}
	if n := pools.Add(1); n > 1 {
		w.pool += " " + strconv.FormatInt(n, 10)
	}
	for _, opt := range opts {
		w.values = w.values || opt.values
	}
	return w
}

var pools atomic.Int64

// Option configures [OpenWith] and [Wrap].
type Option struct{ values bool }

// RecordValues also records each statement as it was written, its arguments, and the
// text of its error. Whoever may read recordings may then read that data.
func RecordValues() Option { return Option{values: true} }

// Unwrap returns the driver's own connection, given what [sql.Conn.Raw] passes.
// It returns any other value as it is. Calls on the result are not recorded.
func Unwrap(driverConn any) any {
	if w, ok := driverConn.(interface{ unwrap() driver.Conn }); ok {
		return w.unwrap()
	}
	return driverConn
}

type connector struct {
	inner        driver.Connector
	system, pool string
	values       bool
}

func (c *connector) Driver() driver.Driver { return c.inner.Driver() }

func (c *connector) Close() error {
	if closer, ok := c.inner.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

func (c *connector) Connect(ctx context.Context) (driver.Conn, error) {
	ctx, span := c.startCall(ctx, "connect")
	defer span.End()
	inner, err := c.inner.Connect(ctx)
	if err != nil {
		c.fail(span, err)
		return nil, err
	}
	return withShape(&conn{connector: c, inner: inner, fresh: span != nil}, shapeOf(inner)), nil
}

// systems says what a driver talks to, by a part of its import path.
var systems = [][2]string{
	{"/pgx", "PostgreSQL"}, {"/lib/pq", "PostgreSQL"}, {"/pgdriver", "PostgreSQL"},
	{"mysql", "MySQL"}, {"sqlite", "SQLite"}, {"mssql", "SQL Server"},
	{"clickhouse", "ClickHouse"}, {"duckdb", "DuckDB"}, {"snowflake", "Snowflake"},
	{"/go-ora", "Oracle"}, {"/godror", "Oracle"},
}

// maxWrappers is how many other wrappers, such as otelsql's, a driver is looked for under.
const maxWrappers = 4

// systemOf returns what a driver talks to, or "". One that is not known may wrap another in a field.
func systemOf(d reflect.Value, depth int) string {
	if !d.IsValid() || depth < 0 {
		return ""
	}
	t := d.Type()
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	for _, s := range systems {
		if strings.Contains(strings.ToLower(t.PkgPath()), s[0]) {
			return s[1]
		}
	}
	if d = reflect.Indirect(d); d.Kind() == reflect.Struct {
		for field, value := range d.Fields() {
			if field.Type == reflect.TypeFor[driver.Driver]() {
				return systemOf(value.Elem(), depth-1)
			}
		}
	}
	return ""
}
