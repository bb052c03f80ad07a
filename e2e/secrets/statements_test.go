//go:build linux

package secrets

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/diag/redact"
)

// database says how people write values and comments for one system.
type database struct {
	system   string
	start    func(*testing.T) client
	literals []func(value string) string
	comments []string // each has %s for a secret
	// Each @ in these stands for a literal. A query prints the first, which shows that the server read it as we wrote it.
	queries, failing []string
}

func quoting(opening, closing string, escapes ...string) func(string) string {
	return func(value string) string { return opening + strings.NewReplacer(escapes...).Replace(value) + closing }
}

var (
	doubling = quoting("'", "'", "'", "''")

	commonQueries = []string{
		"select @ from parts where code <> @",
		"select coalesce(@, @) from parts where code not in (@, @, @)",
		"select case when code = @ then code else @ end from parts",
		"select v from parts, (select @ as v union select @) as u where weight < " + markedNumber,
	}
	commonFailing = []string{
		"insert into people values (@, 1), (@, 1)",
		"select code from parts where @ @ @ = = @",
	}
)

var databases = []database{
	{
		"PostgreSQL", startPostgreSQL,
		[]func(string) string{
			doubling, quoting("E'", "'", `\`, `\\`, "'", `\'`), quoting("$v$", "$v$"), quoting("U&'", "'", `\`, `\\`, "'", "''"),
		},
		[]string{"-- it's %s\n", "/* \" /* %s */ ' */"},
		[]string{
			`select @, '{"a":1}'::jsonb #>> '{a}', weight # 2 from parts where code <> all(array[@, @])`,
			`select @ as "it's" from parts where code not like @ escape '\'`,
			"select trim(both '!' from @) from parts where code is distinct from @",
		},
		[]string{"select @::int", "select @::uuid", "select @::date", "select @::json", "select @::int[]", "insert into people values (@, null)"},
	},
	{
		"MariaDB", startMariaDB,
		[]func(string) string{
			quoting("'", "'", `\`, `\\`, "'", "''"), quoting("'", "'", `\`, `\\`, "'", `\'`), quoting(`"`, `"`, `\`, `\\`, `"`, `""`),
			quoting(`"`, `"`, `\`, `\\`, `"`, `\"`), quoting("_utf8mb4'", "'", `\`, `\\`, "'", "''"),
		},
		[]string{"-- it's %s\n", "# \"%s\n", "/* %s ' */"},
		[]string{"select @ as `it's` from parts where weight = 1--@", `select trim(leading "!" from @), extract(year from @) from parts`},
		[]string{"insert into people values ('a', @)", "update parts set weight = 1 where code = @ + 1"},
	},
	{
		"SQLite", startSQLite,
		[]func(string) string{doubling, quoting(`"`, `"`, `"`, `""`)},
		[]string{"-- it's %s\n", "/* %s \" */"},
		[]string{`select @ as [a -- b] from parts where code not like @ escape '\'`, "select @ as `it's` from parts where code is not @"},
		[]string{"select json_extract('{}', @)"},
	},
}

const schema = `create table parts (code varchar(99), weight int); insert into parts values ('a', 1);
	create table people (mail varchar(99) unique, age int not null unique);`

// awkwardValue returns a marked value with the characters that end literals and comments.
func awkwardValue(r *rand.Rand) string {
	pieces := []string{"'", `"`, `\`, "`", "--", "/*", "*/", "#", "$$", "[", "]", " ", "\n", ")", ",", ": ", "é", "a"}
	value := marker
	for range r.IntN(4) {
		value += pieces[r.IntN(len(pieces))]
	}
	return value + marker + []string{"", "", "", `\`, "'"}[r.IntN(5)]
}

// fill puts literals of value in a template, each in any of the system's forms, and some with a comment.
func (db *database) fill(r *rand.Rand, template, value string) string {
	parts := strings.Split(template, "@")
	for i := range parts[1:] {
		if r.IntN(5) == 0 && !strings.HasSuffix(parts[i], "--") {
			parts[i] += " " + fmt.Sprintf(db.comments[r.IntN(len(db.comments))], marker)
		}
		parts[i] += db.literals[r.IntN(len(db.literals))](value)
	}
	return strings.Join(parts, "")
}

// statementsAndErrors returns statements that the server has run, and what it has said of some that it refused.
func (db *database) statementsAndErrors(t *testing.T, r *rand.Rand) (statements, errors []string) {
	run := db.start(t)
	script, values := schema, []string{}
	for range 40 {
		for _, template := range append(db.queries, commonQueries...) {
			values = append(values, awkwardValue(r))
			statements = append(statements, db.fill(r, template, values[len(values)-1])+" order by weight")
			script += statements[len(statements)-1] + ";\n"
		}
	}
	out, err := run(script)
	if err != nil {
		t.Fatalf("%v: %s", err, out[max(0, len(out)-500):])
	}
	for i, value := range values {
		if !strings.Contains(out, value) {
			t.Fatalf("%s did not print %q", statements[i], value)
		}
	}

	for range 3 {
		for _, template := range append(db.failing, commonFailing...) {
			if out, err := run(db.fill(r, template, awkwardValue(r)) + ";"); err != nil && hasMarker(out) {
				errors = append(errors, out)
			}
		}
	}
	if len(errors) < 3 {
		t.Fatalf("only %d errors quote a value", len(errors))
	}
	return statements, errors
}

// checkStatements fails if a statement keeps a value, or loses its tail where nothing is in doubt.
func (db *database) checkStatements(t *testing.T, statements []string) {
	for _, statement := range statements {
		for _, system := range []string{db.system, ""} {
			if got := redact.SQL(system, statement); hasMarker(got) {
				t.Errorf("for %q, %s\nbecomes %s", system, statement, got)
			}
		}
		inDoubt := db.system != "SQLite" && (strings.Contains(statement, `\'`) || strings.Contains(statement, `\"`))
		if got := redact.SQL(db.system, statement); !inDoubt && !strings.HasSuffix(got, " order by weight") {
			t.Errorf("%s\nis cut short: %s", statement, got)
		}
	}
}
