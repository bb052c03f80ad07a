package terminal

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestEscape(t *testing.T) {
	for text, want := range map[string]string{
		"a\tb\nc\x00 é 日本 👩\u200d💻 \ufffd":   "a\tb\nc\x00 é 日本 👩\u200d💻 \ufffd",
		"\x1b[2J\r\x7f\u009b":                `\u001b[2J\u000d\u007f\u009b`,
		"\u202e\u2066\u200f\u061c\u2028":     `\u202e\u2066\u200f\u061c\u2028`,
		"\x9b as one byte, \xe2\x80 as half": `\ufffd as one byte, \ufffd\ufffd as half`,
	} {
		if got := string(Escape([]byte(text))); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func FuzzEscape(f *testing.F) {
	f.Add("é\u009b日\u202e💻\xe2\x80x\\\u200e", uint8(0))
	f.Add("é\u009b日\u202e💻\xe2\x80x\\\u200e", uint8(1))
	f.Fuzz(func(t *testing.T, text string, piece uint8) {
		whole := Escape([]byte(text + "."))
		if !utf8.Valid(whole) || bytes.ContainsFunc(whole, func(r rune) bool { return IsControl(r) && !strings.ContainsRune("\n\t\x00", r) }) {
			t.Errorf("got %q", whole)
		}
		var out bytes.Buffer
		w := Writer{To: &out}
		for p := range slices.Chunk([]byte(text+"."), int(piece)+1) {
			_, _ = w.Write(p)
		}
		if !bytes.Equal(out.Bytes(), whole) {
			t.Errorf("in pieces it is %q, and whole %q", &out, whole)
		}
		var plain, escaped string
		encoded, _ := json.Marshal(text)
		if json.Unmarshal(encoded, &plain) != nil || json.Unmarshal(Escape(encoded), &escaped) != nil || plain != escaped {
			t.Errorf("as JSON it reads %q, not %q", escaped, plain)
		}
	})
}
