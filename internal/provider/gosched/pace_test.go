package gosched

import (
	"errors"
	"runtime/trace"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// gapWatcher passes on the gaps, and keeps the size of the largest generation.
type gapWatcher struct {
	gaps    chan Gap
	largest atomic.Int64
}

func (w *gapWatcher) Take(g *gotrace.Generation) {
	w.largest.Store(max(w.largest.Load(), int64(len(g.Data))))
}

func (w *gapWatcher) Missing(g Gap) {
	select {
	case w.gaps <- g:
	default:
	}
}

func TestATraceThatOutrunsItsBudgetIsRestedAndResumed(t *testing.T) {
	const limit = 1 << 20
	w := &gapWatcher{gaps: make(chan Gap, 100)}
	account := memory.NewAccount(nil, limit)
	s, err := Subscribe(w, Room{Account: account, Limit: memory.NewLimit(limit)}, time.Minute)
	defer func() {
		if err := s.Close(time.Minute); err != nil || account.Held() != 0 {
			t.Errorf("after Close: %v, and %d bytes are charged", err, account.Held())
		}
	}()
	if err != nil || account.Held() == 0 {
		t.Fatalf("%v, with %d bytes charged for the recorder", err, account.Held())
	}
	await := func(open bool) Gap {
		for timeout := time.After(time.Minute); ; {
			select {
			case g := <-w.gaps:
				if (g.To == 0) == open {
					return g
				}
			case <-timeout:
				t.Fatalf("no gap with open=%v", open)
			}
		}
	}
	var calm atomic.Bool
	var wg sync.WaitGroup
	defer calm.Store(true)
	ball := make(chan int)
	wg.Go(func() {
		defer close(ball)
		for !calm.Load() {
			ball <- 1
		}
	})
	wg.Go(func() {
		for range ball { //nolint:revive // receiving is the work
		}
	})
	rest := await(true)
	calm.Store(true)
	wg.Wait()
	if end := await(false); !errors.Is(rest.Why, errOutrun) && !errors.Is(rest.Why, errNoRoom) || end.From != rest.From || end.To-end.From < int64(firstRest) {
		t.Errorf("it rested with %+v, and resumed with %+v", rest, end)
	}
	// The switches of the last second are remembered, and may cost one more rest.
	for deadline := time.Now().Add(time.Minute); !trace.IsEnabled(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("tracing stays off")
		}
	}
	if w.largest.Load() > limit/3 {
		t.Errorf("a generation of %d bytes was copied", w.largest.Load())
	}
}

func TestTooManyGoroutinesForTheLimitAreNotTraced(t *testing.T) {
	done := make(chan struct{})
	var wg sync.WaitGroup
	defer wg.Wait()
	defer close(done)
	for range 2000 {
		wg.Go(func() { <-done })
	}
	s, err := Subscribe(&collector{}, Room{Limit: memory.NewLimit(1 << 20)}, time.Minute)
	if err == nil || !strings.Contains(err.Error(), "too many goroutines") || trace.IsEnabled() {
		t.Errorf("%v, and tracing is %v", err, trace.IsEnabled())
	}
	_ = s.Close(time.Minute)
}

func TestACrowdIsTracedOnlyForAWhile(t *testing.T) {
	if rt.Race {
		t.Skip("under the race detector so many goroutines take gigabytes")
	}
	done := make(chan struct{})
	var wg sync.WaitGroup
	defer wg.Wait()
	defer close(done)
	for !IsCrowded() {
		wg.Go(func() { <-done })
	}
	for _, longLived := range []bool{true, false} {
		s, err := Subscribe(&collector{}, Room{LongLived: longLived}, time.Minute)
		if errors.Is(err, errCrowded) != longLived || trace.IsEnabled() == longLived {
			t.Errorf("long-lived %v: %v, and tracing is %v", longLived, err, trace.IsEnabled())
		}
		_ = s.Close(time.Minute)
	}

	endless, _ := Subscribe(&collector{}, Room{LongLived: true}, time.Minute)
	defer func() { _ = endless.Close(time.Minute) }()
	w := &gapWatcher{gaps: make(chan Gap, 100)}
	brief, err := Subscribe(w, Room{}, time.Minute)
	if err = errors.Join(err, brief.Close(time.Minute)); err != nil || len(w.gaps) > 0 {
		t.Errorf("beside an endless subscriber: %v, and %d gaps", err, len(w.gaps))
	}
}

func TestPollingEndsNoGeneration(t *testing.T) {
	a := &archive{owner: &ledger{limit: 1 << 30, notes: map[string]string{}}, budget: 1 << 30}
	var err error
	if a.subscription, err = Subscribe(a, Room{}, time.Minute); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = a.subscription.Close(time.Minute) }()
	generationsAfter := func(reads int, o event.ReadOptions) int {
		for range reads {
			a.Pieces(o, func(*event.Record) bool { return true })
		}
		a.mu.Lock()
		defer a.mu.Unlock()
		return len(a.kept)
	}
	if n := generationsAfter(100, event.ReadOptions{Polling: true}); n > 10 {
		t.Errorf("100 polls made %d generations", n)
	}
	if n := generationsAfter(20, event.ReadOptions{}); n < 20 {
		t.Errorf("20 reads up to the present made %d generations", n)
	}
}

func TestSettingTheWallClockMovesNoGeneration(t *testing.T) {
	const origin, boot = 1000 * second, 77 * second
	at := func(now, step int64) gotrace.Clocks {
		return gotrace.Clocks{Monotonic: boot + now, Unix: origin + now + step}
	}
	var c traceClock
	c.learn(at(second, 0), origin, origin+5*second) // it was set during the first generation
	c.learn(at(2*second, 5*second), origin+5*second, origin+5*second)
	c.learn(at(3*second, 5*second), origin+5*second, origin-9*second)
	if got := c.date(at(3*second, 5*second)); got != 3*second {
		t.Errorf("dated %v", time.Duration(got))
	}
}

func TestGenerationsAreDatedByOurClock(t *testing.T) {
	var c collector
	before := rt.Now()
	s, err := Subscribe(&c, Room{}, time.Minute)
	if err = errors.Join(err, s.Close(time.Minute)); err != nil {
		t.Fatal(err)
	}
	if g := c.generations[0]; g.From < before-int64(time.Millisecond) || g.From > g.To || g.To > rt.Now() {
		t.Errorf("a generation of %d to %d, between %d and %d", g.From, g.To, before, rt.Now())
	}
}

func TestGapsAreListed(t *testing.T) {
	var gaps Gaps
	for i := range int64(mostGapsListed + 2) {
		gaps.Add(Gap{10 * i * second, 0, errOutrun})
		gaps.Add(Gap{10 * i * second, (10*i + 1) * second, errOutrun})
	}
	gaps.Add(Gap{200 * second, 0, errNoRoom})
	text := gaps.Describe("Lost", 0)
	for _, want := range []string{errOutrun.Error(), errNoRoom.Error(), "3 earlier, 00:00:30.000 to 00:00:31.000,", "from 00:03:20.000 on."} {
		if strings.Count(text, want) != 1 {
			t.Errorf("%q should once hold %q", text, want)
		}
	}
}
