package rules_test

import (
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/testkit/scripted"
)

const backlogLength = 4 * time.Second

// withSenders has a consumer take 10 items a second from senders that each have a goroutine.
func withSenders(every time.Duration) *scripted.Recording {
	r := scripted.New(backlogLength).Counters(nil)
	var senders []*scripted.Goroutine
	for at := -time.Second; at < 2*backlogLength; at += every {
		senders = append(senders, r.Start(at, "main.notify:9").Wait(scripted.Send))
	}
	for consumer := r.Start(ms, "main.main"); consumer.Now < backlogLength; senders = senders[1:] {
		consumer.Wake(senders[0], scripted.Receive, "main.consume:20").WaitFor(100*ms, scripted.SQLQuery, "main.save:31 main.consume:21")
		senders[0].Exit()
	}
	return r
}

func TestSendersThatPileUp(t *testing.T) {
	expect(t, withSenders(40*ms), "backlog", "main.consume (main.go:20) cannot keep up", "1 at a time", "main.save (main.go:31), waiting for PostgreSQL")
	expect(t, withSenders(100*ms), "")
	expect(t, withSenders(40*ms).Without(scripted.Trace), "goroutine-growth ?backlog")
}

func withChannel(blocked bool, length func(look int) int) *scripted.Recording {
	r := scripted.New(backlogLength).Counters(nil)
	for consumer := r.Start(0, "main.main"); consumer.Now < backlogLength; {
		consumer.WaitFor(100*ms, scripted.Sleep, "main.consume:21")
	}
	for look := range 9 {
		values := scripted.Values{"id": 1, "name": "main.jobs", "length": length(look), "capacity": 500, "taken": 5, "consumers": 1, "blocked": blocked}
		record := values.Record(event.WaitsProvider+"/Queue", "")
		record.Stack = r.Stack("main.consume:20 main.main")
		r.Add(time.Duration(look)*500*ms, record)
	}
	return r
}

func TestChannelsThatFill(t *testing.T) {
	full := func(int) int { return 500 }
	expect(t, withChannel(false, func(look int) int { return 100 + 10*look }), "backlog",
		"main.jobs holds 180 items", "20.0 a second", "about 10.0 items a second, 1 at a time", "main.consume (main.go:21), sleeping")
	expect(t, withChannel(false, full), "backlog", "probably dropped")
	expect(t, withChannel(true, full), "(backlog)", "its senders wait")
	expect(t, withChannel(false, func(look int) int { return 400 - 5*look }), "")
	expect(t, withChannel(false, func(look int) int { return 50 * (look % 3) }), "")
}

func TestAFeederThatAlwaysHasAnItem(t *testing.T) {
	const fetch = scripted.Select + " github.com/segmentio/kafka-go.(*Reader).FetchMessage main.consume:20"
	for want, idle := range map[string]time.Duration{"backlog": 0, "": 30 * ms} {
		r := scripted.New(backlogLength).Counters(nil)
		feeder := r.Start(0, "github.com/segmentio/kafka-go.(*reader).sendMessage").Wait(scripted.Select)
		for consumer := r.Start(ms, "main.main"); consumer.Now < backlogLength; feeder.Wait(scripted.Select) {
			if consumer.Wake(feeder, fetch).WaitFor(100*ms, scripted.HTTPCall, "main.consume:21"); idle > 0 {
				consumer.WaitFor(idle, fetch)
			}
		}
		expect(t, r, want)
	}
}

func TestJobsBackToBack(t *testing.T) {
	for want, idle := range map[string]time.Duration{"(backlog)": 0, "": 10 * ms} {
		r := scripted.New(backlogLength).Counters(nil)
		for worker := r.Start(ms, "main.work:5"); worker.Now < 2*backlogLength; worker.WaitFor(idle, scripted.Receive) {
			worker.Begin(event.Work{Route: "Resize"}).WaitFor(9*ms, scripted.Sleep, "main.resize:12").End()
		}
		expect(t, r, want)
	}
}
