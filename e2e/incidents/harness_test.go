//go:build unix

// Package incidents asks real services why they are slow, and checks the first cause given.
// The bookshop example starts a PostgreSQL and a Redis of its own for each run.
package incidents

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// build compiles the program in dir.
func build(t *testing.T, dir string, flags ...string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "program")
	if out, err := exec.Command("go", append([]string{"build", "-C", dir, "-ldflags=-w", "-o", program}, flags...)...).CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", dir, err, out)
	}
	return program
}

// start runs a program until the test ends, and returns the URLs in the first line of its output that has any.
func start(t *testing.T, program string, args ...string) []string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	var line string
	for lines := bufio.NewReader(stdout); err == nil && !strings.Contains(line, "http://"); {
		line, err = lines.ReadString('\n')
	}
	if err != nil {
		_ = cmd.Wait()
		if strings.Contains(stderr.String(), "is not installed") && os.Getenv("CI") == "" {
			t.Skip(stderr.String())
		}
		t.Fatalf("it did not start:\n%s", &stderr)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		if err := cmd.Wait(); err != nil {
			t.Errorf("it ended with %v:\n%s", err, &stderr)
		}
	})
	return regexp.MustCompile(`http://\S+`).FindAllString(line, -1)
}

// ask returns the body of a successful response. It may be called on any goroutine.
func ask(t *testing.T, method, url string, header ...string) string {
	t.Helper()
	r, err := http.NewRequest(method, url, nil)
	if err != nil {
		t.Error(err)
		return ""
	}
	if len(header) == 2 {
		r.Header.Set(header[0], header[1])
	}
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		t.Error(err)
		return ""
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode >= 300 {
		t.Errorf("%s %s: %s, %v: %s", method, url, response.Status, err, body)
	}
	return string(body)
}

// report is the part of /explain's JSON that the tests read.
type report struct {
	Summary string
	Slow    bool
	Total   int
	Groups  []group
}

type group struct {
	Summary string
	Routes  []string
	Minor   bool
	Cause   struct {
		Kind  string
		Guess bool
	}
	Slowest struct{ Request struct{ TraceID string } }
}

func parseReport(t *testing.T, text string) (r report) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		t.Fatalf("%v in %.500s", err, text)
	}
	return r
}

// causes returns the summary and the routes of each cause that is reported, worst first.
func (r report) causes() (summaries []string) {
	for _, g := range r.Groups {
		if !g.Minor {
			summaries = append(summaries, g.Summary+" On "+strings.Join(g.Routes, ", "))
		}
	}
	return summaries
}

// starved reports whether requests were slow for want of a CPU, which no incident causes.
func (r report) starved() bool {
	return slices.ContainsFunc(r.Groups, func(g group) bool { return !g.Minor && g.Cause.Kind == "runnable" })
}

// missing returns the regular expressions that text does not match.
func missing(text string, patterns ...string) (absent []string) {
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			absent = append(absent, pattern)
		}
	}
	return absent
}

// wantFirstParagraph checks the answer at the top of a text.
func wantFirstParagraph(t *testing.T, text string, patterns ...string) {
	t.Helper()
	first, _, _ := strings.Cut(text, "\n\n")
	if t.Log(first); missing(first, patterns...) != nil {
		t.Errorf("the answer lacks %q:\n%.3000s", missing(first, patterns...), text)
	}
}
