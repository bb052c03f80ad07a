// Package goholders is the provider go.holders: what keeps more and more of the heap alive.
//
// Samples tell a leak from garbage only once a collection has run, and a large heap is collected
// every two minutes. A walk tells at once, and to the byte, but takes a core while it lasts.
package goholders

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/heap"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/provider/gosched"
	"github.com/diagpipe/diagpipe/internal/rt"
	"github.com/diagpipe/diagpipe/internal/rt/heapwalk"
)

// Name is the provider's name.
const Name = event.HoldersProvider

const (
	defaultInterval = 10 * time.Second
	minInterval     = 200 * time.Millisecond

	// After a walk, the provider rests for this many times what the walk took.
	restFactor          = 1
	longLivedRestFactor = 100

	holdersListed = 12
	// roomShare is the part of the server's room that the tables may take, at the recording's cost.
	roomShare = 8
)

var (
	walkEvent   *eventpipe.Event[event.HolderWalk]
	holderEvent *eventpipe.Event[event.GrownHolder]
)

func init() {
	provider := eventpipe.NewBuiltin(pipe.Builtin{
		Name:    Name,
		Summary: "What keeps more and more of the heap alive, by walking it. It needs no collection, and runs only if named.",
		Arguments: []pipe.Argument{
			{Name: "interval", Default: defaultInterval.String(), Summary: "Time between walks, from 200ms to 1h. It gives up if a walk takes most of that."},
		},
		Start: start,
	})
	walkEvent = eventpipe.NewBuiltinEvent[event.HolderWalk](provider, "Walk", eventpipe.Options{}, pipe.Meaning{})
	holderEvent = eventpipe.NewBuiltinEvent[event.GrownHolder](provider, "Holder", eventpipe.Options{}, pipe.Meaning{})
}

func start(l *pipe.Listener) (stop func(), err error) {
	interval, err := parse.Interval(Name, l.Arguments, defaultInterval, minInterval)
	if err != nil {
		return nil, err
	}
	if !l.Named { // it costs too much to come with go.*
		return func() {}, nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		var err error
		if err = errors.Join(fault.Contain(Name, func() { err = run(ctx, l, interval) }), err); err != nil {
			writeWhyNot(l, err)
		}
	})
	return func() {
		cancel()
		running.Wait()
	}, nil
}

func writeWhyNot(l *pipe.Listener, err error) {
	why := err.Error()
	if errors.Is(err, heapwalk.ErrNoMemory) {
		why += ": " + l.Limit.Shortage()
	}
	l.Note(Name, fmt.Sprintf("The heap was not walked for slow leaks: %s.", why))
}

func run(ctx context.Context, l *pipe.Listener, interval time.Duration) error {
	if l.NoHeapWalk {
		return errors.New("the host has switched that off with diag.WithoutHeapWalk()")
	}
	// The pause shows whether collections are frequent, and lets the other providers start first.
	cycles := collections()
	if !sleep(ctx, interval/4) {
		return nil
	}
	limit := interval * 5 / 6
	if collections()-cycles >= 2 { // samples then find all but the slowest leaks, and CPU may be short
		limit /= 8
	} else if runtime.GOMAXPROCS(0) == 1 {
		limit /= 2
	}
	account := memory.NewAccount(l.Memory(), mostMemory(l))
	defer account.Close()
	watcher, err := heap.Watch(heap.Options{Limit: holdersListed, Program: frames.Here(), Memory: account, Tracing: gosched.IsRunning})
	if err != nil {
		return err
	}
	defer watcher.Close()
	factor := time.Duration(restFactor)
	if l.LongLived {
		factor = longLivedRestFactor
	}
	for {
		began := time.Now()
		if err := walk(ctx, l, watcher, limit); err != nil && ctx.Err() == nil {
			return err
		}
		if took := time.Since(began); !sleep(ctx, max(interval-took, factor*took)) {
			return nil
		}
	}
}

func walk(ctx context.Context, l *pipe.Listener, watcher *heap.Watcher, limit time.Duration) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("one walk takes over %s, so watch for longer, or ask /heap?seconds=30", limit.Round(time.Millisecond)))
	defer cancel()
	at := rt.Now()
	whole, grown, err := watcher.Walk(ctx)
	if err != nil {
		return err
	}
	walkEvent.Emit(pipe.Key{}, whole, &pipe.Extra{Slots: l.Bit, Start: at})
	for _, h := range grown {
		holderEvent.Emit(pipe.Key{}, h, &pipe.Extra{Slots: l.Bit, Start: at})
	}
	return nil
}

func mostMemory(l *pipe.Listener) int64 {
	if l.Limit == nil {
		return 0
	}
	return max(l.Limit.Room()/roomShare, 1)
}

func collections() uint64 {
	sample := []metrics.Sample{{Name: "/gc/cycles/total:gc-cycles"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// sleep reports whether the session goes on.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
