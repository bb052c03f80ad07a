package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	runtimetrace "runtime/trace"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	"golang.org/x/exp/trace"

	"github.com/diagpipe/diagpipe/internal/analysis/render"
)

var foreignFolder, _ = filepath.Abs("testdata/foreign")

// foreignFile returns the path of what testdata/foreign/main.go wrote. Go 1.24 has the format of 1.23.
func foreignFile(name string) string { return filepath.Join(foreignFolder, name) }

var tracedReleases = []string{"go1.22", "go1.23", "go1.25", "go1.26", "go1.27"}

func unpacked(t *testing.T, name string) []byte {
	t.Helper()
	r, err := gzip.NewReader(bytes.NewReader(readFile(t, foreignFile(name))))
	if err != nil {
		t.Fatal(err)
	}
	data, err := io.ReadAll(r)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func piped(t *testing.T, data []byte, args ...string) *invocation {
	return start(t, bytes.NewReader(data), args...)
}

// countEvents has the library read a trace, and returns how many events of each kind it has.
func countEvents(t *testing.T, data []byte) map[trace.EventKind]int {
	t.Helper()
	counts := map[trace.EventKind]int{}
	r, err := trace.NewReader(bytes.NewReader(data))
	for err == nil {
		var e trace.Event
		if e, err = r.ReadEvent(); err == nil {
			counts[e.Kind()]++
		}
	}
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	return counts
}

func TestTracesOfEachRelease(t *testing.T) {
	for _, release := range tracedReleases {
		t.Run(release, func(t *testing.T) {
			name := release + ".trace.gz"
			plain := unpacked(t, name)
			for _, in := range []*invocation{diagpipe(t, "diagnose", foreignFile(name), "-f", "json"), piped(t, plain, "diagnose", "-", "-f", "json")} {
				d := decode[render.Diagnosis](t, []byte(in.want(0, "This is an execution trace.")))
				if len(d.Findings) != 2 || d.Findings[0].Kind != "stuck" || d.Findings[0].At.Func != "main.charge" || d.Findings[1].At.Func != "main.spin[...]" {
					t.Errorf("got %s", in.stdout.String())
				}
				if checked := strings.Join(d.Checked, " "); strings.Contains(checked, "memory-limit") || strings.Contains(checked, "threads") || strings.Contains(checked, "backlog") || !strings.Contains(checked, "gc") {
					t.Errorf("it claims to have checked %s", checked)
				}
				if text := in.stdout.String() + in.stderr.String(); strings.Contains(text, "cut short") || strings.Contains(text, "did not take") {
					t.Errorf("got %s", text)
				}
			}
			piped(t, plain, "goroutines", "-").want(0, "main.refund", "started by main.main")
			piped(t, plain, "explain", "-").want(0, "main.charge")
			piped(t, plain, "report", "-").want(0, "CPU time", "main.spin")
			piped(t, plain, "report", "-", "--mode", "wall").want(0, "main.charge")

			// What a recording holds is still a trace that go tool trace takes, with every event.
			again := piped(t, plain, "convert", "-", "-f", "gotrace").want(0)
			before, after := countEvents(t, plain), countEvents(t, []byte(again))
			for kind, n := range before {
				if after[kind] != n {
					t.Errorf("%d events of kind %v became %d", n, kind, after[kind])
				}
			}
		})
	}
}

func TestFlightRecording(t *testing.T) {
	recorder := runtimetrace.NewFlightRecorder(runtimetrace.FlightRecorderConfig{})
	if err := recorder.Start(); err != nil {
		t.Fatal(err)
	}
	defer recorder.Stop()
	var flight bytes.Buffer
	for range 3 { // each ends a generation
		flight.Reset()
		time.Sleep(time.Millisecond)
		if _, err := recorder.WriteTo(&flight); err != nil {
			t.Fatal(err)
		}
	}
	if text := piped(t, flight.Bytes(), "report", "-", "--mode", "wall", "--showIdle", "-n", "0").want(0, "TestFlightRecording"); strings.Contains(text, "only its first") {
		t.Error(text)
	}
}

func TestCutTracesGiveWhatTheyHave(t *testing.T) {
	for _, release := range tracedReleases {
		plain := unpacked(t, release+".trace.gz")
		piped(t, plain[:len(plain)-200], "diagnose", "-").want(0, "main.charge", "was cut short, so only its first 2")
		piped(t, plain[:300], "diagnose", "-").want(exitFailed, "cut short within its first second")
		piped(t, plain[:14], "diagnose", "-").want(exitFailed, "cut short within its first second")
		piped(t, append(plain[:len(plain):len(plain)], plain...), "diagnose", "-").want(0, "main.charge", "so only its first 2")
		piped(t, bytes.ToValidUTF8(plain, []byte("?")), "diagnose", "-").want(exitFailed, "the execution trace ")
		packed := readFile(t, foreignFile(release+".trace.gz"))
		piped(t, packed[:len(packed)-200], "diagnose", "-").want(0, "main.charge", "was cut short")
	}
}

func TestTracesThatCannotBeRead(t *testing.T) {
	piped(t, []byte("go 1.21 trace\x00\x00\x00A"), "diagnose", "-").want(exitFailed, "Go 1.21 or older")
	piped(t, []byte("go 1.5 trace\x00\x00\x00\x00A"), "diagnose", "-").want(exitFailed, "Go 1.21 or older")
	piped(t, []byte("go 1.99 trace\x00\x00\x00A"), "diagnose", "-").want(exitFailed, "Go 1.99", "upgrade diagpipe")

	name := filepath.Join(t.TempDir(), "huge.trace")
	writeFile(t, name, unpacked(t, "go1.26.trace.gz"))
	if err := os.Truncate(name, 2<<30); err != nil {
		t.Fatal(err)
	}
	diagpipe(t, "diagnose", name).want(exitFailed, "larger than 1 GiB")
}

func TestProfiles(t *testing.T) {
	for kind, want := range map[string][]string{
		"cpu":       {"CPU time of ledger", "990ms in 99 samples", "main.spin[...]"},
		"heap":      {"Live memory", "8.00MiB", "main.remember"},
		"allocs":    {"Allocated memory", "main.remember"},
		"goroutine": {"Goroutines", "main.charge"},
		"block":     {"Wall-clock time", "only time spent waiting", "main.main"},
	} {
		name := "go1.26." + kind + ".pb.gz"
		packed := diagpipe(t, "report", foreignFile(name), "-n", "0").want(0, want...)
		piped(t, unpacked(t, name), "report", "-", "-n", "0").want(0, packed)
		diagpipe(t, "explain", foreignFile(name)).want(0, "This profile cannot tell why work was slow")
		piped(t, unpacked(t, name)[:600], "report", "-").want(exitFailed, "cut short or damaged")
	}
	diagpipe(t, "diagnose", foreignFile("go1.26.cpu.pb.gz")).want(0, "hot-code: main.spin[...]")
	diagpipe(t, "goroutines", foreignFile("go1.26.goroutine.pb.gz")).want(0, "mutex", "main.charge")
	diagpipe(t, "heap", foreignFile("go1.26.heap.pb.gz")).want(0, "main.remember")
	diagpipe(t, "diagnose", foreignFile("go1.26.heap.pb.gz")).want(0, "This profile cannot tell what is wrong", "diagpipe report")
	diagpipe(t, "diagnose", foreignFile("go1.26.goroutine.pb.gz")).want(0, "This profile cannot tell what is wrong")
	diagpipe(t, "goroutines", foreignFile("go1.26.cpu.pb.gz")).want(0, "This profile cannot tell where goroutines were")
	if text := diagpipe(t, "diff", foreignFile("go1.22.heap.pb.gz"), foreignFile("go1.26.heap.pb.gz")).want(0, "main.remember"); strings.Contains(text, "per second") {
		t.Errorf("profiles that took no time have a rate:\n%s", text)
	}
	piped(t, []byte("heap profile: 1: 8 [2: 16] @ heap/1048576\n"), "report", "-").want(exitFailed, "without debug=1")
}

func TestAProfileWithFewSamplesIsOfAllItsTime(t *testing.T) {
	p, err := profile.ParseData(unpacked(t, "go1.26.cpu.pb.gz"))
	if err != nil {
		t.Fatal(err)
	}
	p.Sample, p.DurationNanos = p.Sample[:1], int64(30*time.Second)
	p.Sample[0].Value = []int64{1, int64(10 * time.Millisecond)}
	var in bytes.Buffer
	if err := p.Write(&in); err != nil {
		t.Fatal(err)
	}
	piped(t, in.Bytes(), "diagnose", "-").want(0, "Nothing stands out in 30.0s")
}

func TestAProfileKeepsItsSumsAndLosesItsSecrets(t *testing.T) {
	p, err := profile.ParseData(unpacked(t, "go1.26.cpu.pb.gz"))
	if err != nil {
		t.Fatal(err)
	}
	var want [2]int64
	for i, s := range p.Sample {
		s.Value = []int64{int64(1 + 61*i*i), int64(1000003 * (i + 1))}
		s.Label = map[string][]string{"password": {"hunter2"}, "tenant": {"acme"}}
		want[0], want[1] = want[0]+s.Value[0], want[1]+s.Value[1]
	}
	var in bytes.Buffer
	if err := p.Write(&in); err != nil {
		t.Fatal(err)
	}
	if p, err = profile.ParseData([]byte(piped(t, in.Bytes(), "convert", "-", "-f", "pprof").want(0))); err != nil {
		t.Fatal(err)
	}
	var got [2]int64
	for _, s := range p.Sample {
		got[0], got[1] = got[0]+s.Value[0], got[1]+s.Value[1]
	}
	if text := p.String(); got != want || strings.Contains(text, "hunter2") || !strings.Contains(text, "acme") || !strings.Contains(text, "go.shape.int") {
		t.Errorf("got the sums %v, want %v, in:\n%s", got, want, text)
	}
}

func TestViewShowsTracesAndProfiles(t *testing.T) {
	v := startViewer(t, foreignFile("go1.23.trace.gz"), foreignFile("go1.26.heap.pb.gz"))
	v.ask("GET /debug/diag/captures/go1-23-trace-gz/diagnose", 200, "main.charge")
	v.ask("GET /debug/diag/captures/go1-26-heap-pb-gz/trace?format=top", 200, "Live memory", "main.remember")
}
