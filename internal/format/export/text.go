package export

import (
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/diagpipe/diagpipe/internal/analysis/profile"
)

// Printable returns s as one line that is safe to show on a terminal: control
// characters and bytes that are not UTF-8 are written as Go would escape them.
func Printable(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, isControl) {
		return s
	}
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if isControl(r) || r == utf8.RuneError && size == 1 {
			quoted := strconv.QuoteToASCII(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		} else {
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
}

// ShortDuration writes d to about three digits, in one unit.
func ShortDuration(d time.Duration) string { return profile.ShortDuration(d) }
