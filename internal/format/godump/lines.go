package godump

import (
	"strconv"
	"strings"
	"unicode"
)

// This file gets a program's lines back out of a log's entry.

// has is much quicker than a search for several bytes, and so comes before one.
func has(text string, c byte) bool { return strings.IndexByte(text, c) >= 0 }

var unescaper = strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\r`, "", `\t`, "\t", `\"`, `"`, `\/`, "/", "#012", "\n")

// colourless takes out the codes that colour text or move the cursor. Some logs write their first character out, as syslog does.
func colourless(line string) string {
	if !has(line, '[') {
		return line
	}
	for _, start := range [...]string{"\x1b[", "#033[", "␛["} {
		before, after, found := strings.Cut(line, start)
		if !found {
			continue
		}
		plain := make([]byte, 0, len(line))
		for ; found; before, after, found = strings.Cut(after, start) {
			after = strings.TrimLeftFunc(after, func(r rune) bool { return '0' <= r && r <= '?' })
			plain, after = append(plain, before...), after[min(len(after), 1):]
		}
		line = string(append(plain, before...))
	}
	return line
}

// unwrap visits the lines of some text, each after a prefix. It may be a line of JSON or logfmt, or a quoted value, that holds others.
func unwrap(text, prefix string, depth int, visit func(string) error) error {
	const noBreak = "\u00a0"
	const maxDepth = 3 // as for go test -json in a container's log in a log server
	text = strings.ReplaceAll(strings.TrimRight(text, "\r\n"), "\r", "\n")
	for text != "" {
		var line string
		line, text, _ = strings.Cut(text, "\n")
		if line = colourless(line); has(line, noBreak[1]) {
			line = strings.ReplaceAll(line, noBreak, " ")
		}
		line = strings.TrimRightFunc(line, unicode.IsSpace)
		var err error
		switch inner, source, isEntry := fromEntry(line); {
		case depth == maxDepth:
			err = visit(prefix + line)
		case isEntry:
			err = unwrap(inner, prefix+source, depth+1, visit)
		case hasEscapedStack(line):
			err = unwrap(unquote(line), prefix, depth+1, visit)
		case has(line, '#') && strings.Contains(line, "#011"):
			err = visit(prefix + strings.ReplaceAll(line, "#011", "\t"))
		default:
			err = visit(prefix + line)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func hasEscapedStack(text string) bool {
	return has(text, ']') && (strings.Contains(text, `]:\n`) || strings.Contains(text, `]:\r\n`) || strings.Contains(text, "]:#012")) ||
		has(text, '#') && strings.Contains(text, `\n#\t0x`)
}

// unquote returns the value in a line that holds a stack. If that has lost a quote, it makes what it can of the rest of the line.
func unquote(line string) string {
	for {
		before, _, _ := strings.Cut(line, `"`)
		quoted, err := strconv.QuotedPrefix(line[len(before):])
		if err != nil || hasEscapedStack(before) {
			return unescaper.Replace(line)
		}
		if line = line[len(before)+len(quoted):]; hasEscapedStack(quoted) {
			value, _ := strconv.Unquote(quoted) // QuotedPrefix has checked it
			return value
		}
	}
}

// shape is what a log puts before each line of one source, with anyNumber for each number that is no part of a name.
// So times and counters may differ from line to line, and web-1 is still not web-2.
type shape string

const (
	anyNumber = 0
	// maxPrefix is more than any log puts before a line.
	maxPrefix = 1 << 10
)

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// skipNumber takes a date or a time for one number.
func skipNumber(text string) string {
	for text != "" && ('+' <= text[0] && text[0] <= ':' || text[0] == 'T' || text[0] == 'Z') {
		text = text[1:]
	}
	return text
}

func shapeOf(prefix string) shape {
	var s []byte
	inName := false
	for prefix = strings.Join(strings.Fields(prefix[:min(len(prefix), maxPrefix)]), " "); prefix != ""; {
		c := prefix[0]
		if isDigit(c) && !inName {
			s, prefix = append(s, anyNumber), skipNumber(prefix)
			continue
		}
		inName = unicode.IsLetter(rune(c)) || inName && (isDigit(c) || c == '-' || c == '_' || c == '.')
		s, prefix = append(s, c), prefix[1:]
	}
	return shape(s)
}

// cut returns what follows the shape in a line, if the line begins so.
func (s shape) cut(line string) (rest string, ok bool) {
	if s == "" {
		return line, true
	}
	line = trimSpace(line)
	for i := range len(s) {
		switch {
		case line == "":
			return "", false
		case s[i] == anyNumber && isDigit(line[0]):
			line = skipNumber(line)
		case s[i] == ' ':
			line = trimSpace(line)
		case s[i] == line[0]:
			line = line[1:]
		default:
			return "", false
		}
	}
	if last := s[len(s)-1]; isDigit(last) && line != "" && isDigit(line[0]) {
		return "", false
	}
	return strings.TrimPrefix(line, " "), true
}

// trimSpace also takes the mark that begins a file within a file.
func trimSpace(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' })
}
