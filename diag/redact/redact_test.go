package redact

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"
	"testing"
)

const postgres = "PostgreSQL"

func TestSQL(t *testing.T) {
	for _, c := range []struct{ system, in, want string }{
		{postgres, "select qty from items where id=$1", "select qty from items where id=$1"},
		{postgres, "\n\tselect a1,\n  t2.b from t2 -- why\n where c = 'it''s' /* a /* b */ c */ limit 10 ", "select a1, t2.b from t2 where c = ? limit ?"},
		{postgres, "select 1.5e-3, .5, 0x1F, 1_000, -7, a[1:2]", "select ?, ?, ?, ?, -?, a[?:?]"},
		{postgres, `select E'a\'b\\', x'ff', N'é', U&'d\0061t', date'2020-01-01'`, "select ?, ?, ?, U&?, date?"},
		{postgres, "select $$a'b$$, $x$ $$ $x$, a$b$c from t", "select ?, ?, a$b$c from t"},
		{postgres, `select "Qty 2", "a'b" from "T" where j #> '{a}' = 'x'`, `select "Qty 2", "a'b" from "T" where j #> ? = ?`},
		{postgres, "select 1 -- a\r, 'b\nsecret'", "select ? , ?"},
		{postgres, "where id IN (1, -2, 'c', null) or id in($1,$2) or id in (select 1)", "where id IN (?) or id in(?) or id in (select ?)"},
		{postgres, "where id = any(array[1,2,3])", "where id = any(array[?])"},
		{postgres, "insert into t (a, b) values (1, 'x'), (2, null), ($1, $2) returning id", "insert into t (a, b) values (?, ?) returning id"},
		{postgres, "alter role bob password 'secret'", "alter role bob password ?"},
		{postgres, `select 'C:\dir\\', 1`, "select ?, ?"},

		// What may be inside a literal is dropped.
		{postgres, `select 'a\', 'secret'`, "select …"},
		{"MySQL", `select 'a\' secret'`, "select …"},
		{postgres, "select 'secret", "select …"},
		{postgres, "select $a$ secret", "select …"},
		{postgres, "select /* secret", "select …"},
		{"MySQL", "select /* /* */ 'a */ secret'", "select …"},
		{"MySQL", "select /*! 'a */ secret' */", "select …"},
		{"Oracle", "select q'[it's secret]'", "select …"},
		{"Oracle", "create user bob identified by secret", "create user bob identified …"},
		{"SQL Server", "select [it's], 'secret'", "select …"},

		{"MySQL", "select `a'b` from t where c = \"secret\" # it's\n and d = ?", "select `a'b` from t where c = ? and d = ?"},
		{"SQLite", `update "t" set "a" = "secret" where "t"."id" = ?1 or b = :b or c = $c`, `update "t" set "a" = ? where "t"."id" = ?1 or b = :b or c = $c`},
		{"SQL Server", "select [a b] from #t where id in (@p1, @p2)", "select [a b] from #t where id in (?)"},
		{"MySQL", `select trim("a" from "secret"), b is distinct from "secret", (select 1) from "t"`, `select trim(? from ?), b is distinct from ?, (select ?) from "t"`},
		{"MySQL", `select 1; prepare s from "secret"`, "select ?; prepare s from ?"},
		{"MySQL", "select 1--'a\nsecret'", "select ?--?"},
		{"MariaDB", "select /*M! 'a */ secret' */", "select …"},
		{"MariaDB", "select $a$, 'b $a$ secret'", "select …"},
		{"SQLite", `select 'a\', 'secret' from [a--b] where c = 1`, "select ?, ? from [a--b] where c = ?"},
		{"SQLite", `pragma key = secret; vacuum into "secret"`, "pragma key = ?; vacuum into ?"},
		{"SQLite", "select [a-b's], 'secret'", "select …"},
		{"SQL Server", `select 'a\', $12.50 from t`, "select ?, ? from t"},
		{"Oracle", `select "a", 'b\' from t#1`, `select "a", ? from t#?`},
		{postgres, `select 1 where a like 'x' escape '\' order by b`, "select ? where a like ? escape ? order by b"},
		{postgres, `set app.user = "secret"; set app.token to secret; set search_path to shop`, "set app.user = ?; set app.token to ?; set search_path to shop"},
		{postgres, "copy t from stdin;\nsecret", "copy t from stdin; …"},
		{"ClickHouse", `insert into t (format, a) format CSV secret,1`, "insert into t (format, a) format CSV …"},
		{"ClickHouse", `select 'a\' secret', ‘secret’`, "select ?, …"},
		{"Snowflake", "select 1 // it's\n, 'secret'", "select ? , ?"},
		{"Cassandra", "select a from t where id = fe3e4567-e89b-12d3-a456-abcdef174000", "select a from t where id = ?"},
		{"Spanner", "select '''it's secret'''", "select …"},
		{"", "select j #>> '{a,b}' from t where k = 'secret' order by n", "select j #>> ? from t where k = ? order by n"},
		{"", "select a # b, 'c\nsecret'", "select a …"},
		{"", "select a --it's\n, 'secret'", "select a …"},
		{"", "select [a]]'b], 'secret', 'c'", "select …"},
		{"", "select a[b[1]], 'secret' from t", "select a[b[?]], ? from t"},
		{"SQL Server", "exec login @user = @u, @password = secret; exec sp_addlogin @p1, secret", "exec login @user = @u, @password = ?; exec sp_addlogin @p1, ?"},
		{"SQLite", "pragma key(secret); attach 'a' as b key secret; pragma table_info(t)", "pragma key(?); attach ? as b key ?; pragma table_info(t)"},
		{"CockroachDB", "create user a with password secret; create table t (password text)", "create user a with password ?; create table t (password text)"},
		{"DuckDB", "create or replace secret s (type s3, secret abc)", "create or replace secret s (type s3, secret ?)"},
		{"", "", ""},
	} {
		for range 2 { // the second result is a remembered one
			if got := SQL(c.system, c.in); got != c.want {
				t.Errorf("%s: %q\n got %q\nwant %q", c.system, c.in, got, c.want)
			}
		}
	}
}

