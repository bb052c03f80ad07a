package diagpgx

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/diag/redact"
)

const system = "PostgreSQL"

// pgx hands the end of a call only its context. Calls that may lie inside each other
// are declared apart, so that each end finds its own span there.
var (
	provider   = eventpipe.NewProvider("pgx")
	statements = eventpipe.NewCall[statement](provider, "Statement", eventpipe.Options{})
	prepares   = eventpipe.NewCall[struct{}](provider, "Prepare", eventpipe.Options{})
	connects   = eventpipe.NewCall[struct{}](provider, "Connect", eventpipe.Options{})
)

type statement struct {
	Rows int64    `diag:"rows"` // returned or changed
	Text string   `diag:"text"` // only with RecordValues
	Args []string `diag:"args"` // likewise

	caller  context.Context
	copying bool
}

// recordedOutside reports whether ctx is inside a call to this database that is being
// recorded: by diagsql round pgx's driver, or by another of these tracers. What pgx does
// there is that same call. diagsql says "SQL" of a driver that it does not know.
func recordedOutside(ctx context.Context) bool {
	w, ok := eventpipe.CurrentCall(ctx)
	return ok && !w.Fallback && w.Kind == eventpipe.RoundTrip && (w.System == system || w.System == "SQL")
}

func wanted(ctx context.Context) bool { return statements.Enabled() && !recordedOutside(ctx) }

// Tracer returns a tracer for queries, batches, copies, prepares, connects, and a
// pool's acquires and releases. One tracer may serve any number of pools.
func Tracer(opts ...Option) pgx.QueryTracer {
	t := new(tracer)
	for _, opt := range opts {
		t.values = t.values || opt.values
	}
	return t
}

// Option configures [Tracer].
type Option struct{ values bool }

// RecordValues also records each query as it was written, its arguments, and the
// text of its error. Whoever may read recordings may then read that data.
func RecordValues() Option { return Option{values: true} }

type tracer struct{ values bool }

const (
	maxArgs       = 50
	maxBatchKinds = 4 // different statements that a batch is named after
)

func (t *tracer) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	if !wanted(ctx) {
		return ctx
	}
	return t.startQuery(ctx, &data)
}

func (t *tracer) startQuery(ctx context.Context, data *pgx.TraceQueryStartData) context.Context {
	s := statement{caller: ctx}
	if t.values {
		s.Text = data.SQL
		for _, arg := range data.Args[:min(len(data.Args), maxArgs)] {
			s.Args = append(s.Args, redact.Shorten(arg))
		}
	}
	ctx, _ = statements.Start(ctx, eventpipe.Work{Name: redact.SQL(system, data.SQL), System: system}, s)
	return ctx
}

func (t *tracer) TraceQueryEnd(ctx context.Context, conn *pgx.Conn, data pgx.TraceQueryEndData) {
	if span := statements.Span(ctx); span != nil {
		t.endStatement(span, conn, data.CommandTag.RowsAffected(), data.Err)
	} else if kept.Load() != 0 {
		afterStatement(conn) // a transaction may have outlasted the recording
	}
}

func (t *tracer) endStatement(span *eventpipe.Span, conn *pgx.Conn, rows int64, err error) {
	var caller context.Context
	statements.Update(span, func(s *statement) { s.Rows, caller = s.Rows+rows, s.caller })
	t.end(span, err)
	if s, inTransaction := afterStatement(conn); inTransaction && s.transaction.span == nil {
		_, span := transactions.Start(caller, eventpipe.Work{Name: "transaction", System: system, Kind: eventpipe.Transaction}, struct{}{})
		s.transaction.set(span)
	}
}

func (t *tracer) end(span *eventpipe.Span, err error) {
	if span == nil {
		return
	}
	switch {
	case errors.Is(err, pgx.ErrNoRows): // a batch's callback found none, which is an answer
	case t.values:
		span.Fail(redact.KeepValues(err))
	default:
		span.Fail(redact.Error(err))
	}
	span.End()
}

func (t *tracer) TraceBatchStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceBatchStartData) context.Context {
	if !wanted(ctx) {
		return ctx
	}
	var kinds []string
	for _, query := range data.Batch.QueuedQueries {
		if kind := redact.SQL(system, query.SQL); !slices.Contains(kinds, kind) {
			if len(kinds) == maxBatchKinds {
				kinds = append(kinds, "…")
				break
			}
			kinds = append(kinds, kind)
		}
	}
	ctx, _ = statements.Start(ctx, eventpipe.Work{Name: "batch: " + strings.Join(kinds, "; "), System: system}, statement{caller: ctx})
	return ctx
}

func (t *tracer) TraceBatchQuery(ctx context.Context, _ *pgx.Conn, data pgx.TraceBatchQueryData) {
	statements.Update(statements.Span(ctx), func(s *statement) { s.Rows += data.CommandTag.RowsAffected() })
}

func (t *tracer) TraceBatchEnd(ctx context.Context, conn *pgx.Conn, data pgx.TraceBatchEndData) {
	t.TraceQueryEnd(ctx, conn, pgx.TraceQueryEndData{Err: data.Err})
}

func (t *tracer) TraceCopyFromStart(ctx context.Context, conn *pgx.Conn, data pgx.TraceCopyFromStartData) context.Context {
	if !wanted(ctx) {
		return ctx
	}
	name := "copy " + strings.Join(data.TableName, ".") + " from stdin"
	ctx, span := statements.Start(ctx, eventpipe.Work{Name: name, System: system}, statement{caller: ctx, copying: true})
	if s := stateOf(conn); s != nil {
		s.abandonCopy()
		s.copying.set(span)
	}
	return ctx
}

func (t *tracer) TraceCopyFromEnd(ctx context.Context, conn *pgx.Conn, data pgx.TraceCopyFromEndData) {
	t.TraceQueryEnd(ctx, conn, pgx.TraceQueryEndData(data))
}

func (t *tracer) TracePrepareStart(ctx context.Context, _ *pgx.Conn, data pgx.TracePrepareStartData) context.Context {
	// pgx also prepares a statement as part of its first run.
	if !prepares.Enabled() || recordedOutside(ctx) {
		return ctx
	}
	ctx, _ = prepares.Start(ctx, eventpipe.Work{Name: "prepare " + redact.SQL(system, data.SQL), System: system}, struct{}{})
	return ctx
}

func (t *tracer) TracePrepareEnd(ctx context.Context, conn *pgx.Conn, data pgx.TracePrepareEndData) {
	if data.Err != nil {
		// A copy begins by preparing a query of its table. If that fails, pgx reports no end of the copy.
		span, copying := statements.Span(ctx), false
		if statements.Update(span, func(s *statement) { copying = s.copying }); copying {
			t.endStatement(span, conn, 0, data.Err)
		}
	}
	if span := prepares.Span(ctx); data.AlreadyPrepared {
		span.Discard()
	} else {
		t.end(span, data.Err)
	}
}

func (t *tracer) TraceConnectStart(ctx context.Context, _ pgx.TraceConnectStartData) context.Context {
	if connects.Enabled() && !recordedOutside(ctx) {
		ctx, _ = connects.Start(ctx, eventpipe.Work{Name: "connect", System: system}, struct{}{})
	}
	return ctx
}

func (t *tracer) TraceConnectEnd(ctx context.Context, data pgx.TraceConnectEndData) {
	t.end(connects.Span(ctx), data.Err)
}
