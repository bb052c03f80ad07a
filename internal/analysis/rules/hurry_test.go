package rules_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/testkit/scripted"
)

// starved returns ten seconds of a process at its GOMEMLIMIT, whose requests take 400 ms.
// The first reading of it takes about firstPass, and each later one laterPass.
func starved(firstPass, laterPass time.Duration) *model.Source {
	const records = 90
	r := scripted.New(10*time.Second).Counters(steady(atGoLimit, scripted.Values{"gcCPU": 0.1})).Without(scripted.Counts, scripted.Trace)
	for at := ms; at < 9600*ms; at += 200 * ms {
		r.Serve(at, "GET /cart").At(at + 400*ms).End()
	}
	pass := firstPass
	return &model.Source{Source: event.SourceFunc(func(ctx context.Context, o event.ReadOptions) (event.Reader, func(), error) {
		defer func() { pass = laterPass }()
		reader, done, err := r.Read(ctx, o)
		return slowReader{reader, ctx, pass / records}, done, err
	})}
}

type slowReader struct {
	event.Reader
	ctx  context.Context
	each time.Duration
}

func (r slowReader) Next() (*event.Record, error) {
	if time.Sleep(r.each); r.ctx.Err() != nil {
		return nil, r.ctx.Err()
	}
	return r.Reader.Next()
}

func TestAStarvedProcessAnswersInTime(t *testing.T) {
	for _, c := range []struct {
		name                       string
		live                       bool
		firstPass, laterPass, most time.Duration
		hurried, partlyRead        bool
	}{
		{"not starved", true, 100 * ms, 100 * ms, time.Second, false, false},
		{"starved part-way", true, 100 * ms, 20 * time.Second, 6 * time.Second, true, false},
		{"starved", true, 2 * time.Second, 2 * time.Second, 3 * time.Second, true, false},
		{"too starved for one pass", true, time.Minute, time.Minute, 7 * time.Second, true, true},
		{"a file takes its time", false, time.Minute, time.Minute, time.Hour, false, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			began, src := time.Now(), starved(c.firstPass, c.laterPass)
			src.Hurried = c.live
			d, err := analysis.Diagnose(t.Context(), src, event.Range{}, render.Target{})
			text := textOf(t, d, err)
			if took := time.Since(began); took > c.most || kinds(d.Findings) != "memory-limit slow-requests" || !slices.Contains(d.Checked, "errors") {
				t.Errorf("%s: it took %v:\n%s", c.name, took, text)
			}
			only := map[bool]string{false: "no:"}
			has(t, text, "GOMEMLIMIT", "/cart", only[c.hurried]+"pool: The process is too short of CPU", only[c.partlyRead]+"only the first")
		})
	}
}

func TestAClientThatLeavesEndsTheDiagnosis(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		src := starved(0, time.Minute)
		src.Hurried = true
		if _, err := analysis.Diagnose(ctx, src, event.Range{}, render.Target{}); err == nil {
			t.Error("there was no error")
		}
	})
}
