// Package diagsql records what a program asks of a database through database/sql.
//
//	db, err := diagsql.Open("pgx", dsn) // in place of sql.Open
//
// Explanations can then name the slow statement, count the statements of an N+1, and
// say who holds the pool's connections. The provider is database.sql. Its calls are:
//
//	Statement    a statement, until its rows are closed; also connect, begin, commit and the like
//	Hold         a connection, from its first use until it is back in the pool
//	Transaction  from begin to commit or rollback
//
// A call belongs to the request in its context, so use the methods that take one.
// Statements are recorded without their literals and arguments, and errors without their
// text, unless the host passes [RecordValues]. While nobody listens, only the line that has
// each connection is noted, so that a later question can say who never gave one back.
//
// The driver works as it did, and database/sql asks the same of it. One thing differs.
// The value that [sql.Conn.Raw] passes is a wrapper, and [Unwrap] gives the driver's own.
package diagsql
