package diagnose

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/explain"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/testkit/eventtest"
)

// thrashingRecords is how many records a thrashing source has.
const thrashingRecords = 100

// thrashing returns ten seconds of a process at its GOMEMLIMIT, whose requests take 400 ms.
// The first reading of it takes firstPass, and each later one laterPass.
func thrashing(firstPass, laterPass time.Duration) *explain.Source {
	counters := eventtest.Schema("go.runtime/Counters", "interval", event.KindDuration, "gomaxprocs", event.KindInt64,
		"heapLiveBytes", event.KindInt64, "memoryLimitBytes", event.KindInt64)
	request := eventtest.Schema("go.http/Request", "route", event.KindString)
	counters.Role, request.Role = event.RoleCounters, event.RoleRequest
	info := event.Info{Start: eventtest.Start, End: eventtest.Start + 10e9, Taken: event.AddTakenSchema(event.AddTakenSchema(nil, counters), request)}
	passes := 0
	return &explain.Source{Source: event.SourceFunc(func(ctx context.Context, _ event.ReadOptions) (event.Reader, func(), error) {
		pass := laterPass
		if passes++; passes == 1 {
			pass = firstPass
		}
		r := eventtest.Generate(thrashingRecords, func(i int) event.Record {
			at := eventtest.Start + int64(i)*1e8
			if i%2 == 0 {
				return event.Record{Schema: counters, Time: at, Payload: eventtest.Payload(200*time.Millisecond, 2, 100<<20, 100<<20)}
			}
			return event.Record{Schema: request, Time: at, Activity: uint64(i), Ends: true, Duration: 400 * time.Millisecond, Payload: eventtest.Payload("/cart")}
		})
		r.About = info
		return slowReader{r, ctx, pass / thrashingRecords}, func() {}, nil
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

var liveTarget = Target{URL: "http://shop/debug/diag", Server: "http://shop/debug/diag"}

func TestAStarvedProcessAnswersInTime(t *testing.T) {
	for _, c := range []struct {
		name                 string
		target               Target
		firstPass, laterPass time.Duration
		most                 time.Duration
		hurried, partlyRead  bool
	}{
		{"not starved", liveTarget, 100 * time.Millisecond, 100 * time.Millisecond, time.Second, false, false},
		{"starved part-way", liveTarget, 100 * time.Millisecond, 20 * time.Second, 6 * time.Second, true, false},
		{"starved", liveTarget, 2 * time.Second, 2 * time.Second, 3 * time.Second, true, false},
		{"too starved for one pass", liveTarget, time.Minute, time.Minute, 7 * time.Second, true, true},
		{"a file takes its time", Target{File: "shop.nettrace"}, time.Minute, time.Minute, time.Hour, false, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			r, err := Diagnose(t.Context(), thrashing(c.firstPass, c.laterPass), Options{Target: c.target})
			if took := time.Since(began); err != nil || took > c.most {
				t.Fatalf("%s: it took %v: %v", c.name, took, err)
			}
			var text strings.Builder
			_ = r.WriteText(&text)
			if len(r.Findings) != 2 || !strings.Contains(r.Findings[0].Summary, "GOMEMLIMIT") ||
				r.Findings[1].Kind != "slow-requests" || !strings.Contains(r.Findings[1].Summary, "/cart") ||
				slices.Contains(r.Unknown, Unknown{"pool", whyOutOfTime}) != c.hurried ||
				strings.Contains(text.String(), "only the first") != c.partlyRead || !slices.Contains(r.Checked, "errors") {
				t.Errorf("%s:\n%s", c.name, &text)
			}
		})
	}
}

func TestAClientThatLeavesEndsTheDiagnosis(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := Diagnose(ctx, thrashing(0, time.Minute), Options{Target: liveTarget}); err == nil {
			t.Error("there was no error")
		}
	})
}
