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
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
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

func TestAWrapperHasItsDriversShape(t *testing.T) {
	for set := range 16 {
		want := shape{set&1 != 0, set&2 != 0, set&4 != 0, set&8 != 0}
		if got := shapeOf(withShape(new(conn), want)); got != want {
			t.Errorf("a connection with %+v is wrapped as %+v", want, got)
		}
	}
}

// Drivers with few optional interfaces are where the wrapper does database/sql's part.
func TestOldDriversBehaveAsBefore(t *testing.T) {
	run := func(c driver.Connector) string {
		db := sql.OpenDB(c)
		defer db.Close()
		var saw []any
		note := func(_ any, err error) { saw = append(saw, err) }
		note(nil, db.Ping())
		note(db.Exec("a", sql.Named("n", 1)))
		note(db.Query("a", sql.Named("n", 1)))
		note(db.Exec("a", struct{}{}))
		note(db.Exec("convert", struct{}{}))
		note(db.BeginTx(t.Context(), &sql.TxOptions{ReadOnly: true}))
		note(db.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelSerializable}))
		rows, err := db.Query("a")
		check(t, err)
		types, err := rows.ColumnTypes()
		saw = append(saw, *types[0], err, rows.Next(), rows.NextResultSet(), rows.Next(), rows.Err(), db.Stats().InUse)
		return fmt.Sprint(saw...)
	}
	for _, c := range []driver.Conn{bareConn{}, oldConn{}, modernConn{}} {
		plain := fakeConnector(func() driver.Conn { return c })
		want, idle := run(plain), run(Wrap(plain))
		r := diagtest.Record(t, "database.sql")
		if recorded := run(Wrap(plain)); idle != want || recorded != want {
			t.Errorf("%T:\nplain    %s\nidle     %s\nrecorded %s", c, want, idle, recorded)
		}
		r.Stop()
	}
}

func TestAStatementThatNeverRanIsOnlyPrepared(t *testing.T) {
	db := open(t, bareConn{})
	r := diagtest.Record(t, "database.sql")
	if _, err := db.Exec("a", struct{}{}); err == nil {
		t.Error("the argument was taken")
	}
	stmt, err := db.Prepare("b")
	check(t, err)
	wantCalls(t, r, "prepare a; prepare b; hold; hold")
	check(t, stmt.Close())
}

func TestOnlyTheLastTryOfAStatementCounts(t *testing.T) {
	db := open(t, oldConn{})
	r := diagtest.Record(t, "database.sql")
	if _, err := db.Exec("bad"); !errors.Is(err, driver.ErrBadConn) {
		t.Errorf("the caller gets %v", err)
	}
	tried := r.Events("Statement")
	if first, last := tried[0], tried[len(tried)-1]; first.Fields["operation"] != "try a stale connection" || first.Failure != "" || last.Failure == "" {
		t.Errorf("got %+v", tried)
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
	for _, c := range []driver.Conn{bareConn{}, oldConn{}, modernConn{}} {
		t.Run(fmt.Sprintf("%T", c), func(t *testing.T) {
			db := open(t, c)
			r := diagtest.Record(t, "database.sql")
			_, err := db.Exec("a 1", 2)
			check(t, err, db.QueryRow("b").Scan(new(int)))
			wantCalls(t, r, "a ?; b; hold; hold") // however each is run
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
	_, _ = c.(driver.ExecerContext).ExecContext(t.Context(), "panic", nil)
}

func TestNoAllocationWhileNobodyListens(t *testing.T) {
	c, err := Wrap(fakeConnector(func() driver.Conn { return modernConn{} })).Connect(t.Context())
	check(t, err)
	if n := testing.AllocsPerRun(100, func() { _, _ = c.(driver.ExecerContext).ExecContext(context.Background(), "a 1", nil) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestWhoHasAConnectionIsKnownThoughNobodyListened(t *testing.T) {
	for _, c := range []driver.Conn{bareConn{}, oldConn{}, modernConn{}} {
		t.Run(fmt.Sprintf("%T", c), func(t *testing.T) {
			before := len(activity.Calls())
			db := open(t, c)
			_, err := db.Exec("a")
			check(t, err, db.QueryRow("b").Scan(new(int)))
			tx, err := db.Begin()
			check(t, err)
			first, err := tx.Query("c")
			check(t, err)
			second, err := tx.Query("d")
			check(t, err, first.Close(), second.Close())
			rows, err := db.Query("e")
			if held := activity.Calls()[before:]; err != nil || len(held) != 2 {
				t.Fatalf("held: %+v, %v", held, err)
			}
			r := diagtest.Record(t, "database.sql")
			check(t, tx.Rollback(), rows.Close())
			wantCalls(t, r, "hold; hold")
			for _, e := range r.Events("Hold") {
				if !slices.ContainsFunc(e.Stack, func(f string) bool {
					return strings.HasSuffix(f, ".(*DB).Begin") || strings.HasSuffix(f, ".(*DB).Query")
				}) {
					t.Errorf("a hold was taken at %v", e.Stack)
				}
			}
			if held := activity.Calls()[before:]; len(held) != 0 {
				t.Errorf("still held: %+v", held)
			}
		})
	}
}

func BenchmarkCheckoutWhileNobodyListens(b *testing.B) {
	plain := fakeConnector(func() driver.Conn { return modernConn{} })
	for name, c := range map[string]driver.Connector{"plain": plain, "wrapped": Wrap(plain)} {
		b.Run(name, func(b *testing.B) {
			db := sql.OpenDB(c)
			defer db.Close()
			b.ReportAllocs()
			for b.Loop() {
				_, _ = db.Exec("a")
			}
		})
	}
}
