package golog

import (
	"bytes"
	"context"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/secret"
)

// scope is one call of WithAttrs or WithGroup. It never changes.
type scope struct {
	outer  *scope
	groups []string    // all that are open here
	opens  string      // from WithGroup
	attrs  []slog.Attr // from WithAttrs, as keep returns them
}

func (s *scope) path() []string {
	if s == nil {
		return nil
	}
	return s.groups
}

func within(groups []string, name string) []string {
	if name == "" {
		return groups
	}
	return append(slices.Clip(groups), name)
}

// attrs returns a scope's attributes and the record's, nested in their groups.
func (c *copier) attrs(in *scope, r *slog.Record, read reader) []slog.Attr {
	attrs := make([]slog.Attr, 0, r.NumAttrs())
	for a := range r.Attrs {
		attrs = append(attrs, c.snapshotOne(read, in.path(), a))
	}
	for s := in; s != nil; s = s.outer {
		if s.opens != "" {
			attrs = []slog.Attr{slog.GroupAttrs(s.opens, attrs...)}
		} else {
			attrs = append(c.snapshot(readsNothing, s.groups, s.attrs), attrs...)
		}
	}
	return attrs
}

// settled is an attribute that snapshotOne has been through.
type settled slog.Attr

// keep returns a copy of attrs that refers to nothing of the host's. A logger may outlive
// the moment when it was safe to read what it was given: a map that is read later, while the
// host writes it, would end the process. Strings and numbers can wait until somebody listens.
func (c *copier) keep(r reader, groups []string, attrs []slog.Attr) []slog.Attr {
	kept := make([]slog.Attr, len(attrs))
	for i, a := range attrs {
		switch a.Value = r.resolve(a.Value); {
		case a.Value.Kind() == slog.KindGroup:
			a.Value = slog.GroupValue(c.keep(r, within(groups, a.Key), a.Value.Group())...)
		case a.Value.Kind() == slog.KindAny, r != readsNothing && c.replaceAttr != nil:
			a.Value = slog.AnyValue(settled(c.snapshotOne(r, groups, a)))
		}
		kept[i] = a
	}
	return kept
}

// snapshot returns attrs as they are recorded: resolved, replaced, and as text or JSON.
func (c *copier) snapshot(r reader, groups []string, attrs []slog.Attr) []slog.Attr {
	copied := make([]slog.Attr, len(attrs))
	for i, a := range attrs {
		copied[i] = c.snapshotOne(r, groups, a)
	}
	return copied
}

func (c *copier) snapshotOne(r reader, groups []string, a slog.Attr) slog.Attr {
	a.Value = r.resolve(a.Value)
	if a.Value.Kind() == slog.KindAny {
		if done, ok := a.Value.Any().(settled); ok {
			return slog.Attr(done)
		}
		// ReplaceAttr must see the value to hide it, but could call the methods that we may not.
		if r == readsNothing && c.replaceAttr != nil {
			if _, whole := secret.Data(a.Value.Any(), c.host.reach()); !whole {
				a.Value = byType(a.Value.Any())
			}
		}
	}
	if c.replaceAttr != nil && a.Value.Kind() != slog.KindGroup {
		a = c.replaceAttr.apply(groups, a)
		a.Value = r.resolve(a.Value)
	}
	switch a.Value.Kind() {
	case slog.KindGroup:
		a.Value = slog.GroupValue(c.snapshot(r, within(groups, a.Key), a.Value.Group())...)
	case slog.KindAny:
		if v := a.Value.Any(); v != nil {
			a.Value = r.freeze(v, c.host)
		}
	case slog.KindFloat64:
		if n := a.Value.Float64(); math.IsNaN(n) || math.IsInf(n, 0) {
			a.Value = slog.StringValue(strconv.FormatFloat(n, 'g', -1, 64))
		}
	default:
	}
	return a
}

// resolved returns attrs with each LogValuer replaced by its value.
func resolved(attrs []slog.Attr) []slog.Attr {
	attrs = slices.Clone(attrs)
	for i := range attrs {
		v := &attrs[i].Value
		if *v = v.Resolve(); v.Kind() == slog.KindGroup {
			*v = slog.GroupValue(resolved(v.Group())...)
		}
	}
	return attrs
}

// encoder turns attributes into a JSON object, by the rules of slog's own handler.
type encoder struct {
	buf  bytes.Buffer
	json *slog.JSONHandler
}

var encoders = sync.Pool{New: func() any {
	e := new(encoder)
	e.json = slog.NewJSONHandler(&e.buf, nil)
	return e
}}

// encode's result is valid until recycle.
func (e *encoder) encode(attrs []slog.Attr) event.JSON {
	r := slog.NewRecord(time.Time{}, 0, "", 0)
	r.AddAttrs(slog.GroupAttrs("attrs", attrs...))
	_ = e.json.Handle(context.Background(), r) // a buffer takes every write
	_, object, found := bytes.Cut(e.buf.Bytes(), []byte(`"attrs":`))
	if !found {
		return event.JSON("{}")
	}
	return bytes.TrimSuffix(object, []byte("}\n"))
}

func (e *encoder) recycle() {
	if e.buf.Cap() <= 4*event.MaxPayload {
		e.buf.Reset()
		encoders.Put(e)
	}
}
