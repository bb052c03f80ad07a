package export

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	gpprof "github.com/google/pprof/profile"

	"github.com/diagpipe/diagpipe/internal/analysis/profile"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/terminal"
	et "github.com/diagpipe/diagpipe/internal/testkit/eventtest"
	"github.com/diagpipe/diagpipe/internal/words"
)

const hostile = "a;b \"q\" 'x'\n\x1b[31m</script><!--\u009b\xff/*script*/"

var (
	wallSchema    = et.SampleSchema("go.wall/Sample", event.MeasureWall, "weight", event.KindDuration, "state", event.KindString, "goroutines", event.KindUint32, "idle", event.KindBool)
	requestSchema = withRole(event.RoleRequest, et.Schema("go.http/Request", "method", event.KindString, "route", event.KindString))
)

func withRole(role event.Role, s *event.Schema) *event.Schema {
	s.Role = role
	return s
}

func wall(weight time.Duration, name string, idle bool) event.Record {
	return event.Record{Schema: wallSchema, Payload: et.Payload(weight, "select", uint32(1), idle), Stack: et.Stack("runtime.gopark", "time.Sleep", name)}
}

func request(id uint64, route string) event.Record {
	return event.Record{Schema: requestSchema, Payload: et.Payload("GET", route), Activity: id, Ends: true}
}

func label(key, value string) event.Label { return event.Label{Key: key, Value: value} }

func wantText(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(strings.Join(strings.Fields(got), " "), want) {
			t.Errorf("no %q in\n%s", want, got)
		}
	}
}

