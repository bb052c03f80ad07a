package diag

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/url"
	"strings"
	"sync"

	diaghttp "github.com/diagpipe/diagpipe/diag/http"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/provider/gohttp"
	"github.com/diagpipe/diagpipe/internal/serve/config"
)

// Server is a diagnostics server. A process may have several: they share its 64
// session slots, and each sees, pays for and stops only its own sessions.
type Server struct {
	handler *diaghttp.Server
	unmount func()
}

// Mount makes a server and registers it on mux, under /debug/diag/ unless
// [WithPrefix] says otherwise. mux is an [http.ServeMux] or a chi router; any other
// type is given the pattern PREFIX/. With chi, mount after every call of Use. With a
// ServeMux, mount after any pattern that begins with two wildcards.
//
// Mount panics only as ServeMux.Handle does: on a prefix that is malformed or already
// taken. After any other mistake in the options or the environment, the server stays
// shut and logs why, once. [New] suits other routers, and gets round any clash of patterns.
func Mount(mux interface{ Handle(string, http.Handler) }, opts ...Option) *Server {
	cfg, err := configure(opts)
	if errors.Is(err, errPrefix) {
		panic(fmt.Errorf("diag: %w", err))
	}
	var s *Server
	if err == nil {
		s, err = newServer(cfg)
	}
	if err != nil {
		cfg.Shut = err
		s, _ = newServer(cfg) // a shut server starts nothing that could fail
	}
	register(mux, cfg.Prefix, s)
	s.unmount = sync.OnceFunc(gohttp.AddRouter(mux))
	return s
}

func register(mux interface{ Handle(string, http.Handler) }, prefix string, s *Server) {
	switch mux := mux.(type) {
	case *http.ServeMux:
		registerOnServeMux(mux, prefix, s)
	case interface{ Mount(string, http.Handler) }:
		mux.Mount(cmp.Or(prefix, "/"), s)
	default:
		mux.Handle(prefix+"/", s)
	}
}

func registerOnServeMux(mux *http.ServeMux, prefix string, s *Server) {
	methods := []string{"GET ", "POST ", "DELETE "} // a pattern with no method would clash with the host's "GET /"
	if !patternsHaveMethods() {
		methods = []string{""}
	}
	var onlyLocal []string
	handle := func(method, path string) {
		if !handleUnlessClash(mux, method+path, s) {
			onlyLocal = append(onlyLocal, method+path)
			for _, host := range []string{"localhost", "127.0.0.1", "::1"} { // a pattern with a host clashes with none that lacks one
				mux.Handle(method+host+path, s)
			}
		}
	}
	if prefix != "" {
		handle(methods[0], prefix) // ServeMux's own redirect to the slash is absolute, and so wrong behind a proxy
	}
	for _, method := range methods {
		if !handleUnlessClash(mux, method+prefix+"/", s) {
			// Beside a pattern such as /{owner}/{repo}/issues, only exact ones can stand.
			for _, path := range s.handler.ExactPaths(pipe.Key{}, strings.TrimSpace(method)) {
				handle(method, prefix+path)
			}
		}
	}
	if len(onlyLocal) > 0 {
		log.Printf("diag: the mux has a pattern that clashes with %q, so %d of the diagnostics routes answer only as localhost; serve diag.New in front of the mux to reach them from elsewhere",
			onlyLocal[0], len(onlyLocal))
	}
}

// patternsHaveMethods is false under GODEBUG=httpmuxgo121=1, which is also the default
// of a module for Go 1.21. There, "GET /" is a pattern for the host "GET ".
func patternsHaveMethods() bool {
	mux := http.NewServeMux()
	mux.Handle("GET /", http.NotFoundHandler())
	_, pattern := mux.Handler(&http.Request{Method: http.MethodGet, URL: &url.URL{Path: "/"}})
	return pattern != ""
}

// handleUnlessClash recovers from the panic for a pattern that overlaps another in part, since a
// ServeMux cannot be asked beforehand.
func handleUnlessClash(mux *http.ServeMux, pattern string, h http.Handler) (done bool) {
	defer func() {
		v := recover()
		if why := fmt.Sprint(v); v != nil && (!strings.Contains(why, " conflicts with ") || strings.Contains(why, " matches the same requests ")) {
			panic(v)
		}
	}()
	mux.Handle(pattern, h)
	return true
}

// New makes a server to be used as an [http.Handler]: in gin, echo or gorilla/mux, on
// a second port, or on a Unix socket. It finds its prefix anywhere in a request's path,
// and takes a path without it as already stripped.
//
// The error is for a mistake in opts. A bad environment variable is none, since it
// must not stop the host: the server stays shut and logs why, once.
func New(opts ...Option) (*Server, error) {
	cfg, err := configure(opts)
	var s *Server
	if err == nil {
		s, err = newServer(cfg)
	}
	if err != nil {
		return nil, fmt.Errorf("diag: %w", err)
	}
	return s, nil
}

func newServer(cfg config.Server) (*Server, error) {
	if cfg.Shut == nil {
		behindSocket.makeWay()
	}
	handler, err := newHandler(&cfg)
	if err != nil {
		return nil, err
	}
	if cfg.Shut == nil {
		behindSocket.add(handler, &cfg)
	}
	return &Server{handler: handler, unmount: func() {}}, nil
}

// newHandler sets cfg.Shut if a variable proves bad.
func newHandler(cfg *config.Server) (*diaghttp.Server, error) {
	takeStartup(cfg)
	if cfg.Shut != nil {
		log.Printf("diag: the diagnostics server stays shut: %v", cfg.Shut)
	}
	handler, err := diaghttp.New(*cfg)
	if bad, ok := errors.AsType[config.EnvironmentError](err); ok {
		cfg.Shut = bad
		return newHandler(cfg)
	}
	return handler, err
}

// ServeHTTP answers a request for one of the server's routes.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.handler.ServeHTTP(w, r) }

// Close ends the server's sessions and streams, waits for them and frees their
// recordings. Clients get a moment to take what was recorded; one that has stalled is
// cut off. Later requests are answered with 503. Close is safe to call twice.
//
// It also tells the black box that the process is not dying, unless a panic is running it.
func (s *Server) Close() error {
	s.unmount()
	behindSocket.remove(s.handler)
	return s.handler.Close()
}
