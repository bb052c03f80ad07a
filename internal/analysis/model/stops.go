package model

import (
	"math"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

// inference finds the work that nobody declared, while the trace is parsed.
//
// A stop is a place at which the trace shows a goroutine: a wait, a system call, a go statement, or
// the waking of another. This file logs the stops. When the log is full, loops.go learns from them
// where each loop takes its input, and passes.go then replays the log and cuts it into passes.
// So a loop is known before its first pass is cut, and nothing grows with the length of the trace.
type inference struct {
	*trace
	model *Model
	// counts says that the passes become requests, and watchesLoops that the census wants the loops that are busy.
	counts, watchesLoops bool
	until                time.Time // when it must stop, or zero

	log      []logEntry
	sites    []*site // by the parser's ids
	spawns   map[[2]gotrace.StackID]*spawn
	lines    map[lineKey]*idleLine
	doubtful []doubtfulPass
	learners []*runner       // those whose visits have changed
	servers  map[string]bool // the modules that accept connections, and stand in for the user's code
	// searched is how many stacks have been looked at for those, and readAhead how many generations.
	searched, readAhead int

	tasks     map[uint64]*task // that have not ended
	taskKinds map[string]*taskKind

	declares     bool  // the recording has declared work
	steps, found int   // how many it has seen, and how many passes
	settled      int64 // the log has nothing older
}

// logSize is enough stops to show the loops of a busy process, in 1.25 MiB.
const logSize = 1 << 15

type logEntry struct {
	at         int64
	who, other *runner
	task       *task
	stack      gotrace.StackID
	op         logOp
	state      frames.State
	// inRequest says that the other was in declared work, and prompts that it handed something over.
	inRequest, prompts bool
}

type logOp uint8

const (
	halts    logOp = iota // in a wait or a system call
	resumes               // after other, if anyone, woke it
	wakes                 // other, which was in the state
	starts                // other
	isSeen                // running
	declares              // a request begins or ends on it
	beginsTask
	endsTask
	ends
)

// runner is what the inference keeps of a goroutine.
type runner struct {
	id uint64

	// These are set as stops are logged, and so are ahead of the replay.
	spawn      *spawn // nil if it is older than the trace
	parent     *runner
	request    *mark // the latest declared one that it served, or that started it
	waker      *runner
	line       *idleLine
	visits     []visit
	callback   *site // where it was last seen in the user's code
	haltedAt   *site // nil unless its wait was logged
	lastState  frames.State
	ignored    bool // it serves a shared connection, or is ours
	ours       bool
	accepted   bool // it was started for a connection
	streams    bool // its handler serves a connection or a stream
	handedTo   bool // by waker
	listens    bool
	wokeParent bool
	learning   bool

	replayed
}

func (r *runner) inRequest() bool {
	return r != nil && r.request != nil && r.request.To == math.MaxInt64
}

// spawn is the goroutines that one go statement starts.
type spawn struct {
	name           string // "" unless they run the user's code
	named          bool   // by a stop, which may show the function that a closure calls
	started, ended int
	recurs         bool // one was started after another had ended
	awaited        bool // by their creator, as part of its own pass
}

// site is what a stack means to the inference.
type site struct {
	id     gotrace.StackID
	frames []event.Frame
	traits frames.Traits
	frames.Site
	wait         frames.State // that the stack is of, or Syscall
	input        bool         // it may take the next message
	ours, atPool bool
	handler      int       // an index into frames, or -1
	line         *idleLine // that some goroutine has shown it to be under

	around       *idleLine // the result of lineAround
	lookedAround bool
	checked      *idleLine
	covered      bool // by checked
}

var noSite = &site{Site: frames.Site{Index: -1}, handler: -1}

func (s *site) isOwn() bool { return s.Index >= 0 && s.Server == "" }

func (s *site) readsSocket() bool {
	return s.input && (s.wait == frames.Network || s.wait == frames.Syscall)
}

func (n *inference) siteOf(id gotrace.StackID) *site {
	for len(n.sites) <= int(id) {
		if !push(n.room, &n.sites, nil) {
			return noSite
		}
	}
	if n.sites[id] != nil {
		return n.sites[id]
	}
	stack, program := n.Stacks[id].Frames, n.stacks.program
	if len(stack) == 0 || !n.room.take(sizeOf[site]()) {
		return noSite
	}
	s := &site{id: id, frames: stack, traits: frames.TraitsOf(stack), Site: program.Site(stack), wait: n.Stacks[id].Wait, handler: -1}
	if s.wait == frames.Waiting {
		s.wait = frames.Syscall
	}
	s.input, s.ours = program.TakesInput(stack, s.wait), s.traits.Diagnoses() || !s.isOwn() && program.Housekeeping(stack)
	if s.atPool = s.WaitsForPool(stack); s.traits.Serves() {
		s.handler = program.HandlerOf(stack)
	}
	s.line, n.sites[id] = n.knownLine(s), s
	return s
}

// isServer reports whether a module that stands in for the user's code is seen to accept connections. Otherwise it may be a client.
func (n *inference) isServer(module string) bool {
	if module != "" && !n.servers[module] && n.readAhead < len(n.parsed) {
		n.ReadAhead()
		for n.readAhead = len(n.parsed); n.searched < len(n.Stacks); n.searched++ {
			if n.Stacks[n.searched].Wait != frames.Network {
				continue
			}
			if s := n.siteOf(gotrace.StackID(n.searched)); s.traits.Listens() && s.Server != "" {
				put(n.room, &n.servers, s.Server, true)
			}
		}
	}
	return n.servers[module]
}

func (n *inference) add(e logEntry) {
	// A log that has grown this far is likely to fill, and would leave twice its size as garbage on the way.
	if size := cap(n.log); len(n.log) == size && size > logSize/16 && size < logSize && n.room.take((logSize-size)*sizeOf[logEntry]()) {
		n.log = append(make([]logEntry, 0, logSize), n.log...)
	}
	if len(n.log) == logSize || !push(n.room, &n.log, e) {
		n.settle()
		push(n.room, &n.log, e)
	}
}

// settle empties the log.
func (n *inference) settle() {
	for _, r := range n.learners {
		n.learn(r)
	}
	clear(n.learners)
	for i := range n.log {
		n.replay(&n.log[i])
	}
	n.decideAllBut(maxUndecided)
	clear(n.log)
	n.log, n.learners, n.settled = n.log[:0], n.learners[:0], n.Now
}

// runnerOf returns nil if there is no room. was is where a goroutine that is new to it has been.
func (n *inference) runnerOf(g *tracked, was gotrace.Position) *runner {
	if g == nil {
		return nil
	}
	if g.Data.runner == nil {
		r := allocate(n.room, runner{id: g.ID}, 0)
		if g.Data.runner = r; r != nil && (was.State.Blocked() || was.State == frames.Syscall) {
			n.halt(r, was.Since, was.State, was.Stack)
		}
	}
	return g.Data.runner
}

func (n *inference) step(g *tracked, was gotrace.Position, s *gotrace.Step) {
	n.steps++
	if s.Op == gotrace.Status {
		return
	}
	r := n.runnerOf(g, was)
	switch {
	case r == nil:
	case s.Op == gotrace.Create:
		n.create(r, s)
	case s.Op == gotrace.Change:
		n.change(r, was, s)
	case s.Op == gotrace.Log:
		n.mark(r, s)
	case s.Op == gotrace.EndTask:
		n.endTask(s)
	case r.ignored || r.inRequest():
	case s.Op == gotrace.Sample:
		n.see(r, s)
	case s.Op == gotrace.BeginTask:
		n.beginTask(r, s)
	}
}

func (n *inference) other(id uint64) *runner {
	if g := n.Find(id); g != nil {
		return n.runnerOf(g, g.Position)
	}
	return nil
}

// mark notes declared work. Where the recording did not take that, its marks stand for nothing.
func (n *inference) mark(r *runner, s *gotrace.Step) {
	a, ok := activity.ParseMark(s.Category, s.Message)
	k := n.marks[a.ID]
	if !ok || k == nil || !n.model.Info.TakesRole(event.RoleRequest) || r.inRequest() {
		return
	}
	if !a.End && a.Kind == activity.Request {
		r.request, n.declares = k, true
	}
	if r.request == k && !a.End || k.From == 0 {
		n.add(logEntry{at: s.Time, who: r, op: declares})
	}
}

func (n *inference) create(r *runner, s *gotrace.Step) {
	by, entry := n.other(s.By), n.siteOf(s.Stack)
	r.ours = by != nil && by.ours || frames.IsOurs(entry.fromRoot(0))
	if r.ignored = r.ours || entry.traits.Has(frames.Transport); r.ignored {
		return
	}
	if by == nil { // what a timer starts is nobody's message
		r.haltedAt = noSite
		return
	}
	if by.inRequest() {
		r.request = by.request
		return
	}
	from, key := n.siteOf(s.ByStack), [2]gotrace.StackID{s.Stack, s.ByStack}
	if r.spawn = n.spawns[key]; r.spawn == nil {
		if r.spawn = allocate(n.room, spawn{}, 0); r.spawn == nil || !put(n.room, &n.spawns, key, r.spawn) {
			return
		}
		if entry.isOwn() {
			r.spawn.name = entry.User.Func
		} else if from.isOwn() && from.Called.Func == "sync.(*WaitGroup).Go" {
			r.spawn.name = from.User.Func
		}
	}
	r.spawn.started++
	r.spawn.recurs = r.spawn.ended > 0
	r.parent, r.haltedAt, r.accepted = by, noSite, by.listens
	n.arrive(by, from, gives)
	n.add(logEntry{at: s.Time, who: by, other: r, stack: s.ByStack, op: starts})
	if entry.traits.Serves() {
		n.add(logEntry{at: s.Time, who: r, stack: s.Stack, op: isSeen})
	}
}

func (n *inference) change(r *runner, was gotrace.Position, s *gotrace.Step) {
	switch {
	case s.State == frames.Gone:
		if r.spawn != nil {
			r.spawn.ended++
		}
		n.add(logEntry{at: s.Time, who: r, op: ends})
		n.room.giveBack(sizeOf[runner]())
	case s.State == frames.Runnable && kindOfState[was.State] == Channel, s.State == frames.Runnable && r.haltedAt == noSite:
		n.wake(r, was.State, s)
	case r.ignored:
	case r.inRequest():
		if n.watchesLoops && s.Stack != 0 {
			n.noteCode(r, n.siteOf(s.Stack))
		}
	case s.State == frames.Runnable:
		n.see(r, s)
	case s.State != frames.Running && s.State != frames.GC:
		n.halt(r, s.Time, s.State, s.Stack)
	case r.haltedAt != nil:
		e := logEntry{at: s.Time, who: r, other: r.waker, op: resumes, inRequest: r.waker.inRequest(), prompts: r.handedTo}
		r.haltedAt, r.waker, r.handedTo = nil, nil, false
		n.add(e)
	}
}

func (n *inference) see(r *runner, s *gotrace.Step) {
	if at := n.siteOf(s.Stack); at != noSite {
		n.noteCode(r, at)
		n.add(logEntry{at: s.Time, who: r, stack: s.Stack, op: isSeen})
	}
}

func (n *inference) halt(r *runner, when int64, state frames.State, stack gotrace.StackID) {
	if state == frames.Coroutine {
		return
	}
	at, role := n.siteOf(stack), gives
	switch {
	case at.input && state == frames.Syscall && r.lastState == frames.Network:
		role = continues
	case at.input:
		role = takes
	case state == frames.Mutex, state == frames.Syscall && !at.traits.Has(frames.SocketWrite|frames.SocketRead):
		role = neither
	}
	if n.arrive(r, at, role); !r.ignored {
		r.haltedAt, r.lastState = at, state
		n.add(logEntry{at: when, who: r, stack: stack, op: halts, state: state})
	}
}

// wake takes the end of a wait on a channel, a Cond or a WaitGroup.
func (n *inference) wake(r *runner, waited frames.State, s *gotrace.Step) {
	by := n.other(s.By)
	if by == nil || r.haltedAt == nil && (by.ignored || by.inRequest()) {
		return
	}
	from, role := n.siteOf(s.ByStack), gives
	if from.wait == frames.Receive || from.wait == frames.Select && waited == frames.Send {
		role = takes
	} else if from.wait == frames.Select && waited == frames.Select {
		role = neither
	}
	if r.haltedAt != nil {
		r.waker, r.handedTo = by, role != takes && !from.traits.Has(frames.Cancel|frames.Closes)
		r.woken(role == takes, by.parent == r && !by.wokeParent)
		by.wokeParent = by.wokeParent || by.parent == r
	}
	if by.inRequest() {
		return
	}
	if n.arrive(by, from, role); !by.ignored {
		n.add(logEntry{at: s.Time, who: by, other: r, stack: s.ByStack, op: wakes, state: waited, inRequest: r.inRequest()})
	}
}

// arrive notes what a stop says about its goroutine as a whole.
func (n *inference) arrive(r *runner, at *site, role stopRole) {
	switch {
	case r.ignored || at == noSite:
	case at.traits.Has(frames.Transport), at.ours && !at.traits.Serves() && !at.isOwn():
		r.ignored, r.ours = true, at.ours
	case at.traits.Has(frames.Hijacks), at.traits.Has(frames.LongLived) && at.Index >= 0:
		r.streams = true
		fallthrough
	case r.streams || !at.traits.Serves() && (!at.traits.Has(frames.AwaitsTraffic) || at.traits.Listens()):
		r.listens = r.listens || at.traits.Listens()
		n.noteCode(r, at)
		n.visit(r, at, role)
	}
}

// noteCode names a goroutine by the user's code that it is seen in.
func (n *inference) noteCode(r *runner, at *site) {
	if r.line == nil {
		r.line = at.line
	}
	if at.isOwn() && !r.line.covers(at) {
		r.callback = at
	}
	if s := r.spawn; s != nil && !s.named && !at.traits.Serves() && !at.traits.Has(frames.AwaitsTraffic) && (at.isOwn() || n.isServer(at.Server)) {
		if main := n.stack(at.id).Main(); main.Func != "" {
			s.name, s.named = main.Func, true
		}
	}
}