func parsePprof(t *testing.T, src event.Reader) *gpprof.Profile {
	t.Helper()
	p, err := gpprof.ParseData([]byte(write(t, "pprof", src, Options{})))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestGoToolPprofOpensIt(t *testing.T) {
	inlined := et.Stack("main.small", "main.(*T[...]).big", "main.main")
	inlined.Frames[0].Inlined = true
	src := et.Read(et.CPU(3*time.Second, inlined, label("route", "/a")), et.CPU(time.Second, et.Stack(hostile, "main.main")),
		event.NewLost(7, 0, 5, event.CauseDropped))
	src.About.Notes = []event.Note{{Text: "The signal engine sampled."}}
	file := filepath.Join(t.TempDir(), "cpu.pb.gz")
	if err := os.WriteFile(file, []byte(write(t, "pprof", src, Options{})), 0o600); err != nil {
		t.Fatal(err)
	}
	for flags, wants := range map[string][]string{
		"-top -lines": {"Type: cpu", "3s 75.00% main.small /src/app.go:10 (inline)", "main.(*T[...]).big /src/app.go:20", words.Printable(hostile)},
		"-tags":       {"route:", "/a"},
		"-comments":   {"The signal engine sampled.", "5 events were dropped"},
	} {
		cmd := exec.CommandContext(t.Context(), "go", slices.Concat([]string{"tool", "pprof"}, strings.Fields(flags), []string{file})...)
		var stderr strings.Builder
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		if err != nil || stderr.Len() > 0 {
			t.Fatalf("pprof %s: %v\n%s", flags, err, &stderr)
		}
		wantText(t, string(out), wants...)
	}
}

func TestFilters(t *testing.T) {
	in := func(activity uint64, r event.Record) event.Record {
		r.Activity = activity
		return r
	}
	records := []event.Record{
		placed, wall(99, "waiter", false),
		et.CPU(1, et.Stack("main.(*T).a", "main"), label("route", "/a"), label("user", "bob")),
		et.CPU(2, et.Stack("b", "main"), label("route", "/b")),
		// These get their route from a request that ends later, or earlier, through a span.
		in(2, et.CPU(4, et.Stack("late"))),
		{Schema: placed.Schema, Activity: 2, Parent: 1, Ends: true}, request(1, "/b"),
		in(2, et.CPU(8, et.Stack("late"))), in(5, et.CPU(16, nil)),
	}
	for want, o := range map[string]Options{
		"[no stack] 16\nlate 12\nmain;b 2\nmain;main.(*T).a 1\n": {},
		"late 12\nmain;b 2\n":                   {Route: "GET /b"},
		"main;main.(*T).a 1\n":                  {Func: "(*T).a", Labels: []event.Label{label("user", "bob")}},
		"main;b 2\nmain;main.(*T).a 1\n":        {Func: "^main$"},
		"late 12\n":                             {Labels: []event.Label{label("activity", "2"), label("route", "/b")}},
		"waiter;time.Sleep;runtime.gopark 99\n": {Mode: "wall", Labels: []event.Label{label("state", "select")}},
		"":                                      {Route: "/c"},
		"Shop/OrderPlaced 2\ngo.http/Request 1\n": {Mode: "events"},
	} {
		if got := write(t, "folded", et.Read(records...), o); got != want {
			t.Errorf("%+v: got\n%swant\n%s", o, got, want)
		}
	}
	wantText(t, write(t, "top", et.Read(records...), Options{Route: "/b"}), "The filter (route /b) keeps 14ns of 31ns", "mode=wall")
}

func TestRouteTakesAPathOrItsShape(t *testing.T) {
	schema := withRole(event.RoleRequest, et.Schema("go.http/Request", "method", event.KindString, "route", event.KindString, "path", event.KindString))
	var records []event.Record
	for i, r := range [][2]string{{"/", "/users/1/orders"}, {"", "/users/2/orders"}, {"/items/{id}", "/items/7"}} {
		sample := et.CPU(1<<i, et.Stack("f"), label("route", r[0]))
		sample.Activity = uint64(i + 1)
		records = append(records, sample, event.Record{Schema: schema, Payload: et.Payload("GET", r[0], r[1]), Activity: sample.Activity, Ends: true})
	}
	for route, want := range map[string]string{
		"GET /users/*/orders": "f 3\n", "/users/2/orders?page=3": "f 2\n", "items/7": "f 4\n", "/items/{id}": "f 4\n", "/users/*/cart": "",
	} {
		if got := write(t, "folded", et.Read(records...), Options{Route: route}); got != want {
			t.Errorf("%s: got %q, want %q", route, got, want)
		}
	}
}

// golang/go#41324: sleepers drowned the wall profile.
func TestIdleGoroutinesAreHiddenUnlessAsked(t *testing.T) {
	records := []event.Record{wall(10_000*time.Second, "sleeper", true), wall(time.Second, "culprit", false)}
	wantText(t, write(t, "top", et.Read(records...), Options{}), "function 1.00s 100.00% 1.00s 100.00% culprit", "hidden (10000s)")
	wantText(t, write(t, "top", et.Read(records...), Options{ShowIdle: true}), "99.99% sleeper")
}

func TestTopCountsRecursionOnce(t *testing.T) {
	records := []event.Record{et.CPU(3*time.Millisecond, et.Stack("f", "f", "f", "main")), et.CPU(time.Millisecond, et.Stack("g", "main"))}
	wantText(t, write(t, "top", et.Read(records...), Options{}), "4.00ms in 2 samples", "function 3.00ms 75.00% 3.00ms 75.00% f 1.00ms")
	wantText(t, write(t, "top", et.Read(records...), Options{Inclusive: true, Rows: 1}), "function 0 0.00% 4.00ms 100.00% main (2 more functions)")
}

func TestRecordingsWithoutSamples(t *testing.T) {
	wantText(t, write(t, "top", et.Read(placed, placed), Options{}), "has no samples", "2 100.00% Shop/OrderPlaced")

	idle := et.Read(placed)
	idle.About.Taken = event.AddTakenSchema(nil, et.CPU(0, nil).Schema)
	if p := parsePprof(t, idle); len(p.Sample) != 0 || p.DefaultSampleType != "cpu" || !strings.Contains(p.Comments[0], "no go.cpu samples") {
		t.Errorf("an idle process gives %v", p)
	}
	for _, o := range []Options{{Mode: "wall"}, {Mode: "heap"}} {
		if _, err := profile.Read(et.Read(et.CPU(1, nil)), profile.Options{Mode: o.Mode}); fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), "cpu") {
			t.Errorf("mode %s: got %v", o.Mode, err)
		}
	}
	for _, format := range Formats() {
		if format.ContentType == "application/json" && !json.Valid([]byte(write(t, format.Name, et.Read(), Options{}))) {
			t.Errorf("%s of nothing is not JSON", format.Name)
		}
	}
}

