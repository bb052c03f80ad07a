package diagpgx

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Tests against a real server are in e2e/drivers.

var _ interface {
	pgx.BatchTracer
	pgx.CopyFromTracer
	pgx.PrepareTracer
	pgx.ConnectTracer
	pgxpool.AcquireTracer
	pgxpool.ReleaseTracer
} = new(tracer)

func TestNoAllocationWhileNobodyListens(t *testing.T) {
	ctx, tr := context.Background(), Tracer().(*tracer)
	n := testing.AllocsPerRun(100, func() {
		tr.TraceAcquireEnd(tr.TraceAcquireStart(ctx, nil, pgxpool.TraceAcquireStartData{}), nil, pgxpool.TraceAcquireEndData{})
		tr.TraceQueryEnd(tr.TraceQueryStart(ctx, nil, pgx.TraceQueryStartData{SQL: "select 1"}), nil, pgx.TraceQueryEndData{})
		tr.TraceRelease(nil, pgxpool.TraceReleaseData{})
	})
	if n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestEachPoolKeepsItsOwnName(t *testing.T) {
	a, b := new(pgxpool.Pool), new(pgxpool.Pool)
	if name := poolName(a); name == poolName(b) || name != poolName(a) {
		t.Errorf("the names are %q, %q and %q", name, poolName(b), poolName(a))
	}
}
