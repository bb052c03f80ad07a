package diaghttp

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/serve/config"
	"github.com/diagpipe/diagpipe/internal/store/fileset"
)

// viewTurn is how long an export waits for its turn in a viewer. Nobody is harmed by the
// wait, and one reading of a large file takes seconds.
const viewTurn = 2 * time.Minute

// NewViewer returns the server behind diagpipe view. It offers the recordings that fill
// adds as its captures, and refuses every route that needs a process or changes anything.
func NewViewer(cfg config.Server, fill func(*fileset.Set) error) (*Server, error) {
	s, err := New(cfg)
	if err != nil {
		return nil, err
	}
	s.guard.peers.AllowChildren = true // it starts the browser, and fetches nothing for anybody
	s.files = &fileset.Set{Budget: s.store.Limit().Reads(), Indexed: true}
	if err := fill(s.files); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	served, refused := viewRoutes(s.routes)
	s.routes, s.router, s.timing.turn = served, newRouter(slices.Concat(served, refused)), viewTurn
	return s, nil
}

// viewRoutes sorts a server's routes for a viewer. One that it does not know is refused.
func viewRoutes(all []route) (served, refused []route) {
	for _, rt := range all {
		switch name := rt.method + " " + rt.path; {
		case name == "GET /", name == "GET /openapi.json":
		case name == "GET /info":
			rt.handle = serveViewInfo
		case name == "GET /captures":
			rt.handle = serveFiles
		case name == "GET /captures/{id}":
			rt.handle = serveFile
		case strings.HasPrefix(name, "GET /captures/{id}/") && rt.find != nil:
			rt.find = findFile
		default:
			refused = append(refused, route{method: rt.method, path: rt.path, quick: true, anyParams: true, handle: refuseInView})
			continue
		}
		served = append(served, rt)
	}
	return served, refused
}

func refuseInView(c *call) error {
	if strings.HasPrefix(c.path, "/captures/") && c.route.method != http.MethodGet {
		c.w.Header().Set("Allow", "GET, HEAD")
		return statusErrorf(http.StatusMethodNotAllowed, "diagpipe view only reads, and never deletes or changes a file")
	}
	below := "/captures/" + c.server.files.Recordings[0].ID
	instead := "GET /captures lists the recordings"
	switch {
	case slices.ContainsFunc(c.server.routes, func(rt route) bool { return rt.path == "/captures/{id}"+c.path }):
		instead = "ask a recording instead, as in " + below + c.path
	case c.path == "/sample" || strings.HasPrefix(c.path, "/pprof"):
		instead = "ask a recording instead, as in " + below + "/trace?format=pprof"
	}
	return fault.Unavailable.Errorf("%s needs a live process, and this is diagpipe view, which shows files; %s", parse.Quote(c.path), instead)
}

func serveViewInfo(c *call) error {
	info := c.info()
	info.View, info.Process, info.Goroutines, info.GOMAXPROCS = true, c.server.files.Recordings[0].Process, 0, 0
	return c.reply(info)
}

func serveFiles(c *call) error { return c.reply(c.server.files.Listing()) }

func serveFile(c *call) error {
	r, err := c.namedFile()
	if err != nil {
		return err
	}
	return c.reply(r.Capture)
}

func (c *call) namedFile() (*fileset.Recording, error) {
	if r := c.server.files.Find(c.pathValue("id")); r != nil {
		return r, nil
	}
	return nil, fault.NotFound.Errorf("there is no recording %s among those that diagpipe view was given; GET /captures lists them", parse.Quote(c.pathValue("id")))
}

func findFile(c *call) (*source, error) {
	r, err := c.namedFile()
	if err != nil {
		return nil, err
	}
	if r.Source == nil {
		return nil, errors.New("the recording cannot be read: " + r.Error)
	}
	return &source{id: r.ID, end: r.To, Source: r.Source, stored: r.Stored}, nil
}
