package gosched

import (
	"fmt"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/pipe/packed"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// maxFlights bounds the requests in flight that a recording lists, and its open calls.
const maxFlights = 1000

// flights is the work that had not ended at one moment.
type flights struct {
	requests []event.InFlight
	calls    []event.OpenCall
}

func flightsNow(origin int64) flights {
	return flights{InFlight(origin, maxFlights), OpenCalls(origin, maxFlights)}
}

// note says so if the lists are not whole.
func (f flights) note(owner pipe.Owner) {
	var parts []string
	if n := len(f.requests); n > 0 && f.requests[0].Total > n {
		parts = append(parts, fmt.Sprintf("%d of %d requests in flight", n, f.requests[0].Total))
	}
	if n := len(f.calls); n > 0 && f.calls[0].Total > n {
		parts = append(parts, fmt.Sprintf("%d of %d open calls", n, f.calls[0].Total))
	}
	text := ""
	if parts != nil {
		text = "A download of this recording lists only the oldest " + strings.Join(parts, " and ") + "."
	}
	owner.Note("flights", text)
}

// pieces yields the work that began before the range's end, and reports whether yield took it all.
func (f flights) pieces(r event.Range, yield func(*event.Record) bool) bool {
	for i := range f.requests {
		if q := &f.requests[i]; (r.To == 0 || q.Start < r.To) && !yield(q.Record()) {
			return false
		}
	}
	for i := range f.calls {
		if c := &f.calls[i]; (r.To == 0 || c.Start < r.To) && !yield(c.Record()) {
			return false
		}
	}
	return true
}

// InFlight returns the oldest requests in flight, with streams last. origin is the Unix
// time at which rt.Now was 0, by the clock of the recording that asks.
func InFlight(origin int64, most int) []event.InFlight {
	oldest, total := activity.Oldest(activity.Request, most)
	list, now := make([]event.InFlight, len(oldest)), rt.Now()
	for i := range oldest {
		f := &oldest[i]
		list[i] = event.InFlight{
			ID: f.ID, Start: f.Start + origin, At: now + origin, Method: f.Method, Route: f.Route, Path: f.Path,
			System: f.System, Traceparent: f.Traceparent, Stream: f.Stream, Total: total, Earlier: f.Earlier,
		}
	}
	return list
}

// OpenCalls is InFlight for calls that have not ended.
func OpenCalls(origin int64, most int) []event.OpenCall {
	oldest, total := activity.Oldest(activity.Client, most)
	list, now := make([]event.OpenCall, len(oldest)), rt.Now()
	var stacks packed.Unpacker
	for i := range oldest {
		f := &oldest[i]
		list[i] = event.OpenCall{
			ID: f.ID, Parent: f.Parent, Request: f.Request, RequestName: f.RequestName,
			Start: f.Start + origin, At: now + origin, Work: f.Work(), Stack: stacks.WalkedStack(f.Stack), Total: total,
		}
	}
	return list
}
