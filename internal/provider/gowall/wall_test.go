package gowall

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/rt"
	"github.com/diagpipe/diagpipe/internal/store/session"
	"github.com/diagpipe/diagpipe/internal/testkit/leaktest"
)

func newStore(t *testing.T) *session.Store {
	leaktest.Check(t)
	store := session.NewStore(session.Options{})
	t.Cleanup(store.Close)
	return store
}

func wallConfig(engine, hz string) session.Config {
	return session.Config{Filters: []pipe.Filter{{Name: "go.wall", Arguments: map[string]string{"engine": engine, "hz": hz}}}}
}

// run is a session of the snapshot engine.
type run struct {
	session *session.Session
	began   time.Time

	// After stop.
	length  time.Duration
	samples []seen
	notes   string
}

type seen struct {
	sample
	stack  string // leaf first, each name followed by <
	labels []event.Label
}

func start(t *testing.T, store *session.Store, hz string) *run {
	t.Helper()
	sess, err := store.Start(wallConfig(snapshotEngine, hz))
	if err != nil {
		t.Fatal(err)
	}
	return &run{session: sess, began: time.Now()}
}

// waitForSnapshots makes a test's length follow the machine's speed.
func waitForSnapshots(t *testing.T, n int, atLeast time.Duration) {
	t.Helper()
	time.Sleep(atLeast)
	for deadline := time.Now().Add(time.Minute); ReadStatus().Snapshot.Snapshots < n; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("status = %+v", ReadStatus().Snapshot)
		}
	}
}

func (r *run) stop(t *testing.T) *run {
	t.Helper()
	r.length = time.Since(r.began)
	r.session.Stop("test")
	cursor := r.session.Read(context.Background(), event.ReadOptions{})
	defer cursor.Close()
	for {
		record, err := cursor.Next()
		if errors.Is(err, io.EOF) {
			r.notes = strings.Join(event.Texts(cursor.Info().Notes), " ")
			return r
		} else if err != nil {
			t.Fatal(err)
		}
		if !record.Schema.IsSample() {
			continue
		}
		v := record.Values()
		s := seen{labels: record.Labels, sample: sample{time.Duration(record.Weight()), v["state"].(string), uint32(v["goroutines"].(uint64)), v["idle"].(bool)}}
		for _, f := range record.Stack.Frames {
			s.stack += f.Func + "<"
		}
		r.samples = append(r.samples, s)
	}
}

// in returns how many goroutines, on average over the run, had part in their stack.
func (r *run) in(part string) (shown, idle float64) {
	for _, s := range r.samples {
		switch share := float64(s.Weight) / float64(r.length); {
		case !strings.Contains(s.stack, part):
		case s.Idle:
			idle += share
		default:
			shown += share
		}
	}
	return shown, idle
}

func about(got, want float64) bool { return got >= 0.8*want && got <= 1.25*want }

// spawn runs n goroutines until the test ends, and gives them time to begin waiting.
func spawn(t *testing.T, n int, fn func(done <-chan struct{})) {
	var started, all sync.WaitGroup
	done := make(chan struct{})
	started.Add(n)
	for range n {
		all.Go(func() { started.Done(); fn(done) })
	}
	t.Cleanup(func() { close(done); all.Wait() })
	started.Wait()
	time.Sleep(50 * time.Millisecond)
}

func repeat(fn func()) func(<-chan struct{}) {
	return func(done <-chan struct{}) {
		for {
			select {
			case <-done:
				return
			default:
				fn()
			}
		}
	}
}

func poolWorker(done <-chan struct{}) { <-done }

var priceLock sync.Mutex

func lookUpPrice() {
	priceLock.Lock()
	defer priceLock.Unlock()
	refreshRates()
}

func refreshRates() { time.Sleep(20 * time.Millisecond) }

func slowBackend() { time.Sleep(30 * time.Millisecond) }

func TestSteadyRequestsAreNotIdle(t *testing.T) {
	store := newStore(t)
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { slowBackend() }))
	t.Cleanup(server.Close)
	spawn(t, 2, repeat(func() {
		request, _ := http.NewRequestWithContext(context.Background(), http.MethodGet, server.URL, nil)
		if response, err := server.Client().Do(request); err == nil {
			_ = response.Body.Close()
		}
	}))
	r := start(t, store, "100")
	waitForSnapshots(t, 10, 300*time.Millisecond)
	r.stop(t)
	if shown, idle := r.in("slowBackend"); shown == 0 || idle > 0 {
		t.Errorf("in the handler, %.2f are shown and %.2f idle", shown, idle)
	}
	if shown, idle := r.in("backgroundRead"); shown > idle {
		t.Errorf("of net/http's helpers, %.2f are shown and %.2f idle", shown, idle)
	}
}

