package secret

import "strings"

// phrase is the wording round a secret that has no name or shape of its own.
type phrase struct {
	before string // starts a word
	after  string // its last occurrence in the paragraph ends the secret; without one, the paragraph does
}

var phrases = []phrase{
	{`invalid port ":`, `" after host`}, // net/url, of a password with a / in it
	{`invalid URL escape "`, `"`},
	{"-----BEGIN ", "-----END"},
	{"with args beginning with: ", ""}, // Redis, of any command that it does not know
}

func (s *textScanner) phrase(start int) int {
	rest := s.text[start:]
	for i := range phrases {
		p := &phrases[i]
		if rest[0] != p.before[0] || !strings.HasPrefix(rest, p.before) {
			continue
		}
		from := start + len(p.before)
		inside, _, _ := strings.Cut(s.text[from:], "\n\n")
		if n := strings.LastIndex(inside, p.after); n >= 0 {
			inside = inside[:n]
		}
		return s.replace(from, from+len(inside), Mask)
	}
	return 0
}
