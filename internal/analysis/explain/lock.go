package explain

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/diagpipe/diagpipe/internal/format/gotrace"
)

// The trace does not say which mutex a goroutine waits for, nor when one is taken
// without a wait. It does say who unlocked it, and where. So for a wait:
//
//   - The waker held the lock at the end. Go back through its timeline for as long
//     as it was inside the function that unlocks, and past the line that locks.
//   - Where it was itself in the queue, its own waker held the lock, and so on. This
//     leads through a convoy to its head, and never strays to another mutex.
//   - Where it was elsewhere, it jumped the queue, and is not to blame for what came
//     before. Carry on with whoever last moved at this lock's call sites. That could
//     be another mutex locked by the same code, so from then on a holder counts only
//     if nobody else was inside with it, and left at about the same time.

// section is the code between a Lock and its Unlock, in one function.
type section struct {
	fn, file    string
	first, last int // lines; 0 and MaxInt where they are not known
}

// position is how a stack stands to a section.
type position uint8

const (
	outside position = iota
	beyond           // in the function, below the Unlock
	unsure           // running, and not sampled
	inside
	queueing // at the Lock
)

// doubts are what has been assumed so far on the way back through one wait.
type doubts struct {
	jumped int64 // unless 0, a queue jumper broke the chain of wake-ups, and had the lock by then
	guess  bool  // and the other end did not fit well
}

// slack is how far apart two moments may be and still belong to one handover, after
// a hold of this length. A thread can lose its CPU between them.
func slack(hold int64) int64 { return max(int64(2*time.Millisecond), hold/4) }

// lock accounts for part of the wait at segment i of g.
func (w *walk) lock(g *goroutine, i int, part interval, d doubts) {
	wait := g.segments[i]
	waker, at := w.wake(wait), w.traits(wait.stack).lockCaller
	switch {
	case w.exhausted():
		w.settle(part.to-part.from, true)
	case waker.by != nil:
		w.hold(waker.by, w.sectionOf(w.traits(waker.stack).lockCaller), at, part, d)
	default:
		// Nobody has unlocked yet. Whoever is inside may be the holder.
		if s, ok := w.occupant(at, part.to-1, g, interval{0, math.MaxInt64}); ok {
			s.guess, s.interval = true, interval{max(part.from, s.from), part.to}
			w.visit(s)
			part.to = s.from
		}
		w.settle(part.to-part.from, true)
	}
}

// hold accounts for part of a wait at the Lock call at, given that g had the lock,
// or was next in line for it, when that part ended.
func (w *walk) hold(g *goroutine, sec section, at Frame, part interval, d doubts) {
	left, known, why := w.entry(g, sec, at, part)
	if left <= part.from {
		w.held(g, sec, at, part, d)
		return
	}
	before, ok := w.lastMove(at, part.from, min(known, part.to-1))
	if !ok && why == beyond {
		// A deferred Unlock has the line of its return, which a loop may put first.
		sec.last = math.MaxInt
		w.hold(g, sec, at, part, d)
		return
	}
	if !ok || w.exhausted() {
		w.held(g, sec, at, interval{left, part.to}, d)
		w.timeline(g, wokenBy, true, part.from, left)
		return
	}
	w.held(g, sec, at, interval{max(left, before.to), part.to}, d)
	gap := left - before.to
	w.settle(gap, true)
	d.jumped, d.guess = max(d.jumped, known), d.guess || gap > slack(before.to-part.from)
	w.hold(before.g, *before.section, at, interval{part.from, before.to}, d)
}

// entry goes back through g's timeline from the end of part. It returns when g was
// last seen away from the section, and where; and when it was first seen there since.
func (w *walk) entry(g *goroutine, sec section, at Frame, part interval) (left, known int64, why position) {
	known = part.to
	queued := false
	for i := g.find(part.to - 1); ; i-- {
		if i < 0 {
			return min(g.end(i), part.to), known, outside
		}
		w.steps++
		s := g.segments[i]
		p := w.position(s, sec, at)
		// A waiter that loses the race for the lock runs for a moment, then queues again.
		retries := p == unsure && i > 0 && w.position(g.segments[i-1], sec, at) == queueing
		if p <= beyond || queued && p != queueing && !retries || w.exhausted() {
			return min(g.end(i), part.to), known, p
		}
		if p != unsure {
			known, queued = s.start, p == queueing
		}
		if s.start <= part.from {
			return part.from, known, p
		}
	}
}

// held accounts for a time that g spent in the section, or in the queue for it.
func (w *walk) held(g *goroutine, sec section, at Frame, part interval, d doubts) {
	for i := g.find(part.from); part.from < part.to; i++ {
		h := hop{relation: heldBy, holder: sec.fn, g: g, index: i, interval: interval{part.from, min(part.to, g.end(i))}, guess: d.guess}
		part.from = h.to
		if i < 0 || h.from >= h.to {
			w.visit(h)
			continue
		}
		switch p := w.position(g.segments[i], sec, at); {
		case p == queueing && g.segments[i].state() == gotrace.Mutex:
			w.lock(g, i, h.interval, d)
			continue
		case p == queueing:
			h.relation, h.holder = behind, ""
		case p == inside && d.jumped != 0 && h.to-h.from > int64(time.Millisecond):
			_, rival := w.occupant(at, h.from+(h.to-h.from)/2, g, interval{h.to - slack(h.to-h.from), d.jumped})
			h.guess = h.guess || rival
		}
		w.visit(h)
	}
}

