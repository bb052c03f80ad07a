package explain

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"time"
)

// AlwaysSlow is the duration from which any request counts as slow.
const AlwaysSlow = 100 * time.Millisecond

// Below that it takes more than one request's duration to tell a fault from a busy
// machine; see [analysis.isSlow].
const (
	oftenSlow  = 50 * time.Millisecond
	seldomSlow = 25 * time.Millisecond
	quick      = 10 * time.Millisecond // never slow, unless the query says so
)

// markLongPolls makes the requests that waited at one place agree. If a long poll ended
// there, so were the others that did not fail, whether they were given news or still wait.
// If only failures ended there, those that still wait are no long polls. It returns one
// long poll of each route.
func markLongPolls(all []*Explanation) (polls []*Request) {
	type place struct {
		routeKey
		site int
	}
	placeOf := func(e *Explanation) place { return place{routeKey{e.Request.Method, e.Request.Route}, e.site} }
	polled, failed, routes := map[place]bool{}, map[place]bool{}, map[routeKey]bool{}
	for _, e := range all {
		if at := placeOf(e); !e.Request.InFlight && e.site != 0 {
			polled[at], failed[at] = polled[at] || e.Cause.Pattern == LongPoll, failed[at] || e.Request.failed()
		}
	}
	for _, e := range all {
		at := placeOf(e)
		if polled[at] && !e.Request.failed() {
			e.Cause.Pattern = LongPoll
		} else if failed[at] && e.Request.InFlight && e.Cause.Pattern == LongPoll {
			e.Cause.Pattern = ""
		}
		if e.Cause.Pattern == LongPoll && !routes[at.routeKey] {
			routes[at.routeKey], polls = true, append(polls, e.Request)
		}
	}
	for _, e := range all {
		if key := string(LongPoll) + e.Request.Method + e.Request.Route; e.Cause.Pattern == LongPoll {
			e.causeKey, e.detail = key, key
		} else if e.unexplained() && routes[placeOf(e).routeKey] {
			e.causeKey, e.Cause.Pattern = key, LongPoll
		}
	}
	return polls
}

func (r *Request) failed() bool { return r.Failure != "" || r.Status >= http.StatusInternalServerError }

// group puts the requests of one cause together. The worst cause is the one that added
// the most to what a request usually takes.
func (a *analysis) group(median time.Duration) []*Group {
	var keys []string
	byCause := map[string][]*Explanation{}
	for _, e := range a.explanations {
		if byCause[e.causeKey] == nil {
			keys = append(keys, e.causeKey)
		}
		byCause[e.causeKey] = append(byCause[e.causeKey], e)
	}
	groups := []*Group{}
	for _, key := range keys {
		head := spokesman(byCause[key])
		g := &Group{Summary: headline(head), Cause: head.Cause, Slowest: head}
		for _, e := range byCause[key] {
			if a.isVictim(e, head) {
				g.add(e)
			}
		}
		groups = append(groups, g)
	}
	var slowest time.Duration
	for _, g := range groups {
		g.Routes = commonestFirst(g.Requests)
		if g.Minor = !a.isSlow(g, median); !g.Minor {
			slowest = max(slowest, g.Slowest.Request.Duration)
		}
	}
	for _, g := range groups {
		// Beside a slow request, one that comes near it is worth telling of.
		if d := g.Slowest.Request.Duration; slowest > 0 && d >= max(oftenSlow, slowest/3, a.Slow) && !g.onPurpose() && !g.Slowest.unexplained() && !g.hiccup() {
			g.Minor = false
		}
	}
	for _, g := range groups {
		// What the trace missed of a route is no cause of its own, beside one that it saw.
		g.Minor = g.Minor || g.Slowest.unexplained() && g.coveredBy(groups)
		for _, r := range g.Requests {
			if !g.Minor {
				g.excess += max(r.Duration-min(median, r.Duration/2), 1)
			}
		}
	}
	rank(groups)
	return groups
}

// unexplained reports whether nothing at all is known of where the time went.
func (e *Explanation) unexplained() bool { return e.Cause.Kind == Unknown && e.Cause.At == nil }

// coveredBy reports whether every route on which g was slow has a known cause too.
func (g *Group) coveredBy(groups []*Group) bool {
	for _, r := range g.Requests[:max(g.countFrom(AlwaysSlow), 1)] {
		if !slices.ContainsFunc(groups, func(other *Group) bool {
			return !other.Minor && !other.Slowest.unexplained() && slices.Contains(other.Routes, r.Name)
		}) {
			return false
		}
	}
	return true
}

// spokesman returns the explanation that speaks for some of one cause, given slowest first:
// the slowest of those whose account of it covers the most time.
func spokesman(all []*Explanation) *Explanation {
	weight := map[string]time.Duration{}
	for _, e := range all {
		if e.detail != "" {
			weight[e.detail] += e.Cause.Duration
		}
	}
	return slices.MaxFunc(all, func(a, b *Explanation) int { return cmp.Compare(weight[a.detail], weight[b.detail]) })
}

