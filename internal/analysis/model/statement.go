package model

import (
	"slices"
	"strings"
	"unicode"
)

// lockLevel is how much of a table a statement locks until its transaction ends.
type lockLevel uint8

const (
	noLock lockLevel = iota
	someRows
	wholeTable
)

// Statement is what the text of an SQL statement says of the locks that it takes.
type Statement struct {
	Text  string
	Table string // that it changes, or else the first that it reads; without its schema
	locks lockLevel
}

// tableAfter lists the words that a table's name follows, and what that statement locks.
var tableAfter = map[[2]string]lockLevel{
	{"update", ""}: someRows, {"delete", "from"}: someRows, {"insert", "into"}: someRows, {"merge", "into"}: someRows,
	{"replace", "into"}: someRows, {"lock", ""}: wholeTable, {"truncate", ""}: wholeTable, {"alter", "table"}: wholeTable,
	{"drop", "table"}: wholeTable,
}

// ParseStatement takes any text. It is no SQL parser: what it finds only feeds a guess.
func ParseStatement(text string) *Statement {
	st := &Statement{Text: text}
	all := strings.FieldsFunc(strings.ToLower(withoutComments(text)), func(r rune) bool {
		return unicode.IsSpace(r) || strings.ContainsRune("(),;", r)
	})
	lockingRead := false
	for i, word := range all {
		rest := all[i+1:]
		switch {
		case len(rest) == 0:
		case word == "for" && slices.Contains([]string{"update", "share", "no", "key"}, rest[0]):
			lockingRead = true
		case word == "from" && st.Table == "":
			st.Table = tableName(rest)
		case lockingRead:
		case tableAfter[[2]string{word, rest[0]}] != noLock:
			st.Table, st.locks = tableName(rest[1:]), tableAfter[[2]string{word, rest[0]}]
			return st
		case tableAfter[[2]string{word, ""}] != noLock && (i == 0 || word == "update"):
			st.Table, st.locks = tableName(rest), tableAfter[[2]string{word, ""}]
			return st
		}
	}
	if lockingRead {
		st.locks = someRows
	}
	return st
}

func tableName(rest []string) string {
	for _, word := range rest {
		if !slices.Contains([]string{"table", "tables", "only", "if", "exists", "select"}, word) {
			return strings.Trim(word[strings.LastIndexByte(word, '.')+1:], "\"`[]")
		}
	}
	return ""
}

func withoutComments(text string) string {
	var b strings.Builder
	for text != "" {
		switch {
		case strings.HasPrefix(text, "--"):
			_, text, _ = strings.Cut(text, "\n")
			b.WriteByte(' ')
		case strings.HasPrefix(text, "/*"):
			_, text, _ = strings.Cut(text, "*/")
			b.WriteByte(' ')
		default:
			b.WriteByte(text[0])
			text = text[1:]
		}
	}
	return b.String()
}

// Blocks reports whether a transaction that ran st can make another statement wait.
func (st *Statement) Blocks(other *Statement) bool {
	return st.Table != "" && st.Table == other.Table && (st.locks == wholeTable || st.locks == someRows && other.locks != noLock)
}
