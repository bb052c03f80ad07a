package eventpipe

import (
	"context"
	"time"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// Checkout is the time for which somebody has a pool's connection. The zero Checkout has ended.
// Like the connection, it is for one goroutine at a time.
type Checkout struct {
	span *Span
	// These are set instead if no session wanted it at its start.
	earlier activity.Ticket
	call    interface{ recordEarlier(activity.Ticket) }
}

// Checkout begins a call of the kind [PoolHold], whose fields of T are zero. Call it on the goroutine
// that takes the connection.
//
// Unlike [Call.Start] it also works while nobody listens, in about 100 ns, so that a later
// question can say which line took a connection and never gave it back.
func (c *Call[T]) Checkout(ctx context.Context, pool, system string) Checkout {
	if !c.Enabled() || ctx == nil {
		return Checkout{earlier: activity.Note(activity.Client, activity.CallKind(PoolHold), pool, system), call: c}
	}
	var v T
	_, span := c.Start(ctx, Work{Name: pool, System: system, Kind: PoolHold}, v)
	return Checkout{span: span}
}

// IsOpen reports whether h has begun and not ended.
func (h *Checkout) IsOpen() bool { return h.span != nil || h.call != nil }

// End ends the checkout, and records it if a session wants it by now.
func (h *Checkout) End() {
	if h.call != nil {
		h.call.recordEarlier(h.earlier)
		h.earlier.End()
	}
	h.span.End()
	*h = Checkout{}
}

func (c *Call[T]) recordEarlier(t activity.Ticket) {
	if !c.Enabled() {
		return
	}
	f, ok := t.Flight()
	x := pipe.Extra{Activity: f.ID, Ends: true, Start: f.Start, Duration: time.Duration(rt.Now() - f.Start), Stack: f.Stack}
	if x.Slots = c.event.slotsFor(x.Duration); ok && x.Slots != 0 {
		c.event.recordAny(unsafe.Pointer(new(T)), &x, &f.Name)
	}
}
