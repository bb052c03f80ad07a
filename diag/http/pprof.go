package diaghttp

import (
	"cmp"
	"io"
	"math"
	"mime"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/serve/pprofcompat"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

const (
	pprofBinaryType = "application/octet-stream"
	pprofTextType   = "text/plain; charset=utf-8"
	pprofIndexType  = "text/html; charset=utf-8"

	// maxSymbolBytes is room for every address in a large profile.
	maxSymbolBytes = 2 << 20
)

// pprofRoutes stand in for net/http/pprof. Each takes debug, gc and seconds even where
// they mean nothing, since links and scrapers that were made for it send them anyway.
func pprofRoutes() []route {
	common := func(seconds string) []param {
		return []param{
			{name: "seconds", aliases: []string{"duration"}, kind: durationKind(), summary: seconds},
			{name: "debug", kind: intKind(0, math.MaxInt32), summary: "Above 0, text in place of a binary profile, where the profile has such a form."},
			{name: "gc", kind: intKind(0, math.MaxInt32), summary: "Above 0, collect garbage before reading heap or allocs."},
		}
	}
	symbol := route{
		method: http.MethodGet, path: "/pprof/symbol", summary: "Function names for the addresses in the query or body, joined by +.",
		anyParams: true, produces: []string{pprofTextType}, quick: true, handle: servePprofSymbol,
	}
	postSymbol := symbol
	postSymbol.method, postSymbol.quick = http.MethodPost, false
	cpuParams := append(common("How long to sample; 30 seconds by default."), exportParams("pprof")...)
	cpuParams = append(cpuParams,
		param{name: "hz", kind: intKind(1, maxHz), def: "100", summary: "Samples for each second of CPU time."},
		param{name: "engine", kind: textKind(), summary: "signal, perf or pprof. By default, the best that works."})
	named := route{
		method: http.MethodGet, path: "/pprof/{name}", summary: "A profile of runtime/pprof: heap, allocs, goroutine, mutex, block, threadcreate or one of the host's.",
		params:   common("Return the change over this time. It switches mutex and block on for that long."),
		produces: []string{pprofBinaryType, pprofTextType}, handle: servePprofNamed,
	}
	nested := named
	nested.path, nested.summary = "/pprof/{name}/*", "A profile of the host's whose name holds slashes, as an import path does."

	return []route{symbol, postSymbol, named, nested, {
		method: http.MethodGet, path: "/pprof", summary: "A page that lists the profiles of net/http/pprof.",
		anyParams: true, produces: []string{pprofIndexType}, quick: true, handle: servePprofIndex,
	}, {
		method: http.MethodGet, path: "/pprof/cmdline", summary: "The command line, with NUL between arguments, if the host allows it.",
		anyParams: true, produces: []string{pprofTextType}, quick: true, handle: servePprofCmdline,
	}, {
		method: http.MethodGet, path: "/pprof/profile", summary: "A CPU profile. Any number may be taken at once.",
		params: cpuParams, produces: formatTypes(), handle: servePprofCPU,
	}, {
		method: http.MethodGet, path: "/pprof/trace", summary: "An execution trace, for go tool trace.",
		params: common("How long to trace; 1 second by default."), produces: []string{pprofBinaryType}, handle: servePprofTrace,
	}}
}

func servePprofIndex(c *call) error {
	if c.redirectToSlash() {
		return nil
	}
	c.w.Header().Set("Content-Type", pprofIndexType)
	return c.send(http.StatusOK, pprofcompat.Index())
}

func servePprofCmdline(c *call) error {
	if !c.server.config.Cmdline {
		return statusErrorf(http.StatusForbidden, "a command line may hold secrets, so it is served only if the host passes diag.WithCmdline()")
	}
	c.w.Header().Set("Content-Type", pprofTextType)
	return c.send(http.StatusOK, []byte(strings.Join(os.Args, "\x00")))
}

func servePprofSymbol(c *call) error {
	addresses := c.r.URL.RawQuery
	if c.r.Method == http.MethodPost && c.r.Body != nil {
		c.w.beginRead(time.Now().Add(bodyTimeout))
		body, err := io.ReadAll(io.LimitReader(c.r.Body, maxSymbolBytes+1))
		c.w.endRead(err == nil && len(body) <= maxSymbolBytes)
		if err != nil {
			return fault.Invalid.Errorf("the addresses did not arrive whole within %s; send them again", bodyTimeout)
		}
		addresses = string(body)
	}
	if len(addresses) > maxSymbolBytes {
		return fault.TooLarge.Errorf("the addresses are over the limit of %s; ask in several requests", parse.FormatSize(maxSymbolBytes))
	}
	c.w.Header().Set("Content-Type", pprofTextType)
	return c.send(http.StatusOK, pprofcompat.Symbols(addresses))
}

func servePprofCPU(c *call) error {
	filter := pipe.Filter{Name: "go.cpu", Arguments: map[string]string{"hz": strconv.FormatInt(arg[int64](c, "hz"), 10)}}
	if c.given("engine") {
		filter.Arguments["engine"] = arg[string](c, "engine")
	}
	d := cmp.Or(arg[time.Duration](c, "seconds"), 30*time.Second)
	return c.recordAndExport(session.Config{Kind: "sample", Filters: []pipe.Filter{filter}, Duration: d, Retain: sampleRetain})
}

func servePprofTrace(c *call) error {
	d := cmp.Or(arg[time.Duration](c, "seconds"), time.Second)
	if err := c.beginLongResponse(d); err != nil {
		return err
	}
	c.markEndless()
	c.describePprofFile("trace")
	return pprofcompat.WriteTrace(c.ctx, c.w, d, c.server.store.Limit().Reads())
}

func servePprofNamed(c *call) error {
	name := strings.TrimPrefix(c.path, "/pprof/")
	p, err := pprofcompat.Lookup(name)
	if err != nil {
		return err
	}
	request := pprofcompat.Request{Profile: p, GC: arg[int64](c, "gc") > 0, BlockRate: c.server.config.BlockProfileRate}
	d, debug := arg[time.Duration](c, "seconds"), int(arg[int64](c, "debug"))
	switch {
	case c.given("seconds") && d == 0:
		return fault.Invalid.Errorf("seconds is 0, and nothing changes in no time; give more, or leave it out for the profile as it stands")
	case d > 0 && debug > 0:
		return fault.Invalid.Errorf("a change over seconds has no text form; leave debug out, and read it with go tool pprof")
	}
	if err := c.beginLongResponse(d); err != nil {
		return err
	}
	switch {
	case d > 0:
		c.markEndless()
		c.describePprofFile(name + "-delta")
		return request.WriteDelta(c.w, func() error { return c.sleep(d) })
	case debug > 0:
		c.w.Header().Set("Content-Type", pprofTextType)
	default:
		c.describePprofFile(name)
	}
	return request.Write(c.w, debug)
}

func (c *call) describePprofFile(name string) {
	c.w.Header().Set("Content-Type", pprofBinaryType)
	c.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
}