// isVictim reports whether a request suffered from the same as the slowest with its cause.
// An ordinary call to a service is no victim of that service's bad moments.
func (a *analysis) isVictim(e, slowest *Explanation) bool {
	const fraction = 10
	unusual := func(r *Request) bool { return r.Duration > 2*percentile(a.routes.of(r), 50) }
	r := e.Request
	ordinary := r.Duration < seldomSlow || !unusual(r)
	return e.Cause.Kind == Lock || !unusual(slowest.Request) || !ordinary || r.Duration >= slowest.Request.Duration/fraction
}

func (g *Group) add(e *Explanation) {
	g.Count++
	g.Total += e.Cause.Duration
	g.Requests, g.suspects = append(g.Requests, e.Request), append(g.suspects, e.suspects...)
	if c := e.Cause.Culprit; c != nil && c.Request != nil && !slices.ContainsFunc(g.Culprits, func(r *Request) bool { return r.ID == c.Request.ID }) {
		g.Culprits = append(g.Culprits, c.Request)
	}
}

func (g *Group) onPurpose() bool { return g.Cause.Pattern == LongPoll || g.Slowest.Request.Stream }

// hiccup reports whether the cause is one that any busy machine has now and then.
func (g *Group) hiccup() bool {
	kind := g.Cause.Kind
	if g.Cause.Culprit != nil {
		kind = g.Cause.Culprit.Kind
	}
	return kind == Runnable || kind == GC
}

// isSlow judges a group by itself.
func (a *analysis) isSlow(g *Group, median time.Duration) bool {
	r, c := g.Slowest.Request, &g.Cause
	switch {
	case g.onPurpose():
		return false
	case g.Slowest.unexplained() && !slices.ContainsFunc(g.Requests[:max(g.countFrom(oftenSlow), 1)], a.duringRecording):
		return false // they were nearly over when the recording began, and may have been long polls
	case a.Slow > 0:
		return r.Duration >= a.Slow
	case r.Duration >= AlwaysSlow:
		return true
	case c.Pattern == NPlusOne:
		return r.Duration >= quick
	case g.hiccup():
		return false
	}
	kind := c.Kind
	if c.Kind == Child && c.Culprit != nil {
		kind = c.Culprit.Kind
	}
	switch kind {
	case Lock, Pool:
		return r.Duration >= oftenSlow || r.Duration >= seldomSlow && g.countFrom(seldomSlow) > 2
	case Sleep, Timeout:
		return r.Duration >= oftenSlow || r.Duration >= max(seldomSlow, 4*median)
	}
	n := g.countFrom(oftenSlow)
	return n > 2 || n > 0 && 2*n > countOf(a.routes.of(r))
}

// duringRecording reports whether a request has not ended, or spent most of its time after the recording began.
func (a *analysis) duringRecording(r *Request) bool {
	return r.InFlight || a.info.Start == 0 || r.interval().middle() >= a.info.Start
}

// countFrom returns how many of the group's requests took at least d.
func (g *Group) countFrom(d time.Duration) int {
	if i := slices.IndexFunc(g.Requests, func(r *Request) bool { return r.Duration < d }); i >= 0 {
		return i
	}
	return len(g.Requests)
}

// rank sorts groups, the worst first. Victims come before those who held them up, unless
// they lost far less, since their explanation tells of both. What has no known cause comes last.
func rank(groups []*Group) {
	weight := map[*Group]time.Duration{}
	for _, victims := range groups {
		weight[victims] = victims.excess
		for _, g := range groups {
			if g != victims && victims.excess > g.excess/4 && victims.suspect(g) && !g.suspect(victims) {
				weight[victims] = max(weight[victims], g.excess+1)
			}
		}
	}
	slices.SortStableFunc(groups, func(a, b *Group) int {
		return cmp.Or(compareBools(a.Minor, b.Minor), compareBools(a.Slowest.unexplained(), b.Slowest.unexplained()), cmp.Compare(weight[b], weight[a]))
	})
}

// suspect reports whether g's requests waited for some of another group's.
func (g *Group) suspect(other *Group) bool {
	return g.Slowest.Request.Service == other.Slowest.Request.Service &&
		slices.ContainsFunc(other.Requests, func(r *Request) bool { return slices.Contains(g.suspects, r.ID) })
}

// commonestFirst returns the names of some requests. Those with no route go by their
// paths, which may all differ.
func commonestFirst(requests []*Request) []string {
	const most = 20
	counts := map[string]int{}
	for _, r := range requests {
		counts[r.Name]++
	}
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	return names[:min(len(names), most)]
}
