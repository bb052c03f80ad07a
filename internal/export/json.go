package export

import (
	"encoding/json"
	"math"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/diagpipe/diagpipe/internal/terminal"
)

const hexDigits = "0123456789abcdef"

// appendString appends s as a JSON string. Bytes that are not UTF-8 become
// U+FFFD, and whatever a terminal would obey is escaped.
func appendString[S ~string | ~[]byte](b []byte, s S) []byte {
	b = append(b, '"')
	done := 0
	for i := 0; i < len(s); {
		c := s[i]
		if c-' ' < 0x7f-' ' && c != '"' && c != '\\' {
			i++
			continue
		}
		r, size := rune(c), 1
		if c >= utf8.RuneSelf {
			r, size = utf8.DecodeRuneInString(string(s[i:min(len(s), i+utf8.UTFMax)]))
			if size > 1 && !terminal.IsControl(r) {
				i += size
				continue
			}
		}
		b = appendEscape(append(b, s[done:i]...), r)
		i += size
		done = i
	}
	return append(append(b, s[done:]...), '"')
}

func appendEscape(b []byte, r rune) []byte {
	switch r {
	case '"', '\\':
		return append(b, '\\', byte(r))
	case '\n':
		return append(b, `\n`...)
	case '\r':
		return append(b, `\r`...)
	case '\t':
		return append(b, `\t`...)
	}
	return append(b, '\\', 'u', hexDigits[r>>12&15], hexDigits[r>>8&15], hexDigits[r>>4&15], hexDigits[r&15])
}

// appendEmbedded appends a field that holds JSON: as it is if that is valid,
// else as a string.
func appendEmbedded(b, text []byte) []byte {
	if !json.Valid(text) {
		return appendString(b, text)
	}
	// In valid JSON a raw control byte is white space, and a byte past ASCII is
	// inside a string.
	done := 0
	for i := 0; i < len(text); {
		if text[i]-' ' < 0x7f-' ' {
			i++
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		if size == 1 || terminal.IsControl(r) {
			b = append(b, text[done:i]...)
			if r >= ' ' {
				b = appendEscape(b, r)
			}
			done = i + size
		}
		i += size
	}
	return append(b, text[done:]...)
}

func appendUint(b []byte, v uint64) []byte { return strconv.AppendUint(b, v, 10) }

func appendInt(b []byte, v int64) []byte { return strconv.AppendInt(b, v, 10) }

// appendFloat appends the shortest text that reads back as v. JSON has no NaN
// or infinity, so those are strings.
func appendFloat(b []byte, v float64, bitSize int) []byte {
	abs := math.Abs(v)
	// Most floats in events are whole numbers or prices.
	if abs < 1e12 && bitSize == 64 {
		if cents := int64(abs*100 + 0.5); float64(cents)/100 == abs {
			if math.Signbit(v) {
				b = append(b, '-')
			}
			whole := uint64(cents) / 100
			b = appendUint(b, whole)
			switch rest := byte(uint64(cents) - whole*100); {
			case rest%10 != 0:
				return append(b, '.', '0'+rest/10, '0'+rest%10)
			case rest != 0:
				return append(b, '.', '0'+rest/10)
			}
			return b
		}
	}
	switch {
	case math.IsNaN(v):
		return append(b, `"NaN"`...)
	case math.IsInf(v, 1):
		return append(b, `"Infinity"`...)
	case math.IsInf(v, -1):
		return append(b, `"-Infinity"`...)
	case abs != 0 && (abs < 1e-6 || abs >= 1e21):
		return strconv.AppendFloat(b, v, 'e', -1, bitSize)
	}
	return strconv.AppendFloat(b, v, 'f', -1, bitSize)
}

// clock writes times as JSON strings in RFC 3339, always with nine decimals so
// that they sort as text. It works the calendar out once a second.
type clock struct {
	second int64 // where prefix's second begins, in Unix nanoseconds
	known  bool
	prefix [len(`"2006-01-02T15:04:05`)]byte
}

func (c *clock) append(b []byte, unixNs int64) []byte {
	ns := uint64(unixNs - c.second)
	if ns >= 1e9 || !c.known {
		t := time.Unix(0, unixNs).UTC()
		ns = uint64(t.Nanosecond())
		c.second, c.known = unixNs-int64(ns), true
		t.AppendFormat(c.prefix[:0], `"2006-01-02T15:04:05`)
	}
	// A leading 1 keeps the zeros, and then gives its place to the point.
	b = append(b, c.prefix[:]...)
	point := len(b)
	b = appendUint(b, 1e9+ns)
	b[point] = '.'
	return append(b, 'Z', '"')
}
