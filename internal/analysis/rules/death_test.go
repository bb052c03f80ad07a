package rules_test

import (
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/rt"
	"github.com/diagpipe/diagpipe/internal/testkit/scripted"
)

const lifetime = 3 * time.Second

var killed = death.Death{Kind: death.Unknown, Summary: "It was stopped from outside."}

func endingIn(d death.Death) *scripted.Recording {
	r := scripted.New(lifetime).Counters(nil)
	d.Time = time.Unix(0, scripted.Time(lifetime))
	r.Add(lifetime, *d.Record())
	return r
}

func TestDeath(t *testing.T) {
	at := &death.Frame{Func: "main.count", File: "/src/main.go", Line: 9}
	r := endingIn(death.Death{Kind: rt.CrashPanic, Summary: "It panicked in " + at.String() + ".", At: at})
	r.Start(time.Second, "main.main").Log(event.Error, "the map is nil").Exit()
	if f := expect(t, r, "death!", "the map is nil").Findings[0]; len(f.Culprits) != 1 || f.Culprits[0].Guess {
		t.Errorf("the culprits are %v", f.Culprits)
	}
	expect(t, endingIn(killed), "(death)")
	expect(t, opposedLocks(endingIn(killed), ms), "death! deadlock!", "It was hung at the time")
	stalled := death.Death{Kind: death.Unknown, Doubt: death.Stalled, Summary: "It may have been killed because it hung."}
	if f := expect(t, opposedLocks(endingIn(stalled), ms), "death! deadlock!").Findings[0]; f.Summary != stalled.Summary {
		t.Errorf("the hang is told twice: %s", f.Summary)
	}

	r = endingIn(death.Death{Kind: rt.CrashOutOfMemory, Summary: "It ran out of memory.", At: at})
	r.Heap(func(at time.Duration) (int64, int64, int64) { return int64(at/time.Second/3) * 900 * mib, 0, 0 }, "main.load")
	r.Allocate(300*mib, "main.load")
	if f := diagnose(t, r).Findings[0]; f.Kind != "death" || f.Culprits[0].Func != "main.load" {
		t.Errorf("%+v", f)
	}

	r = scripted.New(lifetime).Counters(nil)
	r.Info.Notes = []event.Note{{Topic: event.TopicCutShort, Text: "It was cut."}}
	expect(t, r, "?death", "Only the black box records a death")
}

func TestASignalsRequestsComeBeforeItsText(t *testing.T) {
	d := death.Death{Kind: rt.CrashSignal, Text: "SIGQUIT: quit\n", InFlight: []death.Request{{ID: 7, Name: "GET /stuck"}}, InFlightTotal: 1}
	before, _, found := strings.Cut(strings.Join(diagnose(t, endingIn(d)).Findings[0].Details, "\n"), "SIGQUIT")
	if !found || !strings.Contains(before, "GET /stuck") {
		t.Errorf("before the text come %q", before)
	}
}

func TestAnEarlierDeathIsNewsForADay(t *testing.T) {
	for ago, want := range map[time.Duration]string{time.Hour: "(death)", 25 * time.Hour: ""} {
		src := source(scripted.New(lifetime).Counters(nil))
		src.EarlierDeath = &model.EarlierDeath{Capture: "c1", Death: &death.Death{Kind: rt.CrashPanic, Time: time.Unix(0, scripted.Time(-ago))}}
		d, err := analysis.Diagnose(t.Context(), src, event.Range{}, render.Target{})
		if text := textOf(t, d, err); kinds(d.Findings) != want {
			t.Errorf("%v ago:\n%s", ago, text)
		}
	}
}

func TestARequestIsNotSlowForBeingInFlightAtADeath(t *testing.T) {
	for _, c := range []struct {
		name, without string
		takes         time.Duration
		want          string
	}{
		{"in flight, and not traced", scripted.Trace, time.Hour, "(death)"},
		{"in flight, and seen to wait", "nothing", time.Hour, "slow-requests (death)"},
		{"ended", scripted.Trace, 500 * ms, "slow-requests (death)"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := endingIn(killed).Without(c.without)
			r.Serve(lifetime-700*ms, "GET /news").WaitFor(c.takes, scripted.SQLQuery, "main.news").End()
			expect(t, r, c.want)
		})
	}
}
