package diaghttp

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/serve/config"
)

// socketConnKey is the context's key to the *net.UnixConn of a request that came through the private socket.
type socketConnKey struct{}

// NewSocketServer returns what answers on the private socket: whichever server is current, behind the
// guard and the prefix of cfg. That server's own guard may count on middleware that the socket goes round.
func NewSocketServer(cfg config.Server, current func() *Server) *http.Server {
	g := newGuard(&cfg)
	return &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { current().answer(w, r, &g, cfg.Prefix) }),
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, socketConnKey{}, c)
		},
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0), // the host's output is not ours
	}
}

// Withdraw closes a server that only stood in for the host's, and reports whether it had the start-up
// trace. It removes that file, which the next server would otherwise keep in place of the last run's.
func (s *Server) Withdraw(pipe.Key) (hadStartup bool) {
	_ = s.Close() // nothing of it is kept
	if s.output != nil {
		s.output.Remove()
	}
	return s.config.Startup != nil
}

// NewGate returns the handler behind diagpipe view for a live process. It gives forward the requests that
// pass the guard of cfg, which also refuses what that process has started.
func NewGate(cfg config.Server, pid int, forward http.Handler) http.Handler {
	s := &Server{guard: newGuard(&cfg), timing: defaultTiming()} // all that a refusal needs
	s.guard.peers.AllowChildren, s.guard.peers.Service = true, pid
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := s.guard.admit(r, isPage(localPath(r, cfg.Prefix))); err != nil {
			c := newCall(s, w, r, &s.guard, cfg.Prefix)
			defer c.finish()
			c.fail(err)
			return
		}
		forward.ServeHTTP(w, r)
	})
}
