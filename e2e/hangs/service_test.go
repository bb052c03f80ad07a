//go:build linux

package hangs

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	// The service is built from these, and "go mod tidy" does not look into testdata.
	_ "github.com/nats-io/nats-server/v2/server"
	_ "github.com/nats-io/nats.go"
	_ "go.etcd.io/bbolt"
)

var programs string // a folder

func TestMain(m *testing.M) {
	var err error
	if programs, err = os.MkdirTemp("", "hangs"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(programs)
	m.Run()
}

// build returns a function that builds a program the first time that it is called.
func build(name string, args ...string) func() string {
	return sync.OnceValue(func() string {
		program := filepath.Join(programs, name)
		if out, err := exec.Command("go", append([]string{"build", "-o", program}, args...)...).CombinedOutput(); err != nil {
			panic(fmt.Sprintf("%v\n%s", err, out))
		}
		return program
	})
}

var (
	fastBuild     = build("service", "./testdata/service")
	portableBuild = build("portable", "-tags=diag_portable", "./testdata/service")
	command       = build("diagpipe", "github.com/diagpipe/diagpipe/cmd/diagpipe")
)

// service is a run of testdata/service.
type service struct {
	*exec.Cmd
	t   *testing.T
	url string
}

func start(t *testing.T, program, scene string, env ...string) *service {
	t.Helper()
	s := &service{Cmd: exec.CommandContext(t.Context(), program, scene), t: t}
	s.Dir, s.Env, s.Stderr = t.TempDir(), append(os.Environ(), env...), t.Output()
	_, _ = s.StdinPipe()
	out, _ := s.StdoutPipe()
	if err := s.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Wait() })
	line, err := bufio.NewReader(out).ReadString('\n')
	if s.url = strings.TrimSpace(line); err != nil {
		t.Fatal(err)
	}
	return s
}

// work makes one request, and reports whether it was answered.
func (s *service) work() bool {
	response, err := http.Get(s.url + "/work")
	return err == nil && response.Body.Close() == nil
}

// mountAfter begins some requests, and then has the service mount diagpipe.
func (s *service) mountAfter(requests int) *service {
	for range requests {
		go s.work()
	}
	s.text(http.Get(fmt.Sprint(s.url, "/mount?after=", requests)))
	return s
}

func (s *service) ask(route string) string {
	s.t.Helper()
	return s.text(http.Get(s.url + "/debug/diag/" + route))
}

// diagnose watches once more, and for longer, if the machine was too busy for the walk of the heap to end.
func (s *service) diagnose() string {
	answer := s.ask("diagnose?seconds=4")
	if strings.Contains(answer, "The walk of the heap ran out of time") {
		s.t.Log("asking again after:", answer)
		return s.ask("diagnose?seconds=12")
	}
	return answer
}

func (s *service) text(response *http.Response, err error) string {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode >= http.StatusBadRequest {
		s.t.Fatal(response.Request.URL, response.Status, err, string(body))
	}
	return string(body)
}

// each runs a subtest for every entry, several at once whatever the number of CPUs, since they only wait.
func each[T any](t *testing.T, cases map[string]T, test func(t *testing.T, name string, c T)) {
	var running sync.WaitGroup
	defer running.Wait()
	turns := make(chan struct{}, 8)
	for name, c := range cases {
		turns <- struct{}{}
		running.Go(func() {
			defer func() { <-turns }()
			t.Run(name, func(t *testing.T) { test(t, name, c) })
		})
	}
}

var lineNumber = regexp.MustCompile(` \(\w+\.go:\d+\)`)

// says checks an answer against patterns, which leave out its files, lines and line breaks.
func says(t *testing.T, answer string, patterns ...string) {
	t.Helper()
	t.Log(answer)
	plain := lineNumber.ReplaceAllString(strings.Join(strings.Fields(answer), " "), "")
	for _, pattern := range patterns {
		if !regexp.MustCompile(strings.ReplaceAll(regexp.QuoteMeta(pattern), "…", ".*")).MatchString(plain) {
			t.Errorf("the answer does not say %q", pattern)
		}
	}
}
