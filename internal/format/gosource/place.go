package gosource

import (
	"cmp"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
)

// Place is what a function has done, and is doing, at one of its lines.
type Place struct {
	// Held has the locks that it has taken, and Released those of its callers that it has given up.
	Held     []Held
	Released []Ref
	// Here has the operations at the line, and All those of the whole function.
	Here, All []Op
}

// Held is a lock that a function holds.
type Held struct {
	Ref
	Line int // that took it
	Read bool
	// Always says that it does on every path. Proved adds that the function has locked it itself, and that nothing else is seen to unlock it.
	Always, Proved bool

	tried, helped bool // it was taken by TryLock, or by a function that has returned
}

// Op is an operation that waits, or that ends a wait.
type Op struct {
	Ref
	// Waits is how it waits, and Ends which waits it ends. Either may be "".
	Waits, Ends event.WaitKind
	Line        int
	// InSelect says that it is a case of the select at Line.
	InSelect bool
	// Timer says that the channel seems to be a timer's.
	Timer bool
	// Before has, for a lock, those that are held as it is asked for.
	Before []Held
}

func (f *flow) at(line int) *Place {
	p := &Place{All: f.ops}
	s, known := f.steps[line]
	for _, op := range f.ops {
		if op.Line == line {
			if op.Before = f.judge(op.Before, line); !known {
				p.Held = op.Before
			}
			p.Here = append(p.Here, op)
		}
	}
	if known {
		p.Held, p.Released = f.judge(s.held, line), s.released
	}
	return p
}

// judge says how sure it is that some locks are held at a line.
func (f *flow) judge(held []Held, line int) (judged []Held) {
	for _, h := range held {
		unlocks := slices.ContainsFunc(f.unlocked, h.Is)
		// A function that may return with the lock has left it to this one only if this one unlocks it.
		if h.helped && !h.Always && !unlocks {
			continue
		}
		// Deferred calls run at the line that returns, and those deferred before the Unlock run after it.
		if i := slices.IndexFunc(f.deferred, func(d effect) bool { return d.Is(h.Ref) }); i >= 0 && f.exits[line] && f.firstDefer < f.deferred[i].at {
			h.Always = false
		}
		h.Proved = h.Always && unlocks && !h.helped && !f.jumps && !slices.ContainsFunc(f.escaped, h.Is)
		judged = append(judged, h)
	}
	return judged
}

// Leaver is a line that may have left a lock locked.
type Leaver struct {
	event.Frame
	Role event.HolderRole
}

// Leavers returns the lines, in the packages read so far, that could have left a lock locked, likeliest first.
func (t *Tree) Leavers(lock Ref) (all []Leaver) {
	var someways, always, callers, byPanic []Leaver
	_ = fault.Contain("reading source", func() {
		for _, fn := range t.all {
			f := t.follow(fn)
			at := func(line int, role event.HolderRole) Leaver {
				return Leaver{event.Frame{Func: fn.name, File: t.fset.PositionFor(fn.body.Pos(), false).Filename, Line: line}, role}
			}
			isHelper := strings.Contains(strings.ToLower(fn.declared), "lock") && fn.depth == 0 || slices.ContainsFunc(f.escaped, lock.Is)
			for _, h := range f.end.held {
				switch {
				case !h.Is(lock) || h.tried || h.helped && !h.Always || isHelper || t.isUnlockedByCaller(fn, lock):
				case h.helped:
					callers = append(callers, at(h.Line, event.LeftByReturn))
				case !h.Always, slices.ContainsFunc(f.unlocked, lock.Is):
					someways = append(someways, at(h.Line, event.LeftByReturn))
				default:
					always = append(always, at(h.Line, event.LeftByReturn))
				}
			}
			for _, op := range f.ops {
				if op.Waits.IsLock() && op.Is(lock) && !slices.ContainsFunc(f.deferred, func(d effect) bool { return d.Is(lock) }) {
					byPanic = append(byPanic, at(op.Line, event.LeftByPanic))
				}
			}
		}
	})
	if len(someways)+len(always) > 0 {
		callers = nil // of those, most likely
	}
	for _, some := range [][]Leaver{someways, always, callers, byPanic} {
		slices.SortFunc(some, func(a, b Leaver) int { return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line)) })
		all = append(all, some...)
	}
	return all
}

// IsHandedOn reports whether some function unlocks a lock that another has taken. Call it after [Tree.Leavers].
func (t *Tree) IsHandedOn(lock Ref) bool {
	return slices.ContainsFunc(t.all, func(fn *function) bool {
		f := fn.flow
		return f == nil || slices.ContainsFunc(f.escaped, lock.Is) || fn.depth == 0 && slices.ContainsFunc(f.end.released, lock.Is)
	})
}

// isUnlockedByCaller reports whether a function takes a lock for one that calls it.
func (t *Tree) isUnlockedByCaller(fn *function, lock Ref) bool {
	return slices.ContainsFunc(t.all, func(caller *function) bool {
		f := t.follow(caller)
		return slices.Contains(f.helpers, fn) && slices.ContainsFunc(f.unlocked, lock.Is) && !slices.ContainsFunc(f.ops, func(op Op) bool { return op.Waits.IsLock() && op.Is(lock) })
	})
}
