package activity

import "strings"

// StripURLs returns an error's text without the credentials, query and fragment
// of each URL in it. net/http's errors quote the whole URL, secrets and all.
func StripURLs(text string) string {
	if !strings.Contains(text, "://") {
		return text
	}
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, "://")
		out.WriteString(before)
		if !found {
			return out.String()
		}
		scheme := strings.LastIndexAny(before, "\" \t\n")
		end := urlEnd(rest, scheme >= 0 && before[scheme] == '"')
		url := rest[:end]
		if i := strings.IndexAny(url, "?#"); i >= 0 {
			url = url[:i]
		}
		authority, _, _ := strings.Cut(url, "/")
		out.WriteString("://")
		out.WriteString(url[strings.LastIndexByte(authority, '@')+1:])
		text = rest[end:]
	}
}

// urlEnd returns the length of the URL at the start of s. One in quotes may hold
// spaces, and escaped quotes.
func urlEnd(s string, quoted bool) int {
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '\\':
			i++
		case c == '"', c == '\n', !quoted && (c == ' ' || c == '\t'):
			return i
		}
	}
	return len(s)
}
