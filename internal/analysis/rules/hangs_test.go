package rules_test

import (
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/testkit/scripted"
)

func TestALongQueueThatMovesIsNoHang(t *testing.T) {
	for quiet, want := range map[time.Duration]string{0: "", looked: "stuck!"} {
		r := scripted.New(looked)
		queue := event.Waiters{Count: 12, Kind: event.WaitLock, On: []event.Wait{{Kind: event.WaitLock}}, For: looked}
		queue.Stack = r.Stack(scripted.Lock, "main.peers:9", scripted.HTTPServer)
		expect(t, addLook(r, event.WaitLook{Groups: []event.Waiters{queue}, Objects: []event.WaitObject{{Kind: event.ObjectMutex, Quiet: quiet}}}), want)
	}
}

func TestAHangIsToldFromItsRoot(t *testing.T) {
	const mu, other, socket, queue = 0, 1, 2, 3
	const holder, handlers = 0, 1
	type look = event.WaitLook
	waitFor := func(w *event.Waiters, kind event.WaitKind, object int) {
		w.Kind, w.On = kind, []event.Wait{{Object: object, Kind: kind}}
	}
	for name, c := range map[string]struct {
		change  func(*scripted.Recording, *look)
		want    string
		phrases []string
	}{
		"a holder that writes": {func(*scripted.Recording, *look) {}, "stuck!", []string{
			"main.send (main.go:5) has held main.hub.mu for at least 10", "writes to 10.0.0.7:80, which is not reading. 12 requests wait behind it", "deadline on the write",
		}},
		"to standard output": {func(_ *scripted.Recording, l *look) {
			l.Objects[socket] = event.WaitObject{Kind: event.ObjectPipe, Descriptor: 1, Quiet: looked}
		}, "stuck!", []string{"writes to standard output, which is full", "collector of logs"}},
		"a guess":                       {func(_ *scripted.Recording, l *look) { l.Holders[0].Guess = true }, "stuck!", []string{"has probably held"}},
		"few wait":                      {func(_ *scripted.Recording, l *look) { l.Groups[handlers].Count = 2 }, "stuck", nil},
		"a queue older than its holder": {func(_ *scripted.Recording, l *look) { l.Groups[handlers].For = time.Hour }, "stuck!", []string{"no:mu for at least 1h"}},
		"a busy mutex":                  {func(_ *scripted.Recording, l *look) { l.Objects[mu].Quiet = 0 }, "", nil},
		"locked twice": {func(_ *scripted.Recording, l *look) {
			waitFor(&l.Groups[holder], event.WaitLock, mu)
		}, "deadlock!", []string{"holds main.hub.mu, and waits for it again"}},
		"opposite orders": {func(r *scripted.Recording, l *look) {
			waitFor(&l.Groups[holder], event.WaitLock, other)
			l.Holders = append(l.Holders, event.Holder{Object: other, Group: handlers, Role: event.HoldsLock, Stack: r.Stack("main.peers:8")})
		}, "deadlock!", []string{"while it waits for the first", "same order"}},
		"a cycle through a channel": {func(r *scripted.Recording, l *look) {
			waitFor(&l.Groups[holder], event.WaitSend, queue)
			l.Holders = append(l.Holders, event.Holder{Object: queue, Group: handlers, Role: event.WouldReceive, Guess: true, Stack: r.Stack("main.peers:10")})
		}, "deadlock!", []string{"waits to send on main.queue. main.peers (main.go:9) would receive from that, but waits for main.hub.mu."}},
		"never released": {func(_ *scripted.Recording, l *look) {
			l.Holders[0].Group, l.Holders[0].Role, l.Holders[0].Guess = -1, event.LeftByReturn, true
		}, "deadlock!", []string{"main.send (main.go:5) may have left main.hub.mu locked", "Nobody is left to unlock it"}},
		"a holder may have been missed": {func(_ *scripted.Recording, l *look) {
			l.Holders, l.Cut = nil, true
		}, "stuck!", []string{"No goroutine was found to hold main.hub.mu"}},
		"leaked senders": {func(_ *scripted.Recording, l *look) {
			l.Groups, l.Holders = l.Groups[:1], nil
			waitFor(&l.Groups[0], event.WaitSend, queue)
			l.Groups[0].Count, l.Groups[0].Unwakeable = 20, true
		}, "goroutine-leak", []string{"main.send (main.go:7) waits to send on main.queue. 20 goroutines have waited there", "No receiver is left"}},
		"a walk that was forbidden": {func(_ *scripted.Recording, l *look) { l.Walk = event.WalkForbidden }, "stuck! ?goroutine-leak", []string{"WithoutHeapWalk"}},
		"a walk that overran":       {func(_ *scripted.Recording, l *look) { l.Walk = event.WalkOverrun }, "stuck! ?goroutine-leak", []string{"ran out of time"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := crowdedHost()
			l := look{
				Walk: event.WalkDone,
				Objects: []event.WaitObject{
					{Kind: event.ObjectMutex, Name: "main.hub.mu", Quiet: looked}, {Kind: event.ObjectMutex, Name: "main.room.mu", Quiet: looked},
					{Kind: event.ObjectSocket, Name: "10.0.0.7:80", Descriptor: 9, Quiet: looked}, {Kind: event.ObjectChannel, Name: "main.queue", Quiet: looked},
				},
				Groups: []event.Waiters{
					{Count: 1, For: looked, Stack: r.Stack(scripted.Select, "main.send:7")},
					{Count: 12, For: looked, Stack: r.Stack(scripted.Select, "main.peers:9", scripted.HTTPServer)},
				},
				Holders: []event.Holder{{Object: mu, Group: holder, Role: event.HoldsLock, Stack: r.Stack("main.send:5")}},
			}
			waitFor(&l.Groups[holder], event.WaitWrite, socket)
			waitFor(&l.Groups[handlers], event.WaitLock, mu)
			c.change(r, &l)
			expect(t, addLook(r, l), c.want, c.phrases...)
		})
	}
}
