package godump

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// This file gets a program's lines back out of a log.

// maxLine is the most that is kept of a line. One line of JSON may hold a whole dump.
const maxLine = 16 << 20

// readLines visits each line of a text, with no colour codes and no JSON round it.
func readLines(r io.Reader, visit func(line string) error) error {
	text := bufio.NewReaderSize(transform.NewReader(r, textunicode.BOMOverride(transform.Nop)), 64<<10)
	var line []byte
	for total := 0; ; {
		part, err := text.ReadSlice('\n')
		if total += len(part); total > MaxSize {
			return ErrTooLarge
		}
		if line = append(line, part[:min(len(part), maxLine-len(line))]...); errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if failed := unwrap(string(line), "", 0, visit); failed != nil || err != nil {
			return failed
		}
		line = line[:0]
	}
}

var unescaper = strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\r`, "", `\t`, "\t", `\"`, `"`, `\/`, "/", "#012", "\n")

// colourless takes out the codes that colour text or move the cursor. Some logs write their first character out, as syslog does.
func colourless(line string) string {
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

// unwrap visits the lines of some text, each after a prefix. It may be a line of JSON, or a quoted value, that holds others.
func unwrap(text, prefix string, depth int, visit func(string) error) error {
	const maxDepth = 3 // as for go test -json in a container's log in a log server
	text = strings.ReplaceAll(strings.TrimRight(text, "\r\n"), "\r", "\n")
	for text != "" {
		var line string
		line, text, _ = strings.Cut(text, "\n")
		line = strings.TrimRightFunc(strings.ReplaceAll(colourless(line), "\u00a0", " "), unicode.IsSpace)
		var err error
		switch inner, source, isJSON := fromJSON(line); {
		case depth == maxDepth:
			err = visit(prefix + line)
		case isJSON:
			err = unwrap(inner, prefix+source, depth+1, visit)
		case hasEscapedStack(line):
			err = unwrap(unquote(line), prefix, depth+1, visit)
		case strings.Contains(line, "#011"):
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
	return strings.Contains(text, `]:\n`) || strings.Contains(text, `]:\r\n`) || strings.Contains(text, "]:#012") || strings.Contains(text, `\n#\t0x`)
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

// logEntry has the keys under which logs keep a line, and say whose it is. They match in any case.
type logEntry struct {
	Output, Log, Message, Msg, TextPayload, Line, Body, Content any

	Package, Pod, Container any
	Kubernetes              struct {
		Pod any `json:"pod_name"`
	}
}

// fromJSON returns the text of a line that ends in a log's entry, and a prefix for it that keeps its source apart from others.
func fromJSON(line string) (text, source string, ok bool) {
	// JSON that is indented, as from the tools of clouds, has a line for each key. The prefix keeps the other keys out of a crash's text.
	if member := strings.TrimSpace(line); strings.HasPrefix(member, `"`) && strings.Contains(member, `": "`) {
		line = "<key>{" + strings.TrimSuffix(member, ",") + "}"
	}
	if !strings.HasSuffix(line, "}") && !strings.HasSuffix(line, "},") {
		return "", "", false
	}
	// Docker's files can be huge, and this is several times quicker.
	if value, isDockers := strings.CutPrefix(line, `{"log":`); isDockers {
		value, rest, _ := strings.Cut(value, `,"stream":`)
		if text, err := strconv.Unquote(value); err == nil && strings.Count(rest, ",") == 1 {
			return text, "", true
		}
	}
	start := strings.IndexByte(line, '{')
	var e logEntry
	if start < 0 || json.Unmarshal([]byte(strings.TrimSuffix(line[start:], ",")), &e) != nil {
		return "", "", false
	}
	for _, value := range []any{e.Output, e.Log, e.TextPayload, e.Message, e.Msg, e.Line, e.Body, e.Content} {
		if text, ok = value.(string); ok {
			break
		}
	}
	// A dump in a field of its own is worth more than the message beside it.
	if !ok || strings.Contains(line, "goroutine ") && !strings.Contains(text, "goroutine ") {
		return "", "", false
	}
	source = strings.TrimSpace(line[:start])
	for _, value := range []any{e.Package, e.Pod, e.Kubernetes.Pod, e.Container} {
		if name, _ := value.(string); name != "" {
			source += fmt.Sprintf("<id%x>", name)
		}
	}
	if source != "" {
		source += " "
	}
	return text, source, true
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
	return strings.TrimLeftFunc(text, func(r rune) bool { return '+' <= r && r <= ':' || r == 'T' || r == 'Z' })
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
