package rules_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/testkit/scripted"
)

// The lines of main.touch, the one function that locks in a race.
const (
	lineBefore = 10 + iota
	lineLock
	lineUnder
	lineUnlock
	lineAfter
	lineRelock // a second section, in which a cache would store what it fetched at lineAfter
	lineUnderRelock
	lineReunlock
)

// race scripts what a real mutex does too rarely to test. Its times are in microseconds, and goroutine N serves request N.
type race struct {
	*scripted.Recording
	g []*scripted.Goroutine
}

const victim, holder, jumper, other, rival = 1, 2, 3, 4, 5

func newRace(goroutines int) race {
	r := race{scripted.New(200 * ms).Without(scripted.Counts), []*scripted.Goroutine{nil}}
	for range goroutines {
		r.g = append(r.g, r.Serve(ms, "GET /"))
	}
	return r
}

func touch(line int) string { return fmt.Sprint("main.touch:", line) }

func (r race) at(g int, at time.Duration) *scripted.Goroutine {
	return r.g[g].At(at * time.Microsecond)
}

func (r race) sleep(g, line int, from, to time.Duration) {
	r.at(g, from).WaitFor((to-from)*time.Microsecond, scripted.Sleep, touch(line)).Run(0)
}

func (r race) queue(g int, from, to time.Duration, waker int) {
	r.queueAt(g, lineLock, from, to, waker, lineUnlock)
}

func (r race) queueAt(g, lock int, from, to time.Duration, waker, unlock int) {
	r.at(g, from).Wait(scripted.Lock, touch(lock))
	r.at(waker, to).Wake(r.g[g], scripted.Unlock, touch(unlock))
	r.g[g].Queue(5 * time.Microsecond).Run(0)
}

