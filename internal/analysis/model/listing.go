package model

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/event"
)

// pollSigns counts, for a list, the requests of an endpoint that ended as a long poll would.
type pollSigns struct{ noNews, long int }

func (p *pollSigns) add(r *event.Record, w *event.Work) {
	if r.Duration >= threshold.BriefPoll && (w.Status == http.StatusNoContent || w.Status == http.StatusNotModified) {
		p.noNews++
	}
	if r.Duration >= threshold.LongPoll && !Failed(r.Failure, w.Status) {
		p.long++
	}
}

// looksPolled reports whether an endpoint's long requests probably wait on purpose. A list cannot
// afford the trace, which would tell, so this only decides their place in it.
func (e *Endpoint) looksPolled() bool {
	p, isGet := e.pollSigns, e.Key.Method == http.MethodGet
	named := e.Routed && e.Key.Method != "" && (NamesPolling.In(e.Key.Name) || isGet && NamesNews.In(e.Key.Name))
	return isGet && p.noNews > 0 || named && p.long >= threshold.ManyPolls
}

// listedFirst puts long polls behind other requests, and streams behind those.
func listedFirst(a, b *Request) int {
	return cmp.Or(CompareBools(a.Stream, b.Stream), CompareBools(a.LongPoll, b.LongPoll), slowestFirst(a, b))
}

// list returns the requests of a list, in its order. No one route can fill it: a quarter is for
// those in flight, and a half for each endpoint's slowest.
func (m *Model) list(slowest *ranking, inferred bool) (listed []*Request) {
	limit, endpoints := m.Query.Limit, m.endpoints(inferred)
	polled := map[*Endpoint]bool{}
	var flying, ofEach []*Request
	for _, e := range endpoints {
		polled[e] = e.looksPolled()
		e.flying.trim()
		flying, ofEach = append(flying, e.flying.requests...), append(ofEach, e.slowest.requests...)
	}
	all := slices.Concat(slowest.requests, flying, ofEach)
	for _, r := range all {
		r.LongPoll = polled[r.Endpoint] && !r.Stream && !r.Failed() && (r.InFlight || r.Duration >= threshold.BriefPoll)
	}
	taken := map[uint64]bool{}
	take := func(candidates []*Request, upTo int) {
		for _, r := range candidates {
			if len(listed) < upTo && !taken[r.ID] {
				listed, taken[r.ID] = append(listed, r), true
			}
		}
	}
	take(slices.SortedFunc(slices.Values(flying), listedFirst), limit/4)
	take(chooseFrom(&ranking{}, endpoints, limit), limit)
	take(slices.SortedFunc(slices.Values(all), listedFirst), limit)
	slices.SortFunc(listed, listedFirst)
	return listed
}
