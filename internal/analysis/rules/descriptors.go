package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/analysis/trend"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// DescriptorLeak is descriptors with one target that are opened and not closed.
type DescriptorLeak struct {
	// Target has the name [event.ManyNames] if they lead to many, none of which stands out.
	Target event.DescriptorTarget
	// Groups are its groups, largest first.
	Groups []*model.DescriptorGroup
	// Sizes is the end of the looks in which they grow, or all of them if Finalized is set.
	Sizes trend.Series
	// Finalized is how many the collector closed, where that keeps their number from growing steadily.
	Finalized int64
	// Sites are the lines that may leave them open, likeliest first. All have one way.
	Sites []*model.OpenSite
	Left  time.Duration // until descriptors run out, or 0
}

// ManyDescriptors is descriptors that are running out, or that grow, where no leak was found among their groups.
type ManyDescriptors struct {
	Open, Limit int64
	Rise        trend.Series  // nil unless they grow
	Left        time.Duration // until they run out, or 0
}

func manyDescriptors(f *Facts) (found []*Finding) {
	d := &f.Descriptors
	total, limit, listed := d.Open, d.Limit, d.Sum(d.Groups, sizesOf).Last()
	if len(total) < trend.MinPoints && f.has(TwoReadings) {
		total, limit, listed = f.Counters.Series(func(r model.Reading) int64 { return r.FDs }), f.Counters.Now().FDLimit, -1
	}
	fault := ManyDescriptors{Open: total.Last(), Limit: limit, Rise: total.Rise(threshold.ConnectionLeak)}
	if listed < 0 { // each request in flight has its client's connection
		fault.Rise = f.Counters.Series(func(r model.Reading) int64 { return r.FDs - max(r.InFlight, 0) }).Rise(threshold.ConnectionLeak)
	}
	fault.Left = timeToReach(limit-fault.Open, fault.Rise)
	var used float64
	if limit > 0 {
		used = float64(fault.Open) / float64(limit)
	}
	severity := criticalIf(used >= threshold.AtDescriptorLimit)
	for _, leak := range f.Leaks {
		finding := leak.finding()
		finding.Severity = severity
		found = append(found, finding)
	}
	// Growth in groups that do not leak is clients that arrive or pools that fill. That matters only if it cannot go on.
	unexplained := fault.Rise != nil && (listed < fault.Open || fault.Left > 0 && fault.Left < threshold.SoonOutOfDescriptors)
	if found == nil && (unexplained || used >= threshold.NearDescriptorLimit) {
		found = append(found, measured(severity, fault, Most{}))
	}
	return found
}

func (l *DescriptorLeak) finding() *Finding {
	finding := &Finding{Basis: Measured, Key: CauseKey{Object: string(l.Target.Kind) + " " + l.Target.Name}, Fault: l}
	if l.Sites == nil {
		return finding
	}
	first := l.Sites[0]
	finding.At, finding.Basis, finding.Key = first.Stack.Place, Inferred, CauseKey{Object: string(l.Target.Kind), Culprit: first.Stack.Place.Func}
	if first.Way == model.GetsResponse || first.Way == model.HoldsPooled {
		finding.Basis = Traced
	}
	finding.Culprits = culpritsAt(l.Sites, finding.Basis == Inferred)
	return finding
}

// culpritsAt returns the lines of some sites, and then the callers of the first, to which it may pass what it opened.
func culpritsAt(sites []*model.OpenSite, guess bool) (all []Culprit) {
	for _, s := range sites {
		all = append(all, culprits(guess, s.Stack.Place)...)
	}
	return append(all, guessed(sites[0].Stack.Callers...)...)
}

func sizesOf(g *model.DescriptorGroup) trend.Series     { return g.Sizes }
func neglectedOf(g *model.DescriptorGroup) trend.Series { return g.Neglected }

// findLeaks judges the groups of each target together, and then those of each kind that has no leak so far.
func (f *Facts) findLeaks() (leaks []*DescriptorLeak) {
	var targets, kinds []*DescriptorLeak
	gather := func(list *[]*DescriptorLeak, target event.DescriptorTarget, g *model.DescriptorGroup) {
		i := slices.IndexFunc(*list, func(l *DescriptorLeak) bool { return l.Target == target })
		if i < 0 {
			i, *list = len(*list), append(*list, &DescriptorLeak{Target: target})
		}
		(*list)[i].Groups = append((*list)[i].Groups, g)
	}
	for _, g := range f.Descriptors.Groups {
		if !g.IsClients() && g.State != event.StateConnecting {
			gather(&targets, g.Target, g)
			gather(&kinds, event.DescriptorTarget{Kind: g.Target.Kind, Name: event.ManyNames, Inbound: g.Target.Inbound}, g)
		}
	}
	leaks = slices.DeleteFunc(targets, func(l *DescriptorLeak) bool { return !f.grows(l) })
	for _, kind := range kinds {
		told := slices.ContainsFunc(leaks, func(l *DescriptorLeak) bool {
			return l.Target.Kind == kind.Target.Kind && l.Target.Inbound == kind.Target.Inbound
		})
		// Sites go by when they open something, so the line of one leak may seem to make another kind too.
		sameLine := func(l *DescriptorLeak) bool {
			return l.Sites != nil && kind.Sites != nil && l.Sites[0].Stack.Place == kind.Sites[0].Stack.Place
		}
		if !told && (f.grows(kind) || f.isDropped(kind) && !slices.ContainsFunc(leaks, sameLine)) {
			leaks = append(leaks, kind)
		}
	}
	slices.SortStableFunc(leaks, func(a, b *DescriptorLeak) int { return cmp.Compare(b.Sizes.Change(), a.Sizes.Change()) })
	return leaks
}

