package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/analysis/waitgraph"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/rt"
	"github.com/diagpipe/diagpipe/internal/words"
)

// Hang is the root of some waits that do not end, as the process's memory shows it.
type Hang struct {
	waitgraph.Root
	// Waiters has the groups at the root, and then those behind it.
	Waiters []*event.Waiters
	// Work counts the requests and jobs among them.
	Work int
	// Groups are the same goroutines in the census.
	Groups []*Goroutines
	// Facts has the look that the root points into.
	Facts *Facts

	kind Kind
}

// findHangs marks as stuck the groups that wait behind a deadlock, or behind something stuck.
func (f *Facts) findHangs() (all []*Hang) {
	if f.Waits.Look == nil {
		return nil
	}
	long := f.longWait()
	overdue := func(w *event.Waiters) bool { return w.For >= long && f.isOverdue(w) }
	roots := waitgraph.Roots(f.Waits.Look, waitgraph.Options{Program: f.Program, MinWait: long, Overdue: overdue})
	// What is proved never to end need not have lasted.
	for _, root := range waitgraph.Roots(f.Waits.Look, waitgraph.Options{Program: f.Program, MinWait: threshold.UnendedWait}) {
		told := slices.ContainsFunc(roots, func(other waitgraph.Root) bool { return slices.Contains(waitersOf(other), root.Links[0].Group) })
		if !told && root.Verdict == waitgraph.Deadlock && len(root.Culprits) > 0 && !root.Culprits[0].Guess {
			roots = append(roots, root)
		}
	}
	for _, root := range roots {
		// A recording this short cannot tell what is stuck from what is slow.
		if h := f.hangOf(root); (root.Verdict != waitgraph.Stuck || f.Waits.Watched >= threshold.ShortestWatch || f.Waits.IsMoment) && !h.isEveryday() {
			all = append(all, h)
			h.mark()
		}
	}
	return all
}

// longWait is the shortest wait that counts as not moving. The first look sees nothing yet, and the last comes before the end.
func (f *Facts) longWait() time.Duration {
	if f.Waits.IsMoment {
		return 0
	}
	return min(max(f.Waits.Watched/2, threshold.UnendedWait), threshold.StuckAfter)
}

// isInMovingQueue reports whether a group waits only for locks that have lately served others, which its stacks cannot show.
func (f *Facts) isInMovingQueue(group *model.Group) (moving bool) {
	for i := 0; f.has(SawWaits) && i < len(f.Waits.Look.Groups); i++ {
		if w := &f.Waits.Look.Groups[i]; w.Kind.IsLock() && len(w.On) > 0 && f.Waits.GroupOf(w) == group {
			if f.Waits.Look.Objects[w.On[0].Object].Quiet >= min(f.longWait(), f.Waits.Watched) {
				return false
			}
			moving = true
		}
	}
	return moving
}

func waitersOf(root waitgraph.Root) (all []*event.Waiters) {
	for _, link := range root.Links {
		all = append(all, link.Group)
	}
	return append(all, root.Behind...)
}

// IsWork reports whether each of some waiters serves a request or a job.
func (f *Facts) IsWork(w *event.Waiters) bool {
	return w.Kind != event.WaitNone && (len(w.Activities) > 0 || w.Jobs > 0 || f.Waits.StackOf(w).Has(frames.Handler))
}

// isOverdue reports whether waiters that have not moved for long should have. Waits for a pool have a rule of their own.
func (f *Facts) isOverdue(w *event.Waiters) bool {
	switch stack := f.Waits.StackOf(w); {
	case f.isFatal(w):
		return true
	case stack.AtPool, w.Kind.IsLock():
		return false
	case f.isUnanswered(w), f.outlivesClients(w), f.isStalled(w), f.Waits.IsMoment && w.Jobs > 0: // a dump's jobs are tests
		return true
	case w.Jobs > 0 && !stack.Has(frames.Handler):
		return f.isJobOverdue(w)
	}
	group := f.Waits.GroupOf(w)
	i := slices.IndexFunc(f.Goroutines, func(g *Goroutines) bool { return g.Group == group })
	if i < 0 {
		return false
	}
	g := f.Goroutines[i]
	if f.Census.Watched.Length() > 0 && !f.Census.Glimpsed {
		return f.hangs(g)
	}
	// Without the trace, the look alone says that they are the same goroutines.
	return g.Serving() && g.ShouldEnd() && !g.isIdleStream(f.Model) && isLong(f.Model, w.For)
}

func (f *Facts) hangOf(root waitgraph.Root) *Hang {
	h := &Hang{Root: root, Waiters: waitersOf(root), Facts: f, kind: Stuck}
	for _, w := range h.Waiters {
		if f.IsWork(w) {
			h.Work += w.Count
		}
	}
	for _, g := range f.Goroutines {
		if slices.ContainsFunc(h.Waiters, func(w *event.Waiters) bool { return f.Waits.GroupOf(w) == g.Group }) {
			h.Groups = append(h.Groups, g)
		}
	}
	switch {
	case root.Verdict == waitgraph.Deadlock, root.Verdict == waitgraph.Leak && h.Fatal() != nil && f.Death.Kind == rt.CrashAsleep:
		h.kind = Deadlock
	case root.Verdict == waitgraph.Leak && h.Work == 0:
		h.kind = GoroutineLeak
	}
	return h
}

