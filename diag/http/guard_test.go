package diaghttp

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/internal/serve/config"
)

func basic(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

func withAuthorizer(authorize func(*http.Request) error) func(*config.Server) {
	return func(cfg *config.Server) { cfg.Authorizer = authorize }
}

func TestToken(t *testing.T) {
	h := newHarness(t, withToken("s3cret"))
	for _, credentials := range []string{"Bearer s3cret", "bearer  s3cret", basic("", "s3cret"), basic("anybody", "s3cret")} {
		// The token decides, so the local rule does not apply.
		h.get("/info", "Authorization", credentials, "Host", "shop.example", "X-Forwarded-For", "192.0.2.1").want(200)
	}
	for _, credentials := range []string{"", "Bearer", "Bearer s3cre", "Bearer s3crett", "s3cret", basic("s3cret", ""), basic("", "wrong")} {
		refusal := h.get("/info", "Authorization", credentials).want(401, "Authorization: Bearer")
		if !strings.HasPrefix(refusal.header.Get("WWW-Authenticate"), "Basic ") {
			t.Errorf("a browser would not ask for the token: %v", refusal.header)
		}
	}
	h.get("/info?token=s3cret&access_token=s3cret").want(401, "never read from the query")
	if info := h.get("/info", "Authorization", "Bearer s3cret").body; strings.Contains(info, "s3cret") {
		t.Errorf("/info shows the token: %s", info)
	}
}

func TestEmptyTokenKeepsTheServerShut(t *testing.T) {
	h := newHarness(t, withToken(""), withAuthorizer(func(*http.Request) error { return nil }))
	for _, credentials := range []string{"", "Bearer ", basic("", "")} {
		h.get("/info", "Authorization", credentials).want(403, "token is empty")
	}
}

func TestAuthorizer(t *testing.T) {
	admins := withAuthorizer(func(r *http.Request) error {
		switch r.Header.Get("X-Role") {
		case "admin":
			return nil
		case "broken":
			panic("directory at 10.1.2.3 is down")
		}
		return errors.New("not in the directory at 10.1.2.3")
	})
	h := newHarness(t, admins)
	h.get("/info", "X-Role", "admin", "Host", "shop.example").want(200)
	for role, status := range map[string]int{"guest": 403, "broken": 500} {
		if refusal := h.get("/info", "X-Role", role).want(status); strings.Contains(refusal.body, "10.1.2.3") {
			t.Errorf("the caller is told the host's error: %s", refusal.body)
		}
	}

	both := newHarness(t, withToken("s3cret"), admins)
	both.get("/info", "X-Role", "admin").want(401)
	both.get("/info", "Authorization", "Bearer s3cret").want(403, "authorizer")
	both.get("/info", "Authorization", "Bearer s3cret", "X-Role", "admin").want(200)
}

// refusalOfSelf is the cause that a test gets once its request has passed the checks on headers.
// Package peer and e2e/hosts have the callers that get in.
func refusalOfSelf() string {
	if runtime.GOOS == "linux" {
		return "the service itself"
	}
	return "operating system"
}

func TestFallbackToken(t *testing.T) {
	fallback := func(cfg *config.Server) { cfg.FallbackToken = "spare" }
	h := newHarness(t, withNoCredentials, fallback)
	h.get("/info", "Authorization", basic("", "spare"), "Via", "1.1 proxy").want(200, `"access":"token"`)
	h.get("/info", "Authorization", "Bearer wrong").want(403, refusalOfSelf(), "token that the program printed", "DIAG_TOKEN")
	if page := h.get("/", "Accept", "text/html").want(401); page.header.Get("WWW-Authenticate") == "" {
		t.Errorf("a browser would not ask for the token: %v", page.header)
	}
	h.get("/css/base.css", "User-Agent", "Mozilla/5.0").want(401)
	newHarness(t, withToken("s3cret"), fallback).get("/info", "Authorization", "Bearer spare").want(401, "wrong")
	newHarness(t, withAuthorizer(func(*http.Request) error { return errors.New("no") }), fallback).get("/info", "Authorization", "Bearer spare").want(403)
}

func TestLocalRule(t *testing.T) {
	h := newHarness(t, withNoCredentials)
	for _, host := range []string{"localhost", "LOCALHOST:80", "127.0.0.1:1", "127.9.9.9", "[::1]:8080"} {
		h.get("/info", "Host", host).want(403, refusalOfSelf(), "DIAG_TOKEN")
	}
	for _, host := range []string{"shop.example", "localhost.shop.example", "127.0.0.1.shop.example", "0.0.0.0:8080", "192.0.2.1"} {
		h.get("/info", "Host", host).want(403, "Host header", "DIAG_TOKEN")
	}
	for _, header := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Proto", "X-Real-Ip", "Via", "Cf-Connecting-Ip", "X-Envoy-Internal"} {
		h.get("/info", header, "127.0.0.1").want(403, header, "DIAG_TOKEN")
	}
	// This is all that nginx sends with a bare proxy_pass.
	h.rawAnswer("GET /debug/diag/info HTTP/1.0\r\nHost: 127.0.0.1:8080\r\nConnection: close\r\n\r\n").want(403, "HTTP/1.0", "DIAG_TOKEN")

	target, _ := url.Parse(h.host.URL)
	proxy := httptest.NewServer(httputil.NewSingleHostReverseProxy(target))
	defer proxy.Close()
	h.url = proxy.URL + config.DefaultPrefix
	h.get("/info").want(403, "through a proxy")
}

