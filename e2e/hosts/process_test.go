//go:build linux

package hosts

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// tool finds a program. CI installs them all, so there a missing one is a failure.
func tool(t *testing.T, name string) string {
	t.Helper()
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	if os.Getenv("CI") != "" {
		t.Fatalf("%s is not installed", name)
	}
	t.Skipf("%s is not installed", name)
	return ""
}

func freeAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

func networkOf(address string) string {
	if filepath.IsAbs(address) {
		return "unix"
	}
	return "tcp"
}

func writeFile(t *testing.T, name, text string) {
	t.Helper()
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, out)
	}
	return string(out)
}

// startProcess returns once cmd listens on addr. stop, which the test's end also
// calls, asks it to end and returns what it wrote to standard error.
func startProcess(t *testing.T, cmd *exec.Cmd, addr string) (stop func() (string, error)) {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	var exit error
	exited := make(chan struct{})
	go func() {
		exit = cmd.Wait()
		close(exited)
	}()
	stop = func() (string, error) {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		defer time.AfterFunc(30*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		<-exited
		return stderr.String(), exit
	}
	t.Cleanup(func() {
		if output, err := stop(); t.Failed() {
			t.Logf("%s ended with %v:\n%s", cmd.Path, err, output)
		}
	})
	for deadline := time.After(time.Minute); ; {
		if conn, err := net.Dial(networkOf(addr), addr); err == nil {
			conn.Close()
			return stop
		}
		select {
		case <-exited:
			t.Fatalf("%s ended before it listened", cmd.Path)
		case <-deadline:
			t.Fatalf("%s does not listen", cmd.Path)
		case <-time.After(20 * time.Millisecond):
		}
	}
}
