package analysis_test

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/memory"
)

func TestRouteAndTraceAsPeopleTypeThem(t *testing.T) {
	const trace = "0af7651916cd43dd8448eb211c80319c"
	const traceparent = "00-" + trace + "-b7ad6b7169203331-01"
	r := newRig(t)
	r.handle("/orders/{id}", func(context.Context, uint64) {})
	r.record("@request,@call")
	r.hit("/orders/7")
	r.hit("/orders/8")
	serveMessage(eventpipe.Work{Name: "joined", Traceparent: traceparent}, func(context.Context) {})
	serveMessage(eventpipe.Work{Name: "began it"}, func(ctx context.Context) {
		_, span := dbCalls.Start(ctx, eventpipe.Work{Name: "ask", Traceparent: traceparent}, struct{}{})
		span.End()
	})
	for query, want := range map[string]int{
		"route=GET /orders/7": 1, "route= get  /orders/7?full=1 ": 1, "route=orders/7": 1, "route=GET /orders/{id}": 2, "route=POST /orders/7": 0, "route=began it": 1,
		"trace=" + trace: 2, "trace=" + strings.ToUpper(trace[1:]): 2, "trace=" + traceparent: 2, "trace=0af76519-16cd-43dd-8448-eb211c80319c": 2, "trace=" + trace[16:]: 0,
	} {
		key, value, _ := strings.Cut(query, "=")
		if list := decode[render.Listing](r, r.get("/requests?"+key+"="+url.QueryEscape(value))); list.Total != want {
			t.Errorf("%s finds %d, not %d", query, list.Total, want)
		}
	}
	r.wantText(r.get("/explain?trace="+trace), "trace "+trace)
	if status, body := r.do(http.MethodGet, "/debug/diag/explain?seconds=60&trace=hat"); status != http.StatusBadRequest || !strings.Contains(body, "not a trace id") {
		t.Errorf("%d %s", status, body)
	}
}

// Two goroutines that switch flat out are most of a trace, and no part of an answer.
func TestAnswerInLittleMemory(t *testing.T) {
	r, g := newRig(t), &guarded{}
	r.record("@request,go.sched")
	var wg sync.WaitGroup
	g.mu.Lock()
	var victim uint64
	begun := make(chan struct{})
	wg.Go(func() {
		victim = serveMessage(eventpipe.Work{Name: "quote"}, func(context.Context) { close(begun); slowChild(); g.lookupPrice() })
	})
	<-begun // what the trace has from before the request is not kept
	ball := make(chan bool)
	wg.Go(func() {
		for range ball {
		}
	})
	for range 40_000 {
		ball <- true
	}
	close(ball)
	g.mu.Unlock()
	wg.Wait()

	const limit = 2 << 20
	src := fileSource([]byte(r.get("/trace")))
	src.Memory = memory.NewAccount(nil, limit)
	e, err := analysis.ExplainOne(t.Context(), src, victim)
	if err != nil {
		t.Fatal(err)
	}
	if notes := strings.Join(e.Notes, " "); !strings.Contains(notes, "memory limit had no room") || !e.Traced && !strings.Contains(notes, "all of the execution trace") {
		t.Errorf("traced %v: %s %s", e.Traced, e.Cause.Summary, notes)
	}
	t.Logf("traced %v: %v", e.Traced, e.Notes)
}

func TestCutFileGivesNoUselessAdvice(t *testing.T) {
	r := newShop(t)
	r.record("go.http,go.sched,ExplainShop")
	id := r.hit("/buy")
	for range 2000 { // enough to fill the blocks that come before the trace
		added.WriteContext(t.Context(), cart{SKU: strings.Repeat("hat", 30)})
	}
	file := r.get("/trace")
	e, err := analysis.ExplainOne(t.Context(), fileSource([]byte(file[:strings.Index(file, " trace\x00\x00\x00")])), id)
	if err != nil {
		t.Fatal(err)
	}
	r.wantFromEvents(e, "The file ends before its execution trace")
}
