package model

import "github.com/diagpipe/diagpipe/internal/frames"

// The limits of one request's walk. Past them, a wait is left unexplained.
const (
	maxSteps = 20000
	maxChain = 8
)

// hop is one segment of one goroutine, on the way from a request to a cause.
type hop struct {
	relation Relation // "" for the request's own goroutine
	holder   string   // the function that holds the lock, with HeldBy
	g        *goroutine
	index    int // of the segment; -1 if the trace has none
	segment
	Interval // the part of the segment that counts
	kind     Kind
	call     *Call
	// guess says that the trace does not prove that this goroutine delayed the one before.
	guess     bool
	roundTrip bool // it begins one, which has not been counted yet
}

// walk goes through one request's time, and charges every nanosecond of it exactly once
// to a path of hops.
type walk struct {
	*trace
	records *ownRecords
	request Interval
	path    []hop
	steps   int
	lanes   *laneSet // nil unless they are wanted
	ledger
}

func newWalk(t *trace, h *ownRecords, request Interval) *walk {
	return &walk{trace: t, records: h, request: request, ledger: ledger{places: map[placeKey]*placeTime{}, split: map[Kind]int64{}}}
}

func (w *walk) exhausted() bool { return w.steps > maxSteps }

// timeline accounts for from..to by what g did. Before g was born, the one that
// was to start it stands in.
func (w *walk) timeline(g *goroutine, relation Relation, guess bool, from, to int64) {
	if c := g.creator; c != nil && g.created > from && c.created < g.created && !w.exhausted() && c != w.waiter() &&
		(relation == "" || relation == WaitedFor || w.owner(c, g.created) != nil) {
		w.steps++
		w.timeline(c, relation, guess, from, min(to, g.created))
		from = g.created
	}
	for i := g.find(from); from < to; i++ {
		h := hop{relation: relation, g: g, index: i, Interval: Interval{from, min(to, g.end(i))}, guess: guess}
		if relation != "" && w.exhausted() {
			h.index, h.To = -1, to
		}
		w.visit(h)
		from = h.To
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
	if h.From >= h.To {
		return
	}
	if h.index >= 0 {
		h.segment, h.g.indexed = h.g.segments[h.index], true
	}
	if len(w.path) > 0 {
		w.steps++
	}
	w.classify(&h)
	if h.kind == Pool && h.waker != nil && len(w.path) > 0 && w.samePool(&w.path[len(w.path)-1], &h) {
		// Those ahead in the same queue add nothing to the chain.
		w.followWaker(&h, true)
		return
	}
	h.roundTrip = w.startsRoundTrip(&h)
	if w.path = append(w.path, h); w.lanes != nil {
		w.lanes.add(w.path)
	}
	w.follow(&h)
	w.path = w.path[:len(w.path)-1]
}

// follow accounts for h, which is a copy of the last hop of the path.
func (w *walk) follow(h *hop) {
	whole, there := h.To-h.From, w.stack(h.wakerStack())
	switch {
	case h.kind == Running || h.kind == Runnable:
		w.chargeWithPart(whole, GC, int64(w.pauses.Within(h.Interval)))
	case (h.kind == InCall || h.kind == Network) && h.waker != nil:
		// The answer may have been there for a while, with no CPU for the goroutine that reads it.
		w.chargeWithPart(whole, Runnable, h.waker.queuedBefore(h.Interval))
	case len(w.path) >= maxChain:
		w.charge(whole, true)
	case h.kind == Lock:
		w.lock(h.g, h.index, h.Interval, assumptions{})
	case h.kind == Child:
		w.timeline(h.waker, WaitedFor, false, h.From, h.To)
	case (h.kind == Channel || h.kind == Pool) && h.waker != nil && !there.Has(frames.Transport|frames.Cancel):
		// A WaitGroup waits for exactly its last member, and a shared call for the one that makes it.
		// On a channel, anyone might have come first, so the one that did proves nothing.
		certain := h.kind == Channel && (w.stack(h.stack).Has(frames.WaitGroup) || there.Has(frames.SingleFlight))
		w.followWaker(h, !certain)
	default:
		w.charge(whole, h.kind == Pool)
	}
}

// chargeWithPart charges whole to the path, but for a part of it that counts as another kind.
func (w *walk) chargeWithPart(whole int64, kind Kind, part int64) {
	w.charge(whole-part, false)
	last := &w.path[len(w.path)-1]
	last.kind, last.call = kind, nil
	w.charge(part, false)
}

// followWaker accounts for a wait by what its waker did meanwhile. The waker is not to
// blame for the time before its own request began, nor before it asked the same pool.
func (w *walk) followWaker(h *hop, guess bool) {
	from := h.From
	if k := w.owner(h.waker, h.To); k != nil && k != w.owner(h.g, h.To) {
		from = max(from, k.From)
	}
	if h.kind == Pool {
		from = max(from, w.joinedQueue(h, from))
	}
	from = min(from, h.To)
	w.charge(from-h.From, true)
	w.timeline(h.waker, WokenBy, guess, from, h.To)
}

// joinedQueue returns when the goroutine that ended a wait for a pool last began to wait
// for that pool itself, or 0 if it did not after since.
func (w *walk) joinedQueue(wait *hop, since int64) int64 {
	g := wait.waker
	for i := g.find(wait.To - 1); i >= 0 && g.end(i) > since && !w.exhausted(); i-- {
		w.steps++
		if s := g.segments[i]; s.state().Blocked() && SameQueue(w.stack(s.stack), w.stack(wait.stack)) {
			return s.start
		}
	}
	return 0
}

func (w *walk) samePool(a, b *hop) bool {
	return a.kind == Pool && SameQueue(w.stack(a.stack), w.stack(b.stack))
}
