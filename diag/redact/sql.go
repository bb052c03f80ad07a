package redact

import (
	"hash/maphash"
	"strings"
	"sync/atomic"
)

const (
	maxSQL   = 1024 // bytes of a result
	ellipsis = "…"
)

// SQL returns a statement with a ? for each string and number, without its comments,
// and on one line. A list of values after IN or ARRAY becomes one ?, and only the first
// of many rows of values stays, so that runs of one statement have one text. A result
// is cut at 1,024 bytes, or where a quote may or may not have ended, and then ends in "…".
//
// system is what the statement was sent to. In "PostgreSQL" and "SQL Server", text in
// double quotes is a name. Elsewhere it may be a string, and stays only where no
// string could stand.
func SQL(system, statement string) string {
	if len(statement) > maxRemembered {
		return rewrite(system, statement)
	}
	slot := &remembered[maphash.String(seed, statement)%uint64(len(remembered))]
	if r := slot.Load(); r != nil && r.statement == statement && r.system == system {
		return r.redacted
	}
	statement = strings.Clone(statement) // it may be a small part of a large script
	r := &result{system, statement, rewrite(system, statement)}
	slot.Store(r)
	return r.redacted
}

// Programs run the same statements again and again, so recent results are kept:
// 1.3 MB at the very most.
var (
	remembered [256]atomic.Pointer[result]
	seed       = maphash.MakeSeed()
)

const maxRemembered = 4096

type result struct{ system, statement, redacted string }

func rewrite(system, statement string) string {
	s := scanner{rest: statement, postgres: system == "PostgreSQL", sqlServer: system == "SQL Server"}
	out := make([]byte, 0, 256)
	var previous token
	for {
		t := s.next()
		switch {
		case t.kind == end:
			return string(out)
		case t.kind == unsure, previous.isWord("identified"): // IDENTIFIED BY takes a password with no quotes
			t = token{unsure, ellipsis, t.spaced}
		case t.kind == literal, t.kind == quoted && !isName(previous, s.rest):
			t.text = "?"
		case t.text == "(" && previous.isWord("in") && s.skipValues(")"):
			t.text = "(?)"
		case t.text == "[" && previous.isWord("array") && s.skipValues("]"):
			t.text = "[?]"
		case t.text == "," && previous.text == ")" && s.skipRow():
			continue
		}
		if t.spaced && len(out) > 0 {
			out = append(out, ' ')
		}
		out = append(out, t.text[:min(len(t.text), maxSQL)]...)
		if len(out) >= maxSQL {
			return strings.ToValidUTF8(string(out[:maxSQL-len(ellipsis)]), "") + ellipsis
		}
		if t.kind == unsure {
			return string(out)
		}
		previous = t
	}
}

// isName reports whether text in double quotes must be a name, given what is round it.
func isName(previous token, rest string) bool {
	if previous.text == "." || strings.HasPrefix(rest, ".") {
		return true
	}
	for _, keyword := range []string{"from", "join", "into", "update", "table", "as", "set"} {
		if previous.isWord(keyword) {
			return true
		}
	}
	return false
}

// skipValues moves past a list that holds only values, up to its closing bracket.
// It reports whether there was one, and otherwise stays where it is.
func (s *scanner) skipValues(closing string) bool {
	for ahead := *s; ; {
		switch t := ahead.next(); {
		case t.text == closing:
			*s = ahead
			return true
		case t.kind == literal, t.kind == quoted, t.kind == parameter, t.text == ",", t.text == "-":
		case t.isWord("null"), t.isWord("true"), t.isWord("false"), t.isWord("default"):
		default:
			return false
		}
	}
}

// skipRow is skipValues for a whole list in parentheses.
func (s *scanner) skipRow() bool {
	ahead := *s
	if ahead.next().text != "(" || !ahead.skipValues(")") {
		return false
	}
	*s = ahead
	return true
}
