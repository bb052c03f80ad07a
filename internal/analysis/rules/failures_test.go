package rules_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/testkit/scripted"
)

const auditLine = "main.audit:12 main.order:40"

func auditCall(i int) event.Work {
	return event.Work{Method: "POST", Host: "audit:8080", Path: fmt.Sprint("/events/", 1000+i)}
}

// ordering scripts 40 requests in 2 s.
func ordering(handle func(i int, g *scripted.Goroutine)) *scripted.Recording {
	r := scripted.New(2 * time.Second)
	for i := range 40 {
		g := r.Serve(time.Duration(1+45*i)*ms, "POST /orders")
		handle(i, g)
		g.End()
	}
	return r
}

// try makes one quick call, which ends with a status, a failure or neither.
func try(g *scripted.Goroutine, w event.Work, status int, failure string) *scripted.Goroutine {
	return g.BeginCall(w, auditLine).WaitFor(ms/10, scripted.HTTPCall, auditLine).Fail(status, failure)
}

func TestWhichCallsCountAsFailing(t *testing.T) {
	for _, c := range []struct {
		name, want    string
		every, status int
		failure       string
	}{
		{"all", "failing-calls", 1, 503, ""},
		{"some", "failing-calls", 8, 500, ""},
		{"a stray one", "", 100, 500, ""},
		{"no connection", "failing-calls", 1, 0, "connection refused"},
		{"a client's timeout", "failing-calls", 1, 0, "context canceled (Client.Timeout exceeded)"},
		{"throttled", "failing-calls", 2, 429, ""},
		{"credentials that have expired", "failing-calls", 1, 401, ""},
		{"some clients' mistakes", "", 2, 401, ""},
		{"some that are not found", "", 2, 404, ""},
		{"none that is found", "(failing-calls)", 1, 404, ""},
		{"gRPC's not found", "", 2, 0, "NotFound"},
		{"a key that is taken", "", 2, 0, "a value is not unique (SQLSTATE 23505)"},
		{"cancelled", "", 2, 0, "context canceled"},
	} {
		t.Run(c.name, func(t *testing.T) {
			expect(t, ordering(func(i int, g *scripted.Goroutine) {
				if i%c.every == 0 {
					try(g, auditCall(i), c.status, c.failure)
				} else {
					try(g, auditCall(i), 0, "")
				}
			}), c.want)
		})
	}
}

func TestAFailingCallIsToldWithItsPeerAndLine(t *testing.T) {
	r := ordering(func(i int, g *scripted.Goroutine) {
		try(g, event.Work{Method: "GET", Host: "audit:8080", Path: "/health"}, 0, "")
		try(g.BeginSpan("shop/Audit"), auditCall(i), 503, "").End()
	})
	expect(t, r, "failing-calls", "main.audit (main.go:12) makes calls that fail. 40 of 40 calls to audit:8080", "status 503", "POST /orders, which still answered 200")
	expect(t, ordering(func(int, *scripted.Goroutine) {}), "?retries ?failing-calls ?error-logs", "Calls come from diag.Transport")
}

func TestAPeerThatIsDownIsOneFinding(t *testing.T) {
	expect(t, ordering(func(i int, g *scripted.Goroutine) {
		try(g, scripted.SQL(event.RoundTrip, fmt.Sprint("select from t", i%20)), 0, fmt.Sprint("read tcp :", 4000+i, ": reset"))
	}), "failing-calls", "40 of 40 calls to PostgreSQL", "19 other sorts")
}

func TestCallsThatFailedForAMoment(t *testing.T) {
	expect(t, ordering(func(i int, g *scripted.Goroutine) {
		try(g, auditCall(i), map[bool]int{true: 502}[i < 5], "")
	}), "(failing-calls)", "it has passed")
}

func TestCallsOfNoRequest(t *testing.T) {
	script := func(status func(i int) int) *scripted.Recording {
		r := scripted.New(2 * time.Second)
		g := r.Start(ms, "main.flush")
		for i := range 30 {
			try(g, auditCall(0), status(i), "").WaitFor(50*ms, scripted.Sleep)
		}
		return r
	}
	expect(t, script(func(int) int { return 503 }), "failing-calls", "30 of 30 calls")
	expect(t, script(func(i int) int { return []int{503, 200}[i%2] }), "(failing-calls)", "cannot be told")
}

