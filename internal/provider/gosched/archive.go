package gosched

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/rt"
)

const (
	defaultRetain = "32MiB"
	// How long a session waits for the recorder to start or stop, and a reader for the latest trace.
	startLimit = time.Second
	stopLimit  = 500 * time.Millisecond
	readLimit  = 3 * time.Second
)

var _ = eventpipe.NewBuiltin(pipe.Builtin{
	Name:    gotrace.Provider,
	Summary: "The runtime's execution trace, which explanations and format=gotrace need.",
	Arguments: []pipe.Argument{
		{Name: "retain", Default: defaultRetain, Summary: "Room for the trace, up to a third of the memory limit. When it is full, the stretches in which no request was slow go first."},
	},
	Start: listen,
})

// archive is one recording's share of the trace.
type archive struct {
	owner        pipe.Owner
	budget       int64
	origin       int64 // from rt.Now to the recording's clock
	subscription *Subscription
	board        pinBoard
	gaps         Gaps // the keeper's

	mu      sync.Mutex
	kept    []kept // oldest first
	size    int64
	freed   bool
	stopped bool
	flights flights // when it stopped
}

// kept is a generation, and the duration of the slowest activity that needs it.
type kept struct {
	*gotrace.Generation
	worth time.Duration
}

func listen(l *pipe.Listener) (stop func(), err error) {
	budget, err := parse.Size(cmp.Or(l.Arguments["retain"], defaultRetain))
	if err != nil {
		return nil, fault.Invalid.Errorf("retain: %w", err)
	}
	// Making room for the trace evicts events, and so the very requests that it is to explain.
	budget = min(budget, l.Limit.Room()/3)
	a := &archive{owner: l.Owner, budget: budget, origin: l.Epoch}
	unhook := activity.OnEnd(a.board.ended)
	room := RoomOf(l)
	room.Shed = func() bool { return a.trim(1, 1) }
	// Without the trace the session is still of use, so this is a note and not a failure.
	a.subscription, err = Subscribe(a, room, startLimit)
	a.report(err)
	l.Attach(a)
	l.Rest = a.subscription.Rest
	return func() {
		flights := flightsNow(a.origin)
		a.mu.Lock()
		a.stopped, a.flights = true, flights
		a.mu.Unlock()
		flights.note(a.owner)
		// A round that takes longer still delivers, and Pieces waits for it.
		_ = a.subscription.Close(stopLimit)
		unhook()
	}, nil
}

// report sets or clears the note on the recorder's present state.
func (a *archive) report(err error) {
	text := ""
	if err != nil {
		text = fmt.Sprintf("%s cannot record: %v.", gotrace.Provider, err)
	}
	a.owner.Note(gotrace.Provider, text)
}

// Missing implements Subscriber.
func (a *archive) Missing(g Gap) {
	a.gaps.Add(g)
	a.owner.Note(gotrace.Provider+" gap", a.gaps.Describe(gotrace.Provider+" lost part of the trace", a.origin))
}

// Take implements Subscriber.
func (a *archive) Take(g *gotrace.Generation) {
	a.report(nil)
	pins := append(a.board.take(g.To), flightPins(rt.Now())...)
	size := int64(len(g.Data))
	// Reserve may free stopped recordings, this one too, so it is never called under the lock.
	for !a.owner.Memory().Reserve(size) {
		if !a.trim(1, 0) {
			a.Missing(Gap{g.From, g.To, errNoRoom})
			return
		}
	}
	a.mu.Lock()
	freed := a.freed
	if !freed {
		a.kept, a.size = append(a.kept, kept{Generation: g}), a.size+size
		for i := range a.kept {
			for _, p := range pins {
				if k := &a.kept[i]; p.from <= k.To && p.to >= k.From {
					k.worth = max(k.worth, p.worth)
				}
			}
		}
	}
	excess := a.size - a.budget
	a.mu.Unlock()
	if freed {
		a.owner.Memory().Release(size)
	} else {
		a.trim(excess, 1)
	}
}

// trim lets go of at least n bytes, if it can without going below a number of
// generations. It reports whether it let go of any.
//
// The newest half of the budget stays whatever it is worth, since a trigger wants the
// recent past, and a slow request is known only once it ends.
func (a *archive) trim(n int64, least int) bool {
	var released int64
	a.mu.Lock()
	for released < n && len(a.kept) > least {
		old := len(a.kept)
		for recent := int64(0); old > 1 && recent < min(a.budget, a.size)/2; old-- {
			recent += int64(len(a.kept[old-1].Data))
		}
		victim := 0
		for i, k := range a.kept[:old] {
			if k.worth < a.kept[victim].worth {
				victim = i
			}
		}
		size := int64(len(a.kept[victim].Data))
		released, a.size = released+size, a.size-size
		a.kept = slices.Delete(a.kept, victim, victim+1)
	}
	a.mu.Unlock()
	a.owner.Memory().Release(released)
	return released > 0
}

// Pieces implements pipe.Attachment. For a running session it reaches the present,
// unless the reader is polling.
func (a *archive) Pieces(o event.ReadOptions, yield func(*event.Record) bool) {
	r := o.Range
	a.mu.Lock()
	flights, stopped := a.flights, a.stopped
	a.mu.Unlock()
	if !stopped {
		flights = flightsNow(a.origin)
		flights.note(a.owner)
	}
	until := rt.Now()
	if r.To != 0 {
		until = min(until, r.To-a.origin)
	}
	if !o.Polling || stopped {
		a.report(a.subscription.Flush(until, readLimit))
	}

	if !flights.pieces(r, yield) {
		return
	}
	a.mu.Lock()
	all := slices.Clone(a.kept)
	a.mu.Unlock()
	for i, k := range all {
		g := *k.Generation
		g.From, g.To = g.From+a.origin, g.To+a.origin
		// The generation before the range has the stacks of waits under way at its start.
		reach := g.To
		if i+1 < len(all) && all[i+1].Number == g.Number+1 {
			reach = all[i+1].To + a.origin
		}
		if reach >= r.From && (r.To == 0 || g.From < r.To) && !g.Pieces(yield) {
			return
		}
	}
}

// Free implements pipe.Attachment.
func (a *archive) Free() {
	a.mu.Lock()
	size := a.size
	a.kept, a.size, a.flights, a.freed = nil, 0, flights{}, true
	a.mu.Unlock()
	a.owner.Memory().Release(size)
}
