package rules_test

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/testkit/eventtest"
	"github.com/diagpipe/diagpipe/internal/testkit/scripted"
)

const looked = 10 * time.Second

// crowdedHost is a recording with no trace, for [addLook].
func crowdedHost() *scripted.Recording { return scripted.New(looked).Without(scripted.Trace) }

// addLook ends a recording with a look, and gives it the goroutines of that, which have waited throughout.
func addLook(r *scripted.Recording, look event.WaitLook) *scripted.Recording {
	return addLookAt(r, looked-ms, look)
}

func addLookAt(r *scripted.Recording, at time.Duration, look event.WaitLook) *scripted.Recording {
	add := func(name string, part any, stack *event.Stack) {
		values := scripted.Values{}
		for field, v := range reflect.ValueOf(part).Fields() {
			switch key := field.Tag.Get("diag"); {
			case key == "-":
			case v.Kind() == reflect.String:
				values[key] = v.String()
			case v.CanInt(), v.Kind() == reflect.Bool:
				values[key] = v.Interface()
			}
		}
		record := values.Record(event.WaitsProvider+"/"+name, "")
		if g, ok := part.(event.Waiters); ok {
			on := eventtest.Slice(eventtest.Struct("object", event.KindInt64, "kind", event.KindString))
			record.Schema.Fields = append(record.Schema.Fields, event.Field{Name: "on", Type: on})
			record.Payload = append(record.Payload, eventtest.Payload(eventtest.Count(len(g.On)))...)
			for _, wait := range g.On {
				record.Payload = append(record.Payload, eventtest.Payload(wait.Object, string(wait.Kind))...)
			}
		}
		record.Stack = stack
		r.Add(at, record)
	}
	look.Searched, look.Parts = true, len(look.Groups)+len(look.Objects)+len(look.Holders)+len(look.Checkouts)
	add("Look", look, nil)
	for _, o := range look.Objects {
		add("Object", o, nil)
	}
	for _, g := range look.Groups {
		var stack string
		for _, f := range g.Stack.Frames {
			stack += fmt.Sprintf(" %s:%d", f.Func, f.Line)
		}
		add("Waiters", g, r.Stack("runtime.gopark", stack))
		for range g.Count {
			r.Goroutine().Wait(stack)
		}
	}
	for _, h := range look.Holders {
		add("Holder", h, h.Stack)
	}
	for _, c := range look.Checkouts {
		add("Checkouts", c, c.Stack)
	}
	return r
}

func TestWorkThatWaitsInVainIsToldFromWorkThatWaitsOnPurpose(t *testing.T) {
	const replies, done, queue, timer = 0, 1, 2, 3
	receives := func(objects ...int) (on []event.Wait) {
		for _, o := range objects {
			on = append(on, event.Wait{Object: o, Kind: event.WaitReceive})
		}
		return on
	}
	type look = event.WaitLook
	for name, c := range map[string]struct {
		handler bool
		change  func(*look, *event.Waiters)
		want    string
	}{
		"jobs":                     {false, func(*look, *event.Waiters) {}, "stuck!"},
		"one job":                  {false, func(_ *look, w *event.Waiters) { w.Count, w.Jobs = 1, 1 }, "stuck"},
		"no jobs":                  {false, func(_ *look, w *event.Waiters) { w.Jobs = 0 }, ""},
		"idle consumers":           {false, func(_ *look, w *event.Waiters) { w.Once = false }, ""},
		"jobs with helpers":        {false, func(_ *look, w *event.Waiters) { w.Helped = true }, ""},
		"jobs in a moving queue":   {false, func(_ *look, w *event.Waiters) { w.Quiet = time.Second }, ""},
		"jobs that wait for ticks": {false, func(_ *look, w *event.Waiters) { w.On = receives(timer, done) }, ""},
		"a job until the end":      {false, func(_ *look, w *event.Waiters) { w.Count, w.Jobs, w.On = 1, 1, receives(done) }, ""},

		"long polls":         {true, func(*look, *event.Waiters) {}, ""},
		"cannot send":        {true, func(_ *look, w *event.Waiters) { w.On[0] = event.Wait{Object: queue, Kind: event.WaitSend} }, "stuck!"},
		"abandoned":          {true, func(_ *look, w *event.Waiters) { w.Abandoned = true }, "stuck!"},
		"an unread queue":    {true, func(_ *look, w *event.Waiters) { w.Queue = queue + 1 }, "stuck!"},
		"a queue that moves": {true, func(l *look, w *event.Waiters) { w.Queue, l.Objects[queue].Quiet = queue+1, time.Second }, ""},
		"streams":            {true, func(_ *look, w *event.Waiters) { w.Queue, w.Abandoned, w.Once = queue+1, true, false }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := crowdedHost()
			w := event.Waiters{Count: 12, Kind: event.WaitSelect, On: receives(replies, done, timer), For: looked, Quiet: looked, Once: true}
			if w.Stack = r.Stack(scripted.Select, "main.await:7", scripted.HTTPServer); !c.handler {
				w.Stack, w.Jobs, w.Job, w.JobAge = r.Stack(scripted.Select, "main.await:7 main.consume"), 12, "Consume", time.Hour
			}
			l := look{Objects: []event.WaitObject{
				{Kind: event.ObjectChannel, Elem: "int", Quiet: looked}, {Kind: event.ObjectChannel, Elem: "struct {}", Quiet: looked},
				{Kind: event.ObjectChannel, Name: "main.queue", Elem: "int", Count: 4, Capacity: 4, Quiet: looked}, {Kind: event.ObjectTimer, Quiet: looked},
			}}
			c.change(&l, &w)
			l.Groups = append(l.Groups, w)
			expect(t, addLook(r, l), c.want)
		})
	}
}

