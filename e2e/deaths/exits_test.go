//go:build linux && cgo

package deaths

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/death"
)

func TestAnErrorJustBeforeTheExitIsItsCause(t *testing.T) {
	for path, says := range map[string]string{
		"/log-fatal":      `"cannot reach postgres://db.invalid/shop"`,
		"/log-fatal-slog": `"giving up after 3 tries"`,
		"/error-exit":     `"cannot start" {"err":"unexpected EOF"}`,
		"/stock-slog":     `"cannot sign in"`,
		"/flood-exit":     `"out of patience"`,
		"/later-output":   `"no such tenant"`,
		"/recover-fatal":  `"recovered: the cart is nil"`,
		"/recover-exit":   `"recovered" {"value":"the cart is nil"}`,
		"/print-error":    `"cannot open the ledger"`,
		"/print-slog":     `"failed to migrate"`,
		"/zap-fatal":      `"no settings" {"code":7}`,
	} {
		t.Run(path[1:], func(t *testing.T) {
			t.Parallel()
			p := start(t, t.TempDir())
			p.send(path)
			d, report := p.onlyDeath()
			_, logs, _ := strings.Cut(report, "Last logs:")
			if d.Kind != death.LoggedError || strings.Count(logs, d.Message) != 1 || strings.Contains(report, "hunter") {
				t.Errorf("got %s:\n%s", d.Kind, report)
			}
			wantText(t, report, "[critical] death: ", says+", which is the likely cause")
			if path == "/log-fatal" {
				wantText(t, p.stderr.String(), "cannot reach postgres://shop:hunter2@") // the host's own output is as it was
			}
			if path != "/flood-exit" { // which uses up the time that errors may wait for the disk
				_ = os.Remove(sharedTable(must(os.ReadDir(p.folder))[0].Name()))
				if again, _ := p.onlyDeath(); again.Summary != d.Summary {
					t.Errorf("without shared memory: %s", again.Summary)
				}
			}
		})
	}
}

func TestLogFatalThroughAnotherLogger(t *testing.T) {
	t.Parallel()
	p := start(t, t.TempDir(), "-redirect")
	p.send("/log-fatal")
	_, report := p.onlyDeath()
	wantText(t, report, `"cannot reach postgres://db.invalid/shop", which is the likely cause`)
	wantText(t, p.stderr.String(), `"caller":"mortal/exits.go:`)
}

func TestEndsWithNoCrashText(t *testing.T) {
	terminate := signals(syscall.SIGTERM)
	own := filepath.Join(t.TempDir(), "crash.log")
	for _, c := range []struct {
		name     string
		args     []string
		end      func(*process)
		severity string
		says     string
	}{
		{"SIGTERM", nil, terminate, "note", "an unhandled SIGTERM"},
		{"SIGTERM beside the host's crash output", []string{"-before", own}, terminate, "note", "an unhandled SIGTERM"},
		{"SIGTERM after an error", nil, func(p *process) { p.send("/error"); p.awaitLogged(1, "cache"); p.awaitReadings(2); terminate(p) }, "note", "the cache is down"},
		{"exit after a line", nil, asks("/info-exit"), "note", "the work is done"},
		{"exit after a line of package log", nil, asks("/print-exit"), "note", "done with postgres://db.invalid/shop"},
		{"killed while hung", nil, func(p *process) {
			for range 12 {
				p.send("/locked")
			}
			p.awaitReadings(20)
			_ = p.Process.Kill()
		}, "critical", "killed because it hung: GET /locked"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			p := start(t, t.TempDir(), c.args...)
			c.end(p)
			d, report := p.onlyDeath()
			before, _, _ := strings.Cut(report, "] death: ")
			if severity := before[strings.LastIndexByte(before, '[')+1:]; severity != c.severity || d.Kind != death.Unknown {
				t.Errorf("got a %s of the kind %s:\n%s", severity, d.Kind, report)
			}
			wantText(t, report, c.says)

			next := start(t, p.folder, "-handler")
			mark := filepath.Join(p.folder, next.captures()[0].ID, "handed")
			for _, err := os.Stat(mark); err != nil; _, err = os.Stat(mark) {
				time.Sleep(10 * time.Millisecond)
			}
			if logged := next.close(); strings.Contains(logged, "handed") == (c.severity == "note") {
				t.Errorf("the next start logged %q", logged)
			}
		})
	}
}

func TestAUsualErrorIsNotTakenForTheCause(t *testing.T) {
	t.Parallel()
	p := start(t, t.TempDir())
	p.send("/errors")
	p.awaitLogged(20, "the cache is down")
	signals(syscall.SIGTERM)(p)
	if d, report := p.onlyDeath(); d.Kind != death.Unknown || strings.Contains(report, "[critical] death") {
		t.Errorf("got %s:\n%s", d.Kind, report)
	}
}

func TestExecIsNoDeath(t *testing.T) {
	t.Parallel()
	p := start(t, t.TempDir())
	p.send("/exec")
	p.readAddress()
	if listed := p.captures(); len(listed) != 0 {
		t.Errorf("the new program lists %+v", listed[0].Death)
	}
	if logged, left := p.close(), must(os.ReadDir(p.folder)); logged != "" || len(left) != 0 {
		t.Errorf("it logged %q, and left %v", logged, left)
	}
}
