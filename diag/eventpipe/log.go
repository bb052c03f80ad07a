package eventpipe

import (
	"cmp"
	"context"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/secret"
)

// Log lets a logging library copy its lines to sessions, as go.log does for slog.
// Explanations and the dashboard show them. It is safe for concurrent use.
type Log struct {
	events [Verbose - Critical]*Event[logFields] // from Error to Verbose
}

// LogLine is one line of a [Log].
type LogLine struct {
	Level     Level  // Critical counts as Error
	LevelName string // as the library prints it, such as "WARN"
	Message   string
	Source    string // such as "store/items.go:44", or ""
	Attrs     []byte // one JSON object on one line, or nil
}

type logFields struct {
	Level   string     `diag:"level"`
	Message string     `diag:"message"`
	Source  string     `diag:"source"`
	Attrs   event.JSON `diag:"attrs"`
}

// NewLog declares the event "Log" of p, once for each level.
func NewLog(p *Provider) *Log {
	l := new(Log)
	for i := range l.events {
		l.events[i] = declare[logFields](p, "Log", Options{Level: Error + Level(i), Stack: i == 0}, pipe.Meaning{Role: event.RoleLog}, false)
	}
	return l
}

func (l *Log) at(level Level) *Event[logFields] {
	return l.events[max(Level(level.normal()), Error)-Error]
}

// Enabled reports whether any session wants lines of this level. A black box that was closed beside a panic still wants errors.
func (l *Log) Enabled(level Level) bool {
	e := l.at(level)
	return e.Enabled() || e == l.events[0] && pipe.HasLogJournal()
}

// Write records a line as part of the activity in ctx, and keeps nothing of it. If ctx
// has none, the line goes to the request that the calling goroutine works for.
// Credentials in it are masked, and so is each attribute that has a secret's name.
func (l *Log) Write(ctx context.Context, line LogLine) {
	if !l.Enabled(line.Level) {
		return
	}
	x := pipe.Extra{Activity: activity.ID(ctx)}
	if x.Activity == 0 {
		x.Activity = activity.OfGoroutine()
	}
	// The attributes are only read, so they pass as a string and back with no copy.
	text := cmp.Or(secret.JSON(unsafe.String(unsafe.SliceData(line.Attrs), len(line.Attrs))), "{}")
	message, attrs := secret.Text(line.Message), event.JSON(unsafe.Slice(unsafe.StringData(text), len(text)))
	if line.Level == Informational && text == "{}" && event.ReadsAsError(message) { // it may be package log's, which has no levels
		x.Stack = callers(new([pipe.MaxFrames]uintptr))
	}
	pipe.NoteLog(pipe.LogNote{Level: line.Level.normal(), LevelName: line.LevelName, Message: message, Source: line.Source, Attrs: attrs, Activity: x.Activity})
	l.at(line.Level).Emit(pipe.Key{}, logFields{line.LevelName, message, line.Source, attrs}, &x)
}
