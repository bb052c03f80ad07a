package redact

import "strings"

// scanner splits a statement into tokens. It knows only enough SQL to find where
// literals and comments end.
type scanner struct {
	rest                string
	postgres, sqlServer bool
}

type token struct {
	kind   tokenKind
	text   string
	spaced bool // white space or a comment came before it
}

type tokenKind uint8

const (
	end       tokenKind = iota
	word                // a keyword or a name
	symbol              // one byte of an operator or punctuation
	parameter           // $1, ?, ?1 or @p1
	literal             // a string or a number
	quoted              // in double quotes: a name or a string
	unsure              // the rest of the statement, since it is not clear where this token ends
)

func (t token) isWord(keyword string) bool {
	return t.kind == word && strings.EqualFold(t.text, keyword)
}

func (s *scanner) next() token {
	for spaced := false; ; spaced = true {
		if s.rest == "" {
			return token{}
		}
		n := s.blankLength()
		if n > 0 {
			s.rest = s.rest[n:]
			continue
		}
		kind := unsure
		if n == 0 {
			kind, n = s.measure()
		}
		if n < 0 {
			kind, n = unsure, len(s.rest)
		}
		t := token{kind, s.rest[:n], spaced}
		s.rest = s.rest[n:]
		return t
	}
}

// Each function below is given text that starts with a token, and returns that
// token's length, or -1 if its end is missing or depends on the server's settings.

// blankLength measures white space or a comment. It returns 0 for anything else.
func (s *scanner) blankLength() int {
	switch text := s.rest; {
	case text[0] <= ' ':
		return 1
	case strings.HasPrefix(text, "--"), text[0] == '#' && !s.postgres && !s.sqlServer:
		ends := "\n"
		if s.postgres {
			ends = "\r\n"
		}
		if n := strings.IndexAny(text, ends); n >= 0 {
			return n
		}
		return len(text)
	case strings.HasPrefix(text, "/*"):
		return commentLength(text, s.postgres || s.sqlServer)
	}
	return 0
}

func commentLength(text string, nests bool) int {
	// MySQL runs what is in /*! */, so a string there may hide the end.
	if strings.HasPrefix(text, "/*!") && !nests {
		return -1
	}
	for i, depth := 2, 1; i+1 < len(text); i++ {
		switch text[i : i+2] {
		case "/*":
			if !nests {
				return -1
			}
			depth, i = depth+1, i+1
		case "*/":
			if depth, i = depth-1, i+1; depth == 0 {
				return i + 1
			}
		}
	}
	return -1
}

func (s *scanner) measure() (tokenKind, int) {
	text := s.rest
	switch c := text[0]; {
	case c == '\'':
		return literal, quoteLength(text, false)
	case c == '"' && !s.postgres && !s.sqlServer:
		return quoted, quoteLength(text, false)
	case c == '"', c == '`' && !s.postgres:
		return word, quoteLength(text, false)
	case c == '[' && !s.postgres:
		return bracketed(text)
	case isDigit(c), c == '.' && len(text) > 1 && isDigit(text[1]):
		return literal, numberLength(text)
	case c == '?':
		return parameter, 1 + span(text[1:], isDigit)
	case strings.HasPrefix(text, "@p") && span(text[2:], isDigit) > 0:
		return parameter, 1 + span(text[1:], isWordByte)
	case c == '$':
		return dollar(text)
	case isWordByte(c):
		return s.wordOrString()
	}
	return symbol, 1
}

// wordOrString measures a word, or a string that has a prefix such as E or X.
func (s *scanner) wordOrString() (tokenKind, int) {
	n := span(s.rest, func(c byte) bool { return isWordByte(c) || c == '$' })
	if n > 2 || !strings.HasPrefix(s.rest[n:], "'") {
		return word, n
	}
	switch prefix := strings.ToLower(s.rest[:n]); prefix {
	case "q", "nq": // Oracle's, with quotes of the writer's choice
		return literal, -1
	case "e", "b", "n", "x":
		length := quoteLength(s.rest[n:], prefix == "e" && s.postgres)
		if length < 0 {
			return literal, -1
		}
		return literal, n + length
	}
	return word, n
}

// quoteLength measures text in quotes, where two quotes stand for one. Unless escapes
// is set, a backslash may or may not escape a quote: servers differ, and can be told to.
func quoteLength(text string, escapes bool) int {
	quote := text[0]
	for i := 1; i < len(text); i++ {
		before := func(c byte) bool { return i+1 < len(text) && text[i+1] == c }
		switch {
		case text[i] == '\\' && before(quote) && !escapes:
			return -1
		case text[i] == '\\', text[i] == quote && before(quote):
			i++
		case text[i] == quote:
			return i + 1
		}
	}
	return -1
}

// bracketed measures the bracket that starts an array, or a name as in [Order Lines].
// A quote in a name would be taken for the start of a string, and all after it inverted.
func bracketed(text string) (tokenKind, int) {
	if n := span(text[1:], func(c byte) bool { return isWordByte(c) || c == ' ' }); n > 0 && strings.HasPrefix(text[1+n:], "'") {
		return symbol, -1
	}
	return symbol, 1
}

// dollar measures a parameter such as $1, or a string such as $tag$text$tag$.
func dollar(text string) (tokenKind, int) {
	if digits := span(text[1:], isDigit); digits > 0 {
		return parameter, 1 + digits
	}
	n := 1 + span(text[1:], isWordByte)
	if !strings.HasPrefix(text[n:], "$") {
		return parameter, n
	}
	tag := text[:n+1]
	if length := strings.Index(text[len(tag):], tag); length >= 0 {
		return literal, length + 2*len(tag)
	}
	return literal, -1
}

// numberLength measures a number in any base, with its fraction and exponent.
func numberLength(text string) int {
	for i := 1; i < len(text); i++ {
		c := text[i]
		exponentSign := (c == '+' || c == '-') && text[i-1]|0x20 == 'e' && i+1 < len(text) && isDigit(text[i+1])
		if !isWordByte(c) && c != '.' && !exponentSign {
			return i
		}
	}
	return len(text)
}

// span returns how many bytes at the start of text are in a class.
func span(text string, in func(byte) bool) int {
	n := 0
	for n < len(text) && in(text[n]) {
		n++
	}
	return n
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isWordByte(c byte) bool {
	return 'a' <= c|0x20 && c|0x20 <= 'z' || isDigit(c) || c == '_' || c >= 0x80
}
