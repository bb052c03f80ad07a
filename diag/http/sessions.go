package diaghttp

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/query"
	"github.com/diagpipe/diagpipe/internal/serve/config"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

func sessionRoutes() []route {
	return []route{{
		method: http.MethodPost, path: "/sessions", summary: "Start a session.",
		params: append(sessionParams("10m"), param{name: "shared", kind: boolKind(),
			summary: "If a shared session of this name runs, answer with that one, and 200. It pauses go.sched and go.cpu after 10 s with no reader."}),
		status: http.StatusCreated, returns: session.Status{}, handle: startSession,
	}, {
		method: http.MethodGet, path: "/sessions", summary: "List this server's sessions, running and stopped.",
		returns: sessionList{}, quick: true, handle: listSessions,
	}, {
		method: http.MethodGet, path: "/sessions/{id}", summary: "A session's state and counts.",
		returns: session.Status{}, quick: true,
		handle: withSession(func(c *call, s *session.Session) error { return c.reply(s.Status()) }),
	}, {
		method: http.MethodPost, path: "/sessions/{id}/stop", summary: "Stop a session, free its slot and keep its recording.",
		returns: session.Status{},
		handle: withSession(func(c *call, s *session.Session) error {
			s.Stop(session.ReasonStopped)
			return c.reply(s.Status())
		}),
	}, {
		method: http.MethodDelete, path: "/sessions/{id}", summary: "Stop a session and free everything.",
		status: http.StatusNoContent,
		handle: withSession(func(c *call, s *session.Session) error {
			s.Delete()
			return c.replyEmpty()
		}),
	}, addSamplesRoute()}
}

func withSession(handle func(*call, *session.Session) error) func(*call) error {
	return func(c *call) error {
		sess, err := c.server.store.Get(c.pathValue("id"))
		if err != nil {
			return err
		}
		return handle(c, sess)
	}
}

// providersParam declares providers, which gives a []pipe.Filter.
func providersParam(def string) param {
	return param{name: "providers", kind: providersKind(), def: def,
		summary: `What to record: Name[:keywords[:level[:key=value;key=value]]] with commas between, or a JSON list of {"name","keywords","level","arguments"}. Names ignore case and may hold *. @request, @call, @log, @counters and @sample take the events of that role from every provider.`}
}

// durationParam declares duration and its other names. It gives 0 for forever.
func durationParam(def string) param {
	// seconds comes last and so wins, since go tool pprof adds it to whatever was typed.
	return param{name: "duration", aliases: []string{"durationSeconds", "seconds"}, kind: lifetimeKind(), def: def,
		summary: "How long to record: 30s, 1m30s, a number of seconds, hh:mm:ss, dd:hh:mm:ss, or forever."}
}

// sessionParams declares what [call.sessionConfig] reads.
func sessionParams(duration string) []param {
	return []param{
		providersParam(config.DefaultProviders),
		durationParam(duration),
		{name: "idle", kind: durationKind(), summary: "Delete the session once it has had no reader for this long."},
		{name: "buffer", kind: sizeKind(), summary: "Room for events not yet collected, 8MiB by default. When it is full, new events are dropped and counted."},
		{name: "retain", kind: sizeKind(), summary: "Room for collected events, 32MiB by default. When it is full, the oldest are evicted and counted."},
		{name: "name", kind: textKind(), summary: "A label for the session."},
		{name: "stopOn", kind: conditionKind(), summary: "A condition that ends the session, such as go.http/Request duration > 500ms."},
		{name: "bufferSizeInMB", kind: intKind(1, 1024), summary: "dotnet-monitor's name for buffer, in MiB."},
		{name: "requestRundown", kind: boolKind(), summary: "Taken from dotnet-monitor's clients and not needed: stacks always carry their names."},
	}
}

func (c *call) sessionConfig(kind string) (session.Config, error) {
	cfg := session.Config{
		Kind:     kind,
		Name:     arg[string](c, "name"),
		Filters:  arg[[]pipe.Filter](c, "providers"),
		Duration: arg[time.Duration](c, "duration"),
		Idle:     arg[time.Duration](c, "idle"),
		Buffer:   cmp.Or(arg[int64](c, "buffer"), arg[int64](c, "bufferSizeInMB")<<20),
		Retain:   arg[int64](c, "retain"),
	}
	cfg.LongLived = cfg.Duration == 0 // so that it leaves the runtime's profiler to the host
	if stopOn := arg[*query.Condition](c, "stopOn"); stopOn != nil {
		cfg.StopOn = stopOn.Match
	}
	return cfg, c.checkCanOccur("stopOn", cfg.Filters)
}

// checkCanOccur refuses a condition that a new session could never meet, rather than
// let its client wait to find out.
func (c *call) checkCanOccur(name string, filters []pipe.Filter) error {
	if condition := arg[*query.Condition](c, name); condition != nil && !canOccur(condition, filters) {
		return fault.Invalid.Errorf("%s: the session would never see %s, since its providers do not take that event; add it to providers", name, parse.Quote(condition.String()))
	}
	return nil
}

// canOccur reports whether a session with these filters could see the condition's
// event.
func canOccur(condition *query.Condition, filters []pipe.Filter) bool {
	for _, provider := range eventpipe.Describe(pipe.Key{}) {
		for _, e := range provider.Events {
			if condition.Applies(e.Schema) && parse.Passes(filters, e.Schema) {
				return true
			}
		}
	}
	return false
}

func startSession(c *call) error {
	cfg, err := c.sessionConfig("session")
	if err != nil {
		return err
	}
	var sess *session.Session
	started := true
	if arg[bool](c, "shared") {
		sess, started, err = c.server.store.Join(cfg)
	} else {
		sess, err = c.server.store.Start(cfg)
	}
	if err != nil {
		return err
	}
	c.locate(sess.ID())
	if !started {
		c.w.Header().Set("Content-Type", jsonType)
		return c.encode(http.StatusOK, sess.Status())
	}
	return c.reply(sess.Status())
}

type sessionList struct {
	Sessions   []session.Status `json:"sessions"`
	AllowWrite string           `json:"allowWrite"` // the process's mask of slots that take writes
	Capacity   int              `json:"capacity"`
}

func listSessions(c *call) error {
	list := sessionList{Sessions: []session.Status{}, Capacity: pipe.Slots}
	for _, sess := range c.server.store.List() {
		list.Sessions = append(list.Sessions, sess.Status())
	}
	list.AllowWrite = fmt.Sprintf("%#x", eventpipe.AllowWrite(pipe.Key{}))
	return c.reply(list)
}
