package analysis_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
)

// stint is a time that one request spent waiting for a lock, or holding it, by the test's own clock.
type stint struct {
	request  uint64
	lock     *guarded
	from, to time.Time
}

func (s stint) overlap(other stint) time.Duration {
	if s.lock != other.lock {
		return 0
	}
	return s.to.Sub(s.from) - max(other.from.Sub(s.from), 0) - max(s.to.Sub(other.to), 0)
}

// ledger is the truth that explanations are judged against.
type ledger struct {
	mu           sync.Mutex
	waits, holds []stint
}

// guarded is a mutex whose users keep a ledger.
type guarded struct {
	mu sync.Mutex
	*ledger
}

// visit is what one request did at a lock. It goes into the ledger afterwards, so
// that the ledger's own mutex is never waited for under the other.
type visit struct{ asked, got, left time.Time }

func (g *guarded) enter(id uint64, v visit, slow bool) {
	g.ledger.mu.Lock()
	defer g.ledger.mu.Unlock()
	g.waits = append(g.waits, stint{id, g, v.asked, v.got})
	if slow {
		g.holds = append(g.holds, stint{id, g, v.got, v.left})
	}
}

func (g *guarded) lookupPrice() (v visit) {
	v.asked = time.Now()
	g.mu.Lock()
	defer g.mu.Unlock()
	v.got = time.Now()
	return v
}

func (g *guarded) refreshRates(d time.Duration) (v visit) {
	v.asked = time.Now()
	g.mu.Lock()
	v.got = time.Now()
	time.Sleep(d)
	v.left = time.Now()
	g.mu.Unlock()
	return v
}

// touch is the one call site of several mutexes. It waits before and after the
// lock too, which is what makes a bystander look like a holder.
func (g *guarded) touch(before, under func(), after time.Duration) (v visit) {
	before()
	v.asked = time.Now()
	g.mu.Lock()
	v.got = time.Now()
	under()
	v.left = time.Now()
	g.mu.Unlock()
	time.Sleep(after)
	return v
}

// ambush lets a newcomer reach a mutex just as it is released. If that finds it
// spinning, the holder wakes nobody, and the whole queue is woken by the newcomer.
type ambush struct {
	soon    chan struct{}
	arrived atomic.Bool
}

func (a *ambush) wait(limit time.Duration) {
	select {
	case <-a.soon:
		a.arrived.Store(true)
	case <-time.After(limit):
	}
}

func (a *ambush) spring() {
	a.arrived.Store(false)
	select {
	case a.soon <- struct{}{}:
	default:
		return
	}
	for start := time.Now(); !a.arrived.Load() && time.Since(start) < 5*time.Millisecond; {
	}
	for start := time.Now(); time.Since(start) < 300*time.Nanosecond; {
	}
}

// verdict counts the explanations of victims.
type verdict struct{ victims, right, guesses, bystanders int }

// judge explains every request, by way of a downloaded file. A victim is one that
// by the ledger spent most of its time waiting while slow holders had its lock.
func (l *ledger) judge(r *rig, fn string, hold time.Duration) (v verdict) {
	m, err := model.Build(r.Context(), fileSource([]byte(r.get("/trace"))), model.Query{Parts: model.Delays, Limit: len(l.waits)})
	if err != nil {
		r.Fatal(err)
	}
	waits := map[uint64]stint{}
	for _, w := range l.waits {
		waits[w.request] = w
	}
	for _, explained := range rules.Examine(m).Explanations {
		e := render.NewExplanation(m, explained)
		checkSound(r.T, e)
		var behind time.Duration
		holders := map[uint64]bool{}
		for _, h := range l.holds {
			if d := waits[e.Request.ID].overlap(h); d > 0 {
				behind, holders[h.request] = behind+d, true
			}
		}
		if behind < hold/4 || behind < e.Request.Duration*2/3 {
			continue
		}
		v.victims++
		switch c := e.Cause.Culprit; {
		case blames(e, fn, 0) && c.Request != nil && holders[c.Request.ID]:
			v.right++
			continue
		case e.Cause.Guess:
			v.guesses++
			continue
		case c != nil && c.Request != nil:
			v.bystanders++
		}
		r.Logf("#%d waited %v behind %v: %s", e.Request.ID, behind, holders, e.Cause.Summary)
	}
	r.Logf("%+v", v)
	return v
}

// gather repeats a load until the ledger promises enough victims. On a busy machine
// fewer requests spend most of their time at the lock.
func (l *ledger) gather(r *rig, fn string, hold time.Duration, load func()) (v verdict) {
	for range 5 {
		load()
		if v = l.judge(r, fn, hold); v.victims > 100 {
			break
		}
	}
	if v.victims < 50 {
		r.Fatalf("only %d victims", v.victims)
	}
	return v
}

func TestConvoyBehindASleep(t *testing.T) {
	const hold = 80 * time.Millisecond
	r, g := newRig(t), &guarded{ledger: &ledger{}}
	var n atomic.Int64
	r.handle("/quote", func(_ context.Context, id uint64) {
		if n.Add(1)%200 == 0 {
			g.enter(id, g.refreshRates(hold), true)
		} else {
			g.enter(id, g.lookupPrice(), false)
		}
	})
	r.record("go.http,go.sched")
	v := g.gather(r, "refreshRates", hold, func() { r.load(32, 70, func(int) string { return "/quote" }) })
	if v.right*100 < v.victims*99 {
		t.Errorf("the function and the request are right for %d of %d victims", v.right, v.victims)
	}

	report := decode[render.Report](r, r.get("/explain?format=json"))
	if worst := report.Groups[0]; !blames(worst.Slowest, "refreshRates", 0) || worst.Count < 20 || len(worst.Culprits) == 0 {
		t.Errorf("the worst cause has %d victims: %s", worst.Count, worst.Cause.Summary)
	}
	first, _, _ := strings.Cut(r.get("/explain"), "\n")
	r.wantText(first, "GET /quote #", "for a mutex, which ", "refreshRates (mutexes_test.go:", "held while it slept")
	t.Log("\n" + r.get("/explain"))
}

