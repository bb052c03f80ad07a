package model

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Lane is what one goroutine did while a request ran on it or waited for it. Answers give it as it is.
type Lane struct {
	Goroutine uint64 `json:"goroutine"`
	// Relation is how it stands to the goroutine Of. The request's own have neither.
	Relation Relation `json:"relation,omitempty"`
	Of       uint64   `json:"of,omitempty"`
	// Guess says that nothing proves that it delayed the request.
	Guess bool `json:"guess,omitempty"`
	// At stands for the goroutine. Stack is where it spent its longest stretch, if that is known.
	At      Frame    `json:"at,omitzero"`
	Stack   []Frame  `json:"stack,omitempty"`
	Request *Request `json:"request,omitempty"` // that it served, if that is another
	// Duration is the sum of the stretches, without their gaps.
	Duration  time.Duration `json:"durationNs"`
	Stretches []Stretch     `json:"stretches"`
}

// Stretch is a part of a lane in one state, or several brief ones in a row. Answers give it as it is.
type Stretch struct {
	Offset   time.Duration `json:"offsetNs"`
	Duration time.Duration `json:"durationNs"`
	Kind     Kind          `json:"kind"`            // of several, the one that took the most
	Parts    int           `json:"parts,omitempty"` // if it is several
	At       Frame         `json:"at,omitzero"`
	// WokenBy is the goroutine that ended the wait, and WokenAt where it did.
	WokenBy uint64 `json:"wokenBy,omitempty"`
	WokenAt Frame  `json:"wokenAt,omitzero"`
}

const (
	maxLanes = 12
	// laneSteps bounds a lane's stretches: those under this part of the request are joined.
	laneSteps = 200
)

// laneSet collects the hops of a walk by goroutine.
type laneSet struct {
	*trace
	request Interval
	drafts  map[*goroutine]*laneDraft
}

type laneDraft struct {
	Lane
	depth   int
	longest hop
	// brief has the time of the last stretch by kind, for as long as others may join it.
	brief map[Kind]time.Duration
}

// add takes the last hop of a path. Those of one goroutine come in the order of time, but for a lock's holders.
func (s *laneSet) add(path []hop) {
	h := &path[len(path)-1]
	if h.kind == Unknown {
		return
	}
	l := s.drafts[h.g]
	if l == nil {
		l = &laneDraft{Lane: Lane{Goroutine: h.g.id, Guess: true}, depth: len(path), brief: map[Kind]time.Duration{}}
		s.drafts[h.g] = l
	}
	if len(path) > 1 && slices.ContainsFunc(path[:len(path)-1], func(waiter hop) bool { return waiter.g == h.g }) {
		return // it has this time already
	}
	l.depth, l.Duration = min(l.depth, len(path)), l.Duration+h.Length()
	l.Guess = l.Guess && slices.ContainsFunc(path, func(h hop) bool { return h.guess })
	if h.Length() > l.longest.Length() {
		if l.longest = *h; len(path) > 1 {
			l.Relation, l.Of = h.relation, path[len(path)-2].g.id
		}
	}
	l.append(s.stretchOf(h), s.request.Length()/laneSteps)
}

func (s *laneSet) stretchOf(h *hop) Stretch {
	st := Stretch{Offset: time.Duration(h.From - s.request.From), Duration: h.Length(), Kind: h.kind}
	if h.kind.HasPlace() {
		st.At = s.stack(h.stack).Place
	}
	if h.waker != nil && h.To == h.g.end(h.index) {
		st.WokenBy, st.WokenAt = h.waker.id, s.stack(h.wakerStack()).Place
	}
	return st
}

func (l *laneDraft) append(next Stretch, step time.Duration) {
	if n := len(l.Stretches); n > 0 && len(l.brief) > 0 && next.Duration < step {
		last := &l.Stretches[n-1]
		from, to := min(last.Offset, next.Offset), max(last.Offset+last.Duration, next.Offset+next.Duration)
		if to-from < 2*step {
			if l.brief[next.Kind] += next.Duration; l.brief[next.Kind] > l.brief[last.Kind] {
				last.Kind = next.Kind
			}
			*last = Stretch{Offset: from, Duration: to - from, Kind: last.Kind, Parts: max(last.Parts, 1) + 1}
			return
		}
	}
	if clear(l.brief); next.Duration < step {
		l.brief[next.Kind] = next.Duration
	}
	l.Stretches = append(l.Stretches, next)
}

// lanesOf returns the request's own goroutines and then those that took the most of its time,
// nearest first, and how many others there were.
func (m *Model) lanesOf(s *laneSet, r *Request) (lanes []Lane, omitted int) {
	drafts := slices.SortedFunc(maps.Values(s.drafts), func(a, b *laneDraft) int {
		return cmp.Or(CompareBools(a.depth > 1, b.depth > 1), cmp.Compare(b.Duration, a.Duration), cmp.Compare(a.Goroutine, b.Goroutine))
	})
	drafts = drafts[:min(len(drafts), maxLanes)]
	for _, l := range drafts {
		slices.SortStableFunc(l.Stretches, func(a, b Stretch) int { return cmp.Compare(a.Offset, b.Offset) })
	}
	slices.SortStableFunc(drafts, func(a, b *laneDraft) int {
		return cmp.Or(cmp.Compare(a.depth, b.depth), cmp.Compare(a.Stretches[0].Offset, b.Stretches[0].Offset))
	})
	for _, l := range drafts {
		h := &l.longest
		if l.At, l.Stack = s.stack(h.stack).Place, s.stack(h.stack).Frames; !l.At.User {
			l.At = cmp.Or(s.identify(h.g, h.index), l.At)
		}
		if l.depth == 1 {
			l.Relation, l.Of = "", 0
		} else if other := m.servedBy(h.g, h.Middle()); other != nil && other.ID != m.catalog.root(r.ID) {
			l.Request = other
		}
		lanes = append(lanes, l.Lane)
	}
	return lanes, len(s.drafts) - len(drafts)
}
