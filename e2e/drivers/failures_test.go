//go:build unix

package drivers

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-retryablehttp"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/diagpipe/diagpipe/contrib/diaggrpc"
	"github.com/diagpipe/diagpipe/contrib/diagzap"
	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/diag/diagsql"
)

// troubled is a service whose requests all answer 200, whatever their work meets.
type troubled struct {
	t      *testing.T
	mux    *http.ServeMux
	server *httptest.Server
	ctx    context.Context
	loops  sync.WaitGroup
}

func newTroubled(t *testing.T) *troubled {
	s := &troubled{t: t, mux: http.NewServeMux()}
	mounted := diag.Mount(s.mux, diag.WithToken("failures"))
	s.server = httptest.NewUnstartedServer(diag.Middleware(s.mux))
	s.server.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.server.Start()
	s.server.Client().Transport.(*http.Transport).MaxIdleConnsPerHost = 16
	s.ctx = t.Context()
	t.Cleanup(func() {
		s.loops.Wait()
		s.server.Close()
		mounted.Close()
	})
	return s
}

// repeat does something once, and then twenty times a second until the test ends.
func (s *troubled) repeat(do func(n int)) {
	do(0)
	s.loops.Go(func() {
		for n, tick := 1, time.Tick(50*time.Millisecond); s.ctx.Err() == nil; n++ {
			<-tick
			do(n)
		}
	})
}

// serve adds a route, and traffic for it.
func (s *troubled) serve(path string, work func(ctx context.Context, n int)) {
	s.mux.HandleFunc(path, func(_ http.ResponseWriter, r *http.Request) {
		n, _ := strconv.Atoi(r.URL.RawQuery)
		work(r.Context(), n)
	})
	s.repeat(func(n int) { s.get(path + "?" + strconv.Itoa(n)) })
}

func (s *troubled) get(path string) []byte {
	req, _ := http.NewRequest(http.MethodGet, s.server.URL+path, nil)
	req.Header.Set("Authorization", "Bearer failures")
	resp, err := s.server.Client().Do(req)
	if err != nil {
		return nil
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return body
}

// expect checks that each pattern matches a finding about failures, and that each such finding matches one.
func (s *troubled) expect(unknown string, patterns ...string) {
	var d struct {
		Findings []struct{ Kind, Severity, Summary string }
		Unknown  []struct{ Kind string }
	}
	check(s.t, json.Unmarshal(s.get("/debug/diag/diagnose?seconds=2.5&format=json"), &d))
	unmatched := slices.Clone(patterns)
	for _, f := range d.Findings {
		text := f.Severity + " " + f.Kind + ": " + f.Summary
		if s.t.Log(text); !slices.Contains([]string{"failing-calls", "retries", "error-logs", "errors"}, f.Kind) {
			continue
		}
		matches := func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(text) }
		if unmatched = slices.DeleteFunc(unmatched, matches); !slices.ContainsFunc(patterns, matches) {
			s.t.Errorf("a false alarm: %s", text)
		}
	}
	if len(unmatched) > 0 {
		s.t.Errorf("no finding matches %q", unmatched)
	}
	for kind := range strings.FieldsSeq(unknown) {
		if !slices.Contains(d.Unknown, struct{ Kind string }{kind}) {
			s.t.Errorf("it claims to know of %s", kind)
		}
	}
}

// answering starts a server that answers with the status that a function gives for the nth call.
func answering(t *testing.T, statusOf func(n int64) int) string {
	var calls atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(statusOf(calls.Add(1))) }))
	t.Cleanup(server.Close)
	return server.URL
}

func always(code int) func(int64) int { return func(int64) int { return code } }

func sendAudit(ctx context.Context, client *http.Client, url string) {
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
	if resp, err := client.Do(req); err == nil {
		resp.Body.Close()
	}
}

func retryingClient(attempts int) *retryablehttp.Client {
	client := retryablehttp.NewClient()
	client.Logger, client.RetryMax, client.RetryWaitMin = nil, attempts-1, 15*time.Millisecond
	client.HTTPClient.Transport = diag.Transport(client.HTTPClient.Transport)
	return client
}

