package eventpipe

import (
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

// cancellations is set in init, since declaring an event and subscribing to this one refer to each other.
var cancellations *Event[event.Cancellation]

func init() {
	cancellations = NewEvent[event.Cancellation](NewBuiltin(pipe.Builtin{
		Name:    event.ContextProvider,
		Summary: "Why the context of a request or a call ended. It comes with those, and need not be named.",
	}), "Canceled", Options{})
	activity.WriteRefusal = func(c *event.Cancellation, id uint64) {
		var room [pipe.MaxFrames]uintptr
		writeCancellation(c, &pipe.Extra{Activity: id, Stack: callers(&room)})
	}
}

// writeCancellation writes c, unless it is nil, to the sessions that get the record that it is about.
func writeCancellation(c *event.Cancellation, of *pipe.Extra) {
	if c != nil {
		cancellations.Emit(pipe.Key{}, *c, &pipe.Extra{Slots: of.Slots, Activity: of.Activity, Stack: of.Stack})
	}
}
