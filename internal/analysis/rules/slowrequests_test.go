package rules_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/testkit/scripted"
)

// spend has a request spend a time in some way.
type spend func(r *scripted.Recording, g *scripted.Goroutine, d time.Duration)

func waitingIn(stack string) spend {
	return func(_ *scripted.Recording, g *scripted.Goroutine, d time.Duration) {
		g.WaitFor(d, stack, "main.handle")
	}
}

// amongQuickOnes has some requests spend their time in one way, among many on their route that are quick.
func amongQuickOnes(length time.Duration, how spend, durations ...time.Duration) *scripted.Recording {
	r := scripted.New(length)
	traffic(r, "GET /", length)
	for _, d := range durations {
		g := r.Serve(100*ms, "GET /")
		how(r, g, d)
		g.End()
	}
	return r
}

func TestWhatCountsAsSlow(t *testing.T) {
	queueing := func(_ *scripted.Recording, g *scripted.Goroutine, d time.Duration) { g.Queue(d) }
	locking := func(r *scripted.Recording, g *scripted.Goroutine, d time.Duration) {
		r.Start(g.Now, "main.hold").WaitFor(d, scripted.Sleep).Wake(g.Wait(scripted.Lock, "main.handle"), scripted.Unlock).Exit()
	}
	looping := func(_ *scripted.Recording, g *scripted.Goroutine, d time.Duration) {
		for range 15 {
			roundTrip(g, d/15, "main.handle")
		}
	}
	for name, c := range map[string]struct {
		how       spend
		durations []time.Duration
		slow      bool
	}{
		"one long wait for a CPU":        {queueing, []time.Duration{150 * ms}, true},
		"hiccups of a busy machine":      {queueing, []time.Duration{80 * ms, 70 * ms, 60 * ms}, false},
		"one slowish query":              {waitingIn(scripted.SQLQuery), []time.Duration{70 * ms}, false},
		"the same query again and again": {waitingIn(scripted.SQLQuery), []time.Duration{70 * ms, 60 * ms, 55 * ms}, true},
		"a quick N+1":                    {looping, []time.Duration{15 * ms}, true},
		"a short convoy":                 {locking, []time.Duration{40 * ms, 35 * ms, 30 * ms}, true},
		"ordinary contention":            {locking, []time.Duration{9 * ms, 8 * ms, 7 * ms}, false},
		"a short sleep":                  {waitingIn(scripted.Sleep), []time.Duration{30 * ms}, true},
	} {
		t.Run(name, func(t *testing.T) {
			r := amongQuickOnes(2*time.Second, c.how, c.durations...)
			expect(t, r, map[bool]string{true: "slow-requests"}[c.slow])
			if report := explain(t, r); report.Slow != c.slow || report.Groups[0].Minor == c.slow || strings.HasPrefix(report.Summary, "Nothing was slow") == c.slow {
				t.Error(report.Summary)
			}
			if report, err := analysis.Explain(t.Context(), source(r), model.Query{Slow: 5 * ms}); err != nil || !report.Slow {
				t.Errorf("it is not slow with slow=5ms: %v", err)
			}
		})
	}
}

func TestQuickRequestsAreNoVictims(t *testing.T) {
	g := explain(t, amongQuickOnes(2*time.Second, waitingIn(scripted.Sleep), 400*ms, 30*ms, 5*ms)).Groups[0]
	if g.Count != 2 || g.Total.Round(ms) != 430*ms {
		t.Errorf("it has %d victims and cost %v", g.Count, g.Total)
	}
}

func TestOneStallIsOnlyANote(t *testing.T) {
	expect(t, amongQuickOnes(4*time.Second, waitingIn(scripted.Sleep), 150*ms), "(slow-requests)", "one moment")
	r := amongQuickOnes(4*time.Second, waitingIn(scripted.Sleep), 150*ms)
	r.Serve(3*time.Second, "GET /").WaitFor(150*ms, scripted.Sleep, "main.handle").End()
	expect(t, r, "slow-requests", "no:one moment")
}

func TestOneRouteCannotHideAnother(t *testing.T) {
	r := scripted.New(time.Second)
	for range 12 {
		r.Serve(ms, "GET /crowded").WaitFor(500*ms, scripted.Sleep, "main.crowded").End()
	}
	r.Start(ms, "main.reindex").Begin(event.Work{Route: "Reindex"}).WaitFor(125*ms, scripted.Sleep).End()
	report, err := analysis.Explain(t.Context(), source(r), model.Query{Limit: 6})
	has(t, textOf(t, report, err), "1. GET /crowded #", ". Reindex #")
}

