package rules

import (
	"cmp"
	"slices"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// PoolDry is a pool that requests wait for.
type PoolDry struct {
	// Slowed is set if the finding's first victims are requests that waited for it. None are on
	// record where all began to wait before the recording did.
	Slowed *Slowed
	// Queue is the groups of goroutines that hang in a wait for it.
	Queue []*Goroutines
	// Kept is set if the connections were taken long ago, and the look at the waits says by whom.
	Kept *PoolKept
	// Dropped counts the open transactions of database/sql that nothing can reach any more.
	Dropped int

	stack *model.Stack // of a wait
}

func dryPools(f *Facts) (found []*Finding) {
	queues := f.poolQueues()
	for _, g := range f.Slow {
		if g.Minor || g.Cause().Kind != model.Pool {
			continue
		}
		finding, root := f.slowFinding(g), g.Cause().Wait.Root()
		fault := PoolDry{Slowed: new(finding.Fault.(Slowed)), stack: root.Stack}
		if i := slices.IndexFunc(queues, func(q []*Goroutines) bool {
			return q[0].Stack.Library.Name != "" && q[0].Stack.Library.Name == root.Library() || slices.ContainsFunc(q, func(w *Goroutines) bool { return w.isAt(root) })
		}); i >= 0 {
			fault.Queue = queues[i]
			queues = slices.Delete(queues, i, i+1)
		}
		if g.Cause().Pattern == Leak {
			finding.Severity = Critical
		}
		found = append(found, f.withQueue(finding, fault))
	}
	for _, q := range queues {
		key := CauseKey{Wait: model.Pool, Func: cmp.Or(q[0].Stack.Library.Name, q[0].At.Func)}
		found = append(found, f.withQueue(&Finding{Basis: Traced, Key: key, At: q[0].At}, PoolDry{Queue: q, stack: q[0].Stack}))
	}
	return found
}

func (f *Facts) withQueue(finding *Finding, fault PoolDry) *Finding {
	var handlers int64
	for _, g := range fault.Queue {
		if g.Serving() {
			handlers += max(g.Unmoved, g.Queued)
		}
	}
	if fault.Queue != nil {
		finding.Severity = worse(finding.Severity, criticalIf(handlers >= threshold.ManyStuckHandlers))
	}
	f.blameTakers(finding, &fault)
	for _, h := range f.Hangs {
		if h.isDroppedTransactions() && fault.stack.Library.System == frames.SystemSQL {
			fault.Dropped += h.Goroutines()
		}
	}
	finding.Fault, finding.Victims = fault, append(finding.Victims, f.victimsOf(fault.Queue...)...)
	return finding
}

// poolQueues returns the groups that hang in a wait for a pool: those of one library, or at one line, together.
func (f *Facts) poolQueues() (queues [][]*Goroutines) {
	for _, g := range f.Goroutines {
		if g.isLocked() || g.Hang != nil && g.Queued == 0 && !f.isPoolsToTell(g.Hang) || !f.hangs(g) || !f.waitsForPool(g) {
			continue
		}
		i := slices.IndexFunc(queues, func(q []*Goroutines) bool { return model.SameQueue(q[0].Stack, g.Stack) })
		if i < 0 {
			i, queues = len(queues), append(queues, nil)
		}
		queues[i] = append(queues[i], g)
	}
	return queues
}

// waitsForPool knows a library's pool by its stack, and a channel that works as one by the requests that waited there.
func (f *Facts) waitsForPool(g *Goroutines) bool {
	return g.Stack.AtPool || slices.ContainsFunc(f.Slow, func(s *SlowGroup) bool {
		return !s.Minor && s.Cause().Kind == model.Pool && g.isAt(s.Cause().Wait.Root())
	})
}

// isAt reports whether the group is in the same wait as a step. One line can wait for a pool, and then for its server.
func (g *Goroutines) isAt(wait *model.Step) bool {
	return g.State == wait.State && model.SameQueue(g.Stack, wait.Stack) && g.Stack.Place == wait.Stack.Place
}

// drains reports whether f tells of waits for a server, with the connections of the pool that another finding is about.
func (f *Finding) drains(other *Finding) bool {
	pool, ok := other.Fault.(PoolDry)
	if !ok || f.busyIn == nil || !f.IsFault() {
		return false
	}
	if pool.Slowed != nil {
		waiters := other.Victims[0]
		if c := waiters.Cause(); c.Behind != nil || c.Pattern == Leak { // what its holders did is known
			return slices.ContainsFunc(f.Victims, func(holders *SlowGroup) bool { return holders.drains(waiters) })
		}
	}
	return f.Kind == Stuck && f.busyIn.Uses(pool.stack.Library)
}
