// Package diagtest lets a test assert the events that its code writes. It records
// in process, through a real session, with no server.
//
// Providers belong to the process, so a recorder also sees what parallel tests
// write. Tell their events apart by a field or an activity.
//
// A recorder works inside and around a testing/synctest bubble. Times and
// durations are those of the real clock.
package diagtest

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/parse"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

// Event is one recorded event.
type Event struct {
	Provider, Name string
	Level          eventpipe.Level
	Time           time.Time
	// Fields holds each value as a bool, int64, uint64, float64, string, []byte,
	// time.Time, time.Duration, []any or map[string]any. An error is its text, or
	// nil, and go.log's attrs are JSON text.
	Fields map[string]any
	// Stack names the functions on the writer's stack, leaf first, if the event records it.
	Stack []string

	// Activity is the id of the activity that the event was written in, or that it ends.
	Activity uint64
	// These are set for the end of an activity.
	Parent   uint64
	Duration time.Duration
	Failure  string
}

// Recorder is a session that belongs to a test.
type Recorder struct {
	t       testing.TB
	session *session.Session
	outside *outside
}

// Record records until the test ends. providers is as in the HTTP API, such as
// "Shop" or "Shop:0x3:warning,Billing". A mistake in it fails the test.
func Record(t testing.TB, providers string) *Recorder {
	t.Helper()
	filters, err := parse.Providers(providers)
	if err != nil {
		t.Fatalf("diagtest: %v", err)
	}
	r := &Recorder{t: t, outside: startOutside()}
	var store *session.Store
	t.Cleanup(func() {
		r.outside.run(store.Close)
		r.outside.stop()
	})
	r.outside.run(func() {
		store = session.NewStore(session.Options{})
		r.session, err = store.Start(session.Config{Kind: "test", Name: t.Name(), Filters: filters})
	})
	if err != nil {
		t.Fatalf("diagtest: %v", err)
	}
	return r
}

// Stop ends the recording early. Its events stay until the test ends.
func (r *Recorder) Stop() { r.outside.run(func() { r.session.Stop("stopped") }) }

// Events returns, in order, all that was written before the call; or, given
// names, the events that have one of them. A name is "Event" or "Provider/Event".
// If any event was lost, the test fails.
func (r *Recorder) Events(names ...string) []Event {
	r.t.Helper()
	var events []Event
	var problems []error
	visit := func(rec *event.Record) {
		if count, cause := rec.Lost(); count > 0 {
			problems = append(problems, fmt.Errorf("%d events were %s; write fewer, or record fewer providers", count, cause))
		}
		s := rec.Schema
		if s.IsEvent() && (len(names) == 0 || slices.Contains(names, s.Name) || slices.Contains(names, s.Provider+"/"+s.Name)) {
			events = append(events, newEvent(rec))
		}
	}
	r.outside.run(func() {
		if _, err := event.Scan(context.Background(), r.session.Source(), event.ReadOptions{}, visit); err != nil {
			problems = append(problems, err)
		}
	})
	for _, err := range problems {
		r.t.Errorf("diagtest: %v", err)
	}
	return events
}

// Wait is Events for what other goroutines write: it returns once there are at
// least count. If that takes 30 seconds, it ends the test as t.Fatal does.
func (r *Recorder) Wait(count int, names ...string) []Event {
	r.t.Helper()
	const limit = 30 * time.Second
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		events := r.Events(names...)
		if len(events) >= count {
			return events
		}
		if time.Now().After(deadline) {
			r.t.Fatalf("diagtest: %d of %d events %v came in %v", len(events), count, names, limit)
		}
		time.Sleep(pause)
	}
}

func newEvent(rec *event.Record) Event {
	e := Event{
		Provider: rec.Schema.Provider, Name: rec.Schema.Name, Level: eventpipe.Level(rec.Schema.Level),
		Time: time.Unix(0, rec.Time), Fields: rec.Values(),
		Activity: rec.Activity, Parent: rec.Parent, Duration: rec.Duration, Failure: rec.Failure,
	}
	for name, value := range e.Fields {
		if text, ok := value.(event.JSON); ok {
			e.Fields[name] = string(text)
		}
	}
	if rec.Stack != nil {
		for _, f := range rec.Stack.Frames {
			e.Stack = append(e.Stack, f.Func)
		}
	}
	return e
}