// fetchPrice passes no context, and has a loop of its own round the client's.
func fetchPrice(client *retryablehttp.Client, url string) {
	for range 2 {
		if resp, err := client.Get(url); err == nil {
			resp.Body.Close()
			return
		}
	}
}

type unsteadyHealth struct {
	grpc_health_v1.UnimplementedHealthServer
	calls  atomic.Int64
	codeOf func(n int64) codes.Code
}

func (h *unsteadyHealth) Check(context.Context, *grpc_health_v1.HealthCheckRequest) (*grpc_health_v1.HealthCheckResponse, error) {
	return &grpc_health_v1.HealthCheckResponse{}, status.Error(h.codeOf(h.calls.Add(1)), "planted")
}

// retryingRPC returns a client with gRPC's own retries, of a server that answers the nth call with a code.
func retryingRPC(t *testing.T, codeOf func(n int64) codes.Code) grpc_health_v1.HealthClient {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	server := grpc.NewServer()
	grpc_health_v1.RegisterHealthServer(server, &unsteadyHealth{codeOf: codeOf})
	go server.Serve(listener) //nolint:errcheck // it serves until Stop
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithStatsHandler(diaggrpc.ClientHandler()),
		grpc.WithDefaultServiceConfig(`{"methodConfig": [{"name": [{}], "retryPolicy":
			{"maxAttempts": 4, "initialBackoff": "0.002s", "maxBackoff": "0.002s", "backoffMultiplier": 1, "retryableStatusCodes": ["UNAVAILABLE"]}}]}`))
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	return grpc_health_v1.NewHealthClient(conn)
}

func checkStock(ctx context.Context, client grpc_health_v1.HealthClient) {
	for range 3 {
		if _, err := client.Check(ctx, &grpc_health_v1.HealthCheckRequest{}); err == nil {
			return
		}
	}
}

func TestCallsThatFailBehindA200(t *testing.T) {
	down, expired, gone := answering(t, always(503)), answering(t, always(401)), httptest.NewServer(nil)
	gone.Close()
	db, err := diagsql.Open("sqlite", dataSource(t, "sqlite"))
	check(t, err)
	t.Cleanup(func() { db.Close() })
	client, s := &http.Client{Transport: diag.Transport(nil)}, newTroubled(t)
	s.serve("/orders", func(ctx context.Context, n int) { sendAudit(ctx, client, down+"/audit/"+strconv.Itoa(n)) })
	s.serve("/views", func(ctx context.Context, _ int) { _, _ = db.ExecContext(ctx, "insert into missing values (1)") })
	s.repeat(func(int) { sendAudit(s.ctx, client, gone.URL) })
	s.repeat(func(int) {
		ctx, job := diag.StartJob(s.ctx, "Export")
		defer job.End()
		sendAudit(ctx, client, expired)
	})
	const by = `^warning failing-calls: drivers\.sendAudit \(failures_test.go:\d+\) .*`
	s.expect("",
		by+down[len("http://"):]+`.*status 503.*/orders, which still answered 200`,
		by+gone.URL[len("http://"):]+`.*connection refused`,
		by+`status 401.*Export`,
		`^warning failing-calls: .*failures_test.go.*insert into missing.*/views`)
}

func TestRetriesOfRealClients(t *testing.T) {
	down, client := answering(t, always(503)), retryingClient(3)
	rpc, s := retryingRPC(t, func(int64) codes.Code { return codes.Unavailable }), newTroubled(t)
	s.serve("/price", func(context.Context, int) { fetchPrice(client, down) })
	s.serve("/stock", func(ctx context.Context, _ int) { checkStock(ctx, rpc) })
	s.expect("",
		`^warning retries: drivers\.fetchPrice .*status 503.*2 × 3 attempts.*retryablehttp`,
		`^warning retries: drivers\.checkStock .*Unavailable.*3 × 4 attempts.*grpc`,
		`^warning failing-calls: drivers\.fetchPrice `, `^warning failing-calls: drivers\.checkStock `)
	for _, route := range []string{"/price", "/stock"} {
		text := string(s.get("/debug/diag/explain?seconds=1&slow=1ms&route=" + route))
		if !strings.Contains(text, "retries") || strings.Contains(text, "N+1") {
			t.Errorf("%s is explained by:\n%s", route, text)
		}
	}
}

