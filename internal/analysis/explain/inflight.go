package explain

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

// locate says where the study's requests in flight are: by the trace, or else by the process.
func (s *study) locate() {
	for _, r := range s.requests {
		if k := s.marks[r.ID]; r.InFlight && k != nil && k.starter != nil {
			s.locateByTrace(r, k)
		}
	}
	s.source.locateByProcess(s.catalog, s.stacks, s.requests)
	s.adoptGoroutines()
}

func (s *study) locateByTrace(r *Request, k *mark) {
	g := k.starter
	now := g.find(min(r.interval().to, s.run.to-1))
	if now < 0 || g.segments[now].state() <= frames.Gone {
		return
	}
	// A running goroutine is where it was last seen.
	for i := now; i >= 0 && g.end(i) > k.from; i-- {
		if id := g.segments[i].stack; id != 0 {
			r.place(s.stack(id), g.segments[now].state())
			return
		}
	}
}

func (r *Request) place(at *stack, state frames.State) {
	r.stack, r.Stack, r.State = at, at.output, kindOfState[state]
}

func (s *Source) locateByProcess(c *catalog, table *stackTable, requests []*Request) {
	unplaced := func(r *Request) bool { return r.InFlight && r.stack == nil }
	if s.Stacks == nil || !slices.ContainsFunc(requests, unplaced) {
		return
	}
	stacks, err := s.Stacks(s.Memory)
	if err != nil {
		c.note("Some requests in flight have no stack: %v.", err)
	}
	// The runtime's frames tell the state. The trace's stacks start after them.
	trimmed := map[*event.Stack]*stack{}
	for _, r := range requests {
		found := stacks[r.ID]
		if found == nil || !unplaced(r) {
			continue
		}
		if trimmed[found] == nil {
			first := slices.IndexFunc(found.Frames, func(f event.Frame) bool { return !frames.Is(f.Func, frames.Parking) })
			trimmed[found] = table.describe(found.Frames[max(first, 0):])
		}
		r.place(trimmed[found], frames.StateOf(found.Frames))
	}
}

// adoptGoroutines gives a request that is older than the trace, and so has no mark in it, a
// goroutine that waited throughout at the very place where the request is now.
func (s *study) adoptGoroutines() {
	byPath := map[int]*goroutine{}
	for _, r := range s.requests {
		if r.stack == nil || r.stack == emptyStack || s.marks[r.ID] != nil {
			continue
		}
		if len(byPath) == 0 {
			byPath[0] = nil
			s.eachStuck(func(g *goroutine, at *stack) {
				if old := byPath[at.path]; s.owner(g, s.run.to) == nil && (old == nil || g.id < old.id) {
					byPath[at.path] = g
				}
			})
		}
		if g := byPath[r.stack.path]; g != nil {
			s.marks[r.ID] = &mark{Mark: activity.Mark{ID: r.ID, Kind: activity.Request}, interval: interval{0, math.MaxInt64}, starter: g}
		}
	}
}

// eachStuck visits the goroutines that were in one wait for all of the last run.
func (m *model) eachStuck(visit func(*goroutine, *stack)) {
	for _, g := range m.goroutines {
		if m.waitedThroughout(g) {
			visit(g, m.stack(g.segments[g.find(m.run.to-1)].stack))
		}
	}
}

// earlier finds the handlers that have waited throughout the end of the trace, and
// that none of the given requests accounts for.
func (s *study) earlier(known []*Request) []Earlier {
	placed := map[int]bool{}
	for _, r := range known {
		if r.stack != nil {
			placed[r.stack.path] = true
		}
	}
	// A handler with an id is a request in flight, which the process can place if it is there.
	lost := s.source.Stacks == nil || slices.ContainsFunc(known, func(r *Request) bool { return r.InFlight && r.stack == nil })
	var found []Earlier
	commonest := slices.Collect(maps.Keys(s.waiting))
	slices.SortFunc(commonest, func(a, b gotrace.StackID) int { return cmp.Or(s.waiting[b]-s.waiting[a], cmp.Compare(a, b)) })
	for _, id := range commonest {
		at := s.stack(id)
		if at.has(frames.Handler) && !at.has(frames.OurRoute) && (!at.has(frames.OurRequest) || lost && !placed[at.path]) {
			state := s.parser.Stacks[id].Wait
			found = append(found, Earlier{
				Count: s.waiting[id], State: kindOfState[state], Stack: at.output,
				stack: at, stuck: !s.stacks.program.IsLongPoll(at.frames, state) && state != frames.Sleep,
			})
		}
	}
	slices.SortStableFunc(found, func(a, b Earlier) int { return compareBools(b.stuck, a.stuck) })
	return found
}

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

// earlierCache remembers the earlier handlers of running sessions for a while. Finding
// them takes a look at every goroutine, which is too much for each poll of a list.
var earlierCache struct {
	sync.Mutex
	entries map[int64]earlierEntry // by the session's start
}

type earlierEntry struct {
	found []Earlier
	until time.Time
}

// cachedEarlier returns what find returned lately, or else calls it.
func cachedEarlier(session int64, find func() ([]Earlier, error)) ([]Earlier, error) {
	const shortest, longest, restFactor = 2 * time.Second, 30 * time.Second, 100
	c := &earlierCache
	c.Lock()
	defer c.Unlock()
	began := time.Now()
	maps.DeleteFunc(c.entries, func(_ int64, e earlierEntry) bool { return began.After(e.until) })
	if e, ok := c.entries[session]; ok {
		return e.found, nil
	}
	found, err := find()
	if err != nil {
		return nil, err
	}
	if c.entries == nil {
		c.entries = map[int64]earlierEntry{}
	}
	c.entries[session] = earlierEntry{found, time.Now().Add(min(max(restFactor*time.Since(began), shortest), longest))}
	return found, nil
}
