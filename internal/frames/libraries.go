package frames

import (
	"slices"
	"strings"
)

const ourModule = "github.com/diagpipe/diagpipe"

// ourFolders hold the code that runs inside a host. The rest of the repository, such as
// examples and e2e, plays the user. Naming only these keeps the answer right for stored
// recordings, whose packages were laid out differently below them.
var ourFolders = []string{"diag", "internal", "contrib", "web"}

// A module's path need not hold a dot, so the standard library goes by name.
var standardFolders = set(`archive bufio bytes cmp compress container context crypto database debug embed
	encoding errors expvar flag fmt go hash html image index internal io iter log maps math mime net os path
	plugin reflect regexp runtime simd slices sort strconv strings sync syscall testing text time unicode
	unique uuid vendor weak`)

func set(words string) map[string]bool {
	s := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		s[word] = true
	}
	return s
}

// The systems that other code tells apart.
const (
	SystemHTTP = "HTTP"
	SystemGRPC = "gRPC"
	SystemSQL  = "the database" // through database/sql, when no driver is on the stack
)

// libraryKind says how a library ranks when several are on one stack.
type libraryKind uint8

const (
	client  libraryKind = iota // speaks to one kind of system, if to any
	carrier                    // carries other libraries' traffic, so they say more
	wrapper                    // only observes the calls that pass through it
)

// libraryRow describes the packages at and below a path.
type libraryRow struct {
	path, name, system string
	kind               libraryKind
}

// libraries is searched for the longest path that matches.
var libraries = []libraryRow{
	{"database/sql", "database/sql", SystemSQL, carrier},
	{"net/http", "net/http", SystemHTTP, carrier},
	{"net/rpc", "net/rpc", "an RPC server", carrier},
	{"net/smtp", "net/smtp", "a mail server", client},
	{"os/exec", "os/exec", "a child process", client},
	{"golang.org/x/net/http2", "http2", SystemHTTP, carrier},
	{"google.golang.org/grpc", "grpc", SystemGRPC, carrier},
	{"connectrpc.com/connect", "connect", "an RPC server", client},
	{"github.com/valyala/fasthttp", "fasthttp", SystemHTTP, carrier},

	{"github.com/jackc/pgx", "pgx", "PostgreSQL", client},
	{"github.com/jackc/pgconn", "pgx", "PostgreSQL", client},
	{"github.com/lib/pq", "lib/pq", "PostgreSQL", client},
	{"github.com/go-pg/pg", "go-pg", "PostgreSQL", client},
	{"github.com/uptrace/bun/driver/pgdriver", "bun", "PostgreSQL", client},
	{"github.com/go-sql-driver/mysql", "go-sql-driver/mysql", "MySQL", client},
	{"github.com/microsoft/go-mssqldb", "go-mssqldb", "SQL Server", client},
	{"github.com/mattn/go-sqlite3", "go-sqlite3", "SQLite", client},
	{"github.com/ncruces/go-sqlite3", "go-sqlite3", "SQLite", client},
	{"modernc.org/sqlite", "modernc.org/sqlite", "SQLite", client},
	{"github.com/ClickHouse/clickhouse-go", "clickhouse-go", "ClickHouse", client},
	{"github.com/gocql/gocql", "gocql", "Cassandra", client},
	{"github.com/apache/cassandra-gocql-driver", "gocql", "Cassandra", client},
	{"go.mongodb.org/mongo-driver", "mongo-driver", "MongoDB", client},
	{"github.com/redis/go-redis", "go-redis", "Redis", client},
	{"github.com/go-redis/redis", "go-redis", "Redis", client},
	{"github.com/gomodule/redigo", "redigo", "Redis", client},
	{"github.com/redis/rueidis", "rueidis", "Redis", client},
	{"github.com/valkey-io/valkey-go", "valkey-go", "Valkey", client},
	{"github.com/bradfitz/gomemcache", "gomemcache", "Memcached", client},
	{"github.com/elastic/go-elasticsearch", "go-elasticsearch", "Elasticsearch", client},
	{"go.etcd.io/etcd/client", "etcd", "etcd", client},
	{"github.com/IBM/sarama", "sarama", "Kafka", client},
	{"github.com/segmentio/kafka-go", "kafka-go", "Kafka", client},
	{"github.com/twmb/franz-go", "franz-go", "Kafka", client},
	{"github.com/nats-io/nats.go", "nats.go", "NATS", client},
	{"github.com/rabbitmq/amqp091-go", "amqp091-go", "RabbitMQ", client},
	{"github.com/aws/aws-sdk-go", "aws-sdk-go", "AWS", client},
	{"github.com/aws/aws-sdk-go-v2", "aws-sdk-go-v2", "AWS", client},
	{"cloud.google.com/go", "cloud.google.com/go", "Google Cloud", client},
	{"k8s.io/client-go", "client-go", "Kubernetes", client},

	{"golang.org/x/sync/errgroup", "errgroup", "", client},
	{"golang.org/x/sync/semaphore", "semaphore", "", client},
	{"golang.org/x/sync/singleflight", "singleflight", "", client},
	{"golang.org/x/time/rate", "rate", "", client},

	{"go.opentelemetry.io/otel", "OpenTelemetry", "", wrapper},
	{"go.opentelemetry.io/contrib", "OpenTelemetry", "", wrapper},
	{"github.com/XSAM/otelsql", "otelsql", "", wrapper},
	{"github.com/grpc-ecosystem/go-grpc-middleware", "go-grpc-middleware", "", wrapper},
	{"github.com/prometheus/client_golang/prometheus/promhttp", "promhttp", "", wrapper},
}

// helpers lists more packages that work for whoever calls them, and so never stand in for the
// user's code. Each stands for those below it too. They go by their modules' paths.
var helpers = []string{
	"golang.org/x", "google.golang.org/protobuf", "github.com/klauspost/compress", "github.com/spf13/cobra",
	// Queries and storage.
	"gorm.io", "xorm.io/xorm", "entgo.io/ent", "github.com/uptrace/bun", "github.com/jmoiron/sqlx",
	"github.com/pocketbase/dbx", "github.com/jackc/puddle", "go.etcd.io/bbolt", "github.com/dgraph-io/badger",
	// Routers and protocols.
	"github.com/go-chi/chi", "github.com/gin-gonic/gin", "github.com/labstack/echo", "github.com/gorilla",
	"github.com/gofiber/fiber", "github.com/coder/websocket", "github.com/felixge/httpsnoop", "github.com/quic-go/quic-go",
	// Logs, metrics and goroutines.
	"go.uber.org/zap", "github.com/rs/zerolog", "github.com/sirupsen/logrus", "github.com/prometheus/client_golang",
	"github.com/sourcegraph/conc", "github.com/panjf2000/ants", "github.com/cenkalti/backoff",
}

func isHelper(path string) bool {
	return slices.ContainsFunc(helpers, func(root string) bool { return within(path, root) })
}

var libraryByPath = func() map[string]*libraryRow {
	byPath := make(map[string]*libraryRow, len(libraries))
	for i := range libraries {
		byPath[libraries[i].path] = &libraries[i]
	}
	return byPath
}()

// knownLibrary returns the row of a package, or nil.
func knownLibrary(path string) *libraryRow {
	for path != "" {
		if row := libraryByPath[path]; row != nil {
			return row
		}
		path = path[:max(strings.LastIndexByte(path, '/'), 0)]
	}
	return nil
}

// IsClient reports whether a function is of a known library that talks to another system.
func IsClient(function string) bool {
	path, _ := split(function)
	row := knownLibrary(path)
	return row != nil && row.system != ""
}