func TestLongStatements(t *testing.T) {
	list := "select a from t where id in (" + strings.Repeat("12345, ", 100_000) + "1) order by a"
	if got := SQL(postgres, list); got != "select a from t where id in (?) order by a" {
		t.Errorf("a long list gives %.200q", got)
	}
	got := SQL(postgres, "select "+strings.Repeat("é", 5000))
	if len(got) > maxSQL || !strings.HasSuffix(got, "é…") {
		t.Errorf("a long name gives %d bytes that end in %q", len(got), got[len(got)-10:])
	}
}

// Whatever a literal or a comment holds, the result is the same.
func FuzzSQL(f *testing.F) {
	for _, seed := range []string{"", "it's", `a\`, `\'`, "*/", "/*", "$x$", "\r\n", `"`, "--", "\x00\xff", "in ("} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		const secret = "§"
		data := secret + text + secret
		doubled := strings.ReplaceAll(data, "'", "''")
		escaped := strings.NewReplacer(`\`, `\\`, `'`, `\'`, `"`, `\"`).Replace(data)
		for _, c := range [][2]string{
			{postgres, "'" + doubled + "'"},
			{postgres, "E'" + escaped + "'"},
			{postgres, "$x$" + strings.ReplaceAll(data, "$x", "$y") + "$x$"},
			{postgres, "/*" + strings.ReplaceAll(data, "*", "+") + "*/ 1"},
			{postgres, "--" + strings.NewReplacer("\n", " ", "\r", " ").Replace(data) + "\n 1"},
			{"MySQL", "'" + escaped + "'"},
			{"MySQL", `"` + escaped + `"`},
			{"SQLite", "'" + doubled + "'"},
		} {
			got := SQL(c[0], "select a = "+c[1]+", b = "+c[1]+" from t")
			if got != "select a = ?, b = ? from t" && got != "select a = …" {
				t.Errorf("%s: %q gives %q", c[0], c[1], got)
			}
			if got := SQL(c[0], text); len(got) > maxSQL {
				t.Errorf("%q gives %d bytes", text, len(got))
			}
		}
	})
}

type serverError struct{ state string }

func (e *serverError) Error() string    { return "Key (email)=(secret) already exists" }
func (e *serverError) SQLState() string { return e.state }

type numberedError struct{ Number uint16 }

func (numberedError) Error() string { return "Duplicate entry 'secret'" }

func TestError(t *testing.T) {
	for want, err := range map[string]error{
		"a value is not unique (SQLSTATE 23505)":          fmt.Errorf("secret: %w", &serverError{"23505"}),
		"invalid data (SQLSTATE 22P02)":                   &serverError{"22P02"},
		"database error (SQLSTATE P0001)":                 &serverError{"P0001"},
		"*redact.serverError, whose text is not recorded": &serverError{"secret"},
		"*redact.serverError":                             (*serverError)(nil),
		"context deadline exceeded":                       fmt.Errorf("secret: %w", context.DeadlineExceeded),
		syscall.ECONNREFUSED.Error():                      &net.OpError{Op: "secret", Err: syscall.ECONNREFUSED},
		"*errors.errorString, whose text is not recorded": fmt.Errorf("a: %w", errors.New("secret")),
		"redact.numberedError with number 1062":           numberedError{1062},
		"<nil>":                                           nil,
	} {
		if got := fmt.Sprint(Error(err)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestShorten(t *testing.T) {
	long := "a" + strings.Repeat("é", 1000)
	for want, value := range map[string]any{"7": 7, "text": []byte("text"), "<nil>": nil, long[:255] + "…": long} {
		if got := Shorten(value); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
