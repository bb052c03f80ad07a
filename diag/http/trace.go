package diaghttp

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/export"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/query"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

func traceRoutes() []route {
	get := route{
		method: http.MethodGet, path: "/trace", summary: "Record for as long as this request lasts, and stream the result.",
		params:   slices.Concat(sessionParams("30s"), exportParams("nettrace"), []param{modeParam(), whereParam()}),
		produces: formatTypes(), handle: serveTrace,
	}
	post := get
	post.method = http.MethodPost
	return []route{get, post}
}

func downloadRoute() route {
	return route{
		method: http.MethodGet, path: "/trace", summary: "The recording so far, in any format.",
		params:   slices.Concat(exportParams("nettrace"), []param{modeParam(), whereParam()}, rangeParams()),
		produces: formatTypes(), handle: serveDownload,
	}
}

// exportParams declares format, and what [call.exportOptions] reads.
func exportParams(format string) []param {
	formats := kindOf("string", export.Lookup)
	formats.choices = export.Names()
	return []param{
		{name: "format", kind: formats, def: format, summary: "The format of the result."},
		{name: "label", aliases: []string{"labels"}, kind: labelsKind(), summary: "In a profile, keep the samples with this pprof label, as key=value. May be given more than once."},
		{name: "route", kind: textKind(), summary: "In a profile, keep the samples of this HTTP route, with or without its method."},
		{name: "func", aliases: []string{"function"}, kind: textKind(), summary: "In a profile, keep the stacks with a function whose name holds this text or matches this regular expression."},
		{name: "showIdle", kind: boolKind(), summary: "In a wall profile, keep the goroutines that did nothing but wait."},
		{name: "rows", kind: intKind(0, 1_000_000), summary: "The length of the top table; 0 is all."},
		{name: "inclusive", kind: boolKind(), summary: "Sort the top table by time with callees."},
	}
}

func modeParam() param {
	return param{name: "mode", kind: choiceKind(export.Modes()...), summary: "Which stacks a profile adds up. By default, the first of these that the recording has."}
}

func whereParam() param {
	return param{name: "where", kind: conditionKind(), summary: "Keep the events that meet a condition, such as Shop/OrderPlaced sku ~ hat."}
}

func formatTypes() []string {
	var types []string
	for _, format := range export.Formats() {
		if !slices.Contains(types, format.ContentType) {
			types = append(types, format.ContentType)
		}
	}
	return types
}

// exportOptions refuses a filter that the format would ignore, since the result would
// look filtered and not be.
func (c *call) exportOptions() (*export.Format, export.Options, error) {
	format := arg[*export.Format](c, "format")
	o := export.Options{
		Memory:      c.exportMemory(),
		CacheMemory: c.cacheMemory(),
		Mode:        arg[string](c, "mode"),
		Labels:      arg[[]event.Label](c, "label"),
		Route:       arg[string](c, "route"),
		Func:        arg[string](c, "func"),
		ShowIdle:    arg[bool](c, "showIdle"),
		Rows:        int(arg[int64](c, "rows")),
		Inclusive:   arg[bool](c, "inclusive"),
		Note:        c.addNote,
	}
	if c.given("rows") && o.Rows == 0 {
		o.Rows = -1
	}
	for _, name := range []string{"label", "route", "func"} {
		if c.given(name) && !format.Profile {
			return nil, o, fault.Invalid.Errorf("%s filters profiles, and the format %s is not one; ask for format=pprof or format=top, or leave %[1]s out", name, format.Name)
		}
	}
	return format, o, o.Check()
}

// addNote puts a note in a header, since a format such as folded has no room for one.
func (c *call) addNote(text string) {
	const name, mostNotes, mostBytes = "X-Diag-Note", 6, 300 // nginx allows 4 KiB of headers
	if c.w.begun || len(c.w.Header().Values(name)) == mostNotes {
		return
	}
	text = strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, text)
	c.w.Header().Add(name, text[:min(len(text), mostBytes)])
}

func serveTrace(c *call) error {
	cfg, err := c.sessionConfig("trace")
	if err != nil {
		return err
	}
	if arg[*export.Format](c, "format").Name == executionTraceFormat && !c.given("providers") {
		cfg.Filters = append(cfg.Filters, pipe.Filter{Name: gotrace.Provider})
	}
	if err := c.checkCanOccur("where", cfg.Filters); err != nil {
		return err
	}
	return c.recordAndExport(cfg)
}

const executionTraceFormat = "gotrace"

func takesExecutionTrace(f pipe.Filter) bool {
	return parse.Selects(f, &event.Schema{Provider: gotrace.Provider})
}

// recordAndExport runs a session and converts its events as they come.
func (c *call) recordAndExport(cfg session.Config) error {
	format, options, err := c.exportOptions()
	if err != nil {
		return err
	}
	// The format would say so too, but only once the whole duration had passed.
	if format.Name == executionTraceFormat && !slices.ContainsFunc(cfg.Filters, takesExecutionTrace) {
		return fault.Invalid.Errorf("format=%s needs the execution trace; ask /trace for it, with %s among the providers", format.Name, gotrace.Provider)
	}
	if format.Streams {
		if err := c.stream(false); err != nil {
			return err
		}
	}
	sess, err := c.record(cfg)
	if err != nil {
		return err
	}
	events, err := c.read(sessionSource(sess), event.ReadOptions{Follow: true, Bulk: format.Bulk})
	if err != nil {
		return err
	}
	c.describeFile(format, cfg.Kind)
	if format.Streams {
		err = c.w.Flush() // the headers tell the client that recording has begun
	} else {
		err = c.sendHeadersEarly(cfg.Duration)
	}
	if err != nil {
		return err
	}
	return format.Write(c.w, c.filtered(events), options)
}

func serveDownload(c *call) error {
	format, options, err := c.exportOptions()
	if err != nil {
		return err
	}
	src, span, err := c.rangeToReadOnce()
	if err != nil {
		return err
	}
	if src.stored != nil && format.Name == "nettrace" && span == (event.Range{}) && !c.given("where") {
		return c.sendStored(src, format)
	}
	if !format.Streams {
		if err := c.beginExport(); err != nil {
			return err
		}
	}
	if format.Profile {
		src = src.forProfile(options.Mode)
	}
	events, err := c.read(src, event.ReadOptions{Bulk: format.Bulk, Range: span})
	if err != nil {
		return err
	}
	c.describeFile(format, src.id)
	return format.Write(c.w, c.filtered(events), options)
}

// filtered applies the parameter where.
func (c *call) filtered(events event.Reader) event.Reader {
	if where := arg[*query.Condition](c, "where"); where != nil {
		return query.Filter(events, event.Range{}, where)
	}
	return events
}

// describeFile sets the headers of an export. what goes into the file's name, and
// must be ours rather than a user's text.
func (c *call) describeFile(format *export.Format, what string) {
	h := c.w.Header()
	h.Set("Content-Type", format.ContentType)
	disposition := "attachment"
	if strings.HasPrefix(format.ContentType, "text/") {
		disposition = "inline"
	}
	h.Set("Content-Disposition", fmt.Sprintf(`%s; filename="diagpipe-%s-%s%s"`, disposition, what, time.Now().UTC().Format("20060102-150405"), format.Extension))
	if strings.HasPrefix(format.ContentType, "text/html") {
		// The flame graph brings its own script. The sandbox keeps that out of the host's origin.
		h.Set("Content-Security-Policy", "sandbox allow-scripts allow-downloads; default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'")
	}
}
