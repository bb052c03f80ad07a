package activity

import (
	"hash/maphash"
	"strings"
	"sync/atomic"

	"github.com/diagpipe/diagpipe/internal/secret"
)

func (n *Name) hideSecrets() {
	masksPath := true
	if n.Kind == Request && len(n.Route) <= maxCheckedRoute {
		checked := checkRoute(n.Route)
		n.Route, masksPath = checked.shown, checked.masksPath
	} else if isHost := n.Kind == Client && n.Method != ""; !isHost && n.Kind != Span {
		n.Route = secret.Label(n.Route)
	}
	if !n.WholePath {
		n.Path = secret.Path(n.Path)
	}
	if masksPath {
		n.Path = n.pathOn(n.Route)
	}
}

// checkedRoute is what a search of a request's route for secrets found.
type checkedRoute struct {
	given, shown string
	masksPath    bool // one of its wildcards has a secret's name
}

const maxCheckedRoute = 256

// checkedRoutes spares most requests that search. A route replaces any other of the same hash.
var (
	checkedRoutes [1024]atomic.Pointer[checkedRoute]
	routeSeed     = maphash.MakeSeed()
)

func checkRoute(route string) *checkedRoute {
	place := &checkedRoutes[maphash.String(routeSeed, route)%uint64(len(checkedRoutes))]
	c := place.Load()
	if c == nil || c.given != route {
		route = strings.Clone(route) // it may lie in a buffer that its server reuses
		shown := secret.Label(route)
		c = &checkedRoute{route, shown, secret.Wildcards(shown, shown) != shown}
		place.Store(c)
	}
	return c
}

// pathOn returns the path as it may be shown once its route is known.
func (n *Name) pathOn(route string) string {
	if n.WholePath {
		return n.Path
	}
	return secret.Wildcards(route, n.Path)
}

// PathOn returns a's path without its secrets, given the route that it took.
func (a *Activity) PathOn(route string) string {
	n := a.current()
	if route == n.Route {
		return n.Path
	}
	return n.pathOn(route)
}
