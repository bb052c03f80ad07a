// Package diagzap copies zap's log lines to sessions, at the level that each asks for.
//
//	logger = logger.WithOptions(zap.WrapCore(diagzap.Core))
//
// The provider is zap: zap::debug gets debug lines even if the logger's own core takes
// none. That core gets exactly what it would have had. Add this option after others
// that wrap the core, or they too see the extra lines.
//
// A line belongs to the request whose goroutine wrote it. On another goroutine, name the
// request with a field that holds its context, such as zap.Any("ctx", ctx).
//
// Credentials are masked, and so are fields with a secret's name. Sessions see fields before the
// logger's core does, so a core that hides any others belongs round this one.
//
// A value's methods are called only for a line that the logger's core takes. In any other, a
// value that needs one is shown by its type.
package diagzap

import (
	"bytes"
	"context"
	"sync"

	"go.uber.org/zap/zapcore"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
)

var log = eventpipe.NewLog(eventpipe.NewProvider("zap"))

// Core returns a core that writes to next and to sessions. While nobody listens,
// lines pass straight through.
func Core(next zapcore.Core) zapcore.Core {
	if _, ok := next.(*core); ok {
		return next
	}
	return &core{next: next}
}

// core is a link in a chain: each call of With adds one.
type core struct {
	next   zapcore.Core
	parent *core
	fields []zapcore.Field // that With added to the parent's

	once    sync.Once // sets these when a session first needs them
	encoder zapcore.Encoder
	ctx     context.Context
}

func levelOf(level zapcore.Level) eventpipe.Level {
	switch {
	case level >= zapcore.ErrorLevel:
		return eventpipe.Error
	case level == zapcore.WarnLevel:
		return eventpipe.Warning
	case level == zapcore.InfoLevel:
		return eventpipe.Informational
	}
	return eventpipe.Verbose
}

func wanted(level zapcore.Level) bool { return log.Enabled(levelOf(level)) }

func (c *core) Enabled(level zapcore.Level) bool { return c.next.Enabled(level) || wanted(level) }

// Level reports the host's own level, which a session does not change.
func (c *core) Level() zapcore.Level { return zapcore.LevelOf(c.next) }

func (c *core) Sync() error { return c.next.Sync() }

func (c *core) With(fields []zapcore.Field) zapcore.Core {
	child := newLink(fields)
	child.next, child.parent = c.next.With(fields), c
	if wanted(zapcore.ErrorLevel) {
		child.prepare(c.next.Enabled(zapcore.FatalLevel)) // a core that writes at all has just encoded them
	} else {
		dropChangeable(child.fields)
	}
	return child
}

func (c *core) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !wanted(entry.Level) {
		return c.next.Check(entry, checked)
	}
	if checked = c.next.Check(entry, checked); checked != nil && c.next.Enabled(entry.Level) {
		return checked.AddCore(entry, besideHost{c})
	}
	return checked.AddCore(entry, withoutHost{c})
}

// Write is called only by a core round this one that does its own checking.
func (c *core) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	if wanted(entry.Level) {
		hostWrites := c.next.Enabled(entry.Level)
		c.record(entry, fields, hostWrites)
		if !hostWrites {
			return nil
		}
	}
	return c.next.Write(entry, fields)
}

// These cores write only to sessions: the host's core has added itself to the line, or does not want it.
type (
	besideHost  struct{ *core }
	withoutHost struct{ *core }
)

func (c besideHost) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	c.record(entry, fields, true)
	return nil
}

func (c withoutHost) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	c.record(entry, fields, false)
	return nil
}

// record calls the methods of the fields' values only if the host's core does.
func (c *core) record(entry zapcore.Entry, fields []zapcore.Field, hostCalls bool) {
	c.prepare(false)
	fields, ctx := splitContext(fields, c.ctx)
	if !hostCalls {
		fields = withoutMethods(fields)
	}
	line := eventpipe.LogLine{Level: levelOf(entry.Level), LevelName: entry.Level.CapitalString(), Message: entry.Message}
	if entry.Caller.Defined {
		line.Source = entry.Caller.TrimmedPath()
	}
	if attrs, err := c.encoder.EncodeEntry(zapcore.Entry{LoggerName: entry.LoggerName}, withBytesReflected(fields)); err == nil {
		defer attrs.Free()
		line.Attrs = bytes.TrimSpace(attrs.Bytes())
	}
	log.Write(ctx, line)
}

// prepare encodes the fields of the chain, once. hostCalls is as for record, of this link's fields.
func (c *core) prepare(hostCalls bool) {
	c.once.Do(func() {
		if c.parent == nil {
			c.encoder, c.ctx = newEncoder(), context.Background()
			return
		}
		c.parent.prepare(false)
		c.encoder = c.parent.encoder.Clone()
		c.fields, c.ctx = splitContext(c.fields, c.parent.ctx)
		if !hostCalls {
			c.fields = withoutMethods(c.fields)
		}
		for _, field := range withBytesReflected(c.fields) {
			field.AddTo(c.encoder)
		}
	})
}
