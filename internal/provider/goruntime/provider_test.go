package goruntime

import (
	"math"
	"net/http"
	"net/http/httptest"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag/diagtest"
	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/provider/gohttp"
	"github.com/diagpipe/diagpipe/internal/rt"
	"github.com/diagpipe/diagpipe/internal/testkit/leaktest"
)

func read(name string) metrics.Value {
	s := []metrics.Sample{{Name: name}}
	metrics.Read(s)
	return s[0].Value
}

func TestThisGoHasEveryMetric(t *testing.T) {
	for _, name := range metricNames {
		if read(name).Kind() == metrics.KindBad {
			t.Errorf("%s is gone", name)
		}
	}
}

// total adds up a field over the events: rates by their intervals.
func total(events []diagtest.Event, field string) (sum float64) {
	for _, e := range events {
		switch v := e.Fields[field].(type) {
		case float64:
			sum += v * e.Fields["interval"].(time.Duration).Seconds()
		case time.Duration:
			sum += v.Seconds()
		case int64:
			sum += float64(v)
		}
	}
	return sum
}

// settle stops rec once a Counters event covers all that happened before the call.
func settle(rec *diagtest.Recorder) []diagtest.Event {
	rec.Wait(len(rec.Events("Counters"))+2, "Counters")
	rec.Stop()
	return rec.Events("Counters")
}

var sink []byte

func TestCountersAgreeWithTheirSources(t *testing.T) {
	leaktest.Check(t)
	sources := func() map[string]float64 {
		user, system := rt.CPUTime()
		var gc debug.GCStats
		debug.ReadGCStats(&gc)
		return map[string]float64{
			"cpu": (user + system).Seconds(), "allocRate": float64(read("/gc/heap/allocs:bytes").Uint64()),
			"gcRate": float64(gc.NumGC), "gcPause": gc.PauseTotal.Seconds(),
			"mutexWait": read("/sync/mutex/wait/total:seconds").Float64(),
		}
	}
	before := sources()
	rec := diagtest.Record(t, "go.runtime:::interval=10ms")
	began := sources()
	var mu sync.Mutex
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range 50 {
				mu.Lock()
				sink = make([]byte, 1<<20)
				time.Sleep(100 * time.Microsecond)
				mu.Unlock()
			}
		})
	}
	wg.Wait()
	ended := sources()
	events := settle(rec)
	after := sources()

	for field := range before {
		got, least, most := total(events, field), ended[field]-began[field], after[field]-before[field]
		if least <= 0 && field != "gcPause" || got < least*0.999 || got > most*1.001 {
			t.Errorf("%s adds up to %g, want %g to %g", field, got, least, most)
		}
	}
	if total(events, "schedLatencyMax") <= 0 || activity.Needs() != 0 {
		t.Errorf("no scheduler latency, or requests are still watched")
	}
}

func TestFirstCountersComeAtOnceAndStopNothing(t *testing.T) {
	stops := func() (n uint64) {
		for _, c := range read("/sched/pauses/total/other:seconds").Float64Histogram().Counts {
			n += c
		}
		return n
	}
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	for range 500 {
		wg.Go(func() { <-t.Context().Done() })
	}
	sink = make([]byte, 32<<20)
	defer func() { sink = nil }()
	before := stops()
	events := diagtest.Record(t, "go.runtime:::interval=1h").Events("Counters")
	if len(events) != 1 || stops() != before {
		t.Fatalf("%d events, and the world stopped %d times", len(events), stops()-before)
	}
	f := events[0].Fields
	if f["interval"] != time.Duration(0) || f["goroutines"].(int64) < 500 || f["heapBytes"].(int64) < 32<<20 ||
		f["runtimeBytes"].(int64) < f["heapBytes"].(int64) || f["gomaxprocs"] != int64(runtime.GOMAXPROCS(0)) || f["threads"].(int64) < 2 {
		t.Errorf("got %v", f)
	}
}

