package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// Service is one of several recordings that were made at the same time.
type Service struct {
	Name   string // unique among them
	Source *Source
	Range  event.Range // by its own clock
}

// outbound is the call to another service that a request's time went to.
type outbound struct {
	name     string // "" unless it was recorded
	trace    string
	span     string // "" unless the call sent a trace context
	duration time.Duration
	cut      bool // the caller gave up, or was still waiting
}

// outboundOf returns the zero value for a finding that no service of ours can have answered.
func outboundOf(f *finding) outbound {
	st := f.root()
	if st.kind == Timeout && f.child != nil {
		st = f.child
	}
	system := st.system()
	traced := st.call != nil && st.call.traceparent != ""
	if !isRemote(st.kind) || !traced && system != "" && system != frames.SystemHTTP && system != frames.SystemGRPC {
		return outbound{}
	}
	o := outbound{trace: f.request.TraceID, duration: st.length(), cut: st.unending || st.ender.has(frames.Cancel)}
	if c := st.call; c != nil {
		w := event.Work{Traceparent: c.traceparent}
		o.name, o.trace, o.span, o.cut = c.name, cmp.Or(w.TraceID(), o.trace), w.SpanID(), o.cut || c.failure != ""
		if c.group.count > 0 {
			o.duration = c.length()
		}
	}
	return o
}

// maxHops bounds how many services a call is followed through.
const maxHops = 8

// join is the work of explaining several services together.
type join struct {
	services []Service
	first    []*analysis // of each service's own slowest
	// explained has every explanation that was made, by service.
	explained []map[uint64]*Explanation
	serviceOf map[*Explanation]int
	untraced  bool // a slow call could not be followed, for want of a trace context
}

// Across explains the slowest requests of several services, and follows each slow call
// into the service that answered it. Requests are joined by their trace context. Only
// durations are compared, so the services' clocks need not agree.
func Across(ctx context.Context, services []Service, q Query) (*Report, error) {
	j := &join{services: services, serviceOf: map[*Explanation]int{}}
	var callers []*Explanation
	for i, s := range services {
		q.Range = s.Range
		a, err := s.Source.analyze(ctx, q, q.Range.To == 0 && q.Trace == "")
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.Name, err)
		}
		j.first, j.explained = append(j.first, a), append(j.explained, map[uint64]*Explanation{})
		callers = append(callers, j.adopt(i, a.explanations)...)
	}
	for hop := 0; hop < maxHops && len(callers) > 0; hop++ {
		var err error
		if callers, err = j.follow(ctx, callers); err != nil {
			return nil, err
		}
	}
	report := j.report()
	return report, j.addTimelines(ctx, report)
}

// adopt takes in a service's explanations, and returns those that are new.
func (j *join) adopt(service int, all []*Explanation) (added []*Explanation) {
	for _, e := range all {
		if j.explained[service][e.Request.ID] == nil {
			e.Request.Service = j.services[service].Name
			j.explained[service][e.Request.ID], j.serviceOf[e], added = e, service, append(added, e)
		}
	}
	return added
}

// follow finds the requests that answered some requests' slow calls, and returns
// those of them that had not been explained before.
func (j *join) follow(ctx context.Context, callers []*Explanation) (added []*Explanation, err error) {
	callers = slices.DeleteFunc(slices.Clone(callers), func(e *Explanation) bool {
		slow := e.slowCall.duration >= quick && e.Cause.Pattern != LongPoll
		j.untraced = j.untraced || slow && e.slowCall.trace == "" && e.slowCall.duration >= oftenSlow
		return e.slowCall.duration == 0 || e.slowCall.trace == "" || e.Cause.Pattern == NPlusOne
	})
	var traces []string
	for _, e := range callers {
		traces = append(traces, e.slowCall.trace)
	}
	if traces == nil {
		return nil, nil
	}
	var candidates []*Request
	for _, s := range j.services {
		const mostPerTrace = 50
		c, err := s.Source.catalog(ctx, Query{traces: &traces, Limit: mostPerTrace * len(traces)}, true)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.Name, err)
		}
		for _, r := range c.slowest.requests {
			r.Service, candidates = s.Name, append(candidates, r)
		}
	}
	answers := map[*Explanation]*Request{}
	for _, e := range callers {
		answers[e] = answerTo(e, candidates)
	}
	for i, s := range j.services {
		var ids []uint64
		for _, e := range callers {
			if r := answers[e]; r != nil && r.Service == s.Name && j.explained[i][r.ID] == nil {
				ids = append(ids, r.ID)
			}
		}
		if ids != nil {
			a, err := s.Source.analyze(ctx, Query{ids: &ids, Limit: len(ids)}, false)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", s.Name, err)
			}
			added = append(added, j.adopt(i, a.explanations)...)
		}
		for _, e := range callers {
			if r := answers[e]; r != nil && r.Service == s.Name && !leadsTo(j.explained[i][r.ID], e) {
				e.Downstream = j.explained[i][r.ID]
			}
		}
	}
	return added, nil
}

func leadsTo(from, to *Explanation) bool {
	for ; from != nil; from = from.Downstream {
		if from == to {
			return true
		}
	}
	return false
}

