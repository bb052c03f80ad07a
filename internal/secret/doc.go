// Package secret is the one place that decides what is a secret, and takes it out of
// what is about to be stored.
//
// A secret is known by its name (password=…), by its place (in a URL, after Bearer,
// quoted back by a database) or by its shape (a long run of random characters). Each
// function returns its argument, and allocates nothing, if it finds none. Its time is
// linear in the length of the text.
package secret

// Mask stands where a secret was.
const Mask = "[redacted]"

// edit builds a copy of text with some parts replaced, from left to right.
type edit struct {
	text string
	out  []byte // nil until the first replacement
	done int    // how much of text is in out, or was replaced
}

// replace puts with in place of text[from:to], and returns to.
func (e *edit) replace(from, to int, with string) int {
	if e.out == nil {
		e.out = make([]byte, 0, len(e.text)+len(Mask))
	}
	e.out = append(append(e.out, e.text[e.done:from]...), with...)
	e.done = to
	return to
}

func (e *edit) result() string {
	if e.out == nil {
		return e.text
	}
	return string(append(e.out, e.text[e.done:]...))
}
