package activity

import (
	"slices"
	"strconv"
	"strings"

	"github.com/diagpipe/diagpipe/internal/rt"
)

// The categories of the trace.Log calls that mark an activity.
const (
	MarkStart = "diag.start" // the message is "ID PARENT KIND NAME"
	MarkEnd   = "diag.end"   // the message is "ID"
)

// maxMarkName keeps a long path from filling the trace.
const maxMarkName = 200

// Mark is the start or end of an activity, as read from an execution trace. An
// end has only its ID.
type Mark struct {
	ID, Parent uint64
	End        bool
	Kind       Kind
	// Name is "GET /route" for a request, with the path where the route was not
	// yet known; "GET host/path" for a call; and "Provider/Activity" for a span.
	Name string
	// Route is a request's Name without its method.
	Route string
}

func (a *Activity) markStart() {
	b := strconv.AppendUint(make([]byte, 0, 128), a.id, 10)
	b = strconv.AppendUint(append(b, ' '), a.parent, 10)
	b = append(append(append(b, ' '), a.name.Kind.String()...), ' ')
	limit := len(b) + maxMarkName
	if a.name.Method != "" || a.name.Kind == Request { // a request has the space even with no method
		b = append(append(b, a.name.Method...), ' ')
	}
	b = append(b, a.name.Route...)
	if a.name.Kind == Client || a.name.Route == "" {
		b = append(b, a.name.Path...)
	}
	rt.TraceLog(MarkStart, b[:min(len(b), limit)])
}

func (a *Activity) markEnd() {
	rt.TraceLog(MarkEnd, strconv.AppendUint(make([]byte, 0, 20), a.id, 10))
}

// ParseMark reads a log event of an execution trace, and reports whether it is a mark.
func ParseMark(category, message string) (Mark, bool) {
	if category != MarkStart && category != MarkEnd {
		return Mark{}, false
	}
	idText, rest, _ := strings.Cut(message, " ")
	id, err := strconv.ParseUint(idText, 10, 64)
	if err != nil || id == 0 {
		return Mark{}, false
	}
	if category == MarkEnd {
		return Mark{End: true, ID: id}, true
	}
	parentText, rest, _ := strings.Cut(rest, " ")
	kindText, name, _ := strings.Cut(rest, " ")
	parent, err := strconv.ParseUint(parentText, 10, 64)
	kind := slices.Index(kindNames[:], kindText)
	if err != nil || kind < 0 {
		return Mark{}, false
	}
	m := Mark{ID: id, Parent: parent, Kind: Kind(kind), Name: strings.TrimPrefix(name, " ")}
	if _, route, _ := strings.Cut(name, " "); m.Kind == Request && !isMethod(route) {
		m.Route = route
	}
	return m, true
}
