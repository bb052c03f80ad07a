package rules_test

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/testkit/scripted"
)

const (
	undeclaredLength = 4 * time.Second
	takeJob          = scripted.Receive + " main.consume:20"
	socketWrite      = "internal/poll.(*pollDesc).wait internal/poll.(*FD).Write net.(*netFD).Write net.(*conn).Write"
	nextRequest      = scripted.Read + " net/http.(*connReader).Read bufio.(*Reader).Peek net/http.(*conn).serve:9"
	flushResponse    = "syscall.write net.(*netFD).Write net/http.(*response).Flush"
	finishResponse   = "syscall.write net.(*netFD).Write net/http.(*response).finishRequest net/http.(*conn).serve:5"
)

// consuming has a goroutine wait at a stack for a message, which comes 200 ms after it has begun to.
func consuming(idle string, pass func(g *scripted.Goroutine, n int)) *scripted.Recording {
	r := scripted.New(undeclaredLength).Counters(nil)
	consume(r, idle, pass)
	return r
}

func consume(r *scripted.Recording, idle string, pass func(g *scripted.Goroutine, n int)) {
	producer, consumer := r.Goroutine("main.produce"), r.Goroutine().Wait(idle)
	for n, at := 0, 100*ms; at < undeclaredLength-100*ms; n, at = n+1, consumer.Now+200*ms {
		producer.At(at).Wake(consumer, scripted.Send).Wait(scripted.Sleep)
		pass(consumer, n)
		consumer.Wait(idle)
	}
}

func stallsAt(stack string) func(*scripted.Goroutine, int) {
	return func(g *scripted.Goroutine, n int) {
		if g.WaitFor(ms, scripted.Sleep, "main.consume:21"); n%5 == 3 {
			g.WaitFor(600*ms, stack, "main.consume:22")
		}
	}
}

// handling serves requests on one connection, with no middleware.
func handling(handler func(g *scripted.Goroutine, stack string)) *scripted.Recording {
	r := scripted.New(undeclaredLength).Counters(nil)
	for conn := r.Goroutine(); conn.Now < undeclaredLength; conn.Now = max(conn.Now, 0) {
		handler(conn.WaitFor(100*ms, nextRequest), "main.page:7 "+scripted.HTTPServer)
		conn.Syscall(ms, finishResponse)
	}
	return r
}

func passesIn(t *testing.T, r *scripted.Recording) map[string]int {
	t.Helper()
	list, err := analysis.List(t.Context(), source(r), model.Query{Limit: 1000})
	if err != nil {
		t.Fatal(err)
	}
	counts := map[string]int{}
	for _, pass := range list.Requests {
		counts[pass.Name]++
	}
	return counts
}

func TestAConsumerThatStallsIsSlowWithOnlyTheTrace(t *testing.T) {
	r := consuming(takeJob, stallsAt(scripted.SQLQuery+" main.save:31")).Without(scripted.Requests, scripted.Counts)
	d := expect(t, r, "slow-requests ?errors", "main.save (main.go:31) slows 2 requests to main.consume", "(inferred) took 601ms", "PostgreSQL")
	report := explain(t, r)
	slowest := report.Groups[0].Slowest.Request
	encoded, _ := json.Marshal(slowest)
	if has(t, string(encoded), `"inferred":true`); report.Inferred != report.Total || d.Findings[0].Basis != "inferred" {
		t.Errorf("%d of %d are inferred, and the basis is %s", report.Inferred, report.Total, d.Findings[0].Basis)
	}
	if again := explainOne(t, r, slowest.ID).Request; again.Start != slowest.Start {
		t.Errorf("#%d is another request when it is asked for: %+v", slowest.ID, again)
	}
}

