package secret

import "strings"

const ellipsis = "…"

// SQL returns a statement without its literals and comments, in at most limit bytes.
// See redact.SQL, which remembers its results.
func SQL(system, statement string, limit int) string {
	w := sqlRewriter{sqlScanner: sqlScanner{rest: statement, dialect: dialectOf(system)}}
	return w.rewrite(limit)
}

// sqlRewriter copies a statement's tokens, and knows just enough of their order to tell
// a value from a name.
type sqlRewriter struct {
	sqlScanner
	// inSentence says that other text may follow the statement, after a colon and a space.
	inSentence bool

	verb              token // the statement's first
	object            token // the kind of thing that it creates or alters
	previous, earlier token
	// queries has a bit for each open bracket, the innermost lowest. It is set where FROM names
	// a table, which it does not in TRIM(x FROM y).
	queries uint64
	depth   int
}

// rewrite leaves in w.rest what follows the statement.
func (w *sqlRewriter) rewrite(limit int) string {
	out := make([]byte, 0, 256)
	for {
		if w.inSentence && w.depth == 0 && strings.HasPrefix(w.rest, ": ") {
			return string(out)
		}
		t := w.next()
		switch {
		case t.kind == endOfText:
			return string(out)
		case t.kind == unsure, w.bareDataFollows():
			t = token{unsure, ellipsis, t.spaced}
		case t.kind == literal, t.kind == quoted && !w.nameFollows(), t.kind == word && w.isBareValue(t):
			t.text = "?"
		case t.text == "(" && w.previous.isWord("in") && w.skipValues(")"):
			t.text = "(?)"
		case t.text == "[" && w.previous.isWord("array") && w.skipValues("]"):
			t.text = "[?]"
		case t.text == "," && w.previous.text == ")" && w.skipRow():
			continue
		}
		if t.spaced && len(out) > 0 {
			out = append(out, ' ')
		}
		out = append(out, t.text[:min(len(t.text), limit)]...)
		if len(out) >= limit {
			out, t.kind = []byte(strings.ToValidUTF8(string(out[:limit-len(ellipsis)]), "")+ellipsis), unsure
		}
		if t.kind == unsure {
			w.rest = ""
			return string(out)
		}
		w.passed(t)
	}
}

func (w *sqlRewriter) passed(t token) {
	switch {
	case w.verb.kind == endOfText:
		w.verb = t
	case t.text == ";":
		w.verb, w.object, w.queries = token{}, token{}, 0
	case w.object.kind == endOfText && w.verb.isWord("create", "alter") && !t.isWord("or", "replace", "persistent", "temporary"):
		w.object = t
	}
	switch {
	case t.text == "(", t.text == "{":
		w.queries, w.depth = w.queries<<1, w.depth+1
	case t.text == ")", t.text == "}":
		w.queries, w.depth = w.queries>>1, w.depth-1
	case t.isWord("select", "delete", "update"):
		w.queries |= 1
	}
	w.earlier, w.previous = w.previous, t
}

// bareDataFollows reports whether what comes next may be data with no quotes: a password
// after IDENTIFIED, or the rows after COPY … FROM STDIN; and INSERT … FORMAT CSV.
func (w *sqlRewriter) bareDataFollows() bool {
	return w.previous.isWord("identified") || w.previous.text == ";" && w.earlier.isWord("stdin", "csv") ||
		w.verb.isWord("insert") && w.depth == 0 && w.earlier.isWord("format") && w.previous.kind == word && !w.previous.isWord("values", "from", "select", "as")
}

// nameFollows reports whether the text in double quotes that was just read must be a name.
func (w *sqlRewriter) nameFollows() bool {
	switch {
	case w.previous.text == ".", strings.HasPrefix(w.rest, "."):
		return true
	case w.previous.isWord("from"):
		return w.queries&1 != 0 && !w.earlier.isWord("distinct")
	}
	return w.previous.isWord("join", "into", "update", "table", "as", "set") && !w.verb.isWord("vacuum")
}

// isBareValue reports whether a word is a value that needs no quotes, as in SET app.token = abc.
func (w *sqlRewriter) isBareValue(t token) bool {
	assigned := w.previous.text == "=" || w.previous.isWord("to") || w.previous.text == "(" && w.verb.isWord("pragma")
	switch {
	case w.verb.isWord("exec", "execute") && w.depth == 0 && w.previous.text == ",", // SQL Server takes a word for a string
		w.verb.isWord("attach") && w.previous.isWord("key"),
		w.object.isWord("user", "role") && w.previous.isWord("password") && !t.isWord("null", "expire"),
		w.object.isWord("secret") && w.depth > 0 && Name(w.previous.text): // DuckDB's
		return true
	case !assigned || !w.verb.isWord("set", "pragma", "alter", "create", "exec", "execute"):
		return false
	}
	return w.earlier.isWord("key", "rekey", "hexkey", "hexrekey", "textkey") || Name(w.earlier.text) || t.text[0] == '"' && w.verb.isWord("set")
}

// skipValues moves past a list that holds only values, up to its closing bracket.
// It reports whether there was one, and otherwise stays where it is.
func (s *sqlScanner) skipValues(closing string) bool {
	for ahead := *s; ; {
		switch t := ahead.next(); {
		case t.text == closing:
			*s = ahead
			return true
		case t.kind == literal, t.kind == quoted, t.kind == parameter, t.text == ",", t.text == "-":
		case t.isWord("null", "true", "false", "default"):
		default:
			return false
		}
	}
}

// skipRow is skipValues for a whole list in parentheses.
func (s *sqlScanner) skipRow() bool {
	ahead := *s
	if ahead.next().text != "(" || !ahead.skipValues(")") {
		return false
	}
	*s = ahead
	return true
}