// position places a segment, for a waiter at the Lock call at.
func (m *model) position(s segment, sec section, at Frame) position {
	if s.stack == 0 {
		if state := s.state(); state == gotrace.Running || state == gotrace.Runnable || state == gotrace.GC {
			return unsure
		}
		return outside
	}
	if m.parser.Stacks[s.stack].Wait == gotrace.Mutex {
		// A second Lock call in the waiter's own function is taken for another lock,
		// unless the function is known to have released it in between.
		caller := m.traits(s.stack).lockCaller
		again := caller.Line == sec.first && slices.Contains(m.lockIndex().relocks[sec.fn], caller.Line)
		if caller.Func == sec.fn && (caller.Func != at.Func || caller.Line == at.Line || again) {
			return queueing
		}
	}
	switch f, ok := frameIn(m.frames(s.stack), sec.fn); {
	case !ok || f.Line < sec.first:
		return outside
	case f.Line > sec.last:
		return beyond
	case f.Line == sec.first && s.state() == gotrace.Running:
		return unsure // spinning for the lock
	}
	return inside
}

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

func (m *model) lockIndex() *lockIndex {
	if m.locks != nil {
		return m.locks
	}
	m.locks = &lockIndex{firstLine: map[string]int{}, relocks: map[string][]int{}, moves: map[Frame][]move{}}
	for id, stack := range m.parser.Stacks {
		if stack.Wait == gotrace.Mutex {
			at := m.traits(gotrace.StackID(id)).lockCaller
			if line, ok := m.locks.firstLine[at.Func]; !ok || at.Line < line {
				m.locks.firstLine[at.Func] = at.Line
			}
		}
	}
	for pair := range m.handovers {
		at, unlock := m.traits(pair[0]).lockCaller, m.traits(pair[1]).lockCaller
		if lines := m.locks.relocks[at.Func]; at.Func == unlock.Func && unlock.Line < at.Line && !slices.Contains(lines, at.Line) {
			m.locks.relocks[at.Func] = append(lines, at.Line)
		}
	}
	return m.locks
}

// sectionOf returns the section that ends at an Unlock call.
func (m *model) sectionOf(unlock Frame) section {
	sec := section{fn: unlock.Func, file: unlock.File, first: m.lockIndex().firstLine[unlock.Func], last: unlock.Line}
	if sec.first > sec.last {
		sec.first = 0
	}
	// A cache looks up under the lock, fetches without it, and locks again to store.
	for _, line := range m.locks.relocks[sec.fn] {
		if line > sec.first && line <= sec.last {
			sec.first = line
		}
	}
	return sec
}

// sections returns those that have been seen to hold up the Lock call at.
func (m *model) sections(at Frame) []section {
	byStart := map[Frame]section{}
	own := false
	for pair := range m.handovers {
		if m.traits(pair[0]).lockCaller == at {
			sec := m.sectionOf(m.traits(pair[1]).lockCaller)
			if start := (Frame{sec.fn, sec.file, sec.first}); sec.last > byStart[start].last {
				byStart[start] = sec
			}
			own = own || sec.fn == at.Func
		}
	}
	if !own {
		byStart[at] = section{at.Func, at.File, at.Line, math.MaxInt}
	}
	var sections []section
	for _, sec := range byStart {
		sections = append(sections, sec)
	}
	slices.SortFunc(sections, func(a, b section) int { return cmp.Or(cmp.Compare(a.fn, b.fn), a.first-b.first) })
	return sections
}

func (m *model) moves(at Frame) []move {
	moves, ok := m.lockIndex().moves[at]
	if ok {
		return moves
	}
	sections := m.sections(at)
	byStack := make([]*move, len(m.parser.Stacks))
	for id := 1; id < len(byStack); id++ {
		for _, sec := range sections {
			if p := m.position(segment{stack: gotrace.StackID(id)}, sec, at); p >= inside {
				byStack[id] = &move{section: &sec, inside: p == inside}
			}
		}
	}
	for _, g := range m.goroutines {
		for i, s := range g.segments {
			if like := byStack[s.stack]; like != nil && s.state() != gotrace.Running {
				moves = append(moves, move{g, i, g.end(i), like.section, like.inside})
			}
		}
	}
	slices.SortFunc(moves, func(a, b move) int { return cmp.Or(cmp.Compare(a.to, b.to), cmp.Compare(a.g.id, b.g.id)) })
	m.locks.moves[at] = moves
	return moves
}

// movesAfter splits a lock's moves into those that ended by t and the rest.
func (m *model) movesAfter(at Frame, t int64) (ended, rest []move) {
	moves := m.moves(at)
	i := sort.Search(len(moves), func(i int) bool { return moves[i].to > t })
	return moves[:i], moves[i:]
}

// lastMove returns the last move at a lock that ended after from, and by to.
func (m *model) lastMove(at Frame, from, to int64) (move, bool) {
	ended, _ := m.movesAfter(at, to)
	if n := len(ended); n > 0 && ended[n-1].to > from {
		return ended[n-1], true
	}
	return move{}, false
}

// occupant returns a goroutine other than except that was in a lock's sections at t,
// and that ran again within resumed.
func (m *model) occupant(at Frame, t int64, except *goroutine, resumed interval) (hop, bool) {
	_, rest := m.movesAfter(at, t)
	for _, v := range rest[:min(len(rest), maxSteps)] {
		start, ran := v.g.segments[v.index].start, v.to
		if !v.inside || v.g == except || start > t {
			continue
		}
		if next := v.index + 1; next < len(v.g.segments) && v.g.segments[next].state() == gotrace.Runnable {
			ran = v.g.end(next)
		}
		if ran >= resumed.from && ran <= resumed.to {
			return hop{relation: heldBy, holder: v.section.fn, g: v.g, index: v.index, interval: interval{start, v.to}}, true
		}
	}
	return hop{}, false
}
