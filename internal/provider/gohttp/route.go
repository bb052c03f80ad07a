package gohttp

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-chi/chi/v5"

	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/secret"
)

// mounted holds the routers that diagpipe is mounted on. Where other middleware
// stands between ours and the router, one of them is most likely that router.
var mounted struct {
	sync.Mutex                        // for writers
	routers    atomic.Pointer[[]*any] // replaced, never changed
}

// AddRouter offers a router to middleware that cannot see its own, until forget
// is called.
func AddRouter(router any) (forget func()) {
	set := func(present bool) {
		mounted.Lock()
		defer mounted.Unlock()
		var list []*any
		if old := mounted.routers.Load(); old != nil {
			list = slices.DeleteFunc(slices.Clone(*old), func(r *any) bool { return r == &router })
		}
		if present {
			list = append(list, &router)
		}
		mounted.routers.Store(&list)
	}
	set(true)
	return func() { set(false) }
}

// findRoute returns the route that r is about to take through next, or "".
// It serves the routers that a [dispatcher] cannot, which then search again.
func findRoute(next any, r *http.Request) string {
	if rctx := chi.RouteContext(r.Context()); rctx != nil && rctx.Routes != nil {
		next = rctx.Routes // we are inside chi, and this is its outermost router
	}
	if route, isRouter := ask(next, r); isRouter {
		return route
	}
	if r.Pattern != "" { // we are inside a ServeMux
		return withoutMethod(r.Pattern)
	}
	if routers := mounted.routers.Load(); routers != nil {
		for _, router := range *routers {
			// A catch-all is no sign that the request is bound for this router.
			if route, _ := ask(*router, r); route != "" && route != "/" && route != "/*" {
				return route
			}
		}
	}
	return ""
}

var chiContexts = sync.Pool{New: func() any { return chi.NewRouteContext() }}

// maxNesting ends the search in a router that is mounted on itself.
const maxNesting = 8

// ask returns the route that h gives r, following routers inside routers.
func ask(h any, r *http.Request) (route string, isRouter bool) {
	for range maxNesting {
		switch router := h.(type) {
		case *http.ServeMux:
			var pattern string
			h, pattern = router.Handler(r)
			route, isRouter = withoutMethod(pattern), true
			if r.Method == http.MethodConnect && route == r.URL.Path+"/" {
				return "", true // a redirect, whose "pattern" is the client's path
			}
		case chi.Routes:
			rctx := chiContexts.Get().(*chi.Context)
			rctx.Reset()
			route = router.Find(rctx, r.Method, cmp.Or(r.URL.RawPath, r.URL.Path, "/"))
			chiContexts.Put(rctx)
			if len(route) > 1 {
				route = strings.TrimSuffix(route, "/") // as chi spells it once it has routed
			}
			return route, true
		default:
			return route, isRouter
		}
	}
	return route, isRouter
}

// routeTaken returns the route that a router has left on r, whose pattern was
// before on the way in; or "".
func routeTaken(r *http.Request, before string) string {
	if r.Pattern != before {
		return secret.Label(withoutMethod(r.Pattern)) // a webhook's pattern may be its token
	}
	return ""
}

// finalRoute chooses between the route that was foreseen for a request and the
// one that a router left on it. An inner router that got a copy of the request has
// left nothing, so what is there may be only the subtree that it is mounted on.
func finalRoute(a *activity.Activity, taken string) string {
	route, explicit := a.Route()
	if explicit || taken == "" || isSubtree(taken) && strings.HasPrefix(route, strings.TrimSuffix(taken, "*")) {
		return route
	}
	return taken
}

// isSubtree reports whether a route matches all the paths below it.
func isSubtree(route string) bool {
	return strings.HasSuffix(route, "/") || strings.HasSuffix(route, "/*")
}

// withoutMethod turns "GET /orders/{id}" into "/orders/{id}".
func withoutMethod(pattern string) string {
	start := 0
	for i := 0; i < len(pattern) && pattern[i] != '/'; i++ {
		if pattern[i] == ' ' || pattern[i] == '\t' {
			start = i + 1
		}
	}
	return pattern[start:]
}
