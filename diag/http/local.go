package diaghttp

import (
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"syscall"

	"github.com/diagpipe/diagpipe/internal/serve/peer"
)

// admitLocal is the rule for a server with no credentials: only the person at the machine gets in.
func (g *guard) admitLocal(r *http.Request, page bool) error {
	if g.hasFallback && g.checkToken(r) == nil {
		return nil
	}
	err := g.checkLocal(r)
	cause, refused := errors.AsType[peer.Refusal](err)
	switch {
	case err == nil:
		return nil
	case r.Context().Err() != nil:
		return r.Context().Err()
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
		return statusErrorf(http.StatusServiceUnavailable, "this process has run out of file descriptors, and needs one to check who is calling. "+
			"That may be the incident itself: see what it has open with ls -l /proc/PID/fd, raise its limit with prlimit --pid PID --nofile=N, or try again")
	case !refused:
		cause = "the kernel could not say who is calling"
	}
	status, remedy := http.StatusForbidden, "start the process with DIAG_TOKEN=secret or pass diag.WithToken, then send Authorization: Bearer secret"
	if g.hasFallback {
		remedy = "send the token that the program printed as it started (curl -u :TOKEN), or " + remedy
		// A browser sends a password only when it is asked for one, and may have to be asked for each file.
		if page || r.Header.Get("Upgrade") != "" || strings.HasPrefix(r.UserAgent(), "Mozilla/") {
			status = http.StatusUnauthorized
		}
	}
	return statusErrorf(status, "%s. With no token, only the person at this machine gets in, as this process's user and directly. To call in any other way, %s", cause, remedy)
}

// checkLocal goes first by what the request shows, which costs nothing, and then asks the kernel.
func (g *guard) checkLocal(r *http.Request) error {
	local, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	overUnix := local != nil && local.Network() == "unix"
	client, _ := netip.ParseAddrPort(r.RemoteAddr)
	if !overUnix && !client.Addr().IsLoopback() {
		return peer.Refusal("the peer is neither a loopback address nor a Unix socket")
	}
	if name := forwardingHeader(r.Header); name != "" {
		return peer.Refusal("the request has the forwarding header " + name + ", so it came through a proxy")
	}
	if !r.ProtoAtLeast(1, 1) {
		return peer.Refusal("the request is HTTP/1.0, which is what a proxy such as nginx sends")
	}
	if !isLocalHost(r.Host) {
		return peer.Refusal("the Host header is neither localhost nor a loopback address")
	}
	if conn, ok := r.Context().Value(socketConnKey{}).(*net.UnixConn); ok {
		return g.peers.Conn(conn)
	}
	if overUnix {
		// That vouches only for connections that are open, and a request can outlive its own.
		return errors.Join(g.peers.Unix(local.String()), r.Context().Err())
	}
	var server netip.AddrPort
	if local != nil {
		server, _ = netip.ParseAddrPort(local.String())
	}
	return g.peers.TCP(r.Context(), client, server)
}

// forwardingHeader returns the name of a header that proxies and tunnels add, or "".
func forwardingHeader(h http.Header) string {
	for name := range h {
		lower := strings.ToLower(name)
		if lower == "via" || strings.Contains(lower, "forwarded") || strings.HasSuffix(lower, "-ip") ||
			strings.HasPrefix(lower, "x-envoy-") || strings.HasPrefix(lower, "x-original-") {
			return name
		}
	}
	return ""
}

// isLocalHost refuses any name that DNS could point at loopback, which is how a web
// page would otherwise become our own origin.
func isLocalHost(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	ip, _ := netip.ParseAddr(name)
	return ip.IsLoopback() || strings.EqualFold(name, "localhost")
}
