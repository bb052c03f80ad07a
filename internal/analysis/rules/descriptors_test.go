package rules_test

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/testkit/scripted"
)

// looks returns a recording with one group of descriptors. Each of some counts starts at 30 and grows at a pace.
func looks(limit int, group scripted.Values, perSecond int, counts ...string) *scripted.Recording {
	r := scripted.New(6 * time.Second).Counters(nil)
	for at := time.Duration(0); at <= 6*time.Second; at += 500 * ms {
		n, g := 30+int(at.Seconds()*float64(perSecond)), maps.Clone(group)
		for _, count := range append(counts, "open") {
			g[count] = n
		}
		r.Add(at, scripted.Values{"open": n, "limit": limit, "connects": int(at / (20 * ms)), "groups": 1}.Record("go.descriptors/Look", ""))
		r.Add(at, g.Record("go.descriptors/Group", ""))
	}
	return r
}

func TestDescriptorsByTheirGroups(t *testing.T) {
	const roomy = 1 << 20
	tcp := func(name, state string) scripted.Values {
		return scripted.Values{"kind": "tcp", "name": name, "inbound": name[0] == ':', "state": state}
	}
	for _, c := range []struct {
		name, want string
		r          *scripted.Recording
		phrase     string
	}{
		{"idle connections pile up", "descriptors ?connection-churn", looks(roomy, tcp("10.0.0.7:443", "established"), 20, "unused"), "150 connections to 10.0.0.7:443"},
		{"a pool fills", "", looks(roomy, tcp("10.0.0.7:443", "established"), 20), "Nothing stands out"},
		{"clients arrive", "", looks(roomy, tcp(":80", "established"), 20, "unused"), "Nothing stands out"},
		{"clients use up the limit", "descriptors", looks(1024, tcp(":80", "established"), 20, "unused"), "IdleTimeout"},
		{"clients have gone", "descriptors", looks(roomy, tcp(":80", "close-wait"), 20, "unused"), "The peer has closed 150"},
		{"a few more files", "", looks(roomy, scripted.Values{"kind": "file", "name": "/db/*.sst", "state": "read"}, 3), "Nothing stands out"},
		{"watchers", "descriptors", looks(roomy, scripted.Values{"kind": "other", "name": "inotify"}, 10), "of the kind inotify"},
	} {
		t.Run(c.name, func(t *testing.T) { expect(t, c.r.Without(scripted.Trace), c.want, c.phrase, "no:/proc") })
	}
}

func TestAChildsPipeLeaksFromTheLineThatAskedForIt(t *testing.T) {
	const closes = "syscall.Close internal/poll.(*FD).Close os.(*file).close os.(*File).Close os/exec.(*Cmd).Start main.convert:8"
	r := looks(20000, scripted.Values{"kind": "pipe"}, 20, "unused")
	g := r.Start(0, "main.loop")
	for at := 10 * ms; at < 6*time.Second; at += 50 * ms {
		g.At(at).Syscall(ms/10, "syscall.Fcntl os.newFile os.Pipe os/exec.(*Cmd).StdoutPipe main.convert:7").Syscall(ms/10, closes).Wait("time.Sleep")
	}
	expect(t, r, "descriptors", "main.convert (main.go:7)")
}

func TestChurnIsSteadyAndABurstIsNot(t *testing.T) {
	const dial = "net.(*sysDialer).doDialTCPProto net.Dial main.report:12 main.loop"
	connecting := func(pause, until time.Duration) *scripted.Recording {
		r := looks(1024, scripted.Values{"kind": "pipe"}, 0)
		g := r.Start(0, "main.loop")
		for at := 10 * ms; at < until; at += pause {
			g.At(at).Syscall(ms/10, "syscall.Connect", dial).Syscall(ms/10, "net.setNoDelay", dial).Syscall(ms/10, "net.(*netFD).Close main.report:14 main.loop")
			g.Wait("time.Sleep main.loop")
			seen := scripted.Values{"peer": "10.0.0.9:8125"}.Record("go.descriptors/Connection", "")
			seen.Start = scripted.Time(at - ms)
			r.Add(at+ms, seen)
		}
		return r
	}
	expect(t, connecting(25*ms, 6*time.Second), "connection-churn", "main.report (", ":12) connects to 10.0.0.9:8125 again and again", "40 a second")
	expect(t, connecting(4*ms, time.Second), "", "no:Cannot tell connection-churn")
	expect(t, connecting(500*ms, 6*time.Second), "", "no:Cannot tell connection-churn")
	expect(t, connecting(25*ms, 6*time.Second).Without(scripted.Trace), "?connection-churn", "only the execution trace")

	givenUp := connecting(25*ms, 6*time.Second)
	for at := 20 * ms; at < 6*time.Second; at += 25 * ms {
		ended := scripted.Values{"reason": "sibling-failed", "call": "GET 10.0.0.9:8125"}.Record(event.ContextProvider+"/Cancellation", "")
		ended.Stack = givenUp.Stack("main.report:12 main.loop")
		givenUp.Add(at, ended)
	}
	if got := kinds(diagnose(t, givenUp).Findings); strings.Contains(got, "connection-churn") {
		t.Errorf("calls that are given up gave %q", got)
	}
}

func TestAStuckCallGetsThePeerOfItsOwnCallersOnly(t *testing.T) {
	const dial = "net.(*sysDialer).doDialTCPProto net.Dial main.send:5 "
	stuck := func(dialer string) *scripted.Recording {
		r := scripted.New(6 * time.Second)
		for at := time.Duration(0); at <= 6*time.Second; at += 500 * ms {
			r.Add(at, scripted.Values{"open": 2, "limit": 1024, "connects": int(at / ms), "groups": 2}.Record("go.descriptors/Look", ""))
			for peer, unanswered := range map[string]int{"10.0.0.1:80": 0, "10.0.0.2:80": 1} {
				r.Add(at, scripted.Values{"kind": "tcp", "name": peer, "state": "established", "open": 1, "quiet": 1, "unanswered": unanswered}.Record("go.descriptors/Group", ""))
			}
		}
		g := r.Serve(100*ms, "GET /pay").Syscall(ms/10, "syscall.Connect", dial+dialer)
		seen := scripted.Values{"peer": "10.0.0.1:80"}.Record("go.descriptors/Connection", "")
		seen.Start = scripted.Time(99 * ms)
		r.Add(102*ms, seen)
		g.Wait("runtime.selectgo net/http.(*persistConn).roundTrip net/http.(*Transport).roundTrip main.send:5 main.pay:9")
		return r
	}
	expect(t, stuck("main.pay:9"), "stuck", "That line connects to 10.0.0.1:80.")
	for _, other := range []string{"main.pay:7", ""} {
		expect(t, stuck(other), "stuck", "probably go to 10.0.0.2:80, whose", "no:10.0.0.1")
	}
}
