package rules

import (
	"cmp"
	"slices"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// HungLocks is all the waits for a mutex that do not move, as stacks alone show them.
type HungLocks struct {
	Groups []*Goroutines
	// Nested has the lines that lock while their goroutine seems to hold another of these
	// mutexes. It is nil unless there are two, which is what a deadlock looks like.
	Nested []model.Frame
	// Counted says that only their number was seen never to fall.
	Counted bool
}

// hungLocks marks as stuck the groups that look like a deadlock, which takes less time to show.
// Stacks do not name mutexes. But a goroutine that waits at one Lock, below another that has a
// queue of its own, probably holds the first.
func hungLocks(m *model.Model, all []*Goroutines) *HungLocks {
	locks := &HungLocks{Counted: m.Census.Watched.Length() == 0}
	all = slices.DeleteFunc(slices.Clone(all), func(g *Goroutines) bool { return g.Hang != nil })
	waiting := slices.DeleteFunc(slices.Clone(all), func(g *Goroutines) bool {
		unended := g.Longest >= min(threshold.UnendedWait, m.Census.Watched.Length()) && g.Longest > 0 && !g.othersPassed(m)
		return g.State != frames.Mutex || !g.Stack.LockCaller.User || !g.Stuck && !unended
	})
	for _, g := range waiting {
		if !slices.Contains(locks.Nested, g.At) && slices.ContainsFunc(waiting, func(outer *Goroutines) bool {
			f, ok := g.Stack.FrameIn(outer.At.Func)
			return ok && f.Line > outer.At.Line
		}) {
			locks.Nested = append(locks.Nested, g.At)
		}
	}
	if len(locks.Nested) < 2 {
		locks.Nested = nil
	}
	for _, g := range all {
		if g.Stuck = g.Stuck || locks.Nested != nil && slices.Contains(waiting, g); g.isLocked() {
			locks.Groups = append(locks.Groups, g)
		}
	}
	if locks.Groups == nil {
		return nil
	}
	slices.SortStableFunc(locks.Groups, func(a, b *Goroutines) int { return cmp.Compare(b.Count(), a.Count()) })
	return locks
}

// hungLock finds a wait that is one of the hung ones, with no holder in sight that might still let go.
func hungLock(f *Facts, _ *model.Delay, c Cause) (Cause, bool) {
	own := c.Wait.Own()
	if own.Kind != model.Lock || !own.Unending || own.Woken || c.Wait.Last().Kind != model.Lock || f.Locks == nil || len(f.Locks.Groups) < 2 {
		return c, false
	}
	c.Detail, c.key = f.Locks, CauseKey{Wait: model.Lock, Pattern: LockCycle}
	if f.Locks.Nested != nil {
		c.Pattern = LockCycle
	}
	return c, true
}

// lockFindings tells of the hung locks, if they are of a kind. Only nested ones are called a deadlock.
func (f *Facts) lockFindings(kind Kind) []*Finding {
	l := f.Locks
	if l == nil || (l.Nested != nil) != (kind == Deadlock) {
		return nil
	}
	finding := &Finding{
		Severity: criticalIf(!l.Counted), Basis: Inferred, Key: CauseKey{Wait: model.Lock, Func: l.Groups[0].At.Func},
		Fault: l, At: l.Groups[0].At, Culprits: guessed(l.Nested...), Victims: f.victimsOf(l.Groups...),
	}
	for _, victims := range finding.Victims {
		finding.Culprits = append(finding.Culprits, victims.Cause().culprits()...)
	}
	return []*Finding{finding}
}

func deadlocked(f *Facts) []*Finding {
	return append(f.hangFindings(Deadlock), f.lockFindings(Deadlock)...)
}
