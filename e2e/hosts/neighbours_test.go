//go:build linux

package hosts

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
	gorilla "github.com/gorilla/mux"
	"github.com/labstack/echo/v4"
	echomiddleware "github.com/labstack/echo/v4/middleware"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/diag/eventpipe"
)

const thisPackage = "github.com/diagpipe/diagpipe/e2e/hosts."

var sold = eventpipe.NewEvent[[]byte](eventpipe.NewProvider("Shop"), "Sold", eventpipe.Options{})

// letIn lets a test call its own process, which the rule for a server with no credentials refuses.
var letIn = diag.WithAuthorizer(func(*http.Request) error { return nil })

// keepShop makes this process a host with a little traffic, and returns a server for it.
func keepShop(t *testing.T, opts ...diag.Option) *diag.Server {
	stock := make([]byte, 1<<20)
	handler := diag.Middleware(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		sum := sha256.Sum256(stock)
		sold.WriteContext(r.Context(), sum[:4])
	}))
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		for ; t.Context().Err() == nil; time.Sleep(10 * time.Millisecond) {
			handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("GET", "/sell", nil))
		}
	})
	d, err := diag.New(opts...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { d.Close() })
	return d
}

// errorLog fails the test on anything that a server logs.
type errorLog struct{ t *testing.T }

func (l errorLog) Write(line []byte) (int, error) {
	l.t.Errorf("the host's log has: %s", line)
	return len(line), nil
}

func serve(t *testing.T, h http.Handler) string {
	server := httptest.NewUnstartedServer(h)
	server.Config.ErrorLog = log.New(errorLog{t}, "", 0)
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

// Each router has the middleware that people usually give it.
func TestRouters(t *testing.T) {
	for name, route := range map[string]func(*testing.T, *diag.Server) http.Handler{
		"ServeMux": func(t *testing.T, _ *diag.Server) http.Handler {
			mux := http.NewServeMux()
			mux.Handle("GET /", http.NotFoundHandler())
			d := diag.Mount(mux, letIn)
			t.Cleanup(func() { d.Close() })
			return diag.Middleware(mux)
		},
		"chi": func(t *testing.T, _ *diag.Server) http.Handler {
			r := chi.NewRouter()
			r.Use(middleware.RequestID, middleware.Recoverer, middleware.Compress(5), diag.Middleware)
			d := diag.Mount(r, letIn)
			t.Cleanup(func() { d.Close() })
			return r
		},
		"gin": func(t *testing.T, d *diag.Server) http.Handler {
			gin.SetMode(gin.ReleaseMode)
			r := gin.New()
			r.Use(gin.RecoveryWithWriter(errorLog{t}))
			r.Any("/debug/diag/*rest", gin.WrapH(d))
			return diag.Middleware(r)
		},
		"echo": func(t *testing.T, d *diag.Server) http.Handler {
			e := echo.New()
			e.Logger.SetOutput(errorLog{t})
			e.Logger.SetLevel(1) // every level
			e.Use(echomiddleware.Recover(), echo.WrapMiddleware(diag.Middleware))
			e.Any("/debug/diag/*", echo.WrapHandler(d))
			return e
		},
		"gorilla": func(_ *testing.T, d *diag.Server) http.Handler {
			r := gorilla.NewRouter()
			r.PathPrefix("/debug/diag").Handler(d)
			return r
		},
	} {
		t.Run(name, func(t *testing.T) {
			mainJob(t, target{url: serve(t, route(t, keepShop(t, letIn))) + "/debug/diag", host: thisPackage})
		})
	}
}

func TestTLSWithHTTP2(t *testing.T) {
	server := httptest.NewUnstartedServer(keepShop(t, letIn))
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	mainJob(t, target{url: server.URL + "/debug/diag", client: server.Client(), proto: 2, host: thisPackage})
}

func TestUnixSocket(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", path)
	if err != nil {
		t.Fatal(err)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: keepShop(t, letIn)}}
	server.Start()
	t.Cleanup(server.Close)
	client := &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", path)
	}}}
	mainJob(t, target{url: "http://localhost/debug/diag", client: client, host: thisPackage})
}

// startNginx runs nginx on loopback with these locations, and returns its URL.
func startNginx(t *testing.T, locations string) string {
	dir, addr := t.TempDir(), freeAddress(t)
	config := fmt.Sprintf("daemon off; master_process off; pid pid; error_log stderr; events {}\nhttp { access_log off; %s server { listen %s; %s } }",
		"client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;", addr, locations)
	writeFile(t, filepath.Join(dir, "nginx.conf"), config)
	startProcess(t, exec.Command(tool(t, "nginx"), "-e", "stderr", "-p", dir, "-c", "nginx.conf"), addr)
	return "http://" + addr
}

func TestNginxAsTheManualConfiguresIt(t *testing.T) {
	manual, err := os.ReadFile("../../docs/production.md")
	block := regexp.MustCompile("(?s)```nginx\n(.*?)```").FindSubmatch(manual)
	if block == nil {
		t.Fatalf("the manual has no nginx block: %v", err)
	}
	host := serve(t, keepShop(t, diag.WithToken("s3cret")))
	url := startNginx(t, strings.ReplaceAll(string(block[1]), "http://127.0.0.1:8080", host)) + "/shop/diag"
	target{}.read(t, "GET", url+"/info", http.StatusUnauthorized)
	mainJob(t, target{url: url, token: "s3cret", host: thisPackage})
}
