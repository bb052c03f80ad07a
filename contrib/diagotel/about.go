package diagotel

import (
	"cmp"
	"strconv"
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

	method, route, url    string // HTTP
	status                int64
	database, statement   string
	operation, collection string // of a database or a broker
	rpc, broker           string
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
	}
	return nil
}

// isCall reports whether the span waits for something outside. So does a consumer
// that is waiting for a message, and a statement whose span was given no kind.
func (a *about) isCall() bool {
	return a.kind == trace.SpanKindClient || a.kind == trace.SpanKindProducer || a.receives() ||
		a.kind <= trace.SpanKindInternal && a.database != ""
}

func (a *about) receives() bool { return a.broker != "" && a.operation == "receive" }

// systems gives the usual spelling of the conventions' values.
var systems = map[string]string{
	"postgresql": "PostgreSQL", "mysql": "MySQL", "mariadb": "MariaDB", "sqlite": "SQLite", "cockroachdb": "CockroachDB",
	"mssql": "SQL Server", "microsoft.sql_server": "SQL Server", "oracle": "Oracle", "oracle.db": "Oracle",
	"clickhouse": "ClickHouse", "cassandra": "Cassandra", "spanner": "Spanner", "gcp.spanner": "Spanner", "other_sql": "SQL",
	"redis": "Redis", "valkey": "Valkey", "memcached": "Memcached", "mongodb": "MongoDB", "elasticsearch": "Elasticsearch",
	"grpc": "gRPC", "kafka": "Kafka", "rabbitmq": "RabbitMQ", "nats": "NATS", "aws-api": "AWS",
}

func (a *about) work(traceparent string) eventpipe.Work {
	system := cmp.Or(a.database, a.rpc, a.broker)
	w := eventpipe.Work{Name: a.name, System: cmp.Or(systems[system], system), Traceparent: traceparent, Stream: a.receives(), Fallback: true}
	switch {
	case a.database != "", a.statement != "":
		w.Name, w.Stream = a.databaseWork(w.System)
	case system == "" && a.method != "":
		w.Name, w.System = strings.TrimSpace(a.method+" "+a.target()), "HTTP"
	case a.rpc == "grpc":
		w.Name = "/" + strings.TrimPrefix(a.name, "/")
	}
	return w
}

// databaseWork names a call to a database, and reports whether it waits on purpose.
// Some libraries name a span after its whole statement, so its name is not trusted either.
func (a *about) databaseWork(system string) (name string, blocks bool) {
	switch system {
	case "PostgreSQL", "MySQL", "MariaDB", "SQLite", "CockroachDB", "SQL Server", "Oracle", "ClickHouse", "Cassandra", "Spanner", "SQL", "":
		return redact.SQL(system, cmp.Or(a.statement, a.name)), false
	case "Redis", "Valkey", "Memcached":
		name = strings.ToUpper(firstWord(cmp.Or(a.operation, a.name)))
		return name, strings.HasPrefix(name, "BL") || strings.HasPrefix(name, "BRPOP") || strings.HasPrefix(name, "BZ") ||
			strings.HasPrefix(name, "XREAD") && strings.Contains(strings.ToLower(a.statement), " block ")
	}
	// Other query languages put data where SQL does not.
	return strings.TrimSpace(firstWord(cmp.Or(a.operation, a.name)) + " " + a.collection), false
}

func firstWord(text string) string {
	if i := strings.IndexAny(text, " \t\n({'\""); i >= 0 {
		return text[:i]
	}
	return text
}

// target returns a server's route, or a client's host and path. A path stands in for
// a missing template, with {id} for each part that has a digit, but for a version.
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
		if version := len(part) <= 3 && strings.HasPrefix(part, "v"); !version && strings.ContainsAny(part, "0123456789@%") {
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

func (a *about) failure() string {
	if a.status != 0 {
		return "status " + strconv.FormatInt(a.status, 10)
	}
	return "its span ended in an error"
}
