package explain

import (
	"cmp"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// finding is the time that a request spent at one site, and its cause.
type finding struct {
	Wait
	request *Request
	known   time.Duration // how much of the request's time was seen
	// steps are what the request did, and then each goroutine of Chain.
	steps []*step
	// proven is how many of the steps rest on no guess.
	proven int
	// turns is how many goroutines took turns as the last step, and explained is the
	// time that all of them account for.
	turns     int
	explained time.Duration

	verdict
}

// verdict is what rules add to a finding.
type verdict struct {
	pattern Pattern
	// sentence, if set, takes the place of the usual account of the wait and its chain.
	sentence string
	// more are the sentences that follow it.
	more []string
	// sameAs, if set, is what this cause has in common with others that are the same.
	sameAs string
	// detail tells apart the accounts that requests of one cause give of it. The commonest
	// speaks for the group.
	detail  string
	culprit *Culprit
	holders []Holder
	// child is what a goroutine that the request started was still doing when it gave up.
	child *step
	// starved says that the wait was really one for a CPU.
	starved bool
}

// root returns the last step that is proven, which is what rules judge.
func (f *finding) root() *step { return f.steps[max(f.proven, 1)-1] }

// step is what one goroutine did, in the detail that a sentence needs.
type step struct {
	interval // its longest stretch
	total    time.Duration
	kind     Kind
	state    frames.State
	g        *goroutine // nil without the trace
	request  *Request   // that it served, if that is another than the one being explained
	stack    *stack
	at       Frame // the stack's place, or zero if that would mislead
	via      Frame // for a holder that ran: what the holding function called

	call       *call // the longest, if the time went to recorded calls
	roundTrips int
	// deed, if a rule has set it, is what the step did, as in "ran a query 200 times".
	deed string
	// because, if a rule has set it, is a clause that says why the step had to wait.
	because     string
	knownSystem string // what it waited for, if a rule knows better than its stack

	waker    *goroutine
	ender    *stack // where the waker ended the wait
	unending bool   // it was still waiting when the trace ended
}

func (s *study) stepOf(h *hop) *step {
	here := s.stack(h.stack)
	st := &step{
		interval: h.interval, total: h.length(), kind: h.kind, state: h.state(), g: h.g, stack: here, at: here.place,
		waker: h.waker, ender: s.stack(h.wakerStack()), unending: h.g.end(h.index) >= s.run.to,
	}
	if h.call != nil {
		st.call = h.call.group.longest
		if began := h.call.group.stack; began.place.User && (h.state() == frames.Running || began.library.Name != "") {
			st.at = began.place
			if here == emptyStack {
				st.stack = began
			}
		}
	}
	return st
}

// stepsOf begins the finding for a site, with the steps of its main chain. It also returns their hops.
func (s *study) stepsOf(site *site) (f *finding, path []hop) {
	end, explained := site.mainEnding()
	most := end.mostBlamed()
	path = most.path
	if last := &path[len(path)-1]; last.kind == Running {
		last.stack = s.hottest(end)
	}
	f = &finding{turns: len(end.blamed), explained: time.Duration(explained)}
	for i := 0; i < len(path) && (i == 0 || path[i].kind != Unknown); i++ {
		st := s.stepOf(&path[i])
		st.total = time.Duration(most.total)
		f.steps = append(f.steps, st)
	}
	f.steps[0].total = time.Duration(site.total)
	if len(f.steps) == len(path) {
		f.steps[len(path)-1].roundTrips = end.countRoundTrips()
	}
	f.proven = min(end.proven.depth, len(f.steps))
	f.Guess = f.proven == 0 || f.proven == 1 && (end.proven.depth < len(path) || end.unexplained)
	return f, path
}

func (s *study) finding(site *site, h *history) *finding {
	f, path := s.stepsOf(site)
	own := f.steps[0]
	if own.kind == Running && own.stack == emptyStack && h.cpu.top != nil {
		own.stack, own.at = h.cpu.top, h.cpu.top.place
	}
	f.request = h.request
	f.Wait = Wait{
		Kind: own.kind, Offset: time.Duration(site.first.from - h.request.interval().from),
		Duration: own.total, Count: max(site.count, own.roundTrips, 1), Stack: own.stack.output, Guess: f.Guess,
	}
	for i := 1; i < len(f.steps); i++ {
		hop, st := &path[i], f.steps[i]
		link := Link{Relation: hop.relation, Kind: hop.kind, Duration: st.total, Goroutine: hop.g.id, At: st.at, Stack: st.stack.output}
		if hop.holder != "" {
			link.At = s.holderFrame(hop, &path[i-1])
			if at := slices.Index(link.Stack, link.At); at > 0 && hop.kind == Running && slices.Index(link.Stack, st.at) < at-1 {
				st.via = link.Stack[at-1]
			}
		} else if !hasPlace(hop.kind) && !st.at.User {
			st.at, link.At = Frame{}, s.identify(hop.g, hop.index)
		}
		if other := s.servedBy(hop.g, hop.middle()); other != nil && other.ID != h.request.ID && hop.relation != behind {
			st.request = other
		}
		// Of many short holds in turn, no one request is to blame.
		if i < f.proven && (st.total >= own.total/4 || i == f.proven-1 && f.proven < len(f.steps)) {
			link.Request = st.request
		}
		f.Chain = append(f.Chain, link)
	}
	return f
}

// mainStep returns what g spent most of a time on, or nil if the trace does not say.
func (s *study) mainStep(g *goroutine, during interval) *step {
	if g == nil || during.length() == 0 {
		return nil
	}
	h := &history{}
	if k := s.owner(g, during.middle()); k != nil && s.histories[k.ID] != nil {
		h = s.histories[k.ID]
	}
	w := newWalk(s.model, h, during)
	w.timeline(g, "", false, max(during.from, g.created), during.to)
	sites := w.rankedSites()
	if len(sites) == 0 {
		return nil
	}
	f, _ := s.stepsOf(sites[0])
	if root := f.root(); f.steps[0].kind == Child {
		return root
	}
	return f.steps[0]
}

// goroutineOf returns the goroutine that served a request, or nil.
func (s *study) goroutineOf(r *Request) *goroutine {
	if r == nil || s.marks[r.ID] == nil {
		return nil
	}
	return cmp.Or(s.marks[r.ID].ender, s.marks[r.ID].starter)
}

// identify returns a frame of the user's that g was seen in at a segment or soon after,
// or else the function that it started in.
func (s *study) identify(g *goroutine, index int) Frame {
	for _, seg := range g.segments[index:min(index+lookBack, len(g.segments))] {
		if at := s.stack(seg.stack).place; at.User {
			return at
		}
	}
	if first := g.segments[0]; first.start == g.created && s.stack(first.stack).place.User {
		return s.stack(first.stack).place
	}
	return Frame{}
}

// holderFrame returns the line of the function that holds a lock: where it was,
// or else where it unlocked.
func (s *study) holderFrame(h, waiter *hop) Frame {
	if f, ok := s.stack(h.stack).frameIn(h.holder); ok {
		return f
	}
	for _, sec := range s.sections(s.stack(waiter.stack).lockCaller) {
		if sec.fn == h.holder {
			return s.stacks.frame(event.Frame{Func: sec.fn, File: sec.file, Line: cmp.Or(sec.first, sec.last)})
		}
	}
	return Frame{Func: h.holder}
}
