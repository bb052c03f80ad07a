//go:build !(linux && (amd64 || arm64) && !go1.28 && !diag_portable)

package heapwalk

import "context"

// WaitReader cannot be had in this build.
type WaitReader struct{ NoHolders error }

// OpenWaits refuses, and says why.
func OpenWaits(WaitOptions) (*WaitReader, error) { return nil, errPortable }

// Look refuses.
func (*WaitReader) Look() error { return errPortable }

// Summary returns nothing.
func (*WaitReader) Summary() (fingerprint uint64, unjudged bool) { return 0, false }

// Judge refuses.
func (*WaitReader) Judge(context.Context) error { return errPortable }

// Describe refuses.
func (*WaitReader) Describe(context.Context, bool) (*Waits, error) { return nil, errPortable }

// Queues refuses.
func (*WaitReader) Queues() ([]Queue, error) { return nil, errPortable }

// DropScratch does nothing.
func (*WaitReader) DropScratch() int64 { return 0 }

// Close does nothing.
func (*WaitReader) Close() {}
