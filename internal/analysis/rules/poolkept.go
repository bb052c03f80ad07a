package rules

import (
	"cmp"
	"slices"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// PoolKept is a pool most of whose connections were taken long ago, and have not come back.
type PoolKept struct {
	// Takers has one entry for each line, the one with most connections first.
	Takers []model.Taken
	// Out is how many of the pool's connections are known to be taken.
	Out int
	// OwnWaiters says that the first taker waits for the same pool while it has them.
	OwnWaiters bool
	// Guess says that it was read from the code, or that another pool fits as well.
	Guess bool
	// Facts has the look that the takers point into.
	Facts *Facts
}

// keptPool returns the pool that a stack probably waits for, if its connections are kept. Stacks do not
// tell the pools of one library apart. But one that still passes its connections round is not dry.
func (f *Facts) keptPool(wait *model.Stack) *PoolKept {
	var pools []*PoolKept
	byName := map[string]*PoolKept{}
	for _, t := range f.Waits.Taken {
		if t.Guess && (t.Holders == nil || !model.SameQueue(f.Waits.StackOf(t.Holders), wait)) || !t.Guess && !t.Stack.Uses(wait.Library) {
			continue
		}
		p := byName[t.Pool]
		if p == nil {
			p = &PoolKept{Guess: t.Guess, Facts: f}
			byName[t.Pool], pools = p, append(pools, p)
		}
		if p.Out += t.Count; t.For >= max(f.longWait(), threshold.ShortestWatch) {
			p.add(t)
		}
	}
	pools = slices.DeleteFunc(pools, func(p *PoolKept) bool { return 2*p.kept() <= p.Out })
	for _, p := range pools {
		slices.SortStableFunc(p.Takers, func(a, b model.Taken) int {
			return cmp.Or(b.Count-a.Count, model.CompareBools(f.waitsAt(b.Holders, wait), f.waitsAt(a.Holders, wait)), cmp.Compare(a.For, b.For))
		})
		p.OwnWaiters = f.waitsAt(p.Takers[0].Holders, wait)
	}
	slices.SortStableFunc(pools, func(a, b *PoolKept) int {
		return cmp.Or(model.CompareBools(b.OwnWaiters, a.OwnWaiters), model.CompareBools(a.Guess, b.Guess), b.kept()-a.kept())
	})
	if len(pools) == 0 {
		return nil
	}
	pools[0].Guess = pools[0].Guess || !pools[0].OwnWaiters && len(byName) > 1
	return pools[0]
}

func (f *Facts) waitsAt(w *event.Waiters, pool *model.Stack) bool {
	return w != nil && model.SameQueue(f.Waits.StackOf(w), pool)
}

func (p *PoolKept) add(t model.Taken) {
	i := slices.IndexFunc(p.Takers, func(o model.Taken) bool { return o.Stack.Place == t.Stack.Place })
	if i < 0 {
		p.Takers = append(p.Takers, t)
		return
	}
	sum := *p.Takers[i].Checkouts
	sum.Count, sum.For = sum.Count+t.Count, max(sum.For, t.For)
	p.Takers[i].Checkouts, p.Takers[i].Holders = &sum, cmp.Or(p.Takers[i].Holders, t.Holders)
}

func (p *PoolKept) kept() (n int) {
	for _, t := range p.Takers {
		n += t.Count
	}
	return n
}

// blameTakers makes the code that keeps a pool's connections the culprit, unless the recording saw it take them.
func (f *Facts) blameTakers(finding *Finding, fault *PoolDry) {
	kept := f.keptPool(fault.stack)
	if kept == nil {
		return
	}
	if fault.Slowed != nil && !kept.OwnWaiters {
		if held, ok := finding.Victims[0].Cause().Detail.(PoolHeld); ok && !held.Worst.Longest.Earlier {
			return
		}
	}
	var takers []Culprit
	for _, t := range kept.Takers {
		takers = append(takers, culprits(kept.Guess, t.Stack.Place)...)
	}
	fault.Kept, finding.Culprits, finding.Basis = kept, takers, Declared
	if kept.Guess {
		finding.Basis = Inferred
	}
	finding.Severity = worse(finding.Severity, criticalIf(kept.OwnWaiters || fault.Slowed != nil && kept.kept() == kept.Out))
}

// markPoolQueues marks the groups that have long waited for a database's connection. It needs no
// trace, and counts any goroutine, since no idle one waits there.
func (f *Facts) markPoolQueues() {
	for i := 0; f.Waits.Look != nil && i < len(f.Waits.Look.Groups); i++ {
		w := &f.Waits.Look.Groups[i]
		stack := f.Waits.StackOf(w)
		if !stack.AtPool || !stack.IsRemote() || stack.Library.System == frames.SystemHTTP || w.Kind == event.WaitNone || w.For < max(f.longWait(), threshold.ShortestWatch) {
			continue
		}
		for _, g := range f.Goroutines {
			if g.Group == f.Waits.GroupOf(w) {
				g.Stuck, g.Queued, g.QueuedFor = true, g.Queued+int64(w.Count), max(g.QueuedFor, w.For)
			}
		}
	}
}