func TestInferredWorkThatIsNoFault(t *testing.T) {
	ticking := scripted.New(undeclaredLength).Counters(nil)
	for g := ticking.Start(0); g.Now < undeclaredLength; {
		g.WaitFor(300*ms, takeJob).WaitFor(400*ms, scripted.Sleep, "main.consume:21")
	}
	for name, r := range map[string]*scripted.Recording{
		"a ticker":      ticking,
		"a steady job":  consuming(takeJob, func(g *scripted.Goroutine, _ int) { g.WaitFor(150*ms, scripted.SQLQuery, "main.consume:21") }),
		"a batch fills": consuming(takeJob, stallsAt(scripted.Select)),
		"a burst": consuming(takeJob, func(g *scripted.Goroutine, n int) {
			for range 1 + 100*(n%2) {
				g.WaitFor(3*ms, scripted.Sleep, "main.consume:21")
			}
		}),
		"a long poll": handling(func(g *scripted.Goroutine, stack string) { g.WaitFor(700*ms, scripted.Select, stack) }),
		"a stream": handling(func(g *scripted.Goroutine, stack string) {
			for range 4 {
				g.Syscall(ms, flushResponse, stack).WaitFor(300*ms, scripted.Sleep, stack)
			}
		}),
		"a profile": handling(func(g *scripted.Goroutine, _ string) {
			g.WaitFor(time.Second, scripted.Sleep, "net/http/pprof.Profile", scripted.HTTPServer)
		}),
	} {
		t.Run(name, func(t *testing.T) { expect(t, r, "") })
	}
	expect(t, handling(func(g *scripted.Goroutine, stack string) { g.WaitFor(700*ms, scripted.Sleep, stack) }), "slow-requests", "requests to main.page")
	starved := handling(func(g *scripted.Goroutine, stack string) { g.WaitFor(100*ms, scripted.Sleep, stack).Queue(50 * ms) })
	expect(t, starved, "(slow-requests)", "need not be a fault")
}

func TestMessagesThatWereWaitingAreToldApart(t *testing.T) {
	r := consuming(takeJob, func(g *scripted.Goroutine, n int) {
		for range 1 + n%3 {
			g.WaitFor(ms, scripted.Sleep, "main.consume:21")
		}
	})
	if found := passesIn(t, r)["main.consume"]; found != 37 {
		t.Errorf("%d passes, want 37", found)
	}
}

// Only the slow helper ever wakes the pass. Each script is of one odd pass, or of all.
func TestHelpersOfAPassAreNoRequestsHoweverTheyAreScheduled(t *testing.T) {
	type script func(g, quick, slow *scripted.Goroutine)
	work := func(helper *scripted.Goroutine, d time.Duration) *scripted.Goroutine {
		return helper.WaitFor(d, scripted.Sleep)
	}
	join := func(g, slow *scripted.Goroutine) {
		work(slow, 10*ms).Wake(g.Wait(scripted.WaitGroup, "main.consume:23"), scripted.Done).Exit()
	}
	usual := func(g, quick, slow *scripted.Goroutine) {
		work(quick, ms).Exit()
		join(g, slow)
	}
	for name, odd := range map[string]script{
		"one ends before the pass waits": func(g, quick, slow *scripted.Goroutine) { usual(g.Queue(5*ms, "main.consume:22"), quick, slow) },
		"one is slow to end": func(g, quick, slow *scripted.Goroutine) {
			work(quick, ms).Run(ms).Queue(50 * ms).Exit()
			join(g, slow)
		},
		"one waits to hand its answer over": func(g, quick, slow *scripted.Goroutine) {
			work(quick, ms).Wait(scripted.Send)
			join(g, slow)
			g.Wake(quick, scripted.Receive, "main.consume:24")
			quick.Queue(ms).Exit()
		},
		"the pass need not wait": func(g, quick, slow *scripted.Goroutine) {
			work(quick, ms).Exit()
			work(slow, 5*ms).Exit()
			g.Queue(10*ms, "main.consume:22")
		},
	} {
		for _, oddOne := range []int{0, 7, -1} {
			if oddOne < 0 && name == "the pass need not wait" { // nothing would tell it from a dispatcher
				continue
			}
			r := consuming(takeJob, func(g *scripted.Goroutine, n int) {
				slow, quick := g.Go("main.price", "main.consume:21"), g.Go("main.stock", "main.consume:22")
				if n == oddOne || oddOne < 0 {
					odd(g, quick, slow)
				} else {
					usual(g, quick, slow)
				}
			})
			if found := passesIn(t, r); !maps.Equal(found, map[string]int{"main.consume": 19}) {
				t.Errorf("%s, in pass %d: %v", name, oddOne, found)
			}
		}
	}
}