func TestANameNeverHidesAMeasuredFault(t *testing.T) {
	for _, route := range []string{"/products/{name}", "/watch/{name}", "/events", "/poll"} {
		for name, how := range map[string]spend{
			"a sleep": waitingIn(scripted.Sleep), "a query": waitingIn(scripted.SQLQuery), "a call": waitingIn(scripted.HTTPCall),
			"its own work": func(_ *scripted.Recording, g *scripted.Goroutine, d time.Duration) { g.Run(d, "main.handle") },
			"a child": func(_ *scripted.Recording, g *scripted.Goroutine, d time.Duration) {
				child := g.Go("main.fetch")
				child.WaitFor(d, scripted.SQLQuery).Wake(g.Wait(scripted.Select, "main.handle"), scripted.Send).Exit()
			},
		} {
			t.Run(route+" "+name, func(t *testing.T) {
				r := scripted.New(3 * time.Second)
				for i, path := range []string{"/products/hat", "/products/watch", "/products/long-poll"} {
					g := r.ServeWork(time.Duration(i+1)*100*ms, event.Work{Method: "GET", Route: route, Path: path})
					how(r, g, 2100*ms)
					g.End()
				}
				expect(t, r, "slow-requests", "slows 3 requests")
			})
		}
		t.Run(route+" a worker", func(t *testing.T) {
			r := thumbnails("GET "+route, func(g *scripted.Goroutine) { g.WaitFor(500*ms, scripted.Sleep, "main.resize") })
			note := map[bool]string{true: "no:"}[route == "/products/{name}"] + "Its name suggests a long poll"
			expect(t, r, "slow-requests", "slows 3 requests")
			has(t, explainOne(t, r, 1).Cause.Summary, note)
		})
	}
}

func TestAPathIsNoName(t *testing.T) {
	for _, route := range []string{"/products/{name}", ""} {
		r := scripted.New(2 * time.Second)
		publisher := r.Goroutine("main.loop").Wait(scripted.Receive)
		for i, path := range []string{"/products/watch", "/products/watch", "/products/hat"} {
			g := r.ServeWork(time.Duration(i)*500*ms, event.Work{Method: "GET", Route: route, Path: path}).Wait(scripted.Receive, "main.product")
			publisher.At(g.Now+400*ms).Wake(g, scripted.Send).Wait(scripted.Receive)
			g.End()
		}
		expect(t, r, "slow-requests", "slows 3 requests", "no:long poll")
	}
}

func TestLongPollsAreNotSlow(t *testing.T) {
	type poll = func(r *scripted.Recording, g *scripted.Goroutine)
	const redis = scripted.Read + " github.com/redis/go-redis/v9.cmdable.BLPop"
	for name, c := range map[string]struct {
		route string
		poll  poll
	}{
		"no news in time": {"/inbox", func(_ *scripted.Recording, g *scripted.Goroutine) {
			g.WaitFor(time.Second, scripted.Select, "main.inbox").Fail(http.StatusNoContent, "")
		}},
		"an empty answer after long": {"/inbox", func(_ *scripted.Recording, g *scripted.Goroutine) {
			g.WaitFor(3*time.Second, scripted.Select, "main.inbox").End()
		}},
		"still waiting":      {"/inbox", func(_ *scripted.Recording, g *scripted.Goroutine) { g.Wait(scripted.Select, "main.inbox") }},
		"a blocking command": {"/inbox", func(_ *scripted.Recording, g *scripted.Goroutine) { g.WaitFor(time.Second, redis, "main.inbox").End() }},
		"the client gave up": {"/watch", func(r *scripted.Recording, g *scripted.Goroutine) {
			expire(r, g.Wait(scripted.Select, "main.inbox"), time.Second, hangUp).End()
		}},
		"news came": {"/events", func(r *scripted.Recording, g *scripted.Goroutine) {
			r.Goroutine("main.publish").Wait(scripted.Receive).At(g.Now+time.Second).Wake(g.Wait(scripted.Select, "main.inbox"), scripted.Send).Exit()
			g.End()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := scripted.New(6 * time.Second)
			traffic(r, "GET /home", time.Second)
			for i := range time.Duration(5) {
				c.poll(r, r.Serve(i*100*ms, "GET "+c.route))
			}
			expect(t, r, "")
			report, err := analysis.Explain(t.Context(), source(r), model.Query{Slow: 5 * ms})
			has(t, textOf(t, report, err), "Nothing was slow", "long polls on GET "+c.route)
			if report.P99 > 2*ms {
				t.Errorf("the polls count in the percentiles: %v", report.P99)
			}
		})
	}
}

