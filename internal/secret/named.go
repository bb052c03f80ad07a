package secret

import "strings"

var nameClosers, signs = setOf("\"'\\]"), setOf("=:>")

// named masks the value that follows a secret's name: password=x, "token": "x", Secret:x,
// <token>x</token>, --password x, and "with password x".
func (s *textScanner) named(start, end int) int {
	text := s.text
	if next := s.namedApart(start, end); next != 0 {
		return next
	}
	sign, value := valueAfter(text, start, end)
	if value == 0 {
		return 0
	}
	name, hasSign := text[start:end], signs[at(text, sign)]
	if isOneOf(name, "key") && at(text, start-1) == ' ' {
		name = text[max(0, start-len("subscription ")):end] // as in "API key"
		if Name(name[:len(name)-len("key")]) {
			return 0
		}
	}
	if !hasSign && isOneOf(name, "session", "signature") { // as in "session 4711 ended"
		return 0
	}
	isSecret := Name(name)
	if !isSecret && at(text, sign) == '=' {
		field, inQuery := fieldName(text, start, end)
		isSecret = isSecretParameter(field) && (inQuery || startsForm(text, value))
	}
	if isSecret && at(text, sign) == ':' {
		value = valueBelow(text, value)
	}
	if !isSecret && (hasSign || name != "Basic") || strings.HasPrefix(text[sign:], "://") || strings.HasPrefix(text[value:], Mask) {
		return 0
	}

	if from, to, ok := enclosed(text, value); ok {
		if saysNothing(name, text[from:to]) || !hasSign && (to-from < 4 || text[value] == '(') { // as in: unexpected token "}"
			return 0
		}
		return s.replace(from, to, Mask)
	}
	to := s.valueEnd(start, sign, value)
	inSentence := !hasSign && name[0] != '-' || at(text, sign) == ':' && value > sign+1 && sign == end
	if saysNothing(name, text[value:to]) {
		return 0
	}
	isSure := !inSentence || !isProse(text, value, to, hasSign)
	if inSentence && hasSign && isOneOf(lastWord(name), "password", "passwd", "passphrase", "mnemonic") {
		if last := passphraseEnd(text, start, value, to, isSure); last > 0 {
			return s.replace(value, last, Mask)
		}
	}
	if !isSure {
		return 0
	}
	return s.replace(value, to, Mask)
}

var pairBytes = setOf("\"'\\, :=")

// namedApart masks a value that markup keeps apart from its name: {"name":"TOKEN","value":"x"},
// <input name="token" value="x"> and <wsse:Password Type="text">x</wsse:Password>.
func (s *textScanner) namedApart(start, end int) int {
	text := s.text
	switch c := at(text, end); {
	case quotes[c], c == '\\':
		key := pairBytes.skip(text, end)
		if !hasPrefixFold(text[key:], "value") || strings.ContainsAny(text[end:key], ":=") || !Name(text[start:end]) {
			return 0
		}
		if sign, value := valueAfter(text, key, key+len("value")); signs[at(text, sign)] {
			if from, to, ok := enclosed(text, value); ok {
				return s.replace(from, to, Mask)
			}
		}
	case c == ' ' && (at(text, start-1) == '<' || at(text, start-1) == ':' && letters[at(text, start-2)]):
		attributes, content, closed := strings.Cut(text[end:min(len(text), end+512)], `">`)
		if n := strings.Index(content, "</"); closed && n > 0 && !strings.Contains(attributes, "<") && !strings.Contains(content[:n], "<") && Name(text[start:end]) {
			from := end + len(attributes) + len(`">`)
			return s.replace(from, from+n, Mask)
		}
	}
	return 0
}

// valueAfter returns where the sign and the value would be if text[start:end] were a name.
// With no sign between them, sign is past the spaces. value is 0 if none can follow.
func valueAfter(text string, start, end int) (sign, value int) {
	if hasPrefixFold(text[end:], "%5D=") { // user[password]= in a form
		end += len("%5D")
	}
	sign = blanks.skip(text, nameClosers.skip(text, end))
	switch c := at(text, sign); {
	case c == '>' && at(text, start-1) == '<':
		return sign, sign + 1
	case c == '=', c == ':':
		after := sign + 1
		if at(text, after) == '>' || at(text, after) == '=' {
			after++
		}
		value = blanks.skip(text, after)
		if c == '=' && sign == end && value > after && !quotes[at(text, value)] {
			return 0, 0 // as in "password= host=db"
		}
		return sign, value
	case !blanks[at(text, end)] || c == '>':
		return 0, 0
	case strings.HasPrefix(text[sign:], "is "):
		return sign, sign + len("is ")
	}
	// Most words are followed by another, and this spares looking at their names.
	next := sign
	for isLower(at(text, next)) {
		next++
	}
	if next > sign && next-sign < minToken && (next == len(text) || text[next] == ' ') && text[start] != '-' {
		return 0, 0
	}
	return sign, sign
}

