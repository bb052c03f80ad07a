package rules_test

import (
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/testkit/scripted"
)

const (
	deadline = "runtime.closechan context.(*cancelCtx).cancel context.WithDeadlineCause.func2"
	hangUp   = "runtime.closechan context.(*cancelCtx).cancel net/http.(*connReader).handleReadErrorLocked"
)

// expire ends a wait after a while, from a stack that cancels its context.
func expire(r *scripted.Recording, g *scripted.Goroutine, after time.Duration, from string) *scripted.Goroutine {
	r.Start(g.Now+after, from).Wake(g).Exit()
	return g
}

// roundTrip asks a question on a socket. Its system calls take no time, as on a coarse clock.
func roundTrip(g *scripted.Goroutine, d time.Duration, from string) {
	g.Syscall(0, "syscall.Write net.(*netFD).Write", from).Syscall(0, "syscall.Read net.(*netFD).Read", from).WaitFor(d, scripted.Read, from)
}

func statement(g *scripted.Goroutine, text string, d time.Duration, from string) *scripted.Goroutine {
	return g.Call(scripted.SQL(event.RoundTrip, text), d, scripted.SQLQuery, "database/sql.(*DB).QueryContext "+from)
}

func TestWhereARequestsOwnTimeGoes(t *testing.T) {
	type goroutine = *scripted.Goroutine
	const d = 300 * ms
	for _, c := range []struct {
		kind    model.Kind
		spend   func(*scripted.Recording, goroutine)
		says    string
		culprit bool
	}{
		{model.Running, func(_ *scripted.Recording, g goroutine) { g.Run(d, "main.work") }, "ran for 300ms, most of all in main.work", true},
		{model.Sleep, func(_ *scripted.Recording, g goroutine) { g.WaitFor(d, scripted.Sleep, "main.work") }, "slept 300ms in main.work", true},
		{model.Sleep, func(_ *scripted.Recording, g goroutine) { g.WaitFor(d, scripted.Receive, "main.work") }, "slept 300ms", true},
		{model.Syscall, func(_ *scripted.Recording, g goroutine) { g.Syscall(d, "syscall.Fsync os.(*File).Sync main.work") }, "(os.(*File).Sync)", true},
		{model.Network, func(_ *scripted.Recording, g goroutine) { g.WaitFor(d, scripted.SQLQuery, "main.work") }, "for PostgreSQL", true},
		{model.InCall, func(_ *scripted.Recording, g goroutine) { g.WaitFor(d, scripted.HTTPCall, "main.work") }, "an outbound HTTP call", true},
		{model.Timeout, func(_ *scripted.Recording, g goroutine) { g.WaitFor(d, scripted.Select, "main.work") }, "a timer ended the wait", true},
		{model.Timeout, func(r *scripted.Recording, g goroutine) { expire(r, g.Wait(scripted.Select, "main.work"), d, deadline) }, "timeout expired", true},
		{model.Timeout, func(r *scripted.Recording, g goroutine) { expire(r, g.Wait(scripted.Receive, "main.work"), d, hangUp) }, "the client hung up", true},
		{model.Runnable, func(_ *scripted.Recording, g goroutine) { g.Queue(d, "main.work") }, "waited 300ms for a CPU", false},
		{model.GC, func(_ *scripted.Recording, g goroutine) { g.Assist(d, "main.work") }, "lost 300ms to the garbage collector", false},
		{model.GC, func(r *scripted.Recording, g goroutine) {
			r.Start(g.Now, "runtime.gcBgMarkWorker").StopWorld(d)
			g.Queue(d)
		}, "lost 300ms", false},
	} {
		t.Run(c.says, func(t *testing.T) {
			r := scripted.New(time.Second)
			g := r.Serve(100*ms, "GET /work")
			c.spend(r, g)
			g.End()
			f := expect(t, r, "slow-requests", c.says).Findings[0]
			if f.Evidence["cause"] != c.kind || f.Basis != rules.Traced || (len(f.Culprits) == 1 && f.Culprits[0].Func == "main.work") != c.culprit {
				t.Errorf("%+v", f)
			}
		})
	}
}

