//go:build linux && cgo

package deaths

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/internal/store/blackbox"
)

func TestAPanicIsKeptAndPlacedWhereItBegan(t *testing.T) {
	for _, path := range []string{
		"/worker", "/worker-slow", "/worker-deep", "/worker-crowd", "/again", "/another", "/wait-group",
		"/errgroup", "/singleflight", "/singleflight-chan", "/conc", "/conc-twice", "/by-hand",
	} {
		t.Run(path[1:], func(t *testing.T) {
			t.Parallel()
			p := start(t, t.TempDir())
			p.send(path)
			if d, report := p.onlyDeath(); d.Kind != "panic" || d.Message != "the cart is nil" || d.At == nil || d.At.Func != "main.explode" {
				t.Errorf("got %q at %v:\n%s", d.Message, d.At, report)
			}
		})
	}
}

func TestARecoveredPanicBesideCloseIsNoDeath(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	p := start(t, folder)
	p.send("/worker-recovers")
	if err := p.Wait(); err != nil {
		t.Fatalf("%v: %s", err, &p.stderr)
	}
	if runs := must(blackbox.Runs(folder, nil)); len(runs) != 0 {
		t.Errorf("got %+v", runs[0].Death)
	}
	if logged, left := start(t, folder).close(), must(os.ReadDir(folder)); logged != "" || len(left) != 0 {
		t.Errorf("the next start logged %q, and left %v", logged, left)
	}
}

func TestCloseBesideADeepStackLeavesNothing(t *testing.T) {
	t.Parallel()
	p := start(t, t.TempDir())
	p.send("/deep-and-sound")
	if err, left := p.Wait(), must(os.ReadDir(p.folder)); err != nil || len(left) != 0 {
		t.Errorf("it left %v: %v", left, err)
	}
}

func TestOddValuesKeepTheirPlaceAndLoseTheirSecrets(t *testing.T) {
	for _, path := range []string{"/zeros", "/long", "/lines", "/secret"} {
		t.Run(path[1:], func(t *testing.T) {
			t.Parallel()
			folder := t.TempDir()
			p := start(t, folder)
			p.send(path)
			d, report := p.onlyDeath()
			if d.At == nil || d.At.Func != "main.reject" || !strings.HasPrefix(d.Message, "bad packet: ") || !strings.Contains(d.Text, "\ngoroutine 1 ") {
				t.Errorf("got %q at %v:\n%s", d.Message, d.At, report)
			}
			wantCrashFileUnder(t, folder, 1<<20)
			wantNoPasswordStored(t, folder)
			next := start(t, folder)
			texts := map[string]string{"the report": report, "the download": string(next.get("/captures/" + next.captures()[0].ID + "/trace"))}
			texts["the log"] = next.close()
			for _, file := range must(filepath.Glob(folder + "/*/*")) {
				texts[filepath.Base(file)] = string(must(os.ReadFile(file)))
			}
			for name, text := range texts {
				if strings.Contains(text, "hunter") {
					t.Errorf("%s has the password", name)
				}
			}
			if kept := texts["crash.txt"]; len(kept) > 100<<10 || !strings.Contains(kept, "main.reject(") {
				t.Errorf("crash.txt has %d bytes:\n%.500s", len(kept), kept)
			}
		})
	}
}

func wantNoPasswordStored(t *testing.T, folder string) {
	t.Helper()
	for _, file := range append(must(filepath.Glob(folder+"/*/*")), sharedTable(must(os.ReadDir(folder))[0].Name())) {
		if text, _ := os.ReadFile(file); strings.Contains(string(text), "hunter") {
			t.Errorf("%s has the password", file)
		}
	}
}

func TestADyingProcessStoresNoSecret(t *testing.T) {
	for path, traceback := range map[string]string{"/secret-label": "all", "/secret-carried": "single", "/secret-alone": "none"} {
		t.Run(path[1:], func(t *testing.T) {
			t.Parallel()
			p := startProgram(t, binary, traceback, t.TempDir())
			p.send(path)
			for _, want := range []string{"bad packet: postgres://db.invalid/shop", "bad packet: [redacted]"} {
				if d, report := p.onlyDeath(); d.Message != want || traceback != "none" && (d.At == nil || d.At.Func != "main.reject") {
					t.Errorf("got %q at %v, want %q:\n%s", d.Message, d.At, want, report)
				}
				wantNoPasswordStored(t, p.folder)
				run := must(os.ReadDir(p.folder))[0].Name()
				_, _ = os.Remove(sharedTable(run)), os.Remove(filepath.Join(p.folder, run, "requests")) // as a new container has neither
			}
		})
	}
}

func wantCrashFileUnder(t *testing.T, folder string, bytes int64) {
	t.Helper()
	if size := must(os.Stat(must(filepath.Glob(folder + "/*/crash.txt"))[0])).Size(); size >= bytes {
		t.Errorf("the process left a crash.txt of %d bytes", size)
	}
}

func TestADumpOfAllGoroutinesIsBounded(t *testing.T) {
	t.Parallel()
	p := start(t, t.TempDir())
	p.send("/dump")
	if d, report := p.onlyDeath(); d.At == nil || d.At.Func != "main.explode" || p.stderr.Len() < 400<<10 {
		t.Errorf("it printed %d bytes:\n%s", p.stderr.Len(), report)
	}
	wantCrashFileUnder(t, p.folder, 300<<10)
}

// The build for a Go that is not known yet is also that of Windows, as far as crashes go.
func TestPortableBuildGetsTheCrashText(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "portable")
	if out, err := exec.Command("go", "build", "-tags", "diag_portable", "-o", program, "./mortal").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	p := startProgram(t, program, "single", t.TempDir())
	p.send("/worker-slow")
	_, report := p.onlyDeath()
	wantText(t, report, "[critical] death: The process died of a panic in main.explode")

	own := filepath.Join(t.TempDir(), "crash.log")
	p = startProgram(t, program, "single", t.TempDir(), "-after", own)
	p.holdRequest()
	p.awaitReadings(1)
	p.send("/main")
	_, report = p.onlyDeath()
	wantText(t, report, "[critical] death: The process probably died of a panic", "a crash output of its own")
	wantText(t, string(must(os.ReadFile(own))), "panic: the cart is nil")
}
