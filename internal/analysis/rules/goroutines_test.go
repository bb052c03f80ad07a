package rules_test

import (
	"slices"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/testkit/scripted"
)

// opposedLocks has two requests that each hold the lock that the other wants, and one more behind each.
func opposedLocks(r *scripted.Recording, at time.Duration) *scripted.Recording {
	for _, name := range []string{"pay", "refund"} {
		r.Serve(at, "POST /"+name).Wait(scripted.Lock, "main."+name+":12")
		r.Serve(at+50*ms, "POST /"+name).Wait(scripted.Lock, "main."+name+":10")
	}
	return r
}

func TestDeadlock(t *testing.T) {
	for _, at := range []time.Duration{-time.Minute, 100 * ms} {
		r := opposedLocks(scripted.New(3*time.Second), at)
		f := expect(t, r, "deadlock!", "main.pay (main.go:12)", "main.refund (main.go:12)", "while they seem to hold another").Findings[0]
		if len(f.Culprits) < 2 || f.Culprits[0].Line != 12 || f.Culprits[1].Line != 12 {
			t.Errorf("the culprits are %v", f.Culprits)
		}
		if g := explain(t, r).Groups[0]; at > 0 && g.Cause.Pattern != rules.LockCycle || g.Count != 4 {
			t.Errorf("%d requests: %s", g.Count, g.Summary)
		}
		if d := listGoroutines(t, r).Deadlock; d == nil || len(d.Locks) != 4 || !d.Guess {
			t.Errorf("%+v", d)
		}
	}
	expect(t, opposedLocks(scripted.New(3*time.Second), -time.Minute).Without(scripted.Requests, scripted.Trace), "deadlock", "their number never fell")
	expect(t, opposedLocks(scripted.New(3*time.Second), -time.Minute).Without(scripted.Requests, scripted.Trace, scripted.Counts), "?deadlock")
}

func TestABusyMutexIsNoDeadlock(t *testing.T) {
	r := scripted.New(3 * time.Second)
	var all []*scripted.Goroutine
	for range 8 {
		all = append(all, r.Start(0, "main.count:10").Wait(scripted.Lock))
	}
	for i := 0; all[i].Now < 3*time.Second; i = (i + 1) % len(all) {
		all[i].WaitFor(20*ms, scripted.Sleep).Wake(all[(i+1)%len(all)], scripted.Unlock).Wait(scripted.Lock)
	}
	expect(t, r, "")
}

func TestStuckHandlers(t *testing.T) {
	script := func(n int, wait string) *scripted.Recording {
		r := scripted.New(3 * time.Second)
		for range n {
			r.Goroutine(scripted.HTTPServer).Wait(wait, "main.awaitReply:7")
		}
		return r
	}
	expect(t, script(2, scripted.Receive), "stuck", "2 handlers are waiting to receive from a channel in main.awaitReply (main.go:7)")
	expect(t, script(20, scripted.SQLQuery), "stuck!", "20 did not move")
	expect(t, script(20, scripted.Select), "") // as long polls do
	expect(t, script(2, scripted.Receive).Without(scripted.Trace), "?stuck", "whether they were the same ones")

	lately := scripted.New(3 * time.Second)
	lately.Serve(time.Second, "GET /").Wait(scripted.Receive, "main.awaitReply:7")
	expect(t, lately, "slow-requests")
	if got := kinds(listGoroutines(t, lately).Findings); got != "(stuck)" {
		t.Errorf("the list of goroutines has %q", got)
	}

	passing := scripted.New(3 * time.Second) // there is always one there, but never the same
	for at := -20 * ms; at < 3*time.Second; at += 10 * ms {
		passing.Serve(at, "GET /").WaitFor(20*ms, scripted.SQLQuery, "main.awaitReply:7").End()
	}
	expect(t, passing, "")
}

func TestAnIdleStreamIsNotStuck(t *testing.T) {
	const realtime = "github.com/pocketbase/pocketbase/apis.realtimeConnect"
	events := event.Work{Method: "GET", Route: "/news", Path: "/news", Stream: true}
	for name, stream := range map[string]func(*scripted.Recording){
		"on record": func(r *scripted.Recording) { r.ServeWork(ms, events).Wait(scripted.Receive, "main.sendNews") },
		"on record, in a library": func(r *scripted.Recording) {
			r.ServeWork(ms, events).Wait(scripted.Select, realtime, "main.logRequests")
		},
		"older than the recording, in a known library": func(r *scripted.Recording) {
			r.Goroutine(scripted.HTTPServer).Wait(scripted.Receive, "github.com/r3labs/sse/v2.(*Server).ServeHTTP main.news")
		},
		"older than the recording, in a server's handler": func(r *scripted.Recording) {
			r.Goroutine(scripted.HTTPServer).Wait(scripted.Select, realtime)
		},
		"older than the recording, in a library's handler under the user's": func(r *scripted.Recording) {
			r.Goroutine(scripted.HTTPServer).Wait(scripted.Select, "odd.example/push.(*Hub).ServeHTTP main.logRequests")
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := scripted.New(6 * time.Second)
			stream(r)
			r.Goroutine(scripted.HTTPServer).Wait(scripted.Receive, "main.awaitReply")
			expect(t, r, "stuck", "main.awaitReply")
		})
	}
}

