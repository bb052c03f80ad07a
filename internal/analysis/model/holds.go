package model

import (
	"cmp"
	"context"
	"slices"

	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/event"
)

// Hold is a time that someone had a pool's connection, or a transaction open.
type Hold struct {
	Interval
	Pool, System string
	Stack        *Stack   // where it was taken
	Request      *Request // nil if it was taken outside any
	Open         bool     // it has not ended
	Earlier      bool     // it is open since before the recording, for no request on record
	Locks        []TableLock
}

// Leaked reports whether it was kept after its request had ended.
func (h *Hold) Leaked() bool {
	return h.Request != nil && !h.Request.InFlight && h.Open && h.To > h.Request.Interval().To+int64(threshold.LeakGrace)
}

// TableLock is a statement that locks a table or some of its rows, once it has run.
type TableLock struct {
	*Statement
	Ended int64
}

// Holds is what was held while the chosen requests waited for pools and statements.
type Holds struct {
	Connections  []*Hold // by their start
	Transactions []*Hold
	// PoolAt has, by the path of a stack, the pool that the code there takes from.
	PoolAt map[uint64]string

	// Watched and Releases come from the trace, and need no integration. Watched has the
	// transactions of database/sql that stayed open, by their start.
	Watched  []*Hold
	Releases []Release
}

// holdSearch is the pass that fills a model's Holds.
type holdSearch struct {
	*Model
	poolWaits, statementWaits Intervals
	statements                map[string]*Statement  // by their text
	locksOf                   map[uint64][]TableLock // by request, while it may still matter
	stillHolding              map[uint64]bool        // the requests of calls that have not ended
}

func (m *Model) findHolds(ctx context.Context) error {
	var pools, statements []Interval
	for _, d := range m.Delays {
		for _, w := range d.Waits {
			switch root := w.Root(); {
			case root.Length() < threshold.LongWait:
			case root.Kind == Pool:
				pools = append(pools, d.Request.Interval())
			case root.Call != nil && ParseStatement(root.Call.Name).Table != "":
				statements = append(statements, root.Call.Interval)
			}
		}
	}
	if len(pools)+len(statements) == 0 {
		return nil
	}
	if len(pools) > 0 {
		if err := m.findWatched(ctx); err != nil {
			return err
		}
	}
	s := holdSearch{Model: m, poolWaits: Merge(pools), statementWaits: Merge(statements), stillHolding: map[uint64]bool{}}
	open := m.catalog.sortedOpenCalls()
	for _, call := range open {
		if s.stillHolding[call.Request] = true; call.Request != 0 && !call.Work.Kind.Waits() {
			m.other(call.Request, call.RequestName, Interval{call.Start, call.Start}) // its record may come in this pass
		}
	}
	isHold := func(r *event.Record) bool {
		return r.Schema.Role == event.RoleCall && !event.CallKind(r.TextField("kind")).Waits()
	}
	if _, err := m.source.scan(ctx, event.ReadOptions{NeedsStack: isHold}, s.add); err != nil {
		return err
	}
	for _, call := range open {
		s.addHold(&call.Work, call.Stack, call.Request, Hold{Interval: Interval{call.Start, call.At}, Open: true, Earlier: call.Request == 0 && call.Start < m.Info.Start})
	}
	slices.SortStableFunc(m.Holds.Connections, byStart)
	return nil
}

func byStart(a, b *Hold) int { return cmp.Compare(a.From, b.From) }

func (s *holdSearch) add(r *event.Record) {
	s.describeOther(r)
	switch {
	case !r.Ends:
	case r.Schema.Role == event.RoleRequest && !s.stillHolding[r.Activity]:
		s.trace.room.giveBack(cap(s.locksOf[r.Activity]) * sizeOf[TableLock]())
		remove(s.trace.room, s.locksOf, r.Activity)
	case r.Schema.Role == event.RoleCall:
		w, request := r.Work(), s.catalog.root(r.Parent)
		if w.Kind != event.RoundTrip {
			s.addHold(&w, r.Stack, request, Hold{Interval: intervalOf(r)})
		} else if len(s.statementWaits) > 0 && request != 0 && r.Failure == "" {
			s.addStatement(request, w.Operation, intervalOf(r).To)
		}
	}
}

func (s *holdSearch) addStatement(request uint64, text string, ended int64) {
	const mostLocks = 16
	st := s.statements[text]
	if st == nil {
		if st = ParseStatement(text); s.trace.room.take(sizeOf[Statement]() + len(text)) {
			put(s.trace.room, &s.statements, text, st)
		}
	}
	if locks := s.locksOf[request]; st.locks != noLock && put(s.trace.room, &s.locksOf, request, locks) {
		// A request may run one transaction after another, and only the latest can be open.
		locks = slices.Delete(locks, 0, max(len(locks)-mostLocks+1, 0))
		push(s.trace.room, &locks, TableLock{st, ended})
		s.locksOf[request] = locks
	}
}

func (s *holdSearch) addHold(w *event.Work, at *event.Stack, request uint64, h Hold) {
	room, list, windows := s.trace.room, &s.Holds.Connections, s.poolWaits
	h.Stack, h.Pool, h.System = s.stacks.ofRecord(at), w.Operation, w.System
	switch w.Kind {
	case event.PoolHold:
		put(room, &s.Holds.PoolAt, h.Stack.Path, w.Operation)
	case event.Transaction:
		list, windows = &s.Holds.Transactions, s.statementWaits
		h.Locks = slices.DeleteFunc(slices.Clone(s.locksOf[request]), func(l TableLock) bool { return l.Ended < h.From || l.Ended > h.To })
	default:
		return
	}
	if !windows.touch(h.From, h.To) {
		return
	}
	if kept := allocate(room, h, len(h.Pool)+len(h.Locks)*sizeOf[TableLock]()); kept != nil && push(room, list, kept) && request != 0 {
		kept.Request = s.other(request, "", Interval{h.From, h.From})
	}
}
