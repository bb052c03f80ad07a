package secret

import "strings"

// maxLogin bounds a user's name and password together, and so how far ahead an @ is looked for.
const maxLogin = 2048

var (
	authorityEnds = setOf("/?#")
	partEnds      = setOf("/?# \t\r\n\"'`\\<>,;()")
	pathEnds      = setOf(" \t\r\n\"<>")
	schemeBytes   = setOf(letterBytes + digitBytes + "+-.:")
)

// url takes the user and password out of a URL whose scheme ends at colon. The scan goes on
// at its path.
func (s *textScanner) url(colon int) int {
	if !strings.HasPrefix(s.text[colon:], "://") {
		return 0
	}
	scheme, start := colon, colon+len("://")
	for scheme > 0 && schemeBytes[s.text[scheme-1]] {
		scheme--
	}
	if start > s.urlEnd {
		s.urlEnd = urlEnd(s.text, start, at(s.text, scheme-1))
	}
	s.part, s.hasScheme = "", true
	rest := s.text[start:min(s.urlEnd, start+maxLogin)]
	authority := rest[:authorityEnds.find(rest, 0)]
	_, port, hasColon := strings.Cut(authority, ":")
	if at(authority, 0) == '[' { // an IPv6 address
		return start
	}
	if !strings.Contains(authority, "@") {
		// A password with a /, ? or # in it looks like a port, and need not be followed by its @.
		afterPort := strings.TrimLeft(port, digitBytes)
		badPort := afterPort != "" && !strings.Contains(",;", afterPort[:1]) && strings.Trim(afterPort, ".:)]}'") != ""
		switch {
		case badPort && !strings.Contains(rest, "@"):
			return s.brokenLogin(start, start+len(authority)-len(port), start+len(rest))
		case !badPort && (!hasColon || port != "" && hasPrefixFold(s.text[scheme:], "http") || strings.HasPrefix(afterPort, ";")):
			return start
		}
	}
	if n := strings.LastIndexByte(authority, '@'); n >= 0 && hasPrefixFold(s.text[scheme:], "http") && strings.ContainsAny(authority[n:], ".:") {
		rest = authority // the web's paths hold an @ more often than its passwords hold a /
	}
	if n := loginLength(rest); n > 0 {
		return s.replace(start, start+n, "")
	}
	return start
}

// brokenLogin masks a password that has no @ before its URL seems to end: it was cut short, or
// holds a space or a quote.
func (s *textScanner) brokenLogin(user, password, end int) int {
	ahead := s.text[end:min(len(s.text), end+64)]
	if n := strings.IndexByte(ahead, '@'); n >= 0 && !strings.Contains(ahead[:n], ": ") && !strings.Contains(ahead[:n], "\n") {
		end += n
		s.urlEnd = urlEnd(s.text, end, 0)
		return s.replace(user, end+loginLength(s.text[end:s.urlEnd]), "")
	}
	return s.replace(password, end, Mask)
}

// loginLength measures "user:password@", where the password may hold any character. An @ in a
// value of the query is not its end.
func loginLength(url string) int {
	first := strings.IndexByte(url, '@')
	if first < 0 {
		return 0
	}
	if query := strings.IndexByte(url[first:], '?'); query >= 0 {
		if value := strings.IndexByte(url[first+query:], '='); value >= 0 {
			url = url[:first+query+value]
		}
	}
	return strings.LastIndexByte(url, '@') + 1
}

// urlEnd returns the end of a URL that goes on at i. One that follows a double quote may hold
// spaces, and escaped quotes.
func urlEnd(text string, i int, before byte) int {
	for ; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && at(text, i+1) == '"':
			i++
		case c == '\n', before != '"' && spaces[c], c == '"' && !alphanumerics[at(text, i+1)]:
			return i
		}
	}
	return len(text)
}

