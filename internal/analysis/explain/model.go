package explain

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

// interval is a span of Unix nanoseconds.
type interval struct{ from, to int64 }

// intervals are sorted, and do not overlap.
type intervals []interval

func merge(all []interval) intervals {
	slices.SortFunc(all, func(a, b interval) int { return cmp.Compare(a.from, b.from) })
	var merged intervals
	for _, next := range all {
		if n := len(merged); n > 0 && next.from <= merged[n-1].to {
			merged[n-1].to = max(merged[n-1].to, next.to)
		} else {
			merged = append(merged, next)
		}
	}
	return merged
}

// after returns those that end at or after t.
func (s intervals) after(t int64) intervals {
	return s[sort.Search(len(s), func(i int) bool { return s[i].to >= t }):]
}

func (s intervals) touch(from, to int64) bool {
	rest := s.after(from)
	return len(rest) > 0 && rest[0].from <= to
}

// within returns how much of them lies between from and to.
func (s intervals) within(from, to int64) (sum int64) {
	for _, in := range s.after(from) {
		if in.from >= to {
			break
		}
		sum += min(in.to, to) - max(in.from, from)
	}
	return sum
}

// segment is a stretch of one goroutine's life. It lasts until the next begins.
// There can be millions, so it is 16 bytes and holds no pointer.
type segment struct {
	start int64
	// stack is where it waits or was seen running. A goroutine that has been
	// woken keeps the stack of its wait until it runs.
	stack  gotrace.StackID
	packed uint32 // the state, and above it an index into model.wakes
}

const stateBits = 4

func (s segment) state() gotrace.State { return gotrace.State(s.packed & (1<<stateBits - 1)) }

// wake is the goroutine that ended a wait, and where.
type wake struct {
	by    *goroutine
	stack gotrace.StackID
}

type goroutine struct {
	id       uint64
	segments []segment
	marks    []*mark // the activities that began on it, by start
	open     []*mark // those that have not ended, innermost last
	early    []*mark // those that ended on it, but began before the trace

	creator *goroutine
	created int64
	queued  int64 // how long it has waited for a CPU since it last blocked
}

// find returns the index of the segment that holds t, or -1.
func (g *goroutine) find(t int64) int {
	return sort.Search(len(g.segments), func(i int) bool { return g.segments[i].start > t }) - 1
}

func (g *goroutine) end(i int) int64 {
	if i+1 < len(g.segments) {
		return g.segments[i+1].start
	}
	return math.MaxInt64
}

// queuedBefore returns how long g waited for a CPU within part, since it last blocked.
func (g *goroutine) queuedBefore(part interval) (sum int64) {
	for i := g.find(part.to - 1); i >= 0 && g.end(i) > part.from && !g.segments[i].state().Blocked(); i-- {
		if g.segments[i].state() == gotrace.Runnable {
			sum += min(g.end(i), part.to) - max(g.segments[i].start, part.from)
		}
	}
	return sum
}

// mark is an activity, as the trace shows it.
type mark struct {
	activity.Mark
	interval       // from is 0 if the trace lacks the start
	starter, ender *goroutine
	queued         int64 // how long its goroutine waited for a CPU just before
}

// model is what the goroutines did during some windows of time. It keeps nothing
// that lies wholly outside them.
type model struct {
	windows    intervals
	parser     gotrace.Parser
	goroutines map[uint64]*goroutine
	marks      map[uint64]*mark
	wakes      []wake
	pauses     intervals                   // the collector's
	handovers  map[[2]gotrace.StackID]bool // a stack that locks, and one that has unlocked for it

	seen     bool                // whether the recording has any trace
	first    int64               // when that begins
	skipped  *gotrace.Generation // the last one offered, unless it was parsed
	parsed   uint64              // the number of the last one parsed
	run      interval            // what the latest unbroken run of generations covers
	began    int64               // when the generation being parsed did
	problems []error

	memory  *memory.Account
	charged int64
	full    bool // memory has refused

	stackTraits []*traits
	locks       *lockIndex
}

func newModel(windows []interval) *model {
	return &model{
		windows:    merge(windows),
		goroutines: map[uint64]*goroutine{},
		marks:      map[uint64]*mark{},
		wakes:      make([]wake, 1),
		handovers:  map[[2]gotrace.StackID]bool{},
	}
}

func (m *model) frames(id gotrace.StackID) []event.Frame {
	if id == 0 {
		return nil
	}
	return m.parser.Stacks[id].Frames
}

