package diaghttp

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"

	"github.com/diagpipe/diagpipe/internal/serve/config"
	"github.com/diagpipe/diagpipe/internal/serve/peer"
)

// guard decides who gets in. Every request passes it before it is routed, so a
// refused caller cannot even learn which routes exist. A refusal names the check
// that failed, and holds nothing that the caller did not send.
type guard struct {
	hasToken    bool
	emptyToken  bool
	hasFallback bool              // the token is only for callers whom the local rule refuses
	tokenHash   [sha256.Size]byte // hashes compare in constant time whatever the lengths
	authorizer  func(*http.Request) error
	peers       *peer.Checker
}

func newGuard(cfg *config.Server) guard {
	g := guard{
		hasToken:    cfg.HasToken,
		emptyToken:  cfg.HasToken && cfg.Token == "",
		hasFallback: !cfg.HasToken && cfg.Authorizer == nil && cfg.FallbackToken != "",
		tokenHash:   sha256.Sum256([]byte(cfg.Token)),
		authorizer:  cfg.Authorizer,
		peers:       new(peer.Checker),
	}
	if g.hasFallback {
		g.tokenHash = sha256.Sum256([]byte(cfg.FallbackToken))
	}
	return g
}

// rule names the rule that let r in, for /info.
func (g *guard) rule(r *http.Request) string {
	switch {
	case g.hasToken && g.authorizer != nil:
		return "token and authorizer"
	case g.hasToken, g.hasFallback && g.checkToken(r) == nil:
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
		return g.admitLocal(r, page)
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
