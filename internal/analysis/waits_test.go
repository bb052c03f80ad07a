package analysis_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
)

func quickChild() { time.Sleep(time.Millisecond) }
func slowChild()  { time.Sleep(pause) }

func TestFanOut(t *testing.T) {
	t.Parallel()
	r, children := newRig(t), []func(){quickChild, quickChild, slowChild, quickChild}
	r.handle("/group", func(context.Context, uint64) {
		var wg sync.WaitGroup
		for _, child := range children {
			wg.Go(child)
		}
		wg.Wait()
	})
	r.handle("/channel", func(context.Context, uint64) {
		results := make(chan bool)
		for _, child := range children {
			go func() {
				child()
				results <- true
			}()
		}
		for range children {
			<-results
		}
	})
	r.record("go.http,go.sched")
	for _, path := range []string{"/group", "/channel"} {
		e := r.explain(r.hit(path))
		if e.Cause.Kind != model.Child || !blames(e, "slowChild", 0) || e.Cause.Culprit.Request != nil || e.Cause.Duration < pause*2/3 {
			t.Errorf("%s: %s", path, e.Cause.Summary)
		}
	}
}

func fetch(ctx context.Context, t *testing.T, client *http.Client, url string) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		t.Error(err)
		return
	}
	if resp, err := client.Do(req); err == nil {
		_, _ = io.Copy(io.Discard, resp.Body)
		_ = resp.Body.Close()
	} else if ctx.Err() == nil {
		t.Error(err)
	}
}

func TestSlowDownstream(t *testing.T) {
	t.Parallel()
	for _, http2 := range []bool{false, true} {
		downstream := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/body" {
				w.(http.Flusher).Flush()
			}
			if r.URL.Path != "/quick" {
				time.Sleep(pause)
			}
			_, _ = io.WriteString(w, "ok")
		}))
		if downstream.EnableHTTP2 = http2; http2 {
			downstream.StartTLS()
		} else {
			downstream.Start()
		}
		t.Cleanup(downstream.Close)
		client := &http.Client{Transport: diag.Transport(downstream.Client().Transport)}

		r, dialled, leave := newRig(t), make(chan struct{}), make(chan struct{})
		// The request that dialled is still in flight while others use its connection.
		r.handle("/dial", func(ctx context.Context, _ uint64) {
			fetch(ctx, t, client, downstream.URL+"/quick")
			close(dialled)
			<-leave
		})
		for _, path := range []string{"/headers", "/body"} {
			r.handle(path, func(ctx context.Context, _ uint64) { fetch(ctx, t, client, downstream.URL+path) })
		}
		r.record("go.http,go.sched")
		dialler := r.background("/dial")
		<-dialled
		for _, path := range []string{"/headers", "/body"} {
			id := r.hit(path)
			e := r.explain(id)
			if e.Cause.Kind != model.InCall || e.Cause.Culprit != nil || timeOf(e, model.Network) < pause*2/3 || strings.Contains(r.text(id), "/dial") {
				t.Errorf("HTTP/2 %v, %s: %s", http2, path, r.text(id))
			}
			r.wantText(e.Cause.Summary, "GET "+downstream.Listener.Addr().String()+path, "answered 200", "fetch (waits_test.go:")
		}
		close(leave)
		dialler()
		r.ask(http.MethodDelete, r.session)
	}
}

// database is a database/sql driver whose connections do nothing.
type database struct{ driver.Conn }

func (d database) Connect(context.Context) (driver.Conn, error) { return d, nil }
func (d database) Driver() driver.Driver                        { return nil }
func (d database) Close() error                                 { return nil }

