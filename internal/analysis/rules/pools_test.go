package rules_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/testkit/scripted"
)

const gorm = "gorm.io/gorm/callbacks.Query gorm.io/gorm.(*DB).Find "

func takeConnection(g *scripted.Goroutine, pool, from string) *scripted.Goroutine {
	return g.BeginCall(scripted.SQL(event.PoolHold, pool), "database/sql.(*DB).QueryContext", from)
}

func awaitConnection(g *scripted.Goroutine, from string) *scripted.Goroutine {
	return g.BeginCall(scripted.SQL(event.PoolWait, "shop"), "database/sql.(*DB).QueryContext", from).Wait(scripted.SQLPool, from)
}

// drainedPool is a pool of 10 under gorm. From a time on, 10 requests have its connections and wait for
// a lock in the database until another, while 18 requests wait for a connection.
func drainedPool(from, until time.Duration) *scripted.Recording {
	const reserve, list = gorm + "main.reserve:5", gorm + "main.list:9"
	r := scripted.New(6 * time.Second)
	var holders []*scripted.Goroutine
	for range 10 {
		g := takeConnection(r.Serve(from, "POST /reserve"), "shop", reserve)
		holders = append(holders, statement(g, "update stock set n = n - 1", until-from, reserve))
	}
	for i := range 18 {
		g := awaitConnection(r.Serve(from+50*ms, "GET /list"), list)
		holders[i].End().Wake(g, scripted.SQLRelease, map[bool]string{true: reserve, false: list}[i < 10]).End()
		holders = append(holders, statement(takeConnection(g.End(), "shop", list), "select * from hats", 3*ms, list))
	}
	for _, g := range holders[18:] {
		g.End().End()
	}
	return r
}

func TestAPoolDrainedByALockInAnotherProcess(t *testing.T) {
	expect(t, drainedPool(time.Second, 3*time.Second).Without(scripted.Trace), "slow-requests pool", "database/sql pool", "no:gorm.io/gorm pool", "no:make the pool larger")
	for _, without := range []string{"nothing", scripted.Calls} {
		for _, c := range []struct {
			name        string
			from, until time.Duration
			want        string
		}{
			{"slow", time.Second, 3 * time.Second, "slow-requests pool"},
			{"stuck", 100 * ms, time.Hour, "stuck! pool!"},
			{"stuck since before the recording", -time.Minute, time.Hour, "stuck! pool!"},
		} {
			t.Run(c.name+" without "+without, func(t *testing.T) {
				d := expect(t, drainedPool(c.from, c.until).Without(without), c.want, "no:gorm.io/gorm pool", "no:28 ", "no:make the pool larger")
				root, pool := d.Findings[0], d.Findings[1]
				if root.Culprits[0].Func != "main.reserve" {
					t.Errorf("the culprits are %v", root.Culprits)
				}
				has(t, pool.Advice, "main.reserve (main.go:5), so mend that first")
				if without != scripted.Calls {
					has(t, root.Summary, "`update stock set n = n - 1`")
					has(t, pool.Summary, "10 connections at once")
				}
				if c.name != "slow" { // those that read results do not wait for the pool
					has(t, pool.Summary, "hold up 18 goroutines", "18 in main.list")
				}
			})
		}
	}
}

func TestAPoolDrainedByARowLock(t *testing.T) {
	for _, until := range []time.Duration{3 * time.Second, time.Hour} {
		t.Run(fmt.Sprint(until), func(t *testing.T) {
			r := drainedPool(100*ms, until)
			g := r.Serve(50*ms, "POST /restock").BeginCall(scripted.SQL(event.Transaction, "transaction"), "main.restock:3")
			statement(g, "update stock set n = n + 1", ms, "main.restock:4").Wait(scripted.HTTPCall, "main.restock:5").At(until).End().End()
			d := diagnose(t, r)
			if f := d.Findings[0]; f.Kind == string(rules.Pool) || f.Culprits[0].Func != "main.restock" {
				t.Errorf("the first of %q blames %v", kinds(d.Findings), f.Culprits)
			}
			has(t, d.Findings[0].Advice, "Keep that transaction short")
			has(t, textOf(t, d, nil), "pool: ", "10 connections at once", "no:make the pool larger")
		})
	}
}

func TestARoomyPoolIsSilent(t *testing.T) {
	r := scripted.New(2 * time.Second)
	for at := ms; at < 2*time.Second; at += 50 * ms {
		first := statement(takeConnection(r.Serve(at, "GET /list"), "shop", "main.list"), "select 1", 3*ms, "main.list")
		next := awaitConnection(r.Serve(at+ms, "GET /list"), "main.list")
		first.End().Wake(next, scripted.SQLRelease, "main.list").End()
		statement(takeConnection(next.End(), "shop", "main.list"), "select 1", 3*ms, "main.list").End().End()
	}
	expect(t, r, "")
}

