package diagpgx

import (
	"context"
	"reflect"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
)

var (
	acquires = eventpipe.NewCall[acquire](provider, "Acquire", eventpipe.Options{})
	holds    = eventpipe.NewCall[struct{}](provider, "Hold", eventpipe.Options{})
)

type acquire struct{ caller context.Context }

func (t *tracer) TraceAcquireStart(ctx context.Context, pool *pgxpool.Pool, _ pgxpool.TraceAcquireStartData) context.Context {
	if !acquires.Enabled() {
		return ctx
	}
	if w, ok := eventpipe.CurrentCall(ctx); ok && w.Kind == eventpipe.PoolWait && !w.Fallback {
		return ctx // another of these tracers has begun it
	}
	ctx, _ = acquires.Start(ctx, eventpipe.Work{Name: poolName(pool), System: system, Kind: eventpipe.PoolWait}, acquire{ctx})
	return ctx
}

func (t *tracer) TraceAcquireEnd(ctx context.Context, pool *pgxpool.Pool, data pgxpool.TraceAcquireEndData) {
	if span := acquires.Span(ctx); span != nil {
		acquires.Update(span, func(a *acquire) { ctx = a.caller })
		t.end(span, data.Err)
	}
	if s := stateOf(data.Conn); s != nil && !s.hold.IsOpen() { // another of these tracers may have begun it
		if s.pool == "" {
			s.pool = poolName(pool)
		}
		s.hold = holds.Checkout(ctx, s.pool, system)
	}
}

func (t *tracer) TraceRelease(_ *pgxpool.Pool, data pgxpool.TraceReleaseData) {
	if s := stateOf(data.Conn); s != nil {
		s.end() // the pool closes a connection that comes back inside a transaction
	}
}

// poolNames holds each pool's name by its address, which does not keep the pool alive.
var (
	poolNames sync.Map
	pools     atomic.Int64
)

// poolName tells a process's pools apart: "pgxpool", "pgxpool 2" and so on.
func poolName(pool *pgxpool.Pool) string {
	address := reflect.ValueOf(pool).Pointer()
	if name, ok := poolNames.Load(address); ok {
		return name.(string)
	}
	fresh := "pgxpool"
	if n := pools.Add(1); n > 1 {
		fresh += " " + strconv.FormatInt(n, 10)
	}
	name, known := poolNames.LoadOrStore(address, fresh)
	if !known && pool != nil {
		runtime.AddCleanup(pool, func(address uintptr) { poolNames.Delete(address) }, address)
	}
	return name.(string)
}
