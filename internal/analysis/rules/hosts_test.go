package rules_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/testkit/scripted"
)

func TestMerge(t *testing.T) {
	byHost := [][]string{{"a1", "a2", "-1"}, {"b1", "a3", "-1"}, {"a0"}}
	key := func(_ int, item string) string { return strings.Trim(item[:1], "-") }
	var got []string
	for _, s := range rules.Merge(byHost, key, func(a, b string) bool { return a > b }) {
		got = append(got, fmt.Sprint(s.Items, s.Hosts))
	}
	if want := "[a3 a1 a0] [1 0 2], [a2] [0], [-1] [0], [b1] [1], [-1] [1]"; strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// napping has a request that sleeps at a place, unless that is "".
func napping(d time.Duration, at string) *scripted.Recording {
	r := scripted.New(2 * time.Second)
	if traffic(r, "GET /home", 200*ms); at != "" {
		r.Serve(ms, "GET /report").WaitFor(d, scripted.Sleep, at).End()
	}
	return r
}

func explainAcross(t *testing.T, recordings ...*scripted.Recording) *render.Report {
	t.Helper()
	var services []analysis.Service
	for i, r := range recordings {
		services = append(services, analysis.Service{Name: string(rune('a' + i)), Source: source(r)})
	}
	report, err := analysis.ExplainAcross(t.Context(), services, model.Query{})
	t.Log(textOf(t, report, err))
	return report
}

func TestOneCauseOnSeveralHostsIsOne(t *testing.T) {
	// The second runs another build, in which the line has moved.
	hosts := []*scripted.Recording{napping(300*ms, "main.report:5"), napping(900*ms, "main.report:8"), napping(0, ""), napping(200*ms, "main.export")}
	var diagnosed []render.Diagnosed
	for i, r := range hosts {
		diagnosed = append(diagnosed, render.Diagnosed{Host: render.Host{Name: string(rune('a' + i)), Process: r.Info.Process}, Report: diagnose(t, r)})
	}
	fleet, report := render.NewFleetDiagnosis(diagnosed), explainAcross(t, hosts...)
	if g := report.Groups[0]; len(fleet.Findings) != 2 || g.Count != 2 || g.Slowest.Request.Service != "b" || g.Total.Round(ms) != 1200*ms {
		t.Errorf("%d findings, and the worst group is %+v", len(fleet.Findings), g)
	}
	for _, a := range []answer{fleet, report} {
		has(t, textOf(t, a, nil), "2 of 4 hosts", "Only on d, 1 of 4 hosts")
	}

	hosts[1] = napping(900*ms, "main.report:5")
	hosts[1].Info.Process.Name = "warehouse"
	if g := explainAcross(t, hosts[:2]...).Groups; g[0].Count != 1 || g[1].Count != 1 || strings.Contains(g[0].Summary, "hosts") {
		t.Errorf("another program was taken for a replica: %s", g[0].Summary)
	}
}

func TestASlowCallIsFollowedIntoTheServiceThatAnswered(t *testing.T) {
	const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	for _, c := range []struct {
		sent   string
		served time.Duration
		says   []string
	}{
		// One program plays both parts, and the one that is called is no replica of its caller.
		{traceparent, 490 * ms, []string{"b served that call as GET /stock #1", "slept 490ms in main.count", "no:hosts"}},
		{traceparent, 5 * ms, []string{"But b served that call", "the network, a proxy, or a queue"}},
		{"", 490 * ms, []string{"no:served that call", "carried no trace context"}},
	} {
		shop, warehouse := scripted.New(time.Second), scripted.New(time.Second)
		call := event.Work{Method: "GET", Host: "warehouse", Path: "/stock", Traceparent: c.sent}
		shop.Serve(ms, "GET /cart").Call(call, 500*ms, scripted.HTTPCall, "main.cart").End()
		warehouse.ServeWork(300*ms, event.Work{Method: "GET", Route: "/stock", Traceparent: c.sent}).WaitFor(c.served, scripted.Sleep, "main.count").End()
		has(t, textOf(t, explainAcross(t, shop, warehouse), nil), c.says...)
	}
}
