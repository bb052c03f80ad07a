//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package rt

import (
	"sync/atomic"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/memory"
)

// bucketReader reads the runtime's own buckets. Each is a header, a stack, and four sets
// of counts: the published one, and three that wait for a collection. Buckets lie
// outside the heap, and are never moved or freed. The records that runtime/pprof is
// given point at their stacks, which is how we find them.
type bucketReader struct {
	records []memProfileRecord // newest first
	probed  bool
}

// bucketHeader is runtime.bucket.
type bucketHeader struct {
	_, older, kind, _, size, depth uintptr
}

const (
	heapBucketKind = 1
	// defaultStackDepth is the default of GODEBUG=profstackdepth.
	defaultStackDepth = 128
)

// bucketCounts is runtime.memRecord. Each set begins with allocations and frees.
type bucketCounts [4][countWords]atomic.Int64

//go:linkname memProfileInternal runtime.pprof_memProfileInternal
func memProfileInternal(records []memProfileRecord, withUnused bool) (n int, ok bool)

func (b *bucketReader) read(account *memory.Account) (n int, ok bool) {
	b.records, ok = readGrowing(b.records, account, memProfileInternal)
	return len(b.records), ok
}

// locate finds the parts of the bucket of a record whose stack is not empty.
//
//go:nocheckptr
func locate(r *memProfileRecord) (*bucketHeader, *bucketCounts) {
	stack := unsafe.Pointer(unsafe.SliceData(r.stack))
	return (*bucketHeader)(unsafe.Add(stack, -int(unsafe.Sizeof(bucketHeader{})))),
		(*bucketCounts)(unsafe.Add(stack, len(r.stack)*int(unsafe.Sizeof(uintptr(0)))))
}

// probe checks the layout against what the runtime says of the same buckets. It does so
// at each reading, until there have been enough buckets to be sure.
func (b *bucketReader) probe() bool {
	const enough = 64
	if b.probed {
		return true
	}
	var adjacent bool
	for i := range b.records {
		r := &b.records[i]
		if len(r.stack) == 0 {
			return false
		}
		header, counts := locate(r)
		if header.kind != heapBucketKind || header.depth != uintptr(len(r.stack)) || !r.hasSize(int64(header.size)) ||
			counts[0][0].Load() < r.allocs || counts[0][1].Load() < r.frees {
			return false
		}
		if i+1 < len(b.records) && len(b.records[i+1].stack) > 0 {
			older, olderCounts := locate(&b.records[i+1])
			// A P makes its buckets end to end, which shows how long the counts are.
			start, olderEnd := uintptr(unsafe.Pointer(header)), uintptr(unsafe.Pointer(olderCounts))+unsafe.Sizeof(*counts)
			if header.older != uintptr(unsafe.Pointer(older)) || header.older < start && start < olderEnd {
				return false
			}
			adjacent = adjacent || start == olderEnd
		}
	}
	b.probed = len(b.records) >= enough && adjacent
	return adjacent || len(b.records) < 8*enough
}

func (b *bucketReader) bucket(i int) AllocBucket {
	r := &b.records[len(b.records)-1-i]
	if len(r.stack) == 0 {
		return AllocBucket{}
	}
	header, counts := locate(r)
	// The runtime moves counts between the sets under a lock that we do not take. A sum
	// that overlaps a move differs from the next.
	allocs, frees := counts.sum()
	for range 3 {
		a, f := counts.sum()
		if a == allocs && f == frees {
			break
		}
		allocs, frees = a, f
	}
	return AllocBucket{
		Stack: r.stack, Cut: len(r.stack) >= defaultStackDepth, Size: int64(header.size),
		Live: r.allocs - r.frees, Freed: r.frees, Allocs: allocs, Frees: frees,
	}
}

func (c *bucketCounts) sum() (allocs, frees int64) {
	for i := range c {
		allocs += c[i][0].Load()
		frees += c[i][1].Load()
	}
	return allocs, frees
}
