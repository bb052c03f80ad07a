package planted_test

import (
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/render"
)

func refreshForever() {
	for range time.Tick(100 * time.Millisecond) {
	}
}

func countVisit(http.ResponseWriter, *http.Request) {
	var visits *atomic.Int64
	visits.Add(1)
}

func sendNews(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	_ = http.NewResponseController(w).Flush()
	<-make(chan string)
}

func init() {
	plants["an idle stream"] = func(a app) { a.mux.HandleFunc("/debug/news", sendNews) }
	plants["panics"] = func(a app) {
		a.serve("/visit", 1, 50*time.Millisecond, countVisit)
	}
	plants["tickers"] = func(app) { every(50*time.Millisecond, func() { go refreshForever() }) }
	plants["open bodies"] = func(app) {
		other := httptest.NewServer(http.NotFoundHandler())
		every(50*time.Millisecond, func() { _, _ = client.Get(other.URL) }) //nolint:bodyclose // the fault
	}
}

func TestFaultsThatHideInALibrary(t *testing.T) {
	t.Parallel()
	r := startHost(t, nil, "tickers", "open bodies", "panics").diagnose("/diagnose?seconds=4&format=json")
	wantFinding(t, r, "goroutine-growth", "refreshForever (cases_test.go:")
	if runtime.GOOS == "linux" { // where the descriptors say who got them
		wantFinding(t, r, "descriptors", "whose body is not closed", "(cases_test.go:")
	} else {
		wantFinding(t, r, "goroutine-growth", "the body of an HTTP response")
	}
	wantFinding(t, r, "errors", "/visit", "nil pointer", "countVisit (cases_test.go:")
	if slices.ContainsFunc(r.Findings, func(f *render.Finding) bool { return strings.Contains(f.Summary, "writeLoop") }) {
		t.Error("the open bodies are told of twice")
	}
}

func TestAnIdleStreamIsNotStuck(t *testing.T) {
	t.Parallel()
	h := startHost(t, nil, "an idle stream", "stuck")
	var session struct{ ID string }
	h.decode("POST", "/sessions?providers=@request,go.sched,go.goroutines:::interval=300ms", &session)
	stream, err := http.Get(strings.TrimSuffix(h.url, "/diag") + "/news")
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Body.Close()
	time.Sleep(4 * time.Second)
	h.call("POST", "/sessions/"+session.ID+"/stop")
	r := h.diagnose("/sessions/" + session.ID + "/diagnose?format=json")
	if wantFinding(t, r, "stuck", "awaitReply"); len(r.Findings) != 1 {
		t.Errorf("there are %d findings", len(r.Findings))
	}
}
