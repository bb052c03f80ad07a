package rules_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/testkit/scripted"
)

// answered adds quick requests that end with a status.
func answered(r *scripted.Recording, w event.Work, n, status int) *scripted.Recording {
	for i := range n {
		r.ServeWork(time.Duration(i+1)*ms, w).Fail(status, "")
	}
	return r
}

func TestWhatCountsAsFailing(t *testing.T) {
	for _, c := range []struct {
		name, want           string
		fine, failed, status int
	}{
		{"an outage", "errors!", 10, 10, http.StatusBadGateway},
		{"past the budget", "errors", 95, 5, http.StatusInternalServerError},
		{"within it", "", 200, 3, http.StatusInternalServerError},
		{"a stray failure", "", 5, 2, http.StatusInternalServerError},
		{"seldom asked, and always failing", "errors", 0, 1, http.StatusInternalServerError},
		{"the clients' mistakes", "", 0, 50, http.StatusNotFound},
		{"no request", "?errors", 0, 0, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := answered(scripted.New(time.Second), scripted.HTTP("GET /pay"), c.fine, http.StatusOK)
			expect(t, answered(r, scripted.HTTP("GET /pay"), c.failed, c.status), c.want)
		})
	}
}

func TestOneMethodOfARouteFails(t *testing.T) {
	r := answered(scripted.New(time.Second), scripted.HTTP("GET /orders"), 300, http.StatusOK)
	answered(r, scripted.HTTP("POST /orders"), 4, http.StatusInternalServerError)
	expect(t, r, "errors!", "4 of 4 requests to POST /orders failed")
}

func TestMadeUpMethodsHideNoFailure(t *testing.T) {
	r := scripted.New(time.Second).Without(scripted.Trace)
	for i := range 900 {
		answered(r, scripted.HTTP(fmt.Sprint("M", i, " /")), 1, http.StatusOK)
	}
	r.Serve(500*ms, "POST /orders").Fail(http.StatusInternalServerError, "")
	expect(t, r, "errors", "1 of 1 request to POST /orders failed")
}

func TestAJobFails(t *testing.T) {
	r := scripted.New(time.Second)
	r.Start(ms, "main.mail").Begin(event.Work{Route: "Send email"}).Fail(0, "no such host").Exit()
	expect(t, r, "errors", `1 of 1 request to Send email failed`, `"no such host"`)
}

func TestAProxyWithNoRoutes(t *testing.T) {
	script := func() *scripted.Recording {
		r := scripted.New(time.Second)
		for i := range 200 {
			answered(r, event.Work{Method: "GET", Path: fmt.Sprint("/users/", i)}, 1, http.StatusOK)
		}
		return r
	}
	r := script()
	for i := range 5 {
		answered(r, event.Work{Method: "GET", Path: fmt.Sprint("/orders/", i, "/pay")}, 1, http.StatusBadGateway)
		answered(r, event.Work{Method: "GET", Path: "/search"}, 2, http.StatusServiceUnavailable)
	}
	expect(t, r, "errors! errors!", "10 of 10 requests to GET /search", "5 of 5 requests to GET /orders/*/pay", "for /orders/0/pay,")
	expect(t, answered(script(), event.Work{Method: "GET", Path: "/wp-admin"}, 1, http.StatusBadGateway), "")
}

func TestWhatWentWrongFirst(t *testing.T) {
	type goroutine = *scripted.Goroutine
	logs := func(g goroutine) goroutine {
		return g.Log(event.Error, "the card was refused", "log/slog.Error main.charge:7")
	}
	calls := func(g goroutine) goroutine {
		return g.BeginCall(scripted.SQL(event.RoundTrip, "select 1"), "main.charge:7").Fail(0, "too many clients")
	}
	for name, c := range map[string]struct {
		fail func(goroutine)
		says string
	}{
		"a log line":           {func(g goroutine) { logs(g).Fail(500, "") }, "main.charge (main.go:7) probably logs why they fail"},
		"a call":               {func(g goroutine) { logs(calls(g)).Fail(500, "") }, `its call of select 1 failed with "too many clients"`},
		"a log line in a span": {func(g goroutine) { logs(g.BeginSpan("shop/Pay")).End().Fail(500, "") }, `logged "the card was refused"`},
		"a call in two spans": {
			func(g goroutine) { calls(g.BeginSpan("shop/Pay").BeginSpan("shop/Charge")).End().End().Fail(500, "") }, "main.charge (main.go:7) probably makes the call",
		},
		"a call after a cache's miss": {
			func(g goroutine) {
				calls(g.BeginCall(scripted.SQL(event.RoundTrip, "get"), "main.cached:3").Fail(0, "redis: nil")).Fail(500, "")
			}, "main.charge (main.go:7) probably makes the call",
		},
		"a call that is throttled": {
			func(g goroutine) {
				g.BeginCall(event.Work{Method: "GET", Host: "bank", Path: "/pay"}, "main.charge:7").Fail(http.StatusTooManyRequests, "").Fail(500, "")
			}, "main.charge (main.go:7) probably makes the call",
		},
		"a panic": {
			func(g goroutine) {
				logs(g).Fail(500, "panic: nil map", "runtime.gopanic runtime.mapassign main.count:9")
			}, "main.count (main.go:9) panics",
		},
		"nothing": {func(g goroutine) { g.Log(event.Warning, "hm").Fail(500, "") }, "ended with status 500."},
	} {
		t.Run(name, func(t *testing.T) {
			r := scripted.New(time.Second)
			answered(r, scripted.HTTP("GET /pay"), 2, http.StatusInternalServerError)
			c.fail(r.Serve(100*ms, "GET /pay"))
			expect(t, r, "errors!", c.says)
		})
	}
}
