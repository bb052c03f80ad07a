package secret

import (
	"strconv"
	"strings"
)

// valueTails are what databases say after a value. They do not escape the value, so its own
// quotes cannot show where it ends.
var valueTails = []string{
	"' for key ", "' for column ", "' at line ", "' to data type ", `": syntax error`, `" is out of range`,
	") already exists", ") is not present in ", ") is still referenced ", " (SQLSTATE ",
}

// quotedValue masks a value that opens at i in a database's error, and keeps a quoted name.
func (s *textScanner) quotedValue(i int) int {
	if !s.fromDatabase {
		return 0
	}
	text, c := s.text, s.text[i]
	before := strings.TrimRight(text[max(0, i-16):i], ` \`)
	lead := before[strings.LastIndexAny(before, " \n")+1:]
	switch {
	case !quotes[c] && !strings.HasSuffix(lead, "=") && !isOneOf(lead, "contains", "is", "args:"),
		c == '\'' && isApostrophe(text, i):
		return 0
	case quotes[c] && isOneOf(lead, "column", "relation", "constraint", "table", "key", "index", "user", "database",
		"schema", "role", "type", "function", "field", "object", "name", "driver", "command", "in", "for"):
		if name, _, ok := strings.Cut(text[i+1:min(len(text), i+130)], text[i:i+1]); ok && !strings.Contains(name, "://") && Label(name) == name {
			return i + len(name) + 2
		}
	}
	rest := s.message(i + 1)
	n, closing := len(rest), string("\"')}]"[strings.IndexByte("\"'({[", c)])
	for _, tail := range valueTails {
		if found := strings.LastIndex(rest, tail); found >= 0 {
			if n = found; tail[0] != ' ' {
				closing = tail[:1]
				n++
			}
			break
		}
	}
	return s.replace(i+1, i+1+n, Mask+closing)
}

// isApostrophe reports whether the quote at i is inside a word, as in "can't".
func isApostrophe(text string, i int) bool {
	return letters[at(text, i-1)] && isOneOf(text[i+1:letters.skip(text, i+1)], "t", "s", "d", "re", "ve", "ll")
}

// maxEchoed bounds what stays of a statement in a text, and how far ahead its keywords are looked for.
const maxEchoed = 2048

// statement takes the literals out of a statement that starts with the word at start.
func (s *textScanner) statement(start, end int) int {
	if s.keepsValues || !startsStatement(s.text[start:end], s.text[end:min(len(s.text), end+maxEchoed)]) {
		return 0
	}
	s.fromDatabase = true
	text, wasQuoted := s.message(start), false
	end = start + len(text)
	if at(s.text, start-1) == '"' { // by %q, which escaped the statement's own quotes and backslashes
		if quoted, err := strconv.QuotedPrefix(s.text[start-1 : end]); err == nil && !alphanumerics[at(s.text, start+len(quoted)-1)] {
			text, _ = strconv.Unquote(quoted)
			end, wasQuoted = start+len(quoted)-1, true
		}
	}
	w := sqlRewriter{sqlScanner: sqlScanner{rest: text}, inSentence: !wasQuoted}
	credentials := textScanner{edit: edit{text: w.rewrite(maxEchoed)}, keepsValues: true}
	clean := credentials.run()
	if end -= len(w.rest); wasQuoted {
		clean = strconv.Quote(clean)[1:]
	}
	if clean == s.text[start:end] {
		return end
	}
	return s.replace(start, end, clean)
}

// startsStatement tells "select id from t where" from "cannot select a node from the pool".
// A verb in capitals needs less to go on.
func startsStatement(verb, ahead string) bool {
	if !spaces[at(ahead, 0)] || at(ahead, 1) == '/' && at(ahead, 2) != '*' { // DELETE /orders
		return false
	}
	partner, ok := partnerOf(verb)
	if !ok || partner == "" && !isUpper(verb[1]) {
		return verb == "call" && strings.HasPrefix(ahead[wordBytes.skip(ahead, 1):], "('")
	}
	capitals, partnered, quoting := isUpper(verb[1]), false, false
	for i := 0; i < len(ahead); i++ {
		switch c := ahead[i]; {
		case c == ':' && at(ahead, i+1) == ' ' && !quoting: // the next link in a chain of errors
			return false
		case c == '\'' && !isApostrophe(ahead, i), c == '$' && at(ahead, nameEnd(ahead, i+1)) == '$':
			if capitals || partnered || isOneOf(verb, "select") {
				return true
			}
		case c == '=' && partnered && partner == "set":
			return true
		case c == '"', c == '*', c == '#':
			quoting = true // a string or a comment may have begun
		case wordBytes[c]:
			word := ahead[i:wordBytes.skip(ahead, i)]
			partnered = partnered || isOneOf(word, partner)
			if partnered && (capitals || quoting && isOneOf(verb, "select") || isOneOf(word, "where", "values")) || isOneOf(word, "identified") {
				return true
			}
			i += len(word) - 1
		}
	}
	return false
}

// partnerOf returns the keyword that goes with a statement's verb.
func partnerOf(verb string) (keyword string, isVerb bool) {
	switch string(lowered(new([12]byte), verb)) {
	case "select", "delete":
		return "from", true
	case "insert", "upsert", "replace", "merge":
		return "into", true
	case "update":
		return "set", true
	case "create", "alter":
		return "role", true
	case "with", "set", "call", "exec", "execute", "grant", "copy", "pragma", "prepare", "attach":
		return "", true
	}
	return "", false
}
