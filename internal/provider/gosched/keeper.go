// Package gosched is the go.sched provider: the runtime's execution trace, kept for
// the recordings that ask for it.
//
// The runtime allows one flight recorder, so one goroutine, the keeper, runs it for the
// whole process while anyone subscribes (keeper.go). In each round it takes out the
// generations that are new, and hands the same bytes to every subscriber (recorder.go).
// It charges the recorder's memory to a subscriber, and stops the recorder for a while
// when the trace comes faster than that memory allows (pace.go). gaps.go words what is
// then missing. A session's archive (archive.go) keeps generations under a budget, and
// first drops those in which nothing was slow (pins.go).
//
// Every call into the recorder can hang: a host that gives trace.Start a writer that
// blocks stops the whole tracer. So only the keeper makes such calls, and nobody waits
// for the keeper without a limit.
package gosched

import (
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/pipe"
)

// ErrStalled says that the keeper did not answer in time.
var ErrStalled = fault.Unavailable.Errorf("the execution tracer does not answer: the process is starved of CPU, " +
	"or the writer that the host gave to trace.Start is blocked")

// A Subscriber is called on the keeper's goroutine, and so one call at a time.
type Subscriber interface {
	// Take is given each generation in turn. Its times are by rt.Now.
	Take(*gotrace.Generation)
	// Missing is told of each stretch that has no generation.
	Missing(Gap)
}

// Room is the memory that a subscriber offers the recorder. The one who has subscribed
// longest pays. The zero value sets no bound.
type Room struct {
	Account *memory.Account
	// Limit is the server's, of which the recorder takes only a part.
	Limit *memory.Limit
	// LongLived says that the subscriber has no end in sight.
	LongLived bool
	// Shed, if set, frees some memory when the recorder finds none, and reports whether it did.
	Shed func() bool
}

// RoomOf returns the room that a session offers.
func RoomOf(l *pipe.Listener) Room {
	return Room{Account: l.Memory(), Limit: l.Limit, LongLived: l.LongLived}
}

// Subscription is one subscriber's use of the recorder.
type Subscription struct {
	subscriber Subscriber
	room       Room
	// Under keeper.mu.
	joined  bool   // a round has passed since it came
	resting bool   // it has no need of the recorder, but takes what others' need brings
	last    *round // after which it is gone; nil until Close
}

// round is one visit to the recorder. It ends a generation, so that subscribers
// get all that happened before it began.
type round struct {
	done chan struct{}
	err  error // why the recorder cannot run; set before done closes
}

var keeper struct {
	mu            sync.Mutex
	subscriptions []*Subscription
	next          *round // nil unless the goroutine runs
	wake          chan struct{}
	reached       int64 // subscribers have had all up to this time
	err           error // of the last round
}

// Subscribe starts the recorder if need be, and waits up to limit for it. The
// subscription must be closed even if there is an error. With [ErrStalled] it may
// yet start to work; with any other it will once the recorder starts for someone else.
func Subscribe(s Subscriber, room Room, limit time.Duration) (*Subscription, error) {
	sub := &Subscription{subscriber: s, room: room}
	keeper.mu.Lock()
	keeper.subscriptions = append(keeper.subscriptions, sub)
	if keeper.next == nil {
		keeper.next, keeper.wake = &round{done: make(chan struct{})}, make(chan struct{}, 1)
		run := (&recorder{wake: keeper.wake}).run
		go func() { _ = fault.Contain("the execution trace's keeper", run) }()
	}
	r := askLocked()
	keeper.mu.Unlock()
	return sub, r.wait(limit)
}

// Flush waits up to limit until the subscriber has had all that happened before
// the given time, or before Close if that was sooner.
func (s *Subscription) Flush(until int64, limit time.Duration) error {
	keeper.mu.Lock()
	r := s.last
	if r == nil && until > keeper.reached {
		r = askLocked()
	}
	err := keeper.err
	keeper.mu.Unlock()
	if r == nil {
		return err
	}
	return r.wait(limit)
}

// Rest gives up the subscriber's claim on the recorder, or renews it, at the next round.
func (s *Subscription) Rest(resting bool) {
	keeper.mu.Lock()
	defer keeper.mu.Unlock()
	s.resting = resting
	askLocked()
}

// Close ends the subscription after one more round, for which it waits up to limit.
// That round also stops the recorder and its goroutine, if no one else needs them.
func (s *Subscription) Close(limit time.Duration) error {
	keeper.mu.Lock()
	if s.last == nil {
		s.last = askLocked()
	}
	r := s.last
	keeper.mu.Unlock()
	return r.wait(limit)
}

func askLocked() *round {
	select {
	case keeper.wake <- struct{}{}:
	default:
	}
	return keeper.next
}

func (r *round) wait(limit time.Duration) error {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-r.done:
		return r.err
	case <-timer.C:
		return ErrStalled
	}
}
