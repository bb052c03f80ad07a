package diaghttp

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"syscall"

	"github.com/diagpipe/diagpipe/internal/serve/config"
	"github.com/diagpipe/diagpipe/internal/serve/peer"
)

// guard decides who gets in. Every request passes it before it is routed, so a
// refused caller cannot even learn which routes exist. A refusal names the check
// that failed, and holds nothing that the caller did not send.
type guard struct {
	hasToken   bool
	emptyToken bool
	tokenHash  [sha256.Size]byte // hashes compare in constant time whatever the lengths
	authorizer func(*http.Request) error
}

func newGuard(cfg *config.Server) guard {
	return guard{
		hasToken:   cfg.HasToken,
		emptyToken: cfg.HasToken && cfg.Token == "",
		tokenHash:  sha256.Sum256([]byte(cfg.Token)),
		authorizer: cfg.Authorizer,
	}
}

// rule names the rule in force, for /info.
func (g *guard) rule() string {
	switch {
	case g.hasToken && g.authorizer != nil:
		return "token and authorizer"
	case g.hasToken:
		return "token"
	case g.authorizer != nil:
		return "authorizer"
	}
	return "local"
}

// admit returns why r is refused, or nil. page says that r asks for the dashboard's page.
func (g *guard) admit(r *http.Request, page bool) error {
	// The origin comes first, so that another site cannot make a browser ask for the token.
	if err := checkOrigin(r, page); err != nil {
		return err
	}
	if !g.hasToken && g.authorizer == nil {
		return checkLocal(r)
	}
	if g.hasToken {
		if err := g.checkToken(r); err != nil {
			return err
		}
	}
	// The authorizer's error was written for the host, and may say anything.
	if g.authorizer != nil && g.authorizer(r) != nil {
		return statusErrorf(http.StatusForbidden, "the host's authorizer refused this request; send the credentials that it expects")
	}
	return nil
}

func (g *guard) checkToken(r *http.Request) error {
	const how = "send it as Authorization: Bearer TOKEN, or as the Basic password (curl -u :TOKEN, or http://:TOKEN@host/); it is never read from the query"
	if g.emptyToken {
		return statusErrorf(http.StatusForbidden, "this server is shut, because its token is empty; give diag.WithToken a token that is not")
	}
	_, token, _ := r.BasicAuth()
	if scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		token = strings.TrimSpace(bearer)
	}
	if token == "" {
		return statusErrorf(http.StatusUnauthorized, "this server needs a token; %s", how)
	}
	if hash := sha256.Sum256([]byte(token)); subtle.ConstantTimeCompare(hash[:], g.tokenHash[:]) != 1 {
		return statusErrorf(http.StatusUnauthorized, "the token is wrong; %s", how)
	}
	return nil
}

// checkLocal is the rule for a server with no credentials: the same user or root,
// on this machine, connected directly.
func checkLocal(r *http.Request) error {
	local, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	overUnix := local != nil && local.Network() == "unix"
	client, _ := netip.ParseAddrPort(r.RemoteAddr)
	if !overUnix && !client.Addr().IsLoopback() {
		return notLocal("the peer is neither a loopback address nor a Unix socket")
	}
	if name := forwardingHeader(r.Header); name != "" {
		return notLocal("the request has the forwarding header " + name + ", so it came through a proxy")
	}
	if !r.ProtoAtLeast(1, 1) {
		return notLocal("the request is HTTP/1.0, which is what a proxy such as nginx sends")
	}
	if !isLocalHost(r.Host) {
		return notLocal("the Host header is neither localhost nor a loopback address")
	}

	var trusted bool
	var err error
	if overUnix {
		trusted, err = peer.TrustedUnix(local.String())
		// That vouches only for connections that are open, and over HTTP/2 a request
		// can outlive its own.
		if gone := r.Context().Err(); gone != nil {
			return gone
		}
	} else {
		var server netip.AddrPort
		if local != nil {
			server, _ = netip.ParseAddrPort(local.String())
		}
		trusted, err = peer.TrustedTCP(client, server)
	}
	switch {
	case trusted, errors.Is(err, errors.ErrUnsupported):
		return nil
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
		return statusErrorf(http.StatusServiceUnavailable, "this process has run out of file descriptors, and needs one to check which user is calling. "+
			"That may be the incident itself: see what it has open with ls -l /proc/PID/fd, raise its limit with prlimit --pid PID --nofile=N, or try again")
	case errors.Is(err, peer.ErrUnmapped):
		return notLocal(err.Error() + ", so the peer may be anybody")
	case err != nil:
		return notLocal("the kernel could not say which user the peer's socket belongs to")
	case overUnix:
		return notLocal("a client of this Unix socket belongs to another user")
	}
	return notLocal("the peer's socket belongs to another user")
}

func notLocal(cause string) error {
	return statusErrorf(http.StatusForbidden, "%s. With no token, only this process's user or root may call, from this machine and directly. "+
		"To call in any other way, start the process with DIAG_TOKEN=secret or pass diag.WithToken, then send Authorization: Bearer secret", cause)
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
