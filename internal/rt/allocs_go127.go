//go:build linux && (amd64 || arm64) && go1.27 && !go1.28 && !diag_portable

package rt

// countWords is the length of runtime.memRecordCycle.
const countWords = 2

// memProfileRecord is internal/profilerecord.MemProfileRecord.
type memProfileRecord struct {
	size          int64
	allocs, frees int64
	stack         []uintptr
}

func (r *memProfileRecord) hasSize(size int64) bool { return r.size == size }
