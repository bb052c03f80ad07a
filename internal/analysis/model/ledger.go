package model

import (
	"cmp"
	"maps"
	"slices"

	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
)

// ledger adds up the time that a walk charges: by the place where the request's own
// goroutine was, within that by how the chain from there ended, and within that by the
// goroutine and request that it ended in.
type ledger struct {
	places map[placeKey]*placeTime
	split  map[Kind]int64

	// A request that makes many round trips runs and queues between them. sinceRemote is
	// that time since it was last at lastRemote.
	lastRemote  *placeTime
	sinceRemote ownTime
}

// ownTime is time that a request's goroutine could run in.
type ownTime struct{ running, runnable int64 }

// placeKey tells the places where time is spent apart.
type placeKey struct {
	kind  Kind
	path  uint64
	at    Frame
	calls *CallGroup
}

// placeTime is the time that a request's own goroutine spent at one place.
type placeTime struct {
	first   hop
	last    int   // the index of the last segment counted
	call    *mark // and its call, which counts once however often it waits
	count   int
	total   int64
	between ownTime // from one visit to the next, with no other wait in between
	ends    map[endKey]*ending
}

// ending is the chains from one place that end in the same way.
type ending struct {
	endKey
	total      int64
	blamed     map[blameKey]*blame
	seen       map[gotrace.StackID]int64 // running time, by where it was sampled
	roundTrips map[gotrace.StackID]int
}

type endKey struct {
	last, proven linkKey // the last hop, and the last of those that rest on no guess
	unexplained  bool    // something unknown lies behind the last hop
}

type linkKey struct {
	depth    int
	relation Relation
	holder   string
	placeKey
}

// blame is the wait time blamed on one goroutine and the request that it served.
type blame struct {
	total, longest int64
	path           []hop // of its longest stretch
}

type blameKey struct {
	g     *goroutine
	owner *mark
}

// placeOf returns the key of a hop's place. The user's whole part of the stack counts for
// the request's own waits and for calls, since those often go through a shared helper.
func (w *walk) placeOf(h *hop) placeKey {
	key := placeKey{kind: h.kind}
	switch {
	case !h.kind.HasPlace():
	case h.call != nil && h.call.Group.Count > 0:
		key.calls = h.call.Group
	case h.relation == "" || h.kind.IsRemote():
		key.path = w.stack(h.stack).Path
	default:
		key.at = w.stack(h.stack).Place
	}
	return key
}

func (w *walk) linkOf(depth int) linkKey {
	if depth == 0 {
		return linkKey{}
	}
	h := &w.path[depth-1]
	return linkKey{depth, h.relation, h.holder, w.placeOf(h)}
}

// charge adds time to the current path.
func (w *walk) charge(d int64, unexplained bool) {
	if d <= 0 {
		return
	}
	s, last := w.chargePlace(d), &w.path[len(w.path)-1]
	key := endKey{last: w.linkOf(len(w.path)), unexplained: unexplained}
	key.proven = key.last
	if i := slices.IndexFunc(w.path, func(h hop) bool { return h.guess }); i >= 0 {
		key.proven = w.linkOf(i)
	}
	e := s.ends[key]
	if e == nil {
		e = &ending{endKey: key, blamed: map[blameKey]*blame{}, seen: map[gotrace.StackID]int64{}, roundTrips: map[gotrace.StackID]int{}}
		s.ends[key] = e
	}
	e.total += d
	if last.kind == Running && last.stack != 0 {
		e.seen[last.stack] += d
	}
	if last.roundTrip {
		e.roundTrips[last.stack]++
		last.roundTrip = false
	}

	who := blameKey{g: last.g}
	if len(w.path) > 1 {
		who.owner = w.owner(last.g, last.Middle())
	}
	b := e.blamed[who]
	if b == nil {
		b = &blame{}
		e.blamed[who] = b
	}
	b.total += d
	// A stretch with a stack says more than a longer one without.
	if d > b.longest && (last.stack != 0 || !last.kind.HasPlace()) || b.path == nil {
		b.longest, b.path = d, append(b.path[:0], w.path...)
	}
}

