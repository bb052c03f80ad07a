//go:build linux && (amd64 || arm64) && !go1.27 && !diag_portable

package rt

// countWords is the length of runtime.memRecordCycle.
const countWords = 4

// memProfileRecord is internal/profilerecord.MemProfileRecord.
type memProfileRecord struct {
	allocBytes, _ int64
	allocs, frees int64
	stack         []uintptr
}

func (r *memProfileRecord) hasSize(size int64) bool { return r.allocBytes == r.allocs*size }
