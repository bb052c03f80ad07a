//go:build linux

package secrets

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"os"
	"runtime/pprof"
	"time"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/diag/redact"
)

// Every planted secret holds one of these.
const (
	marker       = "Zq9Xk7"
	markedHex    = "c0ffee77"
	markedNumber = "73737373737"
)

// plan is what the host is to leak, besides what it makes up.
type plan struct {
	System             string
	Statements, Errors []string
}

func random(r *rand.Rand, alphabet string, length int) string {
	text := make([]byte, length)
	for i := range text {
		text[i] = alphabet[r.IntN(len(alphabet))]
	}
	return string(text)
}

const base62 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

func token(r *rand.Rand) string {
	hex := func(length int) string { return random(r, base62[:16], length) }
	return []string{
		markedHex + hex(24), markedHex + "-" + hex(4) + "-" + hex(4) + "-" + hex(4) + "-" + hex(12), marker + random(r, base62, 18),
		"bot110201543:" + marker + random(r, base62+"-_", 29), "eyJhbGciOiJIUzI1NiJ9." + marker + random(r, base62, 20) + ".c2ln",
	}[r.IntN(5)]
}

func password(r *rand.Rand) string { return marker + random(r, "a1/#?@:%!&=", r.IntN(3)) + marker }

// credentials returns a text that has a password or a token in it.
func credentials(r *rand.Rand) string {
	p := password(r)
	_, unparsed := url.Parse("amqp://shop:" + marker + "/" + p + "@mq.test/")
	return []string{
		"cannot reach postgres://shop:" + p + "@db.test/shop?sslpassword=" + marker, unparsed.Error(), "open shop:" + p + "@tcp(db:3306)/shop",
		"host=db password=" + p + " dbname=shop", "refused Authorization: Bearer " + p, `answer {"access_token":"` + p + `"}`,
		`Post "https://hooks.test/services/` + token(r) + `": EOF`, "ERR unknown command 'hello', with args beginning with: 3 auth default " + p,
	}[r.IntN(8)]
}

type (
	account struct {
		Name string
		IBAN string `diag:"-"`
	}
	maskedByString   struct{ Text string }
	maskedByLogValue struct{ Text string }
	maskedByMarshal  struct{ Text string }
)

func (maskedByString) String() string                { return "***" }
func (maskedByLogValue) LogValue() slog.Value        { return slog.StringValue("***") }
func (maskedByMarshal) MarshalText() ([]byte, error) { return []byte("***"), nil }

// attribute returns a log attribute with a secret in it, nested at random.
func attribute(r *rand.Rand) slog.Attr {
	p := password(r)
	a := []slog.Attr{
		slog.String([]string{"password", "API_KEY", "refreshToken", "x-client-secret", "Authorization"}[r.IntN(5)], p),
		slog.Any("account", account{"ann", p}), slog.Any("err", errors.New(credentials(r))), slog.String("path", "/reset/"+token(r)),
		slog.Any("a", maskedByString{p}), slog.Any("b", maskedByLogValue{p}), slog.Any("c", maskedByMarshal{p}),
		slog.Any("header", http.Header{"Cookie": {p}}), slog.Any("url", &url.URL{Scheme: "https", User: url.UserPassword("a", p), Host: "a.test", RawQuery: "k=" + marker}),
	}[r.IntN(9)]
	for range r.IntN(3) {
		a = slog.Any("outer", []any{map[string]any{a.Key: a.Value.Any()}})
	}
	if r.IntN(3) == 0 {
		return slog.GroupAttrs("group", a, slog.String("maidenName", p))
	}
	return a
}

var (
	provider = eventpipe.NewProvider("Shop")
	queries  = eventpipe.NewCall[struct{ Cause error }](provider, "Query", eventpipe.Options{})
)

// runHost is a service that is careless with secrets, and has none of diagpipe's options about them.
// It prints its address.
func runHost(box string, seed uint64) error {
	var p plan
	if err := json.NewDecoder(os.Stdin).Decode(&p); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	r, self := rand.New(rand.NewPCG(seed, 1)), "http://"+listener.Addr().String()
	client, mux := &http.Client{Transport: diag.Transport(nil)}, http.NewServeMux()
	call := func(ctx context.Context, path string) {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, self+path, nil)
		if response, err := client.Do(request); err == nil {
			_ = response.Body.Close()
		}
	}
	diag.Mount(mux, diag.WithBlackBox(box), diag.WithAuthorizer(func(*http.Request) error { return nil }))

	hung := make(chan struct{})
	hook := "/hook/" + token(r)
	mux.HandleFunc(hook, func(http.ResponseWriter, *http.Request) { time.Sleep(120 * time.Millisecond) })
	mux.HandleFunc("/orders/{id}/{token}", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/hang/", func(_ http.ResponseWriter, request *http.Request) {
		pprof.Do(request.Context(), pprof.Labels("path", request.URL.Path, "token", marker), func(context.Context) {
			hung <- struct{}{}
			select {}
		})
	})
	mux.HandleFunc("/panic", func(_ http.ResponseWriter, request *http.Request) { panic(request.Header.Get("Text")) })
	mux.HandleFunc("/die", func(http.ResponseWriter, *http.Request) {
		go panic(credentials(r) + "\n" + credentials(r) + "\n" + p.Errors[0])
	})
	mux.HandleFunc("/leak", func(_ http.ResponseWriter, request *http.Request) {
		ctx := request.Context()
		go call(ctx, "/hang/"+token(r))
		<-hung
		call(ctx, hook)
		for range 20 {
			call(ctx, "/unrouted/"+token(r)+"?key="+marker)
			panicking, _ := http.NewRequestWithContext(ctx, http.MethodPost, self+"/panic", nil)
			panicking.Header.Set("Text", credentials(r))
			_, _ = client.Do(panicking) // the server drops the connection
		}
		leakInLogsAndErrors(ctx, r, p)
	})
	fmt.Println(self)
	// The server's own log of a panic is the host's, and not ours.
	server := http.Server{Handler: diag.Middleware(mux), ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)}
	return server.Serve(listener)
}

func leakInLogsAndErrors(ctx context.Context, r *rand.Rand, p plan) {
	options := &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == "maidenName" {
			return slog.Attr{}
		}
		return a
	}}
	texts := append(p.Errors, p.Statements...)
	for range 200 {
		texts = append(texts, credentials(r))
	}
	for _, text := range texts {
		hosts := []slog.Handler{slog.NewJSONHandler(io.Discard, options), slog.NewTextHandler(io.Discard, options)}
		logger := slog.New(diag.LogHandler(hosts[r.IntN(2)])).With(attribute(r))
		logger.LogAttrs(ctx, []slog.Level{slog.LevelDebug, slog.LevelError}[r.IntN(2)], text, attribute(r))

		_, job := diag.StartJob(ctx, "Sync /"+token(r))
		job.Fail(fmt.Errorf("sync: %w", errors.New(text)))
		job.End()
	}
	for _, statement := range p.Statements {
		work := eventpipe.Work{Name: redact.SQL(p.System, statement), System: p.System}
		_, query := queries.Start(ctx, work, struct{ Cause error }{errors.New(credentials(r))})
		query.End()
	}
	slog.New(diag.LogHandler(nil)).ErrorContext(ctx, harmless)
}

// harmless is logged last. Finding it shows that a search can read what it searches.
const harmless = "the last line"