// dotnet/dotnet-monitor#2370: one session changed another's rate.
func TestIntervalIsEachSessionsOwn(t *testing.T) {
	slow, fast := diagtest.Record(t, "go.runtime:::interval=1h"), diagtest.Record(t, "go.runtime:::interval=10ms")
	none := diagtest.Record(t, "go.runtime::warning")
	fast.Wait(5, "Counters")
	if len(slow.Events("Counters")) != 1 || len(none.Events()) != 0 {
		t.Errorf("hourly: %d events; at warning: %d", len(slow.Events("Counters")), len(none.Events()))
	}
}

func TestOneEventForEachCollection(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	runtime.GC()
	rec := diagtest.Record(t, "go.runtime:::interval=1h")
	first := int64(read(gcCycles).Uint64()) + 1
	const cycles = 20
	for range cycles {
		runtime.GC()
	}
	rec.Wait(1, "GC") // without waiting for the interval
	rec.Stop()
	events := rec.Events("GC")
	if len(events) != cycles || events[cycles-1].Fields["heapLiveBytes"].(int64) <= 0 {
		t.Fatalf("got %+v", events)
	}
	for i, e := range events {
		if e.Fields["cycle"] != first+int64(i) || e.Fields["pause"].(time.Duration) <= 0 {
			t.Errorf("event %d: %v", i, e.Fields)
		}
	}
}

func TestRequestsAreCountedWithoutGoHTTP(t *testing.T) {
	rec := diagtest.Record(t, "go.runtime:::interval=10ms")
	h := gohttp.Middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/bad" {
			time.Sleep(20 * time.Millisecond)
			w.WriteHeader(http.StatusBadGateway)
		}
	}), gohttp.Options{})
	for _, path := range []string{"/", "/", "/bad", "/"} {
		h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil))
	}
	events := settle(rec)
	for field, want := range map[string]float64{"requests": 4, "requestRate": 4, "requestErrors": 1, "errorRate": 1} {
		if got := total(events, field); math.Abs(got-want) > 1e-6 {
			t.Errorf("%s adds up to %v, want %v", field, got, want)
		}
	}
	if got := total(events, "latencyMax"); got < 0.019 {
		t.Errorf("latencyMax adds up to %v s", got)
	}
}

func TestQuantilesAreOfTheIntervalAlone(t *testing.T) {
	buckets := []float64{math.Inf(-1), 0, 2, 4, 6, math.Inf(1)}
	from := &metrics.Float64Histogram{Buckets: buckets, Counts: []uint64{0, 1000, 0, 0, 0}}
	to := &metrics.Float64Histogram{Buckets: buckets, Counts: []uint64{0, 1000, 90, 9, 1}}
	for q, want := range map[float64]time.Duration{0.5: 3, 0.9: 3, 0.99: 5, 1: 6} {
		if got := between(from, to).quantile(q); got != want*time.Second || between(to, to).quantile(q) != 0 {
			t.Errorf("quantile %v is %v, want %d s", q, got, want)
		}
	}
}

func TestGaugesReachCounters(t *testing.T) {
	shop := eventpipe.NewProvider("Shop")
	depth := eventpipe.NewGauge(shop, "queue.depth", "items", func() float64 { return 12 })
	hung := eventpipe.NewGauge(shop, "stuck", "", func() float64 { <-t.Context().Done(); return 0 })
	eventpipe.NewGauge(nil, "", "", nil).Close()
	rec := diagtest.Record(t, "go.runtime:::interval=10ms")
	gauges := rec.Wait(3, "Counters")[2].Fields["gauges"].([]any)
	good, bad := gauges[0].(map[string]any), gauges[1].(map[string]any)
	if good["provider"] != "Shop" || good["name"] != "queue.depth" || good["unit"] != "items" || good["value"] != 12.0 || bad["error"] == "" {
		t.Errorf("got %v", gauges)
	}
	depth.Close()
	hung.Close()
	events := settle(rec)
	if left := events[len(events)-1].Fields["gauges"].([]any); len(left) != 0 {
		t.Errorf("after Close: %v", left)
	}
}
