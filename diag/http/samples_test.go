package diaghttp

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"
)

func TestASharedSessionIsStartedOnce(t *testing.T) {
	h := newHarness(t)
	const body = `{"providers":"Shop","name":"live","shared":true}`
	h.post("/sessions", `{"providers":"Shop","shared":true}`).want(400, "name")
	h.start(`{"providers":"Shop","name":"live"}`) // somebody's own, which is not joined
	statuses, ids := make([]int, 8), make([]string, 8)
	var asking sync.WaitGroup
	for i := range ids {
		asking.Go(func() {
			var s sessionObject
			a := h.post("/sessions", body)
			a.json(&s)
			statuses[i], ids[i] = a.status, s.ID
		})
	}
	asking.Wait()
	if slices.Sort(statuses); len(slices.Compact(ids)) != 1 || statuses[6] != 200 || statuses[7] != 201 {
		t.Fatalf("sessions %v, with statuses %v", ids, statuses)
	}
	h.stop("/sessions/" + ids[0])
	h.start(body)
}

func TestAddedSamplesAreTheSessionsOwn(t *testing.T) {
	h := newHarness(t)
	live := h.start(`{"providers":"Shop","name":"live","shared":true}`)
	type sums struct{ Count, Total, SampledNs int64 }
	sum := func(session, mode string) (s sums) {
		h.get(session + "/trace?format=flame&showIdle=true&mode=" + mode).want(200).json(&s)
		return s
	}
	if got := sum(live, "wall"); got != (sums{}) {
		t.Errorf("before any sample: %+v", got)
	}
	var want sums
	for range 2 {
		var sampler sessionObject
		h.post(live+"/samples", `{"mode":"wall","restart":true}`).want(200).json(&sampler)
		h.stop("/sessions/" + sampler.ID)
		part := sum("/sessions/"+sampler.ID, "wall")
		want = sums{want.Count + part.Count, want.Total + part.Total, want.SampledNs + part.SampledNs}
	}
	if got := sum(live, "wall"); got != want || got.Count == 0 {
		t.Errorf("the session sums to %+v, and its samplers to %+v", got, want)
	}
	var density sampleDensity
	var busy sums
	h.get(live + "/samples?mode=wall").want(200).json(&density)
	h.get(live + "/trace?format=flame&mode=wall").want(200).json(&busy)
	for _, weight := range density.Weights {
		busy.Total -= weight
	}
	if busy.Total != 0 {
		t.Errorf("the density is short of the profile by %d", busy.Total)
	}

	var sampler sessionObject
	h.post(live+"/samples", `{"mode":"wall","restart":true}`).want(200).json(&sampler)
	h.do("DELETE", live, "").want(204)
	h.wantNoSessions()
}

func TestASessionsOwnSamplesDoNotCountTwice(t *testing.T) {
	h := newHarness(t)
	session := h.start(`{"providers":"go.wall"}`)
	var sampler struct {
		ID               string
		Started, Stopped time.Time
	}
	h.post(session+"/samples", `{"mode":"wall"}`).want(200).json(&sampler)
	h.stop(session)
	h.post("/sessions/"+sampler.ID+"/stop", "").want(200).json(&sampler)
	h.post(session+"/samples", `{"mode":"wall"}`).want(410, "has stopped")
	var own, both struct{ Total int64 }
	query := fmt.Sprintf("/trace?format=flame&mode=wall&showIdle=true&from=%s", sampler.Started.Format(time.RFC3339Nano))
	h.get("/sessions/" + sampler.ID + query).want(200).json(&own)
	h.get(session + query).want(200).json(&both)
	if both != own || own.Total == 0 {
		t.Errorf("the time that both sampled weighs %d, and %d in the sampler", both.Total, own.Total)
	}
}
