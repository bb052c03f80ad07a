//go:build linux && !go1.28 && !diag_portable

package rt

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestTheRelayKeepsSecretsOutOfTheFile(t *testing.T) {
	if path := os.Getenv("CRASH_FILE"); path != "" {
		crashInto(t, path, os.Getenv("CRASH_BY"))
	}
	if Race && isCovered() {
		t.Skip("there is no relay")
	}
	for _, c := range []struct{ by, traceback, want string }{
		{"panic", "single", "panic: cannot reach [redacted]\n"},
		{"panic", "crash", "panic: cannot reach [redacted]\n"},
		{"signal", "crash", "SIGQUIT: quit\n"},
	} {
		path := filepath.Join(t.TempDir(), "crash.txt")
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "CRASH_FILE="+path, "CRASH_BY="+c.by, "GOTRACEBACK="+c.traceback)
		printed, _ := child.CombinedOutput()
		stored, _ := os.ReadFile(path)
		if text := string(stored); !strings.HasPrefix(text, c.want) || !strings.Contains(text, "rt.crashInto") || strings.Contains(text, "hunter2") {
			t.Errorf("%v stored %.2000s\nand printed %.2000s", c, text, printed)
		}
		if strings.HasSuffix(string(printed), "-----\n\n") {
			t.Errorf("%v: the runtime waited in vain for a thread", c)
		}
	}
}

func crashInto(t *testing.T, path, by string) {
	_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_DUMPABLE, 0, 0) // so that it leaves no core
	f, err := os.Create(path)
	if err == nil {
		_, err = OfferCrashOutput(f, new(CrashSeal), nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	if by == "panic" {
		go panic("cannot reach postgres://shop:hunter2@db.invalid/shop")
	} else {
		_ = syscall.Kill(os.Getpid(), syscall.SIGQUIT)
	}
	time.Sleep(time.Hour)
}
