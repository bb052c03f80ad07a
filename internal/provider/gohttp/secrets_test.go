package gohttp

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/diagpipe/diagpipe/diag/diagtest"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

const resetToken = "9f8e7d6c5b4a39281706f5e4d3c2b1a0"

func TestTokensInPathsAreMaskedInFlightAndAtTheEnd(t *testing.T) {
	for _, c := range []struct {
		pattern, path, wantRoute, wantPath string
		options                            Options
	}{
		{"/orders/{id}", "/orders/7", "/orders/{id}", "/orders/7", Options{}},
		{"/files/", "/files/" + resetToken, "/files/", "/files/[redacted]", Options{}},
		{"/join/{token}", "/join/abc", "/join/{token}", "/join/[redacted]", Options{}},
		{"/" + resetToken, "/" + resetToken, "/[redacted]", "/[redacted]", Options{}},
		{"/join/{token}", "/join/" + resetToken, "/join/{token}", "/join/" + resetToken, Options{WholePaths: true}},
	} {
		rec, mux := diagtest.Record(t, "go.http"), http.NewServeMux()
		var inFlight []activity.Flight
		mux.HandleFunc(c.pattern, func(http.ResponseWriter, *http.Request) { inFlight = activity.InFlight() })
		Middleware(mux, c.options).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("GET", c.path, nil))
		if f := inFlight[len(inFlight)-1]; f.Route != c.wantRoute || f.Path != c.wantPath {
			t.Errorf("%s is in flight as %s on %s", c.path, f.Path, f.Route)
		}
		if f := rec.Events()[0].Fields; f["route"] != c.wantRoute || f["path"] != c.wantPath {
			t.Errorf("%s is recorded as %s on %s", c.path, f["path"], f["route"])
		}
		rec.Stop()
	}
}

func TestTwoTransportsRecordOneCallWithoutItsToken(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	rec := diagtest.Record(t, "go.http")
	client := http.Client{Transport: Transport(Transport(server.Client().Transport, Options{}), Options{})}
	response, err := client.Get(server.URL + "/hook/" + resetToken)
	if err != nil {
		t.Fatal(err)
	}
	_ = response.Body.Close()
	if e := rec.Events(); len(e) != 1 || e[0].Fields["path"] != "/hook/[redacted]" {
		t.Errorf("events: %+v", e)
	}
}
