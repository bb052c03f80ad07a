package analysis_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"runtime/trace"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	xtrace "golang.org/x/exp/trace"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
)

type cart struct {
	SKU   string
	Total float64
}

var (
	shop     = eventpipe.NewProvider("ExplainShop")
	added    = eventpipe.NewEvent[cart](shop, "Added", eventpipe.Options{})
	checkout = eventpipe.NewActivity[cart](shop, "Checkout", eventpipe.Options{})
)

// newShop serves /buy, which logs, writes an event, and makes a slow call inside an activity.
func newShop(t *testing.T) *rig {
	bank := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(pause / 2) }))
	t.Cleanup(bank.Close)
	client := &http.Client{Transport: diag.Transport(bank.Client().Transport)}
	log := slog.New(diag.LogHandler(slog.NewTextHandler(io.Discard, nil)))
	r := newRig(t)
	r.handle("/buy", func(ctx context.Context, _ uint64) {
		log.InfoContext(ctx, "buying\x1b[2J\nhats", "user", "bob")
		ctx, span := checkout.Start(ctx, cart{SKU: "hat"})
		defer span.End()
		added.WriteContext(ctx, cart{"hat", math.NaN()})
		fetch(ctx, t, client, bank.URL+"/charge")
	})
	return r
}

func TestTimeline(t *testing.T) {
	r := newShop(t)
	r.record("go.http,go.sched,go.log,ExplainShop")
	other := r.background("/buy")
	id := r.hit("/buy")
	other()
	e := r.explain(id)
	var types []string
	for _, entry := range e.Timeline {
		types = append(types, entry.Type)
	}
	if want := []string{"log", "activity", "event", "call"}; !slices.Equal(types, want) {
		t.Fatalf("the timeline is %v, not %v", types, want)
	}
	text := r.text(id)
	r.wantText(text, `INFO buying\x1b[2J\nhats {"user":"bob"}`, "ExplainShop/Added SKU=hat Total=NaN", "/charge, which answered 200")

	if inner := r.explain(e.Timeline[1].Activity); inner.Request.Name != "ExplainShop/Checkout" || inner.Cause.Kind != model.InCall {
		t.Errorf("%s: %s", inner.Request.Name, inner.Cause.Summary)
	}
	for query, want := range map[string]int{"": 2, "?activities=true": 6, "?route=GET+/buy": 2, "?route=/other": 0, "?to=-1h": 0} {
		if list := decode[render.Listing](r, r.get("/requests"+query)); list.Total != want || len(list.Requests) != want {
			t.Errorf("/requests%s has %d of %d, not %d", query, len(list.Requests), list.Total, want)
		}
	}
	for _, rid := range []string{"0", "99999999", "hat"} {
		if status, body := r.do(http.MethodGet, "/debug/diag"+r.session+"/requests/"+rid); status != http.StatusNotFound {
			t.Errorf("request %s: %d %s", rid, status, body)
		}
	}
}

func TestSlowestFirst(t *testing.T) {
	r := newRig(t)
	r.handle("/quick", func(context.Context, uint64) {})
	r.handle("/slow", func(context.Context, uint64) { slowChild() })
	r.record("go.http")
	r.load(1, 20, func(int) string { return "/quick" })
	slow := r.hit("/slow")
	r.load(1, 20, func(int) string { return "/quick" })
	list := decode[render.Listing](r, r.get("/requests?limit=3"))
	if first := list.Requests[0]; list.Total != 41 || len(list.Requests) != 3 || first.ID != slow || first.Route != "/slow" || first.Status != 200 ||
		first.Duration < pause || list.Requests[1].Duration < list.Requests[2].Duration {
		t.Errorf("%s", r.get("/requests?limit=3"))
	}
}

// wantFromEvents checks the answer that the shop's events alone can give.
func (r *rig) wantFromEvents(e *render.Explanation, note string) {
	r.Helper()
	if e.Traced || e.Cause.Kind != model.InCall || timeOf(e, model.Network) < pause/2 {
		r.Errorf("traced %v: %s", e.Traced, e.Cause.Summary)
	}
	r.wantText(strings.Join(e.Notes, "\n"), note)
}

func TestWithoutTheTrace(t *testing.T) {
	r := newShop(t)
	r.record("go.http,ExplainShop")
	r.wantFromEvents(r.explain(r.hit("/buy")), "add go.sched to providers")
	if status, body := r.do(http.MethodGet, "/debug/diag"+r.session+"/trace?format=gotrace"); status != http.StatusBadRequest || !strings.Contains(body, "go.sched") {
		t.Errorf("gotrace: %d %s", status, body)
	}
}

