package secret

// maxOutlined is how much of a line an outline looks at.
const maxOutlined = 2048

// Outline is a cruder [Text] for a dying process, in which nothing may allocate, write a pointer or
// grow the stack. It keeps only what cannot be a secret: plain words, and the frames of a stack.
// Any other word is masked, and after one that may lead up to a secret, so is the rest of the text.
//
// The zero value is at the start of a text. Every function here is nosplit, and calls no other kind.
type Outline struct{ withholding bool }

// leadingParts are the parts of a word, in lower case, after which a secret may come.
var leadingParts = func() []string {
	parts := append([]string{"key", "basic"}, shortNames...)
	for _, some := range nameParts {
		parts = append(parts, some...)
	}
	return parts
}()

// leadingVerbs begin a statement, in any case. Those of other statements count only in capitals.
var leadingVerbs = []string{"select", "delete", "insert", "upsert", "replace", "merge", "update", "create", "alter"}

var (
	plainBytes    = setOf(letterBytes + digitBytes + "_-.,*[]{}")
	openingBytes  = setOf("\"'`=(<%&\\")
	argumentBytes = setOf(digitBytes + "abcdefx{}, ?._+")
)

// Line writes the outline of the text's next line to out, as far as that has room, and returns its length.
//
//go:nosplit
//go:norace
func (o *Outline) Line(out, line []byte) (n int) {
	if isFrameLine(line) {
		return Put(out, 0, line)
	}
	masked := false
	for start := 0; start < len(line) && !o.withholding; {
		from := start
		for from < len(line) && spaces[line[from]] {
			from++
		}
		end := from
		for end < len(line) && !spaces[line[end]] {
			end++
		}
		plain := isPlainWord(line[from:end])
		o.withholding = end > maxOutlined || leadsToSecret(line, from, end) || !plain && holds(line[end:], '@') // a password may hold spaces
		switch {
		case plain && !o.withholding:
			n, masked = Put(out, n, line[start:end]), false
		case !masked:
			n, masked = Put(out, Put(out, n, line[start:from]), maskBytes), true
		}
		start = end
	}
	return n
}

var maskBytes = []byte(Mask)

// Put is copy for a dying process. It returns where the text ends in out.
//
//go:nosplit
//go:norace
func Put(out []byte, at int, text []byte) int {
	for i := 0; i < len(text) && at < len(out); i++ {
		out[at] = text[i]
		at++
	}
	return at
}

// HasPrefix is bytes.HasPrefix for a dying process.
//
//go:nosplit
//go:norace
func HasPrefix(text []byte, prefix string) bool {
	for i := range len(prefix) {
		if i == len(text) || text[i] != prefix[i] {
			return false
		}
	}
	return true
}

//go:nosplit
//go:norace
func holds(text []byte, c byte) bool {
	for _, found := range text {
		if found == c {
			return true
		}
	}
	return false
}

// isPlainWord takes a word, a number or a type, with no part that is long enough for a key.
//
//go:nosplit
//go:norace
func isPlainWord(word []byte) bool {
	run := 0
	for i, c := range word {
		if run++; !wordBytes[c] {
			run = 0
		}
		if run >= minKey || !plainBytes[c] && (c != ':' || i < len(word)-1 && word[0] != '[') {
			return false
		}
	}
	return true
}

// leadsToSecret reports whether any rule of [Text] could mask what follows line[from:end] because of it.
//
//go:nosplit
//go:norace
func leadsToSecret(line []byte, from, end int) bool {
	capitals := end-from > 2
	for i := from; i < end; i++ {
		c := line[i]
		if openingBytes[c] || c == '-' && (i == from || !wordBytes[line[i-1]]) && i+1 < end && !digits[line[i+1]] {
			return true
		}
		if capitals = capitals && 'A' <= c && c <= 'Z'; !letters[c] {
			continue
		}
		for p := range phrases[c] {
			if HasPrefix(line[i:], phrases[c][p].before) {
				return true
			}
		}
		if spellsOneOf(line[i:end], leadingParts) || (i == from || !letters[line[i-1]]) && spellsOneOf(line[i:end], leadingVerbs) {
			return true
		}
	}
	return capitals
}

// spellsOneOf reports whether the letters of a text begin with a word of the list, in any case.
//
//go:nosplit
//go:norace
func spellsOneOf(text []byte, list []string) bool {
	for _, word := range list {
		matched := 0
		for i := 0; i < len(text) && matched < len(word) && (!letters[text[i]] || text[i]|0x20 == word[matched]); i++ {
			if letters[text[i]] {
				matched++
			}
		}
		if matched == len(word) {
			return true
		}
	}
	return false
}

// isFrameLine takes either line of a frame in a stack that a panic's value carries:
// "\tmain.work(0x1, {0x2, 0x3})" or "\t\t/src/main.go:12 +0x1d".
//
//go:nosplit
//go:norace
func isFrameLine(line []byte) bool {
	if len(line) < 2 || line[0] != '\t' {
		return false
	}
	end, sign := len(line), byte(':')
	if line[1] != '\t' {
		if end, sign = end-1, '('; line[end] != ')' {
			return false
		}
	}
	for end > 1 && argumentBytes[line[end-1]] {
		end--
	}
	name := line[:end-1]
	if line[end-1] != sign || holds(name, ' ') || holds(name, ':') || holds(name, '=') {
		return false
	}
	if sign == '(' {
		return holds(name, '.') || HasPrefix(line, "\tpanic(")
	}
	return len(name) > 3 && (HasPrefix(name[len(name)-3:], ".go") || HasPrefix(name[len(name)-2:], ".s"))
}
