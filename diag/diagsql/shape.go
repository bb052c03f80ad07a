package diagsql

import "database/sql/driver"

// database/sql chooses what to do by the optional interfaces that a driver has. For most,
// a wrapper can have the method always, and do what database/sql would do in its absence.
// These four of a connection it must have only if the driver does:
//
//   - With an execer or a queryer, arguments are converted before the statement is
//     prepared, and so without the statement's own converters.
//   - With both a resetter and a validator, a connection outlives a cancelled transaction.
type (
	execer    struct{ c *conn }
	queryer   struct{ c *conn }
	resetter  struct{ c *conn }
	validator struct{ c *conn }
)

// These are deprecated, but drivers have them and database/sql calls them.
type (
	oldExecer  = driver.Execer          //nolint:staticcheck
	oldQueryer = driver.Queryer         //nolint:staticcheck
	converter  = driver.ColumnConverter //nolint:staticcheck
)

func has[Interface any](v any) bool {
	_, ok := v.(Interface)
	return ok
}

// shape says which of the four interfaces a connection has.
type shape struct{ execs, queries, resets, validates bool }

func shapeOf(c driver.Conn) shape {
	return shape{
		execs:     has[driver.ExecerContext](c) || has[oldExecer](c),
		queries:   has[driver.QueryerContext](c) || has[oldQueryer](c),
		resets:    has[driver.SessionResetter](c),
		validates: has[driver.Validator](c),
	}
}

// withShape gives c the methods of a shape. Go cannot give a type methods at run time,
// so there is a type for each.
func withShape(c *conn, s shape) driver.Conn {
	e, q, r, v := execer{c}, queryer{c}, resetter{c}, validator{c}
	switch s {
	case shape{execs: true}:
		return &struct {
			*conn
			execer
		}{c, e}
	case shape{queries: true}:
		return &struct {
			*conn
			queryer
		}{c, q}
	case shape{execs: true, queries: true}:
		return &struct {
			*conn
			execer
			queryer
		}{c, e, q}
	case shape{resets: true}:
		return &struct {
			*conn
			resetter
		}{c, r}
	case shape{execs: true, resets: true}:
		return &struct {
			*conn
			execer
			resetter
		}{c, e, r}
	case shape{queries: true, resets: true}:
		return &struct {
			*conn
			queryer
			resetter
		}{c, q, r}
	case shape{execs: true, queries: true, resets: true}:
		return &struct {
			*conn
			execer
			queryer
			resetter
		}{c, e, q, r}
	case shape{validates: true}:
		return &struct {
			*conn
			validator
		}{c, v}
	case shape{execs: true, validates: true}:
		return &struct {
			*conn
			execer
			validator
		}{c, e, v}
	case shape{queries: true, validates: true}:
		return &struct {
			*conn
			queryer
			validator
		}{c, q, v}
	case shape{execs: true, queries: true, validates: true}:
		return &struct {
			*conn
			execer
			queryer
			validator
		}{c, e, q, v}
	case shape{resets: true, validates: true}:
		return &struct {
			*conn
			resetter
			validator
		}{c, r, v}
	case shape{execs: true, resets: true, validates: true}:
		return &struct {
			*conn
			execer
			resetter
			validator
		}{c, e, r, v}
	case shape{queries: true, resets: true, validates: true}:
		return &struct {
			*conn
			queryer
			resetter
			validator
		}{c, q, r, v}
	case shape{execs: true, queries: true, resets: true, validates: true}:
		return &struct {
			*conn
			execer
			queryer
			resetter
			validator
		}{c, e, q, r, v}
	}
	return c
}
