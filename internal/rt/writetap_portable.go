//go:build !(linux && (amd64 || arm64) && !go1.28 && !diag_portable)

package rt

import "io"

// Frameless returns nil, since it takes assembly to hide a frame.
func (*WriteTap) Frameless() io.Writer { return nil }
