package heap

import (
	"context"
	"slices"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/rt/heapwalk"
)

// Watcher walks the heap again and again, for a recording. It never starts a collection.
type Watcher struct {
	options Options
	walker  *heapwalk.Walker
	ids     map[*heapwalk.Node]int64 // nil before the first walk
}

// Watch returns a watcher, or why the heap cannot be walked. Of o it uses Limit, Program, Memory and Tracing.
func Watch(o Options) (*Watcher, error) {
	walker, err := o.openWalker(o.Memory)
	if err != nil {
		return nil, err
	}
	return &Watcher{options: o, walker: walker}, nil
}

// Close frees the tables.
func (w *Watcher) Close() { w.walker.Close() }

// Walk returns the host's holders that grew the most since the walk before. After an error there can be no more walks.
func (w *Watcher) Walk(ctx context.Context) (whole event.HolderWalk, grown []event.GrownHolder, err error) {
	if _, err := w.walker.Walk(ctx); err != nil {
		return whole, nil, err
	}
	r := &Report{Seconds: 1} // any time asks for growth
	r.weigh(w.walker.Roots(), w.options)
	for _, root := range r.roots {
		whole.Bytes += root.bytes
	}
	if w.ids == nil {
		w.ids = map[*heapwalk.Node]int64{}
		return whole, nil, nil
	}
	for _, p := range partsOf(r.roots) {
		if len(grown) == w.options.Limit {
			break
		}
		h := r.describe(p, w.options.Program)
		if p.awaitsCollection(h) {
			continue
		}
		if w.ids[p.top.Node] == 0 {
			w.ids[p.top.Node] = int64(len(w.ids) + 1)
		}
		g := event.GrownHolder{ID: w.ids[p.top.Node], Bytes: h.Bytes, Growth: h.GrowthBytes, Path: h.Route(), Goroutines: h.Goroutines}
		if at := h.AllocatedAt; at != nil {
			g.Func, g.File, g.Line = at.Func, at.File, int64(at.Line)
		}
		grown = append(grown, g)
	}
	return whole, grown, nil
}

// awaitsCollection reports whether a holder may be garbage, though the walk reaches it: a
// collection empties pools, and lets go of what has a finalizer or a cleanup.
func (p *part) awaitsCollection(h Holder) bool {
	for n := p.end(); n != nil; n = n.parent {
		if n.partOf() == "sync.Pool" {
			return true
		}
	}
	return h.RootKind != heapwalk.Global && h.RootKind != heapwalk.Stack &&
		!slices.Contains([]string{heapwalk.Timers, heapwalk.QueuedFinalizers, heapwalk.QueuedCleanups}, h.Root)
}