func TestWhoHeldTheLock(t *testing.T) {
	for _, c := range []struct {
		name    string
		write   func(race)
		culprit uint64 // 0 for a guess
		says    string
	}{
		{"the waker slept before it locked", func(s race) {
			s.sleep(holder, lineUnder, 1100, 50_000)
			s.queue(other, 1200, 50_010, holder)
			s.sleep(jumper, lineBefore, 1100, 50_020)
			s.queue(victim, 1300, 50_040, jumper)
		}, holder, "held while it slept"},
		{"the waker slept after its last unlock", func(s race) {
			s.sleep(holder, lineUnder, 1100, 50_000)
			s.queue(other, 1200, 50_010, holder)
			s.sleep(jumper, lineAfter, 1100, 50_020)
			s.queue(victim, 1300, 50_040, jumper)
		}, holder, ""},
		{"a spinner took the lock, so the holder woke nobody", func(s race) {
			s.sleep(holder, lineUnder, 1100, 50_000)
			s.sleep(jumper, lineBefore, 1100, 50_003)
			s.queue(victim, 1300, 50_040, jumper)
		}, holder, ""},
		{"another mutex at the same line is busy, and the chain is whole", func(s race) {
			s.sleep(holder, lineUnder, 1100, 50_000)
			s.sleep(rival, lineUnder, 1100, 49_990)
			s.queue(other, 1200, 50_005, rival)
			s.queue(victim, 1300, 50_010, holder)
		}, holder, ""},
		{"another mutex at the same line is busy, and the chain is broken", func(s race) {
			s.sleep(holder, lineUnder, 1100, 49_990)
			s.sleep(rival, lineUnder, 1100, 50_000)
			s.sleep(jumper, lineBefore, 1100, 50_003)
			s.queue(victim, 1300, 50_040, jumper)
		}, 0, "this is a guess"},
		{"the other mutex is still held when the chain breaks", func(s race) {
			s.sleep(holder, lineUnder, 1100, 50_000)
			s.sleep(rival, lineUnder, 1100, 70_000)
			s.sleep(jumper, lineBefore, 1100, 50_003)
			s.queue(victim, 1300, 50_040, jumper)
		}, holder, ""},
		{"the last move at the lock was long before the jump", func(s race) {
			s.sleep(rival, lineUnder, 1100, 35_000)
			s.sleep(jumper, lineBefore, 1100, 50_003)
			s.queue(victim, 1300, 50_040, jumper)
		}, 0, ""},
		{"the waker came from elsewhere, and nobody else is in sight", func(s race) {
			s.sleep(jumper, lineBefore, 1100, 50_000)
			s.queue(victim, 1300, 50_040, jumper)
		}, 0, "does not prove who held it"},
		{"a retry loop returns above its sleep, with a deferred unlock", func(s race) {
			s.sleep(holder, lineAfter, 1100, 50_000)
			s.queue(victim, 1300, 50_040, holder)
		}, holder, ""},
		{"the waker slept between two sections of one function, and jumped the queue at the second", func(s race) {
			s.sleep(holder, lineUnder, 1100, 50_000)
			s.queue(other, 1200, 50_010, holder)
			s.sleep(jumper, lineAfter, 1100, 50_020)
			s.queueAt(victim, lineLock, 1300, 50_040, jumper, lineReunlock)
			s.queueAt(rival, lineRelock, 1400, 50_060, victim, lineUnlock)
		}, holder, "held while it slept"},
		{"the waker slept between two sections, and queued at the second", func(s race) {
			s.sleep(holder, lineUnder, 1100, 50_000)
			s.sleep(other, lineAfter, 1100, 45_000)
			s.queueAt(other, lineRelock, 45_010, 50_010, holder, lineUnlock)
			s.queueAt(victim, lineLock, 1300, 50_040, other, lineReunlock)
		}, 0, "this is a guess"},
		{"the holder of the second section is slow", func(s race) {
			s.queueAt(holder, lineRelock, 1010, 1050, other, lineUnlock)
			s.sleep(holder, lineUnderRelock, 1100, 50_000)
			s.queueAt(victim, lineLock, 1300, 50_040, holder, lineReunlock)
		}, holder, "held while it slept"},
		{"the holder sleeps below an early return that unlocks", func(s race) {
			s.queue(holder, 1010, 1050, other)
			s.sleep(holder, lineAfter, 1100, 50_000)
			s.queueAt(victim, lineLock, 1300, 50_040, holder, lineReunlock)
		}, holder, "held while it slept"},
		{"nobody has unlocked yet", func(s race) {
			s.at(holder, 1100).Wait(scripted.Sleep, touch(lineUnder))
			s.at(victim, 1300).Wait(scripted.Lock, touch(lineLock)).At(time.Second)
		}, 0, "who holds it is a guess: meanwhile main.touch (main.go:12) slept"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newRace(5)
			c.write(s)
			s.g[victim].Run(20 * time.Microsecond).End()
			cause := explainOne(t, s.Recording, victim).Cause
			var blamed uint64
			if cause.Culprit != nil && cause.Culprit.Request != nil {
				blamed = cause.Culprit.Request.ID
			}
			if cause.Kind != model.Lock || blamed != c.culprit || cause.Guess != (c.culprit == 0) {
				t.Errorf("blamed %d, guess %v", blamed, cause.Guess)
			}
			has(t, cause.Summary, c.says)
		})
	}
}

func TestHoldersAreCountedOnlyIfTheyMatter(t *testing.T) {
	for handover, want := range map[time.Duration]string{30_000: "2 holders in turn", 49_900: "no:in turn"} {
		s := newRace(3)
		s.sleep(holder, lineUnder, 1100, handover)
		s.queue(jumper, 1200, handover+10, holder)
		s.sleep(jumper, lineUnder, handover+20, 50_000)
		s.queue(victim, 1300, 50_040, jumper)
		s.g[victim].End()
		has(t, explainOne(t, s.Recording, victim).Cause.Summary, want)
	}
}

