// Package golog is the provider go.log: a slog.Handler that copies records to the
// sessions that want them, at each session's own level, and passes to the host's
// handler exactly what it would have had.
package golog

import (
	"context"
	"log/slog"
	"math"
	"path"
	"runtime"
	"strconv"
	"sync/atomic"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

var sink = eventpipe.NewLog(eventpipe.NewBuiltin(pipe.Builtin{
	Name:    "go.log",
	Summary: "Records logged through diag.LogHandler, also below the program's own level.",
}))

func levelOf(level slog.Level) eventpipe.Level {
	switch {
	case level >= slog.LevelError:
		return eventpipe.Error
	case level >= slog.LevelWarn:
		return eventpipe.Warning
	case level >= slog.LevelInfo:
		return eventpipe.Informational
	}
	return eventpipe.Verbose
}

// Options configures a handler.
type Options struct {
	// ReplaceAttr is as in slog.HandlerOptions, for the copies that sessions get. If it is
	// nil, the one that the host's handler has is used.
	ReplaceAttr func(groups []string, a slog.Attr) slog.Attr
}

type handler struct {
	next  slog.Handler
	scope *scope
	*family
}

// family is shared by a handler and all that are derived from it.
type family struct {
	host reader
	// handled is for what the host's handler reads too, and unhandled for the records that only sessions want.
	handled, unhandled copier
	// widened is the highest level that Enabled has let in for a session alone. Above
	// it Handle has no reason to ask next, and so cannot overrule an outer handler
	// that has a level of its own.
	widened atomic.Int64
}

// Handler returns a handler that feeds go.log and next.
func Handler(next slog.Handler, o Options) slog.Handler {
	if next != nil && isStock(next) {
		next = newStandIn(next)
	}
	f := &family{host: readerOf(next)}
	f.handled, f.unhandled = copiers(f.host, replacerIn(next), o.ReplaceAttr)
	f.widened.Store(math.MinInt64)
	if next == nil {
		next = slog.DiscardHandler
	}
	return &handler{next: next, family: f}
}

func (h *handler) Enabled(ctx context.Context, level slog.Level) bool {
	if h.next.Enabled(ctx, level) {
		return true
	}
	if !sink.Enabled(levelOf(level)) {
		return false
	}
	for old := h.widened.Load(); old < int64(level) && !h.widened.CompareAndSwap(old, int64(level)); {
		old = h.widened.Load()
	}
	return true
}

func (h *handler) Handle(ctx context.Context, r slog.Record) error {
	forHost := int64(r.Level) > h.widened.Load() || h.next.Enabled(ctx, r.Level)
	if level := levelOf(r.Level); sink.Enabled(level) {
		read, c := h.host, &h.handled
		if !forHost && read != readsAsWeDo {
			read, c = readsNothing, &h.unhandled
		}
		enc := encoders.Get().(*encoder)
		sink.Write(ctx, eventpipe.LogLine{
			Level: level, LevelName: r.Level.String(), Source: source(r.PC),
			Message: c.replaceMessage.message(r.Message), Attrs: enc.encode(c.attrs(h.scope, &r, read)),
		})
		enc.recycle()
	}
	if !forHost {
		return nil
	}
	return h.next.Handle(ctx, r)
}

func (h *handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	if len(attrs) == 0 {
		return h
	}
	// slog's own handlers resolve these at once. Doing that in their place adds no call.
	if h.host == readsAsJSON || h.host == readsAsText {
		attrs = resolved(attrs)
	}
	// Another handler may keep them for a record that never comes.
	read := h.host
	if read == readsSomehow || !sink.Enabled(eventpipe.Error) {
		read = readsNothing
	}
	// Before next sees them, since it may change the slice.
	s := &scope{outer: h.scope, groups: h.scope.path(), attrs: h.handled.keep(read, h.scope.path(), attrs)}
	return &handler{h.next.WithAttrs(attrs), s, h.family}
}

func (h *handler) WithGroup(name string) slog.Handler {
	if name == "" {
		return h
	}
	s := &scope{outer: h.scope, groups: within(h.scope.path(), name), opens: name}
	return &handler{h.next.WithGroup(name), s, h.family}
}

// source returns "dir/file.go:12", or "" for a record with no caller.
func source(pc uintptr) string {
	if pc == 0 {
		return ""
	}
	frame, _ := runtime.CallersFrames([]uintptr{pc}).Next()
	dir, file := path.Split(frame.File)
	return path.Base(dir) + "/" + file + ":" + strconv.Itoa(frame.Line)
}
