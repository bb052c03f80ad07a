//go:build !(linux && (amd64 || arm64) && !go1.28 && !diag_portable)

package rt

import (
	"context"
	"runtime/trace"
)

// TraceLog is [trace.Log] for a message in bytes.
func TraceLog(category string, message []byte) {
	trace.Log(context.Background(), category, string(message))
}
