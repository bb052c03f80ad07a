package query

import (
	"bytes"
	"cmp"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/diagpipe/diagpipe/internal/parse"
)

// literal is the value in a condition, in every reading that it allows. "5m" is
// text, five minutes and five mebibytes until a field's type decides.
type literal struct {
	text   string
	lower  []byte
	quoted bool

	plain, size, duration *number
}

func newLiteral(text string, quoted bool) literal {
	l := literal{text: text, lower: bytes.ToLower([]byte(text)), quoted: quoted}
	if n, ok := parseNumber(text); ok {
		l.plain = &n
		return l
	}
	if size, err := parse.Size(text); err == nil {
		l.size = new(signed(size))
	}
	d, err := time.ParseDuration(text) // this takes a sign, which a parameter may not have
	if err != nil {
		d, err = parse.Duration(text)
	}
	if err == nil {
		l.duration = new(signed(int64(d)))
	}
	return l
}

// isNil reports whether the value stands for a missing error or a JSON null.
func (l *literal) isNil() bool { return !l.quoted && (l.text == "nil" || l.text == "null") }

// number is any int64, uint64 or float64, so that integers past 2^53 stay exact.
type number struct {
	float     float64
	whole     bool // negative and magnitude hold it exactly
	negative  bool
	magnitude uint64
}

func unsigned(v uint64) number { return number{float: float64(v), whole: true, magnitude: v} }

func signed(v int64) number {
	if v < 0 {
		return number{float: float64(v), whole: true, negative: true, magnitude: -uint64(v)}
	}
	return unsigned(uint64(v))
}

func floating(v float64) number {
	if abs := math.Abs(v); abs < 1<<64 && abs == math.Trunc(abs) {
		return number{float: v, whole: true, negative: v < 0, magnitude: uint64(abs)}
	}
	return number{float: v}
}

func parseNumber(text string) (number, bool) {
	digits, base := text, 10
	if hex, ok := strings.CutPrefix(strings.ToLower(text), "0x"); ok {
		digits, base = hex, 16
	}
	if v, err := strconv.ParseInt(digits, base, 64); err == nil {
		return signed(v), true
	}
	if v, err := strconv.ParseUint(digits, base, 64); err == nil {
		return unsigned(v), true
	}
	v, err := strconv.ParseFloat(text, 64)
	return floating(v), err == nil
}

// unordered is the order of values that differ, with neither the greater.
const unordered = 2

// compare returns -1, 0, 1 or unordered. NaN equals itself, so that it can be asked for.
func (a number) compare(b number) int {
	switch {
	case a.whole && b.whole && a.negative == b.negative:
		if a.negative {
			a, b = b, a
		}
		return cmp.Compare(a.magnitude, b.magnitude)
	case math.IsNaN(a.float) != math.IsNaN(b.float):
		return unordered
	case a.float == b.float && a.whole: // rounded up to 2^64
		return -1
	case a.float == b.float && b.whole:
		return 1
	}
	return cmp.Compare(a.float, b.float)
}

// negated reports whether the operator denies = or ~. Tests are built for those,
// and turned round at the end, so that != on a slice means "has no such element".
func (c *Condition) negated() bool { return c.op[0] == '!' }

func (c *Condition) searches() bool { return c.op == "~" || c.op == "!~" }

// holds reports whether a value that compares so with the literal passes.
func (c *Condition) holds(order int) bool {
	switch c.op {
	case "<":
		return order == -1
	case "<=":
		return order <= 0
	case ">":
		return order == 1
	case ">=":
		return order == 0 || order == 1
	}
	return order == 0
}

// holdsText tests a string. Ordered against a number, digits count as one, since
// labels and log attributes often hold numbers as text.
func (c *Condition) holdsText(text []byte) bool {
	switch {
	case c.searches():
		return containsFold(text, c.value.lower)
	case c.op == "=" || c.op == "!=":
		return string(text) == c.value.text
	case c.value.plain != nil && !c.value.quoted:
		n, ok := parseNumber(string(text))
		return ok && c.holds(n.compare(*c.value.plain))
	case c.value.duration != nil && !c.value.quoted:
		d, err := time.ParseDuration(string(text))
		return err == nil && c.holds(signed(int64(d)).compare(*c.value.duration))
	}
	return c.holds(strings.Compare(string(text), c.value.text))
}

// containsFold reports whether text holds lower in any letter case. Short ASCII
// text, the usual sort, costs no allocation.
func containsFold(text, lower []byte) bool {
	folded := make([]byte, 0, 256)
	for _, c := range text {
		if c >= utf8.RuneSelf {
			return bytes.Contains(bytes.ToLower(text), lower)
		}
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		folded = append(folded, c)
	}
	return bytes.Contains(folded, lower)
}