func TestBesideTheHostsFlightRecorder(t *testing.T) {
	if ranAlone(t) {
		return
	}
	theirs := trace.NewFlightRecorder(trace.FlightRecorderConfig{})
	eventually(t, "earlier tests have let go of the recorder", func() bool { return theirs.Start() == nil })
	defer theirs.Stop()
	r := newShop(t)
	r.record("go.http,go.sched")
	r.wantFromEvents(r.explain(r.hit("/buy")), "the host is using the runtime's one flight recorder")
	r.wantText(r.ask(http.MethodGet, "/sample?mode=wall&seconds=0.2&format=top"), "snapshot engine", "flight recorder")
	r.ask(http.MethodDelete, r.session)

	var snapshot bytes.Buffer
	if _, err := theirs.WriteTo(&snapshot); err != nil || countEvents(t, &snapshot) == 0 {
		t.Errorf("the host's recorder was harmed: %v", err)
	}
}

// countEvents reads a trace as go tool trace does.
func countEvents(t *testing.T, data io.Reader) (n int) {
	t.Helper()
	reader, err := xtrace.NewReader(data)
	for err == nil {
		if _, err = reader.ReadEvent(); err == nil {
			n++
		}
	}
	if err != io.EOF { //nolint:errorlint // a wrapped EOF is a cut trace
		t.Errorf("after %d events: %v", n, err)
	}
	return n
}

func TestBesideTheHostsTrace(t *testing.T) {
	if ranAlone(t) {
		return
	}
	var theirs bytes.Buffer
	r := newShop(t)
	wantTraced := func() {
		t.Helper()
		if e := r.explain(r.hit("/buy")); !e.Traced || e.Cause.Kind != model.InCall || strings.Contains(strings.Join(e.Notes, ""), "go.sched") {
			t.Errorf("%s %v", e.Cause.Summary, e.Notes)
		}
	}
	if err := trace.Start(&theirs); err != nil {
		t.Fatal(err)
	}
	r.record("go.http,go.sched")
	wantTraced()
	trace.Stop()
	wantTraced()
	if countEvents(t, &theirs) < 100 || countEvents(t, strings.NewReader(r.get("/trace?format=gotrace"))) < 100 {
		t.Error("a trace is nearly empty")
	}

	// Theirs outlives ours.
	if err := trace.Start(io.Discard); err != nil {
		t.Fatal(err)
	}
	r.ask(http.MethodDelete, r.session)
	if !trace.IsEnabled() {
		t.Error("ending the session ended the host's trace")
	}
	trace.Stop()
	eventually(t, "tracing is off", func() bool { return !trace.IsEnabled() })
}

func TestStrayStop(t *testing.T) {
	if ranAlone(t) {
		return
	}
	r := newShop(t)
	r.record("go.http,go.sched")
	before := r.hit("/buy")
	trace.Stop()
	eventually(t, "it is noticed", func() bool { return strings.Contains(r.get(""), "trace.Stop") })
	r.get("/requests") // which waits for the restart
	for _, id := range []uint64{before, r.hit("/buy")} {
		e := r.explain(id)
		if !e.Traced {
			t.Errorf("#%d is not traced", id)
		}
		r.wantText(strings.Join(e.Notes, "\n"), "trace.Stop without a trace.Start")
	}
	if countEvents(t, strings.NewReader(r.get("/trace?format=gotrace"))) == 0 {
		t.Error("gotrace is empty")
	}
}

// gate is a writer that blocks once it is shut.
type gate struct{ sync.Mutex }

func (g *gate) Write(p []byte) (int, error) {
	g.Lock()
	defer g.Unlock()
	return len(p), nil
}

func TestHostsWriterBlocks(t *testing.T) {
	if ranAlone(t) {
		return
	}
	var theirs gate
	if err := trace.Start(&theirs); err != nil {
		t.Fatal(err)
	}
	defer trace.Stop()
	r := newShop(t)
	r.record("go.http,go.sched")
	theirs.Lock()
	defer theirs.Unlock()
	e := decode[render.Explanation](r, r.get(fmt.Sprint("/requests/", r.hit("/buy"))))
	r.wantFromEvents(e, "the writer that the host gave to trace.Start is blocked")
	r.ask(http.MethodDelete, r.session)
}

// rewriter changes the records of a reader.
type rewriter struct {
	event.Reader
	change func(*event.Record)
}

func (r rewriter) Next() (*event.Record, error) {
	record, err := r.Reader.Next()
	if err == nil {
		r.change(record)
	}
	return record, err
}

func TestUnreadableTrace(t *testing.T) {
	r := newShop(t)
	r.record("go.http,go.sched")
	id := r.hit("/buy")
	file := r.get("/trace")
	for note, damage := range map[string]func(header []byte){
		`a version that this diagpipe cannot read ("go 1.99 trace")`: func(header []byte) { copy(header, "go 1.99") },
		"is damaged": func(header []byte) { clear(header[16:64]) },
	} {
		src := &model.Source{Source: event.SourceFunc(func(context.Context, event.ReadOptions) (event.Reader, func(), error) {
			reader, err := nettrace.NewReader(strings.NewReader(file))
			return rewriter{reader, func(record *event.Record) {
				if at := bytes.Index(record.Payload, []byte(" trace\x00\x00\x00")); at > 0 && record.Schema.Bulk {
					damage(record.Payload[at-len("go 1.26"):])
				}
			}}, func() {}, err
		})}
		e, err := analysis.ExplainOne(t.Context(), src, id)
		if err != nil {
			t.Fatal(err)
		}
		r.wantFromEvents(e, note)
	}
}

