package explain

import (
	"cmp"
	"context"
	"slices"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

// This file reads from the trace alone what holds.go reads from an integration's records.

// release is the moment that a wait for a pool got its slot.
type release struct {
	at     int64
	waiter *stack
}

// findWatched lists the transactions of database/sql that stayed open, by the goroutines
// that watch their contexts, and the moments at which pools gave out a slot.
func (s *study) findWatched(ctx context.Context) error {
	unplaced := map[uint64]*hold{}
	for _, g := range s.goroutines {
		for i, seg := range g.segments {
			if seg.waker != nil && s.stack(seg.stack).pool && !s.stack(seg.wakerStack()).has(frames.Cancel) {
				appendIn(s.room, &s.holds.releases, release{g.end(i), s.stack(seg.stack)})
			}
		}
		last := g.latest(len(g.segments), func(s frames.State) bool { return s != frames.Unknown })
		if last < 0 || !g.segments[last].state().Blocked() || !s.stack(g.segments[last].stack).has(frames.WatchesTransaction) {
			continue
		}
		h := &hold{interval: interval{g.created, s.run.to}, stack: s.stack(g.creatorStack), open: true}
		if s.holds.watched = append(s.holds.watched, h); g.creator != nil {
			h.request = s.servedBy(g.creator, g.created)
		} else {
			unplaced[g.id] = h
		}
	}
	defer slices.SortStableFunc(s.holds.watched, func(a, b *hold) int { return cmp.Compare(a.from, b.from) })
	if len(unplaced) == 0 {
		return nil
	}
	return s.findCreators(ctx, unplaced)
}

// findCreators reads the trace once more, for where some goroutines were started. A leak
// begins well before the slow requests that the model was made for.
func (s *study) findCreators(ctx context.Context, wanted map[uint64]*hold) error {
	serving := map[uint64]activity.Mark{} // by goroutine
	visit := func(step *gotrace.Step) {
		if h := wanted[step.G]; h != nil && step.Op == gotrace.Create {
			if h.from, h.stack = step.Time, s.stack(step.ByStack); serving[step.By].ID != 0 {
				h.request = s.other(serving[step.By].ID, serving[step.By].Name, interval{h.from, h.from})
			}
			delete(wanted, step.G)
		}
		if step.Op != gotrace.Log {
			return
		}
		switch a, ok := activity.ParseMark(step.Category, step.Message); {
		case ok && a.End && serving[step.G].ID == a.ID:
			s.room.giveBack(2 * mapEntryBytes)
			delete(serving, step.G)
		case ok && !a.End && a.Kind == activity.Request && s.room.take(2*mapEntryBytes):
			serving[step.G] = a
		}
	}
	pieces := gotrace.Assembler{Memory: s.traceMemory}
	_, err := s.source.scan(ctx, event.ReadOptions{Bulk: true, NeedsStack: event.NoStacks}, func(r *event.Record) {
		if g := pieces.Add(r); g != nil {
			if len(wanted) > 0 && g.From < s.run.to {
				_ = s.parser.Parse(g, visit) // what cannot be read only leaves a place unknown
			}
			s.dispose(g)
		}
	})
	return err
}
