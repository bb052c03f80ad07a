package foreign

import (
	"time"

	"golang.org/x/exp/trace"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/godump"
	"github.com/diagpipe/diagpipe/internal/frames"
)

// Dump is a dump of goroutines that was taken while a trace ran. It says what each waits for, and the trace for how long.
type Dump struct {
	*godump.Dump
	At     time.Time // when it was asked for
	Source string    // the folder of the source, or ""
}

// stillness follows since when each goroutine has not moved.
type stillness struct {
	waits map[trace.GoID]wait
	// served is when a line last got the lock that it waited for. Who waits there is in a queue that moves.
	served map[event.Frame]int64
}

type wait struct {
	since int64
	lock  event.Frame // the line that locks, if it is a wait for a lock
}

func (c *conversion) follow(e *trace.Event, now int64) {
	t, s := e.StateTransition(), &c.stillness
	if t.Resource.Kind != trace.ResourceGoroutine {
		return
	}
	if s.waits == nil {
		s.waits, s.served = map[trace.GoID]wait{}, map[event.Frame]int64{}
	}
	id := t.Resource.Goroutine()
	w := s.waits[id]
	switch from, to := t.Goroutine(); {
	case to != trace.GoWaiting && to != trace.GoSyscall:
		if w.lock.Func != "" {
			s.served[w.lock] = now
		}
		delete(s.waits, id)
		return
	case from == trace.GoUndetermined:
		w.since = c.start
	case from != to:
		w.since = now
	}
	if stack := c.stack(t.Stack).Frames; (t.Reason == "sync" || t.Reason == "") && frames.WaitOf(stack) == frames.Mutex {
		w.lock = frames.LockCaller(stack)
	}
	s.waits[id] = w
}

// addLook gives what go.waits would have seen at the trace's end.
func (c *conversion) addLook() {
	at := c.Dump.At.UnixNano()
	if at > c.end {
		return
	}
	look := c.Dump.Look(time.Unix(0, c.end), c.Dump.Source, func(id uint64) (still time.Duration, throughout bool) {
		w, waits := c.stillness.waits[trace.GoID(id)]
		since := max(w.since, c.stillness.served[w.lock])
		if !waits || since > at { // it may no longer be where the dump has it
			return 0, false
		}
		return time.Duration(c.end - since), since == c.start
	})
	for _, note := range look.Info().Notes {
		c.to.Note(note.Topic, "%s", note.Text)
	}
	for r, err := range event.Records(look) {
		if err != nil {
			return
		}
		if c.to.take(r.Schema); !c.yield(r, nil) {
			return
		}
	}
}
