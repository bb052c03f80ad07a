package gotrace

import (
	"cmp"
	"math"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/memory"
)

// Position is where a goroutine is, and since when.
type Position struct {
	State State
	// Stack is where it waits. While it can run, it is where it was last seen.
	Stack StackID
	Since int64
}

// Goroutine is one that a [Tracker] follows. Data belongs to the tracker's user.
type Goroutine[T any] struct {
	ID uint64
	Position
	// Starter is the stack of its go statement, or 0 if that was not seen.
	Starter StackID
	// Still says that it has been in one wait since the tracker first saw it.
	Still bool
	Data  T
}

// Tracker knows where each goroutine is, through a run of consecutive generations. It is
// the one place that turns steps into states. A gap in the generations starts a new run.
type Tracker[T any] struct {
	Parser
	// Visit is called after each step, with the goroutine and its position before the step.
	// That is zero for one that is new, and g is nil for a step of the collector's. A Status
	// is passed on only if it tells something new. The steps' times never go backwards.
	Visit func(g *Goroutine[T], was Position, s *Step)
	// MaxStill, unless 0, is how many still goroutines at one stack are followed by id.
	// It keeps those that do nothing from taking the memory of those that do.
	MaxStill int

	// Goroutines are those that are alive, by id.
	Goroutines map[uint64]*Goroutine[T]
	// Untracked counts by stack the still goroutines past MaxStill, as of the last generation.
	Untracked map[StackID]int
	// From is when the run began, and Now how far it has come.
	From, Now int64

	number  uint64 // of the last generation, or 0 after an error
	began   int64  // when that generation did
	stillAt map[StackID]int
	recent  [recentSize]*Goroutine[T] // a cache of Goroutines
	meter   memory.Meter
	refused error
}

// Continues reports whether g is the next generation of the run.
func (t *Tracker[T]) Continues(g *Generation) bool { return t.number != 0 && g.Number == t.number+1 }

// Follow takes a generation. An error ends the run, but the steps before it were true.
func (t *Tracker[T]) Follow(g *Generation) error {
	// Generations overlap by a hair, and a damaged file may say anything.
	t.began = max(g.From, t.Now)
	if t.Now = t.began; !t.Continues(g) {
		t.Goroutines, t.stillAt, t.From = map[uint64]*Goroutine[T]{}, map[StackID]int{}, t.began
		clear(t.recent[:])
		t.meter.Account, t.meter.Used, t.refused = t.Memory, 0, nil
	}
	t.Untracked, t.number = map[StackID]int{}, 0
	err := t.Parse(g, t.advance)
	if err = cmp.Or(err, t.refused); err == nil {
		t.number = g.Number
	}
	return err
}

// Find returns one of Goroutines, or nil.
func (t *Tracker[T]) Find(id uint64) *Goroutine[T] {
	g := &t.recent[id%recentSize]
	if id == 0 {
		return nil
	} else if *g == nil || (*g).ID != id {
		*g = t.Goroutines[id]
	}
	return *g
}

func (t *Tracker[T]) advance(s *Step) {
	if s.Op == Change {
		t.Now++ // a reader would pass over a state that took no time
	}
	t.Now = max(t.Now, s.Time)
	s.Time = t.Now
	g := t.Find(s.G)
	switch {
	case s.Op == StopWorld || s.Op == StartWorld:
		t.Visit(nil, Position{}, s)
	case s.Op == Create || s.Op == Status && g == nil:
		t.introduce(s)
	case g == nil:
	case s.Op == Change:
		t.move(g, s)
	case s.Op != Status:
		t.Visit(g, g.Position, s)
	case g.Stack == 0 && s.Stack != 0 && g.State == Waiting:
		// Only a generation in which a goroutine does nothing says where it waits.
		was := g.Position
		g.State, g.Stack = s.State, s.Stack
		t.Visit(g, was, s)
	}
}

// bytesEach is what a goroutine takes, with its share of a map that grows.
func (t *Tracker[T]) bytesEach() int { return int(unsafe.Sizeof(Goroutine[T]{})) + 48 }

func (t *Tracker[T]) introduce(s *Step) {
	still := s.Op == Status && s.State.Blocked() && s.Stack != 0
	if still && t.MaxStill > 0 && t.stillAt[s.Stack] >= t.MaxStill {
		t.Untracked[s.Stack]++
		return
	}
	if !t.meter.Take(t.bytesEach(), math.MaxInt) {
		t.refused = ErrNoRoom
		return
	}
	g := &Goroutine[T]{ID: s.G, Position: Position{s.State, s.Stack, t.began}, Still: still}
	if s.Op == Create {
		g.Since, g.Starter = s.Time, s.ByStack
	}
	if still {
		t.stillAt[s.Stack]++
	}
	t.Goroutines[s.G], t.recent[s.G%recentSize] = g, g
	t.Visit(g, Position{}, s)
}

func (t *Tracker[T]) move(g *Goroutine[T], s *Step) {
	was := g.Position
	if g.Still {
		g.Still = false
		t.stillAt[g.Stack]--
	}
	g.State, g.Since = s.State, s.Time
	if s.Stack != 0 || s.State.Blocked() {
		g.Stack = s.Stack
	}
	t.Visit(g, was, s)
	if s.State == Gone {
		delete(t.Goroutines, g.ID)
		t.recent[g.ID%recentSize] = nil
		t.meter.Used -= t.bytesEach()
	}
}
