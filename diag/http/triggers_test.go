package diaghttp

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/serve/config"
	"github.com/diagpipe/diagpipe/internal/store/capture"
	"github.com/diagpipe/diagpipe/internal/store/trigger"
)

// addTrigger arms a rule and returns its path.
func (h *harness) addTrigger(body string) string {
	h.t.Helper()
	var status trigger.Status
	a := h.post("/triggers", body).want(http.StatusCreated)
	if a.json(&status); !strings.HasSuffix(a.header.Get("Location"), "triggers/"+status.ID) {
		h.t.Errorf("Location is %q", a.header.Get("Location"))
	}
	return "/triggers/" + status.ID
}

// awaitCapture waits until a rule has tried to save, and returns what it then says.
func (h *harness) awaitCapture(rule string) (status trigger.Status) {
	h.t.Helper()
	h.eventually("the trigger has fired", func() bool {
		h.get(rule).want(http.StatusOK).json(&status)
		return status.Saved+status.Failed > 0
	})
	return status
}

func inFolder(dir string) func(*config.Server) {
	return func(cfg *config.Server) { cfg.CaptureDir = dir }
}

func TestCaptureReadsAsASessionDoes(t *testing.T) {
	for storage, dir := range map[string]string{"disk": t.TempDir(), "memory": ""} {
		t.Run(storage, func(t *testing.T) {
			h := newHarness(t, inFolder(dir))
			rule := h.addTrigger(`{"name":"<b>","providers":"Shop","when":"Shop/OrderFailed sku ~ hat","after":0}`)
			orderPlaced.Write(order{ID: 1})
			orderFailed.Write(order{ID: 2, SKU: "cap"})
			orderFailed.Write(order{ID: 3, SKU: "top hat"})
			path := "/captures/" + h.awaitCapture(rule).LastCapture
			h.do(http.MethodDelete, rule, "").want(http.StatusNoContent)
			h.get(rule).want(http.StatusNotFound, "GET /triggers")
			h.wantNoSessions()

			var list capture.Listing
			if h.get("/captures").want(http.StatusOK).json(&list); len(list.Captures) != 1 || list.Storage != storage {
				t.Fatalf("%+v", list)
			}
			c := list.Captures[0]
			if c.Name != "<b>" || c.Seq != 3 || c.When != "Shop/OrderFailed sku ~ hat" || c.Process.PID != os.Getpid() {
				t.Errorf("%+v", c)
			}
			for query, want := range map[string]string{
				"/events":                        "1 2 3 End",
				"/events?after=2":                "3 End",
				"/events?where=Shop/OrderPlaced": "1 End",
				"/events?last=1ns":               "3 End",
				"/trace?format=ndjson":           "1 2 3 End",
			} {
				if got := summary(h.get(path + query).want(http.StatusOK).lines()); got != want {
					t.Errorf("%s gave %s, want %s", query, got, want)
				}
			}
			h.get(path+"/trace?format=folded").want(http.StatusOK, "TestCaptureReadsAsASessionDoes")
			file := h.get(path + "/trace").want(http.StatusOK).body
			if !strings.HasPrefix(file, "Nettrace") || int64(len(file)) != c.Bytes {
				t.Errorf("the download has %d bytes, the capture %d", len(file), c.Bytes)
			}

			h.do(http.MethodDelete, path, "").want(http.StatusNoContent)
			for _, below := range []string{"", "/trace", "/events"} {
				h.get(path+below).want(http.StatusNotFound, "GET /captures")
			}
			if used := h.server.store.Memory().Used; used != 0 {
				t.Errorf("%d bytes are still charged", used)
			}
		})
	}
}

func TestCapturesOutliveTheirServer(t *testing.T) {
	dir := t.TempDir()
	first := newHarness(t, inFolder(dir))
	first.addTrigger("providers=Shop&when=Shop/OrderFailed&after=10m")
	orderFailed.Write(order{ID: 7})
	if err := first.server.Close(); err != nil {
		t.Fatal(err)
	}

	h := newHarness(t, inFolder(dir))
	var list capture.Listing
	if h.get("/captures").json(&list); len(list.Captures) != 1 {
		t.Fatalf("%+v", list)
	}
	if got := summary(h.get("/captures/" + list.Captures[0].ID + "/events?last=1m").lines()); got != "7 End" {
		t.Errorf("the capture holds %s", got)
	}
}

func TestTriggerDefaultsAndItsOwnProvider(t *testing.T) {
	h := newHarness(t)
	h.get("/triggers").want(http.StatusOK, "[]")
	var s trigger.Status
	h.get(h.addTrigger(`{"when":"shop/orderfailed","providers":"Nothing*"}`)).json(&s)
	if s.Providers != "Nothing*,Shop" || !orderFailed.Enabled() {
		t.Errorf("the rule records %s, and its event is enabled: %v", s.Providers, orderFailed.Enabled())
	}
	if s.State != trigger.Armed || s.Before != 30*time.Second || s.After != 5*time.Second || s.Cooldown != time.Minute || s.Limit != 10 {
		t.Errorf("%+v", s)
	}
	for when, traced := range map[string]bool{"go.runtime/Counters latencyP99 > 1s": true, "@request duration > 1s": true, "Shop/OrderFailed": false} {
		if h.get(h.addTrigger(`{"when":"` + when + `"}`)).json(&s); strings.Contains(s.Providers, "go.sched") != traced {
			t.Errorf("a rule on %s records %s", when, s.Providers)
		}
	}
}

func TestBadTriggersStartNothing(t *testing.T) {
	h := newHarness(t)
	for body, phrase := range map[string]string{
		``:                                     "needs a condition",
		`{"when":"Shop/OrderPlace"}`:           "Shop/OrderPlaced",
		`{"when":"Shop/OrderPlaced skew = a"}`: "sku",
		`{"when":"Shop/OrderPlaced","providers":"Shop::error"}`:         "would never see",
		`{"when":"Shop/OrderPlaced","providers":"Shop,Shpo"}`:           "Shpo",
		`{"when":"Shop/OrderPlaced","providers":"Shop","cooldwn":1}`:    "cooldown",
		`{"when":"Shop/OrderPlaced","providers":"Shop","before":"-1s"}`: "before",
		`{"when":"Shop/OrderPlaced","providers":"Shop","limit":-1}`:     "limit",
	} {
		h.post("/triggers", body).want(http.StatusBadRequest, phrase)
	}
	h.wantNoSessions()
	h.get("/captures/..%2F..%2Fetc").want(http.StatusNotFound)
}

func TestUnwritableFolderIsReportedOnTheTrigger(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a file")
	if err := os.WriteFile(dir, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	h := newHarness(t, inFolder(dir))
	rule := h.addTrigger("providers=Shop&when=Shop/OrderFailed&after=0")
	orderFailed.Write(order{ID: 7})
	s := h.awaitCapture(rule)
	if s.Failed != 1 || !strings.Contains(s.Error, dir) || s.State != trigger.Cooling {
		t.Errorf("%+v", s)
	}
	h.get("/captures").want(http.StatusOK, "cannot read the capture folder")
	if got := summary(h.get("/sessions/" + s.Session + "/events?follow=false").lines()); got != "7" {
		t.Errorf("the rule's session holds %s", got)
	}
}