func (h *Hang) mark() {
	mayPass := h.mayPass()
	for _, g := range h.Groups {
		g.Stuck, g.Hang = g.Stuck || !mayPass, cmp.Or(g.Hang, h)
	}
}

// IsDeadlock reports whether the waits are a cycle, or are for a lock that nobody is left to release.
func (h *Hang) IsDeadlock() bool { return h.kind == Deadlock }

// isLeak reports whether it is only goroutines that nothing can wake, with no work behind them.
func (h *Hang) isLeak() bool { return h.kind == GoroutineLeak }

// isDroppedTransactions reports whether it is a leak of the goroutine that database/sql keeps for each transaction.
func (h *Hang) isDroppedTransactions() bool {
	return h.isLeak() && h.Facts.Waits.StackOf(h.Links[0].Group).Has(frames.WatchesTransaction)
}

func (h *Hang) key() CauseKey {
	key := CauseKey{Object: string(h.Pattern)}
	for _, c := range h.Culprits { // a cycle may be told from any of its links
		key.Culprit = max(key.Culprit, c.Frame.Func)
	}
	for _, w := range h.Fatal() { // each test is to be named
		key.Func = max(key.Func, w.Job)
	}
	return key
}

func (h *Hang) culprits() (all []Culprit) {
	for _, c := range h.Culprits {
		all = append(all, culprits(c.Guess, words.FrameOf(c.Frame))...)
	}
	return all
}

func (h *Hang) severity() Severity {
	switch {
	case h.kind == Deadlock, h.Fatal() != nil:
		return Critical
	case h.mayPass():
		return Note
	case h.kind == GoroutineLeak:
		return warningIf(h.Goroutines() >= threshold.GoroutineLeak)
	}
	return criticalIf(h.Work >= threshold.ManyStuckHandlers && !h.IsUntimed())
}

// hangFindings returns those of one kind.
func (f *Facts) hangFindings(kind Kind) (found []*Finding) {
	for _, h := range f.Hangs {
		if h.kind != kind || f.isPoolsToTell(h) || h.isDroppedTransactions() && len(f.poolQueues()) > 0 {
			continue
		}
		finding := &Finding{Severity: h.severity(), Basis: Read, Key: h.key(), Fault: h, Culprits: h.culprits(), Victims: f.victimsOf(h.Groups...)}
		// The trouble shows where most wait.
		most := slices.MaxFunc(h.Waiters, func(a, b *event.Waiters) int { return cmp.Compare(a.Count, b.Count) })
		finding.At = f.Waits.StackOf(most).Place
		if root := f.Waits.StackOf(h.Links[0].Group); root.IsRemote() {
			finding.busyIn = root
		}
		if h.Pattern == waitgraph.Overdue { // the look knows no more than the wait, and the trace may
			for _, victims := range finding.Victims {
				finding.Culprits = append(victims.Cause().culprits(), finding.Culprits...)
			}
		}
		found = append(found, finding)
	}
	return found
}

// isPoolsToTell reports whether a hang is no more than a queue for a channel that works as a pool.
func (f *Facts) isPoolsToTell(h *Hang) bool {
	return h.kind == Stuck && h.Pattern == waitgraph.Overdue && h.Fatal() == nil && slices.ContainsFunc(h.Groups, f.waitsForPool)
}

func leakedGoroutines(f *Facts) []*Finding { return f.hangFindings(GoroutineLeak) }

// behindHang explains a wait that has not ended by the root that it is behind.
func behindHang(f *Facts, d *model.Delay, c Cause) (Cause, bool) {
	r := d.Request
	i := slices.IndexFunc(f.Goroutines, func(g *Goroutines) bool { return g.Group == r.Group })
	if i < 0 || !r.InFlight || c.Wait != nil && (!c.Wait.Own().Unending || c.Stack.Place != r.Now.Place) {
		return c, false
	}
	h := f.Goroutines[i].Hang
	if h == nil || h.Pattern == waitgraph.Overdue {
		return c, false
	}
	if c.Wait != nil { // the guesses that the trace made are of no more use
		own := *c.Wait
		own.Steps, own.Proven = own.Steps[:1], 1
		c.Wait = &own
	}
	c.Detail, c.key, c.Guess = h, h.key(), len(h.Culprits) == 0 || h.Culprits[0].Guess
	if h.IsDeadlock() {
		c.Pattern = LockCycle
	}
	if !c.Guess {
		c.Blame = &Blame{Frame: words.FrameOf(h.Culprits[0].Frame), Kind: model.Unknown, Doing: f.Waits.StackOf(h.Links[0].Group).Place}
	}
	return c, true
}
