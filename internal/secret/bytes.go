package secret

import "strings"

// byteSet is a set of bytes, for scans that must be quick.
type byteSet [256]bool

func setOf(members string) (set byteSet) {
	for i := range len(members) {
		set[members[i]] = true
	}
	return set
}

const (
	digitBytes  = "0123456789"
	letterBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

var (
	digits        = setOf(digitBytes)
	hexDigits     = setOf(digitBytes + "abcdefABCDEF")
	letters       = setOf(letterBytes)
	alphanumerics = setOf(letterBytes + digitBytes)
	wordBytes     = setOf(letterBytes + digitBytes + "_-")
	blanks        = setOf(" \t")
	spaces        = setOf(" \t\r\n")
	lineEnds      = setOf("\r\n")
	quotes        = setOf("\"'`")
)

// skip returns the index of the first byte from i on that is not in the set, or len(s).
func (set *byteSet) skip(s string, i int) int {
	for i < len(s) && set[s[i]] {
		i++
	}
	return i
}

// find returns the index of the first byte from i on that is in the set, or len(s).
func (set *byteSet) find(s string, i int) int {
	for i < len(s) && !set[s[i]] {
		i++
	}
	return i
}

// all reports whether s is made of the set's bytes, and is not empty.
func (set *byteSet) all(s string) bool { return s != "" && set.skip(s, 0) == len(s) }

// at returns s[i], or 0 outside s.
func at(s string, i int) byte {
	if uint(i) < uint(len(s)) {
		return s[i]
	}
	return 0
}

func isLower(c byte) bool { return 'a' <= c && c <= 'z' }
func isUpper(c byte) bool { return 'A' <= c && c <= 'Z' }

func hasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}

// isOneOf reports whether word is in the list, in any case.
func isOneOf(word string, list ...string) bool {
	for _, listed := range list {
		if len(listed) == len(word) && strings.EqualFold(listed, word) {
			return true
		}
	}
	return false
}

// lowered returns a short word in lower case, for a switch. It returns nothing of a longer one.
func lowered(room *[12]byte, word string) []byte {
	if len(word) > len(room) {
		return nil
	}
	for i := range len(word) {
		room[i] = word[i] | 0x20
	}
	return room[:len(word)]
}
