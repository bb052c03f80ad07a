package model

import (
	"cmp"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// Wait is all the time that a request spent at one place, and the chain of goroutines behind it.
type Wait struct {
	Offset time.Duration // of the first, from the request's start
	Count  int
	// Steps are what the request did, and then each goroutine of the chain. A step is proven if
	// the trace shows that it delayed the one before, and otherwise a guess.
	Steps  []*Step
	Proven int // how many of the steps rest on no guess
	// Guess says that nothing beyond the request's own step is proven, though something lies behind it.
	Guess bool
	// Turns is how many goroutines took turns as the last step, and Explained is the
	// time that all of them account for.
	Turns     int
	Explained time.Duration
}

// Own returns the step of the request's own goroutine.
func (w *Wait) Own() *Step { return w.Steps[0] }

// Root returns the last step that is proven.
func (w *Wait) Root() *Step { return w.Steps[max(w.Proven, 1)-1] }

// Last returns the end of the chain, which may be a guess.
func (w *Wait) Last() *Step { return w.Steps[len(w.Steps)-1] }

// Relation is how a goroutine stands to the one before it in a chain. Answers give it as it is.
type Relation string

// The relations.
const (
	HeldBy    Relation = "held by"
	Behind    Relation = "queued behind"
	WokenBy   Relation = "woken by"
	WaitedFor Relation = "waited for"
)

// Step is what one goroutine did.
type Step struct {
	Interval // its longest stretch
	Total    time.Duration
	Kind     Kind
	State    frames.State
	Stack    *Stack
	At       Frame // the stack's place, or zero if that would mislead
	Via      Frame // for a holder that ran: what the holding function called

	Call       *Call // the longest, if the time went to recorded calls
	RoundTrips int

	Woken    bool   // a goroutine ended the wait, and not a timer or the network
	Ender    *Stack // where it did
	Unending bool   // it was still waiting when the trace ended

	// Overslept says that its longest stretch may be a brief sleep that the machine ended late.
	Overslept bool

	// These are set for the steps of a chain.
	Relation Relation
	// Who stands for the goroutine: for a lock, it is a line of the function that held it.
	Who Frame
	// Request is the one that it served, if that is another. Blamed says that it, and not many in turn, is the cause.
	Request *Request
	Blamed  bool

	g, waker *goroutine // nil without the trace
}

// Goroutine returns the id of the step's goroutine, or 0 without the trace.
func (s *Step) Goroutine() uint64 {
	if s.g == nil {
		return 0
	}
	return s.g.id
}

// Library names the library that the step was in, or is "".
func (s *Step) Library() string {
	// A call's stack ends above the pool, which is database/sql's whichever ORM asks it.
	if sql := (frames.Library{Name: "database/sql"}); s.Kind == Pool && !s.Stack.AtPool && s.Stack.Uses(sql) {
		return sql.Name
	}
	if s.Call != nil {
		return cmp.Or(s.Stack.Library.Name, s.Call.Group.Stack.Library.Name)
	}
	return s.Stack.Library.Name
}

// System names what the step waited for, or is "".
func (s *Step) System() string {
	if s.Call != nil {
		return cmp.Or(s.Call.Group.Work.System, s.Stack.Library.System)
	}
	return s.Stack.Library.System
}

func (t *trace) stepOf(h *hop) *Step {
	here := t.stack(h.stack)
	st := &Step{
		Interval: h.Interval, Total: h.Length(), Kind: h.kind, State: h.state(), Stack: here, At: here.Place, Relation: h.relation,
		Woken: h.waker != nil, Ender: t.stack(h.wakerStack()), Unending: h.g.end(h.index) >= t.Now, g: h.g, waker: h.waker,
	}
	st.Overslept = st.State == frames.Sleep && t.mayHaveOverslept(h.stack, h.Length())
	if h.call != nil {
		st.Call = h.call.Group.longest
		began := h.call.Group.Stack
		if began.Place.User && (h.state() == frames.Running || began.Library.Name != "") {
			st.At = began.Place
		}
		if here == NoStack && began.Library.Name != "" || here == NoStack && st.At.User {
			st.Stack = began
		}
	}
	return st
}

// chainOf returns the wait at a place, with the steps of its main chain. It also returns their hops.
func (t *trace) chainOf(place *placeTime) (w *Wait, path []hop) {
	end, explained := place.mainEnding()
	most := end.mostBlamed()
	path = most.path
	if last := &path[len(path)-1]; last.kind == Running {
		last.stack = t.hottest(end)
	}
	w = &Wait{Turns: len(end.blamed), Explained: time.Duration(explained)}
	for i := 0; i < len(path) && (i == 0 || path[i].kind != Unknown); i++ {
		st := t.stepOf(&path[i])
		st.Total = time.Duration(most.total)
		w.Steps = append(w.Steps, st)
	}
	w.Own().Total = time.Duration(place.total)
	if len(w.Steps) == len(path) {
		w.Last().RoundTrips = end.countRoundTrips()
	}
	w.Proven = min(end.proven.depth, len(w.Steps))
	w.Guess = w.Proven == 0 || w.Proven == 1 && (end.proven.depth < len(path) || end.unexplained)
	return w, path
}

func (m *Model) waitAt(place *placeTime, records *ownRecords) *Wait {
	t := m.trace
	w, path := t.chainOf(place)
	own := w.Own()
	if own.Kind == Running && own.Stack == NoStack && records.cpu.Top != nil {
		own.Stack, own.At = records.cpu.Top, records.cpu.Top.Place
	}
	w.Offset, w.Count = time.Duration(place.first.From-records.request.Interval().From), max(place.count, own.RoundTrips, 1)
	for i := 1; i < len(w.Steps); i++ {
		hop, st := &path[i], w.Steps[i]
		st.Who = st.At
		if stack := st.Stack.Frames; hop.holder != "" {
			st.Who = t.holderFrame(hop, &path[i-1])
			if at := slices.Index(stack, st.Who); at > 0 && hop.kind == Running && slices.Index(stack, st.At) < at-1 {
				st.Via = stack[at-1]
			}
		} else if !hop.kind.HasPlace() && !st.At.User {
			st.At, st.Who = Frame{}, t.identify(hop.g, hop.index)
		}
		if other := m.servedBy(hop.g, hop.Middle()); other != nil && other.ID != m.catalog.root(records.request.ID) && hop.relation != Behind {
			st.Request = other
		}
		// Of many short holds in turn, no one request is to blame.
		st.Blamed = i < w.Proven && (st.Total >= threshold.Of(threshold.BlamedShare, own.Total) || i == w.Proven-1 && w.Proven < len(w.Steps))
	}
	return w
}

// identify returns a frame of the user's that g was seen in at a segment or soon after,
// or else the function that it started in.
func (t *trace) identify(g *goroutine, index int) Frame {
	for _, seg := range g.segments[index:min(index+lookBack, len(g.segments))] {
		if at := t.stack(seg.stack).Place; at.User {
			return at
		}
	}
	if first := g.segments[0]; first.start == g.created && t.stack(first.stack).Place.User {
		return t.stack(first.stack).Place
	}
	return Frame{}
}

// holderFrame returns the line of the function that holds a lock: where it was,
// or else where it unlocked.
func (t *trace) holderFrame(h, waiter *hop) Frame {
	if f, ok := t.stack(h.stack).FrameIn(h.holder); ok {
		return f
	}
	for _, sec := range t.sections(t.stack(waiter.stack).LockCaller) {
		if sec.fn == h.holder {
			return Frame{Func: sec.fn, File: sec.file, Line: cmp.Or(sec.first, sec.last), User: sec.user}
		}
	}
	return Frame{Func: h.holder}
}
