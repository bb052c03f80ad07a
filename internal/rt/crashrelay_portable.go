//go:build unix && !go1.28 && !diag_portable && !(linux && (amd64 || arm64))

package rt

// boundCrashOutput has no way here to bound what the runtime writes.
func boundCrashOutput(file int) (output int) { return file }
