package secret

import "strings"

var blockMarks = setOf("|>-") // of YAML

// valueBelow returns the start of the next line's text, if the line ends at i and that text is
// quoted or is one word. Otherwise it returns i.
func valueBelow(text string, i int) int {
	end := blockMarks.skip(text, i)
	if at(text, end) == '\r' {
		end++
	}
	if at(text, end) != '\n' {
		return i
	}
	from := blanks.skip(text, end+1)
	to := spaces.find(text, from)
	word := strings.TrimRight(text[from:to], "=")
	isAlone := word != "" && (to == len(text) || lineEnds[text[to]])
	if quotes[at(text, from)] || isAlone && word[0] != '/' && !strings.ContainsAny(word, ":=(") {
		return from
	}
	return i
}

var passphraseEnds = setOf(" \t\r\n,;\"()[]{}")

// passphraseEnd returns the end of a password of several words whose first is text[value:end],
// or 0 if they may as well be a sentence. isSure says that the first is a secret in any case.
func passphraseEnd(text string, name, value, end int, isSure bool) int {
	words, isSentence := 1, isSentenceWord(text[value:end])
	for at(text, end) == ' ' && !isSentence {
		word := text[end+1 : passphraseEnds.find(text, end+1)]
		if word == "" || strings.Contains(word, "=") {
			break
		}
		if isSentence = strings.Contains(word, ":") || isSentenceWord(word); !isSentence {
			words, end = words+1, end+1+len(word)
		}
	}
	before := strings.TrimRight(text[:name], " \t")
	startsLine := before == "" || before[len(before)-1] == '\n'
	if words > 1 && (isSure || !isSentence && (startsLine || words >= 4)) {
		return trimEnd(text, value, end)
	}
	return 0
}

// isSentenceWord reports whether messages are far more likely to have a word than passphrases are.
func isSentenceWord(word string) bool {
	word = strings.TrimRight(word, ".")
	return len(word) > 5 && (strings.HasSuffix(word, "ed") || strings.HasSuffix(word, "ing")) || strings.HasSuffix(word, "n't") ||
		isOneOf(word, "a", "an", "the", "is", "are", "was", "be", "has", "does", "must", "should", "may", "can", "cannot", "needs", "not", "no", "too",
			"and", "or", "at", "by", "for", "from", "in", "of", "on", "to", "with", "user", "value", "field", "length", "characters", "input",
			"bad", "wrong", "weak", "invalid", "incorrect", "empty", "unknown", "error", "failure", "mismatch", "timeout", "unavailable", "EOF")
}