func claimingPeer(address string) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.RemoteAddr = address
			next.ServeHTTP(w, r)
		})
	}
}

func TestLocalRuleNeedsALocalPeer(t *testing.T) {
	newHarness(t, withNoCredentials, claimingPeer("192.0.2.1:4000")).get("/info").want(403, "loopback", "DIAG_TOKEN")
	newHarness(t, withNoCredentials, claimingPeer("")).get("/info").want(403, "loopback")
	if runtime.GOOS == "linux" {
		newHarness(t, withNoCredentials, claimingPeer("127.0.0.1:1")).get("/info").want(403, "kernel could not say")
	}
}

func TestUnixSocket(t *testing.T) {
	name := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", name)
	if err != nil {
		t.Skip(err)
	}
	leaving := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			if r.Header.Get("X-Left") != "" {
				cancel()
			}
			next.ServeHTTP(w, r.WithContext(ctx))
		})
	}
	h := newHarness(t, withNoCredentials, leaving, func(host *httptest.Server) { _, host.Listener = host.Listener.Close(), listener })
	h.host.Client().Transport.(*http.Transport).DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", name)
	}
	h.url = "http://localhost" + config.DefaultPrefix
	h.get("/info").want(403, refusalOfSelf())
	h.get("/info", "X-Forwarded-For", "192.0.2.1").want(403, "proxy")
	// A request whose client has gone must not get in on the strength of the other connections.
	h.do("POST", "/sessions", "providers=Shop", "X-Left", "yes").want(statusClientLeft)
	h.wantNoSessions()
}

