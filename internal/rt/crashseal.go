package rt

import (
	"crypto/rand"
	"crypto/subtle"
	"slices"
)

// CrashSeal is where a dying process puts the start of its crash's text, secrets and all, under a
// one-time pad. Neither the seal nor its pad tells anything without the other. Its memory must outlive the process.
type CrashSeal struct {
	// length is that of the text, and rest that of its outline in the crash file.
	length, rest uint32
	text         [64<<10 - 8]byte
}

// Reset empties the seal, and returns its new pad.
func (s *CrashSeal) Reset() (pad []byte) {
	s.length, s.rest = 0, 0
	_, _ = rand.Read(s.text[:]) // it never fails
	return slices.Clone(s.text[:])
}

// Open returns the start of a crash's text, and the offset at which the crash file goes on from there.
// With a pad that is not whole, there is none.
func (s *CrashSeal) Open(pad []byte) (text []byte, rest int64) {
	if len(pad) != len(s.text) || s.length > uint32(len(pad)) {
		return nil, 0
	}
	text = make([]byte, s.length)
	subtle.XORBytes(text, s.text[:s.length], pad)
	return text, int64(s.rest)
}
