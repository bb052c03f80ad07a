package secret

import "strings"

// usualPairs has, for each letter, those that often follow it in words.
var usualPairs = func() (pairs [26]uint32) {
	for first, seconds := range strings.Fields(`
		bcdfghijklmnprstuvwxyz abeijlorsuy acehiklorstuy adegilmorsuvy abcdefgilmnopqrstuvwxy aefilortuy aeghilnorsu
		aeilmnortuy abcdefgklmnoprstvxz aeiosu aeilnosuy adefiklmopstuvy abeilmopsuy acdefghiklmnostuvyz abcdefgiklmnoprstuvwxy
		aehiloprstu u abcdefgiklmnoprstuvwy acehiklmnopstuwyz acehilmoprstuwyz abcdefgilmnprst aeio aehinors aceipt aceilmnopst aeioy`) {
		for _, second := range seconds {
			pairs[first] |= 1 << (second - 'a')
		}
	}
	return pairs
}()

// oddPairs counts the neighbours in a run of letters and digits that words seldom have: a
// letter beside a digit, a capital that starts no word, two letters such as "qx". About six
// in ten pairs of a random token are odd, and under one in ten of a name's.
func oddPairs(run string) (n int) {
	for i := 1; i < len(run); i++ {
		switch a, b := run[i-1], run[i]; {
		case digits[a] || digits[b]:
			if digits[a] != digits[b] {
				n++
			}
		case isLower(a) && isUpper(b):
			if !isLower(at(run, i+1)) || !isLower(at(run, i+2)) {
				n++
			}
		case usualPairs[a|0x20-'a']&(1<<(b|0x20-'a')) == 0:
			n++
		}
	}
	return n
}

// minToken is the length of the shortest text that is taken for a token by its shape alone.
const minToken = 12

// looksRandom reports whether a part of a path is, or holds, what a machine made up.
func looksRandom(part string) bool {
	if len(part) < minToken {
		return false
	}
	var total, odd, hex int
	for i := 0; i < len(part); i++ {
		if part[i] == '%' {
			i += 2 // an escaped byte is no letter
			continue
		}
		end := alphanumerics.skip(part, i)
		run := part[i:end]
		n, o := len(run), oddPairs(run)
		if hexDigits.all(run) {
			hex += n
		}
		switch {
		case digits.all(run): // any int64 is an id
			if n >= 20 {
				return true
			}
		case n >= minToken && 2*o >= n, n >= 16 && (4*o >= n || hexDigits.all(run)), n >= 24 && 7*o >= n:
			return true
		}
		total, odd, i = total+n, odd+o, end
	}
	return total >= 16 && 3*odd >= total || hex >= 32 // the second is a UUID
}

// issuedPrefixes begin the keys of well-known services. eyJ begins a JSON Web Token.
var issuedPrefixes = []string{
	"eyJ", "AKIA", "ASIA", "AIza", "ya29", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "xox", "xapp-",
	"sk-", "sk_", "rk_", "whsec_", "npm_", "pypi-", "hf_", "dop_v1_", "shpat_",
}

const minKey = 16

// isKey reports whether a word in free text is a key by its shape alone. It asks for more than
// looksRandom does, since logs are searched by trace ids, UUIDs and hashes.
func isKey(word string) bool {
	if len(word) < minKey {
		return false
	}
	for _, prefix := range issuedPrefixes {
		if word[0] == prefix[0] && strings.HasPrefix(word, prefix) && (digits.find(word, 0) < len(word) || looksRandom(word) || isUpper(word[2])) {
			return true
		}
	}
	return len(word) >= 32 && hasBothCases(word) && looksRandom(word)
}

// hasBothCases counts only the letters that are no hex digits.
func hasBothCases(word string) bool {
	return strings.ContainsAny(word, "ghijklmnopqrstuvwxyz") && strings.ContainsAny(word, "GHIJKLMNOPQRSTUVWXYZ")
}

// isWord reports whether s could be a word of a sentence, or several joined by punctuation.
func isWord(s string) bool {
	for i := range len(s) {
		switch c := s[i]; {
		case isLower(c), c >= 0x80, c == '-', c == '/', c == '.', c == '_', c == '\'':
		case isUpper(c) && !isLower(at(s, i-1)):
		default:
			return false
		}
	}
	return !looksRandom(s)
}