func TestBystandersAreNotBlamed(t *testing.T) {
	const hold = 60 * time.Millisecond
	for name, mutexes := range map[string]int{"newcomers jump the queue": 1, "two mutexes at one call site": 2} {
		t.Run(name, func(t *testing.T) {
			r, book := newRig(t), &ledger{}
			for _, path := range []string{"/a", "/b"}[:mutexes] {
				g, newcomer, nothing := &guarded{ledger: book}, &ambush{soon: make(chan struct{})}, func() {}
				var n atomic.Int64
				r.handle(path, func(_ context.Context, id uint64) {
					switch i := n.Add(1); i % 80 {
					case 0:
						g.enter(id, g.touch(nothing, func() { time.Sleep(hold); newcomer.spring() }, 0), true)
					case 78:
						g.enter(id, g.touch(func() { newcomer.wait(2 * hold) }, nothing, 0), false)
					default:
						g.enter(id, g.touch(nothing, nothing, time.Duration(i%3)*time.Millisecond), false)
					}
				})
			}
			r.record("go.http,go.sched")
			v := book.gather(r, "touch", hold, func() {
				r.load(40, 35, func(client int) string { return []string{"/a", "/b"}[client%mutexes] })
			})
			if v.bystanders*100 >= v.victims {
				t.Errorf("a bystander is blamed for %d of %d victims", v.bystanders, v.victims)
			}
			// Where two holders of the same code let go together, a guess is the true answer.
			if mutexes == 1 && v.right*100 < v.victims*85 || v.right == 0 {
				t.Errorf("the holder is named for only %d of %d victims", v.right, v.victims)
			}
		})
	}
}

// pause is long enough to stand out from whatever else a busy machine does to a request.
const pause = 250 * time.Millisecond

func slowReader(mu *sync.RWMutex, holding chan<- struct{}) {
	mu.RLock()
	defer mu.RUnlock()
	close(holding)
	time.Sleep(2 * pause)
}

func TestSlowReader(t *testing.T) {
	t.Parallel()
	r, holding := newRig(t), make(chan struct{})
	var mu sync.RWMutex
	var stock int
	r.handle("/report", func(context.Context, uint64) { slowReader(&mu, holding) })
	r.handle("/write", func(context.Context, uint64) {
		mu.Lock()
		defer mu.Unlock()
		stock++
	})
	r.handle("/read", func(context.Context, uint64) {
		mu.RLock()
		defer mu.RUnlock()
		_ = stock
	})
	r.record("go.http,go.sched")
	report := r.background("/report")
	<-holding
	write := r.background("/write")
	eventually(t, "the writer waits", func() bool {
		if !mu.TryRLock() {
			return true
		}
		mu.RUnlock()
		return false
	})
	// This reader waits for the writer, which waits for the slow reader.
	read, culprit := r.hit("/read"), report()
	for _, id := range []uint64{write(), read} {
		if e := r.explain(id); !blames(e, "slowReader", culprit) {
			t.Errorf("%s: %s", e.Request.Name, e.Cause.Summary)
		}
	}
}

//go:noinline
func burn(d time.Duration) (n int) {
	for start := time.Now(); time.Since(start) < d; {
		for i := range 10000 {
			n += i * i
		}
	}
	return n
}

func recompute(mu *sync.Mutex, holding chan<- struct{}) {
	mu.Lock()
	close(holding)
	burn(2 * pause)
	mu.Unlock()
}

func takeTurn(mu *sync.Mutex) (waited time.Duration) {
	start := time.Now()
	mu.Lock()
	defer mu.Unlock()
	return time.Since(start)
}

func TestHolderBurnsCPU(t *testing.T) {
	// Without samples, the stacks at which the holder was preempted must do.
	for _, providers := range []string{"go.http,go.sched,go.cpu", "go.http,go.sched"} {
		r, holding, waited := newRig(t), make(chan struct{}), make(chan time.Duration, 1)
		var mu sync.Mutex
		r.handle("/recompute", func(context.Context, uint64) { recompute(&mu, holding) })
		r.handle("/quote", func(context.Context, uint64) { waited <- takeTurn(&mu) })
		r.record(providers)
		holder := r.background("/recompute")
		<-holding
		victim, culprit := r.explain(r.hit("/quote")), holder()
		if !blames(victim, "recompute", culprit) {
			t.Errorf("with %s: %s", providers, victim.Cause.Summary)
		}
		// The test's clock also counts the wait for a CPU that follows the wake-up.
		if want, got := <-waited, timeOf(victim, model.Lock); got > want || got+timeOf(victim, model.Runnable)+timeOf(victim, model.Running)+timeOf(victim, model.GC) < want*9/10 {
			t.Errorf("it waited %v for the lock, and the answer says %v", want, got)
		}
		if e := r.explain(culprit); e.Cause.Kind != model.Running || !strings.HasSuffix(e.Cause.At.Func, ".burn") {
			t.Errorf("the holder itself, with %s: %s", providers, e.Cause.Summary)
		}
		r.ask(http.MethodDelete, r.session)
	}
}
