//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package rt

import "unsafe"

// OwnerInWords is [LabelOwner] for a reader of another goroutine's memory. It is given the first
// and the last word of what lies just past the labels, and returns 0 if no owner is hidden there.
func OwnerInWords(first, last uintptr) uint64 {
	if first != uintptr(unsafe.Pointer(&ownerKey)) {
		return 0
	}
	return uint64(last)
}
