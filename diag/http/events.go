package diaghttp

import (
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"time"

	"github.com/gorilla/websocket"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/export"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/query"
)

const ndjsonType = "application/x-ndjson"

func eventsRoute() route {
	return route{
		method: http.MethodGet, path: "/events",
		summary: "What is retained, then live events until the session ends: a WebSocket on upgrade, else one JSON object a line.",
		params: append([]param{
			{name: "after", kind: intKind(0, math.MaxInt64), summary: "Resume after the record with this seq."},
			{name: "follow", kind: boolKind(), def: "true", summary: "false stops at the present."},
			whereParam(),
			{name: "heartbeat", kind: durationKind(), summary: `Add a line {"heartbeat":TIME,"caughtUp":BOOL} this often, so that silence means a stall.`},
			{name: "step", kind: durationKind(), summary: "Give an outline: of each event type in each step of time, the first few, the slowest few and a failure; of samples, their total weight."},
			{name: "samples", kind: boolKind(), def: "true", summary: "false leaves out the samples."},
			{name: "charts", kind: intKind(0, math.MaxInt64), summary: "Up to this seq, give only what charts need: an outline of counters, resident memory, requests and collections, coarser with age, and the first event of each other type."},
		}, rangeParams()...),
		produces: []string{ndjsonType}, handle: serveEvents,
	}
}

func serveEvents(c *call) error {
	ndjson, err := export.Lookup("ndjson")
	if err != nil {
		return err
	}
	src, err := c.sourceToReadOnce()
	if err != nil {
		return err
	}
	o := event.ReadOptions{After: uint64(arg[int64](c, "after")), Follow: src.running && arg[bool](c, "follow")}
	if o.Range, err = c.timeRange(src.end); err != nil {
		return err
	}
	if o.Range.To != 0 && o.Range.To <= src.end.UnixNano() && !c.given("follow") {
		o.Follow = false // the range is over, so waiting would look like a hang
	}
	keepsSamples := arg[bool](c, "samples")
	if !keepsSamples {
		o.NeedsStack = func(r *event.Record) bool { return !r.Schema.IsSample() }
	}
	heartbeat := arg[time.Duration](c, "heartbeat")
	if heartbeat != 0 && heartbeat < leastHeartbeat {
		return fault.Invalid.Errorf("heartbeat must be at least %s", leastHeartbeat)
	}
	upgrade := websocket.IsWebSocketUpgrade(c.r)
	if !upgrade && c.r.Header.Get("Sec-WebSocket-Key") != "" {
		return fault.Invalid.Errorf("this WebSocket handshake has lost its Upgrade and Connection headers; have the proxy pass them on, or read the same address as NDJSON")
	}
	if err := c.beginLongResponse(0); err != nil {
		return err
	}
	if o.Follow {
		c.markEndless()
	}
	if o.Follow && !upgrade {
		if err := c.stream(true); err != nil {
			return err
		}
	}
	events, err := c.read(src, o)
	if err != nil {
		return err
	}
	events = c.filtered(events)
	if !keepsSamples {
		events = query.WithoutSamples(events)
	}
	if seq := arg[int64](c, "charts"); seq > 0 {
		events = query.ThinPast(events, uint64(seq), src.end)
	}
	if step := arg[time.Duration](c, "step"); step > 0 {
		events = query.Thin(events, step)
	}
	options := export.Options{CacheMemory: c.cacheMemory()}
	write := withHeartbeats(heartbeat, func(w io.Writer) error { return ndjson.Write(w, events, options) })
	if upgrade {
		return c.serveWebSocket(write)
	}

	c.w.Header().Set("Content-Type", ndjsonType)
	if err := c.w.Flush(); err != nil {
		return err
	}
	err = write(c.w)
	if o.Follow && errors.Is(err, context.Canceled) {
		return nil // every line is whole, and the lack of an End says that the session goes on
	}
	return err
}
