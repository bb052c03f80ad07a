package gotrace

import (
	"bytes"
	"errors"
	"math"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// StackID is an index into [Parser.Stacks]. 0 is the empty stack.
type StackID uint32

// Stack is a call stack, leaf first.
type Stack struct {
	Frames []event.Frame
	// PCs are the frames' return addresses in the process that was traced.
	PCs []uintptr
	// Wait is what a goroutine parked here waits for.
	Wait State
}

// Op says what kind of step a [Step] is.
type Op uint8

// The kinds of step.
const (
	// Change: G enters State at Stack. If another goroutine woke it, that is By, at ByStack.
	// A switch inside iter.Pull is three: By makes G Runnable, By enters Coroutine or is Gone, and G
	// is Running. The trace gives them no stacks.
	Change Op = iota
	// Status: G has been in State since the generation began. Stack may be empty.
	Status
	// Create: By, at ByStack, starts G, whose function is Stack.
	Create
	// Sample: the CPU profiler saw G running at Stack.
	Sample
	// Log: G called trace.Log with Category and Message.
	Log
	// StopWorld and StartWorld bound a pause of the garbage collector.
	StopWorld
	StartWorld
	// BeginTask: G, at Stack, called trace.NewTask with the name Message. By is the parent task, and no goroutine.
	BeginTask
	// EndTask: G ended Task.
	EndTask
)

// Step is one thing that happened. Goroutines go by their ids; 0 is none.
type Step struct {
	Op                Op
	State             State
	Time              int64 // by the generation's clock
	G, By, Task       uint64
	Stack, ByStack    StackID
	Category, Message string
}

// ErrNoRoom is the error of a parser whose account refused it.
var ErrNoRoom = fault.Unavailable.Errorf("the server's memory limit has no room to read the execution trace")

// Parser reads generations. Equal stacks get the same id in all that it reads.
// The zero value is ready for use.
//
// It takes memory for each distinct stack, and for each goroutine that runs within one
// generation. A goroutine that only waits costs it nothing.
type Parser struct {
	// Memory, if set, is asked before the parser grows. The caller closes it.
	Memory *memory.Account
	Stacks []Stack

	meter   memory.Meter
	names   map[string]string
	byPCs   map[string]StackID
	key     []byte      // intern's
	scratch [][4]uint64 // intern's

	// Of the generation that is being parsed. The room is used again for the next.
	tables
	threads    []thread
	goroutines []goroutine       // the first stands for none
	byID       map[uint64]int32  // indexes into goroutines
	recent     [recentSize]int32 // a cache of byID
	mostByID   int               // the size of byID that has been charged
	pausing    bool              // the collector has stopped the world
	from       int64             // the generation's
	tick       float64           // in nanoseconds
	now        int64             // of the latest step
	step       Step
	visit      func(*Step)
	err        error // the first
}

// goroutine is what it takes to put one goroutine's events in order.
type goroutine struct {
	id        uint64
	sequence  uint32 // of its latest start or waking
	state     State  // Gone, Running, Runnable, Syscall or Waiting
	assisting bool   // it does the collector's work
}

// Parse calls visit for each step of g, in time order. The step is reused. After
// an error, the steps that were given are still true.
func (p *Parser) Parse(g *Generation, visit func(*Step)) error {
	if err := CheckVersion(g.Data); err != nil {
		return err
	}
	if p.Stacks == nil {
		p.Stacks, p.byPCs = []Stack{{Wait: Waiting}}, map[string]StackID{"": 0}
		p.names, p.byID = map[string]string{}, map[uint64]int32{}
	}
	p.meter.Account, p.from, p.visit, p.err = p.Memory, g.From, visit, nil
	p.goroutines, p.pausing, p.now = append(p.goroutines[:0], goroutine{}), false, math.MinInt64
	defer func() {
		p.reset()
		p.threads, p.visit = emptied(p.threads), nil
		clear(p.byID)
		clear(p.recent[:])
	}()
	if uint64(len(g.Data)) > math.MaxUint32 {
		return ErrNoRoom
	}
	if p.index(g.Data); p.err == nil {
		p.tick = 1e9 / float64(p.clocks.ticksPerSecond)
		p.merge()
	}
	if p.err != nil && !errors.Is(p.err, ErrNoRoom) {
		return fault.Invalid.Errorf("part of the execution trace is damaged: generation %d: %w", g.Number, p.err)
	}
	return p.err
}

func (p *Parser) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

// charge asks for bytes that the parser is about to take.
func (p *Parser) charge(bytes int) bool {
	if p.meter.Used += bytes; !p.meter.Within(math.MaxInt) {
		p.meter.Used -= bytes
		p.fail(ErrNoRoom)
		return false
	}
	return true
}

// emit gives the visitor p.step, at a time in the trace's ticks. To copy a step costs as much as to parse it.
func (p *Parser) emit(ticks uint64) {
	if p.err == nil {
		p.now = max(p.now, p.from+int64(float64(int64(ticks-p.clocks.ticks))*p.tick))
		p.step.Time = p.now
		p.visit(&p.step)
	}
}

// recentSize is that of the caches that spare most steps a look into a map. A goroutine's place is its id modulo that.
const recentSize = 1024

// indexOf returns 0 for a goroutine that it does not follow.
func (p *Parser) indexOf(id uint64) int32 {
	i := &p.recent[id%recentSize]
	if p.goroutines[*i].id != id {
		*i = p.byID[id]
	}
	return *i
}

// add begins to follow a goroutine, and returns its index.
func (p *Parser) add(id uint64, state State) int32 {
	const perMapEntry = 48
	i := p.byID[id] // a thread of C's has the same id for each call into Go
	if i != 0 {
		p.goroutines[i] = goroutine{id: id, state: state}
		return i
	}
	if len(p.byID) >= p.mostByID && p.charge(perMapEntry) {
		p.mostByID++
	}
	if p.goroutines = push(p, p.goroutines, goroutine{id: id, state: state}); p.err != nil {
		return 0
	}
	i = int32(len(p.goroutines) - 1)
	p.byID[id], p.recent[id%recentSize] = i, i
	return i
}

// take moves the goroutine that t's event names from one state to another. It returns 0
// if that event is not the goroutine's next.
func (p *Parser) take(t *thread, from, to State) int32 {
	i := p.indexOf(t.args[1])
	g := &p.goroutines[i]
	if i == 0 || g.state != from || g.sequence+1 != uint32(t.args[2]) {
		return 0
	}
	g.state, g.sequence = to, g.sequence+1
	return i
}

// apply turns a thread's next event into steps. It reports false, having done nothing,
// if an event of another thread must come first.
func (p *Parser) apply(t *thread) bool {
	self := p.goroutines[t.running].id
	switch t.kind {
	case evStatus, evStatusStack:
		p.status(t)
	case evCreate, evCreateBlocked:
		followed, shown := Runnable, Runnable
		if t.kind == evCreateBlocked {
			followed, shown = Waiting, Coroutine
		}
		p.add(t.args[1], followed)
		p.step = Step{Op: Create, State: shown, G: t.args[1], Stack: p.stack(t.args[2]), By: self, ByStack: p.stackBy(self, t.args[3])}
		p.emit(t.time)
	case evCreateInC:
		if p.goroutines[p.indexOf(t.args[1])].state > Gone {
			return false
		}
		t.running = p.add(t.args[1], Syscall)
		p.step = Step{Op: Create, State: Syscall, G: t.args[1]}
		p.emit(t.time)
	case evStart:
		i := p.take(t, Runnable, Running)
		if i == 0 {
			return false
		}
		t.running = i
		p.change(t, Running, 0)
	case evUnblock:
		if p.take(t, Waiting, Runnable) == 0 {
			return false
		}
		p.step = Step{State: Runnable, G: t.args[1], By: self, ByStack: p.stackBy(self, t.args[3])}
		p.emit(t.time)
	case evSwitch, evSwitchDestroy:
		return p.switchTo(t)
	case evDestroy, evDestroyInC:
		p.change(t, Gone, 0)
	case evStop:
		p.change(t, Runnable, p.stack(t.args[2]))
	case evBlock:
		p.block(t)
	case evSyscallBegin:
		p.change(t, Syscall, p.stack(t.args[2]))
	case evSyscallEnd:
		p.change(t, Running, 0)
	case evSyscallEndBlocked:
		p.change(t, Runnable, 0)
	case evLog:
		p.step = Step{Op: Log, G: self, Category: p.name(t.args[2]), Message: string(p.text(t.args[3]))}
		p.emit(t.time)
	case evTaskBegin:
		p.step = Step{Op: BeginTask, G: self, Task: t.args[1], By: t.args[2], Message: string(p.text(t.args[3])), Stack: p.stack(t.args[4])}
		p.emit(t.time)
	case evTaskEnd:
		p.step = Step{Op: EndTask, G: self, Task: t.args[1]}
		p.emit(t.time)
	case evAssistActive, evAssistBegin, evAssistEnd, evStopWorld, evStartWorld:
		p.collector(t)
	}
	return true
}

// stackBy returns the stack of a waker or creator. Timers and the network poller
// wake goroutines from no goroutine at all.
func (p *Parser) stackBy(goroutine, stack uint64) StackID {
	if goroutine == 0 {
		return 0
	}
	return p.stack(stack)
}

// change puts a thread's goroutine in a state, and takes it off the thread unless it stays there.
func (p *Parser) change(t *thread, state State, stack StackID) {
	if t.running == 0 {
		p.fail(badEvent(t.kind))
		return
	}
	g := &p.goroutines[t.running]
	if g.state = state; state != Running && state != Syscall {
		t.running = 0
	}
	if state == Running && g.assisting {
		state = GC
	}
	p.step = Step{State: state, G: g.id, Stack: stack}
	p.emit(t.time)
}

// park is change for a goroutine that must be woken, whichever state it is shown in.
func (p *Parser) park(t *thread, state State, stack StackID) {
	i := t.running
	p.change(t, state, stack)
	p.goroutines[i].state = Waiting
}

func (p *Parser) block(t *thread) {
	stack := p.stack(t.args[2])
	p.park(t, waitState(p.text(t.args[1]), p.Stacks[stack].Wait), stack)
}

func (p *Parser) switchTo(t *thread) bool {
	next := p.take(t, Waiting, Running)
	if next == 0 {
		return false
	}
	p.step = Step{State: Runnable, G: t.args[1], By: p.goroutines[t.running].id}
	p.emit(t.time)
	if t.kind == evSwitchDestroy {
		p.change(t, Gone, 0)
	} else {
		p.park(t, Coroutine, 0)
	}
	t.running = next
	p.change(t, Running, 0)
	return true
}

// statusStates has the states by the runtime's numbers for them.
var statusStates = [...]State{1: Runnable, Running, Syscall, Waiting}

func (p *Parser) status(t *thread) {
	id, thread, status := t.args[1], t.args[2], t.args[3]
	if status == 0 || status >= uint64(len(statusStates)) {
		p.fail(badEvent(t.kind))
		return
	}
	s := Step{Op: Status, State: statusStates[status], G: id}
	if t.kind == evStatusStack {
		s.Stack = p.stack(t.args[4])
	}
	// What the runtime writes as the generation ends is about goroutines that had no event in it.
	if t.id != noThread {
		if i := p.add(id, s.State); s.State == Running || s.State == Syscall && thread == t.id {
			t.running = i
		}
	}
	if s.State == Waiting {
		s.State = p.Stacks[s.Stack].Wait
	}
	p.step = s
	p.emit(t.time)
}

func (p *Parser) collector(t *thread) {
	switch t.kind {
	case evAssistActive:
		p.goroutines[p.indexOf(t.args[1])].assisting = true
	case evAssistBegin, evAssistEnd:
		p.goroutines[t.running].assisting = t.kind == evAssistBegin
		p.change(t, Running, 0)
	case evStopWorld:
		if bytes.HasPrefix(p.text(t.args[1]), []byte("GC")) {
			p.pausing = true
			p.step = Step{Op: StopWorld}
			p.emit(t.time)
		}
	case evStartWorld:
		if p.pausing {
			p.pausing = false
			p.step = Step{Op: StartWorld}
			p.emit(t.time)
		}
	}
}

func (p *Parser) sample(s cpuSample) {
	p.step = Step{Op: Sample, G: s.goroutine, Stack: p.stack(s.stack)}
	p.emit(s.time)
}
