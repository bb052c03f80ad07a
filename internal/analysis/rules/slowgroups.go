package rules

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
)

// SlowGroup is the requests that one cause slowed.
type SlowGroup struct {
	Key CauseKey
	// Explanation is that of the request which stands for them all.
	*Explanation
	Requests []*model.Request // slowest first
	Total    time.Duration    // that the cause cost them
	// Blamed are the requests that they waited for.
	Blamed []*model.Request
	// Minor says that these were not slow: they were quick, or waited on purpose.
	Minor bool
	// Services are those that have this cause, in an answer that spans several.
	Services []string

	excess   time.Duration // what it added to the usual durations
	suspects []uint64      // the requests that they may have waited for
}

// groupByCause puts the requests of one cause together. The worst cause is the one that added
// the most to what a request usually takes.
func (f *Facts) groupByCause() {
	var keys []CauseKey
	byCause := map[CauseKey][]*Explanation{}
	for _, e := range f.Explanations {
		key := e.key()
		if byCause[key] == nil {
			keys = append(keys, key)
		}
		byCause[key] = append(byCause[key], e)
	}
	f.Slow, f.Median = nil, model.Percentile(50, f.Usual...)
	var slowest time.Duration
	for _, key := range keys {
		g := &SlowGroup{Key: key, Explanation: representative(byCause[key])}
		for _, e := range byCause[key] {
			if isVictim(e, g.Explanation) {
				g.add(e)
			}
		}
		if g.Minor = !f.isSlow(g); !g.Minor {
			slowest = max(slowest, g.Request.Duration)
		}
		f.Slow = append(f.Slow, g)
	}
	for _, g := range f.Slow {
		// Beside a slow request, one that comes near it is worth telling of.
		near := slowest > 0 && g.Request.Duration >= max(threshold.OftenSlow, threshold.Of(threshold.NearSlowest, slowest), f.Query.Slow)
		g.Minor = g.Minor && (!near || g.OnPurpose() || g.Unexplained() || g.isHiccup() || f.seemsIdle(g) || f.isRoutine(g))
	}
	for _, g := range f.Slow {
		// What the trace missed of a route is no cause of its own, beside one that it saw.
		g.Minor = g.Minor || g.Unexplained() && g.isCoveredBy(f.Slow)
		for _, r := range g.Requests {
			if !g.Minor {
				g.excess += max(r.Duration-min(f.Median, r.Duration/2), 1)
			}
		}
	}
	if f.Query.Parts&model.Goroutines != 0 { // that question is not about requests that are only slow
		f.Slow = slices.DeleteFunc(f.Slow, func(g *SlowGroup) bool { return g.Minor || g.Cause().Kind != model.Pool && !f.isHung(g) })
	}
	rank(f.Slow)
}

// representative returns the slowest request of the variant that covers the most time. all has the slowest first.
func representative(all []*Explanation) *Explanation {
	weight := map[variant]time.Duration{}
	variantOf := func(e *Explanation) variant {
		if e.LongPoll && !e.Unexplained() {
			return variant{account: byChain}
		}
		return e.Cause().variant
	}
	for _, e := range all {
		if v := variantOf(e); v.account != 0 {
			weight[v] += e.Cause().Duration
		}
	}
	return slices.MaxFunc(all, func(a, b *Explanation) int { return cmp.Compare(weight[variantOf(a)], weight[variantOf(b)]) })
}

// isVictim reports whether a request suffered from the same as the slowest with its cause.
// An ordinary call to a service is no victim of that service's bad moments.
func isVictim(e, slowest *Explanation) bool {
	unusual := func(r *model.Request) bool { return r.Duration > threshold.TimesUsual*model.Percentile(50, r.Endpoint) }
	r := e.Request
	ordinary := r.Duration < threshold.SeldomSlow || !unusual(r)
	return e.Cause().Kind == model.Lock || !unusual(slowest.Request) || !ordinary || r.Duration >= slowest.Request.Duration/threshold.VictimFraction
}

func (g *SlowGroup) add(e *Explanation) {
	c := e.Cause()
	g.Requests, g.Total = append(g.Requests, e.Request), g.Total+c.Duration
	if c.Blame != nil && c.Blame.Request != nil && !slices.Contains(g.Blamed, c.Blame.Request) {
		g.Blamed = append(g.Blamed, c.Blame.Request)
	}
	if c.Wait == nil {
		return
	}
	for _, st := range c.Wait.Steps {
		if st.Request != nil {
			g.suspects = append(g.suspects, st.Request.ID)
		}
	}
	for _, h := range c.Holders {
		if h.Request != nil {
			g.suspects = append(g.suspects, h.Request.ID)
		}
	}
}

// OnPurpose reports whether the requests are long polls or streams.
func (g *SlowGroup) OnPurpose() bool { return g.LongPoll || g.Request.Stream }

// AllInFlight reports whether none of them has ended.
func (g *SlowGroup) AllInFlight() bool {
	return !slices.ContainsFunc(g.Requests, func(r *model.Request) bool { return !r.InFlight })
}

// Routes returns the requests' names, commonest first. Those with no route go by their
// paths, which may all differ.
func (g *SlowGroup) Routes() []string {
	const most = 20
	counts := map[string]int{}
	for _, r := range g.Requests {
		counts[r.Name]++
	}
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	return names[:min(len(names), most)]
}

