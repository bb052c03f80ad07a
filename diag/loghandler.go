package diag

import (
	"log/slog"

	"github.com/diagpipe/diagpipe/internal/provider/golog"
)

// LogHandler copies log records to the sessions of go.log, each at its own level:
// go.log::debug gets debug records even if next takes none. next gets exactly
// what it would have had. It may be nil, or slog's initial default handler.
//
// It calls a method of a logged value, such as String or MarshalJSON, only while a
// session listens and only where next calls it too. A value that would need any
// other call is shown by its type, so that what the method hides stays hidden.
//
// Credentials are masked, and so are attributes with a secret's name. Fields tagged
// diag:"-" are left out, and the ReplaceAttr of next applies to sessions too. It is never called for a
// record below next's level, whose values are withheld instead: see [ReplaceLogAttr]. A handler
// that hides attributes in any other way belongs round this one, not inside it.
func LogHandler(next slog.Handler, opts ...LogOption) slog.Handler {
	var o golog.Options
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&o)
		}
	}
	return golog.Handler(next, o)
}

// LogOption configures [LogHandler].
type LogOption struct{ apply func(*golog.Options) }

// ReplaceLogAttr rewrites or drops attributes on their way to sessions, as
// ReplaceAttr in slog.HandlerOptions does, in place of the one that next has. It is also called for
// the records that next does not take, so their values need not be withheld. It is not called for a
// record's time, level or source, nor for its message unless that would be withheld.
func ReplaceLogAttr(replace func(groups []string, a slog.Attr) slog.Attr) LogOption {
	return LogOption{func(o *golog.Options) { o.ReplaceAttr = replace }}
}
