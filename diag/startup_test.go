package diag_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
)

var booted = eventpipe.NewEvent[struct{ Step int }](eventpipe.NewProvider("Boot"), "Step", eventpipe.Options{})

const hostVariable = "DIAG_TEST_STARTUP_HOST"

// TestStartupHost is the program that the tests below run, since the variables
// hold for one server in a process's life.
func TestStartupHost(t *testing.T) {
	how := os.Getenv(hostVariable)
	if how == "" {
		t.Skip("this is another test's child process")
	}
	first := diag.Mount(http.NewServeMux())
	booted.Write(struct{ Step int }{1})
	second, err := diag.New()
	if err != nil {
		t.Fatal(err)
	}
	if how == "hang" {
		time.Sleep(time.Minute)
	}
	err = second.Close()
	booted.Write(struct{ Step int }{2})
	if err = errors.Join(err, first.Close()); err != nil {
		t.Fatal(err)
	}
}

func startupHost(t *testing.T, how string, variables ...string) *exec.Cmd {
	host := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestStartupHost$")
	host.Env = append(append(os.Environ(), hostVariable+"="+how), variables...)
	return host
}

// runHost runs the program to its end, and returns what it logged.
func runHost(t *testing.T, variables ...string) (pid int, logged string) {
	t.Helper()
	var stderr bytes.Buffer
	host := startupHost(t, "close", variables...)
	host.Stderr = &stderr
	if out, err := host.Output(); err != nil {
		t.Fatalf("%v: %s%s", err, out, &stderr)
	}
	return host.Process.Pid, stderr.String()
}

// contents names the records of a file, and its warning if it has one.
func contents(path string) string {
	file, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	r, err := nettrace.NewReader(bytes.NewReader(file))
	var words []string
	for err == nil {
		rec, next := r.Next()
		if err = next; err == nil {
			words = append(words, rec.Schema.Name)
		}
	}
	if !errors.Is(err, io.EOF) {
		return err.Error()
	}
	if r.Warning() != "" {
		words = append(words, "(cut)")
	}
	return strings.Join(words, " ")
}

func TestTraceFromStartup(t *testing.T) {
	dir := t.TempDir()
	pid, logged := runHost(t, "DIAG_PROVIDERS=boot", "DIAG_OUTPUT="+filepath.Join(dir, "new", "app-{pid}.nettrace"))
	path := filepath.Join(dir, "new", fmt.Sprintf("app-%d.nettrace", pid))
	if got := contents(path); got != "Step Step End" || logged != "" {
		t.Fatalf("the file holds %s, and the host logged %q", got, logged)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("%v, %v", info, err)
	}
}

// dotnet/runtime#49080: a crash ruined the file.
func TestStartupTraceSurvivesAKillAndARestart(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "app.nettrace")
	variables := []string{"DIAG_PROVIDERS=Boot", "DIAG_OUTPUT=" + path}
	host := startupHost(t, "hang", variables...)
	if err := host.Start(); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(30 * time.Second); contents(path) != "Step (cut)" && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	if err := host.Process.Kill(); err != nil || host.Wait() == nil {
		t.Fatalf("the host was not killed: %v", err)
	}
	runHost(t, variables...)
	if crashed, restarted := contents(filepath.Join(dir, "app.previous.nettrace")), contents(path); crashed != "Step (cut)" || restarted != "Step Step End" {
		t.Errorf("the killed process left %s, and the next %s", crashed, restarted)
	}
}

func TestBadStartupVariablesNeverStopTheHost(t *testing.T) {
	dir := t.TempDir()
	earlier := filepath.Join(dir, "earlier")
	if err := os.WriteFile(earlier, []byte("kept"), 0o600); err != nil {
		t.Fatal(err)
	}
	for phrase, variables := range map[string][]string{
		`"Boot"`:         {"DIAG_PROVIDERS=Boto", "DIAG_OUTPUT=" + earlier},
		"DIAG_PROVIDERS": {"DIAG_PROVIDERS=Boot:xyz", "DIAG_OUTPUT=" + earlier},
		"DIAG_OUTPUT: ":  {"DIAG_PROVIDERS=Boot", "DIAG_OUTPUT=" + dir},
		"memory only":    {"DIAG_PROVIDERS=Boot"},
	} {
		if _, logged := runHost(t, variables...); strings.Count(logged, "\n") != 1 || !strings.Contains(logged, phrase) {
			t.Errorf("%v logged %q, want one line with %s", variables, logged, phrase)
		}
	}
	if kept, err := os.ReadFile(earlier); string(kept) != "kept" {
		t.Errorf("a trace that never began cost an earlier file: %q, %v", kept, err)
	}
}
