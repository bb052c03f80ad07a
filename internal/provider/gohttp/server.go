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

// servers describes net/http to the requests that share a way to find their route.
type servers struct{ usual, upgraded activity.Server }

func newServers(find activity.RouteFinder) *servers {
	return &servers{
		usual:    activity.Server{FindRoute: find, WhyCanceled: serverLinks(2).whyCanceled},
		upgraded: activity.Server{FindRoute: find, WhyCanceled: serverLinks(3).whyCanceled},
	}
}

// routedFirst serves the requests whose route is known as they begin.
var routedFirst = newServers(nil)

func (s *servers) of(r *http.Request) *activity.Server {
	if r.ProtoMajor == 2 && r.TLS == nil { // the connection began as HTTP/1
		return &s.upgraded
	}
	return &s.usual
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