func TestAnyMeasureComesOutInItsUnit(t *testing.T) {
	source := func() event.Reader {
		schema := et.SampleSchema("Cache/Entry", event.Measure{Name: "retained", Unit: "bytes"}, "weight", event.KindInt64, "objects", event.KindInt64)
		return et.Read(placed, event.Record{Schema: schema, Payload: et.Payload(3<<20, 7), Stack: et.Stack("fill", "main")})
	}
	for format, wants := range map[string][]string{
		"top":        {"3.00MiB in 7 objects", "3.00MiB 100.00% fill"},
		"folded":     {"main;fill 3145728"},
		"speedscope": {`"unit":"bytes"`, `"weights":[3145728]`},
		"flame":      {`"mode":"retained","unit":"bytes","total":3145728,"count":7`},
		"html":       {`"unit":"bytes"`},
		"chrome":     {`"name":"retained bytes"`, `"value":3145728`, `"func":"fill"`},
		"ndjson":     {`"role":"sample","measure":"retained","unit":"bytes"`},
	} {
		wantText(t, write(t, format, source(), Options{}), wants...)
	}
	p := parsePprof(t, source())
	if got := fmt.Sprint(p.SampleType[1].Type, " ", p.SampleType[1].Unit, p.Sample[0].Value); got != "retained bytes[7 3145728]" {
		t.Errorf("pprof has %s", got)
	}
}

func TestPprofChargesItsCompressor(t *testing.T) {
	for room, zipped := range map[int64]bool{gzipMemory: true, gzipMemory - 1: false} {
		out := write(t, "pprof", et.Read(et.CPU(5, et.Stack("f"))), Options{CacheMemory: memory.NewAccount(nil, room)})
		if p, err := gpprof.ParseData([]byte(out)); err != nil || p.Sample[0].Value[1] != 5 || strings.HasPrefix(out, "\x1f\x8b") != zipped {
			t.Errorf("with room for %d: %v, %q", room, err, out)
		}
	}
}

func TestNamesStayText(t *testing.T) {
	source := func() event.Reader {
		sample := et.CPU(5, et.Stack(hostile, "main"), label(hostile, hostile))
		sample.Stack.Frames[0].File = hostile
		span := event.Record{Schema: et.Schema(hostile+"/"+hostile, hostile, event.KindString), Payload: et.Payload(hostile), Ends: true, Failure: hostile}
		src := et.Read(sample, span, request(1, hostile), event.Record{Schema: span.Schema})
		src.About.Notes, src.About.Process.Name = []event.Note{{Text: hostile}}, hostile
		return src
	}
	for _, format := range Formats() {
		if format.Binary {
			continue
		}
		out := write(t, format.Name, source(), Options{})
		if strings.ContainsFunc(strings.ReplaceAll(out, "\n", ""), terminal.IsControl) || strings.ToValidUTF8(out, "") != out {
			t.Errorf("%s has a control character or is not UTF-8:\n%q", format.Name, out)
		}
		if format.ContentType == "application/json" && !json.Valid([]byte(out)) {
			t.Errorf("%s is not JSON:\n%s", format.Name, out)
		}
	}
	if got := write(t, "folded", source(), Options{}); strings.Count(got, ";") != 1 || strings.Count(got, "\n") != 1 {
		t.Errorf("folded: %q", got)
	}
	page := write(t, "html", source(), Options{})
	var data struct{ Funcs []string }
	embedded := regexp.MustCompile(`(?s)type="application/json">(.*?)</script>`).FindStringSubmatch(page)[1]
	if err := json.Unmarshal([]byte(embedded), &data); err != nil || data.Funcs[0] != words.Printable(hostile) || strings.Contains(embedded, "<") {
		t.Errorf("html embeds %s: %v", embedded, err)
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, io.ErrShortWrite }

func TestErrorsReachTheCaller(t *testing.T) {
	for _, format := range Formats() {
		if format.Name == "gotrace" { // needs an execution trace to get as far as writing
			continue
		}
		if err := format.Write(fullDisk{}, et.Read(et.CPU(1, nil)), Options{}); !errors.Is(err, io.ErrShortWrite) {
			t.Errorf("%s, writer fails: got %v", format.Name, err)
		}
		src := et.Read(et.CPU(1, nil))
		src.Err = io.ErrUnexpectedEOF
		var out strings.Builder
		if err := format.Write(&out, src, Options{}); !errors.Is(err, src.Err) || format.Profile && out.Len() > 0 {
			t.Errorf("%s, source fails: got %v and %d bytes", format.Name, err, out.Len())
		}
	}
}

func TestGoroutinesAreCountedAsSuch(t *testing.T) {
	schema := et.SampleSchema("go.goroutines/Count", event.MeasureGoroutines, "weight", event.KindInt64)
	source := et.Read(placed, event.Record{Schema: schema, Payload: et.Payload(196), Stack: et.Stack("wait", "main")})
	wantText(t, write(t, "top", source, Options{}), "196 goroutines")
}
