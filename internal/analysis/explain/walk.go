package explain

import (
	"cmp"
	"maps"
	"slices"

	"github.com/diagpipe/diagpipe/internal/format/gotrace"
)

// How a goroutine stands to the one before it in a chain.
const (
	heldBy    = "held by"
	behind    = "queued behind"
	wokenBy   = "woken by"
	waitedFor = "waited for"
)

// The limits of one request's walk. Past them, a wait is left unexplained.
const (
	maxSteps = 20000
	maxChain = 8
)

// hop is one segment of one goroutine, on the way from a request to a cause.
type hop struct {
	relation string // "" for the request's own goroutine
	holder   string // the function that holds the lock, with heldBy
	g        *goroutine
	index    int // of the segment; -1 if the trace has none
	segment
	interval // the part of the segment that counts
	kind     Kind
	guess    bool
}

// site is a place where a request's own goroutine spent time.
type site struct {
	first hop
	last  int   // the index of the last segment counted
	call  *mark // and its outbound call, which counts once however often it waits
	count int
	total int64
	ends  map[endKey]*ending
}

type siteKey struct {
	kind  Kind
	stack gotrace.StackID
}

// ending gathers the chains from one site that end in the same way.
type ending struct {
	total int64
	guess bool
	cases map[caseKey]*instance
	seen  map[gotrace.StackID]int64 // running time, by where it was sampled
}

type endKey struct {
	depth            int
	relation, holder string
	kind             Kind
	at               Frame
	guess            bool
}

// instance is one goroutine's part of an ending, in the service of one request.
type instance struct {
	total, longest int64
	path           []hop // of its longest stretch
	owner          *mark
}

type caseKey struct {
	g     *goroutine
	owner *mark
}

// walk accounts for every nanosecond of one request exactly once, by calling settle.
type walk struct {
	*model
	request interval
	path    []hop
	steps   int

	sites map[siteKey]*site
	split map[Kind]int64
}

func newWalk(m *model, request interval) *walk {
	return &walk{model: m, request: request, sites: map[siteKey]*site{}, split: map[Kind]int64{}}
}

func (w *walk) exhausted() bool { return w.steps > maxSteps }

// timeline accounts for from..to by what g did. Before g was born, the one that
// was to start it stands in.
func (w *walk) timeline(g *goroutine, relation string, guess bool, from, to int64) {
	if g.creator != nil && g.created > from && g.creator.created < g.created && !w.exhausted() && g.creator != w.waiter() {
		w.steps++
		w.timeline(g.creator, relation, guess, from, min(to, g.created))
		from = g.created
	}
	for i := g.find(from); from < to; i++ {
		h := hop{relation: relation, g: g, index: i, interval: interval{from, min(to, g.end(i))}, guess: guess}
		if relation != "" && w.exhausted() {
			h.index, h.to = -1, to
		}
		w.visit(h)
		from = h.to
	}
}

// waiter returns the goroutine whose wait is being followed, if any.
func (w *walk) waiter() *goroutine {
	if len(w.path) == 0 {
		return nil
	}
	return w.path[len(w.path)-1].g
}

// visit accounts for a hop: by what lies behind it if it is a wait that can be
// followed, and otherwise by itself.
func (w *walk) visit(h hop) {
	if h.from >= h.to {
		return
	}
	if h.index >= 0 {
		h.segment = h.g.segments[h.index]
	}
	if len(w.path) > 0 {
		w.steps++
	}
	h.kind = w.classify(&h)
	waker := w.wake(h.segment)
	if n := len(w.path); h.kind == Pool && waker.by != nil && n > 0 && w.path[n-1].kind == Pool && w.traits(w.path[n-1].stack).place == w.traits(h.stack).place {
		// Those ahead in the same queue add nothing to the chain.
		w.timeline(waker.by, wokenBy, true, h.from, h.to)
		return
	}
	w.path = append(w.path, h)
	defer func() { w.path = w.path[:len(w.path)-1] }()

	switch {
	case h.kind == Running || h.kind == Runnable:
		paused := w.pauses.within(h.from, h.to)
		w.settle(h.to-h.from-paused, false)
		w.path[len(w.path)-1].kind = GC
		w.settle(paused, false)
	case h.kind == Call && waker.by != nil:
		// The answer may have been there for a while, with no CPU for the goroutine that reads it.
		starved := waker.by.queuedBefore(h.interval)
		w.settle(h.to-h.from-starved, false)
		w.path[len(w.path)-1].kind = Runnable
		w.settle(starved, false)
	case len(w.path) >= maxChain:
		w.settle(h.to-h.from, true)
	case h.kind == Lock:
		w.lock(h.g, h.index, h.interval, doubts{})
	case h.kind == Child:
		w.timeline(waker.by, waitedFor, false, h.from, h.to)
	case (h.kind == Channel || h.kind == Pool) && waker.by != nil && !w.traits(waker.stack).transport:
		// A WaitGroup waits for exactly its last member. On a channel, anyone
		// might have come first, so the one that did proves nothing.
		certain := h.kind == Channel && calls(w.frames(h.stack), "sync.(*WaitGroup).Wait")
		w.timeline(waker.by, wokenBy, !certain, h.from, h.to)
	default:
		w.settle(h.to-h.from, h.kind == Pool)
	}
}

