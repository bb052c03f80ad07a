package diaghttp

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/diag/sampler"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/provider/goheap"
	"github.com/diagpipe/diagpipe/internal/provider/gowall"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

// sampleRetain is small because a profile adds samples up as they come. It only has
// to cover the time that the request's goroutine may wait for a CPU.
const sampleRetain = 8 << 20

func sampleRoutes() []route {
	return []route{{
		method: http.MethodGet, path: "/sample", summary: "Sample stacks for a while, and return the profile.",
		params: slices.Concat([]param{
			{name: "mode", kind: choiceKind("cpu", "wall", "alloc", "live"), def: "cpu",
				summary: "cpu samples running code; wall, where goroutines spend elapsed time; alloc, where memory is allocated; live, where what is still in use was."},
			durationParam("10s"),
			{name: "hz", kind: intKind(1, maxHz), def: "1000", summary: "Samples a second, for cpu and wall."},
			{name: "engine", kind: textKind(), summary: "signal, perf or pprof for cpu; trace or snapshot for wall. By default, the best that works."},
		}, exportParams("pprof")),
		produces: formatTypes(), handle: serveSample,
	}, {
		method: http.MethodGet, path: "/sample/status", summary: "What the sampling thread is doing, and the reason for each fallback.",
		returns: sampleStatus{}, quick: true, handle: serveSampleStatus,
	}}
}

func serveSample(c *call) error {
	filter := pipe.Filter{Name: "go.cpu", Arguments: map[string]string{"hz": strconv.FormatInt(arg[int64](c, "hz"), 10)}}
	switch arg[string](c, "mode") {
	case "wall":
		// A session defaults to the engine that is live; a profile can wait for the best.
		filter.Name, filter.Arguments["engine"] = "go.wall", "auto"
	case "alloc", "live":
		filter = pipe.Filter{Name: goheap.Name, Arguments: map[string]string{}}
	}
	duration := arg[time.Duration](c, "duration")
	if c.given("engine") {
		filter.Arguments["engine"] = strings.ToLower(arg[string](c, "engine"))
	} else if duration == 0 && filter.Name == "go.cpu" {
		filter.Arguments["engine"] = "perf" // by name, so that its absence is an error and not an empty profile
	}
	return c.recordAndExport(session.Config{
		Kind: "sample", Filters: []pipe.Filter{filter}, Duration: duration, Retain: sampleRetain, LongLived: duration == 0,
	})
}

type sampleStatus struct {
	pipe.SamplerStatus
	Wall gowall.Status `json:"wall"`
}

func serveSampleStatus(c *call) error {
	status := sampleStatus{sampler.Status(pipe.Key{}), gowall.ReadStatus()}
	// The trace engine takes CPU samples too, and those alone do not make the mode cpu.
	cpuListeners := 0
	for _, engine := range status.Engines {
		cpuListeners += engine.Sessions
	}
	for _, use := range status.Wall.Uses {
		if use.Engine == "trace" {
			cpuListeners--
		}
	}
	if uses := status.Wall.Uses; len(uses) > 0 && cpuListeners <= 0 {
		status.Mode, status.Engine, status.Hz = "wall", uses[0].Engine, uses[0].Hz
	}
	return c.reply(status)
}