func stuckHere(entered chan<- bool, leave <-chan bool) {
	entered <- true
	<-leave
}

func TestInFlight(t *testing.T) {
	if ranAlone(t) {
		return
	}
	r, entered, leave := newRig(t), make(chan bool), make(chan bool)
	r.handle("/stuck", func(context.Context, uint64) { stuckHere(entered, leave) })
	early := r.background("/stuck")
	<-entered
	r.record("go.http,go.sched")
	late := r.background("/stuck")
	<-entered
	defer func() {
		close(leave)
		early()
		late()
	}()
	time.Sleep(pause / 3)

	check := func(when string) {
		list := decode[render.Listing](r, r.get("/requests"))
		isStuck := func(f model.Frame) bool { return strings.HasSuffix(f.Func, ".stuckHere") }
		if len(list.Requests) != 1 || !list.Requests[0].InFlight || list.Requests[0].State != model.Channel || !slices.ContainsFunc(list.Requests[0].Stack, isStuck) ||
			len(list.Earlier) != 1 || list.Earlier[0].Count != 1 || !slices.ContainsFunc(list.Earlier[0].Stack, isStuck) {
			t.Fatalf("%s: %s", when, r.get("/requests"))
		}
		r.explain(list.Requests[0].ID)
		r.wantText(r.get("/explain"), "still in flight", "stuckHere (recordings_test.go:", "was still waiting", "began before the recording")
	}
	check("while it runs")
	r.ask(http.MethodPost, r.session+"/stop")
	check("once it has stopped")
}

// A request may get its id, from one session, before another starts the trace.
func TestRequestOlderThanTheTrace(t *testing.T) {
	r, entered, leave := newRig(t), make(chan bool), make(chan bool)
	r.handle("/stuck", func(context.Context, uint64) { stuckHere(entered, leave) })
	r.record("go.http")
	began := time.Now()
	stuck := r.background("/stuck")
	<-entered
	r.record("go.http,go.sched")
	time.Sleep(pause + 2*time.Since(began))
	close(leave)
	if e := r.explain(stuck()); !e.Traced || !strings.HasSuffix(e.Cause.At.Func, ".stuckHere") {
		t.Errorf("traced %v: %s", e.Traced, e.Cause.Summary)
	}
}

func TestOneCurl(t *testing.T) {
	if ranAlone(t) {
		return
	}
	r, g := newRig(t), &guarded{}
	r.handle("/refresh", func(context.Context, uint64) { g.refreshRates(pause / 3) })
	r.handle("/quote", func(context.Context, uint64) { g.lookupPrice() })
	ctx, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	for _, path := range []string{"/refresh", "/quote", "/quote", "/quote"} {
		clients.Go(func() {
			// A holder's request is known only if it began while the trace was on.
			for ctx.Err() == nil && (!trace.IsEnabled() || !strings.Contains(r.ask(http.MethodGet, "/sessions"), `"running"`)) {
				time.Sleep(time.Millisecond)
			}
			for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
				r.hit(path)
			}
		})
	}
	text := r.ask(http.MethodGet, "/explain?seconds=1.5&route=/quote")
	stop()
	clients.Wait()
	t.Log("\n" + text)
	first, _, _ := strings.Cut(text, "\n")
	r.wantText(first, "lookupPrice (mutexes_test.go:", "refreshRates (mutexes_test.go:", "in GET /refresh #")
	if sessions := r.ask(http.MethodGet, "/sessions"); strings.Contains(sessions, `"id"`) {
		t.Errorf("its session is still there: %s", sessions)
	}
	eventually(t, "tracing is off", func() bool { return !trace.IsEnabled() })
	r.wantText(r.ask(http.MethodGet, "/explain?seconds=0.05"), "No request", "diag.Middleware")
}

func TestCapture(t *testing.T) {
	if ranAlone(t) {
		return
	}
	t.Setenv("DIAG_CAPTURE_DIR", t.TempDir())
	r := newShop(t)
	r.ask(http.MethodPost, "/triggers?providers=go.http,go.sched&when=go.http/Request+duration+>+100ms&before=5s&after=0.1")
	id := r.hit("/buy")
	var captures *struct{ Captures []struct{ ID string } }
	eventually(t, "there is a capture", func() bool {
		captures = decode[struct{ Captures []struct{ ID string } }](r, r.ask(http.MethodGet, "/captures"))
		return len(captures.Captures) > 0
	})
	r.session = "/captures/" + captures.Captures[0].ID
	if e := r.explain(id); !e.Traced || e.Cause.Kind != model.InCall {
		t.Errorf("%s", r.text(id))
	}
}
