package model

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/event"
)

// What one request's timeline holds at most.
const (
	maxEntries = 500
	maxCalls   = 1000
)

// Timeline is what a request did, in order.
type Timeline struct {
	Entries []Entry
	Calls   []CallEntry
	// These count what was left out at the end.
	EntriesOmitted, CallsOmitted int

	request *Request
	stacks  *stackTable
	room    *room
}

// Entry is an event, an activity or a run of CPU samples in one function.
type Entry struct {
	Offset, Duration time.Duration
	Schema           *event.Schema
	Fields           map[string]any // nil for samples
	Stack            *Stack
	Activity         *Request // that it ends, or nil
	Kind             event.CallKind
	Canceled         *Cancellation // that it tells of, or nil
}

// CallEntry is one call that a request made. Answers give it as it is.
type CallEntry struct {
	ID        uint64        `json:"id"`
	Offset    time.Duration `json:"offsetNs"`
	Duration  time.Duration `json:"durationNs"`
	Kind      string        `json:"kind"` // call, pool, connection or transaction
	Name      string        `json:"name"`
	Operation string        `json:"operation,omitempty"`
	System    string        `json:"system,omitempty"`
	Status    int           `json:"status,omitempty"`
	Failure   string        `json:"failure,omitempty"`
	InFlight  bool          `json:"inFlight,omitempty"`
	At        Frame         `json:"at,omitzero"`
}

var callKindNames = map[event.CallKind]string{event.PoolWait: "pool", event.PoolHold: "connection", event.Transaction: "transaction"}

// ReadDetails is the last pass. It names the other requests that turned up as causes, and gives
// some delays their timelines. Those are by far their largest part, so only what is shown gets one.
func (m *Model) ReadDetails(ctx context.Context, shown ...*Delay) error {
	if len(shown)+len(m.others) == 0 || m.Limits.OutOfTime {
		return nil
	}
	room, byID := newRoom(m.source.Memory), map[uint64]*Timeline{}
	stacks := &stackTable{program: m.Program, room: room}
	for _, d := range shown {
		d.Timeline = &Timeline{Calls: []CallEntry{}, request: d.Request, stacks: stacks, room: room}
		byID[d.Request.ID] = d.Timeline
	}
	if _, err := m.source.scan(ctx, event.ReadOptions{NeedsStack: isOwned(&m.catalog, byID)}, func(r *event.Record) {
		m.describeOther(r)
		eachOwner(&m.catalog, r, byID, func(t *Timeline) { t.add(r) })
	}); err != nil {
		return err
	}
	for _, open := range m.catalog.sortedOpenCalls() {
		if t := byID[open.Request]; t != nil {
			t.addCall(&open.Work, open.Stack, Interval{open.Start, open.At}, CallEntry{ID: open.ID, Name: open.Work.Name(), InFlight: true})
		}
	}
	for _, t := range byID {
		slices.SortStableFunc(t.Entries, func(a, b Entry) int { return cmp.Compare(a.Offset, b.Offset) })
		slices.SortStableFunc(t.Calls, func(a, b CallEntry) int { return cmp.Compare(a.Offset, b.Offset) })
	}
	return nil
}

func (t *Timeline) add(r *event.Record) {
	if r.Schema.IsSample() && r.Schema.Measure != event.MeasureCPU || r.Ends && r.Activity == t.request.ID {
		return
	}
	e := Entry{Offset: time.Duration(r.When() - t.request.Interval().From), Schema: r.Schema, Stack: t.stacks.ofRecord(r.Stack)}
	switch n := len(t.Entries); {
	case r.Schema.IsSample() && n > 0 && t.Entries[n-1].Schema.IsSample() && t.Entries[n-1].Stack.Place.Func == e.Stack.Place.Func:
		t.Entries[n-1].Duration += time.Duration(r.Weight())
		return
	case r.Schema.IsSample():
		e.Duration = time.Duration(r.Weight())
	case isCancellation(r):
		e.Canceled = t.stacks.cancellationOf(r)
	case r.Ends:
		a, w := requestOf(r), r.Work()
		e.Activity, e.Duration, e.Kind = a, a.Duration, w.Kind
		if r.Schema.Role == event.RoleCall {
			t.addCall(&w, r.Stack, a.Interval(), CallEntry{ID: a.ID, Name: a.Name, Failure: a.Failure})
		}
		// Every statement takes a connection, which is of interest only if that took time.
		if w.Kind == event.PoolHold || w.Kind == event.PoolWait && a.Duration < threshold.LongWait {
			return
		}
	}
	// Fields become a map, and an answer copies their texts.
	fields := len(r.Schema.Fields)*entrySize[string, any]() + sizeOf[Request]() + 2*len(r.Payload)
	if len(t.Entries) == maxEntries || !t.room.take(fields) || !push(t.room, &t.Entries, e) {
		t.EntriesOmitted++
	} else if !r.Schema.IsSample() {
		t.Entries[len(t.Entries)-1].Fields = r.Values()
	}
}

func (t *Timeline) addCall(w *event.Work, at *event.Stack, in Interval, c CallEntry) {
	c.Offset, c.Duration, c.At = time.Duration(in.From-t.request.Interval().From), in.Length(), t.stacks.ofRecord(at).Place
	c.Kind, c.Operation, c.System, c.Status = cmp.Or(callKindNames[w.Kind], "call"), w.Operation, w.System, w.Status
	if len(t.Calls) == maxCalls || !t.room.take(2*len(c.Name)+len(c.Failure)) || !push(t.room, &t.Calls, c) {
		t.CallsOmitted++
	}
}
