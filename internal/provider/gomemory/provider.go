// Package gomemory is the provider go.memory: the resident memory outside Go, by part, from time to time.
package gomemory

import (
	"errors"
	"fmt"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/rt/resident"
)

// Name is the provider's name.
const Name = event.MemoryProvider

const (
	defaultInterval = time.Second
	minInterval     = 50 * time.Millisecond

	// After a reading, the provider rests for this many times what that took.
	restFactor          = 10
	longLivedRestFactor = 500
)

var residentEvent *eventpipe.Event[event.Resident]

func init() {
	provider := eventpipe.NewBuiltin(pipe.Builtin{
		Name:    Name,
		Summary: "Resident memory outside Go: C's heap, mapped files, anonymous mappings, thread stacks and shared memory (Linux).",
		Arguments: []pipe.Argument{
			{Name: "interval", Default: defaultInterval.String(), Summary: "Time between readings, from 50ms to 1h. It is longer where reading is costly."},
		},
		Start: start,
	})
	residentEvent = eventpipe.NewBuiltinEvent[event.Resident](provider, "Resident", eventpipe.Options{}, pipe.Meaning{})
}

func start(l *pipe.Listener) (stop func(), err error) {
	interval, err := parse.Interval(Name, l.Arguments, defaultInterval, minInterval)
	if err != nil {
		return nil, err
	}
	return l.Go(Name, "Memory outside Go is no longer read", func(quit <-chan struct{}) { run(l, interval, quit) }), nil
}

func run(l *pipe.Listener, interval time.Duration, quit <-chan struct{}) {
	meaningful := resident.Meaningful()
	for {
		began := time.Now()
		if err := report(l, meaningful); err != nil {
			l.Note(Name, fmt.Sprintf("Memory outside Go could not be read: %v.", err))
		}
		took := time.Since(began)
		rest := restFactor * took
		if l.LongLived {
			rest = min(longLivedRestFactor*took, time.Minute)
		} else if l.Duration > 0 { // a trend takes a few readings
			rest = max(min(rest, l.Duration/6), took)
		}
		select {
		case <-time.After(max(interval-took, rest)):
		case <-quit:
			return
		}
	}
}

func report(l *pipe.Listener, meaningful bool) error {
	if !meaningful {
		return errors.New("the race detector or a sanitizer takes most of it")
	}
	r, err := resident.Read()
	if err == nil {
		residentEvent.Emit(pipe.Key{}, r, &pipe.Extra{Slots: l.Bit})
	}
	return err
}
