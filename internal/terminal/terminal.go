// Package terminal keeps text from steering the terminal that shows it.
//
// Routes, messages and names come from a service's users, or from a file. Every text and JSON
// answer, of a route or of the command, passes through this package on its way out.
package terminal

import (
	"fmt"
	"io"
	"unicode"
	"unicode/utf8"
)

// IsControl reports whether r steers a terminal, ends a line, or turns the direction of the
// text around it.
func IsControl(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Escape spells control characters as \u009b, and bytes that are not UTF-8 as \ufffd, so JSON
// keeps its meaning. It leaves what answers are laid out with: newline, tab, and the NUL between
// the words of a command line. If there is nothing to escape it returns text itself.
func Escape(text []byte) []byte {
	var out []byte
	done := 0
	for i := 0; i < len(text); {
		if c := text[i]; ' ' <= c && c <= '~' || c == '\n' || c == '\t' || c == 0 {
			i++
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		if size == 1 || IsControl(r) {
			out = fmt.Appendf(append(out, text[done:i]...), `\u%04x`, r)
			done = i + size
		}
		i += size
	}
	if out == nil {
		return text
	}
	return append(out, text[done:]...)
}

// Writer applies [Escape] to text that comes in pieces, which may end within a character. If the
// last piece does, those bytes are dropped.
type Writer struct {
	To   io.Writer
	held []byte // the start of a character
}

func (w *Writer) Write(p []byte) (int, error) {
	text := p
	if len(w.held) > 0 {
		text = append(w.held, p...) //nolint:gocritic // held is replaced below
	}
	whole := len(text)
	for i := max(0, len(text)-utf8.UTFMax+1); i < len(text); i++ {
		if !utf8.FullRune(text[i:]) {
			whole = i
			break
		}
	}
	w.held = append([]byte(nil), text[whole:]...)
	if _, err := w.To.Write(Escape(text[:whole])); err != nil {
		return 0, err
	}
	return len(p), nil
}
