package foreign

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/godump"
	"github.com/diagpipe/diagpipe/internal/format/gotrace"
)

var began = time.Unix(1e9, 0)

// generations returns some of those of a trace, counted from 0.
func generations(tb testing.TB, data []byte, first, last int) (part []byte) {
	release, _ := strconv.Atoi(string(traceHeader.FindSubmatch(data)[1]))
	file := gotrace.NewFile(bytes.NewReader(data), release)
	for i := range last + 1 {
		g, err := file.Next(began.UnixNano())
		if err != nil {
			tb.Fatal(err)
		}
		if i == first {
			part = slices.Clone(g.Data)
		} else if i > first {
			part = append(part, g.Data[gotrace.HeaderSize:]...)
		}
	}
	return part
}

func watched(t *testing.T, data []byte) (*Recording, *Trace) {
	trace, err := LoadTrace(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	trace.Began, trace.Live = began, true
	r := New(event.FromPprof, event.Process{})
	r.AddTrace(trace)
	return r, trace
}

func TestCountersOfATrace(t *testing.T) {
	for _, data := range stored(t, "*.trace.gz") {
		r, _ := watched(t, data)
		var last map[string]any
		var cpu, seconds float64
		for record, err := range event.Records(r) {
			if err != nil {
				t.Fatal(err)
			}
			if record.Schema == countersSchema {
				last = record.Values()
				interval := last["interval"].(time.Duration).Seconds()
				cpu, seconds = cpu+last["cpu"].(float64)*interval, seconds+interval
			}
		}
		// One goroutine spins, and the program keeps 8 MiB and collects.
		if live := last["heapLiveBytes"].(int64); seconds < 2.5 || cpu/seconds < 0.8 || cpu/seconds > 1.2 || live < 8<<20 || live > 16<<20 ||
			last["gcCycles"].(int64) < 1 || last["gomaxprocs"] != int64(2) {
			t.Errorf("%q: %.2fs of CPU in %.2fs, and then %v", data[:7], cpu, seconds, last)
		}
	}
}

func TestADumpNamesTheHolderOnlyOfWhatTheTraceSawStill(t *testing.T) {
	for at, wantHolder := range map[time.Duration]bool{2 * time.Second: true, time.Millisecond: false, time.Minute: false} {
		text, err := os.ReadFile("../../testdata/foreign/go1.22.dump.txt")
		if err != nil {
			t.Fatal(err)
		}
		dumps, err := godump.Read(bytes.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		r, trace := watched(t, stored(t, "go1.22.trace.gz")[0])
		trace.Dump = &Dump{Dump: dumps[0], At: began.Add(at), Source: "../../testdata/foreign"}
		var answer strings.Builder
		_ = diagnose(t, r).WriteText(&answer)
		if strings.Contains(answer.String(), "stuck: main.refund (main.go:24) has") != wantHolder {
			t.Errorf("with a dump after %v: %s", at, &answer)
		}
	}
}

func TestCountsPlaceTheWaitersThatGo122HasNoStackFor(t *testing.T) {
	r, _ := watched(t, generations(t, stored(t, "go1.22.trace.gz")[0], 1, 2))
	var counts []*Profile
	for i := range 4 {
		p, err := ReadProfile(bytes.NewReader(stored(t, "go1.26.goroutine.pb.gz")[0]))
		if err != nil {
			t.Fatal(err)
		}
		p.At, counts = began.Add(time.Duration(i)*500*time.Millisecond), append(counts, p)
	}
	r.AddCounts(slices.Values(counts))
	if summary := diagnose(t, r).Summary; !strings.Contains(summary, "3 goroutines are waiting for a mutex") {
		t.Error(summary)
	}
}