// retryWith scripts requests whose call fails at each attempt, with these pauses between.
func retryWith(pauses ...time.Duration) *scripted.Recording {
	return ordering(func(i int, g *scripted.Goroutine) {
		try(g, auditCall(i), 503, "")
		for _, pause := range pauses {
			if pause > 0 {
				g.WaitFor(pause*ms, scripted.Sleep, "main.order:44")
			}
			try(g, auditCall(i), 503, "")
		}
	})
}

func TestLayersOfRetries(t *testing.T) {
	for want, pauses := range map[string][]time.Duration{
		"[4]":     {5, 5, 5},
		"[6]":     {2, 4, 8, 16, 32},
		"[8]":     {2, 4, 8, 8, 8, 8, 8},
		"[3 3]":   {3, 9, 0, 3, 9, 0, 3, 9},
		"[2 4]":   {4, 4, 4, 20, 4, 4, 4},
		"[3 4]":   {2, 4, 8, 2, 2, 4, 8, 4, 2, 4, 8},
		"[2 2 2]": {2, 9, 2, 30, 2, 9, 2},
	} {
		t.Run(want, func(t *testing.T) {
			d := expect(t, retryWith(pauses...), "retries slow-requests failing-calls", "main.audit (main.go:12) repeats a call that fails", "no:N+1")
			if got := fmt.Sprint(d.Findings[0].Evidence["layers"]); got != want {
				t.Errorf("the layers are %s", got)
			}
		})
	}
}

func TestRetriesAreNoNPlusOne(t *testing.T) {
	for status, want := range map[int]rules.Pattern{503: rules.Retry, 200: rules.NPlusOne} {
		for _, traced := range []bool{true, false} {
			r := scripted.New(time.Second)
			g := r.Serve(ms, "POST /orders")
			for range 12 {
				g.BeginCall(auditCall(0), auditLine).WaitFor(10*ms, scripted.HTTPCall, auditLine).Fail(status, "").WaitFor(2*ms, scripted.Sleep, "main.order:44")
			}
			if g.End(); !traced {
				r.Without(scripted.Trace)
			}
			if got := explainOne(t, r, 1).Cause.Pattern; got != want {
				t.Errorf("calls that answer %d are called %q", status, got)
			}
		}
	}
}

func TestRetriesThatAreSound(t *testing.T) {
	expect(t, ordering(func(i int, g *scripted.Goroutine) {
		try(g.BeginSpan("shop/Attempt"), auditCall(i), 503, "").End()
		try(g.BeginSpan("shop/Attempt"), auditCall(i), 200, "").End()
	}), "")
}

func TestRetriesOrALoopOverItems(t *testing.T) {
	expect(t, retryWith(0, 0), "retries failing-calls", "probably repeats", "or else a loop over items")
	expect(t, ordering(func(i int, g *scripted.Goroutine) {
		for range 1 + i%9 {
			try(g, scripted.SQL(event.RoundTrip, "insert into audit"), 0, "no such table")
		}
	}), "failing-calls")
}

func TestCallersThatRetryToo(t *testing.T) {
	r := scripted.New(time.Second)
	for i := range 12 {
		w := scripted.HTTP("POST /orders")
		w.Traceparent = fmt.Sprintf("00-%032x-%016x-01", 1+i/3, 1+i)
		g := r.ServeWork(time.Duration(1+50*i)*ms, w)
		for range 4 {
			try(g, auditCall(i), 503, "").WaitFor(ms, scripted.Sleep, "main.order:44")
		}
		g.Fail(http.StatusBadGateway, "")
	}
	expect(t, r, "retries! failing-calls! errors!", "3 × 4 = 12 attempts", "which failed")
}