func TestAWaitThatFailsIsNoLongPoll(t *testing.T) {
	r := scripted.New(4 * time.Second)
	for range 3 {
		r.Serve(ms, "GET /watch").WaitFor(3*time.Second, scripted.Select, "main.watch").Fail(http.StatusGatewayTimeout, "")
	}
	expect(t, r, "errors! slow-requests")
}

func TestLongPollsAreNotSlowWithoutTheTrace(t *testing.T) {
	for status, want := range map[int]string{http.StatusNoContent: "", http.StatusOK: "(slow-requests)"} {
		r := scripted.New(3 * time.Second).Without(scripted.Trace)
		for at := time.Duration(0); at < 3*time.Second; at += 100 * ms {
			r.Serve(at, "GET /inbox").WaitFor(time.Second, scripted.Select, "main.inbox").Fail(status, "")
		}
		expect(t, r, want)
	}
}

func TestStreamsAreNotSlow(t *testing.T) {
	r := scripted.New(2 * time.Second)
	r.ServeWork(ms, event.Work{Route: "feed", Stream: true}).WaitFor(time.Second, scripted.Sleep, "main.feed").End()
	r.Serve(ms, "GET /unanswered").Wait(scripted.Select, "main.unanswered")
	traffic(r, "GET /home", 100*ms)
	expect(t, r, "")
	has(t, textOf(t, explain(t, r), nil), "Nothing was slow", "1 stream", "if it is none, it is stuck")
	list, err := analysis.List(t.Context(), source(r), model.Query{})
	if err != nil || !list.Requests[len(list.Requests)-1].Stream {
		t.Errorf("the stream is not listed last: %v", err)
	}
}

func TestAStreamingRPCThatAnswersIsSlow(t *testing.T) {
	const receive = scripted.Select + " google.golang.org/grpc/internal/transport.(*recvBufferReader).read google.golang.org/grpc.(*clientStream).RecvMsg"
	for _, without := range []string{"nothing", scripted.Calls, scripted.Trace} {
		for status, want := range map[int]string{http.StatusOK: "slow-requests", http.StatusNoContent: ""} {
			t.Run(fmt.Sprint(status, " without ", without), func(t *testing.T) {
				r := scripted.New(2 * time.Second).Without(without)
				for range 3 {
					rpc := event.Work{System: "gRPC", Operation: "/db.Spanner/ExecuteStreamingSql", Stream: true}
					r.Serve(ms, "GET /report").Call(rpc, time.Second, receive, "main.report").Fail(status, "")
				}
				expect(t, r, want)
			})
		}
	}
}

func TestEmptyAnswersBlameTheMiddlewareLast(t *testing.T) {
	cut := scripted.New(time.Second)
	cut.Info.Notes = []event.Note{{Topic: event.TopicCutShort, Text: "It was cut."}}
	for want, c := range map[string]struct {
		*scripted.Recording
		model.Query
	}{
		"diag.Middleware":  {Recording: scripted.New(time.Second)},
		"add @request":     {Recording: scripted.New(time.Second).Without(scripted.Requests)},
		"this range":       {scripted.New(time.Second), model.Query{Range: event.Range{From: 1}}},
		`route "/hats"`:    {scripted.New(time.Second), model.Query{Route: "/hats"}},
		"left of the file": {Recording: cut},
	} {
		report, err := analysis.Explain(t.Context(), source(c.Recording), c.Query)
		has(t, textOf(t, report, err), want)
	}
}

func TestOnlyTheWorstFindingsOfAKindAreGiven(t *testing.T) {
	r := scripted.New(2 * time.Second)
	for i := range 10 {
		r.Serve(ms, fmt.Sprint("GET /", i)).WaitFor(time.Duration(i+2)*100*ms, scripted.Sleep, fmt.Sprint("main.nap", i)).End()
	}
	d := expect(t, r, strings.TrimSpace(strings.Repeat(string(rules.SlowRequests)+" ", 8)), "2 lesser findings", "no:main.nap1")
	has(t, d.Summary, "main.nap9")
}
