package diaghttp

import (
	"errors"
	"testing"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/store/trigger"
)

var (
	queue   = eventpipe.NewProvider("Queue")
	consume = eventpipe.NewRequest[struct{}](queue, "Consume", eventpipe.Options{})
	publish = eventpipe.NewCall[struct{}](queue, "Publish", eventpipe.Options{})
)

func consumeOne(t *testing.T, route string, err error) {
	ctx, request := consume.Start(t.Context(), eventpipe.Work{Name: route}, struct{}{})
	_, call := publish.Start(ctx, eventpipe.Work{Name: "send"}, struct{}{})
	call.End()
	request.Fail(err)
	request.End()
}

func TestSessionsAndConditionsGoByRole(t *testing.T) {
	h := newHarness(t)
	h.get("/providers").want(200, `"role":"request"`, `"role":"sample","measure":"cpu","unit":"nanoseconds"`, `"roles":["counters"]`)
	usual, calls := h.start(""), h.start("providers=@CALL")
	consumeOne(t, "first", nil)
	consumeOne(t, "second", nil)
	h.get(calls).want(200, `{"provider":"Queue","roles":["call"]}`, `"offered":2`)
	h.get(usual).want(200, `"provider":"go.runtime"`, `"provider":"go.cpu"`, `"provider":"go.http"`)
	for where, want := range map[string]int{"@request": 2, "@request route = second": 1, "@call operation = send": 2, "@request duration > 1h": 0} {
		if got := len(h.get(usual + "/events?follow=false&where=" + where).lines()); got != want {
			t.Errorf("%s gave %d events, want %d", where, got, want)
		}
	}
	h.post("/sessions", "providers=@requests").want(400, `did you mean "@request"`)
	h.get(usual+"/events?where=@requests").want(400, `did you mean "@request"`)
	h.get(usual+"/events?where=@request duraton > 1s").want(400, `did you mean "duration"`)
	h.post("/sessions", "providers=@call&stopOn=@request").want(400, "would never see")
}

func TestTriggersGoByRole(t *testing.T) {
	h := newHarness(t)
	for _, providers := range []string{"", "&providers=Shop"} {
		var rule trigger.Status
		h.post("/triggers", "when=@request error != nil&after=0&limit=1"+providers).want(201, "@request").json(&rule)
		consumeOne(t, "poison", errors.New("cannot parse"))
		h.eventually("it has saved a capture", func() bool {
			h.get("/triggers/" + rule.ID).json(&rule)
			return rule.Saved == 1
		})
		h.get("/captures/"+rule.LastCapture+"/requests").want(200, "poison")
	}
}
