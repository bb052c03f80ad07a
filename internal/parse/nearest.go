package parse

import (
	"strings"

	"github.com/diagpipe/diagpipe/internal/fault"
)

// Unknown returns the error for a word that is none of the known ones. what is
// the kind of word, such as "parameter".
func Unknown(what, word string, known []string) error {
	if len(known) == 0 {
		return fault.Invalid.Errorf("unknown %s %s; none is taken here", what, Quote(word))
	}
	all := strings.Join(known, ", ")
	if near := Nearest(word, known); near != "" {
		return fault.Invalid.Errorf("unknown %s %s; did you mean %q? The known ones are %s", what, Quote(word), near, all)
	}
	return fault.Invalid.Errorf("unknown %s %s; the known ones are %s", what, Quote(word), all)
}

// Nearest returns the known word that word is most likely a slip for, or "" if
// none is near. Letter case does not count.
func Nearest(word string, known []string) string {
	const longest = 256 // bounds the work, which is quadratic
	if word == "" || len(word) > longest {
		return ""
	}
	word = strings.ToLower(word)
	tolerance := max(1, (len(word)+1)/3)
	best, least := "", tolerance+2
	for _, candidate := range known {
		lower := strings.ToLower(candidate)
		d := distance(word, lower)
		if d > tolerance || d >= max(len(word), len(lower)) {
			// "cpu" is far from "go.cpu" by edits, but it is plain what was meant.
			if min(len(word), len(lower)) < 3 || !strings.Contains(lower, word) && !strings.Contains(word, lower) {
				continue
			}
			d = tolerance + 1
		}
		if d < least {
			best, least = candidate, d
		}
	}
	return best
}

// distance counts the insertions, deletions, changes and swaps of neighbours
// that turn a into b.
func distance(a, b string) int {
	older, above, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, above, row = above, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			change := above[j-1]
			if a[i-1] != b[j-1] {
				change++
			}
			row[j] = min(change, above[j]+1, row[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}
