//go:build !(linux && (amd64 || arm64) && !go1.28 && !diag_portable)

package rt

import "github.com/diagpipe/diagpipe/internal/memory"

// bucketReader fails its probe, so that an [AllocReader] uses runtime.MemProfile.
type bucketReader struct{}

func (bucketReader) read(*memory.Account) (n int, ok bool) { return 0, true }
func (bucketReader) probe() bool                           { return false }
func (bucketReader) bucket(int) AllocBucket                { return AllocBucket{} }
