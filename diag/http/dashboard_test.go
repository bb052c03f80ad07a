package diaghttp

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestAQuietFilteredStreamHasHeartbeats(t *testing.T) {
	h := newHarness(t)
	session := h.start("providers=Shop")
	orderPlaced.Write(order{ID: 1, SKU: "shoe"})
	conn := h.webSocket(session + "/events?heartbeat=100ms&where=Shop/OrderPlaced%20sku~hat")
	for caughtUp := 0; caughtUp < 2; {
		_, message, err := conn.ReadMessage()
		var beat struct {
			Heartbeat time.Time
			CaughtUp  bool
		}
		if err != nil || json.Unmarshal(message, &beat) != nil || beat.Heartbeat.IsZero() {
			t.Fatalf("got %q, %v", message, err)
		}
		if beat.CaughtUp {
			caughtUp++
		}
	}
	h.get(session+"/events?heartbeat=1ms").want(400, "at least 100ms")
}

func TestStepThinsAStream(t *testing.T) {
	h := newHarness(t)
	session := h.start("providers=Shop")
	for id := range int64(1000) {
		orderPlaced.Write(order{ID: id + 1})
	}
	h.stop(session)
	// The events may straddle two steps.
	if got := summary(h.get(session + "/events?step=1h").lines()); !strings.HasPrefix(got, "1 ") || len(strings.Fields(got)) > 7 || !strings.HasSuffix(got, "End") {
		t.Errorf("got %s", got)
	}
}

func TestARecordingSaysWhatItTook(t *testing.T) {
	h := newHarness(t)
	var info recordingInfo
	h.get(h.start("providers=go.runtime,go.wall") + "/info").want(200).json(&info)
	engine := slices.ContainsFunc(info.Notes, func(n topicalNote) bool { return n.Subject == "go.wall" && n.Aspect == "engine" })
	if info.Process.PID == 0 || len(info.Taken) != 2 || !engine {
		t.Errorf("got %+v", info)
	}
}

func TestABrowserIsRefusedWithAPage(t *testing.T) {
	h := newHarness(t, withToken("right"))
	h.get("/", "Authorization", "Bearer wrong", "Accept", "text/html").want(401, "<h1>", "token as the password")
	h.get("/", "Authorization", "Bearer wrong").want(401, "the token is wrong")
}
