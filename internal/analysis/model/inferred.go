package model

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

// This file makes requests of the passes that the inference finds.

// Pass is how a request that nobody declared showed in the execution trace.
type Pass struct {
	Kind PassKind
	// MayBeSeveral says that its loop may have taken more messages meanwhile, without a stop.
	MayBeSeveral bool
	// FromSocket says that it read its message from a connection, and so may go on to wait for its client.
	FromSocket bool
	// Asks says that it wrote to a socket, and so may have waited for an answer.
	Asks bool

	goroutine uint64
}

// PassKind is 0 for declared work.
type PassKind uint8

// The kinds.
const (
	Handled   PassKind = iota + 1 // a handler's, of HTTP or of an RPC
	Tasked                        // a task of runtime/trace
	Consumed                      // one turn of a loop
	Spawned                       // a goroutine that was started for a message or a connection
	Scheduled                     // one that was started for no reason that the trace shows
)

// IsAnswered reports whether somebody is known to wait for such a pass.
func (k PassKind) IsAnswered() bool { return k == Handled || k == Tasked }

type foundPass struct {
	Interval
	Pass
	name             string
	inFlight, stream bool
}

// inferredSystem keeps the keys of inferred work apart from those of declared work.
const inferredSystem = "inferred"

// id is the same in every reading of a recording. Its nine digits keep it apart from those that a process counts up.
func (p *foundPass) id() uint64 {
	const least, golden = 100_000_000, 0x9e3779b97f4a7c15
	mixed := (p.goroutine*golden + uint64(p.From/int64(time.Microsecond))) * golden
	return least + (mixed>>20)%(9*least)
}

// mayInfer reports whether the query could want a request that nobody declared. A list is
// polled, so it does without them where it has others.
func (m *Model) mayInfer() bool {
	q := &m.Query
	if !m.Info.Takes(gotrace.Provider) || q.byTrace() || q.wants(Goroutines) {
		return false
	}
	return q.wants(Delays) && !q.IsNarrow() || (q.wants(Delays) || q.isListing()) && m.Total == 0
}

// infer sets up the inference for a reading of the trace, if that is to count passes or may find a backlog.
func (m *Model) infer(ctx context.Context, t *trace, counts bool) {
	watchesLoops := t.labour != nil && m.Query.wants(Suspects|Goroutines) && (m.Census.counting || m.MayHaveBacklog())
	if counts || watchesLoops {
		t.inference = &inference{trace: t, model: m, counts: counts, watchesLoops: watchesLoops, declares: m.Declared() > 0}
		if deadline, ok := ctx.Deadline(); ok && m.source.Hurried && !watchesLoops {
			t.inference.until = time.Now().Add(time.Until(deadline) / 2)
		}
	}
	if t.thins = counts && !m.Query.isListing(); t.thins {
		t.keepFrom(0)
		m.room.makeRoom, m.stacks.room.makeRoom = t.yieldRoom, t.yieldRoom
	}
}

// needs reports whether a generation is to be parsed for the inference alone. Beside declared
// work none is, until one that was parsed anyway has shown some other.
func (n *inference) needs(g *gotrace.Generation) bool {
	return n.counts && g.To >= n.model.Query.Range.From && (n.model.Declared() == 0 || n.found > 0)
}

// beforeGeneration gives up where the inference would take the time of all else that a diagnosis needs.
func (n *inference) beforeGeneration(g *gotrace.Generation) {
	if n.settle(); n.until.IsZero() || time.Now().Before(n.until) {
		return
	}
	n.decideAllBut(0)
	m := n.model
	m.Limits.InferredFor = Interval{m.Covered().From, g.From}.Length()
	if n.endInference(); n.census != nil {
		n.census.setReach(m.reach(), m.end())
	}
}

// forgetInferred undoes the counting of passes.
func (m *Model) forgetInferred() {
	m.Total, m.Inferred, m.Endpoints = m.Declared(), 0, m.endpoints(false)
}

// trialSteps is how much of a trace that has declared work is searched for other work: some
// seconds of a quiet process, and a moment of a busy one.
const trialSteps = 100_000

