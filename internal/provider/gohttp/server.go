package gohttp

import (
	"context"
	"net/http"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// serverLinks is how many cancellable contexts net/http puts between its base context and a handler:
// one for the connection and one for the request. Any others belong to middleware outside ours.
type serverLinks uint8

var usualServer, upgradedServer = serverLinks(2).whyCanceled, serverLinks(3).whyCanceled

func serverOf(r *http.Request) activity.ServerJudge {
	if r.ProtoMajor == 2 && r.TLS == nil { // the connection began as HTTP/1
		return upgradedServer
	}
	return usualServer
}

func (own serverLinks) whyCanceled(served context.Context, origin rt.ContextLink, after time.Duration) (reason event.CancelReason, guess bool) {
	depth := 0
	for link, ok := origin, true; ok && link.Parent.Value(http.LocalAddrContextKey) != nil; link, ok = rt.NearestLink(link.Parent) {
		depth++
	}
	server, _ := served.Value(http.ServerContextKey).(*http.Server)
	if depth > int(own) || server == nil {
		return event.UnknownReason, false
	}
	if depth == 0 {
		return event.BaseEnded, false
	}
	// The server's clocks start a little before the handler does.
	passed := func(limit time.Duration) bool { return limit > 0 && after >= limit-limit/10 }
	if passed(server.WriteTimeout) || passed(server.ReadTimeout) {
		return event.ServerTimeout, true
	}
	return event.ClientHungUp, false
}
