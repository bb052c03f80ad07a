package secret

// dialect says where a system's strings and comments end. Its zero value is for a system that
// is not known: whatever two systems would read differently is then dropped.
type dialect struct {
	// quotedNames: text in double quotes is never a string.
	quotedNames bool
	// backslash escapes a quote in a string. In PostgreSQL and MySQL that is a setting.
	backslash     usage
	hashComments  usage // # starts a comment
	slashComments usage // and so does //
	tightComments usage // and so does -- with no space after it
	bracketNames  usage // as in [Order Lines]
	tripleQuotes  usage // as in '''it's'''
	nestsComments bool
	// postgres has E'\'' and no `names`, and ends a comment at a carriage return.
	postgres bool
	// dollarStrings are such as $tag$it's$tag$, and money is such as $12.
	dollarStrings, money bool
}

type usage uint8

const (
	maybe usage = iota
	never
	always
)

func dialectOf(system string) dialect {
	d := dialect{hashComments: never, slashComments: never, tightComments: always, bracketNames: never, tripleQuotes: never}
	switch system {
	case "PostgreSQL", "CockroachDB", "DuckDB":
		d.quotedNames, d.nestsComments, d.postgres, d.dollarStrings = true, true, true, true
	case "MySQL", "MariaDB":
		d.hashComments, d.tightComments, d.bracketNames = always, never, maybe // MariaDB has them in a mode
	case "SQLite":
		d.backslash, d.bracketNames = never, always
	case "SQL Server":
		d.quotedNames, d.backslash, d.bracketNames, d.nestsComments, d.money = true, never, always, true, true
	case "Oracle":
		d.quotedNames, d.backslash = true, never
	case "ClickHouse":
		d.quotedNames, d.backslash, d.hashComments, d.slashComments, d.dollarStrings = true, always, maybe, always, true
	case "Snowflake":
		d.quotedNames, d.backslash, d.slashComments, d.dollarStrings = true, always, always, true
	case "Cassandra":
		d.quotedNames, d.backslash, d.slashComments, d.dollarStrings = true, never, always, true
	default: // Spanner too, which speaks two dialects
		return dialect{}
	}
	return d
}