var errPlanted = errors.New("the disk is full")

func saveWithSlog(logger *slog.Logger) { logger.Error("not saved", "err", errPlanted) }
func saveWithZap(logger *zap.Logger)   { logger.Error("not sent", zap.Error(errPlanted)) }
func saveWithLog(logger *log.Logger)   { logger.Printf("flush failed: %v", errPlanted) }

func countVisit(visits map[string]int) { visits["home"]++ }

func TestErrorsThatAreLoggedSteadily(t *testing.T) {
	handler := diag.LogHandler(slog.NewJSONHandler(io.Discard, nil))
	core := zapcore.NewCore(zapcore.NewJSONEncoder(zap.NewProductionEncoderConfig()), zapcore.AddSync(io.Discard), zap.InfoLevel)
	s := newTroubled(t)
	s.serve("/save", func(context.Context, int) { saveWithSlog(slog.New(handler)) })
	s.repeat(func(int) { saveWithZap(zap.New(diagzap.Core(core))) })
	s.repeat(func(int) { saveWithLog(slog.NewLogLogger(handler, slog.LevelInfo)) }) // as slog.SetDefault makes it
	s.expect("failing-calls retries",
		`^warning error-logs: drivers\.saveWithSlog .*"not saved".*the disk is full.*/save`,
		`^warning error-logs: drivers\.saveWithZap .*"not sent".*the disk is full`,
		`^note error-logs: drivers\.saveWithLog .*flush failed`)
}

func TestFailuresOfASoundService(t *testing.T) {
	missing := answering(t, func(n int64) int { return []int{404, 200, 200}[n%3] })
	flaky, retrying := answering(t, func(n int64) int { return []int{200, 503}[n%2] }), retryingClient(3)
	slow := answering(t, func(int64) int { time.Sleep(20 * time.Millisecond); return 200 })
	rpc := retryingRPC(t, func(n int64) codes.Code { return []codes.Code{codes.OK, codes.Unavailable}[n%2] })
	client, logger, s := &http.Client{Transport: diag.Transport(nil)}, slog.New(diag.LogHandler(nil)), newTroubled(t)
	s.serve("/lookup", func(ctx context.Context, _ int) { sendAudit(ctx, client, missing) })
	s.serve("/price", func(context.Context, int) { fetchPrice(retrying, flaky) })
	s.serve("/stock", func(ctx context.Context, _ int) { checkStock(ctx, rpc) })
	s.serve("/hedge", func(ctx context.Context, _ int) {
		ctx, cancel := context.WithCancel(ctx)
		defer time.AfterFunc(time.Millisecond, cancel).Stop()
		sendAudit(ctx, client, slow)
	})
	s.serve("/save", func(_ context.Context, n int) {
		if n%25 == 0 {
			saveWithSlog(logger)
		}
	})
	s.expect("", `^note failing-calls: .*GET /hedge were cancelled`)
}

func TestTroubleThatIsNotRecordedIsNotDenied(t *testing.T) {
	down, s := answering(t, always(503)), newTroubled(t)
	s.serve("/orders", func(ctx context.Context, _ int) {
		sendAudit(ctx, http.DefaultClient, down)
		saveWithSlog(slog.New(slog.DiscardHandler))
	})
	s.expect("failing-calls retries error-logs")
}

func TestOnePanicThatAMiddlewareRecovers(t *testing.T) {
	s := newTroubled(t)
	var panicked atomic.Bool
	s.mux.HandleFunc("/visit", func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			if recover() != nil {
				w.WriteHeader(http.StatusInternalServerError)
			}
		}()
		if r.URL.RawQuery == "recorded" && !panicked.Swap(true) {
			countVisit(nil)
		}
	})
	s.repeat(func(int) {
		if strings.Contains(string(s.get("/debug/diag/sessions")), `"running"`) {
			s.get("/visit")
			s.get("/visit?recorded")
		}
	})
	s.expect("", `^note errors: drivers\.countVisit \(failures_test.go:\d+\) panics`)
}
