// Package gowaits is the provider go.waits: the goroutines that do not move, the lock, channel or
// descriptor that each waits for, and who holds it. [event.WaitLook] describes what it writes.
package gowaits

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/pipe/packed"
	"github.com/diagpipe/diagpipe/internal/rt"
	"github.com/diagpipe/diagpipe/internal/rt/heapwalk"
)

// Name is the provider's name.
const Name = event.WaitsProvider

const (
	defaultInterval = time.Second
	minInterval     = 50 * time.Millisecond

	// After a look, the provider rests for this many times what the look took.
	restFactor          = 5
	longLivedRestFactor = 100

	// A session with no end gets a look that has nothing new only this often. Its oldest records are evicted.
	repeatEvery = 10 * time.Second

	// walkTime bounds one walk of the heap. The next waits for walkRestFactor times what it cost.
	walkTime       = time.Second
	walkRestFactor = 20

	// lastLookTime bounds how long a look may keep its session from stopping.
	lastLookTime = time.Second

	// roomEach is the room needed for each goroutine: its tables, their garbage, and what other providers take for it.
	roomEach = 1 << 10
)

var (
	lookEvent      *eventpipe.Event[event.WaitLook]
	waitersEvent   *eventpipe.Event[event.Waiters]
	objectEvent    *eventpipe.Event[event.WaitObject]
	queueEvent     *eventpipe.Event[event.Queue]
	holderEvent    *eventpipe.Event[event.Holder]
	checkoutsEvent *eventpipe.Event[event.Checkouts]
)

func init() {
	provider := eventpipe.NewBuiltin(pipe.Builtin{
		Name:    Name,
		Summary: "The goroutines that do not move, what they wait for, and who holds it.",
		Arguments: []pipe.Argument{
			{Name: "interval", Default: defaultInterval.String(), Summary: "Time between looks, from 50ms to 1h. It is longer where looking is costly."},
			{Name: "walk", Default: "false", Summary: "Whether to walk the heap, for up to a second, to find the goroutines that nothing can ever wake."},
			{Name: "queues", Default: "false", Summary: "Whether to follow the channels that have items in them, and find their consumers. A walk implies it."},
		},
		Start: start,
	})
	lookEvent = eventpipe.NewBuiltinEvent[event.WaitLook](provider, "Look", eventpipe.Options{}, pipe.Meaning{})
	waitersEvent = eventpipe.NewBuiltinEvent[event.Waiters](provider, "Waiters", eventpipe.Options{}, pipe.Meaning{})
	objectEvent = eventpipe.NewBuiltinEvent[event.WaitObject](provider, "Object", eventpipe.Options{}, pipe.Meaning{})
	holderEvent = eventpipe.NewBuiltinEvent[event.Holder](provider, "Holder", eventpipe.Options{}, pipe.Meaning{})
	queueEvent = eventpipe.NewBuiltinEvent[event.Queue](provider, "Queue", eventpipe.Options{}, pipe.Meaning{})
	checkoutsEvent = eventpipe.NewBuiltinEvent[event.Checkouts](provider, "Checkouts", eventpipe.Options{}, pipe.Meaning{})
}

func start(l *pipe.Listener) (stop func(), err error) {
	w := &watcher{listener: l}
	if w.interval, err = parse.Interval(Name, l.Arguments, defaultInterval, minInterval); err != nil {
		return nil, err
	}
	if w.thorough, err = parse.Switch(Name, l.Arguments, "walk"); err != nil {
		return nil, err
	}
	if w.queues, err = parse.Switch(Name, l.Arguments, "queues"); err != nil {
		return nil, err
	}
	if w.thorough && l.NoHeapWalk {
		w.walk = event.WalkForbidden
	}
	release := activity.Watch(activity.Routes)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		var err error
		if err = errors.Join(fault.Contain(Name, func() { err = w.run(ctx) }), err); err != nil {
			l.Note(Name, fmt.Sprintf("What goroutines wait for, and who holds it, is not known beyond their stacks: %v.", err))
		}
	})
	return func() {
		cancel()
		running.Wait()
		release()
	}, nil
}

// watcher looks for one session, on a goroutine of its own.
type watcher struct {
	listener *pipe.Listener
	interval time.Duration
	thorough bool // the session has asked for walks
	queues   bool
	reader   *heapwalk.WaitReader
	open     openWork

	walk        event.HeapWalk // how the latest went
	nextWalk    time.Time
	fingerprint uint64 // of the look that was written last
	written     time.Time
}

func (w *watcher) run(ctx context.Context) (err error) {
	if limit := w.listener.Limit; limit != nil && int64(runtime.NumGoroutine())*roomEach > limit.Room() {
		return fmt.Errorf("there is no room to look at %d goroutines: %s", runtime.NumGoroutine(), limit.Shortage())
	}
	account, program := memory.NewAccount(w.listener.Memory(), 0), frames.Here()
	defer account.Close()
	w.reader, err = heapwalk.OpenWaits(heapwalk.WaitOptions{
		Options:  heapwalk.Options{Memory: account, Owner: func(name string) heapwalk.Owner { return heapwalk.OwnerOf(program, name) }},
		Activity: func(owner uint64) uint64 { return activity.Resolve(owner, rt.Now()) },
		IsJob:    w.open.isJob, IsWanted: w.open.has, StartsStream: activity.StartsStream,
	})
	if err != nil {
		return err
	}
	defer w.reader.Close()
	garbage := w.listener.Garbage()
	// The reader's tables stay resident until a collection, while the analysis that follows takes its own.
	defer func() { garbage.Leave(w.reader.DropScratch() + account.Held()) }()
	if w.reader.NoHolders != nil {
		w.listener.Note(Name+" holders", fmt.Sprintf("Who holds a lock is not known: %v.", w.reader.NoHolders))
	}
	factor := time.Duration(restFactor)
	if w.listener.LongLived {
		factor = longLivedRestFactor
	}
	var tookBefore time.Duration
	for first := true; ; first = false {
		began := time.Now()
		// One look that waited for a CPU must not put the next off for long, since a process that hangs may soon be killed.
		latest := w.look(ctx, first)
		garbage.Leave(w.reader.DropScratch())
		took := min(latest, tookBefore)
		tookBefore = latest
		select {
		case <-time.After(max(w.interval-time.Since(began), factor*took)):
		case <-ctx.Done():
			// Over a much shorter time, a busy lock might serve nobody.
			if time.Since(began) > max(w.interval/2, 2*took) {
				w.look(ctx, false)
			}
			return nil
		}
	}
}

