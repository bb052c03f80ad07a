package rules

import (
	"slices"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/analysis/waitgraph"
	"github.com/diagpipe/diagpipe/internal/event"
)

// Unmoved is a group of goroutines that do not move, in a wait that is not for a mutex or a pool.
type Unmoved struct{ *Goroutines }

func stuck(f *Facts) (found []*Finding) {
	found = slices.Concat(f.hangFindings(Stuck), f.lockFindings(Stuck), f.endedStalls())
	for _, g := range f.Goroutines {
		hangs := f.hangs(g)
		// One that is only briefly stuck is worth a note, unless its growth or its requests tell of it.
		if !g.Stuck || g.Hang != nil || g.isLocked() || hangs && f.waitsForPool(g) || !hangs && (g.Rise != nil && !g.Serving() || len(g.Requests) > 0 && len(f.Slow) > 0) {
			continue
		}
		if !hangs && f.isGenerator(g) {
			continue
		}
		finding := &Finding{Severity: Note, Basis: Traced, Key: CauseKey{Func: g.At.Func}, Fault: Unmoved{g}, At: g.At, Victims: f.victimsOf(g)}
		if hangs {
			finding.Severity = criticalIf(g.Serving() && g.Unmoved >= threshold.ManyStuckHandlers)
		}
		for _, victims := range finding.Victims {
			finding.Culprits = append(finding.Culprits, victims.Cause().culprits()...)
		}
		finding.Culprits = append(finding.Culprits, guessed(g.At)...)
		if g.Stack.IsRemote() {
			finding.busyIn = g.Stack
		}
		found = append(found, finding)
	}
	return found
}

// isGenerator reports whether a group is one or two senders that wait to be asked. The walk would have told if nobody could.
func (f *Facts) isGenerator(g *Goroutines) bool {
	walked := f.has(SawWaits) && f.Waits.Look.Walk == event.WalkDone
	return walked && !g.Serving() && len(g.Requests) == 0 && g.Unmoved < waitgraph.Crowd
}

// hangs reports whether a group is stuck for long, with requests or a crowd behind it.
func (f *Facts) hangs(g *Goroutines) bool {
	matters := g.Serving() || len(g.Requests) > 0 || g.Unmoved >= threshold.ManySenders && g.Rise == nil
	return g.Hang != nil && !g.Hang.isLeak() || g.isLocked() || g.Queued > 0 || g.Stuck && matters && g.isLongStuck(f.Model)
}

// isHung reports whether slow requests are all still in flight, in a group that hangs.
func (f *Facts) isHung(s *SlowGroup) bool {
	return s.AllInFlight() && slices.ContainsFunc(f.Goroutines, func(g *Goroutines) bool { return g.Group == s.Request.Group && f.hangs(g) })
}

// victimsOf returns the slow requests that hang in some groups. Those that wait for a pool have a finding of their own.
func (f *Facts) victimsOf(groups ...*Goroutines) (victims []*SlowGroup) {
	for _, s := range f.Slow {
		here := slices.ContainsFunc(groups, func(g *Goroutines) bool { return g.Group == s.Request.Group })
		if here && !s.Minor && s.Cause().Kind != model.Pool && f.isHung(s) {
			victims = append(victims, s)
		}
	}
	return victims
}
