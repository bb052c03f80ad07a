package model

import (
	"cmp"
	"hash/maphash"

	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/words"
)

// Target is the calls that ask one peer the same thing: a statement, a command, an RPC, or a method and a path's shape.
type Target struct {
	Work event.Work
	// Calls counts every attempt that was not abandoned.
	Calls       int
	LastSuccess int64
	// Broken, Refused and Absent are the calls that ended in those ways.
	Broken, Refused, Absent Unsuccessful
	// Mended counts the broken calls that a retry made good, and MaybeMended those after which
	// the same call succeeded, though that may have been for another item or another request.
	Mended, MaybeMended int
	Retried             Retried
}

// Unsuccessful is the calls to a [Target] that ended in one way.
type Unsuccessful struct {
	Recurrence
	Affected
	// Call is of the commonest sort, if more than half are of one. It is nil if there was no room.
	Call *Call

	votes int
}

// Retried is the calls to a [Target] that failed again when their request repeated them.
type Retried struct {
	Affected
	// Calls counts them, Attempts all that they took, and Lost those that never succeeded.
	Calls, Attempts, Lost int
	// Longest has a few of those that took the most attempts, and so all took the same number.
	Longest []*Attempts
	// Traced counts the failed requests among them that came with a trace, and Distinct counts once
	// those with the same trace and path. So the two differ where a caller retries as well.
	Traced, Distinct int

	traces map[uint64]bool
}

const (
	maxTargets = 1024
	maxLongest = 15
	maxTraces  = 512
)

type targetKey struct{ system, method, host, name string }

// targetOf returns nil if there is no room for a new one.
func (m *Model) targetOf(schema *event.Schema, w *event.Work, succeeded bool) *Target {
	t := &m.Trouble
	shared := event.Work{System: w.System, Method: w.Method, Host: w.Host, Operation: w.Operation, Stream: w.Stream}
	if w.Operation == "" && w.Path != "" {
		shared.Path = t.paths.shapeOf(w.Path)
	} else if w.Name() == "" {
		shared.Operation = nameOf(schema, w)
	}
	key := targetKey{w.System, w.Method, w.Host, cmp.Or(shared.Operation, shared.Path)}
	// Half of the places are kept for what fails.
	if n := len(t.Targets); t.targets[key] == nil && n < maxTargets && (!succeeded || n < maxTargets/2) {
		added := allocate(m.room, Target{Work: shared}, len(key.host)+len(key.name)+4*(2*usualTexts+sizeOf[Request]()+sizeOf[Call]()+sizeOf[CallGroup]()))
		if added != nil && put(m.room, &t.targets, key, added) {
			t.Targets = append(t.Targets, added)
		}
	}
	return t.targets[key]
}

// countCall takes a record that ends a call.
func (m *Model) countCall(r *event.Record) {
	t, w := &m.Trouble, r.Work()
	outcome, canceled := outcomeOf(r.Failure, w.Status), t.canceled.take(m.room, r.Activity)
	// A call that was cancelled may fail with any text, such as its context's cause.
	if w.Kind != event.RoundTrip || outcome == Abandoned || canceled != nil && !canceled.IsTimeout() {
		return
	}
	if outcome == Succeeded {
		m.noteAnswer(m.catalog.root(r.Parent), r)
	}
	target := m.targetOf(r.Schema, &w, outcome == Succeeded)
	if target == nil {
		return
	}
	target.Calls++
	request := m.catalog.root(r.Parent)
	c := &Call{Interval: intervalOf(r), Name: words.Clip(nameOf(r.Schema, &w)), Failure: words.Clip(r.Failure), Status: w.Status, Canceled: canceled, stack: NoStack}
	if outcome == Succeeded {
		target.LastSuccess = c.To
	} else {
		c.stack = m.stacks.ofRecord(r.Stack)
		c.Group = &CallGroup{Work: target.Work, Stack: c.stack}
		target.endedAs(outcome).count(c)
	}
	if open := t.open[request]; open != nil && open.calls.extend(t.room, c, w.System) != nil || outcome == Succeeded {
		return
	}
	if open := t.troubleOf(request); open != nil && t.room.take(sizeOf[Call]()+sizeOf[CallGroup]()+len(c.Name)+len(c.Failure)) {
		if a := open.calls.begin(t.room, c); a != nil {
			a.target = target
		}
	}
}

func (t *Target) endedAs(outcome Outcome) *Unsuccessful {
	switch outcome {
	case Absent:
		return &t.Absent
	case Refused:
		return &t.Refused
	}
	return &t.Broken
}

func (u *Unsuccessful) count(c *Call) {
	u.Recurrence.add(c.To)
	switch {
	case u.votes == 0:
		u.Call, u.votes = c, 1
	case c.Status == u.Call.Status && c.Group.Stack.Place == u.Call.Group.Stack.Place:
		u.votes++
	default:
		u.votes--
	}
}

// settle counts attempts that are over. owned says that they were all made for one request or span.
func (t *Target) settle(r *room, a *Attempts, owned bool, request *Request) {
	outcome := outcomeOf(a.First.Failure, a.First.Status)
	if !a.Mended || !a.isRetry() {
		t.endedAs(outcome).Affected.add(request)
	}
	retry := owned && a.isRetry() // outside a request, the next call may be anyone's
	switch {
	case outcome != Broken:
		return
	case a.Mended && retry:
		t.Mended += a.Failures()
	case a.Mended && (owned || a.Failures() < threshold.Failures):
		t.MaybeMended += a.Failures()
	}
	if retry && a.Failures() > 1 {
		t.Retried.count(r, a, request)
	}
}

var traceSeed = maphash.MakeSeed()

func (t *Retried) count(r *room, a *Attempts, request *Request) {
	t.Calls, t.Attempts = t.Calls+1, t.Attempts+a.Count
	if !a.Mended {
		t.Lost++
	}
	if len(t.Longest) > 0 && a.Count > t.Longest[0].Count {
		for _, shorter := range t.Longest {
			r.giveBack(shorter.size())
		}
		t.Longest = nil
	}
	if n := len(t.Longest); (n == 0 || n < maxLongest && a.Count == t.Longest[0].Count) && r.take(a.size()) {
		t.Longest = append(t.Longest, a)
	}
	if t.add(request) && request.Failed() && request.TraceID != "" && len(t.traces) < maxTraces {
		put(r, &t.traces, maphash.String(traceSeed, request.TraceID+request.Name+request.Path), true)
		t.Traced, t.Distinct = t.Traced+1, len(t.traces)
	}
}
