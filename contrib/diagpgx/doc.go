// Package diagpgx records what a program asks of PostgreSQL through pgx and pgxpool.
//
//	config.ConnConfig.Tracer = diagpgx.Tracer()
//
// pgx has room for one tracer. To keep another, use pgx's multitracer:
//
//	config.ConnConfig.Tracer = multitracer.New(other, diagpgx.Tracer())
//
// The provider is pgx. Its calls are:
//
//	Statement    a query, batch or copy, until its results are closed
//	Prepare      a statement that the program prepares by itself
//	Connect      a new connection
//	Acquire      the wait for a pool's connection
//	Hold         a pool's connection, from Acquire to Release
//	Transaction  from the statement that opens it to the one that ends it
//
// Statements are recorded without their literals and arguments, and errors without their
// text, unless the host passes [RecordValues]. While nobody listens, only the line that has
// each of a pool's connections is noted, so that a later question can say who never gave one back.
package diagpgx
