//go:build linux

package hangs

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// eventually asks until the answer has some text, or a minute has passed.
func eventually(text string, ask func() string) (answer string) {
	for end := time.Now().Add(time.Minute); ; time.Sleep(500 * time.Millisecond) {
		if answer = ask(); strings.Contains(answer, text) || time.Now().After(end) {
			return answer
		}
	}
}

func runCommand(t *testing.T, args ...string) string {
	out, _ := exec.CommandContext(t.Context(), command(), args...).CombinedOutput() // a finding is a status other than 0
	return string(out)
}

func TestAHangIsToldEverywhere(t *testing.T) {
	command()
	ways := map[string]func(t *testing.T, scene string) string{
		"explain": func(t *testing.T, scene string) string {
			return start(t, fastBuild(), scene).mountAfter(12).ask("explain?seconds=3")
		},
		"goroutines": func(t *testing.T, scene string) string {
			return start(t, fastBuild(), scene).mountAfter(12).ask("goroutines?seconds=3")
		},
		"file": func(t *testing.T, scene string) string {
			s, file := start(t, fastBuild(), scene).mountAfter(12), filepath.Join(t.TempDir(), "hung.nettrace")
			if err := os.WriteFile(file, []byte(s.ask("trace?providers=go.waits&seconds=4")), 0o600); err != nil {
				t.Fatal(err)
			}
			return runCommand(t, "diagnose", file)
		},
		"trigger": func(t *testing.T, scene string) string {
			s := start(t, fastBuild(), scene).mountAfter(12)
			s.text(http.Post(s.url+"/debug/diag/triggers", "application/json",
				strings.NewReader(`{"when":"go.runtime/Counters goroutines > 12","for":"5s","after":"1s"}`)))
			var list struct{ Captures []struct{ ID string } }
			if err := json.Unmarshal([]byte(eventually(`"id"`, func() string { return s.ask("captures") })), &list); err != nil || len(list.Captures) == 0 {
				t.Fatal("no capture was made", err)
			}
			return s.ask("captures/" + list.Captures[0].ID + "/diagnose")
		},
		"black box": func(t *testing.T, scene string) string {
			folder := t.TempDir()
			s := start(t, fastBuild(), scene, "DIAG_BLACKBOX="+folder).mountAfter(12)
			time.Sleep(9 * time.Second) // as a probe of liveness would wait
			_ = s.Process.Kill()
			_ = s.Wait()
			return runCommand(t, "diagnose", folder)
		},
	}
	each(t, ways, func(t *testing.T, _ string, tell func(*testing.T, string) string) {
		each(t, map[string]string{"generic-twice": told["generic-twice"], "broadcast": told["broadcast"]}, func(t *testing.T, scene, want string) {
			_, sentence, _ := strings.Cut(want, ": ") // not every answer has the kind before it, or the advice after it
			sentence, _, _ = strings.Cut(sentence, ". ")
			says(t, tell(t, scene), sentence)
		})
	})
}

func TestItSaysWhatItCouldNotTell(t *testing.T) {
	type variant struct {
		program    func() string
		scene, env string
		want       []string
	}
	each(t, map[string]variant{
		"no-walk":    {fastBuild, "generic-twice", "no-walk", []string{told["generic-twice"], "Cannot tell goroutine-leak: …WithoutHeapWalk"}},
		"large heap": {fastBuild, "generic-twice", "large-heap", []string{told["generic-twice"], "Cannot tell goroutine-leak: The walk of the heap ran out of time"}},
		"portable":   {portableBuild, "generic-twice", "", []string{"[critical] …main.(*cache[...]).fill", "is not known beyond their stacks"}},
	}, func(t *testing.T, _ string, v variant) {
		says(t, start(t, v.program(), v.scene, "VARIANT="+v.env).mountAfter(12).ask("diagnose?seconds=4"), v.want...)
	})
}
