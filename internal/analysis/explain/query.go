package explain

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/parse"
)

// Source is a recording that can be read more than once.
type Source struct {
	event.Source
	// Running is set for a session that is still recording.
	Running *Process
	// Stacks is set if the recording is of this very process. It says where the requests
	// in flight are now.
	Stacks func(*memory.Account) (map[uint64]*event.Stack, error)
	// Memory, unless nil, is charged for all that grows with the recording. Where it
	// refuses, the answer covers less, and says so.
	Memory *memory.Account
}

// Process asks the running process what has not ended, which a stopped recording's
// attachments say.
type Process struct {
	CountInFlight func() int
	// InFlight and OpenCalls return the oldest, up to most.
	InFlight  func(most int) []gotrace.InFlight
	OpenCalls func(most int) []gotrace.OpenCall
}

func (s *Source) scan(ctx context.Context, o event.ReadOptions, visit func(*event.Record)) (event.Info, error) {
	return event.Scan(ctx, s.Source, o, visit)
}

// Query chooses requests.
type Query struct {
	Range event.Range
	// Route, unless empty, is a request's route or path, with or without its method.
	Route string
	// Trace, unless empty, is a trace id as [ParseTraceID] returns it.
	Trace string
	// Limit is how many of the slowest are wanted. 0 means [DefaultLimit].
	Limit int
	// Slow, unless 0, is the duration from which a request counts as slow.
	Slow time.Duration
	// Activities adds every other activity to the requests.
	Activities bool

	ids    *[]uint64 // unless nil, only these activities
	traces *[]string // unless nil, only the requests of these traces
}

// Providers is what a recording needs for a full answer. The wildcard lets it go on
// without a provider that cannot run on the host.
const Providers = "@request,@call,@log::informational,go.sched,go.cpu*"

// DefaultLimit is how many requests are listed or explained unless asked otherwise.
const DefaultLimit = 100

// ParseTraceID reads a W3C trace id as tools show it: in either case, with or without
// dashes or leading zeros, or inside a whole traceparent.
func ParseTraceID(text string) (string, error) {
	const digits, fewest = 32, 16
	id := strings.ToLower(strings.Trim(text, " \t\r\n\"'"))
	if whole := event.ValidTraceparent(id); whole != "" {
		return event.TraceID(whole), nil
	}
	id = strings.ReplaceAll(strings.TrimPrefix(id, "0x"), "-", "")
	if len(id) < fewest || len(id) > digits || strings.Trim(id, "0123456789abcdef") != "" {
		return "", fault.Invalid.Errorf("%s is not a trace id: write its 32 hexadecimal digits, or a whole traceparent", parse.Quote(text))
	}
	return strings.Repeat("0", digits-len(id)) + id, nil
}

func (q *Query) byTrace() bool { return q.Trace != "" || q.traces != nil }

func (q *Query) onTrace(id string) bool {
	return id != "" && (id == q.Trace || q.traces != nil && slices.Contains(*q.traces, id))
}

// onRoute takes a route as people copy it from a log or an address bar.
func (q *Query) onRoute(w *event.Work, name string) bool {
	want := strings.TrimSpace(q.Route)
	if want == "" || want == name {
		return true
	}
	if method, rest, ok := strings.Cut(want, " "); ok && w.Method != "" && strings.EqualFold(method, w.Method) {
		want = strings.TrimSpace(rest)
	}
	if want == w.Route || want == w.Path {
		return true
	}
	path, _, _ := strings.Cut(want, "?")
	return path != "" && (path == w.Path || "/"+path == w.Path || "/"+path == w.Route)
}
