package secret

import "strings"

// Path returns a URL's path with [Mask] for each part that may be a token. Numbers, words
// and slugs stay, as in /orders/7 and /blog/how-to-bake-bread-2.
func Path(path string) string {
	if settingBytes.find(path, 0) < len(path) && !strings.Contains(path, "/{") { // as in ;jsessionid=1, or a URL inside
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

// Wildcards masks the parts of a path that its route gives a secret's name, as /reset/{token} does.
func Wildcards(route, path string) string {
	e := edit{text: path}
	route = route[max(0, strings.IndexByte(route, '/')):] // without its host
	for start := 0; start < len(path) && route != ""; {
		var pattern string
		pattern, route, _ = strings.Cut(route, "/")
		part, _, _ := strings.Cut(path[start:], "/")
		if name, _, _ := strings.Cut(pattern[min(1, len(pattern)):], ":"); wildcardStarts[at(pattern, 0)] && Name(name) {
			if pattern[0] == '*' || strings.HasSuffix(pattern, "...}") {
				part = path[start:]
			}
			if part != Mask {
				e.replace(start, start+len(part), Mask)
			}
		}
		start += len(part) + 1
	}
	return e.result()
}

var settingBytes, wildcardStarts = setOf("=@?"), setOf("{:*")

// Label returns the name of some work without its secrets: a route, a job or an operation.
// A statement that has lost its strings already is left alone.
func Label(name string) string {
	switch {
	case at(name, 0) == '/':
		return Path(name)
	case isOneOf(name[:letters.skip(name, 0)], sqlVerbs...) && !strings.Contains(name, "'") && !strings.Contains(name, "://") &&
		!strings.HasPrefix(name, "DELETE /"):
		return name
	}
	return Text(name)
}

var sqlVerbs = []string{"select", "insert", "update", "delete", "with", "merge", "replace", "prepare", "batch", "call", "exec", "copy", "create", "alter", "set"}

// isSecretPart judges a part of a path by its shape and by the part before it. After a word
// such as "reset", anything but a word or a small number is taken for a code.
func isSecretPart(previous, part string) bool {
	if looksRandom(part) {
		return true
	}
	if len(part) < 6 || strings.Contains(part, Mask) || wildcardStarts[part[0]] || isWord(part) || digits.find(part, 0) == len(part) && oddPairs(part[:letters.skip(part, 0)]) < 2 {
		return false
	}
	// A service is named as in auth.v1.Tokens, and /auth/oauth2 is no secret.
	return Name(previous) && previous != "auth" && !strings.Contains(previous, ".") || isOneOf(lastWord(previous),
		"reset", "verify", "verification", "confirm", "activate", "invite", "invites", "invitation", "invitations",
		"unsubscribe", "magic", "key", "code", "hook", "hooks", "webhook", "share")
}