// isHiccup reports whether the cause is one that any busy machine has now and then.
func (g *SlowGroup) isHiccup() bool {
	if blame := g.Cause().Blame; blame != nil {
		return blame.Kind.IsAmbient()
	}
	return g.Cause().Kind.IsAmbient()
}

// mayBePolls is for requests that the execution trace did not see, on a route that has long polls.
func (f *Facts) mayBePolls(g *SlowGroup) bool {
	return g.Cause().Kind == model.Unknown && f.hasPollers(g.Request.Route)
}

// seemsIdle reports whether nothing shows that requests which the trace did not see were slow. It has
// gaps on a busy process, and lacks the last second or two of one that died.
func (f *Facts) seemsIdle(g *SlowGroup) bool {
	gotNews := func(r *model.Request) bool {
		return !r.InFlight && r.Status != http.StatusNoContent && r.Status != http.StatusNotModified
	}
	return g.Cause().Kind == model.Unknown && f.Death != nil && g.AllInFlight() || f.mayBePolls(g) && !slices.ContainsFunc(g.Requests, gotNews)
}

// isSlow judges a group by itself.
func (f *Facts) isSlow(g *SlowGroup) bool {
	r, c := g.Request, g.Cause()
	switch {
	case g.OnPurpose(), f.seemsIdle(g), f.isRoutine(g):
		return false
	case g.Unexplained() && !slices.ContainsFunc(g.Requests[:max(g.countFrom(threshold.OftenSlow), 1)], f.wasRecorded):
		return false // they were nearly over when the recording began, and may have been long polls
	case f.Query.Slow > 0:
		return r.Duration >= f.Query.Slow
	case r.Duration >= threshold.AlwaysSlow:
		return true
	case c.Pattern == NPlusOne, c.Pattern == Retry && g.countFrom(threshold.NeverSlow) >= threshold.SeveralRequests:
		return r.Duration >= threshold.NeverSlow
	case g.isHiccup():
		return false
	}
	kind := c.Kind
	if kind == model.Child && c.Blame != nil {
		kind = c.Blame.Kind
	}
	switch kind {
	case model.Lock, model.Pool:
		return r.Duration >= threshold.OftenSlow || r.Duration >= threshold.SeldomSlow && g.countFrom(threshold.SeldomSlow) >= threshold.SeveralRequests
	case model.Sleep, model.Timeout:
		return r.Duration >= threshold.OftenSlow || r.Duration >= max(threshold.SeldomSlow, threshold.TimesTheMedian*f.Median)
	}
	n := g.countFrom(threshold.OftenSlow)
	return n >= threshold.SeveralRequests || n > 0 && 2*n > r.Endpoint.CountFrom(0)
}

// wasRecorded reports whether a request has not ended, or spent most of its time after the recording began.
func (f *Facts) wasRecorded(r *model.Request) bool {
	return r.InFlight || f.Info.Start == 0 || r.Interval().Middle() >= f.Info.Start
}

// countFrom returns how many of the group's requests took at least d.
func (g *SlowGroup) countFrom(d time.Duration) int {
	if i := slices.IndexFunc(g.Requests, func(r *model.Request) bool { return r.Duration < d }); i >= 0 {
		return i
	}
	return len(g.Requests)
}

// isCoveredBy reports whether every route on which g was slow has a known cause too.
func (g *SlowGroup) isCoveredBy(groups []*SlowGroup) bool {
	for _, r := range g.Requests[:max(g.countFrom(threshold.AlwaysSlow), 1)] {
		if !slices.ContainsFunc(groups, func(other *SlowGroup) bool {
			return !other.Minor && !other.Unexplained() && slices.ContainsFunc(other.Requests, func(o *model.Request) bool { return isSameWork(o, r) })
		}) {
			return false
		}
	}
	return true
}

// rank sorts groups, the worst first. Victims come before those who held them up, unless they lost
// far less, since their explanation tells of both. But a statement comes before the pool that it
// drained, since it has a cause of its own. Inferred work comes after declared work, and what has no known cause last.
func rank(groups []*SlowGroup) {
	weight := map[*SlowGroup]time.Duration{}
	for _, g := range groups {
		weight[g] = g.excess
		for _, other := range groups {
			switch {
			case g == other || g.Minor || other.drains(g):
			case g.drains(other), g.excess > threshold.Of(threshold.CauseShare, other.excess) && g.waitedFor(other) && !other.waitedFor(g):
				weight[g] = max(weight[g], other.excess+1)
			}
		}
	}
	slices.SortStableFunc(groups, func(a, b *SlowGroup) int {
		return cmp.Or(model.CompareBools(a.Minor, b.Minor), model.CompareBools(a.Unexplained(), b.Unexplained()),
			model.CompareBools(a.Request.Inferred, b.Request.Inferred), cmp.Compare(weight[b], weight[a]))
	})
}

// waitedFor reports whether g's requests waited for some of another group's.
func (g *SlowGroup) waitedFor(other *SlowGroup) bool {
	return g.Request.Service == other.Request.Service &&
		slices.ContainsFunc(other.Requests, func(r *model.Request) bool { return slices.Contains(g.suspects, r.ID) })
}

// drains reports whether g's requests had the connections of a pool that others waited for, while they waited for its server.
func (g *SlowGroup) drains(waiters *SlowGroup) bool {
	c := waiters.Cause()
	return !g.Minor && c.Kind == model.Pool && c.Behind != nil && c.Behind.Kind.IsRemote() && g.Cause().Kind.IsRemote() && waiters.waitedFor(g)
}
