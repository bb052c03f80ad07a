package render_test

import (
	"context"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/diff"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/testkit/eventtest"
)

var (
	price   = eventtest.Stack("regexp.compile", "regexp.MustCompile", "main.price", "net/http.(*conn).serve")
	encode  = eventtest.Stack("encoding/json.Marshal", "main.render", "net/http.(*conn).serve")
	marking = eventtest.Stack("runtime.scanobject", "runtime.gcBgMarkWorker", "runtime.goexit")
)

// shop is a made-up service. Each chance is that of a sample in one turn of its work.
type shop struct {
	turns                  int
	price, encode, marking float64
	latency                time.Duration // 0 for no requests
}

func (s shop) record(t *testing.T, random *rand.Rand) *diff.Recording {
	request := eventtest.Schema("Shop/Request", "route", event.KindString)
	request.Role = event.RoleRequest
	var records []event.Record
	for range s.turns {
		for i, stack := range []*event.Stack{price, encode, marking} {
			if random.Float64() < []float64{s.price, s.encode, s.marking}[i] {
				records = append(records, eventtest.CPU(time.Millisecond, stack))
			}
		}
		if s.latency > 0 {
			took := time.Duration(random.ExpFloat64() * float64(s.latency))
			records = append(records, event.Record{Schema: request, Payload: eventtest.Payload("/hats"), Ends: true, Duration: took})
		}
	}
	rec, err := diff.Read(t.Context(), "shop.nettrace", event.SourceFunc(func(context.Context, event.ReadOptions) (event.Reader, func(), error) {
		r := eventtest.Read(records...)
		r.About.End = eventtest.Start + int64(10*time.Second)
		return r, func() {}, nil
	}), event.Range{})
	if err != nil {
		t.Fatal(err)
	}
	return rec
}

func compare(t *testing.T, seed uint64, a, b shop) (*render.Comparison, string) {
	random := rand.New(rand.NewPCG(seed, 1))
	r, err := render.NewComparison(diff.Compare(a.record(t, random), b.record(t, random), 10))
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	if err := r.WriteText(&text); err != nil {
		t.Fatal(err)
	}
	return r, text.String()
}

func TestOurOwnWorkIsNotTheProgramsChange(t *testing.T) {
	const ours = "github.com/diagpipe/diagpipe/"
	usual := encode
	defer func() { encode = usual }()
	for want, stack := range map[string][]string{
		"in [diagpipe] rose":        {"encoding/json.Marshal", ours + "diag/http.(*Server).ServeHTTP", "main.logRequests", "net/http.(*conn).serve"},
		"in [diagpipe] rose from 0": {"runtime.memmove", ours + "internal/rt/heapwalk.isolated.func1", "runtime.goexit"},
		"in http.(*conn).serve":     {"net/http.serveFile", ours + "internal/provider/gohttp.(*middleware).ServeHTTP", "net/http.(*conn).serve"},
	} {
		encode = eventtest.Stack(stack...)
		if r, text := compare(t, 1, shop{400, 0.2, 0, 0, time.Millisecond}, shop{400, 0.2, 0.5, 0, time.Millisecond}); !strings.Contains(r.Summary, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestMoreTrafficOfTheSameCodeIsNoChange(t *testing.T) {
	alarms := 0
	for seed := range uint64(100) {
		r, text := compare(t, seed, shop{200, 0.05, 0.2, 0.05, time.Millisecond}, shop{800, 0.05, 0.2, 0.05, time.Millisecond})
		if !strings.HasPrefix(r.Summary, "Nothing changed") {
			alarms++
		} else if !strings.Contains(text, "(within noise)") || !strings.Contains(text, "from 20.0 to 80.0 a second") {
			t.Fatal(text)
		}
	}
	if alarms > 2 {
		t.Errorf("%d false alarms in 100", alarms)
	}
}

func TestTheUsersCodeLeadsThoughTheCollectorChangedMore(t *testing.T) {
	r, text := compare(t, 1, shop{4000, 0.05, 0.2, 0.05, time.Millisecond}, shop{2000, 0.2, 0.2, 0.8, 3 * time.Millisecond})
	sites := r.Profiles[0].Sites
	if !strings.HasPrefix(r.Summary, "CPU time per request in main.price (app.go:30) rose") || sites[0].In != "regexp.MustCompile" ||
		sites[1].Func != "runtime.gcBgMarkWorker" || !sites[1].Significant || sites[2].Significant ||
		sites[0].After < 170e3 || sites[0].After > 230e3 || !strings.Contains(text, "/hats: its typical time rose") {
		t.Error(text)
	}
}

func TestMicrosecondsAreNoChange(t *testing.T) {
	if r, text := compare(t, 1, shop{1000, 0, 0, 0, 2 * time.Microsecond}, shop{1000, 0, 0, 0, 6 * time.Microsecond}); len(r.Sentences) > 0 {
		t.Error(text)
	}
}

func TestWhatOneRecordingLacksIsSaid(t *testing.T) {
	r, text := compare(t, 1, shop{1000, 0.8, 0.2, 0, time.Millisecond}, shop{1000, 0.1, 0.2, 0, 0})
	if !strings.HasPrefix(r.Summary, "CPU time per second in main.price (app.go:30) fell") || !strings.Contains(text, "has no requests") {
		t.Error(text)
	}
	random := rand.New(rand.NewPCG(1, 1))
	_, err := render.NewComparison(diff.Compare(shop{10, 1, 0, 0, 0}.record(t, random), shop{10, 0, 0, 0, 1}.record(t, random), 0))
	if err == nil || !strings.Contains(err.Error(), "has no cpu samples") {
		t.Errorf("got %v", err)
	}
}