// enclosed returns the inside of the quotes or brackets that open at i. If they never close, it
// is the rest of the line.
func enclosed(text string, i int) (from, to int, ok bool) {
	if strings.HasPrefix(text[i:], "[]") { // a type, as %#v prints one
		if n := alphanumerics.skip(text, i+2); at(text, n) == '{' {
			i = n
		}
	}
	if strings.HasPrefix(text[i:], `\"`) { // in text that was quoted again
		for to = i + 2; to < len(text) && text[to] != '\n' && (!strings.HasPrefix(text[to:], `\"`) || text[to-1] == '\\'); {
			to++
		}
		return i + 2, to, true
	}
	kind := strings.IndexByte("\"'`[{(", at(text, i))
	if kind < 0 {
		return 0, 0, false
	}
	opening, closing, depth := text[i], "\"'`]})"[kind], 1
	for to = i + 1; to < len(text) && text[to] != '\n'; to++ {
		switch c := text[to]; {
		case c == '\\' && at(text, to+1) > '\n', c == closing && c == opening && at(text, to+1) == c:
			to++
		case c == closing && (c == opening && !alphanumerics[at(text, to+1)] || endsValue(text, to)):
			if depth--; depth == 0 {
				return i + 1, to, true
			}
		case c == opening && c != closing:
			depth++
		}
	}
	return i + 1, to, true
}

// endsValue reports whether the bracket at i is the end of a value, rather than a part of it.
func endsValue(text string, i int) bool {
	after := text[i:min(len(text), i+16)]
	rest := strings.TrimLeft(after, `)]}"'.:\`)
	return rest == "" || spaces[rest[0]] || strings.HasPrefix(rest, ", ") || strings.HasPrefix(rest, `,"`)
}

var settingEnds = setOf(";\r\n\"")

// valueEnd returns the end of a value that has no quotes. That is the next space, unless what
// is round it shows that it may hold spaces.
func (s *textScanner) valueEnd(name, sign, value int) int {
	text := s.text
	end := spaces.find(text, value)
	switch first := text[value:end]; {
	case at(text, sign) == '>':
		element, _, _ := strings.Cut(text[value:], "<")
		return value + len(element)
	case at(text, name-1) == '\n' && at(text, sign) == ':' && !isWord(first), // a header
		isOneOf(first, "Digest", "OAuth", "AWS4-HMAC-SHA256"), strings.HasSuffix(first, ";") && isOneOf(lastWord(text[name:sign]), "cookie", "cookies"):
		return lineEnds.find(text, end)
	case isOneOf(first, "Bearer", "Basic", "Token", "Bot", "ApiKey", "Negotiate", "NTLM") && at(text, end) == ' ' && sign < value:
		end = spaces.find(text, end+1)
	case at(text, name-1) == ';' && !strings.HasSuffix(text[:name], "&amp;") && !strings.Contains(first, ";"): // Server=db;Password=two words;
		end = max(end, settingEnds.find(text, value))
	case s.inBraces && at(text, sign) == ':' && value == sign+1: // {Password:two words Next:1}
		for at(text, end) == ' ' && !strings.Contains("}]", text[end-1:end]) {
			next := spaces.find(text, end+1)
			if strings.Contains(text[end:next], ":") {
				break
			}
			end = next
		}
	}
	return trimEnd(text, value, end)
}

// trimEnd leaves out the punctuation that ends text[from:to].
func trimEnd(text string, from, to int) int {
	return from + len(strings.TrimRight(text[from:to], `.,:;)]}"'\`))
}

// isProse reports whether the word after a secret's name goes on with a sentence, as in
// "password must be longer" and "refresh token: connection refused".
func isProse(text string, from, to int, afterColon bool) bool {
	word := text[from:to]
	switch {
	case len(word) < 4 && (!afterColon || isWord(word) || digits.all(word)), strings.HasPrefix(text[from:], Mask), isOneOf(word, "oauth2", "x509", "base64"), strings.Contains(word, "://"):
		return true
	case !afterColon:
		name, _, isSetting := strings.Cut(word, "=")
		return isWord(word) || isSetting && isWord(name) && !strings.HasSuffix(word, "=")
	case at(text, to) == ':', at(text, to) == ' ' && !strings.Contains(text[to:spaces.find(text, to+1)], "="):
		return isWord(word)
	}
	return isOneOf(word, "expired", "invalid", "missing", "required", "empty", "timeout", "revoked", "malformed",
		"unauthorized", "unauthenticated", "forbidden", "denied", "failed", "mismatch", "unavailable")
}
