package godump

import (
	"encoding/json"
	"hash/maphash"
	"slices"
	"strconv"
	"strings"
)

// This file reads the entries of logs that have fields: JSON and logfmt.

var (
	// textKeys are those under which logs keep a line, likeliest first.
	textKeys = []string{"output", "log", "textPayload", "message", "msg", "line", "body", "content", "text", "raw", "short_message", "logMessage"}
	// sourceKeys are those that say whose it is.
	sourceKeys = []string{"package", "pod", "pod_name", "podName", "container", "container_name", "host", "logStream", "logStreamName"}
)

// indexOfKey matches in any case, and takes "kubernetes.pod_name" and "@message" by their ends.
func indexOfKey(keys []string, key string) int {
	if key = key[strings.LastIndexByte(key, '.')+1:]; key != "" && (key[0] == '@' || key[0] == '_') {
		key = key[1:]
	}
	return slices.IndexFunc(keys, func(known string) bool {
		return len(known) == len(key) && known[0] == key[0]|0x20 && strings.EqualFold(known, key)
	})
}

var sourceSeed = maphash.MakeSeed()

// withSource adds a name to those that a number stands for, in any order.
func withSource(source uint64, name string) uint64 { return source + maphash.String(sourceSeed, name) }

// sourceMark is a prefix that keeps the lines of a source apart from those of another.
func sourceMark(source uint64) string {
	if source == 0 {
		return ""
	}
	return "<id" + strconv.FormatUint(source, 16) + "> "
}

// fields gathers those of one line. Values still have their quotes.
type fields struct {
	text   string
	source uint64
	rank   int // of the text's key; less is better
}

func (e *fields) add(key, value string, depth int) {
	if i := indexOfKey(textKeys, key); i >= 0 {
		if rank := depth*len(textKeys) + i; e.text == "" || rank < e.rank {
			e.text, e.rank = value, rank
		}
	} else if indexOfKey(sourceKeys, key) >= 0 {
		e.source = withSource(e.source, value)
	}
}

// fromEntry returns the text of a line that ends in a log's entry, and a prefix for it that keeps its source apart from others.
func fromEntry(line string) (text, source string, ok bool) {
	const indented = "<key> " // such JSON has a line for each key, and this keeps the others out of a crash's text
	var e fields
	var before string
	switch member := strings.TrimSuffix(strings.TrimSpace(line), ","); {
	case member == "":
	case member[0] == '"' && quotedLength(member) == len(member): // of a list of lines
		if e.text = member; line[0] != '"' {
			before = indented
		}
	case member[0] == '"' && strings.Contains(member, `": "`):
		before = indented
		e.addJSON(member)
	case member[len(member)-1] == '}':
		if start := strings.IndexByte(line, '{'); start >= 0 {
			before = line[:start]
			e.addJSON(line[start:])
		}
	default:
		// A program that logs so still crashes in bare lines.
		if before = e.addLogfmt(line); e.text != "" {
			before += "<logfmt> "
		}
	}
	// A panic's value may have fields too. And a dump in a field of its own is worth more than the message beside it.
	if e.text == "" || len(before) > maxPrefix || strings.Contains(before, "panic: ") || hasEscapedStack(line) && !hasEscapedStack(e.text) {
		return "", "", false
	}
	return valueOf(e.text), before + sourceMark(e.source), true
}

// addJSON takes the members whose values are strings, at any depth. It checks nothing else, which makes it several times quicker than a decoder.
func (e *fields) addJSON(text string) {
	key, depth := "", 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			n := quotedLength(text[i:])
			if n == 0 {
				return
			}
			if key != "" {
				e.add(key, text[i:i+n], depth)
				key = ""
			} else if i+n < len(text) && text[i+n] == ':' {
				key = text[i+1 : i+n-1]
			}
			i += n - 1
		case '{':
			key, depth = "", depth+1
		case '}':
			key, depth = "", depth-1
		case ',', '[':
			key = ""
		}
	}
}

// addLogfmt takes the pairs such as key=value in a line, and returns what comes before them.
func (e *fields) addLogfmt(line string) (before string) {
	for rest := line; rest != ""; {
		equals := strings.IndexByte(rest, '=')
		start := strings.LastIndexByte(rest[:max(equals, 0)], ' ') + 1
		if equals < 0 || len(rest) < len(line) && strings.TrimSpace(rest[:start]) != "" {
			e.text = "" // they were words of a sentence
			return ""
		} else if len(rest) == len(line) {
			before = line[:start]
		}
		value := rest[equals+1:]
		if n := quotedLength(value); n > 0 {
			value = value[:n]
		} else {
			value, _, _ = strings.Cut(value, " ")
		}
		e.add(rest[start:equals], value, 0)
		rest = rest[equals+1+len(value):]
	}
	return before
}

// quotedLength returns the length of the quoted value with which a text begins, or 0.
func quotedLength(text string) int {
	if !strings.HasPrefix(text, `"`) {
		return 0
	}
	for end := 1; ; end++ {
		n := strings.IndexByte(text[end:], '"')
		if n < 0 {
			return 0
		}
		end += n
		escapes := 0
		for text[end-1-escapes] == '\\' {
			escapes++
		}
		if escapes%2 == 0 {
			return end + 1
		}
	}
}

// valueOf undoes quotes, as Go or JSON writes them.
func valueOf(value string) string {
	if value[0] != '"' {
		return value
	}
	// Most lines have no escape but a tab before them or an end after, and this is several times quicker.
	if text := strings.TrimSuffix(value[1:max(len(value)-1, 1)], `\n`); !has(strings.TrimPrefix(text, `\t`), '\\') {
		return strings.Replace(text, `\t`, "\t", 1)
	}
	if text, err := strconv.Unquote(value); err == nil {
		return text
	}
	var text string
	if json.Unmarshal([]byte(value), &text) != nil {
		return value
	}
	return text
}

// listedEntries returns the entries in the arrays of a line of JSON, as far as that is whole, if they hold a dump.
func listedEntries(line string) []string {
	if !hasArray(line) || !strings.Contains(line, "goroutine ") {
		return nil
	}
	entries := appendElements(nil, line, 0)
	if !slices.ContainsFunc(entries, func(e string) bool { return strings.Contains(e, "goroutine ") }) {
		return nil
	}
	return entries
}

func hasArray(text string) bool {
	return has(text, '[') && (text[0] == '[' || text[0] == '{' && (strings.Contains(text, `":[`) || strings.Contains(text, `": [`)))
}

func appendElements(entries []string, text string, depth int) []string {
	const maxDepth = 3
	for decoder := json.NewDecoder(strings.NewReader(text)); ; {
		token, err := decoder.Token()
		if err != nil {
			return entries
		}
		for token == json.Delim('[') && decoder.More() {
			var raw json.RawMessage
			if decoder.Decode(&raw) != nil {
				return entries
			}
			element := string(raw)
			if _, _, isEntry := fromEntry(element); isEntry || depth == maxDepth || !hasArray(element) || element[0] == '{' && !strings.Contains(element, "goroutine ") {
				entries = append(entries, element)
			} else {
				entries = appendElements(entries, element, depth+1)
			}
		}
	}
}
