package eventpipe_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag/diagtest"
	"github.com/diagpipe/diagpipe/diag/eventpipe"
)

type job struct{ Name string }

var (
	jobs       = eventpipe.NewProvider("Jobs")
	jobRun     = eventpipe.NewActivity[job](jobs, "Run", eventpipe.Options{})
	jobStep    = eventpipe.NewActivity[job](jobs, "Step", eventpipe.Options{Level: eventpipe.Verbose})
	jobStacked = eventpipe.NewActivity[job](jobs, "Stacked", eventpipe.Options{Stack: true})
	jobNote    = eventpipe.NewEvent[job](jobs, "Note", eventpipe.Options{})
)

func TestSpansNestThroughTheContext(t *testing.T) {
	rec := diagtest.Record(t, "Jobs")
	began := time.Now()
	ctx, run := jobRun.Start(t.Context(), job{"outer"})
	inner, step := jobStep.Start(ctx, job{"inner"})
	jobNote.WriteContext(inner, job{"in the step"})
	time.Sleep(2 * time.Millisecond)
	step.End()
	jobNote.WriteContext(ctx, job{"in the run"})
	run.End()
	took := time.Since(began)

	e := rec.Events()
	if len(e) != 4 {
		t.Fatalf("got %+v", e)
	}
	stepEnd, runEnd := e[1], e[3]
	if runEnd.Activity == 0 || runEnd.Parent != 0 || stepEnd.Parent != runEnd.Activity ||
		e[0].Activity != stepEnd.Activity || e[2].Activity != runEnd.Activity || stepEnd.Fields["Name"] != "inner" {
		t.Errorf("wrong nesting: %+v", e)
	}
	if stepEnd.Duration < 2*time.Millisecond || runEnd.Duration < stepEnd.Duration || runEnd.Duration > took {
		t.Errorf("step %v, run %v, measured %v", stepEnd.Duration, runEnd.Duration, took)
	}
}

func TestUnwantedSpanIsTransparent(t *testing.T) {
	rec := diagtest.Record(t, "Jobs::info")
	ctx, run := jobRun.Start(t.Context(), job{})
	allocs := testing.AllocsPerRun(100, func() {
		inner, step := jobStep.Start(ctx, job{"unwanted"})
		if inner != ctx || step != nil {
			t.Error("a disabled activity made a span")
		}
		step.Fail(context.Canceled)
		step.End()
	})
	run.End()
	new(eventpipe.Span).End()
	if got := rec.Events(); allocs != 0 || len(got) != 1 {
		t.Errorf("%v allocations, events %+v", allocs, got)
	}
}

func TestSpanEndsOnceFromAnyGoroutine(t *testing.T) {
	rec := diagtest.Record(t, "Jobs")
	_, span := jobStacked.Start(t.Context(), job{})
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			span.Fail(errors.New("no stock"))
			span.End()
		})
	}
	wg.Wait()
	e := rec.Events()
	if len(e) != 1 || e[0].Failure != "no stock" {
		t.Fatalf("got %+v", e)
	}
	if len(e[0].Stack) == 0 || !strings.Contains(e[0].Stack[0], t.Name()) {
		t.Errorf("the stack is not that of End: %v", e[0].Stack)
	}
}

func TestSpanFailureText(t *testing.T) {
	rec := diagtest.Record(t, "Jobs")
	cases := []struct {
		err  error
		want string
	}{
		{nil, ""},
		{(*url.Error)(nil), "<nil>"},
		{errors.New(""), "*errors.errorString"},
		{&url.Error{Op: "Get", URL: "https://me:pw@bank/pay?key=secret", Err: context.Canceled}, `Get "https://bank/pay": context canceled`},
	}
	for i, c := range cases {
		_, span := jobRun.Start(t.Context(), job{})
		span.Fail(c.err)
		span.End()
		if got := rec.Events()[i].Failure; got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func ExampleNewActivity() {
	type Order struct{ ID int64 }
	shop := eventpipe.NewProvider("Shop")
	checkout := eventpipe.NewActivity[Order](shop, "Checkout", eventpipe.Options{})
	charged := eventpipe.NewEvent[Order](shop, "Charged", eventpipe.Options{})

	pay := func(ctx context.Context, o Order) (err error) {
		ctx, span := checkout.Start(ctx, o)
		defer func() {
			span.Fail(err)
			span.End()
		}()
		charged.WriteContext(ctx, o) // carries the checkout's id
		return nil
	}
	fmt.Println(pay(context.Background(), Order{ID: 7}))
	// Output: <nil>
}

func ExampleNewGauge() {
	queue := make(chan string, 100)
	depth := eventpipe.NewGauge(eventpipe.NewProvider("Shop"), "queue.depth", "items",
		func() float64 { return float64(len(queue)) })
	defer depth.Close()
	// Output:
}