// look returns what the next look is likely to take. That leaves out a walk, and the first reading of code.
func (w *watcher) look(ctx context.Context, first bool) (took time.Duration) {
	at, cost := rt.Now(), startCost()
	err := w.reader.Look()
	if took = cost(); err == nil && (w.thorough || w.queues) {
		err = w.writeQueues()
	}
	if err == nil && !first {
		fingerprint, unjudged := w.reader.Summary()
		w.open.read()
		walked := unjudged && w.walkHeap(ctx)
		if !w.listener.LongLived || walked || fingerprint != w.fingerprint || time.Since(w.written) >= repeatEvery {
			var waits *heapwalk.Waits
			if waits, err = w.describe(ctx); err == nil {
				if waits.Walk = w.walk; w.thorough && !unjudged {
					waits.Walk = event.WalkDone // no goroutine is left for a walk to judge
				}
				w.write(waits, at)
				w.fingerprint, w.written, took = fingerprint, time.Now(), 2*took
			}
		}
	}
	if errors.Is(err, heapwalk.ErrNoMemory) {
		w.listener.Note(Name+" gap", "The goroutines' waits could not be looked at: "+w.listener.Limit.Shortage()+".")
	} else if errors.Is(err, context.Canceled) {
		w.listener.Note(Name+" gap", "The last look at the goroutines' waits took too long, and is left out.")
	} else if err != nil {
		w.listener.Note(Name+" gap", fmt.Sprintf("%s missed a look: %v.", Name, err))
	}
	return took
}

func (w *watcher) writeQueues() error {
	queues, err := w.reader.Queues()
	for _, q := range queues {
		queueEvent.Emit(pipe.Key{}, q.Queue, &pipe.Extra{Slots: w.listener.Bit, Stack: q.Stack})
	}
	return err
}

// walkHeap walks the heap if it may, and reports whether it did.
func (w *watcher) walkHeap(ctx context.Context) bool {
	began := time.Now()
	if !w.thorough || w.listener.NoHeapWalk || began.Before(w.nextWalk) || ctx.Err() != nil {
		return false
	}
	cost := startCost()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go cancelAfterCost(ctx, cancel, walkTime)
	if err := w.reader.Judge(ctx); err == nil {
		w.walk = event.WalkDone
	} else if w.walk != event.WalkDone {
		w.walk = event.WalkOverrun
	}
	w.nextWalk = began.Add(walkRestFactor * cost())
	return true
}

// describe goes on for a while after ctx has ended, since the last look is the one that tells most.
func (w *watcher) describe(ctx context.Context) (*heapwalk.Waits, error) {
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { cancelAfterCost(lasting, cancel, lastLookTime) })()
	return w.reader.Describe(lasting, w.thorough)
}

// cancelAfterCost cancels ctx once one goroutine can have used so much CPU time.
func cancelAfterCost(ctx context.Context, cancel func(), most time.Duration) {
	defer cancel()
	for cost, left := startCost(), most; left > 0 && ctx.Err() == nil; left = most - cost() {
		select {
		case <-time.After(max(left, minInterval)):
		case <-ctx.Done():
		}
	}
}

// startCost returns a function that gives the most CPU time which one goroutine can have used since.
// On a starved host, that is far less than the time that has passed.
func startCost() func() time.Duration {
	began := time.Now()
	userBefore, systemBefore := rt.CPUTime()
	return func() time.Duration {
		user, system := rt.CPUTime()
		return min(time.Since(began), user-userBefore+system-systemBefore)
	}
}

func (w *watcher) write(waits *heapwalk.Waits, at int64) {
	extra := func(stack []uintptr, labels []event.Label) *pipe.Extra {
		return &pipe.Extra{Slots: w.listener.Bit, Start: at, Stack: stack, Labels: labels}
	}
	checkoutStacks := w.open.join(waits, at)
	waits.Parts = len(waits.Groups) + len(waits.Objects) + len(waits.Holders) + len(waits.Checkouts)
	lookEvent.Emit(pipe.Key{}, waits.WaitLook, extra(nil, nil))
	for _, o := range waits.Objects {
		objectEvent.Emit(pipe.Key{}, o, extra(nil, nil))
	}
	for i, g := range waits.Groups {
		if creator := packed.Symbolize(waits.Creators[i : i+1]); len(creator) > 0 && g.IDs[0] != 1 {
			g.Creator = event.Frame{Func: creator[0].Func, File: creator[0].File, Line: creator[0].Line}
		}
		waitersEvent.Emit(pipe.Key{}, g, extra(waits.GroupStacks[i], g.Labels))
	}
	for i, h := range waits.Holders {
		holderEvent.Emit(pipe.Key{}, h, extra(waits.HolderStacks[i], nil))
	}
	for i, c := range waits.Checkouts {
		checkoutsEvent.Emit(pipe.Key{}, c, extra(checkoutStacks[i], nil))
	}
}
