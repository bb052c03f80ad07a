package packed

import "github.com/diagpipe/diagpipe/internal/event"

// WalkedStack returns the frames of a stack that was taken inside the write path,
// as a record would have them, or nil if it is empty.
func (u *Unpacker) WalkedStack(pcs []uintptr) *event.Stack {
	if len(pcs) == 0 {
		return nil
	}
	return u.walked.get(pcBytes(pcs), unpackWalkedStack)
}
