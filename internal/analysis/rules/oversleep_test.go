package rules_test

import (
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/testkit/scripted"
)

func TestASleepThatEndedLateIsNoFault(t *testing.T) {
	// Each message takes a nap, and every tenth a longer sleep in its place.
	napping := func(at string, longer ...time.Duration) *scripted.Recording {
		const idle = scripted.Receive + " main.consume:20"
		r := scripted.New(6 * time.Second).Counters(nil)
		producer, consumer := r.Goroutine("main.produce"), r.Goroutine().Wait(idle)
		for n, next := 0, 100*ms; next < 5*time.Second; n, next = n+1, consumer.Now+50*ms {
			producer.At(next).Wake(consumer, scripted.Send).Wait(scripted.Sleep)
			if n%10 == 9 {
				consumer.WaitFor(longer[n/10%len(longer)], scripted.Sleep, at).Wait(idle)
			} else {
				consumer.WaitFor(2*ms, scripted.Sleep, "main.consume:21").Wait(idle)
			}
		}
		return r
	}
	spread := []time.Duration{200 * ms, 15 * ms, 90 * ms, 30 * ms}
	expect(t, napping("main.consume:21", spread...), "(slow-requests)", "may have woken it late")
	expect(t, napping("main.consume:22", spread...), "slow-requests", "no:woken it late")
	expect(t, napping("main.consume:21", 200*ms, 15*ms, 20*ms), "slow-requests", "no:woken it late")
	expect(t, napping("main.consume:21", 700*ms, 200*ms, 90*ms), "slow-requests", "no:woken it late")
}

func TestATimerThatWaitedForACPUIsNoSleep(t *testing.T) {
	// Another goroutine has the only CPU, and is preempted every 20 ms.
	sleeping := func(naps int, each time.Duration) *scripted.Recording {
		r := scripted.New(2 * time.Second).Counters(nil)
		for hog := r.Start(0, "main.hog"); hog.Now < time.Second; {
			hog.Run(20*ms - ms/10).Queue(ms / 10)
		}
		g := r.Serve(200*ms, "GET /quote")
		for range naps {
			g.WaitFor(each-ms/20, scripted.Sleep, "main.quote:9").At(g.Now + ms/20)
		}
		g.End()
		return r
	}
	expect(t, sleeping(30, 20*ms), "slow-requests", "for a CPU", "no:slept")
	expect(t, sleeping(1, 600*ms), "slow-requests", "slept")
	expect(t, sleeping(6, 100*ms), "slow-requests", "slept")
}