func TestStatements(t *testing.T) {
	for _, without := range []string{"nothing", scripted.Trace} {
		r := scripted.New(time.Second).Without(without)
		slow := r.Serve(10*ms, "GET /hats")
		statement(slow, "select 1", ms, "main.ping")
		statement(slow, "select * from hats", 250*ms, "main.list")
		statement(slow, "select 3", ms, "main.count").End()
		many := r.Serve(300*ms, "GET /hats")
		id := many.Activity()
		for range 30 {
			statement(many, "select size from hats where id = $1", 5*ms, "main.size:4 main.sizes:9")
		}
		many.End()

		e := explainOne(t, r, 1)
		if c := e.Cause; c.Kind != model.InCall || c.Operation != "select * from hats" || c.System != "PostgreSQL" || c.Pattern != "" {
			t.Errorf("without %s: %+v", without, c)
		}
		if len(e.Calls) != 3 || e.Calls[1].Duration != 250*ms || e.Calls[1].Offset != ms || e.Calls[1].At.Func != "main.list" {
			t.Errorf("without %s its calls are %+v", without, e.Calls)
		}
		has(t, textOf(t, explainOne(t, r, id), nil), "ran `select size from hats where id = $1` on PostgreSQL", "(30 times, ")
		d := expect(t, r, "slow-requests slow-requests", "30 times", "N+1 query", "in one query or one batch")
		if c := d.Findings[1].Culprits; len(c) != 2 || c[0].Func != "main.size" || c[0].Guess || c[1].Func != "main.sizes" {
			t.Errorf("without %s the culprits of the N+1 are %v", without, c)
		}
	}
}

func TestRepeatedCallsNeedToBeManyAndAlike(t *testing.T) {
	for name, c := range map[string]struct {
		calls   int
		longest time.Duration
		want    rules.Pattern
	}{"many": {40, 5 * ms, rules.NPlusOne}, "a few": {6, 5 * ms, ""}, "many, and one that is slow": {40, 500 * ms, ""}} {
		for _, declared := range []bool{true, false} {
			r := scripted.New(time.Second)
			g := r.Serve(ms, "GET /items")
			for i := range c.calls {
				if d := map[bool]time.Duration{true: c.longest, false: 5 * ms}[i == 3]; declared {
					statement(g, "select 1", d, "main.load")
				} else {
					roundTrip(g, d, "main.load")
				}
			}
			g.End()
			if cause := explainOne(t, r, 1).Cause; cause.Pattern != c.want || cause.Count != c.calls {
				t.Errorf("%s, declared %v: %+v", name, declared, cause)
			}
		}
	}
}

func TestCausesBehindOneHelperAreToldApart(t *testing.T) {
	r := scripted.New(time.Second)
	for _, slow := range []string{"main.loadUser", "main.loadReviews"} {
		g := r.Serve(ms, "GET /helper")
		for _, caller := range []string{"main.loadUser", "main.loadReviews"} {
			roundTrip(g, map[bool]time.Duration{true: 250 * ms, false: ms}[caller == slow], "main.query "+caller)
		}
		g.End()
	}
	expect(t, r, "slow-requests slow-requests", "main.query (main.go:1), called by main.loadUser", "main.query (main.go:1), called by main.loadReviews")
}

func TestLibraryThatNobodyHasHeardOf(t *testing.T) {
	const library = "odd.example/hatdb"
	r := scripted.New(time.Second)
	g := r.Serve(ms, "GET /").Wait(scripted.Receive, library+".Get main.load")
	r.Start(0, library+".readLoop").WaitFor(50*ms, scripted.Read).Wake(g, scripted.Send)
	g.End()

	declared := scripted.New(time.Second)
	declared.Info.Process.UserPackages = []string{library}
	declared.Serve(ms, "GET /").WaitFor(50*ms, scripted.Read, library+".Get main.load").End()
	for r, want := range map[*scripted.Recording]string{
		r:        "for the server behind odd.example/hatdb (hatdb.Get), from main.load (main.go:1)",
		declared: "from hatdb.Get (hatdb.go:1), called by main.load",
	} {
		if c := explainOne(t, r, 1).Cause; c.Kind != model.Network || c.Guess || !strings.Contains(c.Summary, want) {
			t.Errorf("no %q in %+v", want, c)
		}
	}
}

func TestFollowerOfASharedCall(t *testing.T) {
	const doCall = "golang.org/x/sync/singleflight.(*Group).doCall"
	r := scripted.New(time.Second)
	follower := r.Serve(2*ms, "GET /").Wait(scripted.Receive, "main.lookUp")
	r.Serve(ms, "GET /").Go(doCall).WaitFor(50*ms, scripted.Sleep, "main.load").Wake(follower, scripted.Send).Exit()
	follower.End()
	c := explainOne(t, r, 1).Cause
	if c.Culprit == nil || c.Culprit.Func != "main.load" || c.Culprit.Request.ID != 2 || !strings.Contains(c.Summary, "a singleflight call") {
		t.Errorf("%+v", c)
	}
}

