package render_test

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/profile"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/testkit/eventtest"
)

// wantInOrder checks that an answer has these texts, one after another.
func wantInOrder(t *testing.T, answer interface{ WriteText(io.Writer) error }, texts ...string) {
	t.Helper()
	var all strings.Builder
	if err := answer.WriteText(&all); err != nil {
		t.Fatal(err)
	}
	rest, found := all.String(), false
	for _, text := range texts {
		if _, rest, found = strings.Cut(rest, text); !found {
			t.Fatalf("no %q in its place in:\n%s", text, &all)
		}
	}
}

func TestFindingsAreMergedAndTheOddHostIsNamed(t *testing.T) {
	finding := func(kind string, severity rules.Severity, function, summary string) *render.Finding {
		return &render.Finding{Kind: kind, Severity: severity, Summary: summary, Key: function}
	}
	host := func(name, revision string, findings ...*render.Finding) render.Diagnosed {
		return render.Diagnosed{
			Host:   render.Host{Name: name, Process: event.Process{Name: "shop", Revision: revision}},
			Report: &render.Diagnosis{Findings: findings, Checked: []string{"deadlock", "cpu"}},
		}
	}
	silent := render.Diagnosed{Host: render.Host{Name: "d", Error: "refused\x1b[2J"}}
	d := render.NewFleetDiagnosis([]render.Diagnosed{
		host("a", "r1", finding("cpu", rules.Note, "main.hash", "Some hashing.")),
		host("b", "r2", finding("deadlock", rules.Critical, "main.move", "A deadlock."), finding("cpu", rules.Warning, "main.hash", "Much hashing.")),
		host("c", "r1", finding("cpu", rules.Note, "main.hash", "Some hashing."), finding("cpu", rules.Note, "main.sort", "Sorting.")),
		silent,
	})
	wantInOrder(t, d, "Only on b, 1 of 3 hosts: A deadlock.", "On all 3 hosts (the figures are those of b): Much hashing.",
		"Only on c, 1 of 3 hosts: Sorting.", `No answer from d: refused\x1b[2J`, "r1 on a and c; r2 on b")
	if len(d.Findings) != 3 {
		t.Errorf("%d findings", len(d.Findings))
	}
	wantInOrder(t, render.NewFleetDiagnosis([]render.Diagnosed{host("a", ""), host("b", ""), silent}), "Nothing stands out on 2 hosts; 1 gave no answer.")
}

func TestProfilesAreAddedUpAndTheOddHostIsNamed(t *testing.T) {
	serve, spin := eventtest.Stack("main.serve"), eventtest.Stack("main.spin")
	host := func(name string, serving, spinning int) render.Profiled {
		r := eventtest.Generate(serving+spinning, func(i int) event.Record {
			if i < serving {
				return eventtest.CPU(time.Millisecond, serve)
			}
			return eventtest.CPU(time.Millisecond, spin)
		})
		r.About.End = eventtest.Start + int64(2*time.Second)
		p, err := profile.Read(r, profile.Options{})
		if err != nil {
			t.Fatal(err)
		}
		return render.Profiled{Host: render.Host{Name: name}, Profile: p}
	}
	a, b := host("a", 300, 2), host("b", 340, 6)
	wantInOrder(t, render.Profiles{Hosts: []render.Profiled{a, b}}, "None of the 2 hosts stands out")
	wantInOrder(t, render.Profiles{Hosts: []render.Profiled{a, host("c", 310, 800), b}},
		"c differs: it has 400ms a second in main.spin (app.go:10), against 2.00ms elsewhere.\n\n", "950ms", "main.serve", "808ms", "main.spin")
}
