package model

import (
	"slices"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// This file learns where a loop takes its input, from the stops that its goroutine makes again and again.

// idleLine is the line at which a loop waits for its next message.
type idleLine struct {
	lineKey
	// name is the loop's function if that is the user's. Otherwise the loop is a library's, which
	// calls the user's code, or else is a server's that stands in for it.
	name     string
	server   string
	queue    string // the library whose queue it serves, if it is a known one
	socket   bool
	prompted bool // by messages, and not only by a timer
	known    bool // it was not learned, and cannot be unlearned

	// These are set by the replay.
	// relayed is by how many its reads were more often answers for a goroutine that waited, as a client's
	// are, than messages for a loop.
	relayed int
	// fansOut is by how many its passes that started goroutines more often waited than went straight on.
	fansOut int
	wasIdle bool // some goroutine has come back to it
	usual   rhythm
}

type lineKey struct {
	at event.Frame // with no line, it is any of the function's
	// called tells it from the other calls of that line, if it must.
	called string
}

// covers reports whether a stop is under the line, which may be nil.
func (l *idleLine) covers(s *site) bool {
	if l == nil || s == noSite {
		return false
	}
	if s.checked != l {
		i := l.indexIn(s)
		s.checked, s.covered = l, i >= 0 && (l.at.Line == 0 || s.frames[i].Line == l.at.Line) && (l.called == "" || i > 0 && s.frames[i-1].Func == l.called)
	}
	return s.covered
}

func (l *idleLine) indexIn(s *site) int {
	return slices.IndexFunc(s.frames, func(f event.Frame) bool { return f.Func == l.at.Func })
}

func (n *inference) intern(l idleLine) *idleLine {
	if n.lines[l.lineKey] == nil {
		if added := allocate(n.room, l, 0); added != nil {
			put(n.room, &n.lines, l.lineKey, added)
		}
	}
	return n.lines[l.lineKey]
}

// knownLine returns the line of a loop that a stop is in, if something other than the trace tells it.
// A consumer that is behind never waits there.
func (n *inference) knownLine(s *site) *idleLine {
	if function, library := frames.SubscriptionOf(s.frames); function != "" {
		return n.intern(idleLine{lineKey: lineKey{event.Frame{Func: function}, "sync.(*Cond).Wait"}, queue: library, known: true, prompted: true})
	}
	for _, q := range n.model.Queues {
		at := q.Receive.Place
		if q.Served > 0 && q.Receive.HasOwnCode() && !s.traits.Serves() && slices.ContainsFunc(s.frames, func(f event.Frame) bool { return f.Func == at.Func }) {
			return n.intern(idleLine{lineKey: lineKey{at: event.Frame{Func: at.Func, File: at.File, Line: at.Line}}, name: at.Func, known: true, prompted: true})
		}
	}
	return nil
}

// lineAround returns the line of a loop that a stop lies further down in, or nil.
func (n *inference) lineAround(s *site) (found *idleLine) {
	if s.line != nil {
		return s.line
	}
	if !s.lookedAround {
		for _, l := range n.lines {
			if i := l.indexIn(s); l.prompted && i >= 0 && s.frames[i].Line > l.at.Line && (found == nil || l.at.Line > found.at.Line) {
				found = l
			}
		}
		s.around, s.lookedAround = found, true
	}
	return s.around
}

// stopRole is what a stop says about its line.
type stopRole uint8

const (
	neither   stopRole = iota // a mutex or a file, which any line may meet
	continues                 // the read that follows a wait for a socket
	takes
	gives // it writes, sleeps or waits for an answer
)

// visit is how often a goroutine has stopped at one stack.
type visit struct {
	*site
	count    int32
	role     stopRole
	resumed  int64 // from here, as far as the replay has come, if it was not known for the idle line
	prompted bool
}

const (
	maxVisits = 48
	// manyReads is more than a new goroutine needs for the answer to a question.
	manyReads = 8
)

func (r *runner) visitAt(at *site) *visit {
	for i := range r.visits {
		if r.visits[i].site == at {
			return &r.visits[i]
		}
	}
	return nil
}

func (n *inference) visit(r *runner, at *site, role stopRole) {
	if r.line != nil && r.line.known {
		return
	}
	v := r.visitAt(at)
	if v == nil {
		if len(r.visits) == maxVisits { // most are of its start, and will not recur
			r.visits = slices.DeleteFunc(r.visits, func(v visit) bool { return v.count < 2 })
		}
		if len(r.visits) == maxVisits || !push(n.room, &r.visits, visit{site: at}) {
			return
		}
		v = &r.visits[len(r.visits)-1]
	}
	if v.role = max(v.role, role); role != continues && v.count <= manyReads {
		v.count++
	}
	if (v.count == 2 || v.count == manyReads) && !r.learning {
		r.learning = push(n.room, &n.learners, r)
	}
}

// woken corrects the visit of a wait that has ended. A select may have been sending, and a wait
// for a goroutine of its own is no turn of a loop.
func (r *runner) woken(wasSending, byChild bool) {
	switch v := r.visitAt(r.haltedAt); {
	case v == nil:
	case wasSending:
		v.role = gives
	case byChild:
		v.count--
	case r.handedTo:
		v.prompted = true
	}
}

// learn sets a goroutine's line. In the function where its repeated stops part, that is the first
// line, if it only takes input. A query writes and reads under one line, and a client writes first.
func (n *inference) learn(r *runner) {
	r.learning = false
	var repeated []visit
	for _, v := range r.visits {
		if v.role != neither && v.count >= 2 && (v.count >= manyReads || r.spawn == nil || r.accepted || !v.readsSocket()) {
			repeated = append(repeated, v)
		}
	}
	if !slices.ContainsFunc(repeated, visit.takes) || r.line != nil && r.line.known {
		return
	}
	first, depth := firstLine(repeated, n.stacks.program)
	if r.line = nil; slices.ContainsFunc(first, func(v visit) bool { return !v.takes() }) {
		return
	}
	example := first[0].site
	l := idleLine{server: example.Server, socket: example.readsSocket()}
	l.at = example.fromRoot(depth)
	if slices.ContainsFunc(repeated, func(v visit) bool { return !v.takes() && v.fromRoot(depth) == l.at }) {
		l.called = example.fromRoot(depth + 1).Func
	}
	// Where all that recurs is input, a helper may take it. The loop is as far out as the other stops.
	for len(first) == len(repeated) && depth > 0 && slices.ContainsFunc(r.visits, func(v visit) bool {
		return v.isOwn() && v.fromRoot(depth-1).Func == example.fromRoot(depth-1).Func && v.fromRoot(depth-1).Line > example.fromRoot(depth-1).Line
	}) {
		depth--
	}
	if loop := example.fromRoot(depth); n.stacks.program.Owner(loop) == frames.User {
		l.name = loop.Func
	} else if len(first) == len(repeated) && example.isOwn() {
		l.name = example.User.Func
	}
	if r.line = n.intern(l); r.line == nil {
		return
	}
	r.line.prompted = r.line.prompted || l.socket || slices.ContainsFunc(first, func(v visit) bool { return v.prompted })
	for _, v := range r.visits {
		if r.line.covers(v.site) {
			v.line = r.line
		}
	}
}

func (v visit) takes() bool { return v.role == takes || v.role == continues }

// fromRoot returns a frame by its depth, or zero.
func (s *site) fromRoot(depth int) event.Frame {
	if depth >= len(s.frames) {
		return event.Frame{}
	}
	return s.frames[len(s.frames)-1-depth]
}

// firstLine returns the visits under the first line of the function where they part, and that function's depth.
func firstLine(all []visit, program frames.Program) (first []visit, depth int) {
	example := all[slices.IndexFunc(all, visit.takes)]
	// Input alone parts inside the standard library, or inside what the user's code called.
	deepest := len(example.frames) - 1
	if !slices.ContainsFunc(all, func(v visit) bool { return !v.takes() }) {
		inner := slices.IndexFunc(example.frames, func(f event.Frame) bool { return program.Owner(f) != frames.Standard })
		if example.isOwn() {
			inner = example.Index
		}
		deepest -= max(inner, 0)
	}
	for depth < deepest && !slices.ContainsFunc(all, func(v visit) bool { return v.fromRoot(depth) != example.fromRoot(depth) }) {
		depth++
	}
	at := example.fromRoot(depth)
	if depth > 0 && slices.ContainsFunc(all, func(v visit) bool { return v.fromRoot(depth).Func != at.Func }) {
		// One line has several calls, as in handle(<-jobs).
		return slices.DeleteFunc(slices.Clone(all), func(v visit) bool { return v.fromRoot(depth).Func != at.Func }), depth - 1
	}
	for _, v := range all {
		at.Line = min(at.Line, v.fromRoot(depth).Line)
	}
	return slices.DeleteFunc(slices.Clone(all), func(v visit) bool { return v.fromRoot(depth).Line != at.Line }), depth
}

// rhythm is the stops that a pass is sure to make: its writes and its waits, but not for a mutex or a socket.
type rhythm struct {
	first, last *site
	count       int
}

func (r *rhythm) add(at *site) {
	if r.last, r.count = at, r.count+1; r.first == nil {
		r.first = at
	}
}
