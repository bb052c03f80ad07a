package diag_test

import (
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/testkit/leaktest"
)

// firstCapture waits for a capture, and returns its path.
func (s *site) firstCapture() string {
	s.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		response, err := s.Client().Get(s.URL + "/debug/diag/captures")
		if err != nil {
			s.t.Fatal(err)
		}
		var list struct{ Captures []struct{ ID string } }
		err = json.NewDecoder(response.Body).Decode(&list)
		if _ = response.Body.Close(); err != nil {
			s.t.Fatal(err)
		}
		if len(list.Captures) > 0 {
			return "/debug/diag/captures/" + list.Captures[0].ID
		}
	}
	s.t.Fatal("nothing was captured")
	return ""
}

func TestTriggersOnTheUsualTroubles(t *testing.T) {
	logger := slog.New(diag.LogHandler(slog.NewTextHandler(io.Discard, nil)))
	depth := eventpipe.NewGauge(eventpipe.NewProvider("Queue"), "backlog", "items", func() float64 { return 200 })
	defer depth.Close()
	for name, c := range map[string]struct {
		rule   diag.Trigger
		status int
		phrase string
	}{
		"slow":    {diag.Trigger{When: "go.http/Request duration > 20ms"}, 200, `"path":"/slow"`},
		"failed":  {diag.Trigger{When: "go.http/Request status >= 500", Providers: "go.runtime"}, 503, `"status":503`},
		"logged":  {diag.Trigger{When: "go.log/Log level = ERROR", Providers: "go.http"}, 200, "out of hats"},
		"counter": {diag.Trigger{When: "go.runtime/Counters gauges.backlog > 100", Providers: "go.runtime:::interval=20ms", For: 100 * time.Millisecond}, 200, "backlog"},
	} {
		t.Run(name, func(t *testing.T) {
			leaktest.Check(t)
			mux := http.NewServeMux()
			mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
				time.Sleep(30 * time.Millisecond)
				logger.ErrorContext(r.Context(), "out of hats")
				w.WriteHeader(c.status)
			})
			c.rule.After = -1
			s := serveSite(t, diag.Middleware(mux), diag.Mount(mux, letIn, diag.WithCaptureDir(t.TempDir()), diag.WithTrigger(c.rule)))
			s.expect("GET", "/"+name, c.status, "")
			s.expect("GET", s.firstCapture()+"/events", 200, c.phrase)
		})
	}
}

func TestATriggerOnSlowRequestsExplainsItsCapture(t *testing.T) {
	var rates sync.Mutex
	mux := http.NewServeMux()
	mux.HandleFunc("/quote", func(http.ResponseWriter, *http.Request) {
		held := make(chan struct{})
		go refreshRates(&rates, held)
		<-held
		rates.Lock()
		defer rates.Unlock()
	})
	s := serveSite(t, diag.Middleware(mux), diag.Mount(mux, letIn, diag.WithTrigger(diag.Trigger{When: "@request duration > 50ms", After: -1})))
	s.expect("GET", "/quote", 200, "")
	s.expect("GET", s.firstCapture()+"/explain", 200, "refreshRates")
}

func refreshRates(rates *sync.Mutex, held chan struct{}) {
	rates.Lock()
	defer rates.Unlock()
	close(held)
	time.Sleep(300 * time.Millisecond)
}

func TestMistakesInTriggerOptions(t *testing.T) {
	leaktest.Check(t)
	good := diag.WithTrigger(diag.Trigger{When: "go.log/Log", Providers: "go.log"})
	for phrase, option := range map[string]diag.Option{
		"needs a condition": diag.WithTrigger(diag.Trigger{}),
		"names no event":    diag.WithTrigger(diag.Trigger{When: "slow"}),
		"go.http/Request":   diag.WithTrigger(diag.Trigger{When: "go.http/Reqest"}),
		"go.runtime":        diag.WithTrigger(diag.Trigger{When: "go.log/Log", Providers: "go.runtme"}),
		"counts bytes":      diag.WithCaptureQuota(200),
	} {
		if _, err := diag.New(good, option); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v, want an error with %q", err, phrase)
		}
	}
}

func TestCaptureQuotaVariable(t *testing.T) {
	logged := captureLog(t)
	for value, want := range map[string]struct {
		status int
		phrase string
	}{"1MiB": {200, "1048576"}, "200": {503, "DIAG_CAPTURE_QUOTA"}} {
		t.Setenv("DIAG_CAPTURE_QUOTA", value)
		mux := http.NewServeMux()
		serveSite(t, mux, diag.Mount(mux, letIn)).expect("GET", "/debug/diag/captures", want.status, want.phrase)
	}
	if bytes.Count(logged.Bytes(), []byte("\n")) != 1 {
		t.Errorf("logged %q", logged)
	}
}