// The first pass spans generations of the trace, and only its end shows that it is one.
func TestHelpersAreNoRequestsThoughTheirLoopIsLearnedLate(t *testing.T) {
	inTurn := func(g *scripted.Goroutine) {
		for range 30 {
			g.Go("main.price", "main.consume:21").WaitFor(80*ms, scripted.Sleep).Wake(g.Wait(scripted.WaitGroup, "main.consume:23"), scripted.Done).Exit()
		}
	}
	for then, want := range map[string]map[string]int{takeJob: {"main.consume": 1}, scripted.Sleep + " main.consume:30": {"main.price": 30}} {
		r := scripted.New(undeclaredLength)
		producer, consumer := r.Goroutine("main.produce"), r.Goroutine().Wait(takeJob)
		producer.At(1200*ms).Wake(consumer, scripted.Send).Wait(scripted.Sleep)
		inTurn(consumer)
		if consumer.Wait(then); !maps.Equal(passesIn(t, r), want) {
			t.Errorf("before %s: %v", then, passesIn(t, r))
		}
	}
}

func TestGoroutinesThatNoPassWaitsForAreRequests(t *testing.T) {
	dispatching := consuming(takeJob, func(g *scripted.Goroutine, n int) {
		g.Go("main.handle", "main.consume:21").WaitFor(ms, scripted.Sleep).Exit()
		g.Queue(time.Duration(n%2)*5*ms, "main.consume:21")
	})
	if found := passesIn(t, dispatching); !maps.Equal(found, map[string]int{"main.handle": 19}) {
		t.Error(found)
	}
	paced := consuming(takeJob, func(g *scripted.Goroutine, n int) {
		g.Go("main.handle", "main.consume:21").WaitFor(ms+time.Duration(n/18)*100*ms, scripted.Sleep).Exit()
		g.WaitFor(5*ms, scripted.Sleep, "main.consume:22")
	})
	if found := passesIn(t, paced); found["main.handle"] != 1 {
		t.Errorf("want the one that outlasts its pass: %v", found)
	}
}

func TestLoopsOfClientsAndOfDiagpipeAreNoRequests(t *testing.T) {
	for root, want := range map[string]int{
		"main.consume":                                        1,
		"net/http.(*persistConn).writeLoop":                   0,
		"github.com/nats-io/nats%2ego.(*Conn).flusher":        0,
		"example.org/mqtt.(*Client).writeLoop":                0,
		"github.com/diagpipe/diagpipe/internal/store.collect": 0,
	} {
		r := consuming(scripted.Receive+" "+root+":20", func(g *scripted.Goroutine, _ int) { g.WaitFor(ms, socketWrite, root+":21") })
		if found := passesIn(t, r); len(found) != want {
			t.Errorf("%s: %v", root, found)
		}
	}
}

func TestAReaderThatOnlyRelaysAnswersIsAClients(t *testing.T) {
	const loop = "main.readAnswers:9"
	const read = "syscall.read net.(*netFD).Read net.(*conn).Read " + loop
	r := scripted.New(time.Second)
	caller, reader := r.Start(0), r.Start(0)
	for range 20 {
		caller.Syscall(ms, socketWrite, "main.call:4").Wait(scripted.Receive, "main.call:5")
		reader.Syscall(0, read).WaitFor(10*ms, scripted.Read, loop).Syscall(0, read).Wake(caller, scripted.Send, "main.readAnswers:12")
	}
	if found := passesIn(t, r); len(found) > 0 {
		t.Error(found)
	}
}

func TestALibrarysLoopsCountIfItIsAServer(t *testing.T) {
	const loop = "example.org/broker.(*client).writeLoop"
	r := consuming(scripted.Receive+" "+loop+":20", func(g *scripted.Goroutine, _ int) { g.WaitFor(ms, socketWrite, loop+":21") })
	r.Goroutine().Wait("internal/poll.(*pollDesc).wait net.(*TCPListener).Accept example.org/broker.(*Server).accept")
	if found := passesIn(t, r); found["broker.(*client).writeLoop"] != 19 {
		t.Error(found)
	}
}

