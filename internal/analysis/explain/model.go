package explain

import (
	"maps"
	"slices"

	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

// model is what the goroutines did during some windows of time, by the execution trace.
// It keeps nothing that lies wholly outside them.
type model struct {
	windows    intervals
	parser     gotrace.Parser
	stacks     *stackTable
	described  []*stack // by the parser's ids
	goroutines map[uint64]*goroutine
	// still holds the goroutines that have only been seen waiting. A big host has
	// many, so they get a [goroutine] only when they move.
	still     map[uint64]stillGoroutine
	stillAt   map[gotrace.StackID]int // how many of them each stack has
	marks     map[uint64]*mark
	pauses    intervals                   // the collector's
	handovers map[[2]gotrace.StackID]bool // a stack that locks, and one that has unlocked for it
	// servers has, for a stack that waits on a channel, a goroutine that has woken it.
	servers map[gotrace.StackID]*goroutine
	// waiting counts the goroutines at each stack that waited throughout the last run.
	waiting map[gotrace.StackID]int
	// overflow counts by stack the goroutines that waited throughout this generation,
	// and did not fit in still.
	overflow map[gotrace.StackID]int

	offered  intervals           // what the recording's generations cover, parsed or not
	skipped  *gotrace.Generation // the last one offered, unless it was parsed
	parsed   uint64              // the number of the last one parsed
	run      interval            // what the latest unbroken run of parsed generations covers
	began    int64               // when the generation being parsed did
	problems []error
	dispose  func(*gotrace.Generation) // is told of each that the model is done with

	room       *room
	incomplete bool // something that an answer may need found no room

	locks *lockIndex
}

// maxStill is how many goroutines at one stack are remembered by id. It keeps those that
// do nothing from taking the room of those that do.
const maxStill = 256

type stillGoroutine struct {
	since int64
	stack gotrace.StackID
	state frames.State
}

var goroutineBytes = sizeOf[goroutine]() + mapEntryBytes

func newModel(windows []interval, stacks *stackTable, r *room) *model {
	return &model{
		windows: merge(windows), stacks: stacks, room: r,
		goroutines: map[uint64]*goroutine{}, still: map[uint64]stillGoroutine{}, marks: map[uint64]*mark{},
		handovers: map[[2]gotrace.StackID]bool{}, servers: map[gotrace.StackID]*goroutine{},
		stillAt: map[gotrace.StackID]int{}, waiting: map[gotrace.StackID]int{}, overflow: map[gotrace.StackID]int{},
	}
}

func (m *model) stack(id gotrace.StackID) *stack {
	if id == 0 {
		return emptyStack
	}
	if missing := int(id) + 1 - len(m.described); missing > 0 {
		m.described = append(m.described, make([]*stack, missing)...)
	}
	if m.described[id] == nil {
		m.described[id] = m.stacks.describe(m.parser.Stacks[id].Frames)
	}
	return m.described[id]
}

// offer takes the recording's next generation, and parses it if it is needed.
func (m *model) offer(g *gotrace.Generation) {
	if n := len(m.offered); n > 0 && g.From <= m.offered[n-1].to+clockSlack {
		m.offered[n-1].to = max(m.offered[n-1].to, g.To)
	} else {
		m.offered = append(m.offered, interval{g.From, g.To})
	}
	// Only the generation before has the stacks of waits that were under way.
	needed := m.windows.touch(g.From, g.To)
	if needed && m.skipped != nil && m.skipped.Number+1 == g.Number {
		m.parse(m.skipped)
	}
	m.dropSkipped()
	if m.skipped = g; needed {
		m.parse(g)
		m.dropSkipped()
	}
}

// dropSkipped reports whether there was a generation to drop.
func (m *model) dropSkipped() bool {
	g := m.skipped
	if m.skipped = nil; g != nil && m.dispose != nil {
		m.dispose(g)
	}
	return g != nil
}

// finish ends the model. With latest, it takes in the last generation in any case, and
// counts the goroutines that were still waiting.
func (m *model) finish(latest bool) {
	if latest {
		if m.skipped != nil {
			m.parse(m.skipped)
		}
		m.countWaiting()
	}
	m.dropSkipped()
	m.endRun()
}

func (m *model) parse(g *gotrace.Generation) {
	if m.parsed == 0 || g.Number != m.parsed+1 {
		m.endRun()
		m.run.from = max(g.From, m.run.to)
	}
	m.began = max(g.From, m.run.to)
	m.run.to = m.began
	clear(m.overflow)
	if err := m.parser.Parse(g, m.step); err != nil {
		m.problems = append(m.problems, err)
		m.parsed = 0
		return
	}
	m.parsed = g.Number
}

func (m *model) countWaiting() {
	maps.Copy(m.waiting, m.overflow)
	for _, s := range m.still {
		m.waiting[s.stack]++
	}
	for _, g := range m.goroutines {
		if m.waitedThroughout(g) && m.owner(g, m.run.to) == nil {
			m.waiting[g.segments[g.find(m.run.to-1)].stack]++
		}
	}
}

// waitedThroughout reports whether g was in one wait for all of the last run.
func (m *model) waitedThroughout(g *goroutine) bool {
	i := g.find(m.run.to - 1)
	return i >= 0 && g.segments[i].start <= m.run.from && g.segments[i].state().Blocked()
}

// stillExamples is how many of the goroutines that never moved are kept for each stack.
// One of them may hold a lock, or serve a request that is older than the trace.
const stillExamples = 2

// endRun records that nothing is known of what comes next.
func (m *model) endRun() {
	oldest := map[gotrace.StackID][]uint64{}
	for id, s := range m.still {
		if ids := oldest[s.stack]; len(ids) < stillExamples || id < ids[stillExamples-1] {
			ids = append(ids, id)
			slices.Sort(ids)
			oldest[s.stack] = ids[:min(len(ids), stillExamples)]
		}
	}
	m.room.giveBack(len(m.still) * mapEntryBytes)
	still := m.still
	m.still = map[uint64]stillGoroutine{}
	clear(m.stillAt)
	for _, stack := range slices.Sorted(maps.Keys(oldest)) {
		for _, id := range oldest[stack] {
			m.addGoroutine(id, still[id])
		}
	}
	for _, g := range m.goroutines {
		if n := len(g.segments); n > 0 && g.segments[n-1].state() > frames.Gone {
			m.appendSegment(g, segment{start: m.run.to})
		}
	}
}

// goroutine returns the goroutine with an id, which is nil if there is no room for it.
func (m *model) goroutine(id uint64) *goroutine {
	if g := m.goroutines[id]; g != nil {
		return g
	}
	s, ok := m.still[id]
	if ok {
		delete(m.still, id)
		m.stillAt[s.stack]--
		m.room.giveBack(mapEntryBytes)
	}
	return m.addGoroutine(id, s)
}

func (m *model) addGoroutine(id uint64, s stillGoroutine) *goroutine {
	if !m.take(goroutineBytes) {
		return nil
	}
	g := &goroutine{id: id}
	if m.goroutines[id] = g; s.state != frames.Unknown {
		m.appendSegment(g, segment{start: s.since, stack: s.stack, packed: uint32(s.state)})
	}
	return g
}

func (m *model) step(s *gotrace.Step) {
	// Generations overlap by a hair, and a damaged file may say anything.
	now := max(s.Time, m.run.to)
	if s.Op == gotrace.Change {
		now = max(now, m.run.to+1) // a walk would pass over a state that took no time
	}
	m.run.to = now
	switch {
	case s.Op == gotrace.StopWorld:
		appendIn(m.room, (*[]interval)(&m.pauses), interval{now, now})
	case s.Op == gotrace.StartWorld:
		if n := len(m.pauses); n > 0 && m.pauses[n-1].length() == 0 {
			m.pauses[n-1].to = now
		}
	case s.G == 0:
	case s.Op == gotrace.Status:
		m.status(s)
	case s.Op == gotrace.Sample:
		if g := m.goroutines[s.G]; g != nil && len(g.segments) > 0 {
			if last := &g.segments[len(g.segments)-1]; last.state() == frames.Running {
				last.stack = s.Stack
				m.push(g, now, frames.Running, 0)
			}
		}
	default:
		if g := m.goroutine(s.G); g != nil {
			m.stepOf(g, s, now)
		}
	}
}

func (m *model) stepOf(g *goroutine, s *gotrace.Step, now int64) {
	switch s.Op {
	case gotrace.Change:
		m.change(g, s, now)
	case gotrace.Create:
		g.creator, g.created, g.creatorStack = m.goroutines[s.By], now, s.ByStack
		m.push(g, now, s.State, s.Stack)
	case gotrace.Log:
		if a, ok := activity.ParseMark(s.Category, s.Message); ok && a.End {
			m.endMark(g, a, now)
		} else if ok {
			m.startMark(g, a, now)
		}
	}
}

// push starts a segment, in place of the last if that lay outside the windows.
func (m *model) push(g *goroutine, now int64, state frames.State, stack gotrace.StackID) {
	if n := len(g.segments); n > 0 && !g.dropped {
		if now = max(now, g.segments[n-1].start); !m.windows.touch(g.segments[n-1].start, now) {
			g.segments = g.segments[:n-1]
		}
	}
	m.appendSegment(g, segment{start: now, stack: stack, packed: uint32(state)})
}

// status takes what the trace restates of a goroutine in each generation.
func (m *model) status(s *gotrace.Step) {
	g := m.goroutines[s.G]
	if g == nil && s.State.Blocked() && s.Stack != 0 {
		if _, ok := m.still[s.G]; ok {
			return
		}
		if m.stillAt[s.Stack] < maxStill && m.room.take(mapEntryBytes) {
			m.still[s.G] = stillGoroutine{m.began, s.Stack, s.State}
			m.stillAt[s.Stack]++
		} else {
			m.overflow[s.Stack]++
		}
		return
	}
	if g = m.goroutine(s.G); g == nil {
		return
	}
	n := len(g.segments)
	if n == 0 || g.segments[n-1].state() == frames.Unknown {
		m.push(g, m.began, s.State, s.Stack)
	} else if last := &g.segments[n-1]; last.stack == 0 && last.state() == frames.Waiting {
		last.stack, last.packed = s.Stack, uint32(s.State)
	}
}

func (m *model) change(g *goroutine, s *gotrace.Step, now int64) {
	stack := s.Stack
	if n := len(g.segments); n > 0 {
		last := &g.segments[n-1]
		switch state := last.state(); {
		case state == frames.Runnable:
			g.queued += now - last.start
		case state.Blocked():
			g.queued = 0
			if by := m.goroutines[s.By]; by != nil && by != g {
				m.woken(last, by, s.ByStack)
			}
		case state == frames.Running && s.State == frames.Runnable && last.stack == 0:
			last.stack = stack // being preempted is as good as a sample
		}
		if stack == 0 && s.State == frames.Runnable {
			stack = last.stack
		}
	}
	m.push(g, now, s.State, stack)
	if s.State == frames.Gone && len(g.segments) == 1 && len(g.marks)+len(g.early) == 0 {
		delete(m.goroutines, g.id)
		m.room.giveBack(goroutineBytes + cap(g.segments)*sizeOf[segment]() + cap(g.marks)*sizeOf[*mark]())
	}
}

func (m *model) woken(wait *segment, by *goroutine, at gotrace.StackID) {
	wait.waker, wait.packed = by, wait.packed|uint32(at)<<stateBits
	switch wait.state() {
	case frames.Mutex:
		if pair := [2]gotrace.StackID{wait.stack, at}; !m.handovers[pair] && m.take(mapEntryBytes) {
			m.handovers[pair] = true
		}
	case frames.Select, frames.Receive, frames.Send:
		if len(by.open) == 0 && m.servers[wait.stack] == nil && !m.stack(at).has(frames.Cancel) && m.take(mapEntryBytes) {
			m.servers[wait.stack] = by
		}
	}
}
