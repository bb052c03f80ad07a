// Package godescriptors is the provider go.descriptors: the process's open descriptors in
// groups, from time to time. [event.DescriptorsProvider] describes what it writes.
//
// The descriptors are the host's, which may close one and reuse its number at any moment. So they
// are only asked about, by calls that change nothing, and never duplicated, wrapped or closed.
// The worst that a race can do is to put one in the wrong group. All the calls are in systemd's
// @system-service, and none of them waits for a file system.
package godescriptors

import (
	"fmt"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// Name is the provider's name.
const Name = event.DescriptorsProvider

const (
	defaultInterval = time.Second
	minInterval     = 50 * time.Millisecond

	// After a look, the provider rests for this many times what the look took.
	restFactor          = 8
	longLivedRestFactor = 200
	// mostEach is more than a descriptor costs. A look that took longer was waiting for a CPU.
	mostEach = 25 * time.Microsecond

	// Most connections that are made for one call are gone before the next look. So while connections
	// are being made, the numbers that they would get are tried this often.
	glanceEvery          = 2 * time.Millisecond
	longLivedGlanceEvery = 50 * time.Millisecond
	peersToSee           = 16 // between two looks
	connectionsToSee     = 4  // of each
	connectsPerSecond    = 4
)

var (
	lookEvent       *eventpipe.Event[event.DescriptorLook]
	groupEvent      *eventpipe.Event[event.DescriptorGroup]
	connectionEvent *eventpipe.Event[event.NewConnection]
)

func init() {
	provider := eventpipe.NewBuiltin(pipe.Builtin{
		Name:    Name,
		Summary: "Open descriptors by kind, path pattern, peer and state, for finding those that leak (Linux).",
		Arguments: []pipe.Argument{
			{Name: "interval", Default: defaultInterval.String(), Summary: "Time between looks, from 50ms to 1h. It is longer where looking is costly."},
		},
		Start: start,
	})
	lookEvent = eventpipe.NewBuiltinEvent[event.DescriptorLook](provider, "Look", eventpipe.Options{}, pipe.Meaning{})
	groupEvent = eventpipe.NewBuiltinEvent[event.DescriptorGroup](provider, "Group", eventpipe.Options{}, pipe.Meaning{})
	connectionEvent = eventpipe.NewBuiltinEvent[event.NewConnection](provider, "Connection", eventpipe.Options{}, pipe.Meaning{})
}

func start(l *pipe.Listener) (stop func(), err error) {
	interval, err := parse.Interval(Name, l.Arguments, defaultInterval, minInterval)
	if err != nil {
		return nil, err
	}
	return l.Go(Name, "Descriptors are no longer listed", func(quit <-chan struct{}) {
		account := memory.NewAccount(l.Memory(), 0)
		defer account.Close()
		(&watcher{listener: l, table: NewTable(account), quit: quit}).run(interval)
	}), nil
}

// watcher looks for one session, on a goroutine of its own.
type watcher struct {
	listener *pipe.Listener
	table    *Table
	quit     <-chan struct{}

	lookedAt, connects int64 // of the last look
	connecting         bool  // many connections may have been made before it
}

func (w *watcher) run(interval time.Duration) {
	factor := time.Duration(restFactor)
	if w.listener.LongLived {
		factor = longLivedRestFactor
	}
	for {
		began := time.Now()
		open, err := w.look()
		if err != nil {
			w.listener.Note(Name, fmt.Sprintf("Descriptors could not be listed: %v.", err))
		}
		took := min(time.Since(began), time.Duration(open)*mostEach)
		rest := factor * took
		if d := w.listener.Duration; d > 0 && !w.listener.LongLived { // a trend takes a few looks
			rest = max(min(rest, d/4), took)
		}
		if !w.wait(max(interval-time.Since(began), rest)) {
			if time.Since(began) > max(interval/2, 4*took) {
				_, _ = w.look() // the looks before it have said why it fails
			}
			return
		}
	}
}

func (w *watcher) look() (open int64, err error) {
	at := rt.Now()
	look, groups, err := w.table.Look()
	if err != nil {
		return 0, err
	}
	w.connecting = look.Connects < 0 || w.lookedAt == 0 || float64(look.Connects-w.connects) >= connectsPerSecond*time.Duration(at-w.lookedAt).Seconds()
	w.lookedAt, w.connects = at, look.Connects
	listed := int64(0)
	lookEvent.Emit(pipe.Key{}, look, &pipe.Extra{Slots: w.listener.Bit, Start: at})
	for _, g := range groups {
		listed += g.Open
		groupEvent.Emit(pipe.Key{}, g, &pipe.Extra{Slots: w.listener.Bit, Start: at})
	}
	if w.table.meter.Refused {
		w.listener.Note(Name+" unlisted", "Some descriptors are counted, but are in no group: "+w.listener.Limit.Shortage()+".")
	} else if listed < look.Open {
		w.listener.Note(Name+" unlisted", fmt.Sprintf("Only the first %d descriptors are in groups.", maxListed))
	}
	return look.Open, nil
}

// wait passes the time until the next look, and reports whether the session goes on.
func (w *watcher) wait(d time.Duration) bool {
	var glances <-chan time.Time
	if w.connecting {
		every := glanceEvery
		if w.listener.LongLived {
			every = longLivedGlanceEvery
		}
		ticker := time.NewTicker(every)
		defer ticker.Stop()
		glances = ticker.C
	}
	seen := map[string]int{}
	for over, since := time.After(d), w.lookedAt; ; {
		select {
		case <-over:
			return true
		case <-w.quit:
			return false
		case <-glances:
			now := rt.Now()
			w.table.glance(func(peer string) {
				if seen[peer] < connectionsToSee && (seen[peer] > 0 || len(seen) < peersToSee) {
					seen[peer]++
					connectionEvent.Emit(pipe.Key{}, event.NewConnection{Peer: peer}, &pipe.Extra{Slots: w.listener.Bit, Start: since})
				}
			})
			since = now
		}
	}
}
