package model

import (
	"cmp"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

// Delay is where one request's time went.
type Delay struct {
	Request *Request
	Time    []Part // adds up to the request's duration
	// Waits has the longest first. Without the trace it has only calls, and only if those took most of the time.
	Waits []*Wait
	// Traced says that Time and Waits come from the execution trace, which saw Known of the request.
	Traced bool
	Known  time.Duration
	// Gap says why the trace did not see much of it.
	Gap Gap

	// HandedOver says that it began on one goroutine and ended on another.
	HandedOver bool
	// Exhausted says that its waits involve too many goroutines to follow them all.
	Exhausted bool
	// Queued is how long it waited for a CPU before its handler began, if that was long.
	Queued time.Duration

	// Retries are the calls that it repeated after they had failed.
	Retries []*Attempts

	// These are for what can be said without the trace.
	CPU, Wall   SampleSum
	InCalls     time.Duration
	LongestSpan *Request // of its activities that are not calls
	// OlderThanTrace says that it began before the trace did.
	OlderThanTrace bool

	// Lanes are filled only where one request was asked for.
	Lanes        []Lane
	LanesOmitted int

	// Timeline is nil until [Model.ReadDetails].
	Timeline *Timeline
}

// Part is a request's time of one kind.
type Part struct {
	Kind     Kind          `json:"kind"`
	Duration time.Duration `json:"durationNs"`
}

// maxWaits is how many of a request's waits are listed.
const maxWaits = 8

func (m *Model) delayOf(own *ownRecords) *Delay {
	t, r := m.trace, own.request
	d := &Delay{
		Request: r, Time: []Part{}, CPU: own.cpu, Wall: own.wall, InCalls: own.timeInCalls(anyCall),
		LongestSpan: own.longestSpan, OlderThanTrace: m.olderThanTrace(r), Retries: own.retries(t.room),
	}
	k, whole := t.marks[r.ID], r.Interval()
	w := newWalk(t, own, whole)
	if len(m.Query.IDs) == 1 {
		w.lanes = &laneSet{trace: t, request: whole, drafts: map[*goroutine]*laneDraft{}}
	}
	handedOver := k != nil && k.starter != nil && k.ender != nil && k.starter != k.ender
	if k != nil {
		w.timeline(m.goroutineOf(r), "", handedOver, whole.From, whole.To)
	}
	unknown := time.Duration(w.split[Unknown])
	d.Known = r.Duration - unknown
	// Use the trace if it covers half of the request; or the end of one that is stuck, which says
	// as much as the whole would; or a good stretch of one whose events explain half of it or less.
	stuck := k != nil && r.InFlight && d.Known > 0 && t.waitedThroughout(m.goroutineOf(r))
	telling := d.Known >= threshold.TellingTrace && d.InCalls+own.cpu.Total <= r.Duration/2
	d.Traced = k != nil && (unknown <= r.Duration/2 || stuck || telling)
	if !d.Traced || unknown > threshold.Of(threshold.TraceGap, r.Duration) {
		d.Gap = m.gapDuring(r)
	}
	if !d.Traced {
		d.fromEvents(own)
		return d
	}
	for _, kind := range splitOrder {
		if w.split[kind] > 0 {
			d.Time = append(d.Time, Part{kind, time.Duration(w.split[kind])})
		}
	}
	for i, place := range w.rankedPlaces() {
		if i == 0 || i < maxWaits && place.total >= int64(threshold.Of(threshold.ListedWait, r.Duration)) {
			d.Waits = append(d.Waits, m.waitAt(place, own))
		}
	}
	if w.lanes != nil {
		d.Lanes, d.LanesOmitted = m.lanesOf(w.lanes, r)
	}
	d.HandedOver, d.Exhausted = handedOver, w.exhausted()
	if queued := time.Duration(k.queued); k.Kind == activity.Request && queued > max(threshold.Of(threshold.QueuedFirst, r.Duration), threshold.BriefWait) {
		d.Queued = queued
	}
	return d
}

// TimeOf returns the request's time of one kind.
func (d *Delay) TimeOf(kind Kind) time.Duration {
	if i := slices.IndexFunc(d.Time, func(p Part) bool { return p.Kind == kind }); i >= 0 {
		return d.Time[i].Duration
	}
	return 0
}

// fromEvents fills in what can be said without the execution trace.
func (d *Delay) fromEvents(own *ownRecords) {
	r := d.Request
	pooling := own.timeInCalls(func(g *CallGroup) bool { return g.Work.Kind == event.PoolWait })
	running := min(own.cpu.Total, r.Duration-d.InCalls)
	for _, p := range []Part{{Running, running}, {Channel, pooling}, {Network, d.InCalls - pooling}, {Unknown, r.Duration - running - d.InCalls}} {
		if p.Duration > 0 {
			d.Time = append(d.Time, p)
		}
	}
	if d.Known = r.Duration; d.InCalls > r.Duration/2 {
		d.Waits = own.callWaits()
	}
}

// callWaits returns a wait for each group of calls that took much of the request's time.
func (own *ownRecords) callWaits() (all []*Wait) {
	whole := own.request.Interval()
	groups := slices.SortedStableFunc(slices.Values(own.groups), func(a, b *CallGroup) int { return cmp.Compare(b.total, a.total) })
	for _, g := range groups[:min(len(groups), maxWaits)] {
		took := own.timeInCalls(func(other *CallGroup) bool { return other == g })
		if took < threshold.Of(threshold.ListedWait, own.request.Duration) && len(all) > 0 {
			continue
		}
		st := &Step{
			Interval: g.longest.Overlap(whole), Total: took, Kind: InCall, Stack: g.Stack, At: g.Stack.Place,
			Call: g.longest, RoundTrips: g.Count, Ender: NoStack, Unending: g.longest.Open,
		}
		if g.Work.Kind == event.PoolWait {
			st.Kind = Pool
			// The command that waited for the pool lasted a little longer, for that very reason.
			if len(all) > 0 && took > threshold.Of(threshold.NearlyAll, all[0].Own().Total) {
				all = nil
			}
		}
		all = append(all, &Wait{Offset: time.Duration(st.From - whole.From), Count: g.Count, Guess: st.Kind == Pool, Steps: []*Step{st}, Proven: 1})
	}
	return all
}

// Gap is why the execution trace does not cover a request.
type Gap uint8

// The reasons.
const (
	NoGap Gap = iota
	TraceTooBig
	TraceUnreadable // see [Limits.BadTrace]
	TraceNotTaken
	TraceCutOff // the file ends before all of it
	TraceMissing
	TraceBeganLater
	GoroutineUnknown
	TraceCutShort
	TraceInterrupted
	TraceEndedSooner
	TraceEvicted
)

// The topics of the notes that say why parts of the trace are missing.
const (
	topicGap          = gotrace.Provider + " gap"
	topicCaptureTrace = "capture trace"
)

func (m *Model) olderThanTrace(r *Request) bool {
	from, offered := r.Interval().From, m.trace.offered
	return len(offered) > 0 && from < offered[0].From && (from < m.Info.Start || offered[0].From < m.Info.Start+int64(threshold.TraceStartup))
}

func (m *Model) gapDuring(r *Request) Gap {
	offered := m.trace.offered
	endsLater := len(offered) > 0 && r.Interval().To > offered[len(offered)-1].To
	switch {
	case m.trace.incomplete:
		return TraceTooBig
	case m.Limits.BadTrace != nil:
		return TraceUnreadable
	case !m.Info.Takes(gotrace.Provider):
		return TraceNotTaken
	case len(offered) == 0 && m.IsCut():
		return TraceCutOff
	case len(offered) == 0:
		return TraceMissing
	case m.olderThanTrace(r):
		return TraceBeganLater
	case offered.Within(r.Interval()) >= r.Duration-threshold.Of(threshold.TraceGap, r.Duration):
		return GoroutineUnknown
	case endsLater && m.IsCut():
		return TraceCutShort
	case m.HasNote(topicGap, topicCaptureTrace):
		return TraceInterrupted
	case endsLater:
		return TraceEndedSooner
	}
	return TraceEvicted
}

// other returns the description of a request that turns up as a cause, which a later pass completes.
func (m *Model) other(id uint64, name string, in Interval) *Request {
	id = m.catalog.root(id)
	if m.others[id] == nil {
		r := &Request{ID: id, Name: cmp.Or(name, "request"), Start: time.Unix(0, in.From).UTC(), Duration: in.Length(), Unrecorded: true}
		if flight := m.catalog.flights[id]; flight != nil {
			r = flightOf(flight)
			r.Unrecorded = m.catalog.hasVanished(flight)
		}
		if !m.trace.room.take(sizeOf[Request]()+usualTexts) || !put(m.trace.room, &m.others, id, r) {
			return r
		}
	}
	return m.others[id]
}

// describeOther completes the other request that a record ends, if it ends one.
func (m *Model) describeOther(r *event.Record) {
	if r.Ends && m.others[r.Activity] != nil {
		*m.others[r.Activity] = *requestOf(r)
	}
}

// servedBy returns the request that g worked for at t, or nil.
func (m *Model) servedBy(g *goroutine, t int64) *Request {
	k := m.trace.owner(g, t)
	if k == nil || k.Kind == activity.Client { // a call that no request made
		return nil
	}
	r := m.other(k.ID, k.Name, Interval{cmp.Or(k.From, m.trace.From), min(k.To, m.trace.Now)})
	r.Inferred, r.Unrecorded = k.inferred, r.Unrecorded && !k.inferred
	return r
}
