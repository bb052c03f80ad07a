package diaghttp

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/serve/config"
)

// patience bounds every wait. Only a failing test ever uses it up.
const patience = 30 * time.Second

type order struct {
	ID  int64
	SKU string `diag:"sku"`
}

var (
	shop        = eventpipe.NewProvider("Shop")
	orderPlaced = eventpipe.NewEvent[order](shop, "OrderPlaced", eventpipe.Options{Keywords: 0x1})
	orderFailed = eventpipe.NewEvent[order](shop, "OrderFailed", eventpipe.Options{Level: eventpipe.Error, Keywords: 0x2, Stack: true})
)

// harness is a server on a real loopback socket, and a client for it.
type harness struct {
	t      *testing.T
	server *Server
	host   *httptest.Server
	url    string // with the prefix
}

// newHarness starts a server. Each option is a func(*config.Server), a func(*Server), a
// func(*httptest.Server), or middleware. A host with EnableHTTP2 is started with TLS.
func newHarness(t *testing.T, options ...any) *harness {
	t.Helper()
	cfg := config.Server{Prefix: config.DefaultPrefix, MemoryLimit: 256 << 20, CaptureDir: t.TempDir(), Authorizer: letIn}
	for _, option := range options {
		if configure, ok := option.(func(*config.Server)); ok {
			configure(&cfg)
		}
	}
	server, err := New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	host := httptest.NewUnstartedServer(server)
	for _, option := range options {
		switch option := option.(type) {
		case func(*config.Server):
		case func(*Server):
			option(server)
		case func(*httptest.Server):
			option(host)
		case func(http.Handler) http.Handler:
			host.Config.Handler = option(host.Config.Handler)
		default:
			t.Fatalf("%T is not an option", option)
		}
	}
	if host.EnableHTTP2 {
		host.StartTLS()
	} else {
		host.Start()
	}
	host.Client().Timeout = patience
	t.Cleanup(func() {
		if err := server.Close(); err != nil {
			t.Error(err)
		}
		host.CloseClientConnections()
		host.Close()
	})
	return &harness{t: t, server: server, host: host, url: host.URL + cfg.Prefix}
}

// letIn lets a test call its own process, which the rule for a server with no credentials refuses.
func letIn(*http.Request) error { return nil }

func withNoCredentials(cfg *config.Server) { cfg.Authorizer = nil }

func withToken(token string) func(*config.Server) {
	return func(cfg *config.Server) { cfg.HasToken, cfg.Token, cfg.Authorizer = true, token, nil }
}

func withHTTP2(host *httptest.Server) { host.EnableHTTP2 = true }

// answer is a response that has been read to its end.
type answer struct {
	t      *testing.T
	asked  string
	status int
	header http.Header
	body   string
}

// request makes a request for a path below the prefix. headers are names and values in turn.
func (h *harness) request(ctx context.Context, method, path, body string, headers ...string) *http.Request {
	h.t.Helper()
	r, err := http.NewRequestWithContext(ctx, method, h.url+strings.ReplaceAll(path, " ", "%20"), strings.NewReader(body))
	if err != nil {
		h.t.Fatal(err)
	}
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	if host := r.Header.Get("Host"); host != "" {
		r.Host = host
	}
	return r
}

func (h *harness) do(method, path, body string, headers ...string) answer {
	h.t.Helper()
	response, err := h.host.Client().Do(h.request(h.t.Context(), method, path, body, headers...))
	if err != nil {
		h.t.Fatal(err)
	}
	return readAnswer(h.t, method+" "+path+" "+body[:min(len(body), 200)], response)
}

func readAnswer(t *testing.T, asked string, response *http.Response) answer {
	t.Helper()
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatalf("%s: %v", asked, err)
	}
	return answer{t, asked, response.StatusCode, response.Header, string(body)}
}

func (h *harness) get(path string, headers ...string) answer {
	h.t.Helper()
	return h.do(http.MethodGet, path, "", headers...)
}

// post calls the body a form, as curl -d does.
func (h *harness) post(path, body string) answer {
	h.t.Helper()
	return h.do(http.MethodPost, path, body, "Content-Type", "application/x-www-form-urlencoded")
}

// want checks the status, and that the body, or an error's detail, holds each phrase.
func (a answer) want(status int, phrases ...string) answer {
	a.t.Helper()
	if a.status != status {
		a.t.Fatalf("%s: status %d, want %d: %.600s", a.asked, a.status, status, a.body)
	}
	text := a.body
	if a.header.Get("Content-Type") == problemType && a.body != "" {
		var p problem
		a.json(&p)
		text = p.Detail
	}
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			a.t.Errorf("%s: %q is not in: %.2000s", a.asked, phrase, text)
		}
	}
	return a
}

func (a answer) json(v any) {
	a.t.Helper()
	if err := json.Unmarshal([]byte(a.body), v); err != nil {
		a.t.Fatalf("%s: %v: %.600s", a.asked, err, a.body)
	}
}

// sessionObject is the part of a session that clients rely on.
type sessionObject struct {
	ID, Name, State           string
	Offered, Dropped, Evicted uint64
}

// start starts a session, and returns its path.
func (h *harness) start(body string) string {
	h.t.Helper()
	var s sessionObject
	h.post("/sessions", body).want(http.StatusCreated).json(&s)
	return "/sessions/" + s.ID
}

func (h *harness) stop(session string) (s sessionObject) {
	h.t.Helper()
	h.post(session+"/stop", "").want(http.StatusOK).json(&s)
	return s
}

