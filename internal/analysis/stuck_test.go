package analysis_test

import (
	"context"
	"iter"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// accounts deadlock. Nobody unlocks them: a test frees its handlers by unlocking for them.
type accounts struct {
	a, b   sync.Mutex
	locked sync.WaitGroup
}

func (x *accounts) pay(first bool) {
	x.a.Lock()
	if first {
		x.locked.Done()
		x.locked.Wait()
		x.b.Lock()
	}
}

func (x *accounts) refund(first bool) {
	x.b.Lock()
	if first {
		x.locked.Done()
		x.locked.Wait()
		x.a.Lock()
	}
}

// An armed trigger gives requests their ids before an explanation starts its trace.
func TestDeadlockUnderATrigger(t *testing.T) {
	if ranAlone(t) {
		return
	}
	r, x := newRig(t), &accounts{}
	for path, handle := range map[string]func(){
		"/pay": func() { x.pay(true) }, "/refund": func() { x.refund(true) },
		"/pay/later": func() { x.pay(false) }, "/refund/later": func() { x.refund(false) },
	} {
		r.handle(path, func(context.Context, uint64) { handle() })
	}
	r.ask(http.MethodPost, "/triggers?providers=go.http&when=go.http/Request+duration+>+1h")
	x.locked.Add(2)
	stuck := []func() uint64{r.background("/pay"), r.background("/refund")}
	x.locked.Wait()
	stuck = append(stuck, r.background("/pay/later"), r.background("/refund/later"))
	defer func() {
		// Each mutex has two waiters, and each of those keeps it.
		for left := 3; left >= 0; left-- {
			[]*sync.Mutex{&x.a, &x.b}[left%2].Unlock()
			eventually(t, "one more is free", func() bool { return activity.CountInFlight() == left })
		}
		for _, wait := range stuck {
			wait()
		}
	}()
	eventually(t, "all four have begun", func() bool { return activity.CountInFlight() == 4 })
	time.Sleep(pause / 2)

	report := decode[render.Report](r, r.ask(http.MethodGet, "/explain?seconds=0.3&format=json"))
	if g := report.Groups[0]; g.Cause.Pattern != rules.LockCycle || g.Count != 4 || !report.Slow {
		t.Fatalf("%d requests: %s", g.Count, report.Summary)
	}
	for _, r := range report.InFlight {
		if i := slices.IndexFunc(r.Stack, func(f model.Frame) bool { return f.User }); i < 0 || !strings.Contains(report.Summary, r.Stack[i].String()) {
			t.Errorf("the answer lacks the place of %s: %s", r.Name, report.Summary)
		}
	}
}

func pages(yield func(int) bool) {
	slowChild()
	yield(1)
}

func TestIterator(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.handle("/pull", func(context.Context, uint64) {
		next, stop := iter.Pull(pages)
		defer stop()
		next()
	})
	r.record("go.http,go.sched")
	if e := r.explain(r.hit("/pull")); !blames(e, "slowChild", 0) || !strings.Contains(e.Cause.Summary, "iterator") {
		t.Errorf("%s", e.Cause.Summary)
	}
}

func TestClientHangsUp(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.record("go.http,go.sched")
	for _, http2 := range []bool{false, true} {
		ids, done := make(chan uint64), make(chan bool)
		handler := diag.Middleware(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
			ids <- activity.ID(req.Context())
			<-req.Context().Done()
		}))
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			defer close(done)
			handler.ServeHTTP(w, req)
		}))
		server.EnableHTTP2 = http2
		server.StartTLS()
		ctx, hangUp := context.WithCancel(t.Context())
		go fetch(ctx, t, server.Client(), server.URL)
		id := <-ids
		time.Sleep(pause)
		hangUp()
		<-done
		server.Close()
		if c := r.explain(id).Cause; c.Kind != model.Timeout || !strings.Contains(c.Summary, "the client hung up") {
			t.Errorf("HTTP/2 %v: %s", http2, c.Summary)
		}
	}
}

func TestManyInFlight(t *testing.T) {
	const n = 3000
	r, leave := newRig(t), make(chan bool)
	r.record("@request")
	var began, ended sync.WaitGroup
	began.Add(n)
	for range n {
		ended.Go(func() {
			serveMessage(eventpipe.Work{Name: "crowd"}, func(context.Context) {
				began.Done()
				select {
				case <-leave:
				case <-t.Context().Done():
				}
			})
		})
	}
	defer ended.Wait()
	defer close(leave)
	began.Wait()
	var list *render.Listing
	eventually(t, "the oldest shows its select, with no trace", func() bool {
		list = decode[render.Listing](r, r.get("/requests?limit=5"))
		return list.Requests[0].State == model.Channel || !rt.Fast // where labels have no hidden id
	})
	if list.Total != n || list.InFlight != n || len(list.Requests) != 5 || len(list.Notes) > 0 {
		t.Errorf("%d of %d are in flight: %v", list.InFlight, list.Total, list.Notes)
	}
}

func TestPollingForcesNoGeneration(t *testing.T) {
	r := newRig(t)
	r.record("go.http,go.sched")
	const polls = 30
	began := time.Now()
	for range polls {
		r.get("/requests")
	}
	generations := strings.Count(r.get("/trace"), " trace\x00\x00\x00")
	if most := 6 + 4*int(time.Since(began).Seconds()); generations == 0 || generations > most && most < polls {
		t.Errorf("%d polls left %d generations", polls, generations)
	}
}

func TestWithoutTheTraceAnotherRequestShowsWhere(t *testing.T) {
	r, entered, leave := newRig(t), make(chan bool), make(chan bool)
	r.handle("/stuck", func(context.Context, uint64) { stuckHere(entered, leave) })
	r.record("@request")
	first := r.background("/stuck")
	<-entered
	time.Sleep(pause)
	leave <- true
	first()
	second := r.background("/stuck")
	<-entered
	defer second()
	defer close(leave)
	if report := r.report(""); !report.Groups[0].Cause.Guess && !report.Groups[0].Slowest.Request.InFlight || !strings.Contains(report.Summary, "is now in analysis_test.stuckHere") {
		t.Errorf("%s", report.Summary)
	}
}
