package eventpipe

import (
	"context"

	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

// Activity is a kind of work that takes time, described by the fields of T. It
// is safe for concurrent use.
type Activity[T any] struct {
	event *Event[T]
	name  string // Provider/Activity
}

// NewActivity declares an activity, usually in a package-level variable. Each
// run of it is one event, written at its end with its start and duration; so
// Options.Stack records the stack of the call to End.
func NewActivity[T any](p *Provider, name string, opts Options) *Activity[T] {
	e := declare[T](p, name, opts, pipe.Meaning{}, true)
	return &Activity[T]{e, e.info.Schema.Provider + "/" + name}
}

// Enabled reports whether any session wants this activity.
func (a *Activity[T]) Enabled() bool { return a.event.Enabled() }

// Start begins a run of the activity, as a child of the one in ctx. Events and
// logs written with the returned context carry its id, and so do CPU samples of
// the calling goroutine and of those it starts.
//
// v is recorded when the span ends, so what it refers to must not change until
// then. While no session wants the activity, Start returns ctx itself and a nil
// span, whose methods do nothing.
func (a *Activity[T]) Start(ctx context.Context, v T) (context.Context, *Span) {
	if a.event.mask.Load() == 0 || ctx == nil {
		return ctx, nil
	}
	return startSpan(ctx, &a.event.declaration, activity.Name{Kind: activity.Span, Route: a.name}, v)
}
