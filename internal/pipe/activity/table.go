package activity

import (
	"sync"
	"sync/atomic"
)

const (
	shardCount = 16
	// A span that never ends, or a response that is never closed, must not grow
	// the table for ever. Nested requests always end, and are not held to these.
	maxOpenPerShard     = 2048
	maxRequestsPerShard = 8192
	endsPerShard        = 512
	chainsPerShard      = 256
)

// shard is a part of the table of open activities. Consecutive ids fall in
// different shards, so goroutines seldom meet on a lock.
type shard struct {
	mu sync.Mutex
	// open is a hash table chained through the activities themselves, which costs
	// a request much less than a map does. It exists only while it is needed.
	open             *[chainsPerShard]*Activity
	requests, others int
	watched          bool
	// ends remembers the latest ends, each in the place that its id gives it.
	// It exists only while something samples.
	ends *[endsPerShard]end

	// These are for work that began while nobody listened.
	slots     []*slot
	freeSlots *slot
	usedSlots int

	_ [56]byte // keeps neighbours off this cache line
}

type end struct {
	id, parent uint64
	at         int64
	before     int64 // when the one that had this place before ended
}

var shards [shardCount]shard

// lingering counts the shards that have a table. Once nothing is watched, each
// frees its own as its last activity ends.
var lingering atomic.Int32

func (s *shard) freeIfEmpty() {
	if s.open != nil && s.requests+s.others == 0 {
		s.open = nil
		lingering.Add(-1)
	}
}

func shardOf(id uint64) *shard { return &shards[id%shardCount] }

func (s *shard) endOf(id uint64) *end { return &s.ends[id/shardCount%endsPerShard] }

func (s *shard) chainOf(id uint64) **Activity { return &s.open[id/shardCount%chainsPerShard] }

// linkTo returns the link that points to the open activity id, or else the nil
// that ends its chain.
func (s *shard) linkTo(id uint64) **Activity {
	link := s.chainOf(id)
	for *link != nil && (*link).id != id {
		link = &(*link).next
	}
	return link
}

func (s *shard) has(id uint64) bool { return s.open != nil && *s.linkTo(id) != nil }

func (s *shard) appendAll(list []*Activity) []*Activity {
	if s.open != nil {
		for _, a := range s.open {
			for ; a != nil; a = a.next {
				list = append(list, a)
			}
		}
	}
	return list
}

func (s *shard) unlink(a *Activity) {
	if s.open == nil {
		return
	}
	link := s.linkTo(a.id)
	if *link == nil {
		return
	}
	*link, a.next = a.next, nil
	if a.name.Kind == Request {
		s.requests--
	} else {
		s.others--
	}
}

func (s *shard) add(a *Activity) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case a.name.Kind == Request && (a.name.Nested || s.requests < maxRequestsPerShard):
		s.requests++
	case a.name.Kind != Request && s.others < maxOpenPerShard:
		s.others++
	default:
		return
	}
	if s.open == nil {
		s.open = new([chainsPerShard]*Activity)
		lingering.Add(1)
	}
	a.listed = true
	// At the head, so that a short request never walks past long-lived ones.
	head := s.chainOf(a.id)
	a.next, *head = *head, a
}

func (s *shard) remove(a *Activity, now int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unlink(a); !s.watched {
		s.freeIfEmpty()
	}
	if s.ends != nil {
		e := s.endOf(a.id)
		*e = end{a.id, a.parent, now, e.at}
	}
}

// adapt takes or frees the memory that the needs call for.
func (s *shard) adapt(need Need) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if need&Routes == 0 {
		s.ends = nil
	} else if s.ends == nil {
		s.ends = new([endsPerShard]end)
	}
	if s.watched = need != 0; !s.watched {
		for _, a := range s.appendAll(nil) {
			// A later session wants to know of what is still held, and by whom.
			if a.name.Kind != Request && a.name.isMarked() {
				s.unlink(a)
			}
		}
		s.freeIfEmpty()
	}
}

func openActivities() []*Activity {
	var list []*Activity
	for i := range shards {
		s := &shards[i]
		s.mu.Lock()
		list = s.appendAll(list)
		s.mu.Unlock()
	}
	return list
}

// CountInFlight returns how many requests are being served, of those that began while something was watched.
func CountInFlight() (n int) {
	for i := range shards {
		s := &shards[i]
		s.mu.Lock()
		n += s.requests
		s.mu.Unlock()
	}
	return n
}
