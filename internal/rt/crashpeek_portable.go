//go:build !((unix || windows) && !go1.28 && !diag_portable)

package rt

// hasCrashOutput would report whether anybody has set a crash output, which the public API does not tell.
func hasCrashOutput() bool { return false }
