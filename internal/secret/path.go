package secret

import "strings"

// Path returns a URL's path with [Mask] for each part that may be a token. Numbers, words
// and slugs stay, as in /orders/7 and /blog/how-to-bake-bread-2.
func Path(path string) string { return RoutedPath("", path) }

// RoutedPath is [Path] for a path that matched a route, such as /reset/{token}. It also
// masks the parts that the route gives a secret's name.
func RoutedPath(route, path string) string {
	if strings.ContainsAny(path, "=@") {
		path = Text(path)
	}
	if host := strings.IndexByte(route, '/'); host > 0 {
		route = route[host:]
	}
	e := edit{text: path}
	var previous, pattern string
	for start := 0; start < len(path); {
		part, _, _ := strings.Cut(path[start:], "/")
		if !strings.HasSuffix(pattern, "...}") { // which takes all the rest
			pattern, route, _ = strings.Cut(route, "/")
		}
		if isSecretPart(previous, part) || part != "" && part != Mask && isSecretWildcard(pattern) {
			e.replace(start, start+len(part), Mask)
		}
		previous, start = part, start+len(part)+1
	}
	return e.result()
}

func isSecretWildcard(pattern string) bool {
	if pattern == "" || !strings.Contains("{:*", pattern[:1]) {
		return false
	}
	name, _, _ := strings.Cut(pattern[1:], ":") // chi puts an expression after it
	return Name(name)
}

// isSecretPart judges a part of a path by its shape and by the part before it. After a word
// such as "reset", anything but a word or a small number is taken for a code.
func isSecretPart(previous, part string) bool {
	if looksRandom(part) {
		return true
	}
	if len(part) < 6 || part == Mask || isWord(part) || digits.find(part, 0) == len(part) && oddPairs(part[:letters.skip(part, 0)]) < 2 {
		return false
	}
	return Name(previous) || isOneOf(lastWord(previous),
		"reset", "verify", "verification", "confirm", "activate", "invite", "invites", "invitation", "invitations",
		"unsubscribe", "magic", "key", "code", "hook", "hooks", "webhook", "share")
}
