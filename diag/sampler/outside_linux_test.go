package sampler

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	"golang.org/x/sys/unix"

	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// startHost builds and runs testdata/host, and returns its URL.
func startHost(t *testing.T) string {
	program := filepath.Join(t.TempDir(), "host")
	tags := ""
	if !rt.Fast {
		tags = "diag_portable"
	}
	goCommand(t, "build", "-buildvcs=false", "-ldflags=-w", "-tags", tags, "-o", program, "./testdata/host")
	host := exec.Command(program)
	var stderr strings.Builder
	host.Stderr = &stderr
	stdin, _ := host.StdinPipe()
	stdout, _ := host.StdoutPipe()
	if err := host.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = stdin.Close()
		if err := host.Wait(); err != nil || stderr.Len() > 0 {
			t.Errorf("the host ended with %v, and printed: %s", err, &stderr)
		}
	})
	address, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	return "http://" + strings.TrimSpace(address)
}

func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	command := exec.Command("go", args...)
	command.Env = append(os.Environ(), "PPROF_TMPDIR="+t.TempDir())
	out, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return string(out)
}

func fetch(t *testing.T, method, url, body string) []byte {
	request, _ := http.NewRequest(method, url, strings.NewReader(body))
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Error(err)
		return nil
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode >= 300 {
		t.Errorf("%s %s: %s, %v: %s", method, url, response.Status, err, answer)
	}
	return answer
}

func TestFromOutside(t *testing.T) {
	if rt.Race {
		t.Skip("the host is built without the race detector, so this would only repeat the plain run")
	}
	host := startHost(t)
	diag := host + "/debug/diag"

	t.Run("go tool pprof shows lines, inlining and labels", func(t *testing.T) {
		quit, done := make(chan struct{}), make(chan struct{})
		go func() {
			defer close(done)
			for {
				select {
				case <-quit:
					return
				case <-time.After(10 * time.Millisecond):
				}
				var status pipe.SamplerStatus
				if err := json.Unmarshal(fetch(t, "GET", diag+"/sample/status", ""), &status); err == nil && status.Mode == "cpu" {
					fetch(t, "GET", host+"/crunch/7", "")
				}
			}
		}()
		defer func() { close(quit); <-done }()
		out := goCommand(t, "tool", "pprof", "-traces", "-lines", diag+"/sample?seconds=1")
		wantText(t, "pprof's report", out, "Type: cpu", "main.go:21 (inline)", "main.mix", "main.crunch", "tenant:  acme", "route:  /crunch/{id}")
		if strings.Contains(out, "diag.activity") {
			t.Errorf("activity ids split the profile:\n%s", out)
		}
	})

	// record runs a session round one request, and returns its recording.
	record := func(t *testing.T, providers, path, format string) []byte {
		var session struct{ ID string }
		if err := json.Unmarshal(fetch(t, "POST", diag+"/sessions", `{"providers":"`+providers+`"}`), &session); err != nil {
			t.Fatal(err)
		}
		fetch(t, "GET", host+path, "")
		fetch(t, "POST", diag+"/sessions/"+session.ID+"/stop", "")
		return fetch(t, "GET", diag+"/sessions/"+session.ID+"/trace?format="+format, "")
	}

	t.Run("samples carry their request's id", func(t *testing.T) {
		activities := map[string][]string{}
		for line := range strings.Lines(string(record(t, "go.cpu:::hz=1000,go.http", "/crunch/7", "ndjson"))) {
			var e struct {
				Event    string
				Activity json.RawMessage
			}
			if err := json.Unmarshal([]byte(line), &e); err != nil {
				t.Fatal(err)
			}
			if strings.Contains(line, "main.crunch") || strings.Contains(line, `"/crunch/7"`) {
				activities[e.Event] = slices.Compact(append(activities[e.Event], string(e.Activity)))
			}
		}
		if want := activities["Request"]; len(want) != 1 || want[0] == "" || !slices.Equal(activities["Sample"], want) {
			t.Errorf("the activities are %v", activities)
		}
	})

	t.Run("our own routes stay out", func(t *testing.T) {
		var session struct{ ID string }
		if err := json.Unmarshal(fetch(t, "POST", diag+"/sessions", `{"providers":"go.cpu:::hz=10000"}`), &session); err != nil {
			t.Fatal(err)
		}
		for range 100 {
			fetch(t, "GET", diag+"/providers", "")
		}
		fetch(t, "GET", host+"/crunch/7", "")
		fetch(t, "POST", diag+"/sessions/"+session.ID+"/stop", "")
		folded := string(fetch(t, "GET", diag+"/sessions/"+session.ID+"/trace?format=folded", ""))
		if !strings.Contains(folded, "main.crunch") || strings.Contains(folded, "diag/http.(*Server).ServeHTTP") {
			t.Errorf("the profile is:\n%s", folded)
		}
	})

	t.Run("cgo calls, callbacks and threads", func(t *testing.T) {
		measure(t, func(t *testing.T) {
			if !rt.Fast || strings.TrimSpace(goCommand(t, "env", "CGO_ENABLED")) != "1" {
				t.Skip("needs cgo and the signal engine")
			}
			p, err := profile.ParseData(record(t, "go.cpu:::hz=1000", "/foreign", "pprof"))
			if err != nil {
				t.Fatal(err)
			}
			byFunc := map[string]time.Duration{}
			for _, s := range p.Sample {
				weight := time.Duration(s.Value[len(s.Value)-1])
				for _, location := range s.Location {
					for _, line := range location.Line {
						byFunc[line.Function.Name] += weight
					}
				}
			}
			near(t, "the call into C", byFunc["main._Cfunc_inC"]-byFunc["runtime.cgocallback"]/2, 150*time.Millisecond, 0.5)
			near(t, "the thread of C", byFunc["runtime._ExternalCode"], 150*time.Millisecond, 0.5)
			if byFunc["main.calledFromC"] == 0 {
				t.Errorf("the callbacks are missing from %v", byFunc)
			}
		})
	})
}

func TestHostOutlivesAProfileWithNoRealTimeAllowed(t *testing.T) {
	if rt.Race {
		t.Skip("the host is built without the race detector, so this would only repeat the plain run")
	}
	host := startHost(t)
	var info struct{ Process struct{ PID int } }
	if err := json.Unmarshal(fetch(t, "GET", host+"/debug/diag/info", ""), &info); err != nil || info.Process.PID == 0 {
		t.Fatalf("%+v, %v", info, err)
	}
	if err := unix.Prlimit(info.Process.PID, unix.RLIMIT_RTTIME, &unix.Rlimit{}, nil); err != nil {
		t.Fatal(err)
	}
	// A wildcard goes on without samples where perf cannot take over.
	fetch(t, "POST", host+"/debug/diag/sessions?providers=go.cpu*", "")
	for range 5 {
		fetch(t, "GET", host+"/crunch/7", "")
	}
	wantText(t, "the session's notes", string(fetch(t, "GET", host+"/debug/diag/sessions", "")), "RLIMIT_RTTIME is 0")
}
