// Package waitgraph tells the waits of one look from their roots. A group of goroutines depends on
// those that hold the lock it wants, or that would serve its channel, WaitGroup or Cond. From each
// group that is in trouble the dependencies lead to a cycle, or to a group that depends on no other.
// That is a root, and the rest is behind it.
//
// A group is in trouble if it has long waited for a lock that serves nobody, if nothing can ever
// wake it, or if it is one of a crowd that cannot send. To wait for work is no trouble.
package waitgraph

import (
	"cmp"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// Options says how to judge.
type Options struct {
	Program frames.Program
	// MinWait is the shortest wait that is trouble, if it might still end. The look must have
	// been taken after watching for that long.
	MinWait time.Duration
	// Overdue, unless nil, reports whether a group is in trouble for a reason that the look does
	// not show, such as a job that takes far longer than its like.
	Overdue func(*event.Waiters) bool
}

// Pattern is the shape of a root.
type Pattern string

// The patterns.
const (
	OppositeOrders Pattern = "opposite-orders" // a cycle of two or more locks
	LockedTwice    Pattern = "locked-twice"    // it holds the lock that it wants
	ReadLockTwice  Pattern = "read-lock-twice" // it holds a read lock, and wants another behind a writer
	MixedCycle     Pattern = "mixed-cycle"     // a cycle through a channel, a WaitGroup or a Cond

	NeverReleased Pattern = "never-released" // no goroutine holds the lock
	HolderUnknown Pattern = "holder-unknown" // none was found, but one may have been missed
	HolderBlocked Pattern = "holder-blocked" // what the others depend on waits for something else
	HolderRunning Pattern = "holder-running" // it runs, and does not let go

	NoReceiver Pattern = "no-receiver"
	NoSender   Pattern = "no-sender"
	NilChannel Pattern = "nil-channel"
	Unwakeable Pattern = "unwakeable" // in a select, or on a WaitGroup or a Cond
	Overdue    Pattern = "overdue"    // [Options.Overdue] chose it, and no more is known
)

// Verdict says whether a root can end. Those that are worse come first.
type Verdict uint8

// The verdicts.
const (
	// Deadlock is a cycle of waits, or a lock that nobody is left to release.
	Deadlock Verdict = iota
	// Stuck is work that waits behind something that might still move.
	Stuck
	// Leak is goroutines that nothing can ever wake, and that hold nothing which others want.
	Leak
)

// Root is the cause of some waits. It points into the look.
type Root struct {
	Pattern Pattern
	Verdict Verdict
	// Links is a cycle, in which each holds what the one before waits for, or else the one group at the root.
	Links   []Link
	IsCycle bool
	// Culprits is the code to change, likeliest first.
	Culprits []Culprit
	// Behind is the other groups that wait because of it, nearest first. A group may be behind several roots.
	Behind []*event.Waiters
	// Instances is how many times the same code was seen to hang so, on different objects. Links is
	// one of them, and the groups of the others are in Behind.
	Instances int
	// For is how long it has kept a goroutine waiting, at least.
	For time.Duration
}

// Link is a group at a root.
type Link struct {
	Group *event.Waiters
	// Waits is what it waits for. It is nil for a select of several channels, and a wait with no object.
	Waits *event.WaitObject
	// Holds is what others want of it, and Holder how it has that. Both are nil if they want nothing.
	Holds  *event.WaitObject
	Holder *event.Holder
}

// Culprit is a line of the user's code, or where there is none, of a library's.
type Culprit struct {
	Frame event.Frame
	Guess bool
	// Role is what the line does to the object that is waited for, or "" if the line itself waits.
	Role event.HolderRole
}

// Goroutines counts those at the root and behind it.
func (r *Root) Goroutines() (n int) {
	for _, link := range r.Links {
		n += link.Group.Count
	}
	for _, g := range r.Behind {
		n += g.Count
	}
	return n
}

// Roots returns the roots of a look, the worst first, and of those the one that holds up most.
func Roots(look *event.WaitLook, o Options) []Root {
	g := newGraph(look, o)
	var roots []Root
	for _, members := range g.components() {
		if root, ok := g.rootOf(members); ok {
			roots = append(roots, root)
		}
	}
	roots = g.merge(roots)
	slices.SortStableFunc(roots, func(a, b Root) int {
		return cmp.Or(cmp.Compare(a.Verdict, b.Verdict), cmp.Compare(b.Goroutines(), a.Goroutines()))
	})
	return roots
}
