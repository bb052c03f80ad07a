package model

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/rt"
	"github.com/diagpipe/diagpipe/internal/words"
)

// ErrorLog is the errors that one line logged.
type ErrorLog struct {
	Recurrence
	Affected
	// At is the line, unless the record has no stack. Source is what the logger says of it, if anything.
	At     Frame
	Source string
	// Message is the first one's, and Error its attribute "err" or "error".
	Message, Error string
	// Varies says that not all have that message.
	Varies bool
	// ByWords says that they have no level, and only read as errors.
	ByWords bool
	// Panic, unless zero, is the line whose panic was being recovered.
	Panic Frame
	// InRequests counts those that were part of an activity, and Canceled those that tell of a cancelled context.
	InRequests, Canceled int
}

type logKey struct {
	at, panicked Frame
	source       string
}

const maxErrorLogs = 512

func (m *Model) countErrorLog(r *event.Record) {
	t, stack := &m.Trouble, m.stacks.ofRecord(r.Stack)
	byWords := r.Schema.Level > event.Error
	if byWords && !slices.ContainsFunc(stack.Frames, func(f Frame) bool { return frames.Package(f.Func) == "log" }) {
		return // it has a level of its own
	}
	key := logKey{source: words.Clip(r.TextField("source"))}
	key.at = loggingLine(stack, key.source)
	if stack.Has(frames.Panicking) {
		key.panicked = words.FrameOf(m.Program.Place(rt.PanicOrigin(r.Stack.Frames)))
	}
	message, attrs := r.TextField("message"), attrsOf(r)
	l := t.logs[key]
	if l == nil && len(t.Logs) < maxErrorLogs {
		first := ErrorLog{At: key.at, Source: key.source, Message: words.Clip(message), Error: words.Clip(errorIn(attrs)), ByWords: byWords, Panic: key.panicked}
		if l = allocate(m.room, first, 2*usualTexts+sizeOf[Request]()); l == nil || !put(m.room, &t.logs, key, l) {
			return
		}
		t.Logs = append(t.Logs, l)
	}
	if l == nil {
		return
	}
	l.Recurrence.add(r.When())
	l.Varies = l.Varies || words.Clip(message) != l.Message
	if strings.Contains(message, canceledText) || strings.Contains(attrs, canceledText) {
		l.Canceled++
	}
	if r.Activity == 0 {
		return
	}
	l.InRequests++
	if open := t.troubleOf(m.catalog.root(r.Activity)); open != nil && !slices.Contains(open.logs, l) {
		push(t.room, &open.logs, l)
	}
}

// loggingLine returns the user's frame that a logger names as its source, since that passes
// over the program's own helpers. Otherwise it is the stack's place.
func loggingLine(s *Stack, source string) Frame {
	for _, f := range s.Frames {
		if f.User && source != "" && strings.HasSuffix(f.File+":"+strconv.Itoa(f.Line), source) {
			return f
		}
	}
	return s.Place
}

func attrsOf(r *event.Record) string {
	attrs, _ := r.Values()["attrs"].(event.JSON)
	return string(attrs)
}

func errorIn(attrs string) string {
	var found struct{ Err, Error string }
	_ = json.Unmarshal([]byte(attrs), &found) // an error that is no text is left out
	return cmp.Or(found.Err, found.Error)
}