// isNeedless reports, once, that the process seems to declare all its work.
func (n *inference) isNeedless() bool {
	if n.steps != trialSteps || !n.declares || n.watchesLoops {
		return false
	}
	n.settle()
	return n.found+len(n.doubtful) == 0
}

// shortestOwner is the shortest pass that others are said to wait for.
const shortestOwner = time.Millisecond

func (n *inference) count(p foundPass) {
	if !n.counts {
		return
	}
	m, q := n.model, &n.model.Query
	id := p.id()
	n.found++
	if g := n.goroutines[p.goroutine]; g != nil && p.Length() >= shortestOwner && !q.isListing() && n.mayWork(g) {
		if k := allocate(n.room, p.mark(id, g), 0); k != nil {
			push(n.room, &g.passes, k)
		}
	}
	if !q.Range.Contains(p.From) || !q.wantsActivity(id, true) {
		return
	}
	w, before := event.Work{Route: p.name, System: inferredSystem, Stream: p.stream}, m.Total
	if m.Declared() > 0 && (p.stream || p.Length() < threshold.OftenSlow) {
		// Beside declared work a quick pass only says what is usual for its kind.
		if e := m.endpointOf(&w); e != nil && !p.stream {
			push(m.room, &e.durations, p.Length())
			e.Ended++
		}
		return
	}
	e := m.consider(&w, p.name, "", p.Length(), p.inFlight, func() *Request {
		r := newRequest(id, &w, p.Interval)
		r.Inferred, r.Pass, r.InFlight = true, p.Pass, p.inFlight
		return r
	})
	if m.Total == before {
		return
	}
	if m.Inferred++; p.inFlight {
		m.InFlight++
	} else if e != nil {
		e.Ended++
	}
}

// mark leaves out the moments at both ends, in which a loop takes a message from its sender.
func (p *foundPass) mark(id uint64, g *goroutine) mark {
	return mark{Mark: activity.Mark{ID: id, Kind: activity.Request, Name: p.name}, Interval: Interval{p.From + 1, p.To - 1}, starter: g, inferred: true}
}

// inferredCandidates returns the inferred requests that may yet be chosen. Some come twice.
func (m *Model) inferredCandidates() []*Request {
	all := slices.Clone(m.catalog.slowestInferred.requests)
	for _, e := range m.Endpoints {
		if e.Inferred() {
			all = append(all, e.slowest.requests...)
		}
	}
	return all
}

// withInferred adds the slowest inferred requests to those that were chosen before the trace was
// read. Beside declared work they take half of the limit at most.
func (m *Model) withInferred(declared []*Request, limit int) []*Request {
	inferred := chooseFrom(&m.catalog.slowestInferred, m.endpoints(true), max(limit-len(declared), limit/2))
	all := slices.Concat(declared[:min(len(declared), limit-len(inferred))], inferred)
	slices.SortFunc(all, slowestFirst)
	return all
}

// finishInference chooses among the passes, once all are known.
func (m *Model) finishInference(t *trace) {
	m.catalog.slowestInferred.trim()
	for _, e := range m.endpoints(true) {
		e.finish()
	}
	if m.Query.isListing() {
		m.Requests = inFlight(m.list(&m.catalog.slowestInferred, true))
	} else {
		m.Requests = m.withInferred(m.Requests, m.Query.Limit)
	}
	for _, g := range t.goroutines {
		slices.SortStableFunc(g.passes, func(a, b *mark) int { return cmp.Compare(a.From, b.From) })
	}
}

// markInferred gives the chosen passes what the trace and the records have for declared requests.
func (m *Model) markInferred(t *trace) {
	for _, r := range m.Requests {
		if !r.Inferred {
			continue
		}
		m.records[r.ID] = &ownRecords{request: r}
		if g := t.goroutines[r.Pass.goroutine]; g != nil {
			put(t.room, &t.marks, r.ID, new((&foundPass{Interval: r.Interval(), name: r.Name}).mark(r.ID, g)))
		}
	}
}
