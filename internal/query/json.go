package query

import (
	"bytes"
	"cmp"
	"encoding/json"
)

// testDocument tests the value at path in a field that holds JSON. It walks the
// text in place, since a trigger runs this on every log record.
func (c *Condition) testDocument(text []byte, path string) outcome {
	switch {
	case json.Valid(text):
		return c.testJSON(bytes.TrimSpace(text), path)
	case path == "":
		return outcomeOf(c.holdsText(text))
	}
	return absent
}

// testJSON takes one valid value with no space around it.
func (c *Condition) testJSON(value []byte, path string) outcome {
	result := absent
	switch {
	case value[0] == '[':
		if path == "" {
			result = failed
		}
		for item, rest := cutJSON(value[1:]); len(item) > 0; item, rest = cutJSON(rest) {
			result = max(result, c.testJSON(item, path))
		}
	case value[0] == '{' && path != "":
		for key, rest := cutJSON(value[1:]); len(key) > 0; key, rest = cutJSON(rest) {
			var member []byte
			member, rest = cutJSON(rest)
			if below, ok := cutKey(path, string(unquoteJSON(key)), true); ok {
				result = max(result, c.testJSON(member, below))
			}
		}
	case path == "":
		result = outcomeOf(c.holdsJSON(value))
	}
	return result
}

func (c *Condition) holdsJSON(value []byte) bool {
	switch first := value[0]; {
	case first == '"':
		return c.holdsText(unquoteJSON(value))
	case first == 'n':
		return c.value.isNil() && c.holds(0)
	case c.searches() || first != '-' && (first < '0' || first > '9'):
		return c.holdsText(value)
	}
	// slog writes durations as nanoseconds.
	want := cmp.Or(c.value.plain, c.value.duration, c.value.size)
	n, ok := parseNumber(string(value))
	return ok && want != nil && c.holds(n.compare(*want))
}

// cutJSON takes the next key or value off the inside of a valid object or array.
// At the end of that, the item is empty.
func cutJSON(text []byte) (item, rest []byte) {
	depth, inString := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case inString && c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '{' || c == '[':
			depth++
		case depth > 0 && (c == '}' || c == ']'):
			depth--
		case depth == 0 && (c == ',' || c == ':' || c == '}' || c == ']'):
			return bytes.TrimSpace(text[:i]), text[i+1:]
		}
	}
	return nil, nil
}

func unquoteJSON(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	var s string
	_ = json.Unmarshal(quoted, &s) // the whole document was valid
	return []byte(s)
}
