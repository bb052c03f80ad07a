package explain

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Where slow begins. Below alwaysSlow it takes more than one request's duration to tell
// a fault from a busy machine; see [analysis.isSlow].
const (
	alwaysSlow = 100 * time.Millisecond
	oftenSlow  = 50 * time.Millisecond
	seldomSlow = 25 * time.Millisecond
	quick      = 10 * time.Millisecond // never slow, unless the query says so
)

// markLongPolls extends that verdict to the requests that waited at the same place as a
// long poll did, and were given news or hung up. It returns one request of each route.
func markLongPolls(all []*Explanation) (polls []*Request) {
	type place struct {
		method, route string
		site          int
	}
	found := map[place]bool{}
	for _, e := range all {
		if at := (place{e.Request.Method, e.Request.Route, e.site}); e.Cause.Pattern == LongPoll && !found[at] {
			found[at], polls = true, append(polls, e.Request)
		}
	}
	for _, e := range all {
		if found[place{e.Request.Method, e.Request.Route, e.site}] && e.site != 0 {
			e.Cause.Pattern = LongPoll
		}
		if e.Cause.Pattern == LongPoll {
			e.causeKey = string(LongPoll) + e.Request.Method + e.Request.Route
		}
	}
	return polls
}

// group puts the requests of one cause together. The worst cause is the one that added
// the most to what a request usually takes.
func (a *analysis) group(median time.Duration) []*Group {
	groups, byCause := []*Group{}, map[string]*Group{}
	for _, e := range a.explanations {
		g := byCause[e.causeKey]
		if g == nil {
			g = &Group{Summary: headline(e), Cause: e.Cause, Slowest: e}
			byCause[e.causeKey], groups = g, append(groups, g)
		}
		if a.isVictim(e, g.Slowest) {
			g.add(e)
		}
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
		if d := g.Slowest.Request.Duration; slowest > 0 && d >= max(oftenSlow, slowest/3, a.Slow) && !g.onPurpose() {
			g.Minor = false
		}
		for _, r := range g.Requests {
			if !g.Minor {
				g.excess += max(r.Duration-min(median, r.Duration/2), 1)
			}
		}
	}
	rank(groups)
	return groups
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

// isSlow judges a group by itself.
func (a *analysis) isSlow(g *Group, median time.Duration) bool {
	r, c := g.Slowest.Request, &g.Cause
	switch {
	case g.onPurpose():
		return false
	case a.Slow > 0:
		return r.Duration >= a.Slow
	case r.Duration >= alwaysSlow:
		return true
	case c.Pattern == NPlusOne:
		return r.Duration >= quick
	}
	kind := c.Kind
	if c.Culprit != nil && c.Kind == Child || c.Culprit != nil && !hasPlace(c.Culprit.Kind) && c.Culprit.Kind != Running {
		kind = c.Culprit.Kind
	}
	switch kind {
	case Runnable, GC:
		return false // any busy machine does that now and then
	case Lock, Pool:
		return r.Duration >= oftenSlow || r.Duration >= seldomSlow && g.countFrom(seldomSlow) > 2
	case Sleep, Timeout:
		return r.Duration >= oftenSlow || r.Duration >= max(seldomSlow, 4*median)
	}
	n := g.countFrom(oftenSlow)
	return n > 2 || n > 0 && 4*n >= countOf(a.routes.of(r))
}

// countFrom returns how many of the group's requests took at least d.
func (g *Group) countFrom(d time.Duration) int {
	if i := slices.IndexFunc(g.Requests, func(r *Request) bool { return r.Duration < d }); i >= 0 {
		return i
	}
	return len(g.Requests)
}

// rank sorts groups, the worst first. Victims come before those who held them up, unless
// they lost far less, since their explanation tells of both.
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
	slices.SortStableFunc(groups, func(a, b *Group) int { return cmp.Compare(weight[b], weight[a]) })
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
