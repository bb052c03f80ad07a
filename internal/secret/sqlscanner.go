package secret

import "strings"

// sqlScanner splits a statement into tokens. It knows only enough SQL to find where
// literals and comments end.
type sqlScanner struct {
	rest string
	dialect
	afterEscape bool // the last token was the keyword ESCAPE
}

type token struct {
	kind   tokenKind
	text   string
	spaced bool // white space or a comment came before it
}

type tokenKind uint8

const (
	endOfText tokenKind = iota
	word                // a keyword or a name
	symbol              // one byte of an operator or punctuation
	parameter           // $1, ?, ?1 or @p1
	literal             // a string or a number
	quoted              // in double quotes: a name or a string
	unsure              // the rest of the statement, since it is not clear where this token ends
)

func (t token) isWord(keywords ...string) bool { return t.kind == word && isOneOf(t.text, keywords...) }

func (s *sqlScanner) next() token {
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
		s.rest, s.afterEscape = s.rest[n:], t.isWord("escape")
		return t
	}
}

// Each function below is given text that starts with a token, and returns that
// token's length, or -1 if its end is missing or depends on the server's settings.

// blankLength measures white space or a comment. It returns 0 for anything else.
func (s *sqlScanner) blankLength() int {
	switch text := s.rest; {
	case text[0] <= ' ':
		return 1
	case strings.HasPrefix(text, "/*"):
		return commentLength(text, s.nestsComments)
	case strings.HasPrefix(text, "--"):
		n := s.lineLength()
		switch isTight := at(text, 2) > ' '; {
		case isTight && s.tightComments == never:
			return 0
		case isTight && s.tightComments == maybe && n > 0 && mayOpen(text[:n]):
			return -1
		}
		return n
	case strings.HasPrefix(text, "//"):
		return s.lineComment(s.slashComments)
	case text[0] == '#' && (s.hashComments != maybe || !isPathOperator(text)):
		return s.lineComment(s.hashComments)
	}
	return 0
}

func (s *sqlScanner) lineComment(isOne usage) int {
	switch isOne {
	case always:
		return s.lineLength()
	case never:
		return 0
	default:
		return -1
	}
}

func (s *sqlScanner) lineLength() int {
	n := lineEnds.find(s.rest, 0)
	if !s.postgres && at(s.rest, n) == '\r' && n+1 < len(s.rest) && s.rest[n+1] != '\n' {
		return -1 // some servers end the line here
	}
	return n
}

// mayOpen reports whether text may leave a string or a comment open. One that does so in one
// reading of a statement and not in another turns all the strings after it inside out.
func mayOpen(text string) bool {
	return strings.ContainsAny(text, "'\"`$") || strings.Contains(text, "/*")
}

// isPathOperator reports whether text starts with PostgreSQL's #>, #>> or #- and its operand,
// which nobody writes as a comment.
func isPathOperator(text string) bool {
	operator := len(text) - len(strings.TrimLeft(text, "#>-"))
	operand := strings.TrimLeft(text[operator:], " \t\n")
	return isOneOf(text[:operator], "#>", "#>>", "#-") && (strings.HasPrefix(operand, "'{") || hasPrefixFold(operand, "array[") ||
		at(operand, 0) == '?' || at(operand, 0) == '$' && digits[at(operand, 1)])
}

