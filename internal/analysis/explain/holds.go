package explain

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
)

// hold is a time that someone had a pool's connection, or a transaction open.
type hold struct {
	interval
	name    string // of the pool
	system  string
	stack   *stack   // where it was taken
	request *Request // nil if it was taken outside any
	open    bool     // it has not ended
	locks   []tableLock
}

// leaked reports whether it was kept after its request had ended.
func (h *hold) leaked() bool {
	const grace = int64(100 * time.Millisecond)
	return h.request != nil && !h.request.InFlight && h.open && h.to > h.request.interval().to+grace
}

// tableLock is a statement that locks a table or some of its rows, once it has run.
type tableLock struct {
	*statement
	ended int64
}

// holdTable is what was held while the study's requests waited for pools and statements.
type holdTable struct {
	connections  []*hold
	transactions []*hold
	// poolAt has, by the path of a stack, the pool that the code there takes from.
	poolAt     map[int]string
	statements map[string]*statement // by their text

	// These come from the trace, and need no integration.
	watched  []*hold
	releases []release
}

// longWait is the least that a wait for a pool or a statement must take for its holders to be looked for.
const longWait = 2 * time.Millisecond

// holdSearch is one pass that fills a holdTable.
type holdSearch struct {
	*study
	poolWaits, statementWaits intervals
	locksOf                   map[uint64][]tableLock // by request, while it may still matter
	stillHolding              map[uint64]bool        // the requests of calls that have not ended
}

func (s *study) findHolds(ctx context.Context, drafts []*draft) error {
	s.holds = holdTable{poolAt: map[int]string{}, statements: map[string]*statement{}}
	var pools, statements []interval
	for _, d := range drafts {
		for _, f := range d.findings {
			switch root := f.root(); {
			case root.length() < longWait:
			case root.kind == Pool:
				pools = append(pools, f.request.interval())
			case root.call != nil && s.statementOf(root.call.name).table != "":
				statements = append(statements, root.call.interval)
			}
		}
	}
	if len(pools)+len(statements) == 0 {
		return nil
	}
	search := holdSearch{s, merge(pools), merge(statements), map[uint64][]tableLock{}, map[uint64]bool{}}
	for _, open := range s.catalog.openCalls {
		search.stillHolding[open.Request] = true
	}
	isCall := func(r *event.Record) bool { return r.Schema.Role == event.RoleCall }
	if _, err := s.source.scan(ctx, event.ReadOptions{NeedsStack: isCall}, search.add); err != nil {
		return err
	}
	for _, open := range s.catalog.sortedOpenCalls() {
		search.addHold(&open.Work, open.Stack, open.Request, open.RequestName, hold{interval: interval{open.Start, open.At}, open: true})
	}
	slices.SortStableFunc(s.holds.connections, func(a, b *hold) int { return cmp.Compare(a.from, b.from) })
	if len(pools) == 0 {
		return nil
	}
	return s.findWatched(ctx)
}

func (s *holdSearch) add(r *event.Record) {
	switch {
	case !r.Ends:
	case r.Schema.Role == event.RoleRequest && !s.stillHolding[r.Activity]:
		delete(s.locksOf, r.Activity)
	case r.Schema.Role == event.RoleCall:
		w, request := r.Work(), s.catalog.root(r.Parent)
		in := interval{r.When(), r.When() + int64(r.Duration)}
		if w.Kind != event.RoundTrip {
			s.addHold(&w, r.Stack, request, "", hold{interval: in})
		} else if len(s.statementWaits) > 0 && request != 0 && r.Failure == "" {
			s.addStatement(request, s.statementOf(w.Operation), in.to)
		}
	}
}

func (s *holdSearch) addStatement(request uint64, st *statement, ended int64) {
	const mostLocks = 16
	if locks := s.locksOf[request]; st.locks != noLock {
		// A request may run one transaction after another, and only the latest can be open.
		s.locksOf[request] = append(locks[max(len(locks)-mostLocks+1, 0):], tableLock{st, ended})
	}
}

func (s *holdSearch) addHold(w *event.Work, at *event.Stack, request uint64, requestName string, h hold) {
	list, windows := &s.holds.connections, s.poolWaits
	switch h.stack = s.stacks.ofRecord(at); w.Kind {
	case event.PoolHold:
		s.holds.poolAt[h.stack.path] = w.Operation
	case event.Transaction:
		list, windows = &s.holds.transactions, s.statementWaits
		h.locks = slices.DeleteFunc(slices.Clone(s.locksOf[request]), func(l tableLock) bool { return l.ended < h.from || l.ended > h.to })
	default:
		return
	}
	if !windows.touch(h.from, h.to) || !s.take(sizeOf[hold]()+sizeOf[Request]()+2*mapEntryBytes+len(w.Operation)) {
		return
	}
	if h.name, h.system = w.Operation, w.System; request != 0 {
		h.request = s.other(request, requestName, interval{h.from, h.from})
	}
	*list = append(*list, &h)
}

// statementOf reads a statement, once for each text.
func (s *study) statementOf(text string) *statement {
	st := s.holds.statements[text]
	if st == nil {
		if st = parseStatement(text); s.room.take(sizeOf[statement]() + mapEntryBytes + len(text)) {
			s.holds.statements[text] = st
		}
	}
	return st
}
