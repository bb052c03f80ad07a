package model

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/diagpipe/diagpipe/internal/analysis/trend"
	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// Build reads a recording. The model stays charged to src.Memory until that is closed.
func Build(ctx context.Context, src *Source, q Query) (*Model, error) {
	q.Limit = cmp.Or(q.Limit, DefaultLimit)
	m := &Model{Query: q, EarlierDeath: src.EarlierDeath, source: src, room: newRoom(src.Memory), catalog: catalog{slowest: ranking{limit: q.Limit}, slowestInferred: ranking{limit: q.Limit}}}
	time, err := m.readEvents(ctx)
	if err != nil {
		return nil, err
	}
	inTime, cancel := time.afterFirstPass(ctx)
	defer cancel()
	if q.isListing() {
		err = m.locateListed(ctx)
	} else if err = m.study(inTime); err != nil && inTime.Err() != nil && ctx.Err() == nil {
		m.Limits.OutOfTime, m.Requests, m.Delays, err = true, nil, nil, nil
	}
	m.Census.finish()
	m.Waits.tellGroups()
	m.finishOpeners()
	m.Limits.NoRoomForEvents = m.room.refused()
	m.Limits.NoRoomForTrace = m.Limits.NoRoomForTrace || m.stacks.room.refused()
	return m, err
}

// readEvents is the first pass. It returns the time that is allowed for all of them.
func (m *Model) readEvents(ctx context.Context) (time allowance, err error) {
	src, q := m.source, &m.Query
	options := event.ReadOptions{Bulk: src.Running == nil, NeedsBulk: listsUnended, Polling: q.isListing(), Focus: q.focus(), NeedsStack: m.needsStack}
	if src.Running != nil {
		m.askProcess(src.Running)
		if !q.wants(Delays) {
			options.Range = q.Range
		}
	}
	reader, done, err := src.Read(ctx, options)
	if err != nil {
		return time, err
	}
	defer done()
	m.Program = frames.For(reader.Info().Process)
	m.stacks = &stackTable{program: m.Program, room: newRoom(src.Memory)}
	m.Census.stacks, m.Census.room, m.Samples.room = m.stacks, m.room, m.room
	if src.Hurried {
		time = newAllowance(reader.Info())
	}
	for r, err := range event.Records(reader) {
		if err != nil {
			return time, err
		}
		m.add(r)
		if r.Schema.Role == event.RoleCounters && len(m.Counters.Readings) >= trend.MinPoints && time.isSpent() {
			m.Limits.PartlyRead = true
			break
		}
	}
	m.Info = reader.Info()
	// The samples of a profile are of all its time, however few they are.
	if m.Span.From == 0 || m.Info.Origin() == event.FromProfile && m.Query.Range == (event.Range{}) {
		m.Span = Interval{m.Info.Start, m.Info.End}
	}
	m.Counters.Span = m.Span.Length()
	m.Descriptors.finish()
	if m.catalog.stale {
		_, err = src.scan(ctx, event.ReadOptions{Focus: q.focus(), NeedsStack: event.NoStacks}, m.dropEnded)
	}
	m.finishCatalog()
	m.finishWaits()
	return time, err
}

// countsGoroutines reports whether the first pass reads the counts of goroutines.
func (q *Query) countsGoroutines() bool {
	return q.wants(Suspects|Goroutines) || q.wants(Delays) && q.AsksNow()
}

func (m *Model) needsStack(r *event.Record) bool {
	switch q := &m.Query; {
	case !q.Range.Contains(r.When()):
		return false
	case r.Schema.Measure == event.MeasureGoroutines:
		return q.countsGoroutines()
	case r.Schema.Provider == event.WaitsProvider:
		return !q.isListing()
	default:
		return q.wants(Health) && (r.Schema.IsSample() && r.Schema.Measure != event.MeasureWall || wentWrong(r) || isCancellation(r))
	}
}

func (m *Model) add(r *event.Record) {
	if r.Schema.Bulk {
		m.addAttachment(r)
		return
	}
	m.catalog.last = r.Time
	if lost, cause := r.Lost(); cause == event.CauseEvicted {
		m.Limits.Evicted += lost
	} else {
		m.Limits.Dropped += lost
	}
	if r.Ends {
		m.addEnded(r)
	}
	if !r.Schema.IsEvent() || !m.Query.Range.Contains(r.When()) {
		return
	}
	m.Span = Interval{cmp.Or(m.Span.From, r.Time), r.Time}
	switch {
	case r.Schema.Measure == event.MeasureGoroutines && r.Schema.IsSample():
		if m.Query.countsGoroutines() {
			m.Census.addCount(r)
		}
	case r.Schema.Provider == event.WaitsProvider:
		if !m.Query.isListing() {
			m.Waits.add(r)
			m.addQueue(r)
		}
	case m.Query.wants(Health):
		m.addHealth(r)
	case r.Schema.Role == "" && !m.Query.isListing():
		m.addDeath(r)
	}
}

func (m *Model) addHealth(r *event.Record) {
	switch r.Schema.Provider {
	case event.ContextProvider:
		m.addCancellation(r)
		return
	case event.DescriptorsProvider:
		m.Descriptors.add(m.room, r)
		return
	case event.MemoryProvider:
		m.Outside.add(r)
		return
	case event.HoldersProvider:
		m.HeapWalks.add(r)
		return
	}
	switch r.Schema.Role {
	case event.RoleCounters:
		m.Counters.add(m.room, r)
	case event.RoleSample:
		m.Samples.add(m.Program, r)
		m.CPUPaths.add(m.room, m.Program, r)
	case event.RoleLog:
		m.Logs.add(r)
	case "":
		m.addDeath(r)
	}
	m.Trouble.note(r)
	if r.Schema.Role != event.RoleRequest && wentWrong(r) {
		m.addClue(r)
	}
}