// wantNoSessions waits until nothing is listed and no slot takes writes.
func (h *harness) wantNoSessions() {
	h.t.Helper()
	h.eventually("every session is gone", func() bool {
		return len(h.server.store.List()) == 0 && eventpipe.AllowWrite(pipe.Key{}) == 0
	})
}

func (h *harness) wantStreams(n int) {
	h.t.Helper()
	h.eventually(fmt.Sprint(n, " streams are open"), func() bool {
		h.server.mu.Lock()
		defer h.server.mu.Unlock()
		return h.server.streams == n
	})
}

func (h *harness) eventually(what string, holds func() bool) {
	h.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			h.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// line is one record of a stream.
type line struct {
	Seq             uint64
	Time            time.Time
	Provider, Event string
	Fields          struct {
		ID                      int64
		SKU, Cause, Reason      string
		Count, Offered, Dropped uint64
	}
}

func parseLines(t *testing.T, text string) (lines []line) {
	t.Helper()
	for one := range strings.Lines(text) {
		var l line
		if err := json.Unmarshal([]byte(one), &l); err != nil || !strings.HasSuffix(one, "\n") {
			t.Fatalf("%.200q is not a whole line: %v", one, err)
		}
		lines = append(lines, l)
	}
	return lines
}

func (a answer) lines() []line {
	a.t.Helper()
	return parseLines(a.t, a.want(http.StatusOK).body)
}

// summary gives each order's id, and the name of every other record.
func summary(lines []line) string {
	words := make([]string, len(lines))
	for i, l := range lines {
		if words[i] = l.Event; l.Provider != "diag" {
			words[i] = fmt.Sprint(l.Fields.ID)
		}
	}
	return strings.Join(words, " ")
}

// openStream is a response that is still arriving.
type openStream struct {
	t      *testing.T
	header http.Header
	proto  int
	body   *bufio.Reader
	close  func()
}

func (h *harness) open(path string) *openStream {
	h.t.Helper()
	response, err := h.host.Client().Do(h.request(context.Background(), http.MethodGet, path, ""))
	if err != nil {
		h.t.Fatal(err)
	}
	if response.StatusCode != http.StatusOK {
		readAnswer(h.t, path, response).want(http.StatusOK)
	}
	s := &openStream{h.t, response.Header, response.ProtoMajor, bufio.NewReader(response.Body), func() { _ = response.Body.Close() }}
	h.t.Cleanup(s.close)
	return s
}

func (s *openStream) next() line {
	s.t.Helper()
	text, err := s.body.ReadString('\n')
	if err != nil {
		s.t.Fatal(err)
	}
	return parseLines(s.t, text)[0]
}

func (s *openStream) rest() []line {
	s.t.Helper()
	text, err := io.ReadAll(s.body)
	if err != nil {
		s.t.Fatal(err)
	}
	return parseLines(s.t, string(text))
}

// dial opens a WebSocket, or returns the refusal.
func (h *harness) dial(path string, headers ...string) (*websocket.Conn, answer) {
	h.t.Helper()
	r := h.request(h.t.Context(), http.MethodGet, path, "", headers...)
	conn, response, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(r.URL.String(), "http"), r.Header)
	if response == nil {
		h.t.Fatal(err)
	}
	if conn != nil {
		_ = conn.SetReadDeadline(time.Now().Add(patience))
		h.t.Cleanup(func() { _ = conn.Close() })
	}
	return conn, readAnswer(h.t, "WebSocket "+path, response)
}

func (h *harness) webSocket(path string) *websocket.Conn {
	h.t.Helper()
	conn, handshake := h.dial(path)
	handshake.want(http.StatusSwitchingProtocols)
	return conn
}

// readToClose returns a WebSocket's remaining lines, having checked its close code.
func readToClose(t *testing.T, conn *websocket.Conn, code int) (lines []line) {
	t.Helper()
	for {
		kind, message, err := conn.ReadMessage()
		if websocket.IsCloseError(err, code) {
			return lines
		}
		if err != nil || kind != websocket.TextMessage {
			t.Fatalf("got a message of type %d and %v; want text, or close code %d", kind, err, code)
		}
		lines = append(lines, parseLines(t, string(message))...)
	}
}

// raw sends text as it is on a connection of its own.
func (h *harness) raw(text string) net.Conn {
	h.t.Helper()
	conn, err := net.Dial("tcp", h.host.Listener.Addr().String())
	if err != nil {
		h.t.Fatal(err)
	}
	h.t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	if _, err := io.WriteString(conn, text); err != nil {
		h.t.Fatal(err)
	}
	return conn
}

func (h *harness) rawAnswer(text string) answer {
	h.t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(h.raw(text)), nil)
	if err != nil {
		h.t.Fatal(err)
	}
	return readAnswer(h.t, text, response)
}

// writeBulkyOrders writes 24 MB: more than the socket buffers of a client that does not read.
func writeBulkyOrders() (count int) {
	sku := strings.Repeat("x", 8000)
	for count = range 3000 {
		orderPlaced.Write(order{ID: int64(count), SKU: sku})
	}
	return count + 1
}

// keepBusy calls work over and over, until the test ends or stop is called.
func keepBusy(t *testing.T, work func()) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var worker sync.WaitGroup
	worker.Go(func() {
		for ctx.Err() == nil {
			work()
		}
	})
	stop = func() { cancel(); worker.Wait() }
	t.Cleanup(stop)
	return stop
}
