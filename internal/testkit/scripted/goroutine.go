package scripted

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/frames"
)

// Goroutine is the script of one goroutine. Each method acts at Now, and returns the goroutine.
// One that waits, and is told to act, is woken first by nobody, as by a timer or the network.
//
// The stacks that the methods take are as for [Recording.Stack], without the goroutine's root.
type Goroutine struct {
	ID  uint64
	Now time.Duration

	r     *Recording
	root  string
	state frames.State // Running, Runnable or Waiting, as far as it has been scripted
	open  []*activity
}

// step is a goroutine's change of state, or a thing that it does while it runs.
type step struct {
	at       time.Duration
	kind     byte // the type of the trace's event
	g, other *Goroutine
	// stack is g's. The other's is where it starts, if it is new.
	stack, otherStack string
	activity          *activity // that starts or ends
	ends              bool
}

func byTime(a, b step) int { return cmp.Compare(a.at, b.at) }

// longAgo is when the goroutines that no script starts came to be.
const longAgo = -time.Hour

func (r *Recording) newGoroutine(at time.Duration, root string) *Goroutine {
	g := &Goroutine{ID: uint64(len(r.goroutines) + 1), Now: at, r: r, root: root, state: frames.Runnable}
	r.goroutines = append(r.goroutines, g)
	return g
}

// Goroutine returns one that is much older than the recording, and whose clock is still there.
// So a wait that comes first in its script was under way when the recording began.
func (r *Recording) Goroutine(root ...string) *Goroutine { return r.Start(longAgo, root...) }

// Start returns a goroutine that nobody known starts at a time.
func (r *Recording) Start(at time.Duration, root ...string) *Goroutine {
	g := r.newGoroutine(at, strings.Join(root, " "))
	r.steps = append(r.steps, step{at: at, kind: evCreate, other: g, otherStack: g.entry()})
	return g
}

// Go starts a goroutine with a root, from a stack, and returns the new one.
func (g *Goroutine) Go(root string, from ...string) *Goroutine {
	child := g.r.newGoroutine(g.Now, root)
	g.do(step{kind: evCreate, other: child, otherStack: child.entry()}, from)
	return child
}

func (g *Goroutine) entry() string { return g.root[strings.LastIndex(g.root, " ")+1:] }

func (g *Goroutine) stackAt(top []string) string { return strings.Join(top, " ") + " " + g.root }

// do adds a step that the goroutine must be running for.
func (g *Goroutine) do(s step, stack []string) *Goroutine {
	if g.state == frames.Gone {
		panic(fmt.Sprintf("goroutine %d has ended", g.ID))
	}
	if g.resume(); g.state == frames.Runnable {
		g.r.steps = append(g.r.steps, step{at: g.Now, kind: evStart, g: g})
	}
	s.at, s.g, s.stack, g.state = g.Now, g, g.stackAt(stack), frames.Running
	g.r.steps = append(g.r.steps, s)
	return g
}

func (g *Goroutine) resume() {
	if g.state == frames.Waiting {
		g.r.steps, g.state = append(g.r.steps, step{at: g.Now, kind: evUnblock, other: g}), frames.Runnable
	}
}

// At moves the clock on. Until then the goroutine stays as it is.
func (g *Goroutine) At(at time.Duration) *Goroutine {
	if at < g.Now {
		panic(fmt.Sprintf("goroutine %d is at %v, and cannot go back to %v", g.ID, g.Now, at))
	}
	g.Now = at
	return g
}

// Wait blocks until [Goroutine.Wake] or the next action. The top of the stack says for what.
func (g *Goroutine) Wait(stack ...string) *Goroutine {
	g.do(step{kind: evBlock}, stack).state = frames.Waiting
	return g
}

// WaitFor is a wait that a timer or the network ends.
func (g *Goroutine) WaitFor(d time.Duration, stack ...string) *Goroutine {
	g.Wait(stack...).At(g.Now + d).resume()
	return g
}

// Wake ends another goroutine's wait, and sets that one's clock to this one's.
func (g *Goroutine) Wake(other *Goroutine, stack ...string) *Goroutine {
	if other.At(g.Now).state != frames.Waiting {
		panic(fmt.Sprintf("goroutine %d does not wait", other.ID))
	}
	other.state = frames.Runnable
	return g.do(step{kind: evUnblock, other: other}, stack)
}

// Run uses a CPU. The profiler samples it every 10 ms, into the trace and into records.
func (g *Goroutine) Run(d time.Duration, stack ...string) *Goroutine {
	const period = 10 * time.Millisecond
	g.do(step{kind: noEvent}, stack)
	end := g.Now + d
	for g.Now += period / 2; g.Now < end; g.Now += period {
		g.do(step{kind: evSample}, stack)
		g.r.Add(g.Now, g.sample(cpuSchema, period, stack))
	}
	g.Now = end
	return g
}

// Queue waits for a CPU. A goroutine that runs is preempted at the stack.
func (g *Goroutine) Queue(d time.Duration, stack ...string) *Goroutine {
	if g.resume(); g.state == frames.Running {
		g.do(step{kind: evStop}, stack).state = frames.Runnable
	}
	return g.At(g.Now + d)
}

// Syscall spends time in a system call.
func (g *Goroutine) Syscall(d time.Duration, stack ...string) *Goroutine {
	return g.do(step{kind: evSyscallBegin}, stack).At(g.Now+d).do(step{kind: evSyscallEnd}, nil)
}

// Assist spends time on the collector's work.
func (g *Goroutine) Assist(d time.Duration, stack ...string) *Goroutine {
	return g.do(step{kind: evAssistBegin}, stack).At(g.Now+d).do(step{kind: evAssistEnd}, nil)
}

// StopWorld is a pause of the collector's.
func (g *Goroutine) StopWorld(d time.Duration) *Goroutine {
	return g.do(step{kind: evStopWorld}, nil).At(g.Now+d).do(step{kind: evStartWorld}, nil)
}

// Exit ends the goroutine.
func (g *Goroutine) Exit() { g.do(step{kind: evDestroy}, nil).state = frames.Gone }

// position is where the steps so far have left a goroutine.
type position struct {
	state frames.State // Unknown before it starts
	stack string
	route string // of the request that it serves
}

// positions has one for each goroutine, by id.
type positions []position

func (r *Recording) newPositions() positions { return make(positions, len(r.goroutines)+1) }

var stateAfter = map[byte]frames.State{
	evStart: frames.Running, evStop: frames.Runnable, evBlock: frames.Waiting,
	evSyscallBegin: frames.Syscall, evSyscallEnd: frames.Running, evDestroy: frames.Gone,
}

func (all positions) apply(s *step) {
	if s.other != nil {
		all[s.other.ID].state = frames.Runnable
	}
	if s.kind == evCreate {
		all[s.other.ID].stack = s.otherStack
	}
	if s.g == nil {
		return
	}
	p := &all[s.g.ID]
	if state, ok := stateAfter[s.kind]; ok {
		p.state = state
	}
	if s.stack != "" {
		p.stack = s.stack
	}
	if a := s.activity; a != nil && a.schema == requestSchema {
		if p.route = a.Route; s.ends {
			p.route = ""
		}
	}
}
