package eventpipe_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/diagpipe/diagpipe/diag/diagtest"
	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/rt"
)

type outcome struct {
	Status int32  `diag:"status"`
	Route  string `diag:"route"`
	Rows   int    `diag:"rows"`
}

const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"

var (
	depot   = eventpipe.NewProvider("Depot")
	rpcs    = eventpipe.NewRequest[outcome](depot, "RPC", eventpipe.Options{})
	queries = eventpipe.NewCall[outcome](depot, "Query", eventpipe.Options{})
	lines   = eventpipe.NewLog(depot)
)

//go:noinline
func takeConnection(ctx context.Context) *eventpipe.Span {
	_, span := queries.Start(ctx, eventpipe.Work{System: "PostgreSQL", Kind: eventpipe.PoolHold}, outcome{})
	return span
}

func TestWorkIsNamedAtItsStartAndGetsItsOutcomeAtItsEnd(t *testing.T) {
	rec := diagtest.Record(t, "@request,@call")
	_, _, errorsBefore := activity.Totals()
	ctx, span := rpcs.Start(t.Context(), eventpipe.Work{Name: "/Depot/Pick", System: "gRPC", Traceparent: "secret"}, outcome{Route: "mine"})
	held := takeConnection(ctx)
	if !eventpipe.AmendRequest(ctx, eventpipe.Work{Traceparent: traceparent}) || eventpipe.AmendCall(ctx, eventpipe.Work{}) || rpcs.Span(ctx) != span {
		t.Error("the context does not have exactly the request")
	}
	if list := activity.InFlight(); len(list) != 1 || list[0].Work().Name() != "/Depot/Pick" || list[0].Traceparent != traceparent {
		t.Errorf("in flight: %+v", list)
	}
	var hooks sync.WaitGroup
	for range 4 {
		hooks.Go(func() { rpcs.Update(rpcs.Span(ctx), func(o *outcome) { o.Status, o.Rows = 14, o.Rows+1 }) })
	}
	hooks.Wait()
	queries.Update(span, func(*outcome) { t.Error("a call changed a request") })
	span.Fail(errors.New("unavailable"))
	span.End()
	rpcs.Update(span, func(*outcome) { t.Error("an ended span was changed") })

	if leaks := activity.Calls(); len(leaks) != 1 || leaks[0].RequestName != "/Depot/Pick" || len(leaks[0].Stack) == 0 || eventpipe.AmendRequest(ctx, eventpipe.Work{}) {
		t.Errorf("after the request: %+v", leaks)
	}
	hooks.Go(held.End)
	hooks.Wait()

	e := rec.Events()
	for name, want := range map[string]any{
		"route": "/Depot/Pick", "system": "gRPC", "traceparent": traceparent, "stream": false,
		"route_": "mine", "status_": int64(14), "status": nil, "rows": int64(4),
	} {
		if got := e[0].Fields[name]; got != want {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
	}
	if _, _, errors := activity.Totals(); errors != errorsBefore+1 || e[0].Failure != "unavailable" || e[0].Stack != nil {
		t.Errorf("%d errors; the request is %+v", errors-errorsBefore, e[0])
	}
	if e[1].Parent != e[0].Activity || e[1].Fields["kind"] != "poolHold" || !strings.HasSuffix(e[1].Stack[0], ".takeConnection") {
		t.Errorf("the call is %+v", e[1])
	}
}

func TestWorkIsFreeWhileNobodyListens(t *testing.T) {
	ctx := t.Context()
	if n := testing.AllocsPerRun(100, func() {
		inner, span := rpcs.Start(ctx, eventpipe.Work{Name: "a"}, outcome{})
		_, call := queries.Start(inner, eventpipe.Work{Name: "b"}, outcome{})
		queries.Update(call, func(o *outcome) { o.Rows++ })
		lines.Write(inner, eventpipe.LogLine{Message: "m"})
		call.End()
		span.Amend(eventpipe.Work{Stream: true})
		rpcs.Span(inner).End()
		if inner != ctx || span != nil || call != nil {
			t.Error("there is a span")
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestAFallbackCallGivesWayToEachTryInsideIt(t *testing.T) {
	rec := diagtest.Record(t, "Depot")
	ctx, outer := queries.Start(t.Context(), eventpipe.Work{Name: "generic", Traceparent: traceparent, Fallback: true}, outcome{})
	for range 2 {
		_, inner := queries.Start(ctx, eventpipe.Work{Name: "select"}, outcome{})
		inner.End()
	}
	outer.End()
	e := rec.Events()
	if len(e) != 2 || e[1].Fields["operation"] != "select" || e[1].Fields["traceparent"] != traceparent || e[1].Parent != 0 {
		t.Errorf("got %+v", e)
	}
}

func TestSlowerThanServesAnyProviderOfWork(t *testing.T) {
	byName, byRole := diagtest.Record(t, "Depot:::slowerThan=1h"), diagtest.Record(t, "@request:::slowerThan=1h,@call")
	ctx, span := rpcs.Start(t.Context(), eventpipe.Work{Name: "a"}, outcome{})
	takeConnection(ctx).End()
	span.End()
	if calls := byRole.Events(); len(byName.Events()) != 0 || len(calls) != 1 || calls[0].Name != "Query" {
		t.Errorf("by name %+v, by role %+v", byName.Events(), calls)
	}
}

func TestAHugeNameLeavesRoomForFields(t *testing.T) {
	rec := diagtest.Record(t, "Depot")
	huge := strings.Repeat("é", 50000)
	_, span := queries.Start(t.Context(), eventpipe.Work{Name: huge, System: huge}, outcome{Route: huge, Rows: 7})
	span.End()
	if e := rec.Events()[0]; e.Fields["rows"] != int64(7) || !strings.HasSuffix(e.Fields["operation"].(string), "é…") {
		t.Errorf("rows is %v", e.Fields["rows"])
	}
}

func TestALineWithNoContextGoesToItsGoroutinesRequest(t *testing.T) {
	rec := diagtest.Record(t, "@log::warning")
	ctx, span := rpcs.Start(t.Context(), eventpipe.Work{Name: "a"}, outcome{})
	lines.Write(context.Background(), eventpipe.LogLine{Level: eventpipe.Critical, LevelName: "FATAL"})
	lines.Write(ctx, eventpipe.LogLine{Level: eventpipe.Informational})
	span.End()
	lines.Write(context.Background(), eventpipe.LogLine{Level: eventpipe.Warning})
	e := rec.Events()
	if len(e) != 2 || rt.Fast && e[0].Activity != activity.ID(ctx) || e[0].Fields["attrs"] != "{}" || e[1].Activity != 0 {
		t.Errorf("got %+v", e)
	}
}
