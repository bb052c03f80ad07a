package secret

import (
	"encoding/json"
	"strings"
)

// JSON returns a JSON value with [Mask] for whatever stands under a secret's name, at any
// depth, and with [Text] applied to every string. Text that is cut short is taken as far as it goes.
func JSON(text string) string {
	e := edit{text: text}
	previous := "" // the last string, unless it was a key
	for i := 0; ; {
		n := strings.IndexByte(text[i:], '"')
		if n < 0 {
			return e.result()
		}
		start := i + n
		i = stringEnd(text, start)
		content := unquote(text[start:i])
		colon := spaces.skip(text, i)
		isKey := at(text, colon) == ':'
		switch clean := Text(content); {
		case !isKey && namesNext(previous):
			e.replace(start, i, quotedMask)
		case clean != content:
			quoted, _ := json.Marshal(clean) // any string can be
			e.replace(start, i, string(quoted))
		}
		if !isKey {
			previous = content
			continue
		}
		value := spaces.skip(text, colon+1)
		// "auth" names a part of a program as often as it does a secret.
		if Name(content) && (at(text, value) != '{' || !isOneOf(content, "auth")) || isOneOf(content, "value") && namesNext(previous) {
			if i = valueEnd(text, value); !saysNothing(content, strings.Trim(text[value:i], `"`)) {
				e.replace(value, i, quotedMask)
			}
		}
		previous = ""
	}
}

// namesNext reports whether a string names the one after it as a secret, as in ["--token","x"]
// and {"name":"token","value":"x"}.
func namesNext(s string) bool { return wordBytes.all(s) && Name(s) }

const quotedMask = `"` + Mask + `"`

// stringEnd returns the end of the string that opens at i.
func stringEnd(text string, i int) int {
	for i++; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(text)
}

func unquote(quoted string) string {
	if strings.Contains(quoted, `\`) {
		var content string
		if json.Unmarshal([]byte(quoted), &content) == nil {
			return content
		}
	}
	return strings.TrimSuffix(quoted[1:], `"`)
}

// valueEnd returns the end of the value that starts at i.
func valueEnd(text string, i int) int {
	for depth := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			i = stringEnd(text, i) - 1
		case c == '{', c == '[':
			depth++
		case depth == 0 && (c == ',' || c == '}' || c == ']'):
			return i
		case c == '}', c == ']':
			depth--
		}
	}
	return i
}
