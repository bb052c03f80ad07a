package nettrace

import (
	"unicode/utf16"
	"unicode/utf8"
)

// Text in a payload is NUL-terminated UTF-16, the one encoding that TraceEvent
// decodes rightly. A Go string may hold NUL and bytes that are not UTF-8. Such a
// byte b is stored as the lone surrogate escapeBase+b, which no real character
// turns into, so every string comes back as it was.
const (
	escapeBase = 0xDC00
	// emptyError, a lone surrogate too, is an error whose text is empty. No text
	// at all is a nil error.
	emptyError = 0xD800
)

func appendUTF16(b, text []byte) []byte {
	for len(text) > 0 {
		if c := text[0]; c != 0 && c < utf8.RuneSelf {
			b, text = append(b, c, 0), text[1:]
			continue
		}
		r, n := utf8.DecodeRune(text)
		switch n {
		case 1:
			b = le.AppendUint16(b, escapeBase+uint16(text[0]))
		case utf8.UTFMax:
			high, low := utf16.EncodeRune(r)
			b = le.AppendUint16(le.AppendUint16(b, uint16(high)), uint16(low))
		default:
			b = le.AppendUint16(b, uint16(r))
		}
		text = text[n:]
	}
	return append(b, 0, 0)
}

// text reads what appendUTF16 wrote, and appends the original to b.
func (s *scanner) text(b []byte) []byte {
	for in := s.rest; len(in) >= 2; {
		r := rune(le.Uint16(in))
		in = in[2:]
		switch {
		case r == 0:
			s.rest = in
			return b
		case r < utf8.RuneSelf:
			b = append(b, byte(r))
		case r&^0xFF == escapeBase:
			b = append(b, byte(r))
		case utf16.IsSurrogate(r) && len(in) >= 2:
			if r = utf16.DecodeRune(r, rune(le.Uint16(in))); r != utf8.RuneError {
				b, in = utf8.AppendRune(b, r), in[2:]
			}
		default:
			b = utf8.AppendRune(b, r)
		}
	}
	s.fail()
	return b
}