var kindOfState = [...]Kind{
	gotrace.Unknown: Unknown, gotrace.Gone: Unknown, gotrace.Running: Running, gotrace.Runnable: Runnable,
	gotrace.Syscall: Syscall, gotrace.GC: GC, gotrace.Mutex: Lock, gotrace.Sync: Channel, gotrace.Select: Channel,
	gotrace.Receive: Channel, gotrace.Send: Channel, gotrace.Network: Network, gotrace.Sleep: Sleep, gotrace.Waiting: Unknown,
}

// classify names what a hop's goroutine was doing.
func (w *walk) classify(h *hop) Kind {
	kind := kindOfState[h.state()]
	if kind != Channel && kind != Network {
		return kind
	}
	waker := w.wake(h.segment)
	here, there := w.traits(h.stack), w.traits(waker.stack)
	ended := h.index+1 < len(h.g.segments) && h.g.segments[h.index+1].state() != gotrace.Unknown
	switch {
	case here.call:
		return Call
	case kind == Network || there.transport:
		return Network
	case here.pool:
		return Pool
	case waker.by == nil && ended && h.state() == gotrace.Receive:
		return Sleep // on a timer's channel
	case waker.by == nil && ended && h.state() == gotrace.Select, there.deadline, there.hangUp:
		return Timeout
	case waker.by == nil:
		return Channel
	case startedBy(waker.by, h.g, w.since(h)):
		return Child
	case there.cancel:
		return Timeout
	case h.state() == gotrace.Sync || there.closes:
		return Channel
	}
	// One request makes room for another: the channel is a semaphore or a pool.
	if theirs := w.owner(waker.by, h.to); theirs != nil {
		if theirs != w.owner(h.g, h.to) {
			return Pool
		}
	}
	return Channel
}

// since returns when the work that a hop belongs to began.
func (w *walk) since(h *hop) int64 {
	if h.relation == "" {
		return w.request.from
	}
	if k := w.owner(h.g, h.from); k != nil {
		return max(k.from, 1)
	}
	return max(h.g.created, 1)
}

// splitKind returns the part of the request's time that its own hop counts under.
func splitKind(h *hop) Kind {
	switch h.kind {
	case Call:
		return Network
	case Pool, Timeout, Child:
		return Channel
	}
	return h.kind
}

// settle charges time to the current path.
func (w *walk) settle(d int64, guess bool) {
	if d <= 0 {
		return
	}
	own, last := &w.path[0], &w.path[len(w.path)-1]
	w.split[splitKind(own)] += d

	key := siteKey{kind: own.kind}
	if hasPlace(own.kind) {
		key.stack = own.stack
	}
	s := w.sites[key]
	if s == nil {
		s = &site{first: *own, last: own.index - 1, ends: map[endKey]*ending{}}
		w.sites[key] = s
	}
	if s.total += d; s.last != own.index {
		var call *mark
		if own.kind == Call {
			call = own.g.markAt(own.from)
		}
		if call == nil || call != s.call {
			s.count++
		}
		s.last, s.call = own.index, call
	}

	guess = guess || slices.ContainsFunc(w.path, func(h hop) bool { return h.guess })
	end := endKey{depth: len(w.path), relation: last.relation, holder: last.holder, kind: last.kind, guess: guess}
	if hasPlace(last.kind) {
		end.at = w.traits(last.stack).place
	}
	e := s.ends[end]
	if e == nil {
		e = &ending{guess: guess, cases: map[caseKey]*instance{}, seen: map[gotrace.StackID]int64{}}
		s.ends[end] = e
	}
	if e.total += d; last.kind == Running && last.stack != 0 {
		e.seen[last.stack] += d
	}

	who := caseKey{g: last.g}
	if len(w.path) > 1 {
		who.owner = w.owner(last.g, last.from+(last.to-last.from)/2)
	}
	c := e.cases[who]
	if c == nil {
		c = &instance{owner: who.owner}
		e.cases[who] = c
	}
	if c.total += d; d > c.longest {
		c.longest, c.path = d, append(c.path[:0], w.path...)
	}
}

// hasPlace reports whether time of this kind is told apart by where it was spent.
func hasPlace(k Kind) bool { return k != Running && k != Runnable && k != GC && k != Unknown }

// largest returns the value with the greatest size. Ties go by the second result,
// so that one recording always gives one answer.
func largest[K comparable, V any](m map[K]V, size func(V) (int64, int64)) V {
	return slices.MaxFunc(slices.Collect(maps.Values(m)), func(a, b V) int {
		a1, a2 := size(a)
		b1, b2 := size(b)
		return cmp.Or(cmp.Compare(a1, b1), cmp.Compare(a2, b2))
	})
}

func (e *ending) chief() *instance {
	return largest(e.cases, func(c *instance) (int64, int64) { return c.total, c.path[len(c.path)-1].from })
}

func (s *site) chief() *ending {
	return largest(s.ends, func(e *ending) (int64, int64) { return e.total, e.chief().longest })
}

// hottest returns a stack in the function where an ending was most often seen running.
func (m *model) hottest(e *ending) gotrace.StackID {
	byFunc := map[string]int64{}
	for id, d := range e.seen {
		byFunc[m.traits(id).place.Func] += d
	}
	var best gotrace.StackID
	for _, id := range slices.Sorted(maps.Keys(e.seen)) {
		if best == 0 || cmp.Or(cmp.Compare(byFunc[m.traits(id).place.Func], byFunc[m.traits(best).place.Func]), cmp.Compare(e.seen[id], e.seen[best])) > 0 {
			best = id
		}
	}
	return best
}
