package explain

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
)

// List returns the slowest requests of a recording. It is cheap enough to poll: it asks
// the runtime for no trace, and seldom parses what there is.
func List(ctx context.Context, src *Source, q Query) (*Listing, error) {
	c, err := src.catalog(ctx, q, true)
	if err != nil {
		return nil, err
	}
	list := &Listing{Requests: append([]*Request{}, c.slowest.requests...), Total: c.total, InFlight: c.inFlight}
	flights := slices.DeleteFunc(slices.Clone(list.Requests), func(r *Request) bool { return !r.InFlight })
	toTheEnd := q.Range.To == 0 && !c.byTrace()
	// When so little has ended, the server may be stuck, and that is worth another reading of a file.
	quiet := toTheEnd && c.total-c.inFlight < c.Limit
	earlier := func(flights []*Request) ([]Earlier, error) {
		s, err := src.study(ctx, c, flights, true, event.ReadOptions{Polling: true})
		if err != nil {
			return nil, err
		}
		defer s.close()
		s.locate()
		return s.earlier(flights), nil
	}
	switch traced := c.info.Takes(gotrace.Provider); {
	case traced && src.Running == nil && (quiet || len(flights) > 0):
		list.Earlier, err = earlier(flights)
	case traced && src.Running != nil && toTheEnd:
		list.Earlier, err = cachedEarlier(c.info.Start, func() ([]Earlier, error) { return earlier(nil) })
		fallthrough
	default:
		src.locateByProcess(c, newStackTable(c.info.Process, newRoom(src.Memory)), flights)
	}
	if err != nil {
		return nil, err
	}
	if list.Notes = c.notes; list.Total == 0 && len(list.Earlier) == 0 {
		list.Notes = append(list.Notes, c.whyEmpty())
	}
	return list, nil
}

// One explains a request, or any other activity.
func One(ctx context.Context, src *Source, id uint64) (*Explanation, error) {
	a, err := src.analyze(ctx, Query{ids: &[]uint64{id}, Limit: 1}, false)
	if err != nil {
		return nil, err
	}
	if len(a.explanations) == 0 {
		why := "list its requests to see which it has"
		if a.lost > 0 {
			why = "it may be among the events that were lost; " + why
		}
		return nil, fault.NotFound.Errorf("this recording has no request or activity %d: %s", id, why)
	}
	e := a.explanations[0]
	if err := src.addTimelines(ctx, a.catalog, a.explanations); err != nil {
		return nil, err
	}
	e.Process, e.Notes = a.info.Process, append(e.Notes, a.notes...)
	return e, nil
}

// Each explains the slowest requests of a recording, slowest first, without their timelines.
func Each(ctx context.Context, src *Source, q Query) ([]*Explanation, error) {
	a, err := src.analyze(ctx, q, false)
	if err != nil {
		return nil, err
	}
	return a.explanations, nil
}

// Slowest explains the slowest requests of a recording, and groups them by cause.
func Slowest(ctx context.Context, src *Source, q Query) (*Report, error) {
	a, err := src.analyze(ctx, q, q.Range.To == 0 && q.Trace == "")
	if err != nil {
		return nil, err
	}
	report := a.report()
	var shown []*Explanation
	for _, g := range report.Groups {
		shown = append(shown, g.Slowest)
	}
	return report, src.addTimelines(ctx, a.catalog, shown)
}

// analysis is the explanations of the requests that one query chose from one recording.
type analysis struct {
	*catalog
	explanations []*Explanation // slowest first
	earlier      []Earlier
}

// analyze makes all passes but the last. With latest, it also looks for earlier handlers.
func (s *Source) analyze(ctx context.Context, q Query, latest bool) (*analysis, error) {
	c, err := s.catalog(ctx, q, false)
	if err != nil {
		return nil, err
	}
	a := &analysis{catalog: c}
	if len(c.slowest.requests) == 0 && !latest {
		return a, nil
	}
	st, err := s.studySlowest(ctx, c, latest)
	if err != nil {
		return nil, err
	}
	defer st.close()
	if a.explanations, err = st.explain(ctx); err != nil {
		return nil, err
	}
	a.earlier = st.earlier(st.requests)
	return a, nil
}

func (a *analysis) report() *Report {
	from, to := max(a.info.Start, a.Range.From), cmp.Or(a.info.End, a.last)
	if a.Range.To != 0 {
		to = min(to, a.Range.To)
	}
	r := &Report{
		Process: a.info.Process,
		Start:   time.Unix(0, from).UTC(), Duration: interval{from, to}.length(), Total: a.total, Streams: a.streams,
		Explained: len(a.explanations), InFlight: []*Request{}, Earlier: a.earlier, Notes: a.notes,
		asked: a.Route != "" || a.Trace != "", slowFrom: cmp.Or(a.Slow, AlwaysSlow),
	}
	for _, e := range a.explanations {
		if e.Request.InFlight {
			r.InFlight = append(r.InFlight, e.Request)
		}
	}
	polls := markLongPolls(a.explanations)
	routes := slices.DeleteFunc(slices.Clone(a.routes.list), func(route *route) bool {
		return slices.ContainsFunc(polls, func(poll *Request) bool { return slices.Contains(a.routes.of(poll), route) })
	})
	if len(routes) == 0 {
		routes = a.routes.list
	}
	r.routes, r.Median, r.P99 = routes, percentile(routes, 50), percentile(routes, 99)
	r.Groups = a.group(r.Median)
	if r.Total == 0 && len(r.Earlier) == 0 {
		r.Notes = append(r.Notes, a.whyEmpty())
	}
	r.summarize()
	return r
}