func TestTheSlowestChildIsBlamed(t *testing.T) {
	for _, sampled := range []bool{true, false} { // with no sample, it goes by its function
		r := scripted.New(time.Second)
		g := r.Serve(ms, "GET /")
		quick, slow := g.Go("main.quick"), g.Go("main.child")
		g.Wait(scripted.WaitGroup, "main.fanOut")
		quick.WaitFor(ms, scripted.Sleep).Exit()
		if sampled {
			slow.Run(200 * ms)
		} else {
			slow.Run(0).At(200 * ms)
		}
		slow.Wake(g, scripted.Done).Exit()
		g.End()
		if c := explainOne(t, r, 1).Cause; c.Kind != model.Child || c.Culprit == nil || c.Culprit.Func != "main.child" || c.Culprit.Request != nil {
			t.Errorf("%+v", c)
		}
		expect(t, r, "slow-requests", "main.child (main.go:1) slows", "Make that code cheaper")
	}
}

func TestAStatementInsideALibrarysErrgroup(t *testing.T) {
	const (
		group = "golang.org/x/sync/errgroup.(*Group)"
		list  = "github.com/acme/orm.(*Provider).Exec"
	)
	for without, says := range map[string]string{"nothing": "`select * from hats`", scripted.Trace: "`select * from hats`", scripted.Calls: "for PostgreSQL"} {
		r := scripted.New(time.Second).Without(without)
		g := r.Serve(ms, "GET /hats")
		child := g.Go(list+".func1 "+group+".Go.func1", group+".Go", list, "main.list").Within(g)
		g.Wait(scripted.WaitGroup, group+".Wait", list, "main.list")
		statement(child, "select * from hats", 400*ms, "").Wake(g, scripted.Done).Exit()
		g.End()
		if d := expect(t, r, "slow-requests", says, "The time goes in what it calls"); without != scripted.Trace {
			has(t, d.Summary, "main.list (main.go:1) slows")
		}
	}
}

func TestATimeoutNamesTheChildThatWasNotDone(t *testing.T) {
	for takes, want := range map[time.Duration]string{
		time.Hour: "Until then, a goroutine that it had started waited for PostgreSQL",
		ms:        "no:a goroutine that it had started",
	} {
		r := scripted.New(time.Second)
		g := r.Serve(ms, "GET /")
		g.Go("main.fetch").WaitFor(takes, scripted.SQLQuery).Exit()
		expire(r, g.Wait(scripted.Select, "main.handle"), 300*ms, deadline).End()
		expect(t, r, "slow-requests", want, "before its deadline")
	}
}

// thumbnails has three requests give one worker a job each.
func thumbnails(route string, job func(worker *scripted.Goroutine)) *scripted.Recording {
	r := scripted.New(2 * time.Second)
	worker := r.Goroutine("main.(*thumbs).run:20").Wait(scripted.Receive)
	var all []*scripted.Goroutine
	for i := range 3 {
		if all = append(all, r.Serve(10*ms, route)); i == 0 {
			all[0].Wake(worker, scripted.Send, "main.thumbnail:7").Wait(scripted.Receive, "main.thumbnail:8")
		} else {
			all[i].Wait(scripted.Send, "main.thumbnail:7")
		}
	}
	for i, g := range all {
		if i > 0 {
			worker.Wake(g, scripted.Receive)
			g.Wait(scripted.Receive, "main.thumbnail:8")
		}
		job(worker)
		worker.Wake(g, "runtime.closechan")
		g.End()
	}
	worker.Wait(scripted.Receive)
	return r
}

func TestBusyWorker(t *testing.T) {
	upload := event.Work{Method: "PUT", Host: "store", Path: "/thumbs"}
	for says, job := range map[string]func(*scripted.Goroutine){
		"slept in main.resize": func(g *scripted.Goroutine) { g.WaitFor(250*ms, scripted.Sleep, "main.resize") },
		// A call outside any request does not make it a request's goroutine.
		"PUT store/thumbs": func(g *scripted.Goroutine) { g.Call(upload, 250*ms, scripted.HTTPCall, "main.upload") },
	} {
		r := thumbnails("GET /thumbnail", job)
		expect(t, r, "slow-requests", "the worker main.(*thumbs).run", says, "run more workers", "no:in a request for")
		if g := explain(t, r).Groups[0]; g.Cause.Pattern != rules.BusyWorker || g.Count != 3 || !g.Cause.Guess {
			t.Errorf("%+v", g)
		}
	}
	expect(t, thumbnails("GET /thumbnail", func(g *scripted.Goroutine) { g.Run(2*ms, "main.resize") }), "")
}

