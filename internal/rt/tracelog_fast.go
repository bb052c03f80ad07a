//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package rt

import (
	"context"
	"runtime/trace"
	"unsafe"
)

// TraceLog is [trace.Log] for a message that may stay on the caller's stack. The runtime
// copies it before it returns, which the compiler cannot see.
func TraceLog(category string, message []byte) {
	trace.Log(context.Background(), category, unsafe.String(unseen(unsafe.SliceData(message)), len(message)))
}

// unseen returns p, in a way that escape analysis does not follow.
//
//go:nosplit
//go:nocheckptr
func unseen(p *byte) *byte {
	address := uintptr(unsafe.Pointer(p))
	return *(**byte)(unsafe.Pointer(&address))
}