func (m *model) traits(id gotrace.StackID) *traits {
	if missing := int(id) + 1 - len(m.stackTraits); missing > 0 {
		m.stackTraits = append(m.stackTraits, make([]*traits, missing)...)
	}
	if m.stackTraits[id] == nil {
		m.stackTraits[id] = traitsOf(m.frames(id))
	}
	return m.stackTraits[id]
}

func (m *model) wake(s segment) wake { return m.wakes[s.packed>>stateBits] }

// offer takes the recording's next generation, and parses it if it is needed.
func (m *model) offer(g *gotrace.Generation) {
	if !m.seen {
		m.first = g.From
	}
	before := m.skipped
	m.seen, m.skipped = true, g
	if !m.windows.touch(g.From, g.To) {
		return
	}
	// Only the generation before has the stacks of waits that were under way.
	if before != nil && before.Number+1 == g.Number {
		m.parse(before)
	}
	m.parse(g)
	m.skipped = nil
}

// finish ends the model. With latest, it takes in the last generation in any case.
func (m *model) finish(latest bool) {
	if latest && m.skipped != nil {
		m.parse(m.skipped)
	}
	m.skipped = nil
	m.breakRun()
}

func (m *model) parse(g *gotrace.Generation) {
	if m.full {
		return
	}
	defer m.charge()
	if m.parsed == 0 || g.Number != m.parsed+1 {
		m.breakRun()
		m.run.from = max(g.From, m.run.to)
	}
	m.began = max(g.From, m.run.to)
	m.run.to = m.began
	if err := m.parser.Parse(g, m.step); err != nil {
		m.problems = append(m.problems, err)
		m.parsed = 0
		return
	}
	m.parsed = g.Number
}

// charge pays for what the model has grown by. It can be over by one generation.
func (m *model) charge() {
	// Rough sizes, with their maps' share.
	const perItem, perRecord, perStack = 16, 160, 1024
	size := int64(cap(m.wakes)*perItem + (len(m.goroutines)+len(m.marks))*perRecord + len(m.parser.Stacks)*perStack)
	for _, g := range m.goroutines {
		size += int64(cap(g.segments) * perItem)
	}
	if size > m.charged {
		m.full, m.charged = !m.memory.Reserve(size-m.charged), size
	}
}

// breakRun records that nothing is known of what comes next.
func (m *model) breakRun() {
	for _, g := range m.goroutines {
		if n := len(g.segments); n > 0 && g.segments[n-1].state() > gotrace.Gone {
			g.segments = append(g.segments, segment{start: m.run.to})
		}
	}
}

func (m *model) goroutine(id uint64) *goroutine {
	g := m.goroutines[id]
	if g == nil {
		g = &goroutine{id: id}
		m.goroutines[id] = g
	}
	return g
}

func (m *model) step(s *gotrace.Step) {
	// Generations overlap by a hair, and a damaged file may say anything.
	now := max(s.Time, m.run.to)
	m.run.to = now
	switch {
	case s.Op == gotrace.StopWorld:
		m.pauses = append(m.pauses, interval{now, now})
		return
	case s.Op == gotrace.StartWorld:
		m.pauses[len(m.pauses)-1].to = now
		return
	case s.G == 0:
		return
	}
	switch s.Op {
	case gotrace.Change:
		m.change(m.goroutine(s.G), s, now)
	case gotrace.Status:
		m.status(m.goroutine(s.G), s)
	case gotrace.Create:
		g := m.goroutine(s.G)
		g.creator, g.created = m.goroutines[s.By], now
		m.push(g, now, s.State, s.Stack)
	case gotrace.Sample:
		if g := m.goroutines[s.G]; g != nil && len(g.segments) > 0 {
			if last := &g.segments[len(g.segments)-1]; last.state() == gotrace.Running {
				last.stack = s.Stack
				m.push(g, now, gotrace.Running, 0)
			}
		}
	case gotrace.Log:
		if a, ok := activity.ParseMark(s.Category, s.Message); ok && a.End {
			m.endMark(m.goroutine(s.G), a, now)
		} else if ok {
			m.startMark(m.goroutine(s.G), a, now)
		}
	}
}

// push starts a segment, in place of the last if that lay outside the windows.
func (m *model) push(g *goroutine, now int64, state gotrace.State, stack gotrace.StackID) {
	if n := len(g.segments); n > 0 {
		if now = max(now, g.segments[n-1].start); !m.windows.touch(g.segments[n-1].start, now) {
			g.segments = g.segments[:n-1]
		}
	}
	g.segments = append(g.segments, segment{start: now, stack: stack, packed: uint32(state)})
}

