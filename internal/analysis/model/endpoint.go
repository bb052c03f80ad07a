package model

import (
	"slices"
	"sort"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
)

// Endpoint is the requests that have one [WorkKey].
type Endpoint struct {
	Key WorkKey
	// Routed says that the key is a route or a name that the host gave, and not a path's shape.
	Routed bool
	// Ended counts its requests that ended, and Failed those of them that failed.
	Ended, Failed int
	// Failure is the one that says the most, in a model with [Health].
	Failure *Failure
	// OpenStreams counts its streams that have not ended.
	OpenStreams int
	// Turns is filled for a job only.
	Turns JobTurns

	durations []time.Duration // of all but streams; sorted once the first pass is over
	slowest   ranking

	// A list keeps these in place of the durations.
	flying    ranking
	pollSigns pollSigns
}

const (
	maxEndpoints = 512
	// perEndpoint is how many of each one's slowest requests are candidates for an explanation.
	perEndpoint = 12
)

// OtherWork is the key of the requests that come after too many others.
var OtherWork = WorkKey{Name: anySegment}

// endpointOf returns nil if there is no room for a new one.
func (m *Model) endpointOf(w *event.Work) *Endpoint {
	c := &m.catalog
	key := c.keys.Of(w)
	if found := c.endpoints[key]; found != nil {
		return found
	}
	if len(m.Endpoints) >= maxEndpoints {
		if key = OtherWork; w.System == inferredSystem {
			key.System = inferredSystem
		}
	}
	if c.endpoints[key] == nil {
		added := allocate(m.room, Endpoint{Key: key, Routed: key.Name == w.Route, slowest: ranking{limit: perEndpoint}, flying: ranking{limit: perEndpoint}}, len(key.Name)+len(key.System))
		if added != nil && put(m.room, &c.endpoints, key, added) {
			m.Endpoints = append(m.Endpoints, added)
		}
	}
	return c.endpoints[key]
}

// Inferred reports whether nobody declared its requests.
func (e *Endpoint) Inferred() bool { return e.Key.System == inferredSystem }

func (m *Model) endpoints(inferred bool) []*Endpoint {
	return slices.DeleteFunc(slices.Clone(m.Endpoints), func(e *Endpoint) bool { return e.Inferred() != inferred })
}

// CountFrom returns how many of its requests took at least d. e may be nil.
func (e *Endpoint) CountFrom(d time.Duration) int {
	if e == nil {
		return 0
	}
	return len(e.durations) - sort.Search(len(e.durations), func(i int) bool { return e.durations[i] >= d })
}

// Slowest returns its slowest request, or nil if all were quick.
func (e *Endpoint) Slowest() *Request {
	if len(e.slowest.requests) == 0 {
		return nil
	}
	return e.slowest.requests[0]
}

func (e *Endpoint) finish() {
	slices.Sort(e.durations)
	e.slowest.trim()
}

// Percentile returns one of the durations of some endpoints together, without copying them.
func Percentile(percent int, all ...*Endpoint) time.Duration {
	countFrom := func(d time.Duration) (n int) {
		for _, e := range all {
			n += e.CountFrom(d)
		}
		return n
	}
	var low, high time.Duration
	for _, e := range all {
		if e != nil && len(e.durations) > 0 {
			high = max(high, e.durations[len(e.durations)-1])
		}
	}
	total := countFrom(0)
	rank := int(int64(total) * int64(percent) / 100)
	for low < high {
		if middle := low + (high-low)/2; total-countFrom(middle+1) > rank {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return low
}
