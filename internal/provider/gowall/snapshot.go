package gowall

import (
	"context"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// snapshotter takes snapshots of all goroutines, at the highest rate that any
// listener wants and the budget allows. It runs while it has listeners.
//
// Lock order: shared, then mu. Neither is held during a snapshot. Events are
// written under mu, so that none is written for a listener that has left.
type snapshotter struct {
	changed chan struct{} // the listeners have
	first   chan struct{} // closed after the first snapshot
	done    chan struct{}

	// The goroutine's.
	profile rt.GoroutineProfile
	census  *census
	budget  budget

	mu        sync.Mutex
	listeners []*listener
	latest    snapshot
	began     int64
	status    SnapshotStatus
}

// snapshot is where the host's goroutines were at one moment.
type snapshot struct {
	at      int64 // by rt.Now
	tallies []tally
	// limited says that the budget, and not the rate asked for, sets the pace.
	limited bool
	// crowded says that the snapshot after it was left out, for want of memory.
	crowded    bool
	goroutines int
}

// SnapshotStatus describes the snapshot engine since it started.
type SnapshotStatus struct {
	Snapshots  int     `json:"snapshots"`
	AchievedHz float64 `json:"achievedHz"`
	// AffordableHz is the most that the budget allows at the present cost.
	AffordableHz float64       `json:"affordableHz"`
	Cost         time.Duration `json:"costNs"`
	Goroutines   int           `json:"goroutines"`
	Error        string        `json:"error,omitempty"`
}

var shared struct {
	sync.Mutex
	running *snapshotter
}

// checkSnapshotRoom returns why a session has no room for a single snapshot, or nil.
func checkSnapshotRoom(l *pipe.Listener) error {
	profile := rt.GoroutineProfile{Garbage: l.Garbage()}
	defer profile.Garbage.Done()
	return profile.Expect()
}

func startSnapshot(session *pipe.Listener, hz int) (stop func(), err error) {
	if err := checkSnapshotRoom(session); err != nil {
		return nil, err
	}
	return joinSnapshots(newListener(session, hz, rt.Now())), nil
}

func joinSnapshots(l *listener) (leave func()) {
	shared.Lock()
	defer shared.Unlock()
	s := shared.running
	if s == nil {
		s = newSnapshotter(l)
		shared.running = s
	} else {
		s.join(l)
	}
	return func() { s.leave(l) }
}

func newSnapshotter(l *listener) *snapshotter {
	s := &snapshotter{
		changed: make(chan struct{}, 1), first: make(chan struct{}), done: make(chan struct{}),
		census: newCensus(l.joined), listeners: []*listener{l}, began: l.joined,
	}
	go func() { _ = fault.Contain("go.wall's snapshots", s.run) }()
	return s
}

func (s *snapshotter) join(l *listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = append(s.listeners, l)
	s.signal()
}

// leave waits at most for one snapshot.
func (s *snapshotter) leave(l *listener) {
	now := rt.Now()
	<-s.first // the shortest session still gets a profile

	shared.Lock()
	s.mu.Lock()
	s.listeners = slices.DeleteFunc(s.listeners, func(other *listener) bool { return other == l })
	last, latest := len(s.listeners) == 0, s.latest
	if last {
		shared.running = nil
	}
	s.mu.Unlock()
	shared.Unlock()

	s.signal()
	l.finish(latest, now)
	if last {
		<-s.done
	}
}

func (s *snapshotter) signal() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

func (s *snapshotter) run() {
	defer close(s.done)
	pprof.SetGoroutineLabels(context.Background()) // not those of the request that started it
	began := s.began
	func() {
		defer close(s.first)
		s.step()
	}()
	for s.wait(began) {
		began = rt.Now()
		s.step()
	}
}

// wait returns when the snapshot after the one begun at since is due, or false
// when nobody listens any more.
func (s *snapshotter) wait(since int64) bool {
	factor := jitter()
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for {
		period, listening := s.period()
		if !listening {
			return false
		}
		timer.Reset(s.budget.nextGap(period, runtime.GOMAXPROCS(0), factor) - time.Duration(rt.Now()-since))
		select {
		case <-timer.C:
			return true
		case <-s.changed:
		}
	}
}

// period returns the shortest time between snapshots that a listener wants.
func (s *snapshotter) period() (period time.Duration, listening bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	period = time.Second
	for _, l := range s.listeners {
		period = min(period, l.period)
	}
	return period, len(s.listeners) > 0
}

// reserve sets aside room for the next snapshot, and reports whether there is any. It goes
// by the oldest listener's limit.
func (s *snapshotter) reserve() bool {
	s.mu.Lock()
	listeners := slices.Clone(s.listeners)
	s.mu.Unlock()
	if len(listeners) == 0 {
		return false
	}
	s.profile.Garbage.Limit = listeners[0].Limit
	s.profile.Garbage.Background = !slices.ContainsFunc(listeners, func(l *listener) bool { return !l.LongLived })
	s.census.mostBytes = listeners[0].Limit.Room() / 8
	err := s.profile.Expect()
	if err == nil {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest.crowded = true; s.latest.at == 0 {
		for _, l := range s.listeners {
			l.Note("go.wall error", "go.wall missed a snapshot: "+err.Error()+".")
		}
	}
	return false
}

// step takes one snapshot and hands it out, and counts the cost of both against the budget.
func (s *snapshotter) step() {
	if !s.reserve() {
		return
	}
	var err error
	s.budget.charge(func() {
		if panicked := fault.Contain("a goroutine snapshot", func() { err = s.take() }); panicked != nil {
			err = panicked
		}
	})

	s.mu.Lock()
	defer s.mu.Unlock()
	s.status.Snapshots++
	s.status.Cost = s.budget.cost
	s.status.AffordableHz = 1 / max(s.budget.leastGap(runtime.GOMAXPROCS(0)), time.Microsecond).Seconds()
	s.status.Goroutines = s.latest.goroutines
	if err != nil {
		s.status.Error = err.Error()
		for _, l := range s.listeners {
			l.Note("go.wall error", "go.wall missed a snapshot: "+err.Error()+".")
		}
	}
}

func (s *snapshotter) take() error {
	shot := snapshot{at: rt.Now()}
	err := s.profile.Take(func(stack []uintptr, labels []event.Label, count int) {
		s.census.add(stack, activity.WithoutEnded(labels, shot.at), count)
	})
	if err != nil {
		return err
	}
	shot.tallies = s.census.finish(shot.at)
	for _, t := range shot.tallies {
		shot.goroutines += t.busy + t.idle
	}
	period, _ := s.period()
	shot.limited = s.budget.cost == 0 || s.budget.leastGap(runtime.GOMAXPROCS(0)) > period

	s.mu.Lock()
	defer s.mu.Unlock()
	s.latest = shot
	for _, l := range s.listeners {
		if s.census.cut {
			l.Note("go.wall stacks", "Goroutines were at too many different stacks for the memory allowed, so some have only their innermost frames, and no route.")
		}
		// The fastest takes them all, or the jitter would halve its rate.
		if l.period <= period || l.isDue(shot.at) {
			l.receive(shot)
		}
	}
	return nil
}

func readSnapshotStatus() *SnapshotStatus {
	shared.Lock()
	defer shared.Unlock()
	s := shared.running
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	status := s.status
	status.AchievedHz = perSecond(status.Snapshots, rt.Now()-s.began)
	return &status
}

func perSecond(count int, nanoseconds int64) float64 {
	return float64(count) / time.Duration(max(nanoseconds, 1)).Seconds()
}