func TestWhoHasThePool(t *testing.T) {
	for without, says := range map[string][]string{
		"nothing":      {"main.export (main.go:3), in GET /export #2, held one for 500ms while it slept in main.encode", "no:guess", "no:main.audit"},
		scripted.Trace: {"main.export (main.go:3), in GET /export #2, held one for 500ms", "no:guess", "no:main.audit"},
		scripted.Calls: {"database/sql pool", "Who holds the pool is a guess", "main.encode"},
	} {
		r := scripted.New(time.Second).Without(without)
		waiter := r.Serve(100*ms, "GET /list")
		hog := takeConnection(r.Serve(10*ms, "GET /export"), "shop", "main.export:3").WaitFor(500*ms, scripted.Sleep, "main.encode main.export:4")
		takeConnection(r.Goroutine("main.audit"), "audit", "").Wait(scripted.Sleep) // has another pool's connection for longer
		hog.End().Wake(awaitConnection(waiter, "main.list"), scripted.SQLRelease, "main.export:5").End()
		waiter.End().End()
		c := explainOne(t, r, 1).Cause
		if has(t, c.Summary, says...); c.Kind != model.Pool || c.Guess != (without == scripted.Calls) {
			t.Errorf("without %s: %+v", without, c)
		}
		has(t, diagnose(t, r).Findings[0].Advice, "Give each one back sooner")
	}
}

func TestALeakedConnection(t *testing.T) {
	for _, c := range []struct {
		without string
		leaked  time.Duration
		want    string
		says    []string
	}{
		{"nothing", 100 * ms, "pool!", []string{"main.refund (main.go:3), in POST /refund #1, took 1 connection and never gave it back", "no:is a guess"}},
		{scripted.Trace, 100 * ms, "pool!", []string{"main.refund (main.go:3), in POST /refund #1, took 1 connection"}},
		{scripted.Calls, 100 * ms, "pool!", []string{"main.refund (main.go:3), in POST /refund #1, took 1 connection", "came from this pool is a guess"}},
		{scripted.Calls, -time.Minute, "pool!", []string{"1 transaction that began before the recording stayed open"}},
	} {
		t.Run(fmt.Sprint(c.without, c.leaked), func(t *testing.T) {
			const begin = "database/sql.(*DB).BeginTx main.refund:3"
			r := scripted.New(5 * time.Second).Without(c.without)
			g := r.Serve(c.leaked, "POST /refund").BeginCall(scripted.SQL(event.PoolHold, "shop"), begin).Leak()
			g.Go("database/sql.(*Tx).awaitDone", begin).Wait(scripted.Receive)
			g.Run(ms).End()
			// The leak lies in a generation long before the victim's.
			expire(r, awaitConnection(r.Serve(4*time.Second, "GET /list"), "main.list"), 500*ms, deadline).Fail(0, "deadline exceeded").End()
			expect(t, r, c.want, append(c.says, "with a defer")...)
		})
	}
}

func TestAHolderSaysWhetherItCanBeExplained(t *testing.T) {
	for _, leaked := range []time.Duration{100 * ms, -time.Minute} {
		r := scripted.New(5 * time.Second)
		takeConnection(r.Serve(leaked, "POST /refund"), "shop", "main.refund:3").Leak().Run(ms).End()
		waiter := r.Serve(4*time.Second, "GET /list")
		id := waiter.Activity()
		expire(r, awaitConnection(waiter, "main.list"), 500*ms, deadline).Fail(0, "deadline exceeded").End()
		holder := explainOne(t, r, id).Cause.Holders[0].Request
		if _, err := analysis.ExplainOne(t.Context(), source(r), holder.ID); holder.Unrecorded != (err != nil) || holder.Unrecorded != (leaked < 0) {
			t.Errorf("taken at %v: %+v, whose explanation gives %v", leaked, holder, err)
		}
	}
}

func TestAChannelThatWorksAsAPool(t *testing.T) {
	for name, c := range map[string]struct{ wait, give, want string }{
		"slots":         {scripted.Send + " main.limit:4", scripted.Receive + " main.export:9", "pool"},
		"tokens":        {scripted.Select + " main.take:4", scripted.Send + " main.take.func1:6 main.export:9", "pool"},
		"a plain reply": {scripted.Receive + " main.ask:4", scripted.Send + " main.export:9", "slow-requests"},
	} {
		t.Run(name, func(t *testing.T) {
			r := scripted.New(time.Second)
			waiter := r.Serve(20*ms, "GET /list").Wait(c.wait)
			r.Serve(10*ms, "GET /export").WaitFor(500*ms, scripted.Sleep, "main.export:8").Wake(waiter, c.give).End()
			waiter.End()
			expect(t, r, c.want+" slow-requests", "guess")
		})
	}
}

func TestADryPoolIsOneFinding(t *testing.T) {
	for _, newRequests := range []time.Duration{0, 3} {
		r := scripted.New(3 * time.Second)
		for range 6 {
			r.Goroutine(scripted.HTTPServer).Wait(scripted.SQLPool, "main.listOrders")
			r.Goroutine(scripted.HTTPServer).Wait(scripted.SQLPool, "main.listUsers")
		}
		for i := range newRequests {
			r.Serve(i*500*ms, "GET /orders").Wait(scripted.SQLPool, "main.listOrders")
		}
		r.Goroutine(scripted.HTTPServer).Wait(scripted.Receive, "main.awaitReply")
		has(t, expect(t, r, "pool! stuck", "no Commit, Rollback", "no:make the pool larger").Summary, "in main.listOrders", "6 in main.listUsers")
	}
}

func TestAStarvedHolderIsNoFaultOfThePool(t *testing.T) {
	for _, without := range []string{"nothing", scripted.Calls} {
		r := scripted.New(time.Second).Without(without)
		waiter := awaitConnection(r.Serve(20*ms, "GET /list"), "main.list")
		takeConnection(r.Serve(10*ms, "GET /export"), "shop", "main.export").Queue(500*ms).End().Wake(waiter, scripted.SQLRelease, "main.export").End()
		waiter.End().End()
		expect(t, r, "slow-requests", "Find what keeps the CPUs busy", "no:make the pool larger")
	}
}