// login masks the password in user:password@host, which has no scheme, as MySQL's driver takes
// it; or in Oracle's user/password@host:port. user is sign where no word goes before it.
func (s *textScanner) login(user, sign int) int {
	if s.nextAt < sign {
		s.nextAt = len(s.text)
		if n := strings.IndexByte(s.text[sign:], '@'); n >= 0 {
			s.nextAt = sign + n
		}
	}
	if s.nextAt == len(s.text) || s.nextAt-sign > 128 || strings.HasPrefix(s.text[sign:], "://") {
		return 0
	}
	ahead := s.text[sign+1 : min(len(s.text), sign+256)]
	field := ahead[:spaces.find(ahead, 0)]
	if socket := strings.Index(ahead, "@tcp("); socket > len(field) && field != "" && !strings.Contains(ahead[len(field):socket], ":") {
		field = ahead[:socket+1]
	}
	n := loginLength(field)
	if n < 2 || strings.Contains(field[:n], "://") {
		return 0
	}
	isSocket := strings.HasPrefix(ahead[n:], "tcp(") || strings.HasPrefix(ahead[n:], "unix(")
	if !isSocket && (user == sign || isOneOf(lastWord(s.text[user:sign]), "mail", "email", "mailto", "to", "from", "cc")) {
		return 0
	}
	if host := field[n:]; strings.HasPrefix(host, "sha256:") || at(host, 0) == 'v' && digits[at(host, 1)] { // an image or a module
		return 0
	}
	if s.text[sign] == '/' && !strings.Contains(strings.TrimRight(field[n:], ":"), ":") {
		return 0
	}
	return s.replace(sign+1, sign+n, Mask)
}

// slash masks the part of a path that follows it, or the keys in a file's whole path.
func (s *textScanner) slash(i int) int {
	if i >= s.urlEnd {
		end := pathEnds.find(s.text, i)
		if isFile(s.text[i:end]) && !strings.ContainsAny(s.text[i:end], "=?") && !followsMethod(s.text[:i]) {
			if bin := strings.LastIndex(s.text[i:end], "bin/"); bin >= 0 {
				end = i + bin + len("bin/") // a program's name says what its flags mean
			}
			s.keysInFile(i, end)
			return end
		}
		s.urlEnd, s.part, s.hasScheme = end, "", false
	}
	previous, end := s.part, partEnds.find(s.text, i+1)
	s.part = strings.TrimRight(s.text[i+1:end], ".:]}")
	if !strings.ContainsAny(s.part, "=@") && !strings.HasPrefix(s.part, Mask[:len(Mask)-1]) && isSecretPart(previous, s.part) {
		return s.replace(i+1, i+1+len(s.part), Mask)
	}
	return 0
}

// query drops the query or fragment that starts at i. After a bare path it must hold an =,
// or "owner/name#12" would be taken for one.
func (s *textScanner) query(i int) int {
	if i >= s.urlEnd || !s.hasScheme && !strings.Contains(s.text[i:min(s.urlEnd, i+64)], "=") {
		return 0
	}
	if at(s.text, s.urlEnd) == '"' {
		return s.replace(i, s.urlEnd, "")
	}
	return s.replace(i, trimEnd(s.text, i, s.urlEnd), "")
}

// keysInFile masks the tokens in what looks like a file's path, but may be a request's. It asks
// for more than a URL's path does, since files are often named by hashes and UUIDs.
func (s *textScanner) keysInFile(start, end int) {
	if isSource(s.text[start:end]) {
		return
	}
	previous := ""
	for part := range strings.SplitSeq(s.text[start:end], "/") {
		name := strings.TrimRight(part, ".,:;)}'")
		if isKey(name) || holdsMixedToken(name) || looksRandom(name) && precedesCode(previous) {
			s.replace(start, start+len(name), Mask)
		}
		previous, start = part, start+len(part)+1
	}
}

// holdsMixedToken reports whether part has a long run of random letters in both cases.
func holdsMixedToken(part string) bool {
	for i := 0; i < len(part); i++ {
		run := part[i:alphanumerics.skip(part, i)]
		if len(run) >= minKey && hasBothCases(run) && 5*oddPairs(run) >= 2*len(run) {
			return true
		}
		i += len(run)
	}
	return false
}

// followsMethod reports whether a path that comes after this text is a request's.
func followsMethod(before string) bool {
	before, spaced := strings.CutSuffix(before, " ")
	switch lastWord(before[max(0, len(before)-len(" DELETE")):]) {
	case "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE":
		return spaced
	}
	return false
}

func isSource(path string) bool {
	return strings.Contains(path, ".go:") || strings.Contains(path, ".s:")
}

// isFile reports whether a path is a line of source, or lies where systems keep files.
func isFile(path string) bool {
	root, _, _ := strings.Cut(path[1:], "/")
	return isSource(path) || strings.Contains(" etc home Users mnt nix opt proc root run srv sys tmp usr var ", " "+root[:min(len(root), 8)]+" ")
}
