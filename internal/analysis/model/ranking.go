package model

import (
	"cmp"
	"slices"
	"time"
)

// ranking keeps the slowest of the requests that it is given. Streams come after all others.
type ranking struct {
	limit    int
	requests []*Request
	last     *Request // what a request must beat, once there are enough
	paid     int      // how many requests the room has paid for
}

func slowestFirst(a, b *Request) int {
	return cmp.Or(CompareBools(a.Stream, b.Stream), cmp.Compare(b.Duration, a.Duration), cmp.Compare(a.ID, b.ID))
}

func (k *ranking) admits(stream bool, d time.Duration) bool {
	return k.last == nil || k.last.Stream && !stream || k.last.Stream == stream && d > k.last.Duration
}

func (k *ranking) add(r *room, request *Request) {
	k.requests = append(k.requests, request)
	switch {
	case len(k.requests) <= k.paid:
	case r.take(sizeOf[Request]() + request.texts()):
		k.paid++
	default:
		k.limit = min(k.limit, max(k.paid/2, 1))
	}
	if len(k.requests) > 2*k.limit {
		k.trim()
	}
}

func (k *ranking) trim() {
	slices.SortFunc(k.requests, slowestFirst)
	if len(k.requests) > k.limit {
		clear(k.requests[k.limit:])
		k.requests, k.last = k.requests[:k.limit], k.requests[k.limit-1]
	}
}

// choose returns up to limit requests to explain, slowest first.
func (m *Model) choose(limit int) []*Request {
	chosen := m.withInferred(chooseFrom(&m.catalog.slowest, m.endpoints(false), limit), limit)
	if m.Query.wants(Goroutines) { // only those that have not ended say anything of what goroutines wait for
		return inFlight(chosen)
	}
	return chosen
}

// chooseFrom spends up to half of the limit on each endpoint's slowest, so that one bad route, or
// its long polls, cannot hide the others.
func chooseFrom(slowest *ranking, endpoints []*Endpoint, limit int) (chosen []*Request) {
	taken := map[uint64]bool{}
	take := func(candidates []*Request, upTo int) {
		for _, r := range candidates {
			if len(chosen) < upTo && !taken[r.ID] {
				chosen, taken[r.ID] = append(chosen, r), true
			}
		}
	}
	for rank := range perEndpoint {
		var round []*Request
		for _, e := range endpoints {
			if rank < len(e.slowest.requests) {
				round = append(round, e.slowest.requests[rank])
			}
		}
		slices.SortFunc(round, slowestFirst)
		take(round, limit/2)
	}
	take(slowest.requests, limit)
	slices.SortFunc(chosen, slowestFirst)
	return chosen
}