func TestEverMoreStreamsAreOnlyANote(t *testing.T) {
	r := scripted.New(4 * time.Second)
	for at := ms; at < 4*time.Second; at += 100 * ms {
		r.ServeWork(at, event.Work{Method: "GET", Route: "/news", Stream: true}).Wait(scripted.Receive, "main.sendNews")
	}
	expect(t, r, "(goroutine-growth)", "They may be new clients")
}

// spawning starts a goroutine every 100 ms, from a request.
func spawning(root string, live func(*scripted.Goroutine)) *scripted.Recording {
	r := scripted.New(4 * time.Second)
	for at := ms; at < 4*time.Second; at += 100 * ms {
		g := r.Serve(at, "POST /notify")
		live(g.Go(root, "main.startNotifier:5"))
		g.End()
	}
	return r
}

func TestGoroutineGrowth(t *testing.T) {
	sends := func(g *scripted.Goroutine) { g.Wait(scripted.Send) }
	for without, says := range map[string]string{"nothing": "started by main.startNotifier (main.go:5)", scripted.Counts: "started by", scripted.Trace: "no:started by"} {
		expect(t, spawning("main.notify:9", sends).Without(without), "goroutine-growth", "send on a channel in main.notify (main.go:9)", says)
	}
	expect(t, spawning("main.notify:9", sends).Without(scripted.Counts, scripted.Trace), "?goroutine-growth")
	expect(t, spawning("main.refresh", func(g *scripted.Goroutine) {
		for g.Now < 5*time.Second {
			g.WaitFor(300*ms, scripted.Receive)
		}
	}), "goroutine-growth", "main.refresh")
	expect(t, spawning("main.notify", func(g *scripted.Goroutine) { g.WaitFor(time.Second, scripted.Sleep).Exit() }), "")
}

func TestConnectionsAfterAStartAreNoLeak(t *testing.T) {
	const readLoop, writeLoop = "net/http.(*persistConn).readLoop", "net/http.(*persistConn).writeLoop"
	expect(t, spawning("net/http.(*conn).serve", func(g *scripted.Goroutine) { g.Wait(scripted.Read, "net/http.(*connReader).Read") }), "")
	client := func(reader string) *scripted.Recording {
		return spawning(readLoop, func(g *scripted.Goroutine) {
			g.Go(writeLoop).Wait(scripted.Select)
			g.Wait(reader)
		})
	}
	expect(t, client(scripted.Read), "")
	expect(t, client(scripted.Select), "goroutine-growth", "the body of an HTTP response", "resp.Body.Close()", "no:writeLoop")
}

func TestIdleWorkersAreOneQuietGroup(t *testing.T) {
	for _, without := range []string{"nothing", scripted.Counts, scripted.Trace} {
		r := scripted.New(2 * time.Second).Without(without)
		for range 300 {
			r.Goroutine("main.work").Wait(scripted.Receive)
		}
		r.Goroutine("github.com/diagpipe/diagpipe/diag/poll.(*Loop).run").Wait(scripted.Select)
		expect(t, r, "")
		if got := listGoroutines(t, r); len(got.Groups) != 1 || got.Total != 300 || !got.Groups[0].Idle || got.Traced == (without == scripted.Trace) {
			t.Errorf("without %s:\n%s", without, textOf(t, got, nil))
		}
	}
}

func TestEveryQuestionGivesTheSameFindings(t *testing.T) {
	r := opposedLocks(spawning("main.notify", func(g *scripted.Goroutine) { g.Wait(scripted.Send) }), 100*ms)
	r.Goroutine(scripted.HTTPServer).Wait(scripted.Receive, "main.awaitReply")
	r.Serve(ms, "GET /report").WaitFor(700*ms, scripted.Sleep, "main.report").End()
	d := expect(t, r, "deadlock! stuck goroutine-growth slow-requests")
	for want, all := range map[string][]*render.Finding{
		"deadlock! stuck slow-requests":    explain(t, r).Findings,
		"deadlock! stuck goroutine-growth": listGoroutines(t, r).Findings,
	} {
		if kinds(all) != want {
			t.Errorf("found %q, want %q", kinds(all), want)
		}
		for _, f := range all {
			if !slices.ContainsFunc(d.Findings, func(same *render.Finding) bool {
				return same.Key == f.Key && same.Advice == f.Advice && slices.Equal(same.Culprits, f.Culprits)
			}) {
				t.Errorf("the diagnosis has nothing like %+v", f)
			}
		}
	}
}

func TestAMutexWhoseHolderHangsIsNoDeadlock(t *testing.T) {
	r := scripted.New(3 * time.Second)
	r.Start(50*ms, "main.refresh:11").Wait(scripted.SQLQuery)
	for range 3 {
		r.Serve(100*ms, "GET /price").Wait(scripted.Lock, "main.refresh:10")
	}
	expect(t, r, "stuck!", "main.refresh (main.go:11) probably holds a mutex", "for PostgreSQL")
}
