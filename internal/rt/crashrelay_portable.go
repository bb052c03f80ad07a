//go:build unix && !go1.28 && !diag_portable && !linux

package rt

// relayCrashOutput has no way here to come between the runtime and the file.
func relayCrashOutput(file int, _ *CrashSeal) (output int) { return file }
