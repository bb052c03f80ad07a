package export

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	et "github.com/diagpipe/diagpipe/internal/testkit/eventtest"
)

type traceEvent struct {
	Ph, Name string
	Pid, Tid int
	Ts, Dur  float64
	Args     map[string]any
}

func readChrome(t *testing.T, src event.Reader) []traceEvent {
	t.Helper()
	var file struct{ TraceEvents []traceEvent }
	if err := json.Unmarshal([]byte(write(t, "chrome", src, Options{})), &file); err != nil {
		t.Fatal(err)
	}
	return slices.DeleteFunc(file.TraceEvents, func(e traceEvent) bool { return e.Ph == "M" })
}

func TestChromeDrawsEachSortOfRecord(t *testing.T) {
	const ms = int64(time.Millisecond)
	child := event.Record{Schema: placed.Schema, Payload: placed.Payload, Ends: true, Activity: 2, Parent: 1, Start: et.Start + ms/2, Duration: 250_000}
	parent := request(1, "/a")
	parent.Start, parent.Duration = et.Start-ms, 3*time.Millisecond // began before the session
	counters := et.Schema("go.runtime/Counters", "interval", event.KindDuration, "rssBytes", event.KindInt64, "gcPause", event.KindDuration,
		"gauges", et.Slice(et.Struct("provider", event.KindString, "name", event.KindString, "value", event.KindFloat64)))
	var got []string
	for _, e := range readChrome(t, et.Read(child, parent,
		event.Record{Schema: withRole(event.RoleCounters, counters), Payload: et.Payload(1, -1, 2*ms, et.Count(2), "Shop", "depth", 4.0, "Shop", "hung", math.NaN())},
		event.Record{Schema: et.Schema("go.runtime/GC", "pause", event.KindDuration), Payload: et.Payload(1500)},
		event.Record{Schema: withRole(event.RoleLog, et.Schema("go.log/Log", "level", event.KindString, "message", event.KindString)), Payload: et.Payload("WARN", "slow")},
		et.CPU(time.Millisecond, et.Stack("a", "main")), et.CPU(time.Millisecond, et.Stack("b", "main")),
	)) {
		got = append(got, fmt.Sprint(e.Ph, " ", e.Name, " ", e.Tid, e.Ts, e.Dur, e.Args["value"]))
	}
	want := `X GET /a 2001 0 2000 <nil>
X Shop/OrderPlaced 2001 500 250 <nil>
C gcPause (ms) 1001 3000 0 2
C Shop/depth 1001 3000 0 4
X GC pause 1001 3998.5 1.5 <nil>
i WARN slow 3001 5000 0 <nil>
X a 4001 5000 1000 <nil>
X main 4001 5000 2000 <nil>
X b 4001 6000 1000 <nil>`
	if strings.Join(got, "\n") != want {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), want)
	}
}

// Perfetto drops a slice that overlaps another on its track without nesting in it.
func TestChromeSlicesNestOrAreApart(t *testing.T) {
	const count = 4000
	random := rand.New(rand.NewPCG(3, 4))
	stacks := []*event.Stack{et.Stack("a", "main"), et.Stack("b", "a", "main"), et.Stack("c"), nil}
	events := readChrome(t, et.Generate(count, func(i int) event.Record {
		now := et.Start + int64(i+1)*int64(time.Millisecond)
		if i%2 == 0 {
			r := et.CPU(time.Duration(random.Int64N(9e6)), stacks[random.IntN(len(stacks))])
			r.Start = now - random.Int64N(5e6)
			return r
		}
		r := request(uint64(i), "/a")
		r.Duration = time.Duration(random.Int64N(2e9 >> random.IntN(4)))
		r.Start = now - int64(r.Duration)
		if random.IntN(2) == 0 {
			r.Parent = uint64(i + 2*random.IntN(5)) // some are their own parent, or never end
		}
		return r
	}))
	phases := map[string]int{}
	tracks := map[int][][2]float64{}
	for _, e := range events {
		if e.Pid == groupActivities {
			phases[e.Ph]++
		}
		if e.Ph == "X" {
			start := math.Round(e.Ts * 1000)
			tracks[e.Tid] = append(tracks[e.Tid], [2]float64{start, start + math.Round(e.Dur*1000)})
		}
	}
	if phases["X"]+phases["b"] != count/2 || phases["b"] != phases["e"] || phases["b"] == 0 {
		t.Errorf("of %d activities, on lanes and beyond them: %v", count/2, phases)
	}
	for tid, spans := range tracks {
		for _, a := range spans {
			for _, b := range spans {
				if a[0] < b[0] && b[0] < a[1] && a[1] < b[1] {
					t.Fatalf("track %d: %v overlaps %v", tid, a, b)
				}
			}
		}
	}
}
