//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/felixge/fgprof"
	"github.com/google/pprof/profile"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

var (
	_ = register("explain/request", explainRequestCost)
	_ = register("explain/throughput", explainThroughput)
	_ = register("explain/answer", explainAnswer)
	_ = register("explain/in-flight", explainInFlight)
	_ = register("explain/wall-share", wallShare)
)

const explainProviders = "go.http,go.sched"

func explainRequestCost() error {
	const n = 100_000
	mux := ordersMux(0)
	var counts tally
	r := interleave(10, nsPerOp(n, serveOrders(mux)), counts.listening(explainProviders, nsPerOp(n, serveOrders(diag.Middleware(mux)))))
	report("Middleware, recording go.http and go.sched: time added", addedTo(r[0], r[1]).mean(), "ns", atMost(5000))
	return nil
}

// loopback serves a handler, and returns a function that loads it for a while.
func loopback(handler http.Handler, workers int) (load func(time.Duration) float64, stop func()) {
	server := httptest.NewServer(handler)
	client := server.Client()
	client.Transport.(*http.Transport).MaxIdleConnsPerHost = workers
	return func(d time.Duration) float64 {
		return throughput(workers, d, func() {
			resp, err := client.Get(server.URL + "/orders/7")
			if err != nil {
				panic(err)
			}
			_, _ = io.Copy(io.Discard, resp.Body)
			_ = resp.Body.Close()
		})
	}, server.Close
}

// The clients are in the process too, so the trace pays for their goroutines as well.
func explainThroughput() error {
	run, stop := loopback(diag.Middleware(ordersMux(stepsFor(200*time.Microsecond))), 4*runtime.GOMAXPROCS(0))
	defer stop()
	load := func() float64 { return run(scaled(1200 * time.Millisecond)) } // longer than a generation
	var counts tally
	r := interleave(24, load, counts.listening(explainProviders, load))
	if counts.offered == 0 {
		return errors.New("the session recorded nothing")
	}
	report("a 200 µs handler over loopback, with no session", r[0].mean(), "requests/s", noTarget)
	report("throughput with go.http and go.sched", ratio(r[1], r[0]), "×", atLeast(0.95))
	return nil
}

func holdPrices(mu *sync.Mutex, d time.Duration) {
	mu.Lock()
	defer mu.Unlock()
	time.Sleep(d)
}

func explainAnswer() error {
	var mu sync.Mutex
	var n atomic.Int64
	run, stop := loopback(diag.Middleware(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		if n.Add(1)%2000 == 0 {
			holdPrices(&mu, 20*time.Millisecond)
		} else {
			holdPrices(&mu, 0)
		}
	})), 32)
	store := session.NewStore(session.Options{})
	defer store.Close()
	sess, err := store.Start(session.Config{Filters: []pipe.Filter{{Name: "go.http"}, {Name: "go.sched"}}})
	if err != nil {
		return err
	}
	ctx := context.Background()
	src := &model.Source{Source: event.SourceFunc(func(_ context.Context, o event.ReadOptions) (event.Reader, func(), error) {
		cursor := sess.Read(ctx, o)
		return cursor, cursor.Close, nil
	})}
	size := 0
	for ; size < 10e6; size = traceSize(sess) {
		run(time.Second * time.Duration(min(10e6-size, 2e6)+2e5) / 3e6)
	}
	sess.Stop("stopped")
	stop()
	report("the trace", exactly(float64(size)/1e6), "MB", noTarget)

	list, err := analysis.List(ctx, src, model.Query{Limit: 1})
	if err != nil {
		return err
	}
	for _, c := range []struct {
		name    string
		seconds float64
		answer  func() (*render.Explanation, error)
	}{
		{"one request", 0.5, func() (*render.Explanation, error) { return analysis.ExplainOne(ctx, src, list.Requests[0].ID) }},
		{fmt.Sprintf("the slowest 100 of %d", list.Total), 0.5, func() (*render.Explanation, error) {
			r, err := analysis.Explain(ctx, src, model.Query{})
			if err != nil {
				return nil, err
			}
			return r.Groups[0].Slowest, nil
		}},
		{"the slowest 1,000, which reach all of the trace", 1, func() (*render.Explanation, error) {
			r, err := analysis.Explain(ctx, src, model.Query{Limit: 1000})
			if err != nil {
				return nil, err
			}
			return r.Groups[0].Slowest, nil
		}},
	} {
		var seconds, cpu, megabytes series
		for range 5 {
			var e *render.Explanation
			took, peak := timeAndPeak(func() {
				start := processCPU()
				e, err = c.answer()
				cpu = append(cpu, (processCPU() - start).Seconds())
			})
			if err != nil {
				return err
			} else if !e.Traced {
				return fmt.Errorf("the answer did not use the trace: %v", e.Notes)
			}
			seconds, megabytes = append(seconds, took.Seconds()), append(megabytes, peak/1e6)
		}
		report(c.name+": time", seconds.mean(), "s", atMost(c.seconds))
		report("  CPU of the whole process", cpu.mean(), "s", noTarget)
		report("  peak growth of the heap, garbage included", exactly(slices.Max(megabytes)), "MB", atMost(60))
	}
	return nil
}

