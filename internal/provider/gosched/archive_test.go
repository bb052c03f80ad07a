package gosched

import (
	"math"
	"runtime/trace"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// ledger is an owner with a memory limit.
type ledger struct {
	pipe.Owner
	mu          sync.Mutex // the keeper and a reader may both come
	used, limit int64
	notes       map[string]string
	account     *memory.Account
}

func (l *ledger) Note(topic, text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.notes[topic] = text
}

func (l *ledger) Memory() *memory.Account {
	if l.account == nil {
		l.account = memory.NewAccount(l, 0)
	}
	return l.account
}

func (l *ledger) Release(n int64) { l.used -= n }
func (l *ledger) Reserve(n int64) bool {
	if l.used+n > l.limit {
		return false
	}
	l.used += n
	return true
}

const second = int64(time.Second)

// fill gives an archive generations of 100 bytes and one second each. Requests
// are slow in the seconds that are named.
func fill(a *archive, generations int64, slow map[int64]time.Duration) (numbers []uint64) {
	for n := range generations {
		for range 100 {
			a.board.ended(activity.Ended{Start: n*second + second/2, Duration: time.Millisecond})
		}
		a.board.ended(activity.Ended{Start: n*second + second/2, Duration: slow[n]})
		a.Take(&gotrace.Generation{Number: uint64(n), From: n * second, To: (n + 1) * second, Data: make([]byte, 100)})
	}
	for _, k := range a.kept {
		numbers = append(numbers, k.Number)
	}
	return numbers
}

func TestSlowRequestsPinTheirGenerations(t *testing.T) {
	slow := map[int64]time.Duration{3: 400 * time.Millisecond, 7: 5 * time.Millisecond, 11: 90 * time.Millisecond, 20: 200 * time.Millisecond}
	for name, c := range map[string]struct{ budget, limit int64 }{"by the budget": {600, 1e6}, "by the limit": {1e6, 600}} {
		owner := &ledger{limit: c.limit, notes: map[string]string{}}
		a := &archive{owner: owner, budget: c.budget}
		got := fill(a, 30, slow)
		for _, want := range []uint64{3, 20, 27, 28, 29} {
			if !slices.Contains(got, want) || len(got) != 6 || owner.used != 600 {
				t.Errorf("%s: kept %v in %d bytes, without %d", name, got, owner.used, want)
			}
		}
		if a.Free(); owner.used != 0 {
			t.Errorf("%s: %d bytes are still charged", name, owner.used)
		}
		if fill(a, 1, nil); owner.used != 0 {
			t.Errorf("%s: %d bytes were charged after Free", name, owner.used)
		}
	}
}

func TestNoRoomIsNoted(t *testing.T) {
	owner := &ledger{limit: 50, notes: map[string]string{}}
	if got := fill(&archive{owner: owner, budget: 1000}, 2, nil); got != nil || owner.notes["go.sched gap"] == "" {
		t.Errorf("kept %v; notes %v", got, owner.notes)
	}
}

// collector keeps what it is given.
type collector struct {
	mu          sync.Mutex
	generations []*gotrace.Generation
	troubles    atomic.Int64
}

func (c *collector) Missing(Gap) { c.troubles.Add(1) }
func (c *collector) Take(g *gotrace.Generation) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.generations = append(c.generations, g)
}

func TestSubscribersShareGenerations(t *testing.T) {
	var first, later collector
	subscribe := func(c *collector) *Subscription {
		s, err := Subscribe(c, Room{}, time.Minute)
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	one, two := subscribe(&first), subscribe(&later)
	before := rt.Now()
	if err := one.Close(time.Minute); err != nil || !trace.IsEnabled() {
		t.Fatalf("after the first left: %v, tracing %v", err, trace.IsEnabled())
	}
	if err := two.Close(time.Minute); err != nil || trace.IsEnabled() || activity.Needs() != 0 {
		t.Fatalf("after the last left: %v, tracing %v", err, trace.IsEnabled())
	}
	last := first.generations[len(first.generations)-1]
	if !slices.Contains(later.generations, last) || last.To < before || first.troubles.Load()+later.troubles.Load() != 0 {
		t.Errorf("the first's last generation is %d, to %d", last.Number, last.To-before)
	}
	for i, g := range later.generations[1:] {
		if previous := later.generations[i]; g.Number != previous.Number+1 || g.From < previous.From {
			t.Errorf("generation %d follows %d", g.Number, previous.Number)
		}
	}
}

func TestComingsAndGoings(t *testing.T) {
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for range 10 {
				var c collector
				s, err := Subscribe(&c, Room{}, time.Minute)
				if err != nil || s.Flush(rt.Now(), time.Minute) != nil || s.Close(time.Minute) != nil || len(c.generations) == 0 {
					t.Errorf("%v, with %d generations", err, len(c.generations))
				}
			}
		})
	}
	if wg.Wait(); trace.IsEnabled() {
		t.Error("the recorder still runs")
	}
}

func TestTracerRunsOnlyWhileSomeoneIsNotResting(t *testing.T) {
	var resting collector
	s, err := Subscribe(&resting, Room{}, time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = s.Close(time.Minute) }()
	wantTracing := func(when string, want bool) {
		t.Helper()
		if err := s.Flush(math.MaxInt64, time.Minute); err != nil || trace.IsEnabled() != want {
			t.Fatalf("%s: %v, tracing %v", when, err, trace.IsEnabled())
		}
	}
	s.Rest(true)
	wantTracing("at rest", false)
	other, _ := Subscribe(new(collector), Room{}, time.Minute)
	wantTracing("beside another subscriber", true)
	_ = other.Close(time.Minute)
	wantTracing("once that has left", false)

	resumed := rt.Now()
	s.Rest(false)
	wantTracing("after the rest", true)
	wantTracing("a round later", true)
	resting.mu.Lock()
	defer resting.mu.Unlock()
	if last := resting.generations[len(resting.generations)-1]; last.To < resumed || resting.troubles.Load() != 0 {
		t.Errorf("the last generation ends %v before the rest did, and %d gaps were told", time.Duration(resumed-last.To), resting.troubles.Load())
	}
}
