package export

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/terminal"
	et "github.com/diagpipe/diagpipe/internal/testkit/eventtest"
)

var placed = event.Record{
	Schema:  et.Schema("Shop/OrderPlaced", "ID", event.KindInt64, "sku", event.KindString, "Total", event.KindFloat64),
	Payload: et.Payload(7, "a", 0.0),
}

func write(t testing.TB, name string, src event.Reader, o Options) string {
	t.Helper()
	format, err := Lookup(name)
	if err != nil {
		t.Fatal(err)
	}
	var b strings.Builder
	if err := format.Write(&b, src, o); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

var everything = event.Record{
	Schema: et.Schema("P/E", "b", event.KindBool, "i", event.KindInt8, "u", event.KindUint64, "f", et.Slice(event.KindFloat32),
		"d", event.KindDuration, "t", event.KindTime, "s", event.KindString, "raw", event.KindBytes, "errs", et.Slice(event.KindError),
		"in", et.Struct("j", event.KindJSON, "cutJSON", event.KindJSON)),
	Payload: et.Payload(true, int8(-128), uint64(math.MaxUint64), et.Count(3), float32(0.1), float32(math.NaN()), float32(math.Inf(-1)),
		time.Second, time.Unix(1, 5e8), "é\x00\xff\"\u009b", "hi", et.Count(2), nil, io.EOF, "{\"a\":\n\"\xff\"}", `{"a`),
	Activity: 3, Ends: true, Parent: 2, Start: et.Start - 1, Duration: 5, Failure: "no", Cut: true,
	Labels: []event.Label{{Key: "k", Value: "v"}}, Stack: et.Stack("leaf", "main"),
}

func TestNDJSONLines(t *testing.T) {
	got := write(t, "ndjson", et.Read(placed, everything, event.Record{Schema: &event.Schema{Bulk: true}},
		event.NewLost(14, 0, 12, event.CauseDropped), event.NewEnd(0, "duration", 14, 12)), Options{})
	want := `{"seq":1,"time":"2027-01-15T08:00:00.001000000Z","provider":"Shop","event":"OrderPlaced","level":"informational","fields":{"ID":7,"sku":"a","Total":0}}
{"seq":2,"time":"2027-01-15T08:00:00.002000000Z","provider":"P","event":"E","level":"informational","fields":{"b":true,"i":-128,"u":18446744073709551615,` +
		`"f":[0.1,"NaN","-Infinity"],"d":1000000000,"t":"1970-01-01T00:00:01.5Z","s":"é\u0000\ufffd\"\u009b","raw":"aGk=","errs":[null,"EOF"],` +
		`"in":{"j":{"a":"\ufffd"},"cutJSON":"{\"a"}},"activity":3,"parent":2,"start":"2027-01-15T07:59:59.999999999Z","durationNs":5,"error":"no","cut":true,` +
		`"labels":{"k":"v"},"stack":[{"func":"leaf","file":"/src/app.go","line":10},{"func":"main","file":"/src/app.go","line":20}]}
{"seq":14,"time":"2027-01-15T08:00:00.004000000Z","provider":"diag","event":"Lost","fields":{"count":12,"cause":"dropped"}}
{"seq":15,"time":"2027-01-15T08:00:00.005000000Z","provider":"diag","event":"End","fields":{"reason":"duration","offered":14,"dropped":12}}
`
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestNumbersAndTimesAgreeWithTheStandardLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var c clock
	for i := range 100_000 {
		n := int64(random.Uint64()) >> (i % 64)
		if got := string(appendInt(nil, n)); got != strconv.FormatInt(n, 10) {
			t.Fatalf("%d is written as %s", n, got)
		}
		if got, want := string(c.append(nil, n)), time.Unix(0, n).UTC().Format(`"2006-01-02T15:04:05.000000000Z"`); got != want {
			t.Fatalf("%s is written as %s", want, got)
		}
		for _, v := range []float64{float64(n) / 100, float64(n) / 1000, math.Float64frombits(random.Uint64())} {
			got := string(appendFloat(nil, v, 64))
			back, _ := strconv.ParseFloat(got, 64)
			if !math.IsNaN(v) && (back != v || !strings.Contains(got, "e") && got != strconv.FormatFloat(v, 'f', -1, 64)) {
				t.Fatalf("%v is written as %s", v, got)
			}
		}
	}
}

func TestNDJSONDoesNotAllocate(t *testing.T) {
	var e lineEncoder
	var b []byte
	sample := et.CPU(1, et.Stack("é", "b"), event.Label{Key: "k", Value: "é"})
	if n := testing.AllocsPerRun(100, func() { b = e.append(e.append(b[:0], &placed), &sample) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

// socket records what a streaming format does to its writer.
type socket struct {
	writes    [][]byte
	flushedAt []int
}

func (s *socket) Write(p []byte) (int, error) {
	s.writes = append(s.writes, bytes.Clone(p))
	return len(p), nil
}

func (s *socket) Flush() error {
	s.flushedAt = append(s.flushedAt, len(s.writes))
	return nil
}

func TestNDJSONWritesWholeLinesAndFlushesWhenIdle(t *testing.T) {
	src := et.Generate(5000, func(i int) event.Record {
		if i == 1 {
			return event.Record{}
		}
		return placed
	})
	src.Err = errors.New("broken")
	var s socket
	if err := writeNDJSON(&s, src, Options{}); !errors.Is(err, src.Err) {
		t.Errorf("got %v", err)
	}
	for _, w := range s.writes {
		if len(w) > 64<<10 || !bytes.HasSuffix(w, []byte("}\n")) {
			t.Errorf("a write of %d bytes ends in %q", len(w), w[len(w)-5:])
		}
	}
	if n := bytes.Count(bytes.Join(s.writes, nil), []byte("\n")); n != 4999 || len(s.flushedAt) != 1 || s.flushedAt[0] != 1 {
		t.Errorf("%d lines, flushed after writes %v", n, s.flushedAt)
	}
}

func FuzzNDJSON(f *testing.F) {
	f.Add(everything.Payload, hostile)
	f.Add(everything.Payload[:20], "[\"\u2028\x7f\",\r1]")
	f.Fuzz(func(t *testing.T, payload []byte, text string) {
		damaged := everything
		damaged.Payload = payload
		named := event.Record{Schema: et.Schema(text+"/e", text, event.KindJSON), Payload: et.Payload(text), Stack: et.Stack(text)}
		var e lineEncoder
		for _, r := range []*event.Record{&damaged, &named} {
			line := e.append(nil, r)
			if !json.Valid(line) || !utf8.Valid(line) || bytes.ContainsFunc(line[:len(line)-1], terminal.IsControl) {
				t.Errorf("bad line %q", line)
			}
		}
	})
}
