//go:build !(linux && (amd64 || arm64) && !go1.28 && !diag_portable)

package rt

import "time"

// Fast reports whether this build uses the runtime's internals.
const Fast = false

var origin = time.Now().Add(-time.Hour)

// Now reads the monotonic clock, in nanoseconds. It is always positive.
func Now() int64 { return int64(time.Since(origin)) }
