//go:build !(unix && !go1.28 && !diag_portable)

package rt

import (
	"os"
	"runtime/debug"
	"sync"
)

// CrashOutput is the runtime's one descriptor for a copy of a crash's text, as it was last seen.
type CrashOutput struct {
	// Ours says that it is the file that was offered, and not the host's.
	Ours bool
	// FD is -1, since the public API does not tell it.
	FD int
}

// offered reports whether the runtime still has the last file that it was given. It is nil
// if there has been none, or that one was withdrawn.
var offered struct {
	sync.Mutex
	isOpen func() bool
}

// OfferCrashOutput makes f the crash output, unless the host is known to have set one.
// isOpen reports whether any copy of f's descriptor is open: debug.SetCrashOutput closes the
// one that it replaces, and that is the only sign of a later call of the host's.
func OfferCrashOutput(f *os.File, _ *CrashSeal, isOpen func() bool) (CrashOutput, error) {
	offered.Lock()
	defer offered.Unlock()
	if offered.isOpen != nil || hasCrashOutput() {
		return CrashOutput{FD: -1}, nil
	}
	if err := debug.SetCrashOutput(f, debug.CrashOptions{}); err != nil {
		return CrashOutput{}, err
	}
	offered.isOpen = isOpen
	return CrashOutput{Ours: true, FD: -1}, nil
}

// IsCurrent reports whether c is still the crash output. The host's is taken to stay.
func (c CrashOutput) IsCurrent() bool {
	offered.Lock()
	defer offered.Unlock()
	return !c.Ours || offered.isOpen != nil && offered.isOpen()
}

// Withdraw undoes OfferCrashOutput, and leaves a crash output of the host's alone.
func (c CrashOutput) Withdraw() {
	offered.Lock()
	defer offered.Unlock()
	if c.Ours && offered.isOpen != nil && offered.isOpen() {
		_ = debug.SetCrashOutput(nil, debug.CrashOptions{}) // only copying a descriptor can fail
		offered.isOpen = nil
	}
}
