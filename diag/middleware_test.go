package diag_test

import (
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/rt"
)

var pricing = eventpipe.NewActivity[struct{}](eventpipe.NewProvider("Pricing"), "Quote", eventpipe.Options{})

//go:noinline
func spinFor(d time.Duration) {
	for began := time.Now(); time.Since(began) < d; {
	}
}

//go:noinline
func spinInSpan() { spinFor(20 * time.Millisecond) }

//go:noinline
func spinAfterSpan() { spinFor(20 * time.Millisecond) }

// quoteService is a host with other middleware between ours and its router.
type quoteService struct {
	*httptest.Server
	t *testing.T
}

func newQuoteService(t *testing.T) quoteService {
	logger := slog.New(diag.LogHandler(slog.NewTextHandler(io.Discard, nil)))
	mux := http.NewServeMux()
	mux.HandleFunc("GET /quote/{sku}", func(_ http.ResponseWriter, r *http.Request) {
		logger.DebugContext(r.Context(), "quoting")
		_, span := pricing.Start(r.Context(), struct{}{})
		spinInSpan()
		ended := make(chan struct{})
		go func() {
			span.End()
			close(ended)
		}()
		<-ended
		spinAfterSpan()
	})
	d := diag.Mount(mux, diag.WithToken("t"))
	t.Cleanup(func() { _ = d.Close() })
	s := httptest.NewServer(diag.Middleware(http.MaxBytesHandler(mux, 1<<20)))
	t.Cleanup(s.Close)
	return quoteService{s, t}
}

func (s quoteService) ask(method, path string) *json.Decoder {
	s.t.Helper()
	req, err := http.NewRequestWithContext(s.t.Context(), method, s.URL+path, nil)
	if err != nil {
		s.t.Fatal(err)
	}
	req.Header.Set("Authorization", "Bearer t")
	resp, err := s.Client().Do(req)
	if err != nil {
		s.t.Fatal(err)
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode >= 300 {
		s.t.Fatalf("%s %s: %s %s %v", method, path, resp.Status, body, err)
	}
	return json.NewDecoder(strings.NewReader(string(body)))
}

type quoteLine struct {
	Event            string
	Activity, Parent json.Number
	Fields, Labels   map[string]any
	Stack            []struct{ Func string }
}

func (l quoteLine) in(function string) bool {
	return slices.ContainsFunc(l.Stack, func(f struct{ Func string }) bool { return strings.HasSuffix(f.Func, function) })
}

// record returns what a session of providers makes of so many quotes.
func (s quoteService) record(providers string, quotes int) (lines []quoteLine) {
	s.t.Helper()
	var session struct{ ID string }
	if err := s.ask(http.MethodPost, "/debug/diag/sessions?providers="+providers).Decode(&session); err != nil {
		s.t.Fatal(err)
	}
	for range quotes {
		s.ask(http.MethodGet, "/quote/hat")
		s.ask(http.MethodGet, "/debug/diag/info")
	}
	s.ask(http.MethodPost, "/debug/diag/sessions/"+session.ID+"/stop")
	for stream := s.ask(http.MethodGet, "/debug/diag/sessions/"+session.ID+"/events"); stream.More(); {
		var line quoteLine
		if err := stream.Decode(&line); err != nil {
			s.t.Fatal(err)
		}
		lines = append(lines, line)
	}
	return lines
}

func TestSamplesAndLogsJoinTheirRequest(t *testing.T) {
	const quotes = 20
	lines := newQuoteService(t).record("go.http,go.log,Pricing,go.cpu:::hz=500", quotes)
	kinds, counts := map[json.Number]string{}, map[string]int{}
	for _, l := range lines {
		if l.Event == "Request" || l.Event == "Quote" {
			kinds[l.Activity] = l.Event
		}
	}
	for _, l := range lines {
		switch {
		case l.Event == "Request":
			counts["request to "+l.Fields["route"].(string)]++
		case l.Event == "Quote":
			counts["span in "+kinds[l.Parent]]++
		case l.Event == "Log":
			counts["log in "+kinds[l.Activity]]++
		case l.in("spinInSpan"):
			counts["during: "+kinds[l.Activity]]++
		case l.in("spinAfterSpan"):
			counts["after: "+kinds[l.Activity]]++
		}
	}
	if counts["request to /quote/{sku}"] != quotes || counts["span in Request"] != quotes ||
		counts["log in Request"] != quotes || counts["during: Quote"] == 0 {
		t.Errorf("got %v", counts)
	}
	// The pprof engine cannot tell whether a sample came before or after an end.
	if rt.Fast && (len(counts) != 5 || counts["after: Request"] == 0) {
		t.Errorf("samples have the wrong ids: %v", counts)
	}
}

func TestMiddlewareServesSessionsWithoutGoHTTP(t *testing.T) {
	s := newQuoteService(t)
	if lines := s.record("go.log", 1); lines[0].Event != "Log" || lines[0].Activity == "" {
		t.Errorf("go.log alone: %+v", lines)
	}
	samples := slices.DeleteFunc(s.record("go.cpu:::hz=500", 20), func(l quoteLine) bool { return !l.in("spinFor") })
	if len(samples) == 0 || slices.ContainsFunc(samples, func(l quoteLine) bool { return l.Labels["route"] != "/quote/{sku}" }) {
		t.Errorf("go.cpu alone: %+v", samples)
	}
}
