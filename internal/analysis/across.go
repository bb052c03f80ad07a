package analysis

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/event"
)

// Service is one of several recordings that were made at the same time.
type Service struct {
	Name   string // unique among them
	Source *model.Source
	Range  event.Range // by its own clock
}

// maxHops bounds how many services a call is followed through.
const maxHops = 8

// join is the work of explaining several services together.
type join struct {
	services []Service
	// explained has every explanation that was made, and modelOf the model of each.
	explained map[requestID]*rules.Explanation
	modelOf   map[*rules.Explanation]*model.Model
	lostCalls bool // a slow call could not be followed, for want of a trace context
}

type requestID struct {
	service string
	id      uint64
}

// ExplainAcross explains the slowest requests of several services, and follows each slow call
// into the service that answered it. Requests are joined by their trace context. Only
// durations are compared, so the services' clocks need not agree.
func ExplainAcross(ctx context.Context, services []Service, q model.Query) (*render.Report, error) {
	j := &join{services: services, explained: map[requestID]*rules.Explanation{}, modelOf: map[*rules.Explanation]*model.Model{}}
	var slowest []*rules.Facts
	var callers []*rules.Explanation
	for _, s := range services {
		q.Range = s.Range
		facts, err := j.explain(ctx, s, q)
		if err != nil {
			return nil, err
		}
		slowest, callers = append(slowest, facts), append(callers, facts.Explanations...)
	}
	for hop := 0; hop < maxHops && len(callers) > 0; hop++ {
		var err error
		if callers, err = j.follow(ctx, callers); err != nil {
			return nil, err
		}
	}
	return j.report(ctx, slowest)
}

func (j *join) explain(ctx context.Context, s Service, q model.Query) (*rules.Facts, error) {
	facts, err := examine(ctx, s.Source, q, model.Delays)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.Name, err)
	}
	for _, e := range facts.Explanations {
		e.Request.Service, j.explained[requestID{s.Name, e.Request.ID}], j.modelOf[e] = s.Name, e, facts.Model
	}
	return facts, nil
}

// follow finds the requests that answered some requests' slow calls, and returns
// those of them that had not been explained before.
func (j *join) follow(ctx context.Context, callers []*rules.Explanation) (added []*rules.Explanation, err error) {
	callers = slices.DeleteFunc(slices.Clone(callers), func(e *rules.Explanation) bool {
		call := e.Outbound()
		j.lostCalls = j.lostCalls || call.Trace == "" && call.Duration >= threshold.OftenSlow && !e.LongPoll
		return call.Duration == 0 || call.Trace == "" || e.Cause().Pattern == rules.NPlusOne
	})
	candidates, err := j.inTracesOf(ctx, callers)
	if err != nil {
		return nil, err
	}
	answers, unexplained := map[*rules.Explanation]requestID{}, map[string][]uint64{}
	for _, e := range callers {
		if r := answerTo(e, candidates); r != nil {
			answers[e] = requestID{r.Service, r.ID}
			if j.explained[answers[e]] == nil {
				unexplained[r.Service] = append(unexplained[r.Service], r.ID)
			}
		}
	}
	for _, s := range j.services {
		if ids := unexplained[s.Name]; ids != nil {
			facts, err := j.explain(ctx, s, model.Query{IDs: ids, Limit: len(ids)})
			if err != nil {
				return nil, err
			}
			added = append(added, facts.Explanations...)
		}
	}
	for _, e := range callers {
		if next := j.explained[answers[e]]; !leadsTo(next, e) {
			e.Downstream = next
		}
	}
	return added, nil
}

// inTracesOf lists every service's requests in the traces of some requests' slow calls.
func (j *join) inTracesOf(ctx context.Context, callers []*rules.Explanation) (all []*model.Request, err error) {
	const mostPerTrace = 50
	if len(callers) == 0 {
		return nil, nil
	}
	q := model.Query{Limit: mostPerTrace * len(callers)}
	for _, e := range callers {
		q.Traces = append(q.Traces, e.Outbound().Trace)
	}
	for _, s := range j.services {
		m, err := model.Build(ctx, s.Source, q)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.Name, err)
		}
		for _, r := range m.Requests {
			r.Service, all = s.Name, append(all, r)
		}
	}
	return all, nil
}

func leadsTo(from, to *rules.Explanation) bool {
	return from != nil && (from == to || leadsTo(from.Downstream, to))
}

// answerTo returns the request that answered a slow call, or nil. The one that received
// the call's own span id is certain. Otherwise it is the one in the same trace whose
// duration is nearest to the call's, of those that could have fitted inside it.
func answerTo(caller *rules.Explanation, candidates []*model.Request) *model.Request {
	const slack = 2 * time.Millisecond
	call := caller.Outbound()
	sent := func(r *model.Request) bool { return call.Span != "" && r.SpanID == call.Span }
	possible := slices.DeleteFunc(slices.Clone(candidates), func(r *model.Request) bool {
		fits := r.Duration >= call.Duration/2 && (r.Duration <= call.Duration+call.Duration/10+slack || call.Cut)
		// Within one service there is one clock, which rules out the caller and those who called it.
		upstream := r.Service == caller.Request.Service && !r.Start.After(caller.Request.Start)
		return r.TraceID != call.Trace || upstream || !sent(r) && !fits
	})
	if len(possible) == 0 {
		return nil
	}
	return slices.MaxFunc(possible, func(a, b *model.Request) int {
		return cmp.Or(model.CompareBools(sent(a), sent(b)), cmp.Compare((b.Duration-call.Duration).Abs(), (a.Duration-call.Duration).Abs()))
	})
}

// report merges the services' results. A request that answered a slow call is told of
// as part of its caller, and not again by itself.
func (j *join) report(ctx context.Context, slowest []*rules.Facts) (*render.Report, error) {
	answered, shown := map[*rules.Explanation]bool{}, map[*model.Model][]*model.Delay{}
	for e, m := range j.modelOf {
		answered[e.Downstream], shown[m] = true, nil
	}
	var services []render.Service
	var results []*rules.Result
	for i, facts := range slowest {
		facts.Explanations = slices.DeleteFunc(facts.Explanations, func(e *rules.Explanation) bool { return answered[e] })
		results = append(results, facts.Judge(rules.Explain))
		services = append(services, render.Service{Name: j.services[i].Name, Result: results[i]})
	}
	groups := rules.MergeSlow(results)
	for _, g := range groups {
		for e := g.Explanation; e != nil; e = e.Downstream {
			shown[j.modelOf[e]] = append(shown[j.modelOf[e]], e.Delay)
		}
	}
	for m, delays := range shown {
		if err := m.ReadDetails(ctx, delays...); err != nil {
			return nil, err
		}
	}
	return render.NewJoinedReport(services, groups, j.lostCalls), nil
}
