//go:build linux

// Package heap tests /heap from outside, on a program that leaks on request, in each way of building it.
package heap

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
	"strconv"
	"strings"
	"testing"
)

// build compiles a package, and returns the file.
func build(t *testing.T, pkg string, env []string, flags ...string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "built")
	cmd := exec.CommandContext(t.Context(), "go", append(append([]string{"build", "-o", file}, flags...), pkg)...)
	cmd.Env = append(os.Environ(), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, out)
	}
	return file
}

// host is a running ./planted.
type host struct {
	t   *testing.T
	url string
	in  io.Writer
	out *bufio.Scanner
}

// start runs a host until the test ends. It must then end well, having written no error.
func start(t *testing.T, env []string, command ...string) *host {
	t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	var stderr bytes.Buffer
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), &stderr
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		in.Close()
		if err := cmd.Wait(); err != nil || stderr.Len() > 0 {
			t.Errorf("the host ended with %v:\n%.20000s", err, &stderr)
		}
	})
	h := &host{t: t, in: in, out: bufio.NewScanner(out)}
	h.url = h.line()
	return h
}

func (h *host) line() string {
	h.t.Helper()
	if !h.out.Scan() {
		h.t.Fatal("the host has ended")
	}
	return h.out.Text()
}

// tell gives the host a command, and returns the bytes that it allocated.
func (h *host) tell(command string, argument any) int64 {
	h.t.Helper()
	fmt.Fprintln(h.in, command, argument)
	n, _ := strconv.ParseInt(h.line(), 10, 64)
	return n
}

type holder struct {
	Bytes          int64
	BytesPerSecond float64
	Root, Summary  string
	Path           []string
	AllocatedAt    struct{ Func string }
}

type report struct {
	Method, Reason        string
	Seconds               float64
	Partial               bool
	FoundBytes, LiveBytes int64
	FoundObjects          int64
	Holders               []holder
	Notes                 []string
}

func (h *host) heap(query string) (r report) {
	h.t.Helper()
	resp, err := http.Get(h.url + "/heap?format=json&" + query)
	if err != nil {
		h.t.Fatal(err)
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	if err := json.Unmarshal(body, &r); err != nil || resp.StatusCode != http.StatusOK {
		h.t.Fatalf("%s, %v: %s", resp.Status, err, body)
	}
	if strings.Contains(string(body), "s3cret") {
		h.t.Errorf("a key or a value got out: %s", body)
	}
	return r
}

// first returns the first holder of a walk.
func (h *host) first(query string) (report, holder) {
	h.t.Helper()
	r := h.heap(query)
	if r.Method != "walk" || r.Partial || len(r.Holders) == 0 {
		h.t.Fatalf("no whole walk: %+v", r)
	}
	return r, r.Holders[0]
}

func within10Percent(got, want float64) bool { return got >= 0.9*want && got <= 1.1*want }
