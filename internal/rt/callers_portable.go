//go:build !(linux && (amd64 || arm64) && !go1.28 && !diag_portable)

package rt

import "runtime"

// Callers fills pcs, which must not be empty, with the calling goroutine's return
// addresses, leaf first. It returns how many, and whether they reach the root.
func Callers(pcs []uintptr) (n int, whole bool) {
	n = runtime.Callers(2, pcs)
	return n, n < len(pcs)
}
