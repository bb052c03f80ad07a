package redact

import (
	"hash/maphash"
	"strings"
	"sync/atomic"

	"github.com/diagpipe/diagpipe/internal/secret"
)

const maxSQL = 1024 // bytes of a result

// SQL returns a statement with a ? for each string and number, without its comments,
// and on one line. A list of values after IN or ARRAY becomes one ?, and only the first
// of many rows of values stays, so that runs of one statement have one text. A result
// is cut at 1,024 bytes, or where a quote may or may not have ended, and then ends in "…".
//
// system is what the statement was sent to: "PostgreSQL", "CockroachDB", "DuckDB", "MySQL",
// "MariaDB", "SQLite", "SQL Server", "Oracle", "ClickHouse", "Snowflake" or "Cassandra". With
// any other, the result ends where two of those would read the statement differently. Where
// text in double quotes may be a string, it stays only if no string could stand there.
func SQL(system, statement string) string {
	if len(statement) > maxRemembered {
		return secret.SQL(system, statement, maxSQL)
	}
	slot := &remembered[maphash.String(seed, statement)%uint64(len(remembered))]
	if r := slot.Load(); r != nil && r.statement == statement && r.system == system {
		return r.redacted
	}
	statement = strings.Clone(statement) // it may be a small part of a large script
	r := &result{system, statement, secret.SQL(system, statement, maxSQL)}
	slot.Store(r)
	return r.redacted
}

// Programs run the same statements again and again, so recent results are kept:
// 1.3 MB at the very most.
var (
	remembered [256]atomic.Pointer[result]
	seed       = maphash.MakeSeed()
)

const maxRemembered = 4096

type result struct{ system, statement, redacted string }
