package model

import (
	"math"
	"slices"

	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/frames"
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
	user        bool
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

// assumptions are what has been assumed so far on the way back through one wait.
type assumptions struct {
	jumped int64 // unless 0, a queue jumper broke the chain of wake-ups, and had the lock by then
	guess  bool  // and the other end did not fit well
}

// slack is how far apart two moments may be and still belong to one handover, after
// a hold of this length. A thread can lose its CPU between them.
func slack(hold int64) int64 {
	return max(int64(threshold.HandOver), threshold.Of(threshold.HandOverShare, hold))
}

// lock accounts for part of the wait at segment i of g.
func (w *walk) lock(g *goroutine, i int, part Interval, d assumptions) {
	wait := g.segments[i]
	at := w.stack(wait.stack).LockCaller
	switch {
	case w.exhausted():
		w.charge(part.To-part.From, true)
	case wait.waker != nil:
		w.traceHolders(wait.waker, w.sectionOf(w.stack(wait.wakerStack()).LockCaller), at, part, d)
	default:
		// Nobody has unlocked yet. Whoever is inside may be the holder.
		if s, ok := w.occupant(at, part.To-1, g, Interval{0, math.MaxInt64}); ok {
			s.guess, s.Interval = true, Interval{max(part.From, s.From), part.To}
			w.visit(s)
			part.To = s.From
		}
		w.charge(part.To-part.From, true)
	}
}

// traceHolders accounts for part of a wait at the Lock call at, given that g had the lock,
// or was next in line for it, when that part ended.
func (w *walk) traceHolders(g *goroutine, sec section, at Frame, part Interval, d assumptions) {
	left, known, why := w.entry(g, sec, at, part)
	if left <= part.From {
		w.blameHolder(g, sec, at, part, d)
		return
	}
	before, ok := w.lastMove(at, part.From, min(known, part.To-1))
	if !ok && why == beyond {
		// A deferred Unlock has the line of its return, which a loop may put first.
		sec.last = math.MaxInt
		w.traceHolders(g, sec, at, part, d)
		return
	}
	if !ok || w.exhausted() {
		w.blameHolder(g, sec, at, Interval{left, part.To}, d)
		w.timeline(g, WokenBy, true, part.From, left)
		return
	}
	w.blameHolder(g, sec, at, Interval{max(left, before.to), part.To}, d)
	gap := left - before.to
	w.charge(gap, true)
	d.jumped, d.guess = max(d.jumped, known), d.guess || gap > slack(before.to-part.From)
	w.traceHolders(before.g, *before.section, at, Interval{part.From, before.to}, d)
}

// entry goes back through g's timeline from the end of part. It returns when g was
// last seen away from the section, and where; and when it was first seen there since.
func (w *walk) entry(g *goroutine, sec section, at Frame, part Interval) (left, known int64, why position) {
	known = part.To
	queued := false
	for i := g.find(part.To - 1); ; i-- {
		if i < 0 {
			return min(g.end(i), part.To), known, outside
		}
		w.steps++
		s := g.segments[i]
		p := w.position(s, sec, at)
		// A waiter that loses the race for the lock runs for a moment, then queues again.
		retries := p == unsure && i > 0 && w.position(g.segments[i-1], sec, at) == queueing
		if p <= beyond || queued && p != queueing && !retries || w.exhausted() {
			return min(g.end(i), part.To), known, p
		}
		if p != unsure {
			known, queued = s.start, p == queueing
		}
		if s.start <= part.From {
			return part.From, known, p
		}
	}
}

// blameHolder accounts for a time that g spent in the section, or in the queue for it.
func (w *walk) blameHolder(g *goroutine, sec section, at Frame, part Interval, d assumptions) {
	g.indexed = true
	for i := g.find(part.From); part.From < part.To; i++ {
		h := hop{relation: HeldBy, holder: sec.fn, g: g, index: i, Interval: Interval{part.From, min(part.To, g.end(i))}, guess: d.guess}
		part.From = h.To
		if i < 0 || h.From >= h.To {
			w.visit(h)
			continue
		}
		switch p := w.position(g.segments[i], sec, at); {
		case p == queueing && g.segments[i].state() == frames.Mutex:
			w.lock(g, i, h.Interval, d)
			continue
		case p == queueing:
			h.relation, h.holder = Behind, ""
		case p == inside && d.jumped != 0 && h.To-h.From > int64(threshold.BriefWait):
			_, rival := w.occupant(at, h.From+(h.To-h.From)/2, g, Interval{h.To - slack(h.To-h.From), d.jumped})
			h.guess = h.guess || rival
		}
		w.visit(h)
	}
}

// position places a segment, for a waiter at the Lock call at.
func (t *trace) position(s segment, sec section, at Frame) position {
	if s.stack == 0 {
		if state := s.state(); state == frames.Running || state == frames.Runnable || state == frames.GC {
			return unsure
		}
		return outside
	}
	if t.Stacks[s.stack].Wait == frames.Mutex {
		// A second Lock call in the waiter's own function is taken for another lock,
		// unless the function is known to have released it in between.
		caller := t.stack(s.stack).LockCaller
		again := caller.Line == sec.first && slices.Contains(t.lockIndex().relocks[sec.fn], caller.Line)
		if caller.Func == sec.fn && (caller.Func != at.Func || caller.Line == at.Line || again) {
			return queueing
		}
	}
	switch f, ok := t.stack(s.stack).FrameIn(sec.fn); {
	case !ok || f.Line < sec.first:
		return outside
	case f.Line > sec.last:
		return beyond
	case f.Line == sec.first && s.state() == frames.Running:
		return unsure // spinning for the lock
	}
	return inside
}
