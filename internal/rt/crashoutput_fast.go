//go:build unix && !go1.28 && !diag_portable

package rt

import (
	"errors"
	"os"
	"syscall"
	_ "unsafe" // for go:linkname
)

// swapCrashFD is what debug.SetCrashOutput calls. That function closes the descriptor
// that it replaces, so it cannot be used without the risk of undoing the host's.
//
//go:linkname swapCrashFD runtime.setCrashFD
func swapCrashFD(fd uintptr) (previous uintptr)

const noFD = ^uintptr(0)

// CrashOutput is the runtime's one descriptor for a copy of a crash's text, as it was last seen.
type CrashOutput struct {
	// Ours says that it is the file that was offered, and not the host's.
	Ours bool
	FD   int
	file fileID
}

type fileID struct{ device, inode uint64 }

func fileOf(fd int) (id fileID) {
	var stat syscall.Stat_t
	if syscall.Fstat(fd, &stat) == nil {
		id = fileID{uint64(stat.Dev), uint64(stat.Ino)} //nolint:unconvert // their types differ between systems
	}
	return id
}

// OfferCrashOutput makes f the crash output, unless the host has set one. A host that sets
// one later replaces ours in the usual way. The seal must have been reset, and stay until
// Withdraw. The portable build needs the last argument.
func OfferCrashOutput(f *os.File, seal *CrashSeal, _ func() bool) (CrashOutput, error) {
	syscall.ForkLock.RLock() // so that no child inherits the copy
	fd, err := syscall.Dup(int(f.Fd()))
	if err == nil {
		syscall.CloseOnExec(fd)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return CrashOutput{}, errors.Join(errors.New("cannot duplicate the crash file's descriptor"), err)
	}
	fd = relayCrashOutput(fd, seal)
	ours := CrashOutput{Ours: true, FD: fd, file: fileOf(fd)}
	hosts := swapCrashFD(uintptr(fd))
	if hosts == noFD {
		return ours, nil
	}
	hosts = exchange(uintptr(fd), hosts)
	return CrashOutput{FD: int(hosts), file: fileOf(int(hosts))}, nil
}

// exchange puts next in the place of old, which it closes, and returns next. If the host
// has replaced old meanwhile, the host's descriptor stays and is returned, and next is closed.
func exchange(old, next uintptr) uintptr {
	found := swapCrashFD(next)
	if found == old {
		_ = syscall.Close(int(old)) // nothing was written to it
		return next
	}
	swapCrashFD(found)
	if next != noFD {
		_ = syscall.Close(int(next)) // as the host's call would have
	}
	return found
}

// IsCurrent reports whether c is still the crash output. It goes by the descriptor's being
// open, since debug.SetCrashOutput closes the one that it replaces.
func (c CrashOutput) IsCurrent() bool { return c.file != fileID{} && fileOf(c.FD) == c.file }

// Withdraw undoes OfferCrashOutput, and leaves a crash output of the host's alone.
func (c CrashOutput) Withdraw() {
	if c.Ours && c.IsCurrent() {
		exchange(uintptr(c.FD), noFD)
	}
}
