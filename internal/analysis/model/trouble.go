package model

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/event"
)

// Trouble is what went wrong inside requests and outside them, whatever they answered. It takes a pass
// of its own, since only the first tells which request a span is part of. A quiet recording needs none.
type Trouble struct {
	// Targets has what was called, and Logs the lines that logged errors, in the order of their first.
	Targets []*Target
	Logs    []*ErrorLog
	// SawCall and SawLog say that the recording has any at all.
	SawCall, SawLog bool

	seen    bool // the first pass met some
	read    bool
	paths   WorkKeys
	targets map[targetKey]*Target
	logs    map[logKey]*ErrorLog
	// open has the trouble of each request that has not ended, and under 0 that of no request.
	open     map[uint64]*openTrouble
	canceled awaitedCancellations // of calls
	// waiting counts what open holds. It is charged to room, which is given up whenever open is emptied.
	waiting int
	room    *room
}

// IsWhole reports whether there was time to read all of it.
func (t *Trouble) IsWhole() bool { return !t.seen || t.read }

type openTrouble struct {
	calls attemptList
	logs  []*ErrorLog
}

// maxWaiting bounds the trouble that waits for its request to end.
const maxWaiting = 4096

// Recurrence is when something happened.
type Recurrence struct {
	Interval // from the first time to the last
	Count    int
	// Moments counts a burst as one.
	Moments int

	momentBegan int64
}

func (r *Recurrence) add(at int64) {
	if r.Count == 0 {
		r.Interval = Interval{at, at}
	}
	if r.Count == 0 || at-r.momentBegan >= int64(threshold.Burst) {
		r.Moments, r.momentBegan = r.Moments+1, at
	}
	r.Count, r.To = r.Count+1, max(r.To, at)
}

// Period returns the mean time from one to the next.
func (r *Recurrence) Period() time.Duration { return r.Length() / time.Duration(max(r.Count-1, 1)) }

// Affected is the requests in which some trouble happened.
type Affected struct {
	Endpoints []*Endpoint // the first few
	// Ended counts those that ended in the recording, and Failed those of them that failed.
	Ended, Failed int
	Example       *Request

	last uint64
}

const maxAffectedEndpoints = 16

// add reports whether the request is new.
func (a *Affected) add(r *Request) bool {
	if r == nil || r.ID == a.last {
		return false
	}
	a.last = r.ID
	a.Merge(Affected{Endpoints: []*Endpoint{r.Endpoint}, Ended: 1, Example: r})
	if r.Failed() {
		a.Failed++
	}
	return true
}

// Merge adds other requests. One that is in both counts twice.
func (a *Affected) Merge(other Affected) {
	a.Ended, a.Failed = a.Ended+other.Ended, a.Failed+other.Failed
	if a.Example == nil {
		a.Example = other.Example
	}
	for _, e := range other.Endpoints {
		if e != nil && len(a.Endpoints) < maxAffectedEndpoints && !slices.Contains(a.Endpoints, e) {
			a.Endpoints = append(a.Endpoints, e)
		}
	}
}

// isTrouble reports whether a record is a call that did not succeed, or an error that was logged.
func isTrouble(r *event.Record) bool {
	if r.Schema.Role == event.RoleCall {
		return outcomeOf(r.Failure, int(r.IntField("status", event.KindInt32))) > Abandoned
	}
	return r.Schema.Role == event.RoleLog && (r.Schema.Level <= event.Error || r.Schema.Level == event.Informational && event.ReadsAsError(r.TextField("message")))
}

// note takes a record in the first pass.
func (t *Trouble) note(r *event.Record) {
	t.SawCall, t.SawLog = t.SawCall || r.Schema.Role == event.RoleCall || isCancellation(r), t.SawLog || r.Schema.Role == event.RoleLog
	t.seen = t.seen || isTrouble(r)
}

func (m *Model) readTrouble(ctx context.Context) error {
	t := &m.Trouble
	if t.seen = t.seen || m.Cancellations.leftRunning; !t.seen {
		return nil
	}
	t.room = newRoom(m.source.Memory)
	defer func() { t.room.close() }()
	needsStack := func(r *event.Record) bool {
		return isTrouble(r) || m.Cancellations.leftRunning && (r.Schema.Role == event.RoleCall || isCancellation(r))
	}
	_, err := m.source.scan(ctx, event.ReadOptions{NeedsStack: needsStack}, func(r *event.Record) {
		switch role := r.Schema.Role; {
		case r.Time > m.catalog.last: // a session has gone on since the first pass
		case role == event.RoleRequest && r.Ends:
			m.settleRequest(r)
		case !m.Query.Range.Contains(r.When()):
		case isCancellation(r):
			if c := m.stacks.cancellationOf(r); c.Call != "" {
				t.canceled.keep(m.room, r.Activity, c)
				m.countOutrun(c, r)
			}
		case role == event.RoleCall && r.Ends:
			m.countCall(r)
		case role == event.RoleLog && isTrouble(r):
			m.countErrorLog(r)
		}
		if t.waiting >= maxWaiting || t.room.refused() {
			m.settleAll()
		}
	})
	m.settleAll()
	t.read = err == nil
	return err
}

// troubleOf returns the place for more trouble of a request's, or nil if there is no room.
func (t *Trouble) troubleOf(request uint64) *openTrouble {
	if t.waiting++; t.open[request] == nil {
		if added := allocate(t.room, openTrouble{}, 0); added != nil {
			put(t.room, &t.open, request, added)
		}
	}
	return t.open[request]
}

func (m *Model) settleRequest(r *event.Record) {
	open := m.Trouble.open[r.Activity]
	if open == nil {
		return
	}
	w, request := r.Work(), requestOf(r)
	request.Endpoint = m.catalog.endpoints[m.catalog.keys.Of(&w)]
	m.settle(open, r.Activity, request)
	delete(m.Trouble.open, r.Activity)
}

// settleAll counts the trouble that waits without its requests.
func (m *Model) settleAll() {
	t := &m.Trouble
	for _, id := range slices.Sorted(maps.Keys(t.open)) {
		m.settle(t.open[id], id, nil)
	}
	t.room.close()
	t.open, t.waiting, t.room = nil, 0, newRoom(m.source.Memory)
}

// settle counts the trouble of one activity. request is nil unless that was a request, and has ended.
func (m *Model) settle(open *openTrouble, id uint64, request *Request) {
	for _, a := range open.calls {
		a.target.settle(m.room, a, id != 0, request)
	}
	for _, l := range open.logs {
		l.Affected.add(request)
	}
}
