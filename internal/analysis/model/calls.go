package model

import (
	"cmp"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/words"
)

// ownRecords is what the events and samples of one request say.
type ownRecords struct {
	request *Request
	groups  []*CallGroup
	byKey   map[callKey]*CallGroup
	calls   []*Call // sorted by id, once the pass is over
	// lastOpenCall is the latest of those that have not ended.
	lastOpenCall *Call
	// longestSpan is the longest of its activities that are not calls.
	longestSpan *Request
	cpu, wall   SampleSum
}

// CallGroup is the calls that one request made to the same thing from the same place.
type CallGroup struct {
	// Work has what they share. HTTP calls share their method and host, and not their path.
	Work  event.Work
	Stack *Stack // where they began
	// Count is 0 for calls that only the trace tells of, by their name.
	Count int

	total   time.Duration
	longest *Call
}

type callKey struct {
	name, system string
	kind         event.CallKind
	path         uint64
	onlyTraced   bool
}

// Call is one wait for something outside the process.
type Call struct {
	Interval
	Group       *CallGroup
	Name        string
	Traceparent string
	Failure     string
	Status      int
	Open        bool // it has not ended
	// Canceled says why its context ended, if it did. Only the calls of [Trouble] have it.
	Canceled *Cancellation

	id    uint64
	stack *Stack // its own, which inside a library may differ from its group's
}

// IsHTTP reports whether they are HTTP requests.
func (g *CallGroup) IsHTTP() bool { return g.Work.Method != "" }

// SampleSum adds up a request's samples by function.
type SampleSum struct {
	Total time.Duration
	Top   *Stack // one in the function with the most, or nil

	byFunc map[string]time.Duration
}

func (t *SampleSum) add(r *room, s *Stack, weight time.Duration) {
	t.Total += weight
	name := s.Place.Func
	if put(r, &t.byFunc, name, t.byFunc[name]+weight) && (t.Top == nil || t.byFunc[name] > t.byFunc[t.Top.Place.Func]) {
		t.Top = s
	}
}

func (m *Model) addOwn(own *ownRecords, r *event.Record) {
	switch schema := r.Schema; {
	case schema.IsSample() && schema.Measure == event.MeasureWall:
		own.wall.add(m.trace.room, m.stacks.ofRecord(r.Stack), time.Duration(r.Weight()))
	case schema.IsSample() && schema.Measure == event.MeasureCPU:
		own.cpu.add(m.trace.room, m.stacks.ofRecord(r.Stack), time.Duration(r.Weight()))
	case !r.Ends:
	case schema.Role == event.RoleCall:
		w := r.Work()
		m.addCall(own, &w, r.Stack, Call{Interval: intervalOf(r), id: r.Activity, Name: nameOf(schema, &w), Failure: words.Clip(r.Failure)})
	case r.Activity != own.request.ID && (own.longestSpan == nil || r.Duration > own.longestSpan.Duration):
		own.longestSpan = requestOf(r)
	}
}

func (m *Model) addCall(own *ownRecords, w *event.Work, at *event.Stack, c Call) {
	own.request.TraceID = cmp.Or(own.request.TraceID, w.TraceID())
	if !w.Kind.Waits() {
		return
	}
	room := m.trace.room
	shared := event.Work{Operation: w.Operation, System: w.System, Kind: w.Kind, Stream: w.Stream, Method: w.Method, Host: w.Host}
	if shared.Name() == "" {
		shared.Operation = c.Name
	}
	stack := m.stacks.ofRecord(at)
	key := callKey{name: shared.Name(), system: w.System, kind: w.Kind, path: stack.Path}
	g := own.byKey[key]
	if g == nil {
		if g = allocate(room, CallGroup{Work: shared, Stack: stack}, len(key.name)); g == nil || !put(room, &own.byKey, key, g) {
			return
		}
		own.groups = append(own.groups, g)
	}
	texts := len(w.Traceparent) + len(c.Failure)
	if c.Name == g.Work.Operation {
		c.Name = g.Work.Operation // one copy of a statement serves all its runs
	} else {
		texts += len(c.Name)
	}
	c.Group, c.Status, c.Traceparent, c.stack = g, w.Status, w.Traceparent, stack
	g.Count, g.total = g.Count+1, g.total+c.Length()
	if g.longest == nil || c.Length() > g.longest.Length() {
		g.longest = new(c)
	}
	if kept := allocate(room, c, texts); kept != nil {
		if push(room, &own.calls, kept) && c.Open {
			own.lastOpenCall = kept
		}
	}
}

// addOpenCalls gives the chosen requests their calls that have not ended.
func (m *Model) addOpenCalls() {
	for _, open := range m.catalog.sortedOpenCalls() {
		if own := m.records[open.Request]; own != nil {
			m.addCall(own, &open.Work, open.Stack, Call{Interval: Interval{open.Start, open.At}, id: open.ID, Name: open.Work.Name(), Open: true})
		}
	}
	for _, own := range m.records {
		slices.SortFunc(own.calls, func(a, b *Call) int { return cmp.Compare(a.id, b.id) })
	}
}

// callOf returns the call that a mark stands for. The trace knows only the name of one
// that is not this request's, or whose record is missing.
func (own *ownRecords) callOf(k *mark) *Call {
	if k == nil || k.Kind != activity.Client {
		return nil
	}
	if i, ok := slices.BinarySearchFunc(own.calls, k.ID, func(c *Call, id uint64) int { return cmp.Compare(c.id, id) }); ok {
		return own.calls[i]
	}
	key := callKey{name: k.Name, onlyTraced: true}
	if own.byKey[key] == nil {
		g := &CallGroup{Work: event.Work{Operation: k.Name}, Stack: NoStack}
		g.longest = &Call{Interval: k.Interval, id: k.ID, Group: g, Name: k.Name}
		if own.byKey == nil {
			own.byKey = map[callKey]*CallGroup{}
		}
		own.byKey[key] = g
	}
	return own.byKey[key].longest
}

func anyCall(*CallGroup) bool { return true }

// timeInCalls returns how much of the request's time lay in at least one of some calls.
func (own *ownRecords) timeInCalls(wanted func(*CallGroup) bool) time.Duration {
	var spans []Interval
	for _, c := range own.calls {
		if wanted(c.Group) {
			spans = append(spans, c.Interval)
		}
	}
	return Merge(spans).Within(own.request.Interval())
}
