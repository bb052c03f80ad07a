package model

import (
	"cmp"
	"maps"
	"slices"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// This file replays the log of stops, and cuts each goroutine's time into passes.

// replayed is where a goroutine stands in the replay.
type replayed struct {
	pass
	load
	// Since it last took a message at its line. With a message waiting it need not stop there, so this may be several passes.
	stretch rhythm
	// waitsAt is its last stop, while it has not resumed.
	waitsAt    *site
	waitedFrom int64
	resumed    int64 // or 0
	idle       bool  // it is between two passes
	tookAt     *site
	tookIn     frames.State
	born       int64 // or 0
	parentPass int64 // the start of the pass that started it
	helps      bool  // it was started for work that is counted
	within     bool  // the pass that started it was under way when it was last seen
	diagnoses  bool  // its connection has asked for one of our routes
	wasOutside bool  // any handler
	gone       bool
	task       *task // the latest that began on it
}

// pass is what is known so far of one turn of a loop, one request of a handler, or a goroutine's life.
type pass struct {
	from     int64 // 0 if it began before the trace
	prompted bool  // by a message, and not by a timer
	prompter *runner
	// byRequest says that a handler or declared work prompted it.
	byRequest bool
	serves    bool
	handler   *site // its deepest stop in a handler

	mayHaveTaken bool // another message, at a line that is not known to be idle

	hidden  bool   // it is declared work or part of some, or is ours
	spawned *spawn // the last that it started
	alive   int32  // how many of those that it started have yet to end
	// worked says that it stopped for more than a mutex, and waited that it blocked for more than room for its output.
	worked, waited bool
	asks           bool

	beats    rhythm
	complete bool // it has made the last stop of its line's usual rhythm
	exact    bool // its next message was a waiting sender's, so none can have been taken unseen
	repeats  bool // it has made its first stop again
	// flushes counts how often it wrote to its client and then waited for more to write.
	flushes int
	wrote   bool
}

func (n *inference) replay(e *logEntry) {
	r := e.who
	if p := r.parent; p != nil && e.op != ends {
		r.within = p.from == r.parentPass && !p.idle && (p.prompted || p.from == 0 || p.mayHaveTaken)
	}
	switch e.op {
	case halts:
		at := n.siteOf(e.stack)
		n.stop(r, at, e)
		r.waitsAt, r.waitedFrom = at, e.at
	case resumes:
		n.resume(r, e)
	case wakes:
		n.replayWake(r, e)
	case starts:
		n.stop(r, n.siteOf(e.stack), e)
		n.replayStart(r, e)
	case isSeen:
		if at := n.siteOf(e.stack); r.isServingAt(at) {
			n.serve(r, at)
		}
	case declares:
		r.countTurn()
		if r.hidden = true; r.isInTask() {
			r.task.hidden = true
		}
	case beginsTask:
		e.task.hidden = e.task.hidden || r.parent != nil && r.parent.isInTask() && r.isPartOfOther()
		if r.hidden = true; !r.isInTask() {
			r.task = e.task
		}
	case endsTask:
		n.countTask(e.task, e.at, false)
	case ends:
		if r.worked || r.line == nil || r.serves {
			n.endPass(r, e.at, false)
		}
		if p := r.parent; p != nil && p.from == r.parentPass {
			p.alive--
		}
		discard(n.room, &r.visits)
		r.gone, r.parent, r.prompter = true, nil, nil
	}
}

func (r *runner) isServingAt(at *site) bool { return at.traits.Serves() && !r.streams }

// serve takes a sign that a goroutine is in a handler, which it entered after its last stop.
func (n *inference) serve(r *runner, at *site) {
	if !r.serves {
		r.pass, r.idle = pass{from: r.resumed, serves: true, hidden: r.hidden}, false
	}
	if at.handler >= 0 && (r.handler == nil || len(at.frames)-at.handler > len(r.handler.frames)-r.handler.handler) {
		r.handler = at
	}
	r.diagnoses = r.diagnoses || at.ours
	r.hidden = r.hidden || at.ours || at.traits.Has(frames.OurRequest) && n.model.Info.TakesRole(event.RoleRequest)
}

// deepestStack is how many frames the runtime keeps. The rest, which may be a handler's, are lost.
const deepestStack = 128

// stop takes a stop of any kind, which may end a pass.
func (n *inference) stop(r *runner, at *site, e *logEntry) {
	switch {
	case at == noSite || len(at.frames) >= deepestStack:
		if r.resumed == 0 && !r.serves {
			r.idle = true // as most goroutines are when a trace begins
		}
	case r.isServingAt(at):
		n.serve(r, at)
		if e.op == halts || e.op == wakes {
			r.noteWrites(at, e)
		}
	case r.serves || r.takesAt(at, e):
		n.take(r, at, e)
	case e.op == halts:
		n.work(r, at, e)
	}
	r.wasOutside = r.wasOutside || at != noSite && !r.serves
}

func (r *runner) noteWrites(at *site, e *logEntry) {
	if at.traits.Has(frames.SocketWrite) && !at.traits.Has(frames.Responding) {
		r.asks = true
	} else if at.traits.Has(frames.Responding) {
		r.wrote = r.wrote || !at.traits.Has(frames.SocketRead)
	} else if r.wrote && e.op == halts && e.state.Blocked() && e.state != frames.Mutex {
		r.wrote, r.flushes = false, r.flushes+1
	}
}

// takesAt reports whether a stop is between two passes. A new goroutine that is no loop may first wait for its message.
func (r *runner) takesAt(at *site, e *logEntry) bool {
	if r.line != nil {
		return r.line.covers(at)
	}
	return r.spawn != nil && e.op == halts && at.input && (!r.worked && r.spawned == nil || r.accepted && at.readsSocket())
}

// take ends a pass at a stop that lies between two.
func (n *inference) take(r *runner, at *site, e *logEntry) {
	// One message may take several reads. Then nothing lies between them, and the code goes on and not back.
	oneRead := !r.worked && !r.serves && (r.line == nil || e.state == frames.Network || r.tookIn == frames.Network ||
		r.tookIn == frames.Mutex || r.tookAt != nil && r.line.socket && comesBefore(r.tookAt, at))
	if l := r.line; l != nil && r.from != 0 && r.prompted && !r.serves && !oneRead {
		if l.wasIdle = true; r.stretch.count > 0 && (l.usual.count == 0 || r.stretch.count < l.usual.count) {
			l.usual = r.stretch
		}
	}
	if r.exact = e.op == wakes; !oneRead {
		n.endPass(r, e.at, false)
	}
	r.pass, r.stretch, r.tookAt, r.tookIn, r.idle = pass{}, rhythm{}, at, e.state, true
	if e.op != halts { // it took the message from a sender that waited
		r.begin(e.at, e.op == wakes, e.other, e.inRequest)
		r.tookIn, r.sendersWait = frames.Running, r.sendersWait || e.op == wakes && e.state != frames.Sync
	}
}

// comesBefore reports whether a's line is above b's, in the function where they part.
func comesBefore(a, b *site) bool {
	for depth := range min(len(a.frames), len(b.frames)) {
		if x, y := a.fromRoot(depth), b.fromRoot(depth); x != y {
			return x.Line < y.Line
		}
	}
	return false
}

func (r *runner) begin(at int64, prompted bool, by *runner, inRequest bool) {
	r.pass = pass{from: at, prompted: prompted, prompter: by, byRequest: inRequest || by != nil && by.serves}
	r.idle, r.resumed = false, at
}

func (n *inference) resume(r *runner, e *logEntry) {
	switch at := r.waitsAt; {
	case at == nil: // it is new
		r.from, r.born = e.at, e.at
	case r.idle || r.line.covers(at):
		// A wait with no stack was probably for a message if a goroutine ended it, or the loop reads a socket.
		if r.tookIn.Blocked() && r.tookIn != frames.Mutex || at == noSite && (e.prompts || r.line != nil && r.line.socket) {
			r.idleFor, r.lastWaited, r.lateTurns = r.idleFor+e.at-r.waitedFrom, e.at, 0
		}
		r.begin(e.at, e.prompts || at.readsSocket() || r.tookIn == frames.Mutex, e.other, e.inRequest)
	case at.input && !r.serves:
		if v := r.visitAt(at); v != nil {
			v.resumed, r.mayHaveTaken = e.at, true
		}
	}
	r.waitsAt, r.resumed = nil, e.at
}

// correctStart is for a loop whose line was learned only after some of its stops there were replayed.
func (r *runner) correctStart() {
	for _, v := range r.visits {
		if v.resumed > r.from && r.line.covers(v.site) {
			r.from, r.prompted = v.resumed, v.prompted || r.line.socket
		}
	}
}

// work takes a stop inside a pass.
func (n *inference) work(r *runner, at *site, e *logEntry) {
	if e.state == frames.Mutex || at.traits.Has(frames.ClosesSocket) {
		return
	}
	r.hidden = r.hidden || at.traits.Has(frames.OurRequest) && n.model.Info.TakesRole(event.RoleRequest)
	sure := e.state != frames.Network && !at.traits.Has(frames.SocketRead) && !at.atPool
	if sure && r.line != nil && r.beginsAgain(at) {
		n.endPass(r, e.at, false)
		r.begin(e.at, r.prompted || r.line.prompted && (r.from == 0 || r.line.known), nil, false)
	}
	r.asks = r.asks || at.traits.Has(frames.SocketWrite)
	r.worked = true
	r.waited = r.waited || e.state.Blocked() && e.state != frames.Send && !at.traits.Has(frames.SocketWrite) && !at.atPool
	if sure {
		r.repeats = r.repeats || at == r.beats.first
		r.complete = r.complete || r.line != nil && at == r.line.usual.last
		r.beats.add(at)
		r.stretch.add(at)
	}
}

// beginsAgain reports whether a stop belongs to the next pass. A loop that finds a message waiting
// does not stop to take it, so the only sign is that its shortest pass so far starts over.
func (r *runner) beginsAgain(at *site) bool {
	if usual := &r.line.usual; usual.count > 0 {
		return at == usual.first && r.complete && r.beats.count >= usual.count
	}
	return r.line.known && !r.line.wasIdle && at == r.beats.first
}

func (n *inference) replayWake(r *runner, e *logEntry) {
	at, woken := n.siteOf(e.stack), e.other
	if n.stop(r, at, e); e.state == frames.Send || at.wait == frames.Receive {
		woken.answer(r)
	}
	if r.serves || r.line.covers(at) || e.state == frames.Send || woken.ignored || woken.waitsAt != nil && woken.waitsAt.atPool {
		return
	}
	// It either hands a message on to a loop, or gives the answer that a goroutine waits for.
	handsOn := woken.idle && !e.inRequest && !woken.isNew()
	if l := r.line; l != nil && l.socket && handsOn {
		l.relayed--
	} else if l != nil && l.socket && !r.worked {
		l.relayed++
	}
	switch {
	case handsOn, r.answer(woken):
	case (e.inRequest || woken.isAtWork() && woken.line != r.line) && (r.prompter == nil || r.prompter == woken):
		r.hidden = true
	}
}

// answer takes a goroutine's handing something to another, and reports whether that is in the pass that started it.
func (r *runner) answer(to *runner) bool {
	if to != r.parent || to.from != r.parentPass || r.line != nil {
		return false
	}
	r.spawn.awaited = r.spawn.awaited || to.line != nil && to.prompted
	return true
}

// isNew reports whether a goroutine was started during the trace, and is no loop.
func (r *runner) isNew() bool { return r.spawn != nil && r.line == nil }

// isAtWork reports whether a goroutine is in a pass that may count.
func (r *runner) isAtWork() bool {
	if r.isInTask() {
		return true
	}
	return !r.idle && !r.gone && (r.serves || r.line != nil && r.prompted || r.isNew() && r.spawn.areMessages())
}

func (n *inference) replayStart(r *runner, e *logEntry) {
	child := e.other
	child.parentPass, child.prompted = r.from, r.line != nil && r.prompted
	r.alive++
	child.helps = r.serves || r.hidden || r.helps && r.line == nil || r.isInTask() || r.isNew() && r.spawn.areMessages()
	if child.spawn.name != "" || r.line != nil && r.tookAt != nil && r.tookAt.traits.Listens() {
		r.spawned = child.spawn
	}
}

// areMessages reports whether the goroutines run the user's code, come one after another, and mostly end.
func (s *spawn) areMessages() bool {
	const fewest = 3
	return s.name != "" && s.recurs && s.ended >= fewest && 2*s.ended > s.started
}

// isPartOfOther reports whether a goroutine works for the pass that started it, which has not ended.
func (r *runner) isPartOfOther() bool {
	p := r.parent
	return p != nil && (r.helps || r.spawn.awaited || p.waited && r.line == nil) && p.from == r.parentPass && p.isAtWork()
}

// endPass counts a goroutine's pass, if that is a request.
func (n *inference) endPass(r *runner, now int64, inFlight bool) {
	if r.idle || r.hidden || r.isPartOfOther() || r.waitsAt != nil && r.line.covers(r.waitsAt) {
		return
	}
	if r.mayHaveTaken {
		r.correctStart()
	}
	if r.countTurn(); r.from == 0 && !r.serves && !n.wasUnderWay(r) {
		return
	}
	found := foundPass{Interval: Interval{cmp.Or(r.from, n.From), now}, Pass: Pass{goroutine: r.id, Asks: r.asks}, inFlight: inFlight}
	var doubt fanOut
	switch {
	case r.serves:
		// One that left no stack may have been declared, or ours.
		mayBeOthers := r.handler == nil && (n.declares || r.diagnoses || r.spawn == nil && !r.wasOutside)
		if r.helps || r.from == 0 && (inFlight || n.declares) || mayBeOthers {
			return
		}
		found.Kind, found.name = Handled, unknownHandler
		if found.stream = r.flushes >= 2 || r.flushes == 1 && inFlight; r.handler != nil {
			found.name = r.handler.frames[r.handler.handler].Func
		}
	case r.line != nil:
		if r.spawned != nil && (r.waited || r.spawned.awaited) {
			r.line.fansOut++
		} else if r.spawned != nil {
			r.line.fansOut--
			doubt = fanOut{r, r.spawned, r.alive == 0}
		}
		writesForRequest := r.byRequest && r.asks && !r.waited // as the writer of a shared connection does
		if (r.prompted || r.from == 0) && (r.worked || r.line.relayed <= 0) && !writesForRequest {
			found.Kind, found.name = Consumed, n.nameOfLoop(r)
			found.MayBeSeveral, found.FromSocket = (r.repeats || r.beats.count == 0) && !r.exact, r.line.socket
		}
	case r.spawn != nil && !r.helps && !r.spawn.awaited && (r.accepted || r.spawn.areMessages()):
		if found.Kind, found.name, found.FromSocket = Spawned, r.spawn.name, r.accepted; !r.prompted {
			found.Kind = Scheduled
		}
		if !r.prompted && (r.tookAt != nil || n.declares) { // a timer or a cancellation ended its wait
			return
		}
		if p := r.parent; p != nil && (p.line != nil || r.within && p.waited && (p.prompted || p.mayHaveTaken)) {
			doubt = fanOut{p, r.spawn, r.within}
		}
	}
	if found.name == "" {
		return
	}
	if found.name = frames.Short(found.name); doubt.loop == nil {
		n.count(found)
	} else if p := (doubtfulPass{found, doubt}); !push(n.room, &n.doubtful, p) {
		n.decide(&p)
	}
}

// wasUnderWay reports whether a loop was in a pass when the trace began.
func (n *inference) wasUnderWay(r *runner) bool {
	return r.line != nil && r.line.prompted && r.worked && !n.declares
}

// countStill counts a goroutine that never moved, if it waits inside a loop that others of its kind have shown.
func (n *inference) countStill(g *tracked) {
	at := n.siteOf(g.Stack)
	if at.traits.Serves() || at.traits.Has(frames.Transport|frames.OurRequest) || at.ours || n.declares {
		return
	}
	if l := n.lineAround(at); l != nil && !l.covers(at) && n.historyOf(g, g.Position) != nil {
		r := &runner{id: g.ID, line: l, callback: at}
		r.worked, r.waited, r.asks = true, true, at.traits.Has(frames.SocketWrite)
		r.beats.add(at)
		n.endPass(r, n.Now, true)
	}
}

// unknownHandler stands for the handlers that never stopped, and so left no stack.
const unknownHandler = "handler"

// nameOfLoop returns "" for a library's loop that has nothing to do with the user's code, as a client's has not.
func (n *inference) nameOfLoop(r *runner) string {
	l := r.line
	if l.name != "" {
		return l.name
	}
	if at, ok := n.callbackOf(r); ok {
		return at.Func
	}
	if n.isServer(l.server) {
		return l.at.Func
	}
	return ""
}

// callbackOf returns a line of the user's function that a library's loop calls.
func (n *inference) callbackOf(r *runner) (event.Frame, bool) {
	if r.callback != nil {
		inner := r.callback.frames[:max(r.line.indexIn(r.callback), 0)]
		if i := n.stacks.program.CallbackOf(inner); i >= 0 {
			return inner[i], true
		}
	}
	return event.Frame{}, false
}

// endRun takes the end of a run of generations. What is under way is in flight if that is the recording's end.
func (n *inference) endRun(last bool) {
	n.settle()
	for _, id := range slices.Sorted(maps.Keys(n.Goroutines)) {
		g := n.Goroutines[id]
		r := g.Data.runner
		if r == nil {
			if last && g.Still {
				n.countStill(g)
			}
			continue
		}
		if last && !r.ignored && !r.inRequest() {
			n.endPass(r, n.Now, true)
		}
		n.room.giveBack(sizeOf[runner]())
		discard(n.room, &r.visits)
	}
	n.decideAllBut(0)
	n.endTasks(last)
}
