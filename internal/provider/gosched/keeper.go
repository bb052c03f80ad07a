// Package gosched is the go.sched provider: the runtime's execution trace, kept for
// the recordings that ask for it.
//
// The runtime allows one flight recorder, so one keeper (keeper.go) runs it for the
// whole process, while anyone subscribes. Every so often it takes out the generations
// that are new, and hands the same bytes to each subscriber. A session's archive
// (archive.go) keeps them under a budget, and lets go first of those in which
// nothing was slow (pins.go).
//
// Every call into the recorder can hang: a host that gives trace.Start a writer that
// blocks stops the whole tracer. So only the keeper's goroutine makes such calls, and
// nobody waits for that goroutine without a limit.
package gosched

import (
	"errors"
	"fmt"
	"runtime/trace"
	"slices"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/rt"
)

const (
	// What the recorder itself holds. That need only last until the next round.
	recorderAge   = 5 * time.Second
	recorderBytes = 16 << 20

	// Each round costs the runtime a look at every goroutine, so rounds are as rare
	// as the recorder's room allows.
	longestRest  = 2 * time.Second
	shortestRest = 100 * time.Millisecond
	// watchPeriod is how soon a stray trace.Stop is noticed.
	watchPeriod = 250 * time.Millisecond
)

// What can go wrong with the recorder.
var (
	ErrStalled = fault.Unavailable.Errorf("the execution tracer does not answer: the process is starved of CPU, " +
		"or the writer that the host gave to trace.Start is blocked")
	errStopped = errors.New("the host called trace.Stop without a trace.Start, which ends every execution trace; " +
		"it was started again, and has a gap")
)

// A Subscriber is called on the keeper's goroutine, and so one call at a time.
type Subscriber interface {
	// Take is given each generation in turn. Its times are by rt.Now.
	Take(*gotrace.Generation)
	// Trouble is told why generations are missing.
	Trouble(error)
}

// Subscription is one subscriber's hold on the recorder.
type Subscription struct {
	subscriber Subscriber
	// Under keeper.mu.
	joined bool   // a round has passed since it came
	last   *round // after which it is gone; nil until Close
}

// round is one visit to the recorder. It ends a generation, so that subscribers
// get all that happened before it began.
type round struct {
	done chan struct{}
	err  error // why the recorder is not running; set before done closes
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
func Subscribe(s Subscriber, limit time.Duration) (*Subscription, error) {
	sub := &Subscription{subscriber: s}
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

// recorder is the state of the keeper's goroutine.
type recorder struct {
	wake      chan struct{}
	flight    *trace.FlightRecorder
	stopMarks func()
	refusal   error // why flight is nil

	taken   uint64 // the runtime's number for the last generation taken
	shift   uint64 // added to those numbers, so that a restart shows as a gap
	drained int64  // when that was
	rest    time.Duration
}

func (r *recorder) run() {
	watch := time.NewTicker(watchPeriod)
	defer watch.Stop()
	for more := true; more; {
		select {
		case <-r.wake:
		case <-watch.C:
			if r.flight == nil || trace.IsEnabled() && time.Duration(rt.Now()-r.drained) < r.rest {
				continue
			}
		}
		more = r.round()
	}
}

// round reports whether there will be another.
func (r *recorder) round() (more bool) {
	keeper.mu.Lock()
	current, subs := keeper.next, slices.Clone(keeper.subscriptions)
	keeper.next = &round{done: make(chan struct{})}
	var members []Subscriber
	var newcomer, wanted bool
	for _, s := range subs {
		if s.joined {
			members = append(members, s.subscriber)
		}
		newcomer, wanted, s.joined = newcomer || !s.joined, wanted || s.last != current, true
	}
	keeper.mu.Unlock()

	began := rt.Now()
	panicked := fault.Contain("the execution trace's keeper", func() {
		if r.flight != nil {
			newcomer = !r.drain(members) || newcomer
		}
		// Only a newcomer makes it try again for a recorder that the host has.
		if !wanted {
			r.stop()
		} else if r.flight == nil && newcomer {
			r.start()
		}
	})
	current.err = errors.Join(r.refusal, panicked)

	keeper.mu.Lock()
	defer keeper.mu.Unlock()
	defer close(current.done)
	keeper.reached, keeper.err = began, current.err
	keeper.subscriptions = slices.DeleteFunc(keeper.subscriptions, func(s *Subscription) bool { return s.last == current })
	if len(keeper.subscriptions) == 0 {
		keeper.next = nil
	} else if newcomer && r.flight != nil {
		// A generation gives the stack of a wait that was under way only if that wait
		// outlasts it. So a subscriber's first generation is a very short one.
		askLocked()
	}
	return keeper.next != nil
}

func (r *recorder) start() {
	flight := trace.NewFlightRecorder(trace.FlightRecorderConfig{MinAge: recorderAge, MaxBytes: recorderBytes})
	if err := flight.Start(); err != nil {
		r.refusal = fault.Conflict.Errorf("the host is using the runtime's one flight recorder, or runtime.StartTrace (%w): "+
			"stop that to let diagpipe have the execution trace", err)
		return
	}
	r.flight, r.refusal, r.stopMarks = flight, nil, activity.Watch(activity.Marks)
	r.drained, r.rest = rt.Now(), watchPeriod
	r.shift++
}

func (r *recorder) stop() {
	if flight := r.flight; flight != nil {
		r.flight = nil
		r.stopMarks()
		flight.Stop()
	}
}

// drain hands out what is new. It reports false if it found the recorder dead.
func (r *recorder) drain(members []Subscriber) bool {
	alive := trace.IsEnabled()
	split := gotrace.Splitter{After: r.taken}
	_, err := r.flight.WriteTo(&split)
	now, origin := rt.Now(), clockOrigin()
	if err != nil {
		err = fmt.Errorf("%w; a newer diagpipe may know this Go release", err)
	}
	if !alive {
		err = errStopped
		r.stop()
	}

	size := 0
	for i := range split.Found {
		g := split.Found[i].Copy()
		r.taken, size = g.Number, size+len(g.Data)
		g.Number, g.From, g.To = g.Number+r.shift, g.From-origin, now
		if i+1 < len(split.Found) {
			g.To = split.Found[i+1].Began.Unix - origin
		}
		for _, s := range members {
			s.Take(g)
		}
	}
	for _, s := range members {
		if err != nil {
			s.Trouble(err)
		}
	}
	// Come back before the recorder is half full.
	fills := float64(now-r.drained) * recorderBytes / 2 / float64(size+1)
	r.drained, r.rest = now, time.Duration(max(min(fills, float64(longestRest)), float64(shortestRest)))
	return alive
}

// clockOrigin returns what to add to rt.Now to get Unix nanoseconds.
func clockOrigin() (origin int64) {
	// The thread may lose its CPU between two readings, so take the closest pair.
	for try, best := 0, int64(0); try < 3; try++ {
		before := rt.Now()
		unix := time.Now().UnixNano()
		if gap := rt.Now() - before; try == 0 || gap < best {
			origin, best = unix-before-gap/2, gap
		}
	}
	return origin
}