func waitDeep(depth int, done <-chan struct{}) {
	if depth == 0 {
		<-done
		return
	}
	waitDeep(depth-1, done)
}

func sixtyDeep(done <-chan struct{}) { waitDeep(60, done) }

var spins atomic.Int64

func spin() {
	for range 1 << 16 {
		spins.Add(1)
	}
}

// golang/go#43669: deep stacks survive, or are marked as cut.
func TestStacksStatesAndLabels(t *testing.T) {
	store := newStore(t)
	pprof.Do(t.Context(), pprof.Labels("tenant", "acme", "route", "/cart", "diag.activity", "77"), func(context.Context) { spawn(t, 1, sixtyDeep) })
	spawn(t, 1, func(done <-chan struct{}) { waitDeep(500, done) })
	spawn(t, 1, repeat(spin))
	spawn(t, 3, repeat(lookUpPrice))
	r := start(t, store, "100")
	waitForSnapshots(t, 5, 0)
	r.stop(t)

	for _, want := range []struct {
		part, state string
		labels      []event.Label
	}{
		{"sixtyDeep", "chan receive", []event.Label{{Key: "tenant", Value: "acme"}}}, // its request is over
		{"waitDeep<[truncated]<", "chan receive", nil},
		{"wall.spin<", "running", nil},
		{"refreshRates", "sleep", nil},
		{"lookUpPrice", "mutex", nil},
	} {
		if !slices.ContainsFunc(r.samples, func(s seen) bool {
			return strings.Contains(s.stack, want.part) && s.State == want.state && slices.Equal(s.labels, want.labels)
		}) {
			t.Errorf("no sample like %+v", want)
		}
	}
	for _, unwanted := range []string{"(*snapshotter)", "diag/poll", "asyncPreempt"} {
		if shown, idle := r.in(unwanted); shown+idle > 0 {
			t.Errorf("%s is in the profile", unwanted)
		}
	}
}

// dotnet/dotnet-monitor#2370: sessions never change each other's rates.
func TestListenersShareSnapshotsAndKeepTheirTotals(t *testing.T) {
	store := newStore(t)
	spawn(t, 1, func(done <-chan struct{}) { waitDeep(500, done) }) // never idle, so in every snapshot
	slow := start(t, store, "2")
	time.Sleep(200 * time.Millisecond)
	fast := start(t, store, "200")
	waitForSnapshots(t, 12, 600*time.Millisecond)
	if s := ReadStatus(); s.Listeners != 2 || s.Uses[1].Hz != 200 || s.Snapshot.AchievedHz <= 0 {
		t.Errorf("status = %+v", s)
	}
	fast.stop(t)
	time.Sleep(200 * time.Millisecond)
	slow.stop(t)

	count := func(r *run) (n int) {
		if shown, _ := r.in("waitDeep"); !about(shown, 1) {
			t.Errorf("one goroutine weighs as %.2f", shown)
		}
		for _, s := range r.samples {
			n += strings.Count(s.stack, event.TruncatedFunc)
		}
		return n
	}
	if n := count(fast); n < 8 {
		t.Errorf("the fast session got %d snapshots", n)
	}
	if n := count(slow); float64(n) > 3+4*slow.length.Seconds() {
		t.Errorf("the slow session got %d snapshots in %v", n, slow.length)
	}
	if s := ReadStatus(); s.Listeners != 0 || s.Snapshot != nil {
		t.Errorf("status at the end = %+v", s)
	}
}

func TestShortestSessionsGetAProfile(t *testing.T) {
	store := newStore(t)
	spawn(t, 1, poolWorker)
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			for range 5 {
				r := start(t, store, "1").stop(t)
				if shown, idle := r.in("poolWorker"); shown+idle == 0 {
					t.Errorf("no samples; notes = %q", r.notes)
				}
			}
		})
	}
	all.Wait()
}

func TestUnstartedGoroutinesAreNamed(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // so that none starts before the snapshot
	for name, launch := range map[string]func(*sync.WaitGroup){
		"a closure":             func(all *sync.WaitGroup) { all.Go(func() {}) },
		"a call with arguments": func(all *sync.WaitGroup) { all.Add(1); go all.Add(-1) },
	} {
		var profile rt.GoroutineProfile
		found := false
		for try := 0; try < 100 && !found; try++ {
			var all sync.WaitGroup
			launch(&all)
			err := profile.Take(func(stack []uintptr, _ []event.Label, _ int) {
				s := newSite(stack)
				if leaf, _ := pipe.PCName(s.stack[0]); leaf == unstartedFrame && s.state == frames.Runnable {
					found = true
				}
			})
			all.Wait()
			if err != nil {
				t.Fatal(err)
			}
		}
		if !found {
			t.Errorf("%s: no goroutine was seen before it started", name)
		}
	}
}

