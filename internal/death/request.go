package death

import (
	"cmp"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// Served is a request, and the goroutine that began it.
type Served struct {
	ID, Goroutine uint64
	Work          event.Work
	Start, End    int64 // Unix nanoseconds; End is 0 while it is in flight
	// Nested says that its goroutine does nothing else until it ends, as with HTTP. A job
	// may be handed to another.
	Nested bool
}

const (
	// unwinding is the longest that a panic takes from ending a request, in a deferred
	// call, to ending the process.
	unwinding     = 250 * time.Millisecond
	maxCandidates = 5
)

func (s Served) request(last int64) Request {
	return Request{
		ID: s.ID, Name: s.Work.Name(), Route: s.Work.Route, Path: s.Work.Path, TraceID: s.Work.TraceID(),
		Start: time.Unix(0, s.Start).UTC(), Duration: time.Duration(max(cmp.Or(s.End, last)-s.Start, 0)), Ended: s.End != 0,
	}
}

// InFlight returns the requests that had not ended, oldest first and streams last.
func (e *Evidence) InFlight() []Served {
	open := slices.DeleteFunc(slices.Clone(e.Requests), func(s Served) bool { return s.End != 0 })
	rank := map[bool]int{true: 1}
	slices.SortFunc(open, func(a, b Served) int {
		return cmp.Or(cmp.Compare(rank[a.Work.Stream], rank[b.Work.Stream]), cmp.Compare(a.ID, b.ID))
	})
	return open
}

// begunOn returns the requests that a goroutine began, latest first. If the crash has a
// route label, it keeps only those of that route.
func (e *Evidence) begunOn(goroutine uint64, route string) []Served {
	list := slices.DeleteFunc(slices.Clone(e.Requests), func(s Served) bool {
		return goroutine == 0 || s.Goroutine != goroutine || route != "" && s.Work.Route != route
	})
	slices.SortFunc(list, func(a, b Served) int { return cmp.Compare(b.ID, a.ID) })
	return list
}

// blame finds the request behind a crash.
func (d *Death) blame(e *Grounds, c *rt.Crash) {
	g := &c.Goroutine
	e.Route = clip(g.Route, maxMessage)
	traits := frames.TraitsOf(g.Stack)
	if traits.Has(frames.OurRoute) {
		return
	}
	inHandler := traits.Has(frames.OurRequest | frames.Handler)
	own := e.begunOn(g.ID, "")
	i := slices.IndexFunc(own, func(s Served) bool { return s.End == 0 })
	if i < 0 && len(own) > 0 && c.Kind == rt.CrashPanic && own[0].End >= e.Last-int64(unwinding) {
		i = 0
	}
	switch {
	case i >= 0:
		s := own[i]
		// One that has ended counts only while the middleware's frame is still on the stack.
		certain := e.Exact && (s.End == 0 && (s.Nested || inHandler) || s.Nested && traits.Has(frames.OurRequest))
		d.Request, d.RequestProbable, e.Involvement = new(s.request(e.Last)), !certain, Serving
	case inHandler:
		e.Involvement = Serving
	default:
		d.blameCreator(e, c)
	}
}

// blameCreator is for a goroutine that a request may have started. The crash names only
// the goroutine that started it, which serves one request after another on a connection.
// So the one in flight there may be innocent, and none is ever named as a fact.
func (d *Death) blameCreator(e *Grounds, c *rt.Crash) {
	g := &c.Goroutine
	all := e.begunOn(g.CreatorID, g.Route)
	if len(all) > 0 || g.Route != "" {
		e.Involvement = StartedByRequest
	}
	var candidates []Served // the latest of each name
	for _, s := range all {
		if !slices.ContainsFunc(candidates, func(o Served) bool { return o.Work.Name() == s.Work.Name() }) {
			candidates = append(candidates, s)
		}
	}
	stillInCreator := slices.ContainsFunc(c.Creator, func(f event.Frame) bool { return f.Func == g.CreatedBy.Func })
	switch {
	case len(all) == 0:
	case all[0].End == 0 && stillInCreator, len(candidates) == 1 && (e.Exact || g.Route != ""):
		d.Request, d.RequestProbable = new(all[0].request(e.Last)), true
	default:
		for _, s := range candidates[:min(len(candidates), maxCandidates)] {
			d.Candidates = append(d.Candidates, s.request(e.Last))
		}
	}
}
