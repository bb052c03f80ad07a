package model

import (
	"cmp"
	"strings"

	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

// This file answers what other goroutines did during a wait, where no wake-up leads to them.
// Each method returns nil if the trace does not say.

// Doing returns what a request spent most of a time on. Without the trace, a call's record may say.
func (m *Model) Doing(r *Request, during Interval) *Step {
	if did := m.mainStep(m.goroutineOf(r), during); did != nil || r == nil || m.records[r.ID] == nil {
		return did
	}
	for _, w := range m.records[r.ID].callWaits() {
		if w.Own().Overlap(during).Length() > during.Length()/2 {
			return w.Own()
		}
	}
	return nil
}

// goroutineOf returns the goroutine that served a request, or nil.
func (m *Model) goroutineOf(r *Request) *goroutine {
	if r == nil || m.trace.marks[r.ID] == nil {
		return nil
	}
	return cmp.Or(m.trace.marks[r.ID].ender, m.trace.marks[r.ID].starter)
}

func (m *Model) mainStep(g *goroutine, during Interval) *Step {
	if g == nil || during.Length() == 0 {
		return nil
	}
	records := &ownRecords{}
	if k := m.trace.owner(g, during.Middle()); k != nil && m.records[k.ID] != nil {
		records = m.records[k.ID]
	}
	w := newWalk(m.trace, records, during)
	w.timeline(g, "", false, max(during.From, g.created), during.To)
	places := w.rankedPlaces()
	if len(places) == 0 {
		return nil
	}
	wait, _ := m.trace.chainOf(places[0])
	if wait.Own().Kind == Child {
		return wait.Root()
	}
	return wait.Own()
}

// UnfinishedChild returns what the oldest goroutine that a request had started was doing
// during one of the request's waits, if it was still at it when the wait ended.
func (m *Model) UnfinishedChild(r *Request, wait *Step) *Step {
	if wait.g == nil {
		return nil
	}
	var oldest *goroutine
	for _, g := range m.trace.goroutines {
		if !startedBy(g, wait.g, r.Interval().From) || oldest != nil && g.created > oldest.created {
			continue
		}
		late := g.find(wait.From + threshold.Of(threshold.NearlyAll, wait.To-wait.From))
		if late >= 0 && g.segments[max(g.find(wait.To-1), 0)].state() != frames.Gone && m.trace.identify(g, late).User {
			oldest = g
		}
	}
	return m.mainStep(oldest, wait.Interval)
}

// Worker is a goroutine that serves a channel and no request of its own.
type Worker struct {
	*Step // what kept it busy
	// ByName says that it was never seen to serve the wait, and only its name ties it to that.
	ByName bool
	// Asked says that the waiter had woken it, or that it served others at the same place meanwhile.
	Asked bool
}

// BusyWorker returns the worker that a wait on a channel seems to be for, if that was busy.
func (m *Model) BusyWorker(wait *Step) *Worker {
	if wait.g == nil {
		return nil
	}
	g := wait.waker
	if i := wait.g.find(wait.Middle()); (wait.Kind != Channel || g == nil) && i >= 0 {
		g = m.trace.servers[wait.g.segments[i].stack]
	}
	if did := m.busyStep(g, wait); did != nil {
		return &Worker{Step: did, Asked: m.trace.worksFor(g, wait)}
	}
	if wait.Woken && wait.Kind != Timeout {
		return nil
	}
	g = m.namedWorker(wait)
	if did := m.busyStep(g, wait); did != nil {
		asked := m.trace.worksFor(g, wait)
		return &Worker{Step: did, ByName: !asked, Asked: asked}
	}
	return nil
}

// busyStep returns what kept g from a wait, if g serves no request of its own.
func (m *Model) busyStep(g *goroutine, wait *Step) *Step {
	if g == nil {
		return nil
	}
	if k := m.trace.declaredOwner(g, wait.Middle()); k != nil && k.Kind != activity.Client {
		return nil
	}
	did := m.mainStep(g, wait.Interval)
	if did == nil || !did.At.User || did.Total < wait.Length()/2 || did.Stack.Has(frames.Handler) || did.Stack.Idleness(did.State) == frames.Looping {
		return nil
	}
	return did
}

// namedWorker looks for a worker that has never been seen to serve the wait. It takes one
// that runs a method of the same type as the waiter does, or that calls itself a worker.
func (m *Model) namedWorker(wait *Step) (found *goroutine) {
	receiver, _, isMethod := strings.Cut(wait.At.Func, ").")
	fits := map[gotrace.StackID]bool{} // thousands of goroutines may wait at one stack
	for _, g := range m.trace.goroutines {
		i := g.find(wait.Middle())
		if i < 0 || !g.segments[i].state().Blocked() || g.segments[i].start > wait.From+clockSlack || g.end(i) < wait.To-clockSlack || found != nil && g.id > found.id {
			continue
		}
		at := g.segments[i].stack
		if _, known := fits[at]; !known {
			main := m.trace.stack(at).Main().Func
			fits[at] = isMethod && strings.HasPrefix(main, receiver+").") || NamesWorker.In(main)
		}
		if fits[at] && m.busyStep(g, wait) != nil {
			found = g
		}
	}
	return found
}

// worksFor reports whether a worker had been given work by a waiter: that woke it, or stood in its queue.
func (t *trace) worksFor(worker *goroutine, wait *Step) bool {
	for i, steps := worker.find(wait.To), 0; i >= 0 && worker.end(i) >= wait.From-clockSlack && steps < maxSteps; i, steps = i-1, steps+1 {
		if worker.segments[i].waker == wait.g {
			return true
		}
	}
	for _, g := range t.goroutines {
		i := g.find(wait.From)
		if i >= 0 && g.segments[i].waker == worker && g.end(i) < wait.To-clockSlack && t.stack(g.segments[i].stack).Path == wait.Stack.Path {
			return true
		}
	}
	return false
}
