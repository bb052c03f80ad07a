package golog

import (
	"context"
	"log"
	"log/slog"
	"path"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// isStock reports whether h is the handler that slog starts with. That one writes
// through the log package, and slog.SetDefault points the log package at any
// other handler. So a default logger that wraps it deadlocks on its first record.
func isStock(h slog.Handler) bool { return reflect.TypeOf(h).String() == "*slog.defaultHandler" }

// standIn prints what the stock handler would, straight to where the log
// package was writing when it was made.
type standIn struct {
	stock     slog.Handler // only asked for its level
	text      slog.Handler // formats attributes, and writes them to a lineWriter
	fileFlags int          // ours to honour: a Logger can only name its own caller
}

func newStandIn(stock slog.Handler) slog.Handler {
	const fileFlags = log.Lshortfile | log.Llongfile
	out := lineWriter{log.New(log.Writer(), log.Prefix(), log.Flags()&^fileFlags)}
	return standIn{stock, slog.NewTextHandler(out, nil), log.Flags() & fileFlags}
}

func (s standIn) Enabled(ctx context.Context, l slog.Level) bool { return s.stock.Enabled(ctx, l) }

func (s standIn) WithAttrs(attrs []slog.Attr) slog.Handler {
	s.text = s.text.WithAttrs(attrs)
	return s
}

func (s standIn) WithGroup(name string) slog.Handler {
	s.text = s.text.WithGroup(name)
	return s
}

func (s standIn) Handle(ctx context.Context, r slog.Record) error {
	head := r.Level.String() + " " + r.Message
	if source := r.Source(); s.fileFlags != 0 && source != nil {
		if s.fileFlags&log.Lshortfile != 0 {
			source.File = path.Base(source.File)
		}
		head = source.File + ":" + strconv.Itoa(source.Line) + ": " + head
	}
	r.Time, r.Level, r.Message = time.Time{}, slog.LevelInfo, head
	return s.text.Handle(ctx, r)
}

// lineWriter turns the text handler's `level=INFO msg="WARN slow" ms=9` into the
// stock handler's `WARN slow ms=9`. The message holds a space, so it is quoted.
type lineWriter struct{ logger *log.Logger }

func (w lineWriter) Write(b []byte) (int, error) {
	line := strings.TrimPrefix(string(b), "level=INFO msg=")
	if quoted, err := strconv.QuotedPrefix(line); err == nil {
		head, _ := strconv.Unquote(quoted)
		line = head + line[len(quoted):]
	}
	return len(b), w.logger.Output(0, line)
}
