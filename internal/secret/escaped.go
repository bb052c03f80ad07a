package secret

import "strings"

// escapedSigns are what stands between a name and its value in text that was escaped for a URL,
// a page or JSON, each with what then ends the value.
var escapedSigns = [][2]string{
	{"%3D", "%26"}, {"%5D%3D", "%26"}, {"%253D", "%2526"}, {"%255D%253D", "%2526"}, {"%22%3A%22", "%22"},
	{"&#61;", "&"}, {"&#x3D;", "&"}, {`\u003d`, `\u0026`},
	{"&quot;:&quot;", "&quot;"}, {"&quot;: &quot;", "&quot;"}, {"&#34;:&#34;", "&#34;"}, {"&#34;: &#34;", "&#34;"},
}

var escapeStarts, fieldEnds = setOf(`%&\`), setOf("& \t\r\n\"<>")

// escaped masks the value after a secret's name and an escaped sign, as in token%3Dx.
func (s *textScanner) escaped(start, end int) int {
	if !escapeStarts[at(s.text, end)] {
		return 0
	}
	for _, pair := range escapedSigns {
		sign, closing := pair[0], pair[1]
		if !hasPrefixFold(s.text[end:], sign) {
			continue
		}
		name, inQuery := fieldName(s.text, start, end)
		if !Name(name) && (!inQuery || !isSecretParameter(name)) {
			return 0
		}
		ends := &fieldEnds
		if strings.HasSuffix(closing, ";") { // inside quotes
			ends = &lineEnds
		}
		from := end + len(sign)
		to := from
		for to < len(s.text) && !ends[s.text[to]] && !strings.HasPrefix(s.text[to:], closing) {
			to++
		}
		if strings.HasPrefix(s.text[from:], Mask) || saysNothing(name, s.text[from:to]) {
			return to
		}
		return s.replace(from, to, Mask)
	}
	return 0
}

// fieldName returns the word text[start:end] without the end of an escape that it may begin
// with, and whether it follows a query's ? or &, escaped or not.
func fieldName(text string, start, end int) (name string, inQuery bool) {
	name = text[start:end]
	switch at(text, start-1) {
	case '?', '&':
		return name, true
	case ';':
		return name, strings.HasSuffix(text[:start], "&amp;") || strings.HasSuffix(text[:start], "&#38;")
	case '\\':
		return strings.CutPrefix(name, "u0026")
	case '%':
		if code := strings.TrimPrefix(name, "25"); len(code) > 2 && hexDigits.all(code[:2]) {
			return code[2:], isOneOf(code[:2], "3F", "26")
		}
	}
	return name, false
}

// maxField bounds how far ahead a form's second field is looked for.
const maxField = 512

// startsForm reports whether the value at i is followed by another field, as in key=x&q=y.
func startsForm(text string, i int) bool {
	ahead := text[i:min(len(text), i+maxField)]
	end := fieldEnds.find(ahead, 0)
	next := strings.TrimPrefix(ahead[min(end+1, len(ahead)):], "amp;")
	return at(ahead, end) == '&' && at(next, wordBytes.skip(next, 0)) == '='
}
