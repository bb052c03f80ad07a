package diaghttp

import (
	"cmp"
	"io"
	"math"
	"mime"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/pprof/profile"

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

// pprofRoutes stand in for net/http/pprof. Each takes debug, gc, seconds, hz and engine
// even where they mean nothing, since links and scrapers send the same to every profile.
func pprofRoutes() []route {
	common := func(seconds string) []param {
		return []param{
			{name: "seconds", aliases: []string{"duration"}, kind: durationKind(), summary: seconds},
			{name: "debug", kind: intKind(0, math.MaxInt32), summary: "Above 0, text in place of a binary profile, where the profile has such a form."},
			{name: "gc", kind: intKind(0, math.MaxInt32), summary: "Above 0, collect garbage before reading heap or allocs."},
			{name: "hz", kind: intKind(1, maxHz), def: "100", summary: "For a CPU profile, the samples for each second of CPU time."},
			{name: "engine", kind: textKind(), summary: "For a CPU profile: signal, perf or pprof. By default, the best that works."},
		}
	}
	symbol := route{
		method: http.MethodGet, path: "/pprof/symbol", summary: "Function names for the addresses in the query or body, joined by +.",
		anyParams: true, produces: []string{pprofTextType}, quick: true, handle: servePprofSymbol,
	}
	postSymbol := symbol
	postSymbol.method, postSymbol.quick = http.MethodPost, false
	cpuParams := append(common("How long to sample; 30 seconds by default."), exportParams("pprof")...)
	named := route{
		method: http.MethodGet, path: "/pprof/{name}", summary: "A profile of runtime/pprof: heap, allocs, goroutine, mutex, block, threadcreate or one of the host's.",
		params: slices.Concat(common("Return the change over this time. It switches mutex and block on for that long."), exportParams("pprof"), []param{
			{name: "mode", kind: choiceKind("alloc", "live"), summary: "For heap and allocs: all that was allocated, or what is still in use."},
		}),
		produces: formatTypes(), handle: servePprofNamed,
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
	question := &io.LimitedReader{R: strings.NewReader(c.r.URL.RawQuery), N: maxSymbolBytes + 1}
	hasBody := c.r.Method == http.MethodPost && c.r.Body != nil
	if hasBody {
		question.R = c.r.Body
		c.w.beginRead(time.Now().Add(bodyTimeout))
	}
	addresses, err := pprofcompat.ReadAddresses(question, c.exportMemory())
	if hasBody {
		c.w.endRead(err == nil && question.N > 0)
	}
	switch {
	case question.N == 0:
		return fault.TooLarge.Errorf("the addresses are over the limit of %s; ask in several requests", parse.FormatSize(maxSymbolBytes))
	case fault.KindOf(err) == fault.Limit:
		return err
	case err != nil:
		return fault.Invalid.Errorf("the addresses did not arrive whole within %s; send them again", bodyTimeout)
	}
	c.w.Header().Set("Content-Type", pprofTextType)
	return pprofcompat.WriteSymbols(c.w, addresses)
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
	return pprofcompat.WriteTrace(c.ctx, c.w, d, c.exportMemory())
}

func servePprofNamed(c *call) error {
	name := strings.TrimPrefix(c.path, "/pprof/")
	p, err := pprofcompat.Lookup(name)
	if err != nil {
		return err
	}
	format, options, err := c.exportOptions()
	if err != nil {
		return err
	}
	request := pprofcompat.Request{Profile: p, GC: arg[int64](c, "gc") > 0, BlockRate: c.server.config.BlockProfileRate, Memory: options.Memory}
	d, debug := arg[time.Duration](c, "seconds"), int(arg[int64](c, "debug"))
	converts := format.Name != "pprof" || slices.ContainsFunc([]string{"mode", "label", "route", "func"}, c.given)
	switch {
	case c.given("seconds") && d == 0:
		return fault.Invalid.Errorf("seconds is 0, and nothing changes in no time; give more, or leave it out for the profile as it stands")
	case debug > 0 && (d > 0 || converts):
		return fault.Invalid.Errorf("debug is the runtime's own text, which takes no seconds, format or filter; leave debug out, and ask for format=top")
	case !format.Profile:
		return fault.Invalid.Errorf("the format %s is for recordings, and this is a profile; ask for format=pprof or format=top", format.Name)
	}
	if err := c.beginLongResponse(d); err != nil {
		return err
	}
	switch {
	case converts:
		c.describeFile(format, "profile")
	case debug > 0:
		c.w.Header().Set("Content-Type", pprofTextType)
	case d > 0:
		c.describePprofFile(name + "-delta")
	default:
		c.describePprofFile(name)
	}
	if d == 0 && !converts {
		return request.Write(c.w, debug)
	}
	read, err := c.readPprof(request, d)
	if err != nil {
		return err
	} else if !converts {
		return read.Write(c.w)
	}
	samples, done, err := pprofcompat.Records(read, options.Mode, c.server.store.Process())
	if err != nil {
		return err
	}
	defer done()
	options.Mode = samples.Info().Taken[0].Measures[0] // so that an empty profile keeps its title
	return format.Write(c.w, samples, options)
}

// readPprof returns a profile's change over d, or the profile as it stands if d is 0.
func (c *call) readPprof(request pprofcompat.Request, d time.Duration) (*profile.Profile, error) {
	if d == 0 {
		return request.Read()
	}
	c.markEndless()
	return request.Delta(func() error {
		if err := c.sendHeadersEarly(d); err != nil {
			return err
		}
		return c.sleep(d)
	})
}

func (c *call) describePprofFile(name string) {
	c.w.Header().Set("Content-Type", pprofBinaryType)
	c.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
}
