package diaghttp

import (
	"net/http"
	"strconv"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/export"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/heap"
	"github.com/diagpipe/diagpipe/internal/provider/gosched"
)

const (
	maxHolders = 1000
	// maxHeapTime bounds the wait between two walks, and each walk: no other can run meanwhile.
	maxHeapTime = 10 * time.Minute
)

func heapRoutes() []route {
	return []route{{
		method: http.MethodGet, path: "/heap", summary: "Where memory is, and what keeps the heap alive: largest first, or with seconds fastest growing first.",
		params: []param{
			{name: "format", kind: choiceKind("text", "json", "pprof", "html", "folded", "top"), def: "text",
				summary: "text is for people and json for programs. The others are profiles whose stacks are paths from a root."},
			{name: "seconds", aliases: []string{"duration"}, kind: durationKind(), summary: "Walk twice, this far apart, and order by growth."},
			{name: "limit", kind: intKind(1, maxHolders), def: strconv.Itoa(heap.DefaultLimit), summary: "How many holders to list."},
			{name: "timeout", kind: durationKind(), def: heap.DefaultTimeout.String(), summary: "Stop a walk after this long, and answer with what it has found."},
			{name: "walk", kind: boolKind(), def: "true", summary: "With false, say only where memory is, which costs little."},
		},
		returns: render.HeapReport{}, produces: []string{plainText, pprofBinaryType, "text/html; charset=utf-8"}, handle: serveHeap,
	}}
}

func serveHeap(c *call) error {
	process, limit := c.server.store.Process(), c.server.store.Limit()
	o := heap.Options{
		Interval: arg[time.Duration](c, "seconds"), Timeout: arg[time.Duration](c, "timeout"), Limit: int(arg[int64](c, "limit")),
		Program: frames.For(process), Tracing: gosched.IsRunning,
		DiagBytes: func() int64 {
			usage := limit.Usage()
			return usage.Used + usage.Beyond - usage.Reading // most of what reads hold is in the heap
		},
	}
	formatName := arg[string](c, "format")
	isProfile := formatName != "text" && formatName != "json"
	switch walk := arg[bool](c, "walk"); {
	case !walk && (isProfile || o.Interval > 0):
		return fault.Invalid.Errorf("walk=false says only where memory is now, as text or json; leave it out for growth or for a profile")
	case !walk:
		return c.answer(render.NewHeapReport(heap.Resident(o)), nil)
	case c.server.config.NoHeapWalk:
		return statusErrorf(http.StatusForbidden, "the host has switched the heap walk off with diag.WithoutHeapWalk(); /pprof/heap says where memory was allocated")
	case o.Interval > maxHeapTime || o.Timeout > maxHeapTime || o.Timeout <= 0:
		return fault.Invalid.Errorf("seconds and timeout may each be at most %s, and timeout must be more than 0", maxHeapTime)
	}
	if err := c.beginLongResponse(o.Interval); err != nil {
		return err
	}
	c.markEndless() // a shutdown should not wait for it
	o.Memory = c.exportMemory()
	found, err := heap.Analyze(c.ctx, o)
	if err != nil {
		return err
	}
	report := render.NewHeapReport(found)
	if !isProfile {
		return c.answer(report, nil)
	}
	format, err := export.Lookup(formatName)
	if err != nil {
		return err
	}
	samples, done := report.Samples(process, report.ProfileNotes())
	defer done()
	c.describeFile(format, "heap")
	return format.Write(c.w, samples, export.Options{
		Inclusive: true, // or a top table would have only the ends of paths, and no root
		Memory:    c.exportMemory(), CacheMemory: c.cacheMemory(), Note: c.addNote,
	})
}