// explainInFlight asks once for the requests of a host that has 20,000 of them stuck.
func explainInFlight() error {
	const n = 20_000
	d, err := diag.New(letIn)
	if err != nil {
		return err
	}
	defer func() { _ = d.Close() }()
	ask := func(method, path string) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		d.ServeHTTP(w, httptest.NewRequest(method, path, nil))
		return w
	}
	session := "/debug/diag/" + strings.TrimPrefix(ask(http.MethodPost, "/debug/diag/sessions?providers=go.runtime,go.http,go.sched").Header().Get("Location"), "./")
	var began, ended sync.WaitGroup
	leave := make(chan struct{})
	stuck := diag.Middleware(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { began.Done(); <-leave }))
	began.Add(n)
	for range n {
		ended.Go(func() { stuck.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/orders/7", nil)) })
	}
	defer ended.Wait()
	defer close(leave)
	began.Wait()

	var seconds, megabytes series
	for range 3 {
		time.Sleep(2500 * time.Millisecond) // so that nothing is answered from a cache
		var before, after runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&before)
		start := processCPU()
		answer := ask(http.MethodGet, session+"/requests")
		seconds = append(seconds, (processCPU() - start).Seconds())
		runtime.ReadMemStats(&after)
		megabytes = append(megabytes, float64(after.TotalAlloc-before.TotalAlloc)/1e6)
		var list render.Listing
		if err := json.Unmarshal(answer.Body.Bytes(), &list); err != nil || list.InFlight != n || list.Requests[0].Stack == nil {
			return fmt.Errorf("not all were counted and placed: %.300s", answer.Body)
		}
	}
	report("/requests with 20,000 in flight: CPU of the whole process", seconds.mean(), "s", atMost(0.3))
	report("  allocated, garbage included", megabytes.mean(), "MB", atMost(25))
	return nil
}

func traceSize(sess *session.Session) (size int) {
	cursor := sess.Read(context.Background(), event.ReadOptions{Bulk: true, After: math.MaxUint64 - 1})
	defer cursor.Close()
	var pieces gotrace.Assembler
	for r, err := cursor.Next(); err == nil; r, err = cursor.Next() {
		if g := pieces.Add(r); g != nil {
			size += len(g.Data)
		}
	}
	return size
}

func timeAndPeak(fn func()) (took time.Duration, bytes float64) {
	heap := func() uint64 {
		sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	runtime.GC()
	base := heap()
	peak := base
	stop := keepBusy(1, func() {
		time.Sleep(time.Millisecond)
		peak = max(peak, heap())
	})
	start := time.Now()
	fn()
	took = time.Since(start)
	stop()
	return took, float64(max(peak, heap()) - base)
}

//go:noinline
func wallCompute(steps int) { burn(steps) }

//go:noinline
func wallWait(d time.Duration) { time.Sleep(d) }

// wallShare profiles a goroutine that computes and sleeps in turn, with one P.
func wallShare() error {
	runtime.GOMAXPROCS(1)
	d, err := diag.New(letIn)
	if err != nil {
		return err
	}
	defer func() { _ = d.Close() }()
	server := httptest.NewServer(d)
	defer server.Close()
	length, steps := scaled(2*time.Second), stepsFor(4500*time.Microsecond)

	var failure error
	// missBy returns by how many points a profiler misses the share of time on the CPU.
	missBy := func(take func() ([]byte, error)) func() float64 {
		return func() float64 {
			var computed, waited time.Duration
			stop := keepBusy(1, func() {
				start := time.Now()
				wallCompute(steps)
				middle := time.Now()
				wallWait(5 * time.Millisecond)
				computed, waited = computed+middle.Sub(start), waited+time.Since(middle)
			})
			data, err := take()
			stop()
			share, parseErr := computeShare(data)
			failure = errors.Join(failure, err, parseErr)
			return 100 * math.Abs(share-computed.Seconds()/(computed+waited).Seconds())
		}
	}
	ours := func(engine string) func() ([]byte, error) {
		return func() ([]byte, error) {
			resp, err := server.Client().Get(fmt.Sprintf("%s/debug/diag/sample?mode=wall&engine=%s&seconds=%g", server.URL, engine, length.Seconds()))
			if err != nil {
				return nil, err
			}
			defer func() { _ = resp.Body.Close() }()
			return io.ReadAll(resp.Body)
		}
	}
	r := interleave(4, missBy(ours("trace")), missBy(ours("snapshot")), missBy(func() ([]byte, error) {
		var data bytes.Buffer
		stop := fgprof.Start(&data, fgprof.FormatPprof)
		time.Sleep(length)
		err := stop()
		return data.Bytes(), err
	}))
	if failure != nil {
		return failure
	}
	report("error in an on-CPU share of about 45%: the trace engine", r[0].mean(), "points", atMost(3))
	report("  the snapshot engine", r[1].mean(), "points", noTarget)
	report("  fgprof", r[2].mean(), "points", noTarget)
	return nil
}

func computeShare(data []byte) (float64, error) {
	p, err := profile.ParseData(data)
	if err != nil {
		return 0, err
	}
	under := func(name string) (sum float64) {
		for _, s := range p.Sample {
			if slices.ContainsFunc(s.Location, func(l *profile.Location) bool {
				return slices.ContainsFunc(l.Line, func(line profile.Line) bool { return strings.HasSuffix(line.Function.Name, name) })
			}) {
				sum += float64(s.Value[len(s.Value)-1])
			}
		}
		return sum
	}
	computed := under(".wallCompute")
	return computed / (computed + under(".wallWait")), nil
}