func TestLongConvoyRunsOutOfSteps(t *testing.T) {
	const queued = 20_000
	s := newRace(queued)
	s.sleep(queued, lineUnder, 1100, 50_000)
	for g := queued; g > victim; g-- {
		s.queue(g-1, 1300, 190_000-time.Duration(g)*6, g)
		s.g[g].End()
	}
	s.g[victim].End()
	e := explainOne(t, s.Recording, victim)
	if !e.Cause.Guess && e.Cause.Kind == model.Lock || e.Cause.Culprit != nil {
		t.Errorf("%+v", e.Cause)
	}
	has(t, strings.Join(e.Notes, " "), "too many goroutines")
}

func TestALockBehindALock(t *testing.T) {
	r := scripted.New(time.Second)
	refresh, checkout := r.Serve(10*ms, "GET /refresh"), r.Serve(20*ms, "GET /checkout").Wait(scripted.Lock, "main.price:5 main.checkout:21")
	cart := r.Serve(30*ms, "GET /cart").Wait(scripted.Lock, "main.cart:30")
	refresh.WaitFor(500*ms, scripted.Sleep, "main.refresh:11").Wake(checkout, scripted.Unlock, "main.refresh:12").End()
	checkout.Wake(cart, scripted.Unlock, "main.checkout:22").End()
	cart.End()
	e := explainOne(t, r, 3)
	if chain := e.Waits[0].Chain; e.Cause.Culprit.Func != "main.refresh" || len(chain) != 2 || chain[0].Request.ID != 2 || chain[1].Request.ID != 1 {
		t.Errorf("%+v", chain)
	}
	for _, f := range diagnose(t, r).Findings {
		if f.Culprits[0].Func != "main.refresh" || f.Culprits[0].Guess {
			t.Errorf("%v: %s", f.Culprits, f.Summary)
		}
	}
}

func TestAHolderThatWaitsForAnotherRequest(t *testing.T) {
	r := scripted.New(time.Second)
	awaiting := r.Serve(10*ms, "GET /await").Wait(scripted.Receive, "main.await:11")
	behind := r.Serve(20*ms, "GET /behind").Wait(scripted.Lock, "main.turn:5")
	listener := r.Goroutine("net/http.(*Server).Serve main.main").Wait("internal/poll.(*pollDesc).wait net.(*TCPListener).Accept")
	listener.At(400*ms).Go(scripted.HTTPServer).Begin(scripted.HTTP("GET /publish")).Wake(awaiting, scripted.Send, "main.publish").End()
	awaiting.Wake(behind, scripted.Unlock, "main.await:12").End()
	behind.End()
	has(t, textOf(t, explainOne(t, r, 2), nil), "main.await (main.go:11), in GET /await #1, held", "no:Accept", "no:pool")
}

func TestOurOwnLockIsNoCulprit(t *testing.T) {
	const ours = "github.com/diagpipe/diagpipe/internal/pipe.(*ring).write"
	script := func(lockedIn string, hold func(*scripted.Goroutine, string)) *scripted.Recording {
		r := scripted.New(time.Second)
		holder := r.Start(10*ms, "main.report").Run(0)
		waiter := r.Serve(20*ms, "GET /cart").Wait(scripted.Lock, lockedIn+":10 main.cart")
		hold(holder, lockedIn+":11")
		holder.Wake(waiter, scripted.Unlock, lockedIn+":12").Exit()
		waiter.End()
		return r
	}
	starve := func(g *scripted.Goroutine, at string) { g.Queue(400*ms, at) }
	d := expect(t, script(ours, starve), "slow-requests", "Find what keeps the CPUs busy", "no:Hold the lock")
	if f := d.Findings[0]; len(f.Culprits) > 0 || f.Evidence["cause"] != model.Runnable {
		t.Errorf("%+v", f)
	}
	expect(t, script("main.count", starve), "slow-requests", "Find what keeps the CPUs busy", "no:Hold the lock")
	run := func(g *scripted.Goroutine, at string) { g.Run(400*ms, at) }
	expect(t, script(ours, run), "slow-requests", "That lock is diagpipe's own", "no:Hold the lock", "no:main.report (main.go:1) slows")
	expect(t, script("main.count", run), "slow-requests", "main.count (main.go:11) slows", "Hold the lock for less time")
}