func TestOtherOriginsAreRefused(t *testing.T) {
	const other = "https://other.example"
	newHarness(t, withNoCredentials).get("/info", "Origin", other).want(403, "another origin")
	h := newHarness(t)
	own := h.host.URL
	for _, headers := range [][]string{
		{"Sec-Fetch-Site", "same-origin"}, {"Sec-Fetch-Site", "none"}, {"Origin", own}, {"Referer", own + "/debug/diag/"},
		{"Host", "localhost", "Origin", "http://LOCALHOST:80"},
	} {
		h.get("/info", headers...).want(200)
	}
	link := []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Mode", "navigate", "Sec-Fetch-Dest", "document"}
	for _, headers := range [][]string{
		{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site", "Origin", own}, link,
		{"Origin", other}, {"Origin", "null"}, {"Origin", "http://127.0.0.1:1"}, {"Origin", other, "Referer", own},
		{"Referer", other + "/" + own}, {"Referer", "::"},
	} {
		h.get("/trace?duration=1h", headers...).want(403, "another origin")
		h.do("POST", "/sessions", "", headers...).want(403, "another origin")
	}
	h.wantNoSessions()

	h.get("/", link...).want(200)
	h.get("/", "Referer", other).want(200)
	h.get("/", "Origin", other).want(403)
	h.get("/", "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Mode", "navigate", "Sec-Fetch-Dest", "iframe").want(403)
	h.get("/", "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Mode", "no-cors").want(403)

	session := h.start("providers=Shop")
	_, handshake := h.dial(session+"/events", "Origin", other)
	handshake.want(403, "another origin")
	_, handshake = h.dial(session+"/events", "Origin", own)
	handshake.want(101)
	h.do("DELETE", session, "").want(204)
}

func TestOwnOriginBehindAProxy(t *testing.T) {
	for _, c := range []struct {
		origin, header, value string
		secure, own           bool
	}{
		{"https://shop.example", "X-Forwarded-Host", "shop.example, inner", false, true},
		{"https://shop.example:8443", "Forwarded", `for=192.0.2.1;host="shop.example:8443"`, false, true},
		{"https://shop.example:8443", "X-Forwarded-Host", "shop.example", false, false},
		{"https://upstream:8443", "X-Forwarded-Port", "8443", false, true},
		{"https://shop.example", "X-Forwarded-For", "192.0.2.1", false, false},
		{"https://upstream", "Accept", "*/*", true, true},
		{"http://upstream", "Accept", "*/*", true, false},
	} {
		r := httptest.NewRequestWithContext(t.Context(), "GET", "http://upstream/", nil)
		r.Header.Set(c.header, c.value)
		if c.secure {
			r.TLS = &tls.ConnectionState{}
		}
		if got := isOwnOrigin(r, c.origin); got != c.own {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

// Every route, file, wrong method and missing path must give one and the same refusal.
func TestRefusedCallersLearnNothing(t *testing.T) {
	const shut = "DIAG_MEMORY_LIMIT is wrong"
	for name, h := range map[string]*harness{
		"token": newHarness(t, withToken("s3cret")),
		"local": newHarness(t, withNoCredentials),
		"shut":  newHarness(t, withNoCredentials, func(cfg *config.Server) { cfg.Shut = errors.New(shut) }),
	} {
		requests := [][2]string{{"GET", "/index.html"}, {"GET", "/nothing"}, {"PUT", "/info"}, {"OPTIONS", "/sessions"}, {"GET", "/info?x=1"}}
		for _, rt := range h.server.routes {
			requests = append(requests, [2]string{rt.method, strings.NewReplacer("{", "", "}", "").Replace(rt.path)})
		}
		first := h.get("/info", "Via", "1.1 proxy")
		var refusal problem
		first.json(&refusal)
		for _, r := range requests {
			got := h.do(r[0], r[1], "", "Via", "1.1 proxy").want(first.status)
			if got.body != first.body && got.body != refusal.Detail+"\n" || got.header.Get("Allow") != "" {
				t.Errorf("%s: %v gives %v %s", name, r, got.header, got.body)
			}
		}
		for _, secret := range []string{fmt.Sprint(os.Getpid()), filepath.Base(os.Args[0]), runtime.Version(), "s3cret", shut} {
			if first.status < 401 || first.status > 403 || strings.Contains(refusal.Detail, secret) {
				t.Errorf("%s: the refusal is %d %s", name, first.status, first.body)
			}
		}
		h.wantNoSessions()
	}
}

func FuzzGuardHeaders(f *testing.F) {
	f.Add("https://a.example:1", `for=b;host="c"`, "Basic OnNlY3JldA==")
	f.Fuzz(func(t *testing.T, origin, forwarded, credentials string) {
		r := httptest.NewRequestWithContext(t.Context(), "GET", "http://localhost/", nil)
		r.Header = http.Header{"Origin": {origin}, "Forwarded": {forwarded}, "Authorization": {credentials}}
		g := newGuard(&config.Server{HasToken: true, Token: "a token that no fuzzer will find: 7f3c9e1b"})
		if g.admit(r, true) == nil {
			t.Fatal("admitted without the token")
		}
	})
}
