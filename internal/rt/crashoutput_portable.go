//go:build !(unix && !go1.28 && !diag_portable)

package rt

import (
	"errors"
	"os"
)

// CrashOutput is the runtime's one descriptor for a copy of a crash's text, as it was last seen.
type CrashOutput struct {
	// Ours says that it is the file that was offered, and not the host's.
	Ours bool
	FD   int
}

// OfferCrashOutput fails: debug.SetCrashOutput would close a crash output of the host's,
// and cannot tell whether there is one.
func OfferCrashOutput(*os.File) (CrashOutput, error) {
	return CrashOutput{}, errors.New("this build of diagpipe cannot take the crash output without undoing the program's own")
}

// IsCurrent reports whether c is still the crash output.
func (CrashOutput) IsCurrent() bool { return false }

// Withdraw undoes OfferCrashOutput.
func (CrashOutput) Withdraw() {}