func TestExhaustedPool(t *testing.T) {
	t.Parallel()
	db := sql.OpenDB(database{})
	defer func() { _ = db.Close() }()
	db.SetMaxOpenConns(1)
	slots, tokens := make(chan bool, 1), make(chan bool, 1)
	tokens <- true
	pools := map[string]func(ctx context.Context) (release func()){
		"/sql": func(ctx context.Context) func() {
			conn, err := db.Conn(ctx)
			if err != nil {
				t.Error(err)
				return func() {}
			}
			return func() { _ = conn.Close() }
		},
		"/slots": func(context.Context) func() {
			slots <- true
			return func() { <-slots }
		},
		"/tokens": func(ctx context.Context) func() {
			select {
			case <-tokens:
			case <-ctx.Done():
			}
			return func() { tokens <- true }
		},
	}
	r := newRig(t)
	r.record("go.http,go.sched")
	for path, acquire := range pools {
		holding := make(chan struct{})
		r.handle(path, func(ctx context.Context, _ uint64) { acquire(ctx)() })
		r.handle(path+"/hog", func(ctx context.Context, _ uint64) {
			defer acquire(ctx)()
			close(holding)
			slowChild()
			slowChild()
		})
		hog := r.background(path + "/hog")
		<-holding
		e := r.explain(r.hit(path))
		hog()
		if e.Cause.Kind != model.Pool || !e.Cause.Guess {
			t.Errorf("%s: %s", path, e.Cause.Summary)
		}
		r.wantText(e.Cause.Summary, "pool", "is a guess", "slowChild")
	}
}

func TestOverload(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const clients = 8
	r := newRig(t)
	var arrived sync.WaitGroup
	arrived.Add(clients)
	var began time.Time
	start := sync.OnceFunc(func() { began = time.Now() })
	r.handle("/index", func(context.Context, uint64) {
		arrived.Done()
		arrived.Wait()
		start()
		burn(3*pause - time.Since(began))
	})
	r.record("go.http,go.sched")
	r.load(clients, 1, func(int) string { return "/index" })
	report := decode[render.Report](r, r.get("/explain?format=json"))
	if g := report.Groups[0]; g.Cause.Kind != model.Runnable || g.Count < clients-1 || g.Cause.Culprit != nil {
		t.Errorf("%s", r.get("/explain"))
	}
	// They shared one CPU, so together they cannot have run for longer than it all took.
	var ran time.Duration
	for _, request := range report.Groups[0].Requests {
		ran += timeOf(r.explain(request.ID), model.Running)
	}
	if ran < pause || ran > report.Duration {
		t.Errorf("they ran for %v in %v", ran, report.Duration)
	}
}

func TestTimeouts(t *testing.T) {
	t.Parallel()
	r, never := newRig(t), make(chan bool)
	defer close(never)
	r.handle("/context", func(ctx context.Context, _ uint64) {
		ctx, cancel := context.WithTimeout(ctx, pause)
		defer cancel()
		result := make(chan bool, 1)
		go func() { result <- <-never }()
		select {
		case <-result:
		case <-ctx.Done():
		}
		if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
			t.Error(ctx.Err())
		}
	})
	r.handle("/timer", func(context.Context, uint64) {
		select {
		case <-never:
		case <-time.After(pause):
		}
	})
	r.record("go.http,go.sched")
	for path, want := range map[string]string{"/context": "context's timeout expired. Until then, a goroutine that it had started waited in ", "/timer": "a timer"} {
		e := r.explain(r.hit(path))
		if e.Cause.Kind != model.Timeout || e.Cause.Culprit != nil || e.Cause.Duration < pause*2/3 {
			t.Errorf("%s: %s", path, e.Cause.Summary)
		}
		r.wantText(e.Cause.Summary, want, "waits_test.go:")
	}
}

func TestCollector(t *testing.T) {
	r := newRig(t)
	r.handle("/collect", func(context.Context, uint64) {
		for range 2 {
			runtime.GC()
		}
	})
	r.record("go.http,go.sched")
	if e := r.explain(r.hit("/collect")); timeOf(e, model.GC) == 0 {
		t.Errorf("no time went to the collector: %v", e.Time)
	}
}
