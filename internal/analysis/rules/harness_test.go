package rules_test

import (
	"context"
	"encoding/json"
	"flag"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/testkit/scripted"
)

// The tests of this package ask real questions about scripted recordings. Each asker also
// checks what must hold for every answer. With -v they print the answers.

const ms = time.Millisecond

var damagedCopies = flag.Int("damage", 2, "how many damaged copies of each diagnosed recording to answer as well")

func source(r *scripted.Recording) *model.Source { return &model.Source{Source: r} }

type answer interface{ WriteText(io.Writer) error }

// textOf returns an answer's text, having checked that it can be written in both formats.
func textOf(t *testing.T, a answer, err error) string {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	if _, err := json.Marshal(a); err != nil || a.WriteText(&text) != nil || strings.Contains(text.String(), "%!") {
		t.Errorf("the answer cannot be written: %v\n%s", err, &text)
	}
	return text.String()
}

// has checks that a text has some phrases, and lacks those that begin with "no:".
func has(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if phrase, unwanted := strings.CutPrefix(phrase, "no:"); strings.Contains(text, phrase) == unwanted {
			t.Errorf("it is %v that %q is in:\n%s", unwanted, phrase, text)
		}
	}
}

func explain(t *testing.T, r *scripted.Recording) *render.Report {
	t.Helper()
	report, err := analysis.Explain(t.Context(), source(r), model.Query{})
	textOf(t, report, err)
	for _, g := range report.Groups {
		checkExplanation(t, g.Slowest)
	}
	return report
}

func explainOne(t *testing.T, r *scripted.Recording, id uint64) *render.Explanation {
	t.Helper()
	e, err := analysis.ExplainOne(t.Context(), source(r), id)
	t.Log(textOf(t, e, err))
	checkExplanation(t, e)
	return e
}

func checkExplanation(t *testing.T, e *render.Explanation) {
	t.Helper()
	var sum time.Duration
	for _, part := range e.Time {
		sum += part.Duration
	}
	if sum != e.Request.Duration || e.Cause.Guess && e.Cause.Culprit != nil {
		t.Errorf("the parts of %v add up to %v, or a guess has a culprit: %+v", e.Request.Duration, sum, e.Cause)
	}
}

func listGoroutines(t *testing.T, r *scripted.Recording) *render.GoroutineReport {
	t.Helper()
	report, err := analysis.Goroutines(t.Context(), source(r), event.Range{})
	textOf(t, report, err)
	return report
}

func diagnose(t *testing.T, r *scripted.Recording) *render.Diagnosis {
	t.Helper()
	d, err := analysis.Diagnose(t.Context(), source(r), event.Range{}, render.Target{File: "my trace.nettrace"})
	t.Log(textOf(t, d, err))
	for _, f := range d.Findings {
		if f.Advice == "" || f.Basis == "" || f.Command != "" && !strings.Contains(f.Command, " 'my trace.nettrace'") {
			t.Errorf("a finding lacks its advice, its basis or its command: %+v", f)
		}
		if len(f.Culprits) > 0 {
			has(t, f.Summary, f.Culprits[0].Frame().String())
		}
	}
	checkAgreement(t, "/explain", d.Findings, explain(t, r).Findings, rules.Deadlock, rules.Stuck, rules.Pool, rules.SlowRequests)
	if listed := listGoroutines(t, r); listed.Total > 0 { // it does not read counters
		checkAgreement(t, "/goroutines", d.Findings, listed.Findings, rules.Deadlock, rules.Stuck, rules.GoroutineGrowth)
	}
	for seed := range *damagedCopies {
		answerDamaged(t, r, uint64(seed))
	}
	return d
}

// checkAgreement checks that another question finds no kind of fault that the diagnosis lacks, and misses none of some kinds.
func checkAgreement(t *testing.T, question string, diagnosed, others []*render.Finding, shared ...rules.Kind) {
	t.Helper()
	lacks := func(all []*render.Finding, f *render.Finding) bool {
		return f.Severity != rules.Note && !slices.ContainsFunc(all, func(other *render.Finding) bool { return other.Kind == f.Kind })
	}
	for _, f := range others {
		if lacks(diagnosed, f) {
			t.Errorf("only %s finds %s: %s", question, f.Kind, f.Summary)
		}
	}
	for _, f := range diagnosed {
		if slices.Contains(shared, rules.Kind(f.Kind)) && lacks(others, f) {
			t.Errorf("%s finds %q, and misses %s: %s", question, kinds(others), f.Kind, f.Summary)
		}
	}
}

