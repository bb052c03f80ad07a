package diagotel

import (
	"cmp"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/diag/redact"
)

// about is what a span has said that helps to name its work.
type about struct {
	name string
	kind trace.SpanKind
	step step

	method, route, url    string // HTTP
	status                int64
	database, statement   string
	operation, collection string // of a database or a broker
	rpc, broker           string
	prepared              string // the name of the statement that otelpgx prepares
}

// add reads attributes by their names in the semantic conventions, new and old.
func (a *about) add(attrs []attribute.KeyValue) {
	for _, attr := range attrs {
		if text := a.text(attr.Key); text != nil {
			*text = attr.Value.AsString()
		} else if attr.Key == "http.response.status_code" || attr.Key == "http.status_code" {
			// A success changes nothing that is recorded.
			if status := attr.Value.AsInt64(); status >= 400 {
				a.status = status
			}
		}
	}
}

func (a *about) text(key attribute.Key) *string {
	switch key {
	case "http.request.method", "http.method":
		return &a.method
	case "http.route", "url.template":
		return &a.route
	case "url.full", "http.url":
		return &a.url
	case "db.system.name", "db.system":
		return &a.database
	case "db.query.text", "db.statement":
		return &a.statement
	case "db.operation.name", "db.operation", "messaging.operation.type", "messaging.operation":
		return &a.operation
	case "db.collection.name", "db.mongodb.collection", "db.sql.table":
		return &a.collection
	case "rpc.system.name", "rpc.system":
		return &a.rpc
	case "messaging.system":
		return &a.broker
	case "pgx.prepare_stmt.name":
		return &a.prepared
	}
	return nil
}

// isCall reports whether the span waits for something outside. So does a consumer
// that is waiting for a message, and a statement whose span was given no kind.
func (a *about) isCall() bool {
	return a.kind == trace.SpanKindClient || a.kind == trace.SpanKindProducer || a.receives() || a.step != noStep ||
		a.kind <= trace.SpanKindInternal && a.database != ""
}

func (a *about) receives() bool { return a.broker != "" && a.operation == "receive" }

// systems gives the usual spelling of the conventions' values.
var systems = map[string]string{
	"postgresql": "PostgreSQL", "postgres": "PostgreSQL", "mysql": "MySQL", "mariadb": "MariaDB", "sqlite": "SQLite", "cockroachdb": "CockroachDB",
	"mssql": "SQL Server", "microsoft.sql_server": "SQL Server", "oracle": "Oracle", "oracle.db": "Oracle",
	"clickhouse": "ClickHouse", "cassandra": "Cassandra", "spanner": "Spanner", "gcp.spanner": "Spanner", "other_sql": "SQL",
	"duckdb": "DuckDB", "snowflake": "Snowflake",
	"redis": "Redis", "valkey": "Valkey", "memcached": "Memcached", "mongodb": "MongoDB", "elasticsearch": "Elasticsearch",
	"grpc": "gRPC", "kafka": "Kafka", "rabbitmq": "RabbitMQ", "nats": "NATS", "aws-api": "AWS",
}

func (a *about) work(traceparent string) eventpipe.Work {
	system := cmp.Or(a.database, a.rpc, a.broker)
	w := eventpipe.Work{System: cmp.Or(systems[system], system), Traceparent: traceparent, Stream: a.receives(), Fallback: true}
	switch {
	case a.step != noStep:
		w.System = cmp.Or(w.System, "SQL")
		w.Name = a.stepName(w.System)
	case a.database != "" && a.name == "pool.acquire": // otelpgx's
		w.Name, w.Kind = "pgxpool", eventpipe.PoolWait
	case a.database != "", a.statement != "":
		w.Name, w.Stream = a.databaseWork(w.System)
	case system == "" && a.method != "":
		w.Name, w.System = strings.TrimSpace(a.method+" "+a.target()), "HTTP"
	case a.rpc == "grpc":
		w.Name = "/" + strings.TrimPrefix(a.name, "/")
	case isSQL(a.name), strings.ContainsAny(a.name, "'\"`\n"):
		w.Name = redact.SQL("", a.name) // it is named after a query, values and all
	default:
		w.Name = a.name
	}
	return w
}