// net/http leaves each request in a channel until the first byte of its answer comes.
func TestAnUnansweredHTTPCallIsNotBehindAQueue(t *testing.T) {
	r := crowdedHost()
	expect(t, addLook(r, event.WaitLook{
		Objects: []event.WaitObject{{Kind: event.ObjectChannel, Name: "http.persistConn.reqch", Elem: "http.requestAndChan", Count: 1, Capacity: 1, Quiet: looked}},
		Groups: []event.Waiters{{
			Count: 12, Kind: event.WaitSelect, Rest: true, Queue: 1, For: looked, Quiet: looked, Once: true,
			Stack: r.Stack(scripted.HTTPCall, "main.fetch:7", scripted.HTTPServer),
		}},
	}), "stuck!", "main.fetch (main.go:7) waits for an answer", "no:reqch")
}

func TestAPeerThatStopsReadingIsToldFromASlowOne(t *testing.T) {
	const write = "internal/poll.(*pollDesc).waitWrite net.(*netFD).Write net.(*conn).Write"
	for name, c := range map[string]struct {
		callers      string
		unsent       time.Duration
		ends         bool
		want, phrase string
	}{
		"dropped":       {"main.flush:7 main.writeLoop", looked, true, "stuck", "main.flush (main.go:7) was held up for at least 10.0s in a write to 10.0.0.7:4222"},
		"dropped soon":  {"main.flush:7 main.writeLoop", time.Second, true, "", "no:main.flush"},
		"stopped":       {"main.flush:7 main.writeLoop", looked, false, "stuck", "main.flush (main.go:7) writes to 10.0.0.7:4222, which is not reading"},
		"slow":          {"main.flush:7 main.writeLoop", time.Second, false, "", "no:main.flush"},
		"a paused copy": {"io.copyBuffer io.Copy main.tunnel:7", looked, false, "", "no:main.tunnel"},
	} {
		t.Run(name, func(t *testing.T) {
			r := crowdedHost()
			addLookAt(r, looked-2*ms, event.WaitLook{
				Objects: []event.WaitObject{{Kind: event.ObjectSocket, Name: "10.0.0.7:4222", Quiet: looked, Unsent: c.unsent}},
				Groups:  []event.Waiters{{Count: 1, Kind: event.WaitWrite, On: []event.Wait{{Kind: event.WaitWrite}}, For: looked, Stack: r.Stack(write, c.callers)}},
			})
			if c.ends {
				addLook(r, event.WaitLook{})
			}
			expect(t, r, c.want, c.phrase)
		})
	}
}

func TestAPoolsOldCheckoutsAreBlamedOnlyWhenItIsDry(t *testing.T) {
	for name, c := range map[string]struct {
		waiters, group, passing int
		want, phrase            string
	}{
		"leaked":           {12, -1, 0, "pool!", "main.scan (main.go:5) took 3 connections of the shop pool, the first 3600s ago"},
		"own waiters":      {3, 0, 0, "pool!", "held by its own waiters"},
		"harms nobody":     {0, -1, 0, "", "no:main.scan"},
		"few are that old": {12, -1, 7, "pool!", "no:main.scan"},
	} {
		t.Run(name, func(t *testing.T) {
			r := crowdedHost()
			taken := r.Stack("database/sql.(*DB).QueryContext main.scan:5")
			look := event.WaitLook{Checkouts: []event.Checkouts{
				{Pool: "shop", Count: 3, For: time.Hour, Group: c.group, Stack: taken}, {Pool: "shop", Count: c.passing, For: ms, Group: -1, Stack: taken},
			}}
			if c.waiters > 0 {
				stack := r.Stack(scripted.SQLPool, "main.size:9", scripted.HTTPServer)
				look.Groups = []event.Waiters{{Count: c.waiters, Kind: event.WaitSelect, Rest: true, For: looked, Stack: stack}}
			}
			expect(t, addLook(r, look), c.want, c.phrase)
		})
	}
}

func TestHandlersOnACondAreLongPollsUntilTheyOutliveTheirClients(t *testing.T) {
	const put = "sync.runtime_notifyListWait sync.(*Cond).Wait main.put:9"
	for connected, want := range map[int]string{12: "", 2: "stuck!"} {
		r := scripted.New(looked)
		for at := 500 * ms; at < looked; at += 500 * ms {
			r.Serve(at, "GET /put").Wait(put)
		}
		handlers := event.Waiters{Count: 12, Kind: event.WaitCond, On: []event.Wait{{Kind: event.WaitCond}}, For: looked, Quiet: looked, Stack: r.Stack(put, scripted.HTTPServer)}
		watchers := event.Waiters{Count: connected, Kind: event.WaitRead, For: looked, Stack: r.Stack("net.(*conn).Read net/http.(*connReader).backgroundRead")}
		look := event.WaitLook{Groups: []event.Waiters{handlers, watchers}, Objects: []event.WaitObject{{Kind: event.ObjectCond, Quiet: looked}}}
		expect(t, addLook(r, look), want)
	}
}