func TestOpenTransactionIsAGuess(t *testing.T) {
	script := func(text string) *scripted.Recording {
		r := scripted.New(time.Second)
		statement(r.Serve(100*ms, "POST /reserve"), text, 410*ms, "main.reserve").End()
		g := r.Serve(ms, "POST /restock").BeginCall(scripted.SQL(event.Transaction, "transaction"), "main.restock:3")
		statement(g, "UPDATE shop.Stock SET n = n + $1", ms, "main.restock:4").WaitFor(500*ms, scripted.Sleep, "main.restock:5").End().End()
		return r
	}
	for text, want := range map[string]bool{"update stock set n = n - ?": true, "update prices set n = ?": false, "select n from stock": false} {
		c := explainOne(t, script(text), 1).Cause
		if c.Operation != text || (c.Pattern == rules.OpenTransaction) != want || c.Guess != want || strings.Contains(c.Summary, "restock #") != want {
			t.Errorf("%s: %s", text, c.Summary)
		}
	}
	f := diagnose(t, script("update stock set n = 0")).Findings[0]
	has(t, f.Summary+f.Advice, "main.restock (main.go:3) probably slows", "Keep that transaction short")
	has(t, explainOne(t, script("update stock set n = 0").Without(scripted.Calls), 1).Cause.Summary, "for PostgreSQL", "no:restock")
}

func TestWithoutTheTrace(t *testing.T) {
	for says, script := range map[string]func(*scripted.Recording, *scripted.Goroutine){
		"it ran for about 300ms, most of all in main.hash": func(_ *scripted.Recording, g *scripted.Goroutine) { g.Run(300*ms, "main.hash") },
		"found it most often in main.await": func(_ *scripted.Recording, g *scripted.Goroutine) {
			g.At(300*ms).Wall(250*ms, scripted.Receive, "main.await")
		},
		"longest activity, at 300ms, was shop/Render": func(_ *scripted.Recording, g *scripted.Goroutine) {
			g.BeginSpan("shop/Render").WaitFor(300*ms, scripted.Sleep).End()
		},
	} {
		r := scripted.New(time.Second).Without(scripted.Trace)
		g := r.Serve(ms, "GET /")
		script(r, g)
		g.End()
		expect(t, r, "slow-requests", says)
		has(t, strings.Join(explainOne(t, r, 1).Notes, " "), "add go.sched to providers")
	}
}

func TestAdviceForARequestThatTheTraceMissed(t *testing.T) {
	for _, c := range []struct {
		began, traceFrom time.Duration
		topic            string
		says             []string
	}{
		{-5 * time.Second, 0, "", []string{"began before the execution trace did", "no:retain"}},
		{time.Second, 5 * time.Second, "", []string{"retain="}},
		{time.Second, 5 * time.Second, "go.sched gap", []string{"has a gap", "no:retain"}},
	} {
		r := scripted.New(10 * time.Second)
		if r.TraceFrom = c.traceFrom; c.topic != "" {
			r.Info.Notes = []event.Note{{Topic: c.topic, Text: "It stopped."}}
		}
		r.Serve(c.began, "GET /").Wait(scripted.Sleep).At(max(c.began+time.Second, 10*ms)).End()
		has(t, strings.Join(explainOne(t, r, 1).Notes, " "), c.says...)
	}
}

func TestBusyGoroutinesThatServeNoRequestAreShedFirst(t *testing.T) {
	r := scripted.New(time.Second).Without(scripted.Counts)
	r.Serve(ms, "GET /").WaitFor(900*ms, scripted.Sleep, "main.nap").End()
	for g := r.Start(ms, "main.tick"); g.Now < 900*ms; {
		g.WaitFor(40*time.Microsecond, scripted.Receive)
	}
	for limit, says := range map[int64][]string{
		16 << 20:  {"slept 900ms in main.nap", "no:memory limit"},
		2 << 20:   {"slept 900ms in main.nap", "no room for the busiest goroutines"},
		256 << 10: {"do not show where", "no room to read all of the execution trace"},
	} {
		e, err := analysis.ExplainOne(t.Context(), &model.Source{Source: r, Memory: memory.NewAccount(nil, limit)}, 1)
		has(t, textOf(t, e, err), says...)
	}
}
