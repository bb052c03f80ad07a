//go:build !(linux && (amd64 || arm64) && !go1.28 && !diag_portable)

package rt

// Read reports false: this build cannot tell which link a call is for.
func (*ContextCall) Read() bool { return false }
