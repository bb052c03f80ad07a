package diaghttp

import (
	"cmp"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/web"
)

// The host may nest us under more path, and a proxy may add or strip some, so the
// address that the client used is never known. Requests are therefore matched by
// what follows the prefix, and every address that we give out is relative.

// localPath returns the part of the request's path that names one of our routes.
func localPath(r *http.Request, prefix string) string {
	rest, found := cutPrefix(r.URL.Path, prefix)
	if !found {
		// The host has stripped the prefix, or routed us under one of its own.
		if routed := chi.RouteContext(r.Context()); routed != nil && routed.RoutePath != "" {
			rest = routed.RoutePath
		} else if i := strings.IndexByte(r.Pattern, '/'); i >= 0 && strings.HasSuffix(r.Pattern, "/") {
			rest = strings.TrimPrefix(rest, r.Pattern[i:])
		}
	}
	return path.Clean("/" + rest)
}

// ExactPaths returns a ServeMux pattern for each route and file of a method, below the prefix.
func (s *Server) ExactPaths(key pipe.Key, method string) (paths []string) {
	for i := range s.routes {
		if rt := &s.routes[i]; rt.method == method && rt.path == "/" {
			paths = append(paths, "/{$}")
		} else if rt.method == method {
			paths = append(paths, rt.path, rt.path+"/{$}")
		}
	}
	_ = fs.WalkDir(web.Files(key), ".", func(name string, file fs.DirEntry, _ error) error {
		if !file.IsDir() && method == http.MethodGet {
			paths = append(paths, "/"+name)
		}
		return nil
	})
	slices.Sort(paths)
	return slices.Compact(paths)
}

// cutPrefix returns what follows the first whole segments of p that spell prefix,
// or else all of p.
func cutPrefix(p, prefix string) (rest string, found bool) {
	if prefix == "" {
		return p, false
	}
	if _, rest, found = strings.Cut(p+"/", prefix+"/"); found {
		return rest, true
	}
	return p, false
}

// sentPath returns the path as it arrived, before any middleware rewrote it.
func (c *call) sentPath() string {
	if sent, err := url.ParseRequestURI(c.r.RequestURI); err == nil {
		return cmp.Or(sent.EscapedPath(), "/")
	}
	return c.r.URL.EscapedPath()
}

// locate sets Location to the item of that id, below the collection that was posted to.
func (c *call) locate(id string) {
	start := "./"
	if strings.HasSuffix(c.sentPath(), "/") {
		start = "../"
	}
	c.w.Header().Set("Location", start+path.Base(c.path)+"/"+url.PathEscape(id))
}

// redirectToSlash sends the client to the same address with a slash at its end, if it
// has none, and reports whether it did. A page's relative links need the slash.
func (c *call) redirectToSlash() bool {
	sent := c.sentPath()
	if strings.HasSuffix(sent, "/") {
		return false
	}
	target := "./" + path.Base(sent) + "/"
	if c.r.URL.RawQuery != "" {
		target += "?" + c.r.URL.RawQuery
	}
	c.w.Header().Set("Location", target)
	c.w.WriteHeader(http.StatusTemporaryRedirect)
	return true
}