var sqlVerbs = strings.Fields("select insert update delete with merge replace call create alter drop truncate grant copy begin commit rollback")

func isSQL(text string) bool {
	return slices.Contains(sqlVerbs, strings.ToLower(firstWord(strings.TrimSpace(text))))
}

// databaseWork names a call to a database, and reports whether it waits on purpose.
// Some libraries name a span after its whole statement, so its name is not trusted either.
func (a *about) databaseWork(system string) (name string, blocks bool) {
	switch system {
	case "PostgreSQL", "MySQL", "MariaDB", "SQLite", "CockroachDB", "SQL Server", "Oracle", "ClickHouse", "Cassandra", "Spanner", "DuckDB", "Snowflake", "SQL":
		if name = redact.SQL(system, cmp.Or(a.statement, a.name)); a.prepared != "" {
			name = "prepare " + name
		}
		return name, false
	case "":
		// The scanner knows SQL's literals, and not the bare words of other languages.
		if name = redact.SQL(system, a.statement); isSQL(name) {
			return name, false
		}
	case "Redis", "Valkey", "Memcached":
		switch name = strings.ToUpper(firstWord(cmp.Or(a.operation, a.name))); name {
		case "REDIS.DIAL":
			return "connect", false
		case "REDIS.PIPELINE":
			return "pipeline", false
		}
		return name, strings.HasPrefix(name, "BL") || strings.HasPrefix(name, "BRPOP") || strings.HasPrefix(name, "BZ") ||
			strings.HasPrefix(name, "XREAD") && strings.Contains(strings.ToLower(a.statement), " block ")
	}
	// Other query languages put data where SQL does not.
	return strings.TrimSpace(firstWord(cmp.Or(a.operation, a.name)) + " " + a.collection), false
}

func firstWord(text string) string {
	if i := strings.IndexAny(text, " \t\r\n({['\"="); i >= 0 {
		return text[:i]
	}
	return text
}

// target returns a server's route, or a client's host and path. A path stands in for
// a missing template, with {id} for each part that may be a token or has a digit, but for a version.
func (a *about) target() string {
	if !a.isCall() {
		return a.serverRoute()
	}
	_, rest, _ := strings.Cut(a.url, "://")
	if i := strings.IndexAny(rest, "?#"); i >= 0 {
		rest = rest[:i]
	}
	parts := strings.Split(rest, "/")
	parts[0] = parts[0][strings.LastIndexByte(parts[0], '@')+1:]
	if a.route != "" {
		return parts[0] + a.route
	}
	for i, part := range parts[1:] {
		version := len(part) <= 3 && strings.HasPrefix(part, "v")
		if !version && strings.ContainsAny(part, "0123456789@%") || redact.Path("/"+part) != "/"+part {
			parts[1+i] = "{id}"
		}
	}
	return strings.Join(parts, "/")
}

// serverRoute falls back on the span's name, which is all that otelhttp changes once
// the request has been routed.
func (a *about) serverRoute() string {
	if route, ok := strings.CutPrefix(a.name, a.method+" "); ok && a.route == "" {
		return route
	}
	return a.route
}

// isAnswer reports whether a span's error, by its description, is one that the library or
// its caller expects: that nothing was found, or that the server must be asked another way.
func (a *about) isAnswer(description string) bool {
	if a.database == "redis" || a.database == "valkey" {
		code, command := firstWord(description), strings.ToLower(firstWord(a.name))
		return description == "redis: nil" || code == "NOSCRIPT" ||
			(code == "ERR" || code == "NOPROTO") && (command == "hello" || setsUpRedis(a.statement))
	}
	return a.database != "" && strings.HasSuffix(description, "no rows in result set")
}

// setsUpRedis reports whether go-redis tries a command on a new connection, and can do without it.
func setsUpRedis(command string) bool {
	return strings.HasPrefix(command, "client setinfo ") || strings.HasPrefix(command, "client maint_notifications ")
}
