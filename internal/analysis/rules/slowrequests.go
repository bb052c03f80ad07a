package rules

import (
	"cmp"
	"slices"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
)

// Slowed is requests that one cause slowed. They are the finding's first victims.
type Slowed struct {
	// OneMoment says that it struck once and briefly, and MayBePolls that it may be no fault at all.
	OneMoment, MayBePolls bool
	// Doubtful says that they were inferred, and show too little to be sure of.
	Doubtful bool
	// Overslept says that they were inferred, and that the machine may have drawn out their sleep.
	Overslept bool
	// Thrashing says that the collector is the likely reason.
	Thrashing bool
}

// SlowEndpoint is slow requests that there was no time to explain.
type SlowEndpoint struct {
	*model.Endpoint
	Count     int
	Thrashing bool
}

// slowRequests gives each cause of slow requests that is not a pool's or a hang's.
func slowRequests(f *Facts) (found []*Finding) {
	if f.Limits.OutOfTime {
		return f.slowEndpoints()
	}
	for _, g := range f.Slow {
		if !g.Minor && g.Cause().Kind != model.Pool && !f.isHung(g) && !f.hangsAtUnknownPlace(g) && !f.needsNoFinding(g) {
			found = append(found, f.slowFinding(g))
		}
	}
	return found
}

// hangsAtUnknownPlace reports whether nothing is known of some requests in flight, but that the
// handlers of their routes hang. The finding of that hang says all that there is to say.
func (f *Facts) hangsAtUnknownPlace(g *SlowGroup) bool {
	return g.Unexplained() && !slices.ContainsFunc(g.Requests, func(r *model.Request) bool {
		return !r.InFlight || !slices.ContainsFunc(f.Goroutines, func(in *Goroutines) bool { return f.hangs(in) && slices.Contains(in.RouteNames(), r.Route) })
	})
}

func (f *Facts) slowFinding(g *SlowGroup) *Finding {
	c := g.Cause()
	fault := Slowed{OneMoment: f.wasOneMoment(g), MayBePolls: f.mayBePolls(g), Doubtful: f.isDoubtful(g)}
	fault.Overslept = g.Request.Inferred && c.Wait != nil && c.Wait.Root().Overslept && 2*c.Wait.Root().Length() >= c.Wait.Root().Total
	fault.Doubtful = fault.Doubtful || fault.Overslept
	fault.Thrashing = (c.Kind.IsAmbient() || c.Kind == model.Unknown) && f.isThrashing()
	finding := &Finding{
		Severity: warningIf(!fault.OneMoment && !fault.MayBePolls && !fault.Doubtful), Basis: g.basis(), Key: g.Key, Fault: fault,
		At: c.At, Culprits: c.culprits(), Victims: []*SlowGroup{g},
	}
	if c.Kind.IsRemote() {
		finding.busyIn = c.Stack
	}
	return finding
}

// wasOneMoment reports whether a cause struck once and briefly, on a route that was well
// otherwise. Any machine stalls now and then, and what was waiting at the time gets the blame.
func (f *Facts) wasOneMoment(g *SlowGroup) bool {
	if g.Cause().Pattern != "" || f.Span.Length() < threshold.WellFor || g.Request.Endpoint == nil {
		return false
	}
	struck := 0
	for _, r := range g.Requests {
		if r.Duration < g.Request.Duration/2 {
			continue
		}
		if r.InFlight || r.Duration > threshold.Moment || r.Start.Sub(g.Request.Start).Abs() > threshold.Moment {
			return false
		}
		struck++
	}
	return g.Request.Endpoint.Ended >= max(threshold.WellRoute, threshold.WellPerStruck*struck)
}

// slowEndpoints tells of slow requests by their durations alone.
func (f *Facts) slowEndpoints() (found []*Finding) {
	for _, e := range f.Endpoints {
		if n := e.CountFrom(threshold.AlwaysSlow); n > 0 && !e.Inferred() && e.Slowest() != nil && !f.hasPollers(e.Key.Name) {
			found = append(found, &Finding{Severity: Warning, Basis: Declared, Key: CauseKey{Work: e.Key}, Fault: SlowEndpoint{e, n, f.isThrashing()}})
		}
	}
	slices.SortStableFunc(found, func(a, b *Finding) int {
		return cmp.Compare(b.Fault.(SlowEndpoint).Count, a.Fault.(SlowEndpoint).Count)
	})
	return found
}
