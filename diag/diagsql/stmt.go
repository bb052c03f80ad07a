package diagsql

import (
	"context"
	"database/sql/driver"
	"strings"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/diag/redact"
)

// stmt wraps a prepared statement. Its preparation and each run are calls of their own,
// but for two kinds that are one call as a whole: a statement that database/sql prepares
// only to run it once, and a bulk copy, which is run once for each row.
type stmt struct {
	conn  *conn
	inner driver.Stmt
	query string

	// Set once it has been recorded.
	name string
	bulk bool

	// The call that is open, if inside is not nil.
	inside context.Context
	span   *eventpipe.Span
	whole  bool // it goes on after the preparation
}

// convertingStmt is for a driver whose statements convert their arguments. No method
// could stand in: having it changes which arguments database/sql converts at all.
type convertingStmt struct{ *stmt }

func (s convertingStmt) ColumnConverter(index int) driver.ValueConverter {
	return s.inner.(converter).ColumnConverter(index)
}

func (s *stmt) describe() {
	if s.name == "" {
		s.name = redact.SQL(s.conn.connector.system, s.query)
		lower := strings.ToLower(s.name)
		// These are the statements of lib/pq's CopyIn and of go-mssqldb's.
		s.bulk = strings.HasPrefix(lower, "copy ") && strings.Contains(lower, " from stdin") || strings.HasPrefix(lower, "insertbulk")
	}
}

func (s *stmt) startPrepare(ctx context.Context) context.Context {
	s.describe()
	if s.whole = s.bulk || calledBy(execFunc, queryFunc); s.whole {
		s.inside, s.span = s.conn.startStatement(ctx, s.query, nil)
	} else {
		s.inside, s.span = s.conn.start(ctx, "prepare "+s.name)
	}
	return s.inside
}

func (s *stmt) finishPrepare(err *error) {
	if !s.whole || s.inner == nil {
		s.finish(err)
	}
}

// startRun begins the call of one run, or goes on with the one that is open.
func (s *stmt) startRun(ctx context.Context, args []driver.NamedValue) context.Context {
	if s.inside == nil {
		if !s.conn.idle() {
			s.describe()
		}
		s.inside, s.span = s.conn.startStatement(ctx, s.query, args)
		return s.inside
	}
	if !s.bulk {
		s.conn.keepValues(s.span, s.query, args)
	}
	return withinCall(ctx, s.inside)
}

// finishExec ends the call, unless the run only added a row to a bulk copy.
func (s *stmt) finishExec(args []driver.NamedValue, result *driver.Result, err *error) {
	if s.bulk && len(args) > 0 && *result != nil && *err == nil {
		statements.Update(s.span, func(fields *statement) { fields.Rows++ })
	} else {
		s.finish(err)
	}
}

func (s *stmt) finish(err *error) { s.conn.finish(s.handOver(), err) }

// handOver returns the open call, which the caller must finish.
func (s *stmt) handOver() *eventpipe.Span {
	span := s.span
	s.inside, s.span = nil, nil
	return span
}

func (s *stmt) NumInput() int { return s.inner.NumInput() }

func (s *stmt) Close() (err error) {
	if s.inside != nil {
		if !s.bulk {
			s.span.Amend(eventpipe.Work{Name: "prepare " + s.name}) // database/sql refused its arguments, so it never ran
		}
		defer s.finish(&err)
	}
	return s.inner.Close()
}

func (s *stmt) CheckNamedValue(v *driver.NamedValue) error {
	if checker, ok := s.inner.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(v)
	}
	return s.conn.CheckNamedValue(v)
}

func (s *stmt) Exec(args []driver.Value) (driver.Result, error) {
	return s.ExecContext(context.Background(), named(args))
}

func (s *stmt) Query(args []driver.Value) (driver.Rows, error) {
	return s.QueryContext(context.Background(), named(args))
}

func (s *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (result driver.Result, err error) {
	ctx = s.startRun(ctx, args)
	defer s.finishExec(args, &result, &err)
	if inner, ok := s.inner.(driver.StmtExecContext); ok {
		return inner.ExecContext(ctx, args)
	}
	values, err := oldArgs(ctx, args)
	if err != nil {
		return nil, err
	}
	return s.inner.Exec(values) //nolint:staticcheck // the driver has no ExecContext
}

func (s *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (result driver.Rows, err error) {
	ctx = s.startRun(ctx, args)
	defer s.conn.followRows(ctx, s.handOver(), &result, &err)
	if inner, ok := s.inner.(driver.StmtQueryContext); ok {
		return inner.QueryContext(ctx, args)
	}
	values, err := oldArgs(ctx, args)
	if err != nil {
		return nil, err
	}
	return s.inner.Query(values) //nolint:staticcheck // the driver has no QueryContext
}

// named gives the arguments of the older interfaces the form that newer ones use.
func named(values []driver.Value) []driver.NamedValue {
	args := make([]driver.NamedValue, len(values))
	for i, v := range values {
		args[i] = driver.NamedValue{Ordinal: i + 1, Value: v}
	}
	return args
}