func commentLength(text string, nests bool) int {
	// MySQL and MariaDB run what is in these, so a string there may hide the end.
	if !nests && (strings.HasPrefix(text, "/*!") || strings.HasPrefix(text, "/*M!")) {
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

func (s *sqlScanner) measure() (tokenKind, int) {
	text := s.rest
	switch c := text[0]; {
	case c == '\'' && s.afterEscape && strings.HasPrefix(text, `'\'`) && at(text, 3) != '\'':
		return literal, 3 // an escape is one character, whatever the settings
	case c == '\'':
		return literal, s.stringLength(text)
	case c == '"' && !s.quotedNames:
		return quoted, s.stringLength(text)
	case c == '"', c == '`' && !s.postgres:
		if s.backslash == never {
			return word, quoteLength(text, never)
		}
		return word, quoteLength(text, maybe)
	case c == '[' && s.bracketNames != never:
		return s.bracketed()
	case isUUID(text): // Cassandra's have no quotes
		return literal, len(uuidShape)
	case digits[c], c == '.' && digits[at(text, 1)]:
		return literal, numberLength(text)
	case c == '?':
		return parameter, digits.skip(text, 1)
	case strings.HasPrefix(text, "@p") && digits[at(text, 2)]:
		return parameter, nameEnd(text, 1)
	case c == '$':
		return s.dollar()
	case strings.HasPrefix(text, "‘"): // ClickHouse takes it for a quote
		return literal, -1
	case isNameByte(c):
		return s.wordOrString()
	}
	return symbol, 1
}

// wordOrString measures a word, or a string that has a prefix such as E or X.
func (s *sqlScanner) wordOrString() (tokenKind, int) {
	n := nameEnd(s.rest, 0)
	for at(s.rest, n) == '$' {
		n = nameEnd(s.rest, n+1)
	}
	length := -1
	switch prefix := s.rest[:n]; {
	case at(s.rest, n) != '\'':
		return word, n
	case isOneOf(prefix, "q", "nq"): // Oracle's, with quotes of the writer's choice
	case isOneOf(prefix, "e") && s.postgres:
		length = quoteLength(s.rest[n:], always)
	case isOneOf(prefix, "e", "b", "n", "x"):
		length = s.stringLength(s.rest[n:])
	default:
		return word, n
	}
	if length < 0 {
		return literal, -1
	}
	return literal, n + length
}

func (s *sqlScanner) stringLength(text string) int {
	if s.tripleQuotes != never && at(text, 1) == text[0] && at(text, 2) == text[0] {
		return -1
	}
	return quoteLength(text, s.backslash)
}

// quoteLength measures text in quotes, where two quotes stand for one.
func quoteLength(text string, backslash usage) int {
	quote := text[0]
	for i := 1; i < len(text); i++ {
		switch c, next := text[i], at(text, i+1); {
		case c == '\\' && next == quote && backslash == maybe:
			return -1
		case c == '\\' && backslash != never, c == quote && next == quote:
			i++
		case c == quote:
			return i + 1
		}
	}
	return -1
}

// bracketed measures a name such as [Order Lines], or else the bracket that starts an array.
func (s *sqlScanner) bracketed() (tokenKind, int) {
	inside, after, closed := strings.Cut(s.rest[1:], "]")
	switch {
	case !closed, s.bracketNames == always && (mayOpen(inside) || at(after, 0) == ']'):
		return symbol, -1
	case s.bracketNames == always:
		return word, len(inside) + 2
	}
	for more := inside; ; { // in SQL Server, ]] stands for one
		if strings.Count(more, "'")%2 != 0 || strings.Count(more, `"`)%2 != 0 || strings.Contains(more, "--") || strings.Contains(more, "/*") {
			return symbol, -1
		}
		if at(after, 0) != ']' {
			return symbol, 1
		}
		if more, after, closed = strings.Cut(after[1:], "]"); !closed {
			return symbol, 1
		}
	}
}

// dollar measures a parameter such as $1, or a string such as $tag$text$tag$.
func (s *sqlScanner) dollar() (tokenKind, int) {
	text := s.rest
	if digits[at(text, 1)] && s.money {
		return literal, numberLength(text)
	} else if digits[at(text, 1)] {
		return parameter, digits.skip(text, 1)
	}
	n := nameEnd(text, 1)
	if at(text, n) != '$' {
		return parameter, n
	}
	tag := text[:n+1]
	inside, _, closed := strings.Cut(text[len(tag):], tag)
	if !closed || !s.dollarStrings && mayOpen(inside) {
		return literal, -1
	}
	return literal, len(inside) + 2*len(tag)
}

// numberLength measures a number in any base, with its fraction and exponent.
func numberLength(text string) int {
	for i := 1; i < len(text); i++ {
		c := text[i]
		exponentSign := (c == '+' || c == '-') && text[i-1]|0x20 == 'e' && digits[at(text, i+1)]
		if !isNameByte(c) && c != '.' && !exponentSign {
			return i
		}
	}
	return len(text)
}

const uuidShape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"

func isUUID(text string) bool {
	for i := range len(uuidShape) {
		if c := at(text, i); uuidShape[i] == '-' && c != '-' || uuidShape[i] == 'x' && !hexDigits[c] {
			return false
		}
	}
	return true
}

// nameEnd returns the end of the name that goes on at i.
func nameEnd(text string, i int) int {
	for isNameByte(at(text, i)) {
		i++
	}
	return i
}

func isNameByte(c byte) bool { return alphanumerics[c] || c == '_' || c >= 0x80 }
