//go:build linux

package hangs

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestPassesOfANATSSubscriptionWithMountAlone(t *testing.T) {
	const messages, stalls, stall = 60, 3, 200 * time.Millisecond
	s := start(t, fastBuild(), "nats-subscriber", "VARIANT=undeclared").mountAfter(0)
	post := func(route string) string { return s.text(http.Post(s.url+"/debug/diag/"+route, "", nil)) }
	var session struct{ ID string }
	if err := json.Unmarshal([]byte(post("sessions?providers=go.sched")), &session); err != nil {
		t.Fatal(err)
	}
	for range messages {
		s.work()
	}
	post("sessions/" + session.ID + "/stop")

	var list struct {
		Requests []struct {
			Name       string
			DurationNs time.Duration
		}
	}
	if err := json.Unmarshal([]byte(s.ask("sessions/"+session.ID+"/requests?limit=1000")), &list); err != nil {
		t.Fatal(err)
	}
	found, slow := map[string]int{}, map[string]int{}
	for _, r := range list.Requests {
		if found[r.Name]++; r.DurationNs >= stall {
			slow[r.Name]++
		}
		if strings.HasPrefix(r.Name, "nats.") {
			t.Errorf("the client's %s is a request", r.Name)
		}
	}
	t.Log(found, slow)
	if n := found["main.onOrder"]; n < messages*9/10 || n > messages*11/10 || slow["main.onOrder"] < stalls || found["server.(*client).readLoop"] < messages {
		t.Error("want the passes of the subscriber, its stalls, and those of the server's reader")
	}
	says(t, s.ask("sessions/"+session.ID+"/explain?route=main.onOrder"), "main.onOrder #… (inferred) took … slept … in main.onOrder")
}
