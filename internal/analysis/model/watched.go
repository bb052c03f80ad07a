package model

import (
	"context"
	"slices"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// This file reads from the trace alone what holds.go reads from an integration's records.
// database/sql keeps a goroutine for each open transaction, which watches its context.

// Release is the moment that a wait for a pool got its slot.
type Release struct {
	At     int64
	Waiter *Stack
}

// noteTransaction remembers whom a new goroutine was started for, if it watches a transaction.
// That request's mark may be dropped long before anybody asks.
func (t *trace) noteTransaction(g *goroutine, s *gotrace.Step) {
	if entry := t.Stacks[s.Stack].Frames; g.creator != nil && len(entry) > 0 && frames.Package(entry[0].Func) == "database/sql" {
		g.startedFor = t.declaredOwner(g.creator, s.Time)
	}
}

// findWatched lists the transactions that stayed open, and the moments at which pools gave out a slot.
func (m *Model) findWatched(ctx context.Context) error {
	t := m.trace
	unplaced := map[uint64]*Hold{}
	for _, g := range t.goroutines {
		for i, seg := range g.segments {
			if seg.waker != nil && t.stack(seg.stack).AtPool && !t.stack(seg.wakerStack()).Has(frames.Cancel) {
				push(t.room, &m.Holds.Releases, Release{g.end(i), t.stack(seg.stack)})
			}
		}
		last := g.latest(len(g.segments), func(s frames.State) bool { return s != frames.Unknown })
		if last < 0 || !g.segments[last].state().Blocked() || !t.stack(g.segments[last].stack).Has(frames.WatchesTransaction) {
			continue
		}
		h := &Hold{Interval: Interval{0, t.Now}, Stack: NoStack, Open: true}
		if push(t.room, &m.Holds.Watched, h) && !m.placeWatched(h, t, g) {
			unplaced[g.id] = h
		}
	}
	var err error
	if len(unplaced) > 0 {
		err = m.findCreators(ctx, unplaced)
	}
	slices.SortStableFunc(m.Holds.Watched, byStart)
	return err
}

// placeWatched says where and for whom a transaction began, and reports whether t saw that.
func (m *Model) placeWatched(h *Hold, t *trace, watcher *goroutine) bool {
	if watcher == nil || watcher.created == 0 {
		return false
	}
	h.From, h.Stack = watcher.created, t.stack(watcher.creatorStack)
	if k := watcher.startedFor; k != nil {
		h.Request = m.other(k.ID, k.Name, Interval{h.From, h.From})
	}
	return true
}

// findCreators parses the generations that the model passed over, for where some goroutines
// were started. A leak begins well before the slow requests that the model was made for.
func (m *Model) findCreators(ctx context.Context, wanted map[uint64]*Hold) error {
	if m.trace.passedOver == 0 || m.trace.passedOver >= m.trace.Now {
		return nil
	}
	t := newTrace(m.stacks, m.source.Memory)
	defer t.close()
	_, err := m.source.scan(ctx, event.ReadOptions{Bulk: true, NeedsStack: event.NoStacks}, func(r *event.Record) {
		if t.skipped = t.pieces.Add(r); t.skipped != nil && !m.trace.parsed[t.skipped.Number] && t.skipped.From < m.trace.Now {
			t.parse(t.skipped) // what cannot be read only leaves a place unknown
		}
		t.dropSkipped()
	})
	for id, h := range wanted {
		m.placeWatched(h, t, t.goroutines[id])
	}
	return err
}
