package secret

import "strings"

var nameClosers = setOf("\"'\\]")

// named masks the value that follows a secret's name: password=x, "token": "x", Secret:x,
// --password x, and "with password x".
func (s *textScanner) named(start, end int) int {
	text := s.text
	sign := blanks.skip(text, nameClosers.skip(text, end))
	value := sign
	if c := at(text, sign); c == '=' || c == ':' {
		if value++; at(text, value) == '>' || at(text, value) == '=' {
			value++
		}
		if value = blanks.skip(text, value); c == '=' && sign == end && value > sign+1 && !quotes[at(text, value)] {
			return 0 // as in "password= host=db"
		}
	} else if sign == end || !blanks[text[end]] {
		return 0
	} else if strings.HasPrefix(text[sign:], "is ") {
		value += len("is ")
	} else if n := letters.skip(text, sign); n-sign < minToken && at(text, n) == ' ' && text[start] != '-' && !isUpper(text[start]) && isWord(text[sign:n]) {
		return 0 // the middle of a sentence, where most words are
	}
	name := text[start:end]
	if isOneOf(name, "key") && at(text, start-1) == ' ' {
		name = text[max(0, start-len("subscription ")):end] // as in "API key"
		if !Name(name) || Name(name[:len(name)-len("key")]) {
			return 0
		}
	}
	hasSign := at(text, sign) == '=' || at(text, sign) == ':'
	if !Name(name) && (hasSign || name != "Basic") || strings.HasPrefix(text[sign:], "://") || strings.HasPrefix(text[value:], Mask) {
		return 0
	}

	if from, to, ok := enclosed(text, value); ok {
		if saysNothing(name, text[from:to]) || !hasSign && to-from < 4 { // as in: unexpected token "}"
			return 0
		}
		return s.replace(from, to, Mask)
	}
	to := s.valueEnd(start, sign, value)
	inSentence := !hasSign && name[0] != '-' || at(text, sign) == ':' && value > sign+1 && sign == end
	if saysNothing(name, text[value:to]) || inSentence && isProse(text, value, to, hasSign) {
		if name == "AUTH" && at(text, to) == ' ' { // Redis takes a user's name first
			if last := trimEnd(text, to+1, spaces.find(text, to+1)); !isProse(text, to+1, last, false) {
				return s.replace(to+1, last, Mask)
			}
		}
		return 0
	}
	return s.replace(value, to, Mask)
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
		case c == closing && !alphanumerics[at(text, to+1)]:
			if depth--; depth == 0 {
				return i + 1, to, true
			}
		case c == opening && c != closing:
			depth++
		}
	}
	return i + 1, to, true
}

var settingEnds = setOf(";\r\n\"")

// valueEnd returns the end of a value that has no quotes. That is the next space, unless what
// is round it shows that it may hold spaces.
func (s *textScanner) valueEnd(name, sign, value int) int {
	text := s.text
	end := spaces.find(text, value)
	switch first := text[value:end]; {
	case isOneOf(first, "Digest", "OAuth", "AWS4-HMAC-SHA256"), strings.HasSuffix(first, ";") && isOneOf(lastWord(text[name:sign]), "cookie", "cookies"):
		return lineEnds.find(text, end)
	case isOneOf(first, "Bearer", "Basic", "Token", "Bot", "ApiKey", "Negotiate", "NTLM") && at(text, end) == ' ' && sign < value:
		end = spaces.find(text, end+1)
	case at(text, name-1) == ';' && !strings.Contains(first, ";"): // Server=db;Password=two words;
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
	case len(word) < 4, strings.HasPrefix(text[from:], Mask), isOneOf(word, "oauth2", "x509", "base64"), strings.Contains(word, "://"):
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