func (w *walk) chargePlace(d int64) *placeTime {
	own := &w.path[0]
	w.split[splitKind(own)] += d
	key := w.placeOf(own)
	s := w.places[key]
	if s == nil {
		s = &placeTime{first: *own, last: own.index - 1, ends: map[endKey]*ending{}}
		w.places[key] = s
	}
	s.total += d
	if s.last != own.index {
		var call *mark
		if own.call != nil {
			call = own.g.markAt(own.Middle())
		}
		if call != s.call || call == nil && (own.state().Blocked() || !own.kind.IsRemote()) {
			s.count++
		}
		s.last, s.call = own.index, call
	}

	switch {
	case own.kind == Running:
		w.sinceRemote.running += d
	case own.kind == Runnable:
		w.sinceRemote.runnable += d
	case own.kind.IsRemote():
		if w.lastRemote == s {
			s.between.running += w.sinceRemote.running
			s.between.runnable += w.sinceRemote.runnable
		}
		w.lastRemote, w.sinceRemote = s, ownTime{}
	}
	return s
}

// rankedPlaces returns the places, the one with the most time first. Running and queueing
// between a place's many round trips count as part of them, so long as they are brief.
func (l *ledger) rankedPlaces() []*placeTime {
	delete(l.places, placeKey{kind: Unknown})
	for _, s := range l.places {
		trips := 0
		for _, e := range s.ends {
			trips = max(trips, e.countRoundTrips())
		}
		if trips < threshold.ManyCalls || s.between.running > int64(trips)*int64(threshold.BriefWork) {
			continue
		}
		for kind, d := range map[Kind]int64{Running: s.between.running, Runnable: s.between.runnable} {
			if d > 0 {
				l.places[placeKey{kind: kind}].total -= d
				s.total += d
			}
		}
	}
	return slices.SortedFunc(maps.Values(l.places), func(a, b *placeTime) int {
		return cmp.Or(cmp.Compare(b.total, a.total), cmp.Compare(a.first.From, b.first.From), cmp.Compare(a.first.kind, b.first.kind))
	})
}

// countRoundTrips goes by the stack that began the most, since one round trip may wait at several.
func (e *ending) countRoundTrips() (n int) {
	for _, at := range e.roundTrips {
		n = max(n, at)
	}
	if g := e.last.calls; g != nil {
		return g.Count
	}
	return n
}

// largest returns the value with the greatest size. Ties go by the second result,
// so that one recording always gives one answer.
func largest[K comparable, V any](m map[K]V, size func(V) (int64, int64)) V {
	return slices.MaxFunc(slices.Collect(maps.Values(m)), func(a, b V) int {
		a1, a2 := size(a)
		b1, b2 := size(b)
		return cmp.Or(cmp.Compare(a1, b1), cmp.Compare(a2, b2))
	})
}

func (e *ending) mostBlamed() *blame {
	return largest(e.blamed, func(b *blame) (int64, int64) { return b.total, b.path[len(b.path)-1].From })
}

// mainEnding returns the ending that explains the most, and the time of all those that
// agree with it as far as it is proven.
func (s *placeTime) mainEnding() (*ending, int64) {
	proven := map[linkKey]int64{}
	for _, e := range s.ends {
		proven[e.proven] += e.total
	}
	agreeing := func(e *ending) int64 {
		if e.proven.depth > 1 {
			return proven[e.proven]
		}
		return e.total
	}
	e := largest(s.ends, func(e *ending) (int64, int64) {
		size := agreeing(e)
		if e.last.depth == 1 && e.unexplained && e.last.kind != Lock {
			size = threshold.Of(threshold.GuessedQueue, size)
		}
		return size, e.total + e.mostBlamed().longest
	})
	return e, agreeing(e)
}

// hottest returns a stack in the function where an ending was most often seen running.
func (t *trace) hottest(e *ending) gotrace.StackID {
	byFunc := map[string]int64{}
	for id, d := range e.seen {
		byFunc[t.stack(id).Place.Func] += d
	}
	var best gotrace.StackID
	for _, id := range slices.Sorted(maps.Keys(e.seen)) {
		if best == 0 || cmp.Or(cmp.Compare(byFunc[t.stack(id).Place.Func], byFunc[t.stack(best).Place.Func]), cmp.Compare(e.seen[id], e.seen[best])) > 0 {
			best = id
		}
	}
	return best
}
