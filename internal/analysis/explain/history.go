package explain

import (
	"cmp"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

// history is what the events and samples say of one request.
type history struct {
	request *Request
	groups  []*callGroup
	calls   []*call // sorted by id, once the pass is over
	// longestSpan is the longest of its activities that are not calls.
	longestSpan *Request
	cpu, wall   sampleSum

	byKey map[callKey]*callGroup
}

// callGroup is the calls that one request made to the same thing from the same place.
type callGroup struct {
	// work has what they share. HTTP calls share their method and host, and not their path.
	work    event.Work
	stack   *stack // where they began
	count   int
	total   time.Duration
	longest *call
}

type callKey struct {
	name, system string
	kind         event.CallKind
	path         int
}

// call is one wait for something outside the process.
type call struct {
	interval
	id          uint64
	group       *callGroup
	name        string
	traceparent string
	failure     string
	status      int
	open        bool // it has not ended
}

func (g *callGroup) isHTTP() bool { return g.work.Method != "" }

// sampleSum adds up samples by function.
type sampleSum struct {
	total  time.Duration
	byFunc map[string]time.Duration
	top    *stack // one in the function with the most
}

func (t *sampleSum) add(r *room, s *stack, weight time.Duration) {
	t.total += weight
	name := s.place.Func
	if _, ok := t.byFunc[name]; !ok && !r.take(mapEntryBytes) {
		return
	}
	if t.byFunc == nil {
		t.byFunc = map[string]time.Duration{}
	}
	if t.byFunc[name] += weight; t.top == nil || t.byFunc[name] > t.byFunc[t.top.place.Func] {
		t.top = s
	}
}

// eachOwner calls visit for each of some activities that a record happened in.
func eachOwner[T any](c *catalog, r *event.Record, owners map[uint64]*T, visit func(*T)) {
	for id, depth := r.Activity, 0; id != 0 && depth < maxAncestors; depth++ {
		if owner := owners[id]; owner != nil {
			visit(owner)
		}
		if depth == 0 && r.Ends {
			id = r.Parent
		} else {
			id = c.parent(id)
		}
	}
}

// isOwned returns a test of whether [eachOwner] finds anyone for a record.
func isOwned[T any](c *catalog, owners map[uint64]*T) func(*event.Record) bool {
	return func(r *event.Record) (owned bool) {
		eachOwner(c, r, owners, func(*T) { owned = true })
		return owned
	}
}

func (s *study) addToHistory(h *history, r *event.Record) {
	switch schema := r.Schema; {
	case schema.IsSample() && schema.Measure == event.MeasureWall:
		h.wall.add(s.room, s.stacks.ofRecord(r.Stack), time.Duration(r.Weight()))
	case schema.IsSample() && schema.Measure == event.MeasureCPU:
		h.cpu.add(s.room, s.stacks.ofRecord(r.Stack), time.Duration(r.Weight()))
	case !r.Ends:
	case schema.Role == event.RoleCall:
		w := r.Work()
		s.addCall(h, &w, r.Stack, &call{
			interval: interval{r.When(), r.When() + int64(r.Duration)}, id: r.Activity, name: nameOf(schema, &w), failure: words.Clip(r.Failure),
		})
	case r.Activity != h.request.ID && (h.longestSpan == nil || r.Duration > h.longestSpan.Duration):
		h.longestSpan = requestOf(r)
	}
}

func (s *study) addCall(h *history, w *event.Work, at *event.Stack, c *call) {
	h.request.TraceID = cmp.Or(h.request.TraceID, w.TraceID())
	if !w.Kind.Waits() {
		return
	}
	shared := event.Work{Operation: w.Operation, System: w.System, Kind: w.Kind, Stream: w.Stream, Method: w.Method, Host: w.Host}
	if shared.Name() == "" {
		shared.Operation = c.name
	}
	stack := s.stacks.ofRecord(at)
	key := callKey{shared.Name(), w.System, w.Kind, stack.path}
	g := h.byKey[key]
	if g == nil {
		if !s.take(sizeOf[callGroup]() + sizeOf[call]() + 2*mapEntryBytes + len(key.name)) {
			return
		}
		if g = (&callGroup{work: shared, stack: stack}); h.byKey == nil {
			h.byKey = map[callKey]*callGroup{}
		}
		h.byKey[key], h.groups = g, append(h.groups, g)
	}
	size := sizeOf[call]() + len(w.Traceparent) + len(c.failure)
	if c.name == g.work.Operation {
		c.name = g.work.Operation // one copy of a statement serves all its runs
	} else {
		size += len(c.name)
	}
	c.group, c.status, c.traceparent = g, w.Status, w.Traceparent
	g.count, g.total = g.count+1, g.total+c.length()
	if g.longest == nil || c.length() > g.longest.length() {
		g.longest = c
	}
	if s.take(size) {
		appendIn(s.room, &h.calls, c)
	}
}

// finishHistories adds the calls that have not ended.
func (s *study) finishHistories() {
	for _, open := range s.catalog.sortedOpenCalls() {
		if h := s.histories[open.Request]; h != nil {
			s.addCall(h, &open.Work, open.Stack, &call{interval: interval{open.Start, open.At}, id: open.ID, name: open.Work.Name(), open: true})
		}
	}
	for _, h := range s.histories {
		slices.SortFunc(h.calls, func(a, b *call) int { return cmp.Compare(a.id, b.id) })
	}
}

// callOf returns the call that a mark stands for. The trace knows only the name of one
// that is not this request's, or whose record is missing.
func (h *history) callOf(k *mark) *call {
	if k == nil || k.Kind != activity.Client {
		return nil
	}
	if i, ok := slices.BinarySearchFunc(h.calls, k.ID, func(c *call, id uint64) int { return cmp.Compare(c.id, id) }); ok {
		return h.calls[i]
	}
	key := callKey{name: k.Name, path: -1}
	g := h.byKey[key]
	if g == nil {
		g = &callGroup{work: event.Work{Operation: k.Name}, stack: emptyStack}
		g.longest = &call{interval: k.interval, id: k.ID, group: g, name: k.Name}
		if h.byKey == nil {
			h.byKey = map[callKey]*callGroup{}
		}
		h.byKey[key] = g
	}
	return g.longest
}
