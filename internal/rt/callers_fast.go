//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package rt

// Callers fills pcs, which must not be empty, with the calling goroutine's return
// addresses, leaf first. It returns how many, and whether they reach the root.
//
// It follows frame pointers, and takes no step that does not lead up the
// goroutine's own stack: in a call from C, or after a fault, the chain can
// point anywhere. Being assembly, it cannot be preempted, so the stack holds still.
//
//go:noescape
func Callers(pcs []uintptr) (n int, whole bool)
