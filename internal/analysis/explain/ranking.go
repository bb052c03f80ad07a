package explain

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
)

// ranking keeps the slowest of the requests that it is given. Streams come after all others.
type ranking struct {
	limit    int
	requests []*Request
	last     *Request // what a request must beat, once there are enough
	paid     int      // how many requests the room has paid for
}

func slowestFirst(a, b *Request) int {
	return cmp.Or(compareBools(a.Stream, b.Stream), cmp.Compare(b.Duration, a.Duration), cmp.Compare(a.ID, b.ID))
}

func (k *ranking) admits(stream bool, d time.Duration) bool {
	return k.last == nil || k.last.Stream && !stream || k.last.Stream == stream && d > k.last.Duration
}

func (k *ranking) add(r *room, request *Request) {
	const requestBytes = 384
	if k.requests = append(k.requests, request); len(k.requests) > k.paid {
		if r.take(requestBytes) {
			k.paid++
		} else {
			k.limit = min(k.limit, max(k.paid/2, 1))
		}
	}
	if len(k.requests) > 2*k.limit {
		k.trim()
	}
}

func (k *ranking) trim() {
	if slices.SortFunc(k.requests, slowestFirst); len(k.requests) > k.limit {
		clear(k.requests[k.limit:])
		k.requests, k.last = k.requests[:k.limit], k.requests[k.limit-1]
	}
}

// route is the requests of one kind.
type route struct {
	durations []time.Duration
	sorted    bool
	slowest   ranking
}

// routeKey leaves the path out, so requests without a route count as one.
type routeKey struct{ method, route string }

const (
	maxRoutes = 512
	// perRoute is how many of each route's slowest requests are candidates for an explanation.
	perRoute = 12
)

// routeTable has the routes in the order of their first request.
type routeTable struct {
	list  []*route
	byKey map[routeKey]*route
}

func (t *routeTable) add(r *room, w *event.Work, d time.Duration) *route {
	key := routeKey{w.Method, w.Route}
	if t.byKey[key] == nil && len(t.list) >= maxRoutes {
		key = routeKey{}
	}
	found := t.byKey[key]
	if found == nil {
		if found = (&route{slowest: ranking{limit: perRoute}}); t.byKey == nil {
			t.byKey = map[routeKey]*route{}
		}
		t.byKey[key], t.list = found, append(t.list, found)
	}
	appendIn(r, &found.durations, d)
	return found
}

// of returns the route of a request, as a list for [percentile].
func (t *routeTable) of(r *Request) []*route {
	if found := t.byKey[routeKey{r.Method, r.Route}]; found != nil {
		return []*route{found}
	}
	return nil
}

func countOf(routes []*route) (n int) {
	for _, r := range routes {
		n += len(r.durations)
	}
	return n
}

// percentile returns a percentile of the durations of some routes together, without copying them.
func percentile(routes []*route, percent int) time.Duration {
	var low, high time.Duration
	for _, r := range routes {
		if !r.sorted {
			slices.Sort(r.durations)
			r.sorted = true
		}
		if n := len(r.durations); n > 0 {
			high = max(high, r.durations[n-1])
		}
	}
	rank := int(int64(countOf(routes)) * int64(percent) / 100)
	for low < high {
		middle, upTo := low+(high-low)/2, 0
		for _, r := range routes {
			upTo += sort.Search(len(r.durations), func(i int) bool { return r.durations[i] > middle })
		}
		if upTo > rank {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return low
}

// choose returns up to limit requests to explain, slowest first. Up to half of them are
// each route's slowest, so that one bad route, or its long polls, cannot hide the others.
func (c *catalog) choose(limit int) []*Request {
	var chosen []*Request
	taken := map[uint64]bool{}
	take := func(candidates []*Request, upTo int) {
		for _, r := range candidates {
			if len(chosen) < upTo && !taken[r.ID] {
				chosen, taken[r.ID] = append(chosen, r), true
			}
		}
	}
	for _, r := range c.routes.list {
		r.slowest.trim()
	}
	for rank := range perRoute {
		var round []*Request
		for _, r := range c.routes.list {
			if rank < len(r.slowest.requests) {
				round = append(round, r.slowest.requests[rank])
			}
		}
		slices.SortFunc(round, slowestFirst)
		take(round, limit/2)
	}
	take(c.slowest.requests, limit)
	slices.SortFunc(chosen, slowestFirst)
	return chosen
}
