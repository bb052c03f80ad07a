package main

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// transcript is output that a test reads while the command writes it.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// invocation is a command that runs in this process.
type invocation struct {
	t              *testing.T
	stdout, stderr transcript
	interrupt      func()
	done           chan struct{}
	code           int
}

const testToken = "a-token-for-the-tests"

func start(t *testing.T, stdin io.Reader, args ...string) *invocation {
	stop, interrupt := context.WithCancel(t.Context())
	in := &invocation{t: t, interrupt: interrupt, done: make(chan struct{})}
	go func() {
		defer close(in.done)
		in.code = run(&env{stop, t.Context(), stdin, &in.stdout, &in.stderr, testToken, lookUpInTests, ""}, args)
	}()
	t.Cleanup(func() { <-in.done })
	return in
}

// want waits for the command, and checks its exit code and what it wrote to either stream.
func (in *invocation) want(code int, texts ...string) string {
	in.t.Helper()
	<-in.done
	all := in.stdout.String() + in.stderr.String()
	if in.code != code || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(all, text) }) {
		in.t.Fatalf("got exit code %d, want %d and %q in:\n%s", in.code, code, texts, all)
	}
	return in.stdout.String()
}

func diagpipe(t *testing.T, args ...string) *invocation {
	return start(t, strings.NewReader(""), args...)
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func readFile(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func writeFile(t *testing.T, name string, data []byte) {
	t.Helper()
	if err := os.WriteFile(name, data, 0o600); err != nil {
		t.Fatal(err)
	}
}

func wantFiles(t *testing.T, names ...string) {
	t.Helper()
	if got, _ := filepath.Glob("*"); !slices.Equal(got, names) {
		t.Errorf("the folder holds %q, want %q", got, names)
	}
}

func TestHelp(t *testing.T) {
	diagpipe(t).want(exitUsage, "collect")
	diagpipe(t, "--help").want(0, "DIAG_TOKEN")
	for _, c := range commands {
		help := diagpipe(t, c.name, "arg", "-h").want(0, "Usage: diagpipe "+c.name, "Examples:")
		diagpipe(t, "help", c.name).want(0, help)
		if c.args != "" {
			diagpipe(t, c.name).want(exitUsage, "missing")
		}
	}
}

func TestMistakesInTheCommandLine(t *testing.T) {
	for line, want := range map[string]string{
		"colect":                           `"collect"`,
		"collect x --provders a":           `"--providers"`,
		"collect x --stop-on":              "needs a value",
		"collect x --token abc":            "DIAG_TOKEN",
		"collect ftp://x":                  "cannot read the server's URL",
		"convert x":                        "--format",
		"convert x -o y.json":              "--format",
		"convert x --format=svg":           "speedscope",
		"convert x y -f top":               "got 2 arguments",
		"convert x -f ndjson --route /a":   "filter profiles",
		"convert x -f top --where Shop":    "Provider/Event",
		"report x --label user":            "KEY=VALUE",
		"sessions localhost:1 stp session": `"stop"`,
	} {
		diagpipe(t, strings.Fields(line)...).want(exitUsage, want)
	}
}

func TestAddresses(t *testing.T) {
	for text, want := range map[string]string{
		"8080":                                 "http://localhost:8080/debug/diag",
		":8080/":                               "http://localhost:8080/debug/diag",
		"[::]:8080":                            "http://localhost:8080/debug/diag",
		" app.test ":                           "http://app.test/debug/diag",
		"https://:s3cret@app.test/ops/":        "https://app.test/ops s3cret",
		"app.test/a/debug/diag/#profile":       "http://app.test/a/debug/diag",
		"app.test/debug/diag/sample?seconds=1": "http://app.test/debug/diag",
		"app.test/ops/captures/c1/trace":       "http://app.test/ops /captures/c1",
		"unix:///run/a.sock:/ops":              "http://localhost/ops /run/a.sock",
	} {
		a, err := parseAddress(text)
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		if got := strings.TrimSpace(a.origin + a.prefixes[0] + " " + a.token + a.recording + a.socket); got != want {
			t.Errorf("%q: got %s", text, got)
		}
	}
}

func FuzzCommandLine(f *testing.F) {
	f.Add("http://:t@h:1/debug/diag/sessions/1 --where=a/b -n 3 -- -x")
	f.Fuzz(func(t *testing.T, line string) {
		if a, err := parseAddress(line); err == nil && len(a.prefixes) == 0 {
			t.Errorf("%q has no prefix to try", line)
		}
		for _, c := range commands {
			var f flags
			c.setUp(&f)
			args := strings.Split(line, " ")
			if rest, _ := f.parse(args); len(rest) > len(args) {
				t.Errorf("%q gives %q", args, rest)
			}
		}
	})
}
