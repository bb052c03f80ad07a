//go:build linux

// Package secrets plants marked secrets in a running service, and looks for them in all that
// diagpipe stores, answers and logs. The statements, and the errors that quote them, are those
// of real databases.
package secrets

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

var (
	seed    = flag.Uint64("seed", 1, "chooses the secrets and where they go")
	hostBox = flag.String("host", "", "play the host, with this folder for its black box")
)

func TestMain(m *testing.M) {
	if flag.Parse(); *hostBox != "" {
		log.Fatal(runHost(*hostBox, *seed))
	}
	m.Run()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// findMarker returns the place of a secret in text, or -1.
func findMarker(text string) int {
	return max(strings.Index(text, marker), strings.Index(text, markedHex), strings.Index(text, markedNumber))
}

func hasMarker(text string) bool { return findMarker(text) >= 0 }

// search fails if data holds a secret, and returns it as text.
func search(t *testing.T, where string, data []byte) string {
	t.Helper()
	if unzipped, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		data, err = io.ReadAll(unzipped)
		check(t, err)
	}
	text := strings.ReplaceAll(string(data), "\x00", "") // NetTrace has UTF-16
	if at := findMarker(text); at >= 0 {
		t.Errorf("%s has a secret: %q", where, text[max(0, at-120):min(len(text), at+60)])
	}
	return text
}

type host struct {
	t      *testing.T
	cmd    *exec.Cmd
	url    string
	stderr bytes.Buffer
}

func startHost(t *testing.T, box string, p plan) *host {
	h := &host{t: t, cmd: exec.CommandContext(t.Context(), os.Args[0], "-host", box, "-seed", fmt.Sprint(*seed))}
	input, err := json.Marshal(p)
	check(t, err)
	h.cmd.Stdin, h.cmd.Stderr = bytes.NewReader(input), &h.stderr
	out, err := h.cmd.StdoutPipe()
	check(t, err)
	check(t, h.cmd.Start())
	t.Cleanup(func() { _ = h.cmd.Wait() })
	h.url, err = bufio.NewReader(out).ReadString('\n')
	check(t, err)
	h.url = strings.TrimSpace(h.url)
	return h
}

// ask searches an answer, and returns it.
func (h *host) ask(method, path string) string {
	h.t.Helper()
	request, err := http.NewRequest(method, h.url+path, nil)
	check(h.t, err)
	response, err := http.DefaultClient.Do(request)
	check(h.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if check(h.t, err); response.StatusCode >= 300 {
		h.t.Fatalf("%s: %s: %s", path, response.Status, body)
	}
	return search(h.t, path, body)
}

var firstID = regexp.MustCompile(`"id": ?"?([^",]+)`)

// askAll searches every answer about a session or a capture.
func (h *host) askAll(source string, formats ...string) {
	for _, path := range []string{"", "/info", "/requests", "/explain", "/diagnose", "/diagnose?format=json", "/explain?format=json"} {
		h.ask("GET", source+path)
	}
	for _, format := range formats {
		h.ask("GET", source+"/trace?format="+format)
	}
	for _, format := range []string{"ndjson", "nettrace"} {
		if events := h.ask("GET", source+"/trace?format="+format); !strings.Contains(events, harmless) {
			h.t.Errorf("%s in %s lacks the line that the host logged last", source, format)
		}
	}
}

func searchFolder(t *testing.T, dir string) (all string) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		if data, err := os.ReadFile(path); err == nil { // a running box removes its old files
			all += search(t, path, data)
		}
		return nil
	})
	return all
}

func TestNoPlantedSecretIsKept(t *testing.T) {
	for _, db := range databases {
		t.Run(db.system, func(t *testing.T) {
			t.Parallel()
			statements, errors := db.statementsAndErrors(t, rand.New(rand.NewPCG(*seed, 0)))
			db.checkStatements(t, statements)
			leakAndDie(t, plan{db.system, statements, errors})
		})
	}
}

func leakAndDie(t *testing.T, p plan) {
	const prefix = "/debug/diag"
	box := t.TempDir()
	h := startHost(t, box, p)
	started := h.ask("POST", prefix+"/sessions?providers=go.runtime,@request,@call,go.log::debug,go.sched,go.wall,go.goroutines:::interval=50ms")
	session := prefix + "/sessions/" + firstID.FindStringSubmatch(started)[1]
	h.ask("GET", "/orders/7/"+marker) // which only its route shows to be a token
	h.ask("GET", "/leak")

	if inFlight := h.ask("GET", prefix+"/explain?seconds=0.2&format=json"); !strings.Contains(inFlight, "/hang/") {
		t.Errorf("the hung request is not in %s", inFlight)
	}
	h.ask("POST", session+"/stop")
	h.askAll(session, "chrome", "gotrace", "pprof", "folded", "speedscope", "flame", "top", "html")
	h.ask("GET", session+"/goroutines")
	h.ask("GET", prefix+"/info")
	if events := h.ask("GET", session+"/trace?format=ndjson"); !strings.Contains(events, `"/orders/7/[redacted]"`) || !strings.Contains(events, "order by weight") {
		t.Error("what is no secret was not recorded")
	}

	for deadline := time.Now().Add(time.Minute); !strings.Contains(searchFolder(t, box), harmless); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the black box did not write the last line")
		}
	}
	if response, err := http.Get(h.url + "/die"); err == nil {
		_ = response.Body.Close()
	}
	_ = h.cmd.Wait()
	if !hasMarker(h.stderr.String()) {
		t.Fatalf("the host did not die of its panic: %s", &h.stderr)
	}

	// The runtime writes the crash text itself, so it is only the next start that can clean it.
	h = startHost(t, box, p)
	h.askAll(prefix + "/captures/" + firstID.FindStringSubmatch(h.ask("GET", prefix+"/captures"))[1])
	searchFolder(t, box)
	check(t, h.cmd.Process.Kill())
	_ = h.cmd.Wait()
	if logged := search(t, "the log of the next start", h.stderr.Bytes()); !strings.Contains(logged, "panic") {
		t.Errorf("the next start logged %q", logged)
	}
}
