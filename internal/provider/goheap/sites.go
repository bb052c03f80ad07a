package goheap

import (
	"hash/maphash"
	"math"
	"runtime"

	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// What the tables take for each entry, with the room that slices and maps leave spare.
const (
	bucketBytes = 24
	siteBytes   = 160
)

// siteSeed makes a site's id the same in every session of the process.
var siteSeed = maphash.MakeSeed()

// sites adds the runtime's buckets up by stack.
type sites struct {
	memory  *memory.Account
	reader  rt.AllocReader
	started bool     // what was allocated before the first reading is known, and is not reported
	buckets []bucket // by the reader's numbers
	list    []site
	byID    map[uint64]int32
	scratch []uintptr
}

type bucket struct {
	site   int32
	allocs int64 // at the last reading
}

type site struct {
	bucket         int32 // one that has its stack
	alloc          alloc // not yet reported
	live, reported live
}

func newSites(budget memory.Budget) *sites {
	account := memory.NewAccount(budget, 0)
	return &sites{memory: account, reader: rt.AllocReader{Memory: account}, byID: map[uint64]int32{}}
}

// update takes a reading. It reports false if there was no memory for all of it.
func (s *sites) update(rate int) (whole bool) {
	n, ok := s.reader.Read()
	if !ok {
		return false
	}
	whole = s.addBuckets(n)
	for i := range s.list {
		l := &s.list[i].live
		*l = live{Site: l.Site}
	}
	for i := range s.buckets {
		b, now := &s.buckets[i], s.reader.Bucket(i)
		if b.allocs < 0 {
			b.allocs = now.Allocs
		}
		fresh, unfreed := now.Allocs-b.allocs, now.Allocs-now.Frees
		site, objects := &s.list[b.site], objectsPerSample(now.Size, rate)
		bytes := objects * float64(now.Size)
		if fresh > 0 {
			b.allocs = now.Allocs
			site.alloc.Weight += int64(float64(fresh) * bytes)
			site.alloc.Objects += int64(float64(fresh) * objects)
		}
		site.live.Weight += int64(float64(now.Live) * bytes)
		site.live.Objects += int64(float64(now.Live) * objects)
		site.live.Freed += int64(float64(now.Freed) * bytes)
		site.live.Recent += int64(float64(max(0, unfreed-now.Live)) * bytes)
	}
	s.started = s.started || whole
	return whole
}

// objectsPerSample is the inverse of the chance that an object of this size is sampled.
// The gaps between samples are exponential, with a mean of rate bytes.
func objectsPerSample(size int64, rate int) float64 {
	if rate <= 1 || size <= 0 {
		return 1
	}
	return -1 / math.Expm1(-float64(size)/float64(rate))
}

// addBuckets finds the site of each new bucket, for as many as there is memory.
func (s *sites) addBuckets(n int) (all bool) {
	const batch = 256
	for len(s.buckets) < n {
		count, sitesBefore := min(batch, n-len(s.buckets)), len(s.list)
		if !s.memory.Reserve(int64(count * (bucketBytes + siteBytes))) {
			return false
		}
		for range count {
			b := bucket{site: s.siteOf(len(s.buckets))}
			if !s.started {
				b.allocs = -1 // it may hold allocations from before the session
			}
			s.buckets = append(s.buckets, b)
		}
		s.memory.Release(int64((count - (len(s.list) - sitesBefore)) * siteBytes))
	}
	return true
}

func (s *sites) siteOf(bucket int) int32 {
	var id uint64
	for _, pc := range s.reader.Bucket(bucket).Stack {
		id = maphash.Comparable(siteSeed, [2]uint64{id, uint64(pc)})
	}
	id >>= 64 - 53 // so that JavaScript reads it exactly
	i, ok := s.byID[id]
	if !ok {
		i = int32(len(s.list))
		s.byID[id] = i
		s.list = append(s.list, site{bucket: int32(bucket), reported: live{Site: id}, live: live{Site: id}})
	}
	return i
}

// stack returns a site's stack from the first function outside the runtime, as
// runtime/pprof shows it. It is valid until the next call.
func (s *sites) stack(site *site) []uintptr {
	b := s.reader.Bucket(int(site.bucket))
	stack := b.Stack
	for i, pc := range stack {
		if !frames.IsAllocator(runtime.FuncForPC(pc - 1).Name()) {
			stack = stack[i:]
			break
		}
	}
	if !b.Cut {
		return stack
	}
	s.scratch = append(append(s.scratch[:0], stack...), pipe.TruncatedPC)
	return s.scratch
}