// answerTo returns the request that answered a slow call, or nil. The one that received
// the call's own span id is certain. Otherwise it is the one in the same trace whose
// duration is nearest to the call's, of those that could have fitted inside it.
func answerTo(caller *Explanation, candidates []*Request) *Request {
	call := caller.slowCall
	var best *Request
	score := func(r *Request) (bool, time.Duration) {
		return call.span != "" && r.spanID == call.span, (r.Duration - call.duration).Abs()
	}
	for _, r := range candidates {
		sent, off := score(r)
		fits := r.Duration <= call.duration+call.duration/10+time.Duration(clockSlack) || call.cut
		// Within one service there is one clock, which rules out the caller and those who called it.
		upstream := r.Service == caller.Request.Service && !r.Start.After(caller.Request.Start)
		if r.TraceID != call.trace || upstream || !sent && (!fits || r.Duration < call.duration/2) {
			continue
		}
		if best == nil {
			best = r
		} else if bestSent, bestOff := score(best); cmp.Or(compareBools(sent, bestSent), cmp.Compare(bestOff, off)) > 0 {
			best = r
		}
	}
	return best
}

// report merges the services' reports. A request that answered a slow call is told of
// as part of its caller, and not again by itself.
func (j *join) report() *Report {
	answered := map[*Explanation]bool{}
	for e := range j.serviceOf {
		answered[e.Downstream] = true
	}
	summaries, keys := map[*Explanation]string{}, map[*Explanation]string{}
	for e := range j.serviceOf {
		summaries[e], keys[e] = e.joinedSummary(), e.joinedKey()
	}
	for e := range j.serviceOf {
		e.Cause.Summary, e.causeKey = summaries[e], keys[e]
	}

	merged := &Report{Groups: []*Group{}, InFlight: []*Request{}, Notes: []string{}, preamble: " on " + words.Count(len(j.services), "service")}
	var routes []*route
	for i, a := range j.first {
		a.explanations = slices.DeleteFunc(a.explanations, func(e *Explanation) bool { return answered[e] })
		r := a.report()
		if i == 0 {
			merged.Start, merged.asked, merged.slowFrom = r.Start, r.asked, r.slowFrom
		}
		merged.Duration, merged.Total, merged.Streams = max(merged.Duration, r.Duration), merged.Total+r.Total, merged.Streams+r.Streams
		merged.Services = append(merged.Services, ServiceInfo{j.services[i].Name, r.Process})
		merged.Explained, routes = merged.Explained+r.Explained, append(routes, r.routes...)
		merged.Groups, merged.InFlight, merged.Earlier = append(merged.Groups, r.Groups...), append(merged.InFlight, r.InFlight...), append(merged.Earlier, r.Earlier...)
		for _, note := range r.Notes {
			merged.Notes = append(merged.Notes, j.services[i].Name+": "+note)
		}
	}
	if j.untraced {
		merged.Notes = append(merged.Notes, "Some slow calls carried no trace context, so they could not be followed. "+
			"Use OpenTelemetry, or have diag.Transport send one with diag.SendTraceparent().")
	}
	merged.Median, merged.P99 = percentile(routes, 50), percentile(routes, 99)
	slices.SortStableFunc(merged.Earlier, func(a, b Earlier) int { return compareBools(b.stuck, a.stuck) })
	merged.Groups = mergeReplicas(merged.Groups, merged.Services)
	rank(merged.Groups)
	merged.summarize()
	return merged
}

// servedQuickly reports whether the service that answered e's call took only a small part of it.
func (e *Explanation) servedQuickly() bool {
	return e.Downstream.Request.Duration < e.slowCall.duration/2
}

func (e *Explanation) joinedSummary() string {
	next := e.Downstream
	if next == nil {
		return e.Cause.Summary
	}
	served := fmt.Sprintf("%s #%d", words.Clip(next.Request.Name), next.Request.ID)
	if e.servedQuickly() {
		return fmt.Sprintf("%s But %s served that call as %s in %s, so the rest went to the network, a proxy, or a queue before its handler.",
			e.Cause.Summary, next.Request.Service, served, words.Duration(next.Request.Duration))
	}
	return fmt.Sprintf("%s %s served that call as %s, which took %s. %s",
		e.Cause.Summary, next.Request.Service, served, words.Duration(next.Request.Duration), next.joinedSummary())
}

func (e *Explanation) joinedKey() string {
	switch {
	case e.Downstream == nil:
		return e.causeKey
	case e.servedQuickly():
		return e.causeKey + " on the way"
	}
	return e.causeKey + " then " + e.Downstream.Request.Service + e.Downstream.joinedKey()
}

func (j *join) addTimelines(ctx context.Context, r *Report) error {
	shown := make([][]*Explanation, len(j.services))
	for _, g := range r.Groups {
		for e := g.Slowest; e != nil; e = e.Downstream {
			if i := j.serviceOf[e]; !slices.Contains(shown[i], e) {
				shown[i] = append(shown[i], e)
			}
		}
	}
	for i, s := range j.services {
		if err := s.Source.addTimelines(ctx, j.first[i].catalog, shown[i]); err != nil {
			return fmt.Errorf("%s: %w", s.Name, err)
		}
	}
	return nil
}
