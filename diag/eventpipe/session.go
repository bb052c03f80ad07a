package eventpipe

import (
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/pipe/activity"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// session implements [pipe.Session].
type session struct {
	// Fixed once it has started.
	config pipe.Config
	slot   int
	bit    uint64
	stops  []func()                      // of the built-in providers that it started
	rests  map[string]func(resting bool) // of those that can, by name

	// Guarded by table.mu.
	taken   []event.Taken
	unwatch func() // set once it takes requests, calls or logs, which need activities

	buffer buffer
	lost   atomic.Uint64 // dropped events that the sink has yet to hear of

	collecting sync.Mutex
	closed     bool
	merger
}

// Open returns a session that has yet to start.
func Open(config pipe.Config) pipe.Session {
	return &session{config: config, rests: map[string]func(bool){}}
}

// Slot implements [pipe.Session].
func (s *session) Slot() int { return s.slot }

// Start implements [pipe.Session].
func (s *session) Start() error {
	matches, err := matchProviders(s.config.Filters)
	if err != nil {
		return err
	}
	if err := s.takeSlot(); err != nil {
		return err
	}
	for _, m := range matches {
		if err := s.startProvider(m); err != nil {
			s.Stop()
			return err
		}
	}
	return nil
}

func (s *session) takeSlot() error {
	growShards(rt.Shards())
	table.mu.Lock()
	defer table.mu.Unlock()
	for s.slot < pipe.Slots && table.slots[s.slot].Load() != nil {
		s.slot++
	}
	if s.slot == pipe.Slots {
		return fault.Limit.Errorf("all %d session slots of this process are in use; stop or delete a session, or wait for one to end", pipe.Slots)
	}
	s.bit = 1 << s.slot
	s.buffer.init(s.config.Buffer, s.config.Sink)
	s.reached = raiseFloor()

	table.slots[s.slot].Store(s)
	for _, p := range table.providers {
		for _, d := range p.events {
			s.subscribe(d)
		}
	}
	table.asleep.Or(s.bit)
	table.allow.Or(s.bit)
	return nil
}

// subscribe sets the session's bit on an event that it wants. The caller holds table.mu.
func (s *session) subscribe(d *declaration) {
	schema := d.info.Schema
	if !parse.Passes(s.config.Filters, schema) {
		return
	}
	if d.isWork() {
		d.slowerThan.set(s.slot, thresholdOf(s.config.Filters, schema))
		cancellations.mask.Or(s.bit)
	}
	if s.unwatch == nil && (d.isWork() || schema.Role == event.RoleLog) {
		s.unwatch = activity.Watch(activity.Requests)
	}
	d.mask.Or(s.bit)
	s.taken = event.AddTakenSchema(s.taken, schema)
}

// startProvider starts what a built-in provider runs for a session, and notes
// what the user would not expect of any provider.
func (s *session) startProvider(m match) error {
	name, owner := m.provider.name, s.config.Owner
	if m.note != "" {
		owner.Note(name, m.note)
	}
	b := m.provider.builtin
	if b == nil || b.Start == nil || m.silent {
		return nil
	}
	listener := &pipe.Listener{Bit: s.bit, Level: m.level, Named: m.named, Arguments: m.arguments, Policy: s.config.Policy, Owner: owner}
	var stop func()
	var err error
	if panicked := fault.Contain("starting "+name, func() { stop, err = b.Start(listener) }); panicked != nil {
		err = panicked
	}
	switch {
	case err != nil && (m.named || fault.KindOf(err) == fault.Invalid):
		return err
	case err != nil:
		owner.Note(name, name+" is not recorded: "+err.Error())
	case stop != nil:
		s.stops = append(s.stops, stop)
		if listener.Rest != nil {
			s.rests[name] = listener.Rest
		}
	}
	table.mu.Lock()
	defer table.mu.Unlock()
	if s.taken = event.AddTaken(s.taken, name, ""); err != nil {
		s.taken = slices.DeleteFunc(s.taken, func(t event.Taken) bool { return t.Provider == name })
	}
	return nil
}

// Taken implements [pipe.Session].
func (s *session) Taken() []event.Taken {
	table.mu.Lock()
	defer table.mu.Unlock()
	taken := slices.Clone(s.taken)
	slices.SortFunc(taken, func(a, b event.Taken) int { return strings.Compare(a.Provider, b.Provider) })
	return taken
}

// Drop implements [pipe.Session].
func (s *session) Drop(count uint64) {
	s.lost.Add(count)
	s.config.Wake()
}

// Rest implements [pipe.Session].
func (s *session) Rest(resting bool) {
	for name, rest := range s.rests {
		s.config.Owner.Note(name+" rest", "To cost a busy service little, "+name+" has run only part of the time. Its totals cover only that part.")
		rest(resting)
	}
}

// Stop implements [pipe.Session].
func (s *session) Stop() {
	for _, stop := range s.stops {
		_ = fault.Contain("stopping a provider", stop) // the session must end all the same
	}
	s.forbidWrites()
	s.awaitWriters()

	s.collecting.Lock()
	defer s.collecting.Unlock()
	defer s.freeSlot()
	s.closed = true
	// A writer whose second read turns it away still shows its marker for a
	// moment, which holds the merge back; so go on until the lanes are empty.
	for pause := newBackoff(); ; pause.wait() {
		if s.merge(raiseFloor(), math.MaxInt, true); len(s.ready) == 0 {
			return
		}
	}
}

func (s *session) forbidWrites() {
	table.mu.Lock()
	defer table.mu.Unlock()
	table.allow.And(^s.bit)
	if s.unwatch != nil {
		s.unwatch()
	}
}

// awaitWriters waits for those that were inside when the bit was cleared. Each
// goroutine can show the bit once more at most, so the wait ends.
func (s *session) awaitWriters() {
	pause := newBackoff()
	for _, sh := range *table.shards.Load() {
		for sh.inside.Load()&s.bit != 0 {
			pause.wait()
		}
	}
}

func (s *session) freeSlot() {
	table.mu.Lock()
	defer table.mu.Unlock()
	for _, p := range table.providers {
		for _, d := range p.events {
			if d.mask.Load()&s.bit != 0 {
				d.mask.And(^s.bit)
			}
		}
	}
	for _, sh := range *table.shards.Load() {
		sh.lanes[s.slot].reset()
	}
	s.buffer.block.Free()
	s.merger = merger{}
	table.slots[s.slot].Store(nil)
}

// backoff waits for a writer to leave. That takes nanoseconds unless the system has
// suspended it, and giving up the processor on a busy host costs milliseconds,
// so it spins before it sleeps.
type backoff struct{ since int64 }

func newBackoff() backoff { return backoff{rt.Now()} }

// wait pauses once, and returns how long the waiting has lasted.
func (b backoff) wait() time.Duration {
	waited := time.Duration(rt.Now() - b.since)
	if waited > 50*time.Microsecond {
		time.Sleep(50 * time.Microsecond)
	}
	return waited
}
