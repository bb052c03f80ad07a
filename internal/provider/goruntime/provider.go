// Package goruntime is the provider go.runtime: counters of the runtime, the
// process and the host at each session's own interval, and an event for each
// garbage collection. Nothing that it reads stops the world.
package goruntime

import (
	"runtime"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
)

const (
	defaultInterval = time.Second
	minInterval     = 10 * time.Millisecond
)

// provider holds the events. They are declared in a function because Start
// refers to them and they to the provider, which variables cannot do.
type provider struct {
	counters *eventpipe.Event[counters]
	gc       *eventpipe.Event[collection]
}

var _ = declare()

func declare() *provider {
	p := new(provider)
	builtin := eventpipe.NewBuiltin(pipe.Builtin{
		Name:    "go.runtime",
		Summary: "Counters of the runtime, the process, its requests and its gauges; and each garbage collection.",
		Arguments: []pipe.Argument{
			{Name: "interval", Default: defaultInterval.String(), Summary: "Time between Counters, from 10ms to 1h."},
		},
		Start: p.start,
	})
	p.counters = eventpipe.NewBuiltinEvent[counters](builtin, "Counters", eventpipe.Options{}, pipe.Meaning{Role: event.RoleCounters})
	p.gc = eventpipe.NewEvent[collection](builtin, "GC", eventpipe.Options{})
	return p
}

// session reports to one listener. Once started, only its goroutine touches it.
type session struct {
	bit      uint64
	counters *eventpipe.Event[counters]
	gc       *gcWatcher
	last     *snapshot
}

func (p *provider) start(l *pipe.Listener) (stop func(), err error) {
	interval, err := parse.Interval("go.runtime", l.Arguments, defaultInterval, minInterval)
	if err != nil {
		return nil, err
	}
	if p.counters.Listeners(pipe.Key{})&l.Bit == 0 {
		return func() {}, nil // the session's level takes neither event
	}
	release := activity.Watch(activity.Requests)
	s := &session{bit: l.Bit, counters: p.counters, gc: newGCWatcher(p.gc, l)}
	s.report()

	return l.Go("go.runtime", "Counters have stopped", func(quit <-chan struct{}) {
		defer release()
		s.run(interval, quit)
	}), nil
}

func (s *session) run(interval time.Duration, quit <-chan struct{}) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	collected := make(chan struct{}, 1)
	alarm := afterNextGC(collected)
	defer func() { alarm.Stop() }()
	for {
		select {
		case <-ticker.C:
			s.report()
		case <-collected:
			alarm = afterNextGC(collected)
			s.gc.report()
		case <-quit:
			// The part of an interval that is left, if it is enough for a rate.
			if time.Since(s.last.at) >= max(minInterval, min(interval/10, 100*time.Millisecond)) {
				s.report()
			}
			s.gc.report()
			return
		}
	}
}

// afterNextGC sends on c, which must have room, soon after a collection.
func afterNextGC(c chan<- struct{}) runtime.Cleanup {
	// A pointer keeps the object from sharing a tiny allocation with a live one.
	return runtime.AddCleanup(new(*byte), func(c chan<- struct{}) { c <- struct{}{} }, c)
}

func (s *session) report() {
	s.gc.report()
	now := takeSnapshot()
	c := now.levels()
	if s.last != nil {
		c.addChanges(s.last, now)
		c.GCPause, c.GCPauseMax = s.gc.takePauses()
	}
	s.last = now
	s.counters.Emit(pipe.Key{}, c, &pipe.Extra{Slots: s.bit})
}
