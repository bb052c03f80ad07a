package secret

import "strings"

// command masks a password that is known only by its place in a command: after Bearer, after
// AUTH for Redis, or after the one-letter flag of a program that was named before it.
func (s *textScanner) command(start, end int) int {
	text, from := s.text, end+1
	switch word := text[start:end]; word {
	case "mysql", "mysqldump", "mariadb", "sshpass", "docker", "mongosh":
		s.passwordFlag = "-p"
		return 0
	case "redis-cli":
		s.passwordFlag = "-a"
		return 0
	case "curl":
		s.passwordFlag = "-u"
		return 0
	case "AUTH", "auth": // which may have a user's name first
		user := spaces.find(text, min(from, len(text)))
		if at(text, end) != ' ' || at(text, user) != ' ' || text[from:user] != "default" && !strings.HasSuffix(text[:start], " 3 ") {
			return 0
		}
		from = user + 1
	case "Bearer":
		if at(text, end) != ' ' || isOneOf(text[from:letters.skip(text, from)], "token", "tokens", "auth", "authentication", "scheme", "prefix", "realm") {
			return 0
		}
	case "--user":
		if s.passwordFlag != "-u" || !blanks[at(text, end)] && at(text, end) != '=' {
			return 0
		}
	default:
		if word[0] != '-' || s.passwordFlag == "" || !strings.HasPrefix(word, s.passwordFlag) {
			return 0
		}
		from = blanks.skip(text, start+len(s.passwordFlag))
	}
	to := trimEnd(text, from, spaces.find(text, from))
	if strings.HasPrefix(text[from:], Mask) || at(text, from) == '-' || from == to {
		return 0
	}
	if inside, closing, ok := enclosed(text, from); ok {
		from, to = inside, closing
	}
	return s.replace(from, to, Mask)
}
