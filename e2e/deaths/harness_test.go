//go:build linux && cgo

// Package deaths kills real processes, and checks what their black boxes say.
package deaths

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/store/blackbox"
	"github.com/diagpipe/diagpipe/internal/store/capture"
)

const traceID = "4bf92f3577b34da6a3ce929d0e0e4736"

var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "deaths")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "mortal")
	if out, err := exec.Command("go", "build", "-o", binary, "./mortal").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v: %s", err, out))
	}
	m.Run()
}

type process struct {
	*exec.Cmd
	t      *testing.T
	folder string
	url    string
	stdin  io.Closer
	stdout *bufio.Reader
	stderr bytes.Buffer // to be read once it has ended
}

func start(t *testing.T, folder string, args ...string) *process {
	t.Helper()
	return startProgram(t, binary, "single", folder, args...)
}

func startProgram(t *testing.T, program, traceback, folder string, args ...string) *process {
	t.Helper()
	p := &process{Cmd: exec.CommandContext(t.Context(), program, args...), t: t, folder: folder}
	p.Env, p.Stderr = append(os.Environ(), "DIAG_BLACKBOX="+folder, "GOTRACEBACK="+traceback), &p.stderr
	p.stdin = must(p.StdinPipe())
	p.stdout = bufio.NewReader(must(p.StdoutPipe()))
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Wait() })
	p.readAddress()
	return p
}

func (p *process) readAddress() {
	p.url = "http://" + strings.TrimSpace(must(p.stdout.ReadString('\n')))
}

// onlyDeath waits for the process to end, and returns what its folder then tells.
func (p *process) onlyDeath() (d *death.Death, report string) {
	p.t.Helper()
	_ = p.Wait()
	runs := must(blackbox.Runs(p.folder, nil))
	if len(runs) != 1 || runs[0].Death == nil {
		p.t.Fatalf("the folder has %+v, after %.500s", runs, &p.stderr)
	}
	defer runs[0].Close()
	p.t.Cleanup(func() { _ = os.Remove(sharedTable(runs[0].ID)) })
	return runs[0].Death, diagnosis(p.t, runs[0])
}

func sharedTable(id string) string { return "/dev/shm/diagpipe-" + id }

// awaitReadings waits for some more of the counters, which are read four times a second.
func (p *process) awaitReadings(n int64) {
	p.t.Helper()
	now := time.Now().UnixNano()
	p.awaitOnDisk(n, func(r *event.Record) int64 {
		if r.Schema.Role == event.RoleCounters && r.Time > now {
			return 1
		}
		return 0
	})
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// send makes requests one after another on a connection of their own, and does not wait for them.
func (p *process) send(paths ...string) {
	client := &http.Client{Transport: &http.Transport{MaxConnsPerHost: 1}}
	go func() {
		for _, path := range paths {
			request := must(http.NewRequest(http.MethodGet, p.url+path, nil))
			request.Header.Set("Traceparent", "00-"+traceID+"-00f067aa0ba902b7-01")
			if response, err := client.Do(request); err == nil {
				_ = response.Body.Close()
			}
		}
	}()
}

func (p *process) get(path string) []byte {
	p.t.Helper()
	response := must(http.Get(p.url + "/debug/diag" + path))
	defer response.Body.Close()
	body := must(io.ReadAll(response.Body))
	if response.StatusCode != http.StatusOK {
		p.t.Fatalf("%s: %s: %s", path, response.Status, body)
	}
	return body
}

func (p *process) captures() []capture.Capture {
	p.t.Helper()
	var list capture.Listing
	if err := json.Unmarshal(p.get("/captures"), &list); err != nil {
		p.t.Fatal(err)
	}
	return list.Captures
}

// close ends the process properly, and returns what it logged.
func (p *process) close() string {
	p.t.Helper()
	_ = p.stdin.Close()
	if err := p.Wait(); err != nil {
		p.t.Fatalf("%v: %s", err, &p.stderr)
	}
	return p.stderr.String()
}

// awaitOnDisk waits until the process's ring has records that add up to enough.
func (p *process) awaitOnDisk(enough int64, count func(*event.Record) int64) {
	p.t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		var sum int64
		for _, run := range must(blackbox.Runs(p.folder, nil)) {
			if run.Process.PID == p.Process.Pid {
				must(event.Scan(p.t.Context(), run, event.ReadOptions{}, func(r *event.Record) { sum += count(r) }))
			}
			run.Close()
		}
		if sum >= enough {
			return
		}
	}
	p.t.Fatal("the ring never had the records")
}

// holdRequest leaves a request in flight, whose log line is on the disk.
func (p *process) holdRequest() {
	p.send("/wait")
	p.awaitLogged(1, "waiting for stock")
}

func (p *process) awaitLogged(times int64, message string) {
	p.awaitOnDisk(times, func(r *event.Record) int64 { return int64(strings.Count(r.TextField("message"), message)) })
}

func diagnosis(t *testing.T, src event.Source) string {
	t.Helper()
	var text strings.Builder
	if err := must(analysis.Diagnose(t.Context(), &model.Source{Source: src}, event.Range{}, render.Target{})).WriteText(&text); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}