func TestDeclaredWorkIsCountedOnce(t *testing.T) {
	r := consuming(takeJob, func(g *scripted.Goroutine, n int) {
		g.Begin(event.Work{Route: "Resize"})
		stallsAt(scripted.Sleep)(g, n)
		g.End()
	})
	if report := explain(t, r); report.Total != 13 || report.Inferred != 0 {
		t.Errorf("%d requests, of which %d are inferred", report.Total, report.Inferred)
	}

	// Beside declared work, only passes that are slow for their kind are told of.
	r = consuming(takeJob, stallsAt(scripted.Sleep))
	for at := 10 * ms; at < undeclaredLength; at += 100 * ms {
		r.Serve(at, "GET /ping").Run(ms).End()
	}
	if expect(t, r, "(slow-requests)", "main.consume #"); explain(t, r).Inferred != 2 {
		t.Error("want the two slow passes alone")
	}
}

func TestALoopThatIsStuckSinceBeforeTheTrace(t *testing.T) {
	r := consuming(takeJob, func(*scripted.Goroutine, int) {})
	r.Goroutine().Wait(socketWrite, "main.deliver:40 main.consume:22")
	expect(t, r, "slow-requests", "main.deliver (main.go:40)", "still in flight")
}

// A busy process fills the log of stops before a rare loop has come round twice.
func TestAPassHasNoIdleTimeThoughItsLoopIsLearnedLate(t *testing.T) {
	r := scripted.New(undeclaredLength)
	for g := r.Start(0, "main.spin"); g.Now < undeclaredLength; {
		g.WaitFor(50*time.Microsecond, scripted.Sleep)
	}
	producer, consumer := r.Goroutine("main.produce"), r.Goroutine().Wait(takeJob)
	producer.At(1500*ms).Wake(consumer, scripted.Send).Wait(scripted.Sleep)
	consumer.WaitFor(time.Second, scripted.Sleep, "main.consume:21").Wait(takeJob)
	if report := explain(t, r); report.Total != 1 || !strings.Contains(report.Summary, "took 1.00s") {
		t.Error(report.Total, report.Summary)
	}
}

func TestLoopsThatAreAlwaysBusy(t *testing.T) {
	const subscription = "github.com/nats-io/nats%2ego.(*Conn).waitForMsgs"
	subscribed := func(from time.Duration) *scripted.Recording {
		r := scripted.New(backlogLength).Counters(nil)
		for g := r.Start(from); g.Now < backlogLength; {
			g.WaitFor(100*ms, scripted.Sleep, "main.onOrder:8", subscription+":50")
		}
		for reader := r.Start(0); reader.Now < backlogLength; {
			reader.WaitFor(50*ms, scripted.Read, "github.com/nats-io/nats%2ego.(*Conn).readLoop")
		}
		return r
	}
	expect(t, subscribed(0), "backlog", "main.onOrder (main.go:8)", "from NATS", "about 10.0 items a second")
	expect(t, subscribed(backlogLength-500*ms), "")

	fallsBehind := consuming(takeJob, func(g *scripted.Goroutine, n int) {
		for g.WaitFor(20*ms, scripted.Sleep, "main.consume:21"); n == 3 && g.Now < 2*undeclaredLength; {
			g.WaitFor(20*ms, scripted.Sleep, "main.consume:21")
		}
	})
	expect(t, fallsBehind.Without(scripted.Counts), "(backlog)", "main.consume (main.go:20) is always busy", "about 50.0 items a second")
}

// The trace has many times the history that the limit has room for.
func TestTheSlowestPassIsExplainedInLittleMemory(t *testing.T) {
	r := scripted.New(undeclaredLength)
	for range 4 {
		for g := r.Start(0, "main.spin"); g.Now < undeclaredLength; {
			g.WaitFor(200*time.Microsecond, scripted.Sleep)
		}
	}
	holder := r.Start(0, "main.reload:3")
	consume(r, takeJob, func(g *scripted.Goroutine, n int) {
		if n == 2 {
			g.Wait(scripted.Lock, "main.consume:21")
			holder.At(g.Now-ms).WaitFor(400*ms, scripted.Sleep, "main.load:31").Wake(g, scripted.Unlock, "main.load:33")
		}
	})
	account := memory.NewAccount(nil, 4<<20)
	report, err := analysis.Explain(t.Context(), &model.Source{Source: r, Memory: account}, model.Query{})
	if text := textOf(t, report, err); !strings.Contains(report.Summary, "main.load (main.go:31) held while it slept") || strings.Contains(text, "no room") {
		t.Error(text)
	}
}
