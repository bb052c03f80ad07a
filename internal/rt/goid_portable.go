//go:build !(linux && (amd64 || arm64) && !go1.28 && !diag_portable)

package rt

// GoroutineID returns the number that a traceback gives the calling goroutine, or 0 if
// that cannot be had cheaply.
func GoroutineID() uint64 { return 0 }
