package rt

import (
	"runtime"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/memory"
)

// AllocBucket counts the sampled allocations of one size at one stack.
type AllocBucket struct {
	Stack []uintptr // leaf first; valid until the next Read
	Cut   bool      // Stack may lack its root
	Size  int64     // of each object; may be 0 while Allocs is
	// Live is the objects that the last complete collection left, and Freed those freed until then.
	Live, Freed int64
	// Allocs and Frees are totals. The runtime publishes an allocation only two
	// collections later; where [AllocReader.Current] is true, these do not wait for that.
	Allocs, Frees int64
}

// AllocReader reads the runtime's heap profile. It never starts a collection, and never
// stops the world. One goroutine uses it at a time, and the zero value is ready.
type AllocReader struct {
	Memory *memory.Account

	direct  bucketReader
	refused bool                       // the buckets are not laid out as we assume
	public  []runtime.MemProfileRecord // newest first; used in place of direct
}

// Current reports whether the last Read could see the counts that are not yet published.
func (r *AllocReader) Current() bool { return !r.refused }

// Read takes a reading, and returns the number of buckets. It fails if Memory refuses.
func (r *AllocReader) Read() (buckets int, ok bool) {
	if !r.refused {
		if buckets, ok = r.direct.read(r.Memory); !ok || r.direct.probe() {
			return buckets, ok
		}
		r.refused, r.direct = true, bucketReader{}
	}
	r.public, ok = readGrowing(r.public, r.Memory, runtime.MemProfile)
	return len(r.public), ok
}

// Bucket returns a bucket of the last reading. The runtime never removes one, and new
// ones get the highest numbers, so a number always means the same bucket.
func (r *AllocReader) Bucket(i int) AllocBucket {
	if !r.refused {
		return r.direct.bucket(i)
	}
	p := &r.public[len(r.public)-1-i]
	stack := p.Stack()
	return AllocBucket{
		Stack: stack, Cut: len(stack) == len(p.Stack0), Size: p.AllocBytes / max(1, p.AllocObjects),
		Live: p.InUseObjects(), Freed: p.FreeObjects, Allocs: p.AllocObjects, Frees: p.FreeObjects,
	}
}

// readGrowing calls a function that is like runtime.MemProfile until the records fit.
func readGrowing[R any](records []R, account *memory.Account, read func([]R, bool) (int, bool)) ([]R, bool) {
	for {
		n, ok := read(records[:cap(records)], true)
		if ok {
			return records[:n], true
		}
		var one R
		room := n + n/8 + 64
		if !account.Reserve(int64(room-cap(records)) * int64(unsafe.Sizeof(one))) {
			return records, false
		}
		records = make([]R, 0, room)
	}
}
