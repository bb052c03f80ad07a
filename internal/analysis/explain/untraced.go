package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/words"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
)

// draftFromEvents says what can be said without the execution trace.
func (s *study) draftFromEvents(d *draft, h *history) {
	r := h.request
	d.note("%s", s.whyUntraced(r))
	pooling := h.timeInCalls(func(g *callGroup) bool { return g.work.Kind == event.PoolWait })
	calling := h.timeInCalls(anyCall)
	running := min(h.cpu.total, r.Duration-calling)
	unknown := r.Duration - running - calling
	for _, p := range []Part{{Running, running}, {Channel, pooling}, {Network, calling - pooling}, {Unknown, unknown}} {
		if p.Duration > 0 {
			d.Time = append(d.Time, p)
		}
	}
	if calling > r.Duration/2 {
		d.findings = h.callFindings()
		return
	}

	c := Cause{Kind: Unknown, Duration: unknown, Summary: fmt.Sprintf("Events and samples do not show where %s of it went.", words.Duration(unknown))}
	like := s.placedLike(r)
	switch {
	case running > r.Duration/2 && h.cpu.top != nil:
		c = Cause{Kind: Running, Duration: running, At: new(h.cpu.top.place), Stack: h.cpu.top.output}
		c.Summary = fmt.Sprintf("By its CPU samples it ran for about %s, most of all in %s.", words.Duration(running), c.At)
		d.causeKey = "running " + c.At.Func
	case r.stack != nil:
		c.At, d.causeKey, d.site = new(r.stack.place), "now "+strconv.Itoa(r.stack.path), r.stack.path
		c.Summary = fmt.Sprintf("It is now in %s%s. Events and samples do not show for how long, or why.", c.At, waitingFor(r.State, r.stack))
	case h.wall.total > r.Duration/2 && h.wall.top != nil:
		c.At, c.Guess, d.causeKey = new(h.wall.top.place), true, "wall "+strconv.Itoa(h.wall.top.path)
		c.Summary = fmt.Sprintf("Wall samples found it most often in %s. They do not show why.", c.At)
	case like != nil && r.Duration >= oftenSlow:
		c.At, c.Guess, d.causeKey, d.site = new(like.stack.place), true, "now "+strconv.Itoa(like.stack.path), like.stack.path
		c.Summary += fmt.Sprintf(" As a guess: %s is now in %s%s.", label(like), c.At, waitingFor(like.State, like.stack))
	case h.longestSpan != nil:
		c.Summary += fmt.Sprintf(" Its longest activity, at %s, was %s.", words.Duration(h.longestSpan.Duration), h.longestSpan.Name)
	}
	if c.Kind == Unknown && s.olderThanTrace(r) {
		c.Summary += " It is older than the execution trace."
	}
	d.Cause = c
}

// placedLike returns a request of r's route that is in flight at a known place, if there is no
// trace of r to go by. On a host too busy to trace, that is the best sign of where such requests wait.
func (s *study) placedLike(r *Request) *Request {
	for _, other := range s.requests {
		if other.stack != nil && other.Name == r.Name && !s.olderThanTrace(r) && s.histories[other.ID].timeInCalls(anyCall) == 0 {
			return other
		}
	}
	return nil
}

func anyCall(*callGroup) bool { return true }

// timeInCalls returns how much of the request's time lay in at least one of some calls.
func (h *history) timeInCalls(wanted func(*callGroup) bool) time.Duration {
	var spans []interval
	for _, c := range h.calls {
		if wanted(c.group) {
			spans = append(spans, c.interval)
		}
	}
	return merge(spans).within(h.request.interval())
}

// callFindings returns a finding for each group of calls that took much of the request's time.
func (h *history) callFindings() []*finding {
	whole := h.request.interval()
	groups := slices.SortedStableFunc(slices.Values(h.groups), func(a, b *callGroup) int { return cmp.Compare(b.total, a.total) })
	var all []*finding
	for _, g := range groups[:min(len(groups), maxWaits)] {
		took := h.timeInCalls(func(other *callGroup) bool { return other == g })
		if took < h.request.Duration/50 && len(all) > 0 {
			continue
		}
		st := &step{
			interval: g.longest.overlap(whole), total: took, kind: Call, stack: g.stack, at: g.stack.place,
			call: g.longest, roundTrips: g.count, ender: emptyStack, unending: g.longest.open,
		}
		if g.work.Kind == event.PoolWait {
			st.kind = Pool
			// The command that waited for the pool lasted a little longer, for that very reason.
			if len(all) > 0 && took > all[0].Duration*3/4 {
				all = nil
			}
		}
		all = append(all, &finding{
			Wait:    Wait{Kind: st.kind, Offset: time.Duration(st.from - whole.from), Duration: took, Count: g.count, Stack: g.stack.output, Guess: st.kind == Pool},
			request: h.request, known: h.request.Duration, steps: []*step{st}, proven: 1,
		})
	}
	return all
}

// The topics of the notes that say why parts of the trace are missing.
const (
	topicGap          = gotrace.Provider + " gap"
	topicCaptureTrace = "capture trace"
)

func (s *study) olderThanTrace(r *Request) bool {
	// A session takes requests a moment before its trace starts.
	const startup = int64(time.Second)
	from := r.interval().from
	return len(s.offered) > 0 && from < s.offered[0].from && (from < s.catalog.info.Start || s.offered[0].from < s.catalog.info.Start+startup)
}

// whyUntraced says why the trace does not cover a request. It gives advice only if
// following it would have helped.
func (s *study) whyUntraced(r *Request) string {
	const eventsOnly = "so this is only what events and samples show."
	c := s.catalog
	covered := s.offered.within(r.interval()) >= r.Duration-r.Duration/20
	switch {
	case s.incomplete:
		return "The part of the execution trace that was read does not reach all of this request."
	case len(s.problems) > 0:
		return sentence(s.problems[0].Error())
	case !c.info.Takes(gotrace.Provider):
		return fmt.Sprintf("This is only what events and samples show. To see waits and who caused them, add %s to providers, "+
			"or use GET /explain.", gotrace.Provider)
	case len(s.offered) == 0 && c.hasNote(event.TopicCutShort, event.TopicDamaged):
		return "The file ends before its execution trace, " + eventsOnly
	case len(s.offered) == 0:
		return "There is no execution trace, " + eventsOnly
	case s.olderThanTrace(r):
		return "This request began before the execution trace did, so the trace does not reach all of it."
	case covered:
		return "The execution trace does not show which goroutine served this request."
	case r.interval().to > s.offered[len(s.offered)-1].to && c.hasNote(event.TopicCutShort, event.TopicDamaged):
		return "The file was cut short, and its execution trace ends before this request did."
	case c.hasNote(topicGap, topicCaptureTrace):
		return "The execution trace has a gap during this request. The recording's notes say why."
	case r.interval().to > s.offered[len(s.offered)-1].to:
		return "The execution trace ends before this request did."
	}
	return fmt.Sprintf("The part of the execution trace with this request was let go to make room. Ask sooner, or keep more with %s:::retain=80MiB.", gotrace.Provider)
}
