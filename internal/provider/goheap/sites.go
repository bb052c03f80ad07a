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
	bucketBytes = 32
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
	// list has only the sites that allocate or hold something. In a long run, most do neither.
	list    []site
	charged int // places in the list
	byID    map[uint64]int32
	scratch []uintptr
}

type bucket struct {
	site uint64 // its id
	// These are of the last reading.
	allocs int64
	freed  int64 // bytes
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
	s.forgetIdle()
	fits := true
	for i := range s.buckets {
		b, now := &s.buckets[i], s.reader.Bucket(i)
		if b.allocs < 0 {
			b.allocs = now.Allocs
		}
		fresh, recent := max(0, now.Allocs-b.allocs), max(0, now.Allocs-now.Frees-now.Live)
		objects := objectsPerSample(now.Size, rate)
		bytes := objects * float64(now.Size)
		if b.freed = int64(float64(now.Freed) * bytes); fresh == 0 && recent == 0 && now.Live == 0 {
			continue
		}
		site := s.siteOf(i, fits) // after one refusal none is added, since it might lack an earlier bucket
		if site == nil {
			fits = false
			continue
		}
		b.allocs += fresh
		site.alloc.Weight += int64(float64(fresh) * bytes)
		site.alloc.Objects += int64(float64(fresh) * objects)
		site.live.Weight += int64(float64(now.Live) * bytes)
		site.live.Objects += int64(float64(now.Live) * objects)
		site.live.Recent += int64(float64(recent) * bytes)
	}
	for i, b := range s.buckets {
		if site := s.siteOf(i, false); site != nil {
			site.live.Freed += b.freed
		}
	}
	return whole && fits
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
		count := min(batch, n-len(s.buckets))
		if !s.memory.Reserve(int64(count * bucketBytes)) {
			return false
		}
		for range count {
			b := bucket{site: idOf(s.reader.Bucket(len(s.buckets)).Stack)}
			if !s.started {
				b.allocs = -1 // it may hold allocations from before the session
			}
			s.buckets = append(s.buckets, b)
		}
	}
	s.started = true
	return true
}

func idOf(stack []uintptr) (id uint64) {
	for _, pc := range stack {
		id = maphash.Comparable(siteSeed, [2]uint64{id, uint64(pc)})
	}
	return id >> (64 - 53) // so that JavaScript reads it exactly
}

// forgetIdle takes the sites that have nothing to report off the list, and empties the counts of the rest.
func (s *sites) forgetIdle() {
	for i := len(s.list) - 1; i >= 0; i-- {
		site, last := &s.list[i], len(s.list)-1
		id, idle := site.live.Site, site.alloc.Weight == 0 && !site.live.holdsAny() && !site.reported.holdsAny()
		if site.live = (live{Site: id}); idle {
			*site, s.list = s.list[last], s.list[:last]
			s.byID[site.live.Site] = int32(i)
			delete(s.byID, id)
		}
	}
}

// siteOf returns a bucket's site. It lists one that is new only if add is set and there is memory, and else returns nil.
func (s *sites) siteOf(bucket int, add bool) *site {
	id := s.buckets[bucket].site
	if i, ok := s.byID[id]; ok {
		return &s.list[i]
	}
	if !add || len(s.list) == s.charged && !s.memory.Reserve(siteBytes) {
		return nil
	}
	s.byID[id] = int32(len(s.list))
	s.list = append(s.list, site{bucket: int32(bucket), reported: live{Site: id}, live: live{Site: id}})
	s.charged = max(s.charged, len(s.list))
	return &s.list[len(s.list)-1]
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
