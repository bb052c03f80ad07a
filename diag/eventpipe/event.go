package eventpipe

import (
	"context"
	"fmt"
	"reflect"
	"sync/atomic"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/pipe/packed"
)

// Level is an event's severity. A session takes the events whose level is at
// most its own.
type Level uint8

// The levels, from the most severe. The zero Level means Informational.
const (
	Critical      Level = 1
	Error         Level = 2
	Warning       Level = 3
	Informational Level = 4
	Verbose       Level = 5
)

// String returns the level's name as streams give it, such as "warning".
func (l Level) String() string { return l.normal().String() }

func (l Level) normal() event.Level {
	if l == 0 {
		return event.Informational
	}
	return event.Level(min(l, Verbose))
}

// Options says which sessions an event reaches, and what comes with it.
type Options struct {
	Level Level
	// Keywords are categories, one a bit, that the provider defines. An event
	// reaches a session if it has none, or shares one with the session.
	Keywords uint64
	// Stack records the writer's call stack with each event.
	Stack bool
}

// Event is a kind of event whose fields are those of T. It is safe for
// concurrent use.
type Event[T any] struct{ declaration }

// declaration is the part of an Event that does not depend on its type.
type declaration struct {
	// mask has the bit of each slot whose session wants this event.
	mask atomic.Uint64

	id    packed.SchemaID
	plan  plan
	head  []step // for a host's request or call: the fields before those of plan
	info  pipe.EventInfo
	outer any // the *Event[T] that this is part of

	slowerThan *thresholds // for a request or a call
}

// NewEvent declares an event, usually in a package-level variable. Sessions that
// are already running take it too. Declaring the same event again returns the first.
func NewEvent[T any](p *Provider, name string, opts Options) *Event[T] {
	return declare[T](p, name, opts, pipe.Meaning{}, false)
}

// NewBuiltinEvent is NewEvent for diagpipe's own providers, whose events may have a role.
func NewBuiltinEvent[T any](p *Provider, name string, opts Options, m pipe.Meaning) *Event[T] {
	return declare[T](p, name, opts, m, m.Role == event.RoleRequest || m.Role == event.RoleCall)
}

func declare[T any](p *Provider, name string, opts Options, m pipe.Meaning, isActivity bool) *Event[T] {
	e := new(Event[T])
	e.outer = e
	e.prepare(reflect.TypeFor[T](), name, opts, isActivity)
	e.info.Schema.Role, e.info.Schema.Measure = m.Role, m.Measure
	return p.add(&e.declaration).(*Event[T])
}

func (d *declaration) prepare(t reflect.Type, name string, opts Options, isActivity bool) {
	schema := &event.Schema{Name: name, Level: opts.Level.normal(), Keywords: opts.Keywords}
	d.info = pipe.EventInfo{Schema: schema, Stack: opts.Stack, Activity: isActivity}
	d.plan, schema.Fields, d.info.Omitted = newPlan(t)
}

// add registers d, and returns its Event or that of an equal, earlier declaration.
func (p *Provider) add(d *declaration, notes ...string) any {
	if p == nil || p.name == "" && !p.refused {
		p = NewProvider("")
	}
	table.mu.Lock()
	defer table.mu.Unlock()
	if p.refused {
		return d.outer
	}
	for _, earlier := range p.events {
		if earlier.sameAs(d) {
			return earlier.outer
		}
	}
	d.info.Schema.Provider = p.name
	var ok bool
	if d.id, ok = packed.Register(d.info.Schema); !ok {
		p.note(fmt.Sprintf("Some events record nothing: the process has declared the most that it can, %d. Put what varies in a field, not in the name.", packed.MaxSchemas))
		return d.outer
	}
	for _, text := range notes {
		p.note(text)
	}
	if d.isWork() {
		d.slowerThan = new(thresholds)
	}
	p.events = append(p.events, d)
	for s := range sessionsIn(table.allow.Load()) {
		s.subscribe(d)
	}
	return d.outer
}

func (d *declaration) isWork() bool {
	return d.info.Schema.Role == event.RoleRequest || d.info.Schema.Role == event.RoleCall
}

func (d *declaration) sameAs(o *declaration) bool {
	a, b := d.info.Schema, o.info.Schema
	return a.Name == b.Name && a.Level == b.Level && a.Keywords == b.Keywords && a.Role == b.Role &&
		d.info.Stack == o.info.Stack && d.info.Activity == o.info.Activity &&
		reflect.TypeOf(d.outer) == reflect.TypeOf(o.outer)
}

// Enabled reports whether any session wants this event. Use it to skip costly
// preparation; Write makes the same check.
func (e *Event[T]) Enabled() bool { return e.mask.Load() != 0 }

// Write records v in every session that wants it, and keeps nothing of v.
func (e *Event[T]) Write(v T) {
	// The compiler inlines this, only just. A test watches that it still does.
	if e.mask.Load() != 0 {
		e.write(v)
	}
}

// WriteContext is Write for an event that belongs to the activity in ctx, if any.
func (e *Event[T]) WriteContext(ctx context.Context, v T) {
	if e.mask.Load() != 0 {
		e.writeContext(ctx, v)
	}
}

//go:noinline
func (e *Event[T]) write(v T) { e.record(unsafe.Pointer(&v), nil) }

//go:noinline
func (e *Event[T]) writeContext(ctx context.Context, v T) {
	var x *pipe.Extra
	if ctx != nil {
		if id := activity.ID(ctx); id != 0 {
			x = &pipe.Extra{Activity: id}
		}
	}
	e.record(unsafe.Pointer(&v), x)
}

// Emit is Write for diagpipe's own providers.
func (e *Event[T]) Emit(_ pipe.Key, v T, x *pipe.Extra) {
	if e.mask.Load() != 0 {
		e.record(unsafe.Pointer(&v), x)
	}
}

// Listeners returns the slots whose sessions want this event.
func (e *Event[T]) Listeners(pipe.Key) uint64 { return e.mask.Load() }
