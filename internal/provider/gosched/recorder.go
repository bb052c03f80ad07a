package gosched

import (
	"cmp"
	"errors"
	"fmt"
	"runtime/trace"
	"slices"
	"time"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// recorderAge is how long the recorder keeps a generation. That need only be until the next round.
const recorderAge = 5 * time.Second

var errStopped = errors.New("the host called trace.Stop without a trace.Start, which ends every execution trace; " +
	"it was started again, and has a gap")

// recorder is the state of the keeper's goroutine.
type recorder struct {
	wake      chan struct{}
	flight    *trace.FlightRecorder
	stopMarks func()
	refusal   error // why flight is nil, unless it only rests

	pace     pace
	charge   charge
	gap      Gap   // the present rest, if Why is set
	resumeAt int64 // when that ends

	clock  traceClock
	origin int64  // clockOrigin as the recorder started or was last emptied
	taken  uint64 // the runtime's number for the last generation taken
	shift  uint64 // added to those numbers, so that a restart shows as a gap

	// Of the round under way.
	members   []Subscriber // those who were there before it
	newcomers []Subscriber
	leavers   []Subscriber // those for whom it is the last
	rooms     []Room       // of those who will need the recorder after it, oldest first
}

func (r *recorder) run() {
	watch := time.NewTimer(time.Hour)
	defer watch.Stop()
	for more := true; more; {
		select {
		case <-r.wake:
			more = r.round()
		case <-watch.C:
			if r.due(rt.Now()) {
				more = r.round()
			}
		}
		if r.flight != nil {
			watch.Reset(r.pace.watchPeriod())
		} else if r.gap.Why != nil && len(r.rooms) > 0 {
			watch.Reset(min(time.Duration(r.resumeAt-rt.Now()), longestWatchPeriod))
		}
	}
}

func (r *recorder) due(now int64) bool {
	if r.flight == nil {
		r.pace.switchesTooFast(now) // so that the next start goes by the latest rate
		return r.gap.Why != nil && now >= r.resumeAt
	}
	return !trace.IsEnabled() || r.pace.due(now)
}

// round reports whether there will be another.
func (r *recorder) round() (more bool) {
	keeper.mu.Lock()
	current := keeper.next
	keeper.next = &round{done: make(chan struct{})}
	wanted := len(r.rooms) > 0
	r.members, r.newcomers, r.leavers, r.rooms = nil, nil, nil, nil
	for _, s := range keeper.subscriptions {
		if s.joined {
			r.members = append(r.members, s.subscriber)
		} else {
			r.newcomers = append(r.newcomers, s.subscriber)
		}
		s.joined = true
		if s.last == current {
			r.leavers = append(r.leavers, s.subscriber)
		} else if !s.resting {
			r.rooms = append(r.rooms, s.room)
		}
	}
	keeper.mu.Unlock()

	began, fresh := rt.Now(), false
	panicked := fault.Contain("the execution trace's keeper", func() { fresh = r.work(len(r.newcomers) > 0 || !wanted) })
	current.err = errors.Join(r.refusal, panicked)

	keeper.mu.Lock()
	defer keeper.mu.Unlock()
	defer close(current.done)
	keeper.reached, keeper.err = began, current.err
	keeper.subscriptions = slices.DeleteFunc(keeper.subscriptions, func(s *Subscription) bool { return s.last == current })
	if len(keeper.subscriptions) == 0 {
		keeper.next = nil
	} else if fresh {
		// A generation gives the stack of a wait that was under way only if that wait
		// outlasts it. So a subscriber's first generation is a very short one.
		askLocked()
	}
	return keeper.next != nil
}

// work empties the recorder, and then starts or stops it as need be. It reports
// whether the next generation is some subscriber's first, or its first after a gap.
func (r *recorder) work(newcomer bool) (fresh bool) {
	if len(r.rooms) > 0 {
		r.pace.setRoom(r.rooms)
	}
	switch {
	case r.flight == nil:
	case len(r.rooms) > 0 && r.pace.switchesTooFast(rt.Now()):
		// Emptying the recorder takes many turns on a busy CPU, and the trace would grow
		// all the while. So what it holds is given up.
		r.rest(Gap{From: r.pace.since, Why: errOutrun}, r.pace.nextRest())
	default:
		r.drain()
	}
	if len(r.rooms) == 0 {
		r.stop()
		return false
	}
	// A newcomer cuts a rest short, and only a newcomer makes it try again for a recorder that the host has.
	if r.flight == nil && (newcomer || r.due(rt.Now())) {
		r.start()
		fresh = r.flight != nil
	}
	return fresh || r.flight != nil && newcomer
}

// pay charges for what the recorder holds, and for what it will take by the next round
// if the trace goes on as it has: the new generations, and our copies of them.
func (r *recorder) pay(held, latest int64) error {
	if len(r.rooms) == 0 {
		return nil
	}
	generations := int64(generationsToStop)
	if r.flight == nil {
		generations++ // or it would stop at once
	}
	if err := r.pace.expectGarbage(generations); err != nil {
		return err
	}
	bytes := held + 2*max(latest, rt.TraceBatchBytes)
	shed := func() bool {
		return slices.ContainsFunc(r.rooms, func(room Room) bool { return room.Shed != nil && room.Shed() })
	}
	if !r.charge.set(r.rooms[0].Account, bytes, shed) {
		return errNoRoom
	}
	return nil
}

func (r *recorder) start() {
	if r.refusal = r.pay(0, 0); r.refusal == nil {
		r.refusal = r.pace.checkSwitching()
	}
	if r.refusal != nil {
		r.members = append(r.members, r.newcomers...)
		r.rest(Gap{From: cmp.Or(r.gap.From, rt.Now()), Why: r.refusal}, r.pace.nextRest())
		return
	}
	r.pace.start(rt.Now())
	r.origin = clockOrigin()
	flight := trace.NewFlightRecorder(trace.FlightRecorderConfig{MinAge: recorderAge, MaxBytes: uint64(r.pace.ring)})
	if err := flight.Start(); err != nil {
		r.refusal = fault.Conflict.Errorf("the host is using the runtime's one flight recorder, or runtime.StartTrace (%w): "+
			"stop that to let diagpipe have the execution trace", err)
		r.gap = Gap{}
		r.stop()
		return
	}
	// On a crowded machine, starting the tracer can take thousands of switches, which are not the host's.
	r.pace.skipSwitches(rt.Now())
	r.flight, r.stopMarks = flight, activity.Watch(activity.Marks)
	r.shift++
	if r.gap.Why != nil {
		r.tell(Gap{r.gap.From, rt.Now(), r.gap.Why})
		r.gap = Gap{}
	}
}

func (r *recorder) stop() {
	if flight := r.flight; flight != nil {
		r.flight = nil
		r.stopMarks()
		flight.Stop()
		r.pace.garbage.Leave(rt.TraceGenerationGarbage())
	}
	r.pace.garbage.Done()
	r.charge.set(nil, 0, nil)
}

// rest stops the recorder for a while.
func (r *recorder) rest(gap Gap, length time.Duration) {
	r.gap = gap
	r.stop()
	r.resumeAt = rt.Now() + int64(length)
	r.tell(r.gap)
}

func (r *recorder) tell(g Gap) {
	for _, s := range r.members {
		s.Missing(g)
	}
}

// drain hands out what is new, and rests the recorder if it is dead or cannot be afforded.
func (r *recorder) drain() {
	alive, since, large := trace.IsEnabled(), r.pace.since, r.pace.large.Count()
	split := gotrace.Splitter{After: r.taken}
	_, err := r.flight.WriteTo(&split)
	now, origin := rt.Now(), clockOrigin()
	var size int64
	for i := range split.Found {
		size += split.Found[i].Size
		r.clock.learn(split.Found[i].Began, r.origin, origin)
	}
	r.origin = origin
	rt.CountTraceGarbage(&r.pace.garbage, r.pace.began)
	r.pace.garbage.Leave(rt.TraceGenerationGarbage() + 2*size) // the recorder's batches, and in time our copies
	outrun := r.pace.emptied(now, size, large)
	unpaid := r.pay(split.Written, min(size, r.pace.ring))
	if err != nil {
		r.tell(Gap{since, now, fmt.Errorf("%w; a newer diagpipe may know this Go release", err)})
	}
	if unpaid != nil && !outrun {
		_ = r.pace.expectGarbage(1) // others have taken the room for stopping, which a collection may win back
	}
	if outrun || unpaid != nil {
		r.flight.Stop() // at once, since handing out takes time; it is safe twice
	}
	r.handOut(split.Found, since, now)
	if alive { // a rest from now on takes nothing from those who leave
		r.members = slices.DeleteFunc(r.members, func(s Subscriber) bool { return slices.Contains(r.leavers, s) })
	}
	switch {
	case len(r.rooms) == 0:
	case !alive:
		r.rest(Gap{From: since, Why: errStopped}, 0)
	case outrun:
		r.rest(Gap{From: now, Why: errOutrun}, r.pace.nextRest())
	case unpaid != nil:
		r.rest(Gap{From: now, Why: unpaid}, r.pace.nextRest())
	}
}

// handOut copies each generation that a session could keep, and gives it to every member.
func (r *recorder) handOut(found []gotrace.Found, since, now int64) {
	for i := range found {
		f := &found[i]
		from, to := r.clock.date(f.Began), now
		if i+1 < len(found) {
			to = r.clock.date(found[i+1].Began)
		}
		if r.taken != 0 && f.Number > r.taken+1 && time.Duration(from-since) > shortestFill {
			dropped := Gap{since, from, errOutrun} // by the recorder, before we came
			if time.Duration(now-since) > recorderAge {
				dropped.Why = errLate
			}
			r.tell(dropped)
		}
		if r.taken = f.Number; !r.pace.fits(f.Size) {
			r.tell(Gap{from, to, errOutrun})
			continue
		}
		g := f.Copy()
		g.Number, g.From, g.To = g.Number+r.shift, from, to
		for _, s := range r.members {
			s.Take(g)
		}
	}
}
