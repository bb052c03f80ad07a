package diaghttp

import (
	"strings"
	"syscall"
	"testing"
)

func TestRunningOutOfDescriptorsIsNamed(t *testing.T) {
	h := newHarness(t, withNoCredentials)
	h.get("/sessions").want(403) // opens the connection
	var usual syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &usual); err != nil {
		t.Fatal(err)
	}
	defer syscall.Setrlimit(syscall.RLIMIT_NOFILE, &usual) //nolint:errcheck // it was just read
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: usual.Max}); err != nil {
		t.Fatal(err)
	}
	if a := h.get("/sessions").want(503, "run out of file descriptors"); strings.Contains(a.body, "TOKEN") {
		t.Errorf("it advises a token: %s", a.body)
	}
}