func TestTheSlowerOfSeveralCallsIsNoMistake(t *testing.T) {
	const hedged = "main.ask:5 main.first.func1:9"
	for answered, want := range map[string]string{hedged: "(failing-calls)", "main.ask:5 main.order:30": "failing-calls"} {
		r := scripted.New(2 * time.Second)
		for i := range 40 {
			g := r.Serve(time.Duration(1+45*i)*ms, "POST /orders")
			r.Start(g.Now, "main.first.gowrap1").Within(g).BeginCall(event.Work{Route: "get", System: "prices"}, answered).WaitFor(ms/10, scripted.HTTPCall).End().Exit()
			g.WaitFor(ms/5, scripted.Select)
			left := scripted.Values{"reason": string(event.HandlerReturned), "call": "get", "route": "POST /orders", "request": int64(g.Activity())}.Record(event.ContextProvider+"/Canceled", "")
			left.Schema.Fields[slices.IndexFunc(left.Schema.Fields, func(f event.Field) bool { return f.Name == "request" })].Kind = event.KindUint64
			left.Stack = r.Stack(hedged, "main.first.gowrap1")
			r.Add(g.End().Now+ms, left)
		}
		expect(t, r, want)
	}
}

func TestALogLineKeepsItsKeyInAnotherBuild(t *testing.T) {
	key := func(line string, message func(i int) string) string {
		return expect(t, ordering(func(i int, g *scripted.Goroutine) { g.Log(event.Error, message(i), "log/slog.Error", line) }), "error-logs").Findings[0].Key
	}
	says := func(text string) func(int) string { return func(int) string { return text } }
	counts := func(from int) func(int) string { return func(i int) string { return fmt.Sprint("order ", from+i) } }
	const moved = "main.audit:19 main.order:47"
	if saved := key(auditLine, says("not saved")); saved != key(moved, says("not saved")) || saved == key(moved, says("not sent")) || key(auditLine, counts(0)) != key(moved, counts(7)) {
		t.Errorf("the key is %q", saved)
	}
}

func TestWhichLoggedErrorsAreSteady(t *testing.T) {
	for _, c := range []struct {
		name, want, message, logger string
		level                       event.Level
		logs                        func(i int) bool
	}{
		{"every request", "error-logs", "not saved", "log/slog.Error", event.Error, func(int) bool { return true }},
		{"now and then", "", "not saved", "log/slog.Error", event.Error, func(i int) bool { return i%15 == 0 }},
		{"one burst", "", "not saved", "log/slog.Error", event.Error, func(i int) bool { return i < 8 }},
		{"it has stopped", "(error-logs)", "not saved", "log/slog.Error", event.Error, func(i int) bool { return i < 17 }},
		{"clients that hang up", "", "query: context canceled", "log/slog.Error", event.Error, func(i int) bool { return i%4 == 0 }},
		{"warnings", "", "it failed", "log/slog.Warn", event.Warning, func(int) bool { return true }},
		{"information", "", "it failed", "log/slog.Info", event.Informational, func(int) bool { return true }},
		{"with no level", "(error-logs)", "it failed", "log.Printf", event.Informational, func(int) bool { return true }},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := expect(t, ordering(func(i int, g *scripted.Goroutine) {
				if c.logs(i) {
					g.Log(c.level, c.message, c.logger, auditLine)
				}
			}), c.want)
			for _, f := range d.Findings {
				has(t, f.Summary, "main.audit (main.go:12) logs errors steadily", c.message, "POST /orders")
			}
		})
	}
}

func TestOnePanicIsANote(t *testing.T) {
	const panicking = "runtime.gopanic runtime.mapassign main.count:9"
	r := answered(scripted.New(time.Second), scripted.HTTP("GET /pay"), 200, http.StatusOK)
	r.Serve(500*ms, "GET /pay").Log(event.Error, "recovered", "log/slog.Error main.guard.func1", panicking).Fail(500, "panic: nil map", panicking)
	expect(t, r, "(errors)", "main.count (main.go:9) panics")

	r = scripted.New(time.Second)
	r.Start(ms, "main.work").Log(event.Error, "recovered", "log/slog.Error main.guard.func1", panicking).Exit()
	expect(t, r, "(error-logs)", "main.count (main.go:9) panics")
}