// grows reports whether a target's descriptors pile up with nothing to use them, and fills in the leak.
func (f *Facts) grows(l *DescriptorLeak) bool {
	d := &f.Descriptors
	if l.Sizes = d.Sum(l.Groups, sizesOf).Rise(threshold.ProvenLeak); l.Sizes == nil {
		return false
	}
	growth := l.Sizes.Change()
	// A pool that fills uses the connections that it has.
	if l.Target.Kind == event.DescriptorTCP && !d.Sum(l.Groups, neglectedOf).Grows(threshold.Of(threshold.NeglectedShare, growth)) {
		return false
	}
	l.Sites = f.sitesFor(l, l.Sizes.PerSecond()*min(f.Census.Watched.Length(), l.Sizes.Span()).Seconds())
	l.Left = timeToReach(d.Limit-d.Open.Last(), l.Sizes)
	least := int64(threshold.ConnectionLeak)
	if l.Sites != nil {
		switch first := l.Sites[0]; {
		case first.Way == model.GetsResponse:
			return true
		case first.Way == model.HoldsPooled:
			least = threshold.ProvenLeak
		case l.Target.Name == event.ManyNames:
		case first.Way == model.DialsHTTP, first.Way == model.Queries, first.Stack.Has(frames.Handler), l.Groups[0].State == event.StateCloseWait:
			if least = threshold.PlacedLeak; l.Sizes.Last() >= threshold.LongLeak {
				least = threshold.ProvenLeak
			}
		}
	}
	return growth >= least && f.growthOfUsers(l) < growth/2
}

// growthOfUsers returns by how much the goroutines grew that may still be using a leak's descriptors.
// Their pile-up is the fault then, if there is one, and other rules tell of it.
func (f *Facts) growthOfUsers(l *DescriptorLeak) (growth int64) {
	if !f.has(SawGoroutines) && f.has(TwoReadings) {
		return f.Counters.Now().InFlight - f.Counters.Readings[0].InFlight
	}
	for _, g := range f.Goroutines {
		uses := g.Serving() || l.Target.Kind == event.DescriptorTCP && g.Stack.IsUsers() && g.Stack.Has(frames.HTTPCall|frames.SocketRead)
		if l.Sites != nil && !l.Target.Inbound {
			uses = slices.ContainsFunc(l.Sites, func(s *model.OpenSite) bool { return isWithin(g.Stack, s) })
		}
		if uses && g.Stack.IsUsers() {
			growth += g.Change().Change()
		}
	}
	return growth
}

// isWithin reports whether a goroutine is still in the function of a site, or in the one that called that.
func isWithin(stack *model.Stack, s *model.OpenSite) bool {
	_, within := stack.FrameIn(s.Stack.Place.Func)
	if !within && len(s.Stack.Callers) > 0 {
		_, within = stack.FrameIn(s.Stack.Callers[0].Func)
	}
	return within
}

// isDropped reports whether the collector closes many descriptors of a kind, and fills in the leak.
func (f *Facts) isDropped(l *DescriptorLeak) bool {
	switch d := &f.Descriptors; {
	case l.Target.Kind == event.DescriptorFile:
		l.Finalized = d.FinalizedFiles
	case l.Target.Kind == event.DescriptorTCP && !l.Target.Inbound:
		l.Finalized = d.FinalizedSockets
	}
	if l.Finalized < threshold.PlacedLeak {
		return false
	}
	if g := slices.MaxFunc(l.Groups, func(a, b *model.DescriptorGroup) int { return cmp.Compare(a.Swing(), b.Swing()) }); g.Swing() > 1 {
		l.Target, l.Groups = g.Target, []*model.DescriptorGroup{g}
	}
	l.Sizes = f.Descriptors.Sum(l.Groups, sizesOf)
	l.Sites, l.Left = f.sitesFor(l, float64(max(l.Finalized+l.Sizes.Change(), threshold.PlacedLeak))), 0
	return l.Sites != nil // without a line, they may be of another kind
}

// followsDescriptors reports whether a group of goroutines grows only because descriptors do, whose own rule judges that.
func (f *Facts) followsDescriptors(g *Goroutines) bool {
	growth := g.Rise.Change()
	for _, l := range f.Leaks {
		if l.Sizes.Change() < growth/threshold.GoroutinesPerConnection {
			continue
		}
		if l.Target.Kind != event.DescriptorFile && (g.AwaitsBody() || g.keepsConnection()) || slices.ContainsFunc(l.Sites, g.wasStartedAt) {
			return true
		}
	}
	var clients, outbound int64
	for _, group := range f.Descriptors.Groups {
		if group.IsClients() {
			clients += group.Sizes.Change()
		} else if group.Target.Kind == event.DescriptorTCP {
			outbound += group.Sizes.Change()
		}
	}
	switch {
	case g.keepsConnection() && g.Origin != nil: // other clients than HTTP's may keep a leaked connection in use, with pings
		return g.Origin.Has(frames.HTTPCall) && outbound >= growth/2
	case g.keepsConnection():
		return clients >= growth/2
	}
	return clients >= growth/2 && g.State == frames.Network && slices.ContainsFunc(f.Descriptors.Sites, func(s *model.OpenSite) bool {
		return s.Way == model.TakesClient && g.wasStartedAt(s)
	})
}

// wasStartedAt reports whether a group's goroutines come with a site's descriptors. In a pool, any line may have made those.
func (g *Goroutines) wasStartedAt(s *model.OpenSite) bool {
	if g.Origin != nil && g.Origin.Has(frames.UsesSQLPool) && (s.Way == model.Queries || s.Way == model.HoldsPooled) {
		return true
	}
	return g.StartedBy.Func == s.Stack.Place.Func || g.Origin != nil && g.Origin.Place.Func == s.Stack.Place.Func
}
