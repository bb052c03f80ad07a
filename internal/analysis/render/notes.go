package render

import (
	"fmt"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/words"
)

// notes is sentences on how far to trust an answer, each once.
type notes []string

func (n *notes) add(condition bool, format string, args ...any) {
	if text := fmt.Sprintf(format, args...); condition && !slices.Contains(*n, text) {
		*n = append(*n, text)
	}
}

// recordingNotes returns a recording's own notes, but for those on how samples were taken.
func recordingNotes(info event.Info) notes {
	all := notes{}
	for _, note := range info.Notes {
		all.add(note.Aspect() != event.AspectEngine, "%s", note.Text)
	}
	return all
}

// notesOn returns the recording's notes, and what the model lacks.
func notesOn(m *model.Model) notes {
	const remedy = "For a full answer, raise the limit, or download the recording and ask the diagpipe command."
	all, l := recordingNotes(m.Info), &m.Limits
	all.add(l.Unlisted > 0, "Of the requests in flight, the newest %s could not be looked at.", words.Number(l.Unlisted))
	all.add(l.NoStacks != nil, "Some requests in flight have no stack: %v.", l.NoStacks)
	all.add(l.Dropped+l.Evicted > 0, "The recording lost %s, so requests or their events may be missing: "+
		"raise retain and buffer, or leave quick requests out with @request:::slowerThan=10ms.", words.Count(l.Dropped+l.Evicted, "event"))
	all.add(m.Waits.Look != nil && m.Waits.Look.Cut, "There were too many waits to look at them all, or some could not be read, so some goroutines and holders may be missing.")
	all.add(l.PartlyRead, "The process is so short of CPU that only the first %s of its recording was read.", words.Duration(m.Span.Length()))
	all.add(l.InferredFor > 0 && m.Declared() == 0, "The process is so short of CPU that requests were inferred from only the first %s.", words.Duration(l.InferredFor))
	all.add(l.NoRoomForEvents, "The server's memory limit had no room for all of this recording's events, so some requests, functions and goroutines "+
		"were not looked at. %s", remedy)
	all.add(m.Inferred > 0, "An inferred request is a pass of a handler, a loop or a goroutine, as the execution trace shows it. "+
		"For its route, status and logs, declare it with diag.Middleware or diag.StartJob.")
	switch {
	case l.NoRoomForTrace, l.NoRoomForPasses:
		all.add(true, "The server's memory limit had no room to read all of the execution trace. %s", remedy)
	case l.Unexplained > 0:
		all.add(true, "The server's memory limit had room to explain only %d of the slowest %d. %s", len(m.Requests), len(m.Requests)+l.Unexplained, remedy)
	case l.NoRoomForBusiest:
		all.add(true, "The server's memory limit had no room for the busiest goroutines that serve no request, so no wait is traced to them. %s", remedy)
	}
	return all
}

// whyEmpty says why there may be no requests.
func whyEmpty(m *model.Model) string {
	switch q := &m.Query; {
	case m.Info.Origin() == event.FromProfile:
		return "A profile has no requests."
	case m.Info.Origin() != "" && !m.Info.Takes(event.SchedProvider):
		return "Requests can be inferred only from an execution trace."
	case m.Info.Origin() != "" && q.Route == "" && q.Range == (event.Range{}):
		return noPasses
	case m.Info.Origin() == "" && !m.Info.TakesRole(event.RoleRequest) && !m.Info.Takes(gotrace.Provider):
		return "This recording has no requests because it took no provider of them, such as go.http: add @request to providers."
	case m.IsCut():
		return "What is left of the file has no such request."
	case len(q.Traces) > 0:
		return fmt.Sprintf("No request belongs to the trace %s: only one that ran during the recording can be found.", q.Traces[0])
	case q.Route != "":
		return fmt.Sprintf("No request matched the route %q: leave route out to see which there are.", q.Route)
	case q.Range != (event.Range{}):
		return "No request began in this range: widen it, or leave it out."
	case m.Limits.Dropped+m.Limits.Evicted > 0:
		return "No request is among the events that are left."
	}
	if m.Info.Takes(gotrace.Provider) {
		return "No request was recorded, and the execution trace shows no handler or consumer at work. If there was some, declare it with diag.Middleware, diag.StartJob or an integration."
	}
	return "No request was recorded. If the server had traffic, wrap its handler in diag.Middleware, or add the integration for its protocol."
}

// gapWords says why the trace does not cover a request. It gives advice only if following it would have helped.
var gapWords = map[model.Gap]string{
	model.TraceTooBig:      "The part of the execution trace that was read does not reach all of this request.",
	model.TraceNotTaken:    "This is only what events and samples show. To see waits and who caused them, add " + gotrace.Provider + " to providers, or use GET /explain.",
	model.TraceCutOff:      "The file ends before its execution trace, so this is only what events and samples show.",
	model.TraceMissing:     "There is no execution trace, so this is only what events and samples show.",
	model.TraceBeganLater:  "This request began before the execution trace did, so the trace does not reach all of it.",
	model.GoroutineUnknown: "The execution trace does not show which goroutine served this request.",
	model.TraceCutShort:    "The file was cut short, and its execution trace ends before this request did.",
	model.TraceInterrupted: "The execution trace has a gap during this request. The recording's notes say why.",
	model.TraceEndedSooner: "The execution trace ends before this request did.",
	model.TraceEvicted: "The part of the execution trace with this request was let go to make room. Ask sooner, or keep more with " +
		gotrace.Provider + ":::retain=80MiB.",
}

// delayNotes says what limits the explanation of one request.
func delayNotes(m *model.Model, d *model.Delay) notes {
	all := notes{}
	if d.Gap == model.TraceUnreadable {
		text := m.Limits.BadTrace.Error()
		first, size := utf8.DecodeRuneInString(text)
		all.add(true, "%c%s.", unicode.ToUpper(first), text[size:])
	}
	all.add(gapWords[d.Gap] != "", "%s", gapWords[d.Gap])
	all.add(d.HandedOver, "It began on one goroutine and ended on another. This follows the second, which may have done other work meanwhile.")
	all.add(d.Exhausted, "Its waits involve too many goroutines to follow them all.")
	all.add(d.Queued > 0, "Before its handler began it waited another %s for a CPU, which its client felt but its duration leaves out.", words.Duration(d.Queued))
	if t := d.Timeline; t != nil {
		all.add(t.EntriesOmitted > 0, "The timeline leaves out its last %s.", words.Count(t.EntriesOmitted, "event"))
	}
	return all
}
