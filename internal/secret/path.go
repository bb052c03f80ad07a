package secret

import "strings"

// Path returns a URL's path with [Mask] for each part that may be a token. Numbers, words
// and slugs stay, as in /orders/7 and /blog/how-to-bake-bread-2.
func Path(path string) string {
	if isPlain(path) {
		return path
	}
	if (settingBytes.find(path, 0) < len(path) || strings.Contains(path, "%3D")) && !strings.Contains(path, "/{") { // as in ;jsessionid=1, or a URL inside
		path = Text(path)
	}
	e := edit{text: path}
	previous := ""
	for start := 0; start < len(path); {
		part, _, _ := strings.Cut(path[start:], "/")
		switch {
		case part == "", part[0] == '{' && part[len(part)-1] == '}': // a route's wildcard
		case isSecretPart(previous, part):
			e.replace(start, start+len(part), Mask)
		}
		previous, start = part, start+len(part)+1
	}
	return e.result()
}

// isPlain is a quick test that most paths pass: each part is too short for a code, or is a short word.
func isPlain(path string) bool {
	length, limit := 0, minToken
	for i := range len(path) {
		switch c := path[i]; {
		case c == '/':
			length, limit = -1, minToken
		case isLower(c):
		case settingBytes[c]:
			return false
		default:
			limit = minCode
		}
		if length++; length >= limit {
			return false
		}
	}
	return true
}

// Wildcards masks the parts of a path that its route gives a secret's name, as /reset/{token} does.
func Wildcards(route, path string) string {
	e := edit{text: path}
	slashes, start := 0, 0 // the route's that the path has yet to pass, and where that is
	for i := range len(route) {
		if route[i] != '/' {
			continue
		}
		if slashes++; !wildcardStarts[at(route, i+1)] || !Name(route[i+2:wordBytes.skip(route, i+2)]) {
			continue
		}
		for ; slashes > 0; slashes-- {
			n := strings.IndexByte(path[start:], '/')
			if n < 0 {
				return e.result()
			}
			start += n + 1
		}
		part, _, _ := strings.Cut(path[start:], "/")
		if route[i+1] == '*' || strings.HasPrefix(route[wordBytes.skip(route, i+2):], "...") {
			part = path[start:]
		}
		if part != Mask && part != "" {
			start = e.replace(start, start+len(part), Mask)
		}
	}
	return e.result()
}

var settingBytes, wildcardStarts = setOf("=@?"), setOf("{:*")

// Label returns the name of some work without its secrets: a route, a job or an operation.
// A statement that has lost its strings already is left alone.
func Label(name string) string {
	if at(name, 0) == '/' {
		return Path(name)
	}
	_, isVerb := partnerOf(name[:letters.skip(name, 0)])
	if isVerb && !strings.Contains(name, "'") && !strings.Contains(name, "://") && !strings.HasPrefix(name, "DELETE /") {
		return name
	}
	return Text(name)
}

// minCode is the length of the shortest part that is masked for where it stands.
const minCode = 6

// isSecretPart judges a part of a path by its shape and by the part before it. After a word
// such as "reset", anything but a word or a small number is taken for a code.
func isSecretPart(previous, part string) bool {
	if looksRandom(part) {
		return true
	}
	if len(part) < minCode || isWord(part) || strings.Contains(part, Mask) || wildcardStarts[part[0]] || digits.find(part, 0) == len(part) && oddPairs(part[:letters.skip(part, 0)]) < 2 {
		return false
	}
	return precedesCode(previous)
}

// precedesCode reports whether a part of a path says that the next is a secret.
func precedesCode(previous string) bool {
	// A service is named as in auth.v1.Tokens, and /auth/oauth2 is no secret.
	return Name(previous) && previous != "auth" && !strings.Contains(previous, ".") ||
		isOneOf(previous[:letters.skip(previous, 0)], "reset", "verify", "confirm", "activate", "magic") || isOneOf(lastWord(previous),
		"reset", "verify", "verification", "confirm", "activate", "invite", "invites", "invitation", "invitations",
		"unsubscribe", "magic", "key", "keys", "code", "hook", "hooks", "webhook", "webhooks", "share")
}
