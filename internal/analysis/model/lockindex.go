package model

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// lockIndex is what the model knows of locks as a whole. It is built on first use.
type lockIndex struct {
	firstLine map[string]int   // of the first Lock that a function has waited at
	relocks   map[string][]int // the lines at which a function takes a lock that it has released above
	moves     map[Frame][]move // by Lock call, in order of their ends
}

// move is a segment spent at a lock or in one of its sections.
type move struct {
	g       *goroutine
	index   int
	to      int64
	section *section
	inside  bool
}

func (t *trace) lockIndex() *lockIndex {
	if t.locks != nil {
		return t.locks
	}
	t.locks = &lockIndex{firstLine: map[string]int{}, relocks: map[string][]int{}, moves: map[Frame][]move{}}
	for id, stack := range t.Stacks {
		if stack.Wait == frames.Mutex {
			at := t.stack(gotrace.StackID(id)).LockCaller
			if line, ok := t.locks.firstLine[at.Func]; !ok || at.Line < line {
				t.locks.firstLine[at.Func] = at.Line
			}
		}
	}
	for pair := range t.handovers {
		at, unlock := t.stack(pair[0]).LockCaller, t.stack(pair[1]).LockCaller
		if lines := t.locks.relocks[at.Func]; at.Func == unlock.Func && unlock.Line < at.Line && !slices.Contains(lines, at.Line) {
			t.locks.relocks[at.Func] = append(lines, at.Line)
		}
	}
	return t.locks
}

// sectionOf returns the section that ends at an Unlock call.
func (t *trace) sectionOf(unlock Frame) section {
	sec := section{fn: unlock.Func, file: unlock.File, user: unlock.User, first: t.lockIndex().firstLine[unlock.Func], last: unlock.Line}
	if sec.first > sec.last {
		sec.first = 0
	}
	// A cache looks up under the lock, fetches without it, and locks again to store.
	for _, line := range t.locks.relocks[sec.fn] {
		if line > sec.first && line <= sec.last {
			sec.first = line
		}
	}
	return sec
}

// sections returns those that have been seen to hold up the Lock call at.
func (t *trace) sections(at Frame) []section {
	byStart := map[Frame]section{}
	own := false
	for pair := range t.handovers {
		if t.stack(pair[0]).LockCaller == at {
			sec := t.sectionOf(t.stack(pair[1]).LockCaller)
			if start := (Frame{Func: sec.fn, File: sec.file, Line: sec.first}); sec.last > byStart[start].last {
				byStart[start] = sec
			}
			own = own || sec.fn == at.Func
		}
	}
	if !own {
		byStart[at] = section{at.Func, at.File, at.User, at.Line, math.MaxInt}
	}
	var sections []section
	for _, sec := range byStart {
		sections = append(sections, sec)
	}
	slices.SortFunc(sections, func(a, b section) int { return cmp.Or(cmp.Compare(a.fn, b.fn), a.first-b.first) })
	return sections
}

func (t *trace) moves(at Frame) []move {
	moves, ok := t.lockIndex().moves[at]
	if ok {
		return moves
	}
	sections := t.sections(at)
	byStack := make([]*move, len(t.Stacks))
	for id := 1; id < len(byStack); id++ {
		for _, sec := range sections {
			if p := t.position(segment{stack: gotrace.StackID(id)}, sec, at); p >= inside {
				byStack[id] = &move{section: &sec, inside: p == inside}
			}
		}
	}
	for _, g := range t.goroutines {
		for i, s := range g.segments {
			if like := byStack[s.stack]; like != nil && s.state() != frames.Running {
				g.indexed = true
				if !push(t.room, &moves, move{g, i, g.end(i), like.section, like.inside}) {
					// With only some of the moves, a bystander could be taken for the holder.
					discard(t.room, &moves)
					t.locks.moves[at] = nil
					return nil
				}
			}
		}
	}
	slices.SortFunc(moves, func(a, b move) int { return cmp.Or(cmp.Compare(a.to, b.to), cmp.Compare(a.g.id, b.g.id)) })
	t.locks.moves[at] = moves
	return moves
}

// movesAfter splits a lock's moves into those that ended by t and the rest.
func (t *trace) movesAfter(at Frame, when int64) (ended, rest []move) {
	moves := t.moves(at)
	i := sort.Search(len(moves), func(i int) bool { return moves[i].to > when })
	return moves[:i], moves[i:]
}

// lastMove returns the last move at a lock that ended after from, and by to.
func (t *trace) lastMove(at Frame, from, to int64) (move, bool) {
	ended, _ := t.movesAfter(at, to)
	if n := len(ended); n > 0 && ended[n-1].to > from {
		return ended[n-1], true
	}
	return move{}, false
}

// occupant returns a goroutine other than except that was in a lock's sections at t,
// and that ran again within resumed.
func (t *trace) occupant(at Frame, when int64, except *goroutine, resumed Interval) (hop, bool) {
	_, rest := t.movesAfter(at, when)
	for _, v := range rest[:min(len(rest), maxSteps)] {
		start, ran := v.g.segments[v.index].start, v.to
		if !v.inside || v.g == except || start > when {
			continue
		}
		if next := v.index + 1; next < len(v.g.segments) && v.g.segments[next].state() == frames.Runnable {
			ran = v.g.end(next)
		}
		if ran >= resumed.From && ran <= resumed.To {
			return hop{relation: HeldBy, holder: v.section.fn, g: v.g, index: v.index, Interval: Interval{start, v.to}}, true
		}
	}
	return hop{}, false
}
