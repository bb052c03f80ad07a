package activity

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/diagpipe/diagpipe/internal/order"
)

const (
	shardCount = 16
	// A span that never ends, or a response that is never closed, must not grow
	// the table for ever. Requests always end, and are not held to this.
	maxOpenPerShard = 2048
	endsPerShard    = 512
)

// shard is a part of the table of open activities. Consecutive ids fall in
// different shards, so goroutines seldom meet on a lock.
type shard struct {
	mu       sync.Mutex
	open     map[uint64]*Activity
	requests int
	// ends remembers the latest ends, each in the place that its id gives it.
	// It exists only while ids go in labels.
	ends *[endsPerShard]end

	_ [96]byte // keeps neighbours off this cache line
}

type end struct {
	id, parent uint64
	at         int64
}

var shards [shardCount]shard

func shardOf(id uint64) *shard { return &shards[id%shardCount] }

func (s *shard) endOf(id uint64) *end { return &s.ends[id/shardCount%endsPerShard] }

func (s *shard) add(a *Activity) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if a.name.Kind == Request {
		s.requests++
	} else if len(s.open)-s.requests >= maxOpenPerShard {
		return
	}
	if s.open == nil {
		s.open = make(map[uint64]*Activity)
	}
	a.listed = true
	s.open[a.id] = a
}

func (s *shard) remove(a *Activity, now int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, a.id)
	if a.name.Kind == Request {
		s.requests--
	}
	if s.ends != nil {
		*s.endOf(a.id) = end{a.id, a.parent, now}
	}
}

// adapt takes or frees the memory that the needs call for.
func (s *shard) adapt(need Need) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if need&ids == 0 {
		s.ends = nil
	} else if s.ends == nil {
		s.ends = new([endsPerShard]end)
	}
	if need == 0 {
		maps.DeleteFunc(s.open, func(_ uint64, a *Activity) bool { return a.name.Kind != Request })
		if len(s.open) == 0 {
			s.open = nil
		}
	}
}

// Resolve returns the activity that a sample belongs to, given the id in its
// label and when it was taken, by rt.Now. That is id, or its nearest ancestor
// that was still open, or 0.
//
// A label can outlive its activity, since only a goroutine can change its own:
// a span may end elsewhere, and a goroutine inherits its creator's labels.
func Resolve(id uint64, at int64) uint64 {
	for id != 0 {
		next := shardOf(id).resolve(id, at)
		if next == id {
			break
		}
		id = next
	}
	return id
}

func (s *shard) resolve(id uint64, at int64) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ends == nil || s.open[id] != nil {
		return id
	}
	// If another has taken its place, id ended no later than that one did.
	switch e := s.endOf(id); {
	case at <= e.at:
		return id
	case e.id == id:
		return e.parent
	}
	return 0
}

// Flight is a request or an outbound call that has not ended.
type Flight struct {
	ID, Parent uint64
	Name
	Start int64 // by rt.Now
}

// InFlight returns the requests being served, oldest first. One that began while
// nothing was watched is not known.
func InFlight() []Flight { return flights(Request) }

// Calls returns the outbound calls that have not ended, oldest first.
func Calls() []Flight { return flights(Client) }

func flights(kind Kind) []Flight {
	var list []Flight
	for _, a := range openActivities() {
		if a.name.Kind == kind {
			f := Flight{a.id, a.parent, a.name, a.start}
			f.Route, _ = a.Route()
			list = append(list, f)
		}
	}
	order.Sort(list, func(a, b Flight) int { return cmp.Compare(a.ID, b.ID) })
	return list
}

func openActivities() []*Activity {
	var list []*Activity
	for i := range shards {
		s := &shards[i]
		s.mu.Lock()
		list = slices.AppendSeq(list, maps.Values(s.open))
		s.mu.Unlock()
	}
	return list
}

// CountInFlight returns how many requests are being served.
func CountInFlight() (n int) {
	for i := range shards {
		s := &shards[i]
		s.mu.Lock()
		n += s.requests
		s.mu.Unlock()
	}
	return n
}
