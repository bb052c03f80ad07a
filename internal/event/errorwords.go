package event

import "strings"

// errorWords are how lines that have no level, as those of package log, tell of an error.
var errorWords = []string{"error", "failed", "failure", "cannot", "could not", "unable to", "panic", "recovered"}

// ReadsAsError reports whether a log line's first words tell of an error. It stops
// where a path, a quotation or a value begins, since a client may have chosen those.
func ReadsAsError(message string) bool {
	const longest = 80
	head := message[:min(len(message), longest)]
	if i := strings.IndexAny(head, `/"'={`); i >= 0 {
		head = head[:i]
	}
	for _, word := range errorWords {
		for at := 0; at+len(word) <= len(head); at++ {
			if head[at]|' ' != word[0] || !strings.EqualFold(head[at:at+len(word)], word) {
				continue
			}
			before, after := head[:at], head[at+len(word):]
			isCount := strings.HasSuffix(before, " 0 ") || strings.HasPrefix(after, ": 0")
			if !isCount && (before == "" || !isLetter(before[at-1])) && (after == "" || !isLetter(after[0])) {
				return true
			}
		}
	}
	return false
}

func isLetter(c byte) bool { return 'a' <= c|' ' && c|' ' <= 'z' }
