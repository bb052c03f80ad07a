package secret

import "strings"

// passwordFlagOf returns the one-letter flag that a program takes a password after, or "".
func passwordFlagOf(program string) string {
	switch program {
	case "mysql", "mysqldump", "mysqladmin", "mysqlimport", "mariadb", "mariadb-dump", "mariadb-admin", "sshpass", "docker", "podman", "helm", "az",
		"mongosh", "mongodump", "mongorestore", "mongoexport", "mongoimport", "cqlsh", "7z":
		return "-p"
	case "sqlcmd", "bcp", "zip", "unzip", "mosquitto_pub", "mosquitto_sub", "ipmitool":
		return "-P"
	case "redis-cli", "valkey-cli":
		return "-a"
	case "ldapsearch", "ldapadd", "ldapmodify":
		return "-w"
	case "smbclient":
		return "-U"
	case "curl":
		return "-u"
	}
	return ""
}

// command masks a password that is known only by its place in a command: after Bearer, after
// AUTH for Redis, or after the one-letter flag of a program that was named before it.
func (s *textScanner) command(start, end int) int {
	text, from := s.text, end+1
	word := text[start:end]
	if flag := passwordFlagOf(word); flag != "" {
		s.passwordFlag = flag
		return 0
	}
	switch word {
	case "AUTH", "auth": // which may have a user's name or a mechanism first
		user := spaces.find(text, min(from, len(text)))
		if at(text, end) != ' ' || at(text, user) != ' ' {
			return 0
		}
		after := text[spaces.find(text, user+1):]
		if !isOneOf(text[from:user], "default", "plain", "xoauth2") && !strings.HasSuffix(text[:start], " 3 ") && !strings.HasPrefix(after, " WRONGPASS") ||
			word == "auth" && isOneOf(text[from:user], "plain") || text[user-1] == ':' {
			return 0
		}
		from = user + 1
	case "setuser", "SETUSER": // whose passwords begin with >
		rules := text[end:min(len(text), end+256)]
		n := strings.Index(rules, " >")
		if n < 0 {
			return 0
		}
		from = end + n + len(" >")
	case "Bearer":
		if at(text, end) != ' ' || isOneOf(text[from:letters.skip(text, from)], "token", "tokens", "auth", "authentication", "scheme", "prefix", "realm") {
			return 0
		}
	case "--user", "--proxy-user":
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
