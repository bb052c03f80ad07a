package gotrace

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/exp/trace"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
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
)

// Step is one thing that happened. Goroutines go by their ids; 0 is none.
type Step struct {
	Op                Op
	State             State
	Time              int64 // by the generation's clock
	G, By             uint64
	Stack, ByStack    StackID
	Category, Message string
}

// Parser reads generations. Equal stacks get the same id in all that it reads.
// The zero value is ready for use.
type Parser struct {
	Stacks []Stack

	byPCs     map[string]StackID
	key       []byte
	seen      map[trace.Stack]StackID // within one generation
	assisting map[uint64]bool         // goroutines that do the collector's work
	pausing   bool
}

// CheckVersion reports whether this build can parse a trace that starts as data does.
func CheckVersion(data []byte) error {
	header := data[:min(len(data), HeaderSize)]
	// The older versions that the library knows have no clock to line events up by.
	var minor int
	if _, err := fmt.Sscanf(string(header), "go 1.%d", &minor); err == nil && minor >= 26 {
		if _, err := trace.NewReader(bytes.NewReader(header)); err == nil {
			return nil
		}
	}
	return fault.Unavailable.Errorf("the execution trace is of a version that this diagpipe cannot read (%q): "+
		"upgrade golang.org/x/exp, or open format=gotrace in go tool trace", strings.TrimRight(string(header), "\x00"))
}

// Parse calls visit for each step of g, in time order. The step is reused.
func (p *Parser) Parse(g *Generation, visit func(*Step)) (err error) {
	if err := CheckVersion(g.Data); err != nil {
		return err
	}
	if p.Stacks == nil {
		p.Stacks, p.byPCs = []Stack{{Wait: Waiting}}, map[string]StackID{"": 0}
	}
	p.seen, p.assisting, p.pausing = map[trace.Stack]StackID{}, map[uint64]bool{}, false
	// The library panics on some damaged input.
	panicked := fault.Contain("the trace parser", func() { err = p.parse(g, visit) })
	p.seen = nil // it holds the generation's tables
	if err = errors.Join(err, panicked); err != nil {
		reason, _, _ := strings.Cut(err.Error(), "\n")
		return fault.Invalid.Errorf("part of the execution trace is damaged: %.200s", reason)
	}
	return nil
}

func (p *Parser) parse(g *Generation, visit func(*Step)) error {
	r, err := trace.NewReader(bytes.NewReader(g.Data))
	if err != nil {
		return err
	}
	var offset int64
	var step Step
	for {
		ev, err := r.ReadEvent()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("generation %d: %w", g.Number, err)
		}
		step = Step{Time: int64(ev.Time()) + offset}
		wanted := false
		switch kind := ev.Kind(); kind {
		case trace.EventSync:
			if clock := ev.Sync().ClockSnapshot; clock != nil {
				offset = g.From - int64(clock.Trace)
			}
		case trace.EventStateTransition:
			wanted = p.transition(&ev, &step)
		case trace.EventRangeBegin, trace.EventRangeActive, trace.EventRangeEnd:
			wanted = p.collector(ev.Range(), kind, &step)
		case trace.EventStackSample:
			step.Op, step.G, step.Stack = Sample, goID(ev.Goroutine()), p.intern(ev.Stack())
			wanted = true
		case trace.EventLog:
			log := ev.Log()
			step.Op, step.G, step.Category, step.Message = Log, goID(ev.Goroutine()), log.Category, log.Message
			wanted = true
		}
		if wanted {
			visit(&step)
		}
	}
}

func goID(id trace.GoID) uint64 { return uint64(max(id, 0)) }

func (p *Parser) transition(ev *trace.Event, step *Step) bool {
	t := ev.StateTransition()
	if t.Resource.Kind != trace.ResourceGoroutine {
		return false
	}
	from, to := t.Goroutine()
	step.G, step.Stack = goID(t.Resource.Goroutine()), p.intern(t.Stack)
	switch to {
	case trace.GoNotExist:
		step.State = Gone
	case trace.GoRunning:
		step.State = Running
		if len(p.assisting) > 0 && p.assisting[step.G] {
			step.State = GC
		}
	case trace.GoRunnable:
		step.State = Runnable
	case trace.GoSyscall:
		step.State = Syscall
	case trace.GoWaiting:
		step.State = waitState(t.Reason, p.Stacks[step.Stack].Wait)
	}
	switch from {
	case trace.GoUndetermined:
		step.Op = Status
	case trace.GoNotExist:
		step.Op = Create
		fallthrough
	case trace.GoWaiting:
		// Timers and the network poller wake goroutines from no goroutine at all.
		if step.By = goID(ev.Goroutine()); step.By != 0 {
			step.ByStack = p.intern(ev.Stack())
		}
	}
	return true
}

func (p *Parser) collector(r trace.Range, kind trace.EventKind, step *Step) bool {
	ends := kind == trace.EventRangeEnd
	switch {
	case r.Name == "GC mark assist":
		step.G, step.State = goID(r.Scope.Goroutine()), GC
		if ends {
			step.State = Running
			delete(p.assisting, step.G)
		} else {
			p.assisting[step.G] = true
		}
		return kind != trace.EventRangeActive
	case !ends && strings.HasPrefix(r.Name, "stop-the-world (GC"):
		step.Op, p.pausing = StopWorld, true
		return true
	case ends && p.pausing && strings.HasPrefix(r.Name, "stop-the-world"):
		step.Op, p.pausing = StartWorld, false
		return true
	}
	return false
}

func (p *Parser) intern(s trace.Stack) StackID {
	if s == trace.NoStack {
		return 0
	}
	id, ok := p.seen[s]
	if ok {
		return id
	}
	var stack Stack
	p.key = p.key[:0]
	for f := range s.Frames() {
		if len(stack.Frames) == 0 && isParking(f.Func) || f.Func == "runtime.goexit" {
			continue
		}
		stack.Frames = append(stack.Frames, event.Frame{Func: f.Func, File: f.File, Line: int(f.Line)})
		stack.PCs = append(stack.PCs, uintptr(f.PC+1))
		p.key = binary.LittleEndian.AppendUint64(p.key, f.PC)
	}
	if id, ok = p.byPCs[string(p.key)]; !ok {
		id, stack.Wait = StackID(len(p.Stacks)), StateOf(stack.Frames)
		p.byPCs[string(p.key)] = id
		p.Stacks = append(p.Stacks, stack)
	}
	p.seen[s] = id
	return id
}
