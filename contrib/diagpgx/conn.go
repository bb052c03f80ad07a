package diagpgx

import (
	"errors"
	"runtime"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
)

var transactions = eventpipe.NewCall[struct{}](provider, "Transaction", eventpipe.Options{})

// connState holds the spans that last longer than one call on a connection.
// Like the connection, it is used by one goroutine at a time.
type connState struct {
	hold                 eventpipe.Checkout
	transaction, copying keptSpan
	pool                 string // the name of the pool that it belongs to, once known
}

type keptSpan struct{ span *eventpipe.Span }

// kept counts the spans in all states. While there are none, no statement looks its state up.
var kept atomic.Int64

// set ends the span that was kept, and keeps another. Either may be nil.
func (k *keptSpan) set(span *eventpipe.Span) {
	if k.span != nil {
		k.span.End()
		kept.Add(-1)
	}
	if k.span = span; span != nil {
		kept.Add(1)
	}
}

var errCopyNotBegun = errors.New("pgx could not begin the copy")

// abandonCopy ends a copy that pgx gave up without a word. One that has ended stays as it is.
func (s *connState) abandonCopy() {
	s.copying.span.Fail(errCopyNotBegun)
	s.copying.set(nil)
}

func (s *connState) end() {
	s.abandonCopy()
	s.transaction.set(nil)
	s.hold.End()
}

const stateKey = "diagpgx"

// stateOf returns a connection's state, or nil if there is no connection.
func stateOf(conn *pgx.Conn) *connState {
	if conn == nil || conn.PgConn() == nil || conn.PgConn().CustomData() == nil {
		return nil
	}
	data := conn.PgConn().CustomData()
	s, ok := data[stateKey].(*connState)
	if !ok {
		s = new(connState)
		data[stateKey] = s
		// pgx does not tell a tracer when a connection is closed or hijacked.
		runtime.AddCleanup(conn, (*connState).end, s)
	}
	return s
}

// afterStatement ends the spans that a statement's end shows to be over. It goes by what
// the server said then, so it sees transactions however they were begun, also before the
// recording was.
func afterStatement(conn *pgx.Conn) (s *connState, inTransaction bool) {
	if s = stateOf(conn); s == nil {
		return nil, false
	}
	s.abandonCopy()
	if inTransaction = !conn.IsClosed() && conn.PgConn().TxStatus() != 'I'; !inTransaction {
		s.transaction.set(nil)
	}
	return s, inTransaction
}