func (m *model) status(g *goroutine, s *gotrace.Step) {
	n := len(g.segments)
	if n == 0 || g.segments[n-1].state() == gotrace.Unknown {
		m.push(g, m.began, s.State, s.Stack)
	} else if last := &g.segments[n-1]; last.stack == 0 && last.state() == gotrace.Waiting {
		last.stack, last.packed = s.Stack, uint32(s.State)
	}
}

func (m *model) change(g *goroutine, s *gotrace.Step, now int64) {
	stack := s.Stack
	if n := len(g.segments); n > 0 {
		last := &g.segments[n-1]
		switch state := last.state(); {
		case state == gotrace.Runnable:
			g.queued += now - last.start
		case state.Blocked():
			g.queued = 0
			if by := m.goroutines[s.By]; by != nil && by != g {
				m.woken(last, wake{by, s.ByStack}, now)
			}
		case state == gotrace.Running && s.State == gotrace.Runnable && last.stack == 0:
			last.stack = stack // being preempted is as good as a sample
		}
		if stack == 0 && s.State == gotrace.Runnable {
			stack = last.stack
		}
	}
	m.push(g, now, s.State, stack)
	if s.State == gotrace.Gone && len(g.segments) == 1 {
		delete(m.goroutines, g.id)
	}
}

func (m *model) woken(wait *segment, w wake, now int64) {
	if wait.state() == gotrace.Mutex {
		m.handovers[[2]gotrace.StackID{wait.stack, w.stack}] = true
	}
	if m.windows.touch(wait.start, now) && len(m.wakes) < 1<<(32-stateBits) {
		wait.packed |= uint32(len(m.wakes)) << stateBits
		m.wakes = append(m.wakes, w)
	}
}

func (m *model) startMark(g *goroutine, a activity.Mark, now int64) {
	k := &mark{Mark: a, interval: interval{now, math.MaxInt64}, starter: g, queued: g.queued}
	m.marks[a.ID], g.queued = k, 0
	g.marks = append(g.marks, k)
	// Activities that never end must not pile up on a long-lived goroutine.
	const maxNesting = 64
	if len(g.open) < maxNesting {
		g.open = append(g.open, k)
	}
}

func (m *model) endMark(g *goroutine, a activity.Mark, now int64) {
	g.queued = 0
	k := m.marks[a.ID]
	if k == nil {
		k = &mark{Mark: a, interval: interval{0, now}, ender: g}
		m.marks[a.ID], g.early = k, append(g.early, k)
		return
	}
	k.to, k.ender = min(k.to, now), g
	starter := k.starter
	if starter == nil {
		return
	}
	if i := slices.Index(starter.open, k); i >= 0 && starter == g {
		// What began inside it has no claim on the goroutine's next request.
		for _, inner := range g.open[i:] {
			inner.to = now
		}
		g.open = g.open[:i]
	} else if i >= 0 {
		starter.open = slices.Delete(starter.open, i, i+1)
	}
	if !m.windows.touch(k.from, now) {
		delete(m.marks, a.ID)
		if n := len(starter.marks); n > 0 && starter.marks[n-1] == k {
			starter.marks = starter.marks[:n-1]
		}
	}
}

// maxAncestors bounds every climb through parents, which a damaged file could make a cycle.
const maxAncestors = 64

// markAt returns the innermost activity that began on g and was open at t.
func (g *goroutine) markAt(t int64) *mark {
	after := sort.Search(len(g.marks), func(i int) bool { return g.marks[i].from > t })
	// The activities that have ended since it began lie in between.
	const maxSiblings = 256
	for i := after - 1; i >= max(0, after-maxSiblings); i-- {
		if g.marks[i].to >= t {
			return g.marks[i]
		}
	}
	if i := slices.IndexFunc(g.early, func(k *mark) bool { return k.to >= t }); i >= 0 {
		return g.early[i]
	}
	return nil
}

// owner returns the outermost activity that g worked for at t, or nil. A goroutine
// with none of its own works for the one that started it, for as long as that lasts.
func (m *model) owner(g *goroutine, t int64) *mark {
	k := g.markAt(t)
	for depth := 0; k == nil && g.creator != nil && depth < maxAncestors; depth++ {
		k, g = g.creator.markAt(g.created), g.creator
	}
	for depth := 0; k != nil && m.marks[k.Parent] != nil && depth < maxAncestors; depth++ {
		k = m.marks[k.Parent]
	}
	if k == nil || k.to < t {
		return nil
	}
	return k
}

// startedBy reports whether g started child, or an ancestor of it, at or after since.
func startedBy(child, g *goroutine, since int64) bool {
	for depth := 0; child != nil && child.created >= since && depth < maxAncestors; depth++ {
		if child = child.creator; child == g {
			return true
		}
	}
	return false
}
