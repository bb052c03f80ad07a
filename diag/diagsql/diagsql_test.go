package diagsql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/diag/diagtest"
)

var _ func(string, string) (*sql.DB, error) = Open

func open(t *testing.T, c driver.Conn, opts ...Option) *sql.DB {
	db := sql.OpenDB(Wrap(fakeConnector(func() driver.Conn { return c }), opts...))
	t.Cleanup(func() { db.Close() })
	check(t, db.Ping())
	return db
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// wantCalls compares the calls that have ended, in order, with a list.
func wantCalls(t *testing.T, r *diagtest.Recorder, want string) {
	t.Helper()
	var got []string
	for _, e := range r.Events("Statement", "Hold", "Transaction") {
		if e.Name == "Hold" {
			got = append(got, "hold")
		} else {
			got = append(got, e.Fields["operation"].(string))
		}
	}
	slices.Sort(got)
	wanted := strings.Split(want, "; ")
	if slices.Sort(wanted); strings.Join(got, "; ") != strings.Join(wanted, "; ") {
		t.Errorf("got  %q\nwant %q", got, wanted)
	}
}

func connInterfaces(v any) int {
	return bits(has[driver.Pinger](v), has[driver.ConnPrepareContext](v), has[driver.ConnBeginTx](v), has[driver.SessionResetter](v),
		has[driver.Validator](v), has[driver.NamedValueChecker](v), has[execer](v), has[driver.ExecerContext](v), has[queryer](v), has[driver.QueryerContext](v))
}

// A wrapper of every shape stands in for a driver of that shape.
func TestWrappersHaveExactlyTheDriversInterfaces(t *testing.T) {
	for set := range 1 << 10 {
		if set>>6&3 == 3 || set>>8&3 == 3 {
			continue
		}
		if got := connInterfaces(wrapConn(&conn{inner: newConn(connBase{}, set)})); got != set {
			t.Errorf("a connection with %010b is wrapped as %010b", set, got)
		}
	}
	for set := range 1 << 4 {
		v := wrapStmt(stmtBase{&stmt{inner: newStmt(stmtBase{}, set)}})
		if got := bits(has[driver.StmtExecContext](v), has[driver.StmtQueryContext](v), has[driver.NamedValueChecker](v), has[converter](v)); got != set {
			t.Errorf("a statement with %04b is wrapped as %04b", set, got)
		}
	}
	for set := range 1 << 7 {
		inner := newRows(rowsBase{}, set)
		v := wrapRows(&rows{inner: inner})
		got := bits(has[driver.RowsNextResultSet](v), has[driver.RowsColumnTypeScanType](v), has[driver.RowsColumnTypeDatabaseTypeName](v),
			has[driver.RowsColumnTypeLength](v), has[driver.RowsColumnTypeNullable](v), has[driver.RowsColumnTypePrecisionScale](v))
		if got != set&63 || scansColumns(v) != scansColumns(inner) {
			t.Errorf("rows with %07b are wrapped as %07b", set, got)
		}
	}
}

func TestStatementsBelongToTheirRequest(t *testing.T) {
	db := open(t, modernConn{})
	r := diagtest.Record(t, "database.sql,go.job")
	ctx, job := diag.StartJob(t.Context(), "Count")
	rows, err := db.QueryContext(ctx, "select n from t where name = 'secret'")
	check(t, err)
	for rows.Next() {
	}
	job.End()

	wantCalls(t, r, "select n from t where name = ?; hold")
	for _, e := range r.Events("Statement", "Hold") {
		if e.Parent != r.Events("Job")[0].Activity || !slices.ContainsFunc(e.Stack, func(f string) bool { return strings.HasSuffix(f, t.Name()) }) {
			t.Errorf("%+v lacks its request or its caller", e)
		}
	}
	if got := r.Events("Statement")[0].Fields["rows"]; got != int64(3) {
		t.Errorf("rows = %v", got)
	}
}

func TestEveryKindOfDriverIsRecorded(t *testing.T) {
	for want, c := range map[string]driver.Conn{
		"prepare a ?; a ?; prepare b; b; hold; hold; hold; hold": bareConn{},
		"a ?; b; hold; hold":              oldConn{},
		"prepare a ?; a ?; b; hold; hold": modernConn{}, // its declined try is no round trip
	} {
		t.Run(fmt.Sprintf("%T", c), func(t *testing.T) {
			db := open(t, c)
			r := diagtest.Record(t, "database.sql")
			_, err := db.Exec("a 1", 2)
			check(t, err, db.QueryRow("b").Scan(new(int)))
			wantCalls(t, r, want)
		})
	}
}

func TestATransactionHoldsItsConnection(t *testing.T) {
	db := open(t, oldConn{})
	r := diagtest.Record(t, "database.sql")
	tx, err := db.Begin()
	check(t, err)
	_, err = tx.Exec("a")
	check(t, err)
	wantCalls(t, r, "begin; a")
	check(t, tx.Commit())
	wantCalls(t, r, "begin; a; commit; transaction; hold")
}

func TestAPinnedConnectionIsHeldUntilItIsClosed(t *testing.T) {
	db := open(t, modernConn{})
	r := diagtest.Record(t, "database.sql")
	pinned, err := db.Conn(t.Context())
	check(t, err)
	_, err = pinned.ExecContext(t.Context(), "a")
	check(t, err, pinned.Raw(func(c any) error {
		if Unwrap(c) != (modernConn{}) {
			t.Errorf("Unwrap gives %T", Unwrap(c))
		}
		return nil
	}))
	wantCalls(t, r, "a")
	check(t, pinned.Close())
	wantCalls(t, r, "a; hold")
}

func TestAStatementPreparedEarlierIsRecorded(t *testing.T) {
	db, err := Open("bare", "")
	check(t, err)
	defer db.Close()
	stmt, err := db.Prepare("a 1")
	check(t, err)
	r := diagtest.Record(t, "database.sql")
	_, err = stmt.Exec()
	check(t, err)
	wantCalls(t, r, "a ?; hold")

	if _, err := Open("absent", ""); err == nil || !strings.Contains(err.Error(), `unknown driver "absent"`) {
		t.Errorf("an unknown driver gives %v", err)
	}
}

func TestValuesAreRecordedOnlyOnRequest(t *testing.T) {
	for want, opts := range map[int][]Option{0: nil, 3: {RecordValues()}} {
		db := open(t, oldConn{}, opts...)
		r := diagtest.Record(t, "database.sql")
		if _, err := db.Exec("fail 'secret'", "secret"); !errors.Is(err, errQuoting) {
			t.Errorf("the caller gets %v", err)
		}
		e := r.Events("Statement")[0]
		if strings.Count(fmt.Sprint(e), "secret") != want || e.Failure == "" {
			t.Errorf("want a failure, and the value %d times, in %+v", want, e)
		}
	}
}

func TestAPanicEndsTheCall(t *testing.T) {
	c, err := Wrap(fakeConnector(func() driver.Conn { return oldConn{} })).Connect(t.Context())
	check(t, err)
	r := diagtest.Record(t, "database.sql")
	defer func() {
		if got := recover(); got != "in the driver" {
			t.Errorf("recovered %v", got)
		}
		wantCalls(t, r, "panic; hold")
	}()
	_, _ = c.(execer).Exec("panic", nil)
}

func TestNoAllocationWhileNobodyListens(t *testing.T) {
	c, err := Wrap(fakeConnector(func() driver.Conn { return modernConn{} })).Connect(t.Context())
	check(t, err)
	if n := testing.AllocsPerRun(100, func() { _, _ = c.(driver.ExecerContext).ExecContext(context.Background(), "a 1", nil) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