func TestBadArguments(t *testing.T) {
	store := newStore(t)
	for _, c := range []struct{ engine, hz, want string }{
		{"", "0", "1 to 10000"},
		{"", "fast", "1 to 10000"},
		{"snapshoot", "", "snapshot"},
	} {
		if _, err := store.Start(wallConfig(c.engine, c.hz)); fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestIdleIsTheFewestOfLate(t *testing.T) {
	var now int64
	c := newCensus(now)
	stack := []uintptr{2}
	c.add(stack, nil, 0)
	for _, s := range c.sites {
		*s = site{state: frames.Select}
	}
	for i, step := range []struct {
		after       time.Duration
		count, idle int
	}{
		{0, 100, 100},
		{time.Second, 90, 90},  // ten were at work
		{time.Second, 100, 90}, // and are back
		{time.Second, 100, 90},
		{epochLength, 100, 90}, // the epoch before still counts
		{epochLength, 100, 90}, // too few snapshots for another
		{time.Second, 100, 90},
		{time.Second, 100, 90},
		{time.Second, 120, 100},
	} {
		now += int64(step.after)
		c.add(stack, nil, step.count)
		if got := c.finish(now); len(got) != 1 || got[0].idle != step.idle || got[0].busy != step.count-step.idle {
			t.Fatalf("step %d: got %+v, want %d idle", i, got, step.idle)
		}
	}
}

func TestFirstSnapshotIsPaidFor(t *testing.T) {
	const procs = 2
	var b budget
	var now, spent time.Duration
	for i := range 5 {
		b.charge(func() {})
		b.cost = 100 * time.Millisecond
		spent += b.cost
		if share := float64(spent) / float64(procs*now); i > 0 && (share > 1.001*budgetShare || share < 0.999*budgetShare) {
			t.Errorf("%d snapshots took %.4f of the processors", i+1, share)
		}
		now += b.nextGap(time.Millisecond, procs, 1)
	}
}

// The crowded tests come last. The runtime keeps every goroutine that it ever had, and
// walks them in each snapshot, so the budget would slow all that came after.

// golang/go#41324: sleepers must not drown the culprit.
// felixge/fgprof#26: a sampler that cannot keep its rate still has the right totals, and says so.
func TestCulpritBesideIdlePool(t *testing.T) {
	store := newStore(t)
	const pool = 10_000
	spawn(t, pool, poolWorker)
	spawn(t, 4, repeat(lookUpPrice))
	r := start(t, store, "1000")
	waitForSnapshots(t, 1, 1500*time.Millisecond)
	r.stop(t)

	if shown, idle := r.in("poolWorker"); shown > 0.001*pool || !about(idle, pool) {
		t.Errorf("of the pool, %.1f are shown and %.1f idle", shown, idle)
	}
	if shown, idle := r.in("lookUpPrice"); !about(shown, 4) || idle > 0 {
		t.Errorf("of the four round the lock, %.2f are shown and %.2f idle", shown, idle)
	}
	if !strings.Contains(r.notes, "snapshot engine") || !strings.Contains(r.notes, "and not 1000, to stay within 1%") {
		t.Errorf("notes = %q", r.notes)
	}
}

// golang/go#33250: goroutine profiles must keep to a budget however many goroutines there are.
func TestBudgetHoldsAmongManyGoroutines(t *testing.T) {
	store := newStore(t)
	pool := 100_000
	if raceEnabled {
		pool = 5_000 // the detector keeps much memory for each
	}
	spawn(t, pool, poolWorker)
	r := start(t, store, "1000")
	waitForSnapshots(t, 1, time.Second)
	status := ReadStatus().Snapshot
	r.stop(t)

	// The runtime's own profile, timed here, is the least that a snapshot can cost. We promise
	// 1% of the processors. The first is taken at once, and jitter may halve any gap.
	records, cost := make([]runtime.StackRecord, pool+1000), time.Hour
	for range 3 {
		cost = min(cost, timeOnCPU(func() { runtime.GoroutineProfile(records) }, true))
	}
	allowed := 2 + 2*0.01*float64(runtime.GOMAXPROCS(0))*float64(r.length)/float64(cost)
	if _, idle := r.in("poolWorker"); float64(status.Snapshots) > allowed || status.Goroutines < pool || !about(idle, float64(pool)) {
		t.Errorf("%.0f idle; %.1f snapshots allowed; status = %+v", idle, allowed, status)
	}
}