// kinds lists findings as in "deadlock! pool (stuck)": a critical one, a warning and a note.
func kinds(all []*render.Finding) string {
	var names []string
	for _, f := range all {
		names = append(names, map[rules.Severity]string{rules.Critical: f.Kind + "!", rules.Warning: f.Kind, rules.Note: "(" + f.Kind + ")"}[f.Severity])
	}
	return strings.Join(names, " ")
}

// expect diagnoses a recording. want is its findings as [kinds] lists them, and then "?kind" for some
// that it must say it cannot judge. The phrases are for [has], in the whole text.
func expect(t *testing.T, r *scripted.Recording, want string, phrases ...string) *render.Diagnosis {
	t.Helper()
	d := diagnose(t, r)
	got := kinds(d.Findings)
	for _, kind := range strings.Fields(want) {
		if slices.ContainsFunc(d.Unknown, func(u render.Unknown) bool { return "?"+u.Kind == kind && u.Reason != "" }) {
			got = strings.TrimSpace(got + " " + kind)
		}
	}
	if got != want {
		t.Fatalf("found %q, want %q", got, want)
	}
	has(t, textOf(t, d, nil), phrases...)
	return d
}

// answerDamaged asks about a copy of a recording with some records spoiled, or with little memory. Any answer will do but a panic.
func answerDamaged(t *testing.T, r *scripted.Recording, seed uint64) {
	t.Helper()
	open := func() *model.Source {
		if seed%2 == 1 {
			return &model.Source{Source: r, Memory: memory.NewAccount(nil, 1+rand.New(rand.NewPCG(seed, 0)).Int64N(1<<(14+seed%7)))}
		}
		return &model.Source{Source: event.SourceFunc(func(ctx context.Context, o event.ReadOptions) (event.Reader, func(), error) {
			reader, done, err := r.Read(ctx, o)
			return spoiler{reader, seed}, done, err
		})}
	}
	d, err := analysis.Diagnose(t.Context(), open(), event.Range{}, render.Target{})
	textOf(t, d, err)
	report, err := analysis.Explain(t.Context(), open(), model.Query{Activities: true})
	textOf(t, report, err)
	listed, err := analysis.Goroutines(t.Context(), open(), event.Range{})
	textOf(t, listed, err)
	descriptors, err := analysis.Descriptors(t.Context(), open(), event.Range{})
	textOf(t, descriptors, err)
}

// spoiler damages the same records in each reading.
type spoiler struct {
	event.Reader
	seed uint64
}

func (s spoiler) Next() (*event.Record, error) {
	r, err := s.Reader.Next()
	if err != nil {
		return nil, err
	}
	random := rand.New(rand.NewPCG(s.seed, uint64(r.Time)+r.Activity+uint64(len(r.Payload))))
	switch r.Payload = slices.Clone(r.Payload); random.IntN(16) {
	case 0:
		r.Activity, r.Parent = random.Uint64N(8), random.Uint64N(8)
	case 1:
		r.Duration = time.Duration(random.Uint64())
	case 2:
		r.Start = int64(random.Uint64())
	case 3:
		r.Stack = []*event.Stack{nil, {}}[random.IntN(2)]
	case 4:
		r.Payload = r.Payload[:random.IntN(len(r.Payload)+1)]
	case 5, 6, 7:
		if n := len(r.Payload); n > 0 {
			copy(r.Payload[random.IntN(n):], [][]byte{{byte(random.IntN(64))}, {0xff, 0xff, 0xff, 0x7f}}[random.IntN(2)])
		}
	}
	return r, nil
}

// traffic adds quick requests for a route, one every 20 ms until a time.
func traffic(r *scripted.Recording, name string, until time.Duration) {
	for at := ms; at < until; at += 20 * ms {
		r.Serve(at, name).Run(ms).End()
	}
}
