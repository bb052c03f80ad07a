package diaghttp

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/diagpipe/diagpipe/internal/export"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/parse"
)

// allRoutes is the table that the router and /openapi.json are both made from.
func allRoutes() []route {
	return slices.Concat(
		dashboardRoutes(),
		infoRoutes(),
		sessionRoutes(),
		onRecordings(recordingInfoRoute(), eventsRoute(), downloadRoute(), densityRoute()),
		traceRoutes(),
		triggerRoutes(),
		captureRoutes(),
		sampleRoutes(),
		pprofRoutes(),
		explainRoutes(),
		heapRoutes(),
		goroutineRoutes(),
		descriptorRoutes(),
		diagnoseRoutes(),
		openAPIRoutes(),
	)
}

// route declares one method on one path.
type route struct {
	method  string
	path    string // below the prefix, in chi's syntax: /sessions/{id}
	summary string
	params  []param
	handle  func(*call) error

	// What a success looks like.
	status   int      // 0 is 200
	returns  any      // a value of the type that is sent as JSON, if any is
	produces []string // other content types

	// quick marks a GET that starts nothing and takes no time, so that HEAD may run its
	// handler. For any other route, HEAD only checks the parameters and the recording.
	quick bool
	// anyParams lets undeclared parameters by, as links to a page pick them up.
	anyParams bool
	// find is set by onRecordings.
	find func(*call) (*source, error)
}

func (rt *route) successStatus() int { return cmp.Or(rt.status, http.StatusOK) }

// routed carries a call through chi, and the handler's error back.
type routed struct {
	*call
	err error
}

type routedKey struct{}

func newRouter(routes []route) *chi.Mux {
	adapt := func(handle func(*call) error) http.HandlerFunc {
		return func(_ http.ResponseWriter, r *http.Request) {
			c := r.Context().Value(routedKey{}).(*routed)
			c.r = r
			c.err = handle(c.call)
		}
	}
	router := chi.NewMux()
	for i := range routes {
		router.Method(routes[i].method, routes[i].path, adapt(routes[i].serve))
	}
	router.NotFound(adapt(serveUnrouted))
	router.MethodNotAllowed(adapt(serveUnrouted))
	return router
}

func (s *Server) dispatch(c *call) error {
	// A context of our own hides the host's, if the host routes with chi too.
	routing := chi.NewRouteContext()
	routing.RoutePath = c.path
	if c.r.Method == http.MethodHead {
		routing.RouteMethod = http.MethodGet
	}
	carrier := &routed{call: c}
	ctx := context.WithValue(context.WithValue(c.ctx, chi.RouteCtxKey, routing), routedKey{}, carrier)
	// A clone, since chi writes path values into the request and the host's are not ours to change.
	s.router.ServeHTTP(c.w, c.r.Clone(ctx))
	return carrier.err
}

func (rt *route) serve(c *call) error {
	c.route = rt
	if !rt.anyParams {
		pairs, err := c.input()
		if err != nil {
			return err
		}
		for _, p := range pairs {
			if strings.EqualFold(p.key, "format") && p.value != "" {
				c.wantsPprof = strings.EqualFold(p.value, "pprof")
			}
		}
		if c.args, err = bind(rt.params, pairs); err != nil {
			return cmp.Or(rt.meantPost(c, pairs), err)
		}
	}
	if c.r.Method == http.MethodHead && !rt.quick {
		return rt.serveHead(c)
	}
	return rt.handle(c)
}

// meantPost returns the error for a GET of a list with the parameters that would add to it.
func (rt *route) meantPost(c *call, pairs []pair) error {
	if rt.method != http.MethodGet || len(rt.params) > 0 {
		return nil
	}
	for i := range c.server.routes {
		if post := &c.server.routes[i]; post.method == http.MethodPost && post.path == rt.path {
			if _, err := bind(post.params, pairs); err == nil {
				return fault.Invalid.Errorf("GET %s only lists, and takes no parameter such as %s; to start one, send the same with POST (curl -X POST)", rt.path, parse.Quote(pairs[0].key))
			}
		}
	}
	return nil
}

func (rt *route) serveHead(c *call) error {
	if rt.find != nil {
		if _, err := rt.find(c); err != nil {
			return err
		}
	}
	contentType := jsonType
	if format, ok := c.args["format"].value.(*export.Format); ok {
		contentType = format.ContentType
	} else if len(rt.produces) > 0 {
		contentType = rt.produces[0]
	}
	c.w.Header().Set("Content-Type", contentType)
	return c.replyEmpty()
}

// serveUnrouted serves a file of the dashboard, or says what would have matched.
func serveUnrouted(c *call) error {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
		if c.server.router.Match(chi.NewRouteContext(), method, c.path) {
			allowed = append(allowed, method)
		}
	}
	content, isFile := dashboardFile(c.path)
	if isFile {
		if c.r.Method == http.MethodGet || c.r.Method == http.MethodHead {
			return c.sendFile(c.path, content)
		}
		allowed = []string{http.MethodGet}
	}
	if len(allowed) > 0 {
		err := statusErrorf(http.StatusMethodNotAllowed, "%s does not take that method; use %s", parse.Quote(c.path), strings.Join(allowed, " or "))
		if allowed[0] == http.MethodGet {
			allowed = slices.Insert(allowed, 1, http.MethodHead)
		}
		c.w.Header().Set("Allow", strings.Join(allowed, ", "))
		return err
	}
	if near := nearestPath(c.path, c.server.routes); near != "" {
		return fault.NotFound.Errorf("there is no route %s; did you mean %s? /openapi.json lists them all", parse.Quote(c.path), parse.Quote(near))
	}
	return fault.NotFound.Errorf("there is no route %s; /openapi.json lists them all. If that path still has the host's prefix, pass it to diag.WithPrefix", parse.Quote(c.path))
}

// nearestPath compares p with the routes of its own depth, their wildcards filled in from p.
func nearestPath(p string, routes []route) string {
	typed := strings.Split(p, "/")
	var candidates []string
	for i := range routes {
		segments := strings.Split(routes[i].path, "/")
		if len(segments) != len(typed) || routes[i].path == "/" {
			continue
		}
		for j, segment := range segments {
			if strings.HasPrefix(segment, "{") {
				segments[j] = typed[j]
			}
		}
		candidates = append(candidates, strings.Join(segments, "/"))
	}
	return parse.Nearest(p, candidates)
}
