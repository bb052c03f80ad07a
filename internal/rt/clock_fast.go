//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package rt

import _ "unsafe" // for go:linkname

// Fast reports whether this build uses the runtime's internals.
const Fast = true

// Now reads the monotonic clock, in nanoseconds. It is always positive, and in
// this build it is CLOCK_MONOTONIC, as the runtime's own timestamps are.
//
//go:linkname Now runtime.nanotime
func Now() int64
