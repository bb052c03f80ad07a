package secret

import "strings"

// phrase is the wording that goes before a secret with no name or shape of its own.
type phrase struct {
	before string // starts a word
	after  string // its last occurrence ends the secret; without one, the message does
	kind   phraseKind
}

type phraseKind uint8

const (
	beforeCredential phraseKind = iota
	beforeValue                 // of a statement
	beforeSetting               // it ends in a quote, and counts only near a secret's name
	beforeQuotes                // it shows that a database is speaking, and may quote a value later
)

// phrases are listed by their first byte.
var phrases = func() (index [128][]phrase) {
	list := []phrase{
		{before: `invalid port ":`, after: `" after host`}, // net/url, of a password with a / in it
		{before: `invalid URL escape "`, after: `"`},
		{before: "-----BEGIN ", after: "-----END"},
		{before: "with args beginning with: "},                            // Redis, of any command that it does not know
		{before: "unable to encode ", after: " into ", kind: beforeValue}, // pgx
		{before: "LINE 1: ", kind: beforeValue},
		{before: "syntax error\n  ", kind: beforeValue},                     // SQLite's shell
		{before: "dup key: ", kind: beforeValue},                            // MongoDB
		{before: `Duplicate key "`, after: `" violates`, kind: beforeValue}, // DuckDB
		{before: "STRING constant (", after: ") for ", kind: beforeValue},   // Cassandra
	}
	for _, opening := range []string{`parsing "`, `converting '`, `invalid value "`, `invalid argument "`, `field value "`} { // strconv, envconfig, flag, pflag, net/http
		list = append(list, phrase{before: opening, kind: beforeSetting})
	}
	for _, opening := range []string{
		"pq: ", "ERROR: ", "DETAIL: ", "Key (", "Failing row ", "invalid input syntax", "invalid input value", // PostgreSQL
		"Error 1", "Error 3", "Error 4", "ERROR 1", "ERROR 3", "ERROR 4", "Duplicate entry ", "Incorrect ", "Truncated incorrect ", // MySQL
		"SQL logic error", "unrecognized token: ", "no such column: ", "near ", "path error", // SQLite
		"mssql: ", "duplicate key ", "ORA-", "Exception: ", "sql: ", "ERR ",
		"Conversion Error: ", "Constraint Error: ", "Parser Error: ", "Binder Error: ", "Input Error: ", // DuckDB
		"code: ", "no viable alternative ", "mismatched input ", // ClickHouse, Cassandra
	} {
		list = append(list, phrase{before: opening, kind: beforeQuotes})
	}
	for _, p := range list {
		index[p.before[0]] = append(index[p.before[0]], p)
	}
	return index
}()

func (s *textScanner) phrase(start int) int {
	rest := s.text[start:]
	for i := range phrases[rest[0]] {
		p := &phrases[rest[0]][i]
		if at(rest, 1) != p.before[1] || !strings.HasPrefix(rest, p.before) || s.keepsValues && p.kind != beforeCredential && p.kind != beforeSetting {
			continue
		}
		from := start + len(p.before)
		if p.kind == beforeQuotes {
			s.fromDatabase = s.fromDatabase || confirms(p.before, s.text[from:])
			return 0
		}
		if p.kind == beforeSetting {
			return s.badSetting(start, from-1)
		}
		inside := s.message(from)
		if n := strings.LastIndex(inside, p.after); n >= 0 {
			inside = inside[:n]
		}
		end := s.replace(from, from+len(inside), Mask)
		if quotes[at(s.text, end)] { // it closes the value, and opens none
			end++
		}
		return end
	}
	return 0
}

// badSetting masks a quoted value that could not be used, if the words round it name a secret, as in
// `DB_PASSWORD: strconv.Atoi: parsing "x"` and `invalid value "x" for flag -password`.
func (s *textScanner) badSetting(start, quote int) int {
	const near, longest = 64, 2048
	from, to, _ := enclosed(s.text[:min(len(s.text), quote+longest)], quote)
	after := strings.TrimPrefix(s.text[to:min(len(s.text), to+near)], s.text[quote:quote+1])
	if !hasSecretsName(s.text[max(0, start-near):start]) && (!strings.HasPrefix(after, " for ") || !hasSecretsName(after)) {
		return 0
	}
	return s.replace(from, to, Mask)
}

// hasSecretsName looks for the name of a variable, a flag or a header. A plain word, as in "refresh token", is none.
func hasSecretsName(text string) bool {
	for i := 0; i < len(text); i++ {
		word := text[i:wordBytes.skip(text, i)]
		if i += len(word); Name(word) && (strings.ContainsAny(word, "_-") || isUpper(word[0])) {
			return true
		}
	}
	return false
}

// isSnowflakeCode reports whether an error of Snowflake's begins here, as in "100038 (22018): ".
func isSnowflakeCode(text string) bool {
	return digits.skip(text, 0) == 6 && strings.HasPrefix(text[6:], " (") && alphanumerics.skip(text, 8) == 13 && strings.HasPrefix(text[13:], "): ")
}

// confirms looks at what follows an opening that others than databases use too.
func confirms(opening, rest string) bool {
	switch {
	case opening == "ERROR: ": // psql, or else pgx, whose code comes last
		next, _, _ := strings.Cut(rest, opening)
		return at(rest, 0) == ' ' || strings.Contains(next, "(SQLSTATE ")
	case opening == "code: ":
		return strings.HasPrefix(rest[digits.skip(rest, 0):], ", message: ")
	case opening == "near ":
		return quotes[at(rest, 0)]
	case digits[opening[len(opening)-1]]: // MySQL's codes have four digits, and HTTP's three
		return digits.skip(rest, 0) == 3
	}
	return true
}

// message returns the text from i on, less the stacks that follow the message of a panic.
func (s *textScanner) message(i int) string {
	if s.messageEnd <= i {
		message, _, _ := strings.Cut(s.text[i:], "\n\ngoroutine ")
		s.messageEnd = i + len(message)
	}
	return s.text[i:s.messageEnd]
}
