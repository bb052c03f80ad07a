package death

import (
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/diagpipe/diagpipe/internal/event"
)

const (
	// lastMoment is how long a process may outlive an error that it exits for. A sign of life
	// comes every 100 ms.
	lastMoment = 150 * time.Millisecond
	// flushTime is the same for a fatal line, after which a logger may still send what it holds.
	flushTime = 5 * time.Second
	// usualCount is how often an error must be logged to be one that the process lives with.
	usualCount = 3

	maxLastErrors = 3
	maxErrorKinds = 1000
	maxLogText    = 400
)

// LogLine is a log record as a death quotes it. It is stored in files.
type LogLine struct {
	Time     time.Time `json:"time"`
	Level    string    `json:"level"`
	Message  string    `json:"message"`
	Attrs    string    `json:"attrs,omitempty"`   // JSON, unless it was cut
	Source   string    `json:"source,omitempty"`  // such as "store/items.go:44"
	Activity uint64    `json:"request,omitempty"` // the request, or the span inside one, that logged it
	// Fatal says that the logger exits after such a line, as log.Fatal does.
	Fatal bool `json:"fatal,omitempty"`
}

// ReadLogLine takes a record whose role is [event.RoleLog].
func ReadLogLine(r *event.Record) LogLine {
	line := LogLine{
		Time: time.Unix(0, r.Time).UTC(), Level: r.Schema.Level.String(), Message: clip(r.TextField("message"), maxLogText),
		Source: clip(r.TextField("source"), maxLogText), Activity: r.Activity, Fatal: IsFatalLevel(r.TextField("level")),
	}
	if attrs, _ := r.Values()["attrs"].(event.JSON); string(attrs) != "{}" {
		line.Attrs = clip(string(attrs), maxLogText)
	}
	return line
}

// IsFatalLevel takes the name that a logger has for a level.
func IsFatalLevel(name string) bool { return strings.EqualFold(name, "fatal") }

// kind is the same for messages that differ only in their numbers.
func (l LogLine) kind() string {
	return strings.Join(slices.DeleteFunc(strings.Fields(l.Message), func(word string) bool { return strings.ContainsFunc(word, unicode.IsDigit) }), " ")
}

// Errors sums up the errors and fatal lines that a process logged. The zero value has none.
type Errors struct {
	last  []LogLine // oldest first
	fatal LogLine   // the latest, however many errors other goroutines logged after it
	kinds map[string]errorKind
}

type errorKind struct {
	first time.Time
	count int
}

// Add takes the lines in the order of their time.
func (e *Errors) Add(line LogLine) {
	if line.Fatal {
		e.fatal = line
		return
	}
	if e.kinds == nil {
		e.kinds = map[string]errorKind{}
	}
	name := line.kind()
	kind, known := e.kinds[name]
	if !known {
		kind.first = line.Time
	}
	kind.count++
	if known || len(e.kinds) < maxErrorKinds {
		e.kinds[name] = kind
	}
	// Only the latest of a kind is kept, so that a flood of one does not push out another.
	e.last = append(slices.DeleteFunc(e.last, func(old LogLine) bool { return old.kind() == name }), line)
	e.last = e.last[max(len(e.last)-4*maxLastErrors, 0):]
}

// lastErrors returns what was logged in the process's last moment, oldest first. It sets apart
// the usual errors, which the process had logged before and outlived.
func (e *Evidence) lastErrors() (causes, usual []LogLine) {
	end, fatal := time.Unix(0, e.Last), e.Errors.fatal
	isFatal := fatal.Fatal && end.Sub(fatal.Time) <= flushTime
	if isFatal {
		end = fatal.Time
	}
	for _, line := range e.Errors.last {
		kind := e.Errors.kinds[line.kind()]
		switch {
		case end.Sub(line.Time) > lastMoment, line.Time.After(end):
		case slices.ContainsFunc(e.Requests, func(s Served) bool { return s.ID == line.Activity && s.End != 0 }): // its request went on to end
		case kind.count >= usualCount && end.Sub(kind.first) > lastMoment:
			usual = append(usual, line)
		default:
			causes = append(causes, line)
		}
	}
	if isFatal {
		causes = append(causes, fatal)
	}
	return causes[max(len(causes)-maxLastErrors, 0):], usual
}
