//go:build !go1.28 && !diag_portable

package rt

import _ "unsafe" // for go:linkname

//go:linkname swapCrashFD runtime.setCrashFD
func swapCrashFD(fd uintptr) (previous uintptr)

// hasCrashOutput reports whether anybody has set a crash output.
func hasCrashOutput() bool {
	const none = ^uintptr(0)
	fd := swapCrashFD(none)
	if fd != none {
		swapCrashFD(fd)
	}
	return fd != none
}
