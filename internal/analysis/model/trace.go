package model

import (
	"errors"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

// trace is what the goroutines did during some windows of time, by the execution trace.
// It keeps no history that lies wholly outside them.
type trace struct {
	gotrace.Tracker[followed]
	windows   Intervals
	begun     int // how many of them had when that was last asked
	stacks    *stackTable
	described []*Stack // by the parser's ids
	// goroutines has the histories. A big host has many goroutines that only wait, so
	// they get one when they move.
	goroutines map[uint64]*goroutine
	marks      map[uint64]*mark
	pauses     Intervals                   // the collector's
	handovers  map[[2]gotrace.StackID]bool // a stack that locks, and one that has unlocked for it
	// servers has, for a stack that waits on a channel, a goroutine that has woken it.
	servers  map[gotrace.StackID]*goroutine
	sleeps   map[gotrace.StackID]sleeps // nil until it is asked
	longRuns []Interval                 // likewise
	locks    *lockIndex
	census   *Census       // nil once it has been taken
	openers  *openerSearch // nil unless the whole range is read; it ends with the census
	outside  *Outside      // nil unless that grows
	labour   *labourTally  // likewise
	// inference is nil unless work that nobody declared is looked for.
	inference *inference
	thinning

	pieces   gotrace.Assembler
	offered  Intervals           // what the recording's generations cover, parsed or not
	skipped  *gotrace.Generation // the last one offered, unless it was parsed
	parsed   map[uint64]bool     // by their numbers
	problems []error
	// passedOver is when the first generation that was not parsed begins, or 0.
	passedOver int64

	room       *room
	wasShed    bool // a busy goroutine lost its history
	incomplete bool // something that an answer may need found no room
}

// followed is what the model keeps with a goroutine for as long as that lives.
type followed struct {
	history *goroutine // nil while it is still, or if there was no room
	// home is the first wait for a channel or a timer that it was seen to leave.
	home   gotrace.StackID
	runner *runner // nil until the inference has seen it move
}

type tracked = gotrace.Goroutine[followed]

// A request's times and the trace's come from the same clock by different ways.
const clockSlack = int64(2 * time.Millisecond)

// maxStill is how many goroutines that never move are known by id, at one stack.
const maxStill = 256

func newTrace(stacks *stackTable, budget *memory.Account) *trace {
	t := &trace{stacks: stacks, room: newRoom(budget), parsed: map[uint64]bool{}}
	// One account pays for the tracker, and for the generations that wait for it.
	t.Memory, t.Visit, t.MaxStill = memory.NewAccount(thinningBudget{budget, t}, 0), t.visit, maxStill
	t.pieces.Memory, t.room.makeRoom = t.Memory, func() bool { return t.thinForRoom() || t.shed() }
	return t
}

func (t *trace) close() {
	t.room.close()
	t.Memory.Close()
}

func (t *trace) stack(id gotrace.StackID) *Stack {
	if id == 0 {
		return NoStack
	}
	if missing := int(id) + 1 - len(t.described); missing > 0 {
		t.described = append(t.described, make([]*Stack, missing)...)
	}
	if t.described[id] == nil {
		t.described[id] = t.stacks.describe(t.Stacks[id].Frames)
	}
	return t.described[id]
}

// add takes a piece of an attachment.
func (t *trace) add(r *event.Record) {
	refused := t.pieces.Refused
	g := t.pieces.Add(r)
	if t.pieces.Refused > refused && t.skipped != nil {
		// A generation that was kept only in case must not cost the next its room.
		t.dropSkipped()
		t.pieces.Refused--
		g = t.pieces.Add(r)
	}
	if g != nil {
		t.offer(g)
	}
}

// offer takes the recording's next generation, and parses it if it is needed.
func (t *trace) offer(g *gotrace.Generation) {
	if n := len(t.offered); n > 0 && g.From <= t.offered[n-1].To+clockSlack {
		t.offered[n-1].To = max(t.offered[n-1].To, g.To)
	} else {
		t.offered = append(t.offered, Interval{g.From, g.To})
	}
	if t.census != nil && t.census.isOver(g) {
		t.takeCensus()
	}
	// Only the generation before has the stacks of waits that were under way.
	if t.inference != nil {
		t.inference.beforeGeneration(g)
	}
	inWindows := t.declared.touch(g.From, g.To) || t.inference != nil && t.inference.needs(g)
	if inWindows && t.skipped != nil && t.skipped.Number+1 == g.Number {
		t.parse(t.skipped)
	}
	t.dropSkipped()
	if t.skipped = g; inWindows || t.census != nil && t.census.needs(g) {
		t.parse(g)
		t.dropSkipped()
	}
}

func (t *trace) dropSkipped() {
	if t.skipped != nil {
		if t.passedOver == 0 && !t.parsed[t.skipped.Number] {
			t.passedOver = t.skipped.From
		}
		t.Memory.Release(int64(len(t.skipped.Data)))
		t.pieces.Reuse(t.skipped)
		t.skipped = nil
	}
}

func (t *trace) parse(g *gotrace.Generation) {
	if !t.Continues(g) {
		t.endRun(false)
	}
	t.parsed[g.Number] = true
	err := t.Follow(g)
	if err != nil {
		t.problems = append(t.problems, err)
		t.incomplete = t.incomplete || errors.Is(err, gotrace.ErrNoRoom)
	}
	if t.census != nil {
		t.census.afterGeneration(t, g, err == nil)
	}
}

// finish is called after the last generation.
func (t *trace) finish() {
	if t.census != nil {
		if t.skipped != nil && t.census.needsLast(t.skipped) {
			t.parse(t.skipped)
		}
		t.takeCensus()
	}
	t.dropSkipped()
	t.endRun(true)
	t.incomplete = t.incomplete || t.pieces.Refused > 0
	t.pieces = gotrace.Assembler{}
}

func (t *trace) takeCensus() {
	if t.census.take(t); t.openers != nil && t.census.Watched.Length() > 0 {
		t.openers.take(t.census)
		t.labour.take(t.census)
	}
	t.census = nil
}

// stillExamples is how many of the goroutines that never moved get a history, for each stack.
// One of them may hold a lock, or serve a request that is older than the trace.
const stillExamples = 2

// endRun records that nothing is known of what comes next.
func (t *trace) endRun(last bool) {
	if t.inference != nil {
		t.inference.endRun(last)
	}
	examples := map[gotrace.StackID]int{}
	for _, id := range slices.Sorted(maps.Keys(t.Goroutines)) {
		if g := t.Goroutines[id]; g.Still && g.Data.history == nil && examples[g.Stack] < stillExamples {
			examples[g.Stack]++
			t.historyOf(g, g.Position)
		}
	}
	t.Goroutines = nil
	for _, g := range t.goroutines {
		if n := len(g.segments); n > 0 && g.segments[n-1].state() > frames.Gone {
			t.appendSegment(g, segment{start: t.Now})
		}
	}
}

// waitedThroughout reports whether g was in one wait for all of the last run.
func (t *trace) waitedThroughout(g *goroutine) bool {
	i := g.find(t.Now - 1)
	return i >= 0 && g.segments[i].start <= t.From && g.segments[i].state().Blocked()
}

// historyOf returns a goroutine's history, which begins at was if it is new. It is nil if there is no room.
func (t *trace) historyOf(g *tracked, was gotrace.Position) *goroutine {
	if g.Data.history == nil {
		h := allocate(t.room, goroutine{id: g.ID, worked: noWork}, 0)
		if h == nil || !put(t.room, &t.goroutines, g.ID, h) {
			return nil
		}
		if g.Data.history = h; was.State != frames.Unknown {
			t.appendSegment(h, segment{start: was.Since, stack: was.Stack, packed: uint32(was.State)})
		}
	}
	return g.Data.history
}

// historyOfOther returns that of the goroutine which woke or started the step's, or nil.
func (t *trace) historyOfOther(s *gotrace.Step) *goroutine {
	if by := t.Find(s.By); by != nil {
		return by.Data.history
	}
	return nil
}

func (t *trace) visit(g *tracked, was gotrace.Position, s *gotrace.Step) {
	if t.openers != nil && t.census != nil && s.Time >= t.census.from {
		t.openers.step(g, was, s)
		t.labour.step(g, was, s)
	}
	if t.outside != nil && t.census != nil && s.Time >= t.census.from {
		t.outside.step(t, s)
	}
	switch s.Op {
	case gotrace.StopWorld:
		push(t.room, (*[]Interval)(&t.pauses), Interval{s.Time, s.Time})
		return
	case gotrace.StartWorld:
		if n := len(t.pauses); n > 0 && t.pauses[n-1].Length() == 0 {
			t.pauses[n-1].To = s.Time
		}
		return
	case gotrace.Status:
		// It may have a history from before a gap.
		if g.Data.history = t.goroutines[g.ID]; g.Data.history == nil && g.Still {
			return
		}
	case gotrace.Change:
		if t.census != nil {
			t.census.moved(g, was)
		}
	}
	if h := t.historyOf(g, was); h != nil {
		t.record(h, g, s)
	}
	if t.inference != nil {
		if t.inference.step(g, was, s); t.inference.isNeedless() {
			t.endInference()
		}
		t.thinIfDue()
	}
}

// record adds a step to a history.
func (t *trace) record(h *goroutine, g *tracked, s *gotrace.Step) {
	last := h.last()
	switch s.Op {
	case gotrace.Status:
		if last == nil || last.state() == frames.Unknown {
			t.push(h, g.Since, g.State, g.Stack)
		} else {
			last.stack, last.packed = g.Stack, uint32(g.State)
		}
	case gotrace.Create:
		h.creator, h.created, h.creatorStack = t.historyOfOther(s), s.Time, s.ByStack
		t.noteTransaction(h, s)
		t.push(h, s.Time, s.State, s.Stack)
	case gotrace.Change:
		t.change(h, s)
	case gotrace.Sample:
		if last != nil && last.state() == frames.Running {
			last.stack = s.Stack
			t.push(h, s.Time, frames.Running, 0)
		}
	case gotrace.Log:
		if a, ok := activity.ParseMark(s.Category, s.Message); ok && a.End {
			t.endMark(h, a, s.Time)
		} else if ok {
			t.startMark(h, a, s.Time)
		}
	}
}

// wasWanted is windows.touch for times that end at about now, which seldom takes a search.
func (t *trace) wasWanted(from, now int64) bool {
	w, n := t.windows, t.begun
	if n > len(w) || n < len(w) && w[n].From <= now || n > 0 && w[n-1].From > now {
		n = sort.Search(len(w), func(i int) bool { return w[i].From > now })
		t.begun = n
	}
	return n > 0 && w[n-1].To >= from
}

// push starts a segment, in place of the last if that lay outside the windows.
func (t *trace) push(g *goroutine, now int64, state frames.State, stack gotrace.StackID) {
	if n := len(g.segments); n > 0 && !g.dropped {
		if now = max(now, g.segments[n-1].start); !t.wasWanted(g.segments[n-1].start, now) {
			g.segments = g.segments[:n-1]
		}
	}
	t.appendSegment(g, segment{start: now, stack: stack, packed: uint32(state)})
}

func (t *trace) change(g *goroutine, s *gotrace.Step) {
	stack := s.Stack
	if last := g.last(); last != nil {
		switch state := last.state(); {
		case state == frames.Runnable:
			g.queued += s.Time - last.start
		case state.Blocked():
			g.queued = 0
			if by := t.historyOfOther(s); by != nil && by != g {
				t.woken(last, by, s.ByStack)
			}
		case state == frames.Running && s.State == frames.Runnable && last.stack == 0:
			last.stack = stack // being preempted is as good as a sample
		}
		if stack == 0 && s.State == frames.Runnable {
			stack = last.stack
		}
	}
	t.push(g, s.Time, s.State, stack)
	if s.State == frames.Gone && len(g.segments) == 1 && len(g.marks)+len(g.early) == 0 {
		t.forget(g)
	}
}

func (t *trace) forget(g *goroutine) {
	if t.goroutines[g.id] == g {
		remove(t.room, t.goroutines, g.id)
		t.room.giveBack(sizeOf[goroutine]() + cap(g.segments)*sizeOf[segment]() + (cap(g.marks)+cap(g.passes))*sizeOf[*mark]())
		if g.worked != noWork {
			t.room.giveBack(sizeOf[worked]())
		}
	}
}

func (t *trace) woken(wait *segment, by *goroutine, at gotrace.StackID) {
	wait.waker, wait.packed = by, wait.packed|uint32(at)<<stateBits
	switch wait.state() {
	case frames.Mutex:
		if pair := [2]gotrace.StackID{wait.stack, at}; !t.handovers[pair] {
			put(t.room, &t.handovers, pair, true)
		}
	case frames.Select, frames.Receive, frames.Send:
		if len(by.open) == 0 && t.servers[wait.stack] == nil && len(t.windows) > 0 && !t.stack(at).Has(frames.Cancel) {
			put(t.room, &t.servers, wait.stack, by)
		}
	}
}
