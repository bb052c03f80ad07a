package rules_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/testkit/scripted"
)

func TestNoRouteFillsAList(t *testing.T) {
	for name, c := range map[string]struct {
		route  string
		status int
		isPoll bool
	}{
		"polls with no news": {"GET /inbox", http.StatusNoContent, true},
		"polls by name":      {"GET /watch", http.StatusOK, true},
		"a slow route":       {"GET /report", http.StatusOK, false},
		"a failing route":    {"GET /watch", http.StatusBadGateway, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := scripted.New(5 * time.Second)
			for range 100 {
				r.Serve(ms, c.route).WaitFor(3*time.Second, scripted.Select, "main.long").Fail(c.status, "")
			}
			r.Serve(ms, "POST /pay").WaitFor(300*ms, scripted.Sleep, "main.pay").End()
			r.Serve(4900*ms, "POST /ship").Wait(scripted.Select, "main.ship")
			list, err := analysis.List(t.Context(), source(r), model.Query{Limit: 20})
			if err != nil {
				t.Fatal(err)
			}
			var names []string
			for _, q := range list.Requests {
				if names = append(names, q.Name); q.LongPoll != (c.isPoll && q.Name == c.route) {
					t.Errorf("%s has longPoll %v", q.Name, q.LongPoll)
				}
			}
			want := []string{c.route, "POST /pay", "POST /ship"}
			if c.isPoll {
				want = []string{"POST /pay", "POST /ship", c.route}
			}
			if len(names) != 20 || !slices.Equal(slices.Compact(names), want) {
				t.Errorf("got %q", names)
			}
		})
	}
}

func TestLanesSayWhoWokeWhom(t *testing.T) {
	r := scripted.New(time.Second)
	waiter, holder := r.Serve(10*ms, "GET /quote"), r.Serve(ms, "POST /prices")
	id, holderID := waiter.Activity(), holder.Activity()
	waiter.Wait(scripted.Lock, "main.quote")
	holder.WaitFor(300*ms, scripted.Sleep, "main.refresh").Wake(waiter, scripted.Unlock, "main.refresh").End()
	for range 2000 {
		waiter.WaitFor(50*time.Microsecond, scripted.Sleep, "main.quote")
	}
	waiter.End()
	e, err := analysis.ExplainOne(t.Context(), source(r), id)
	if err != nil || len(e.Lanes) != 2 {
		t.Fatalf("%v, %+v", err, e)
	}
	own, behind := e.Lanes[0], e.Lanes[1]
	if behind.Relation != model.HeldBy || behind.Of != own.Goroutine || behind.Guess || behind.At.Func != "main.refresh" ||
		behind.Request.ID != holderID || behind.Request.Unrecorded {
		t.Errorf("the holder's lane is %+v", behind)
	}
	var total time.Duration
	for _, s := range own.Stretches {
		total += s.Duration
		if s.Kind == model.Lock && (s.WokenBy != behind.Goroutine || s.WokenAt.Func != "main.refresh") {
			t.Errorf("the wait for the lock is %+v", s)
		}
	}
	if own.Relation != "" || total != e.Request.Duration || len(own.Stretches) > 100 || !slices.ContainsFunc(own.Stretches, func(s model.Stretch) bool { return s.Kind == model.Lock }) {
		t.Errorf("the request's lane has %v of %v in %d stretches", total, e.Request.Duration, len(own.Stretches))
	}
}
