package secret

import "strings"

// Text returns free text, such as an error, a log message or a crash's output, without the
// credentials in it, the literals of a statement, and the values that a database quotes back.
// A URL loses its user, password, query and fragment; any other secret becomes [Mask].
// Goroutine stacks, addresses and the paths of source files stay whole.
func Text(text string) string {
	if len(text) < minKey && wordBytes.all(text) {
		return text
	}
	s := textScanner{edit: edit{text: text}}
	return s.run()
}

// textScanner reads free text once, word by word. Each of its rules is given a place in the
// text, and returns the place to go on from, or 0 if it does not apply there.
type textScanner struct {
	edit
	keepsValues bool // only credentials are masked

	urlEnd       int    // of the last URL or path met
	hasScheme    bool   // it is a URL
	part         string // the last part of that path
	messageEnd   int    // kept so that the text is searched once
	nextAt       int    // the next @, likewise
	fromDatabase bool   // what is quoted from here on may be a statement's value
	passwordFlag string // of the last program named
	inBraces     bool   // a struct or a map has been printed
}

func (s *textScanner) run() string {
	for i := 0; i < len(s.text); {
		next := 0
		switch c := s.text[i]; {
		case wordBytes[c]:
			next = s.word(i, wordBytes.skip(s.text, i))
		case c == ' ':
		case c == '/':
			next = s.slash(i)
		case c == '?', c == '#':
			next = s.query(i)
		case c == '%' && hasPrefixFold(s.text[i:], "%3A%2F%2F"): // a URL inside a form
			next = s.replace(i, pathEnds.find(s.text, i), "://"+Mask)
		case c == ':':
			if next = s.url(i); next == 0 && !wordBytes[at(s.text, i-1)] && !quotes[at(s.text, i+1)] {
				next = s.login(i, i)
			}
		case c == '{', c == '[':
			s.inBraces = true
			next = s.quotedValue(i)
		case c == '\'', c == '"', c == '(':
			next = s.quotedValue(i)
		case c == '\n':
			next = s.stackFrame(i + 1)
		}
		i = max(next, i+1)
	}
	return s.result()
}

func (s *textScanner) word(start, end int) int {
	word := s.text[start:end]
	if isKey(word) {
		return s.replace(start, keyEnd(s.text, end), Mask)
	}
	next := 0
	if !digits.all(word) {
		next = s.wordRules(start, end)
	} else if !s.keepsValues && isSnowflakeCode(s.text[start:]) {
		s.fromDatabase = true
	}
	if c := at(s.text, end); next == 0 && (c == ':' || c == '/' && start >= s.urlEnd) {
		next = s.login(start, end)
	}
	return max(end, next)
}

func (s *textScanner) wordRules(start, end int) (next int) {
	if next = s.phrase(start); next == 0 {
		next = s.statement(start, end)
	}
	if next == 0 {
		next = s.command(start, end)
	}
	if next == 0 {
		next = s.escaped(start, end)
	}
	if next == 0 {
		next = s.named(start, end)
	}
	return next
}

var keyBytes = setOf(letterBytes + digitBytes + "_-.+/=")

// keyEnd returns the end of a key that may go on in more parts, as base64 and web tokens do.
func keyEnd(text string, i int) int {
	return i + len(strings.TrimRight(text[i:keyBytes.skip(text, i)], "."))
}

// stackFrame skips the line at i if it names a function in a goroutine's stack.
func (s *textScanner) stackFrame(i int) int {
	line, rest, _ := strings.Cut(s.text[i:], "\n")
	name, _, _ := strings.Cut(line, "(")
	isCall := strings.HasSuffix(line, ")") && !strings.ContainsAny(name, " :=")
	if strings.HasPrefix(rest, "\t") && (isCall || strings.HasPrefix(line, "created by ")) {
		return i + len(line)
	}
	return 0
}