func (m *Model) addDeath(r *event.Record) {
	if d, ok := death.Read(r); ok {
		m.Death = d
	}
}

// study makes the passes that follow single goroutines and requests.
func (m *Model) study(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if m.Query.wants(Health) && m.Query.wants(Delays) {
		if err := m.readTrouble(ctx); err != nil {
			return err
		}
	}
	if !m.Query.wants(Delays) {
		m.Requests = inFlight(m.choose(m.Query.Limit))
		return m.readTrace(ctx, m.reach(), false, event.ReadOptions{})
	}
	if err := m.readTraceOfSlowest(ctx); err != nil {
		return err
	}
	for _, r := range m.Requests {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		m.Delays = append(m.Delays, m.delayOf(m.records[r.ID]))
	}
	err := m.findHolds(ctx)
	m.Limits.NoRoomForTrace = m.trace.incomplete
	return err
}

// reach decides how much of the execution trace the census is to see. Parsing the trace is most
// of the cost of a model, so all of it is read only where that can add something.
func (m *Model) reach() reach {
	q, counted := &m.Query, len(m.Census.times) > 0
	switch {
	case q.wants(Goroutines), counted && m.Census.LeavesDoubt(), !counted && q.wants(Suspects), q.wants(Suspects) && m.MayHaveBacklog(),
		m.Descriptors.leavesDoubt(), m.Outside.grows():
		return wholeRange
	case !q.AsksNow():
		return windowsOnly
	case !counted && m.Declared() == 0:
		return wholeRange
	}
	return lastSecond
}

// readTraceOfSlowest chooses the requests to explain, and makes the second pass for them. If they do
// not fit in memory it takes fewer, since a whole answer for some is worth more than a broken one for all.
func (m *Model) readTraceOfSlowest(ctx context.Context) error {
	const fewer = 6
	m.Requests = m.choose(m.Query.Limit)
	all, reach := 0, m.reach()
	if m.Query.wants(Suspects) && m.Total == 0 && m.mayInfer() { // all of it is parsed anyway
		reach = wholeRange
	}
	for infer := m.mayInfer(); ; infer = false {
		if err := m.readTrace(ctx, reach, infer, event.ReadOptions{}); err != nil {
			return err
		}
		t, limit := m.trace, len(m.Requests)
		if all = max(all, limit); !t.incomplete || !infer && (limit <= 1 || !t.room.refused()) {
			m.Limits.Unexplained, m.Limits.NoRoomForBusiest = all-limit, t.wasShed
			return nil
		}
		if infer { // with the slowest known, the same number may fit
			m.Limits.NoRoomForPasses = m.Inferred > 0 || m.Total == 0
		} else {
			limit /= fewer
		}
		t.close()
		m.Requests = m.choose(max(limit, 1))
	}
}

// readTrace is the second pass. It keeps the histories of the time that the chosen requests lasted.
// With infer it also finds the requests that nobody declared, and chooses among those.
func (m *Model) readTrace(ctx context.Context, reach reach, infer bool, o event.ReadOptions) error {
	t := newTrace(m.stacks, m.source.Memory)
	m.trace, m.records = t, map[uint64]*ownRecords{}
	var windows []Interval
	for _, r := range m.Requests {
		if in := r.Interval(); m.Query.wants(Delays) || m.Query.isListing() {
			m.records[r.ID] = &ownRecords{request: r}
			windows = append(windows, Interval{in.From - clockSlack, in.To + clockSlack})
		}
	}
	t.declared = Merge(windows)
	t.windows = t.declared
	m.Census.watch(t, reach, m.Query.Range, m.end())
	if m.Outside.grows() {
		m.Outside.calls, m.Outside.byStack, t.outside = nil, nil, &m.Outside
	}
	if reach == wholeRange {
		t.labour = &labourTally{trace: t}
		t.openers = &openerSearch{trace: t, sightings: m.Descriptors.sightings}
	}
	m.infer(ctx, t, infer)

	if m.Info.Takes(gotrace.Provider) || len(windows) > 0 {
		o.Bulk, o.Focus, o.NeedsStack = true, m.Query.focus(), isOwned(&m.catalog, m.records)
		info, err := m.source.scan(ctx, o, func(r *event.Record) {
			if r.Schema.Bulk {
				t.add(r)
			} else {
				eachOwner(&m.catalog, r, m.records, func(own *ownRecords) { m.addOwn(own, r) })
			}
		})
		if err != nil {
			t.endInference()
			m.forgetInferred()
			m.Census.forgetTrace()
			return err
		}
		m.Info.Notes = info.Notes // asking for the trace may have shown that something is wrong with it
	}
	t.finish()
	if t.endInference(); infer {
		m.finishInference(t)
	}
	m.markInferred(t)
	m.addOpenCalls()
	m.locate()
	if m.Limits.NoRoomForTrace = t.incomplete; len(t.problems) > 0 && !errors.Is(t.problems[0], gotrace.ErrNoRoom) {
		m.Limits.BadTrace = t.problems[0]
	}
	return nil
}

func inFlight(all []*Request) []*Request {
	return slices.DeleteFunc(slices.Clone(all), func(r *Request) bool { return !r.InFlight })
}
