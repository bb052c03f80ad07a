package main

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/store/capture"
)

// goldenFolder is worked out before any test changes the working directory.
var goldenFolder, _ = filepath.Abs("../../testdata")

func goldenFile(name string) string { return filepath.Join(goldenFolder, name+".nettrace") }

// viewer is a running diagpipe view.
type viewer struct {
	*invocation
	url string
}

func startViewer(t *testing.T, args ...string) *viewer {
	in := diagpipe(t, append([]string{"view", "--no-browser"}, args...)...)
	eventually(t, "the address", func() bool { return in.stderr.String() != "" })
	address, _, _ := strings.Cut(in.stdout.String(), "\n")
	if !strings.HasPrefix(address, "http://127.0.0.1:") {
		t.Fatalf("the first line is %q, and then: %s", address, in.stderr.String())
	}
	return &viewer{in, address}
}

// ask checks the status of an answer and texts within it, and returns it.
func (v *viewer) ask(request string, status int, texts ...string) []byte {
	v.t.Helper()
	method, path, _ := strings.Cut(request, " /")
	req, _ := http.NewRequestWithContext(v.t.Context(), method, v.url+path, nil)
	req.SetBasicAuth("", testToken)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		v.t.Fatal(err)
	}
	defer closeQuietly(resp.Body)
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != status {
		v.t.Fatalf("%s: got %s (%v), want %d: %.500s", request, resp.Status, err, status, body)
	}
	for _, text := range texts {
		if !bytes.Contains(body, []byte(text)) {
			v.t.Errorf("%s: no %q in %.500s", request, text, body)
		}
	}
	return body
}

func decode[T any](t *testing.T, data []byte) (v T) {
	t.Helper()
	if err := json.Unmarshal(data, &v); err != nil {
		t.Fatalf("%v in %.500s", err, data)
	}
	return v
}

func TestViewServesTheGoldenRecordings(t *testing.T) {
	v := startViewer(t, goldenFolder)
	v.ask("GET /", 200, "<title>")
	list := decode[capture.Listing](t, v.ask("GET /captures", 200))
	info := decode[struct {
		View    bool
		Process event.Process
	}](t, v.ask("GET /info", 200))
	if len(list.Captures) < 4 || !info.View || info.Process.PID != list.Captures[0].Process.PID || info.Process.PID == os.Getpid() {
		t.Fatalf("got %+v, and %d recordings", info, len(list.Captures))
	}
	for _, c := range list.Captures {
		if !c.To.After(c.From) {
			t.Errorf("%s reaches from %v to %v", c.ID, c.From, c.To)
		}
		at := "GET /captures/" + c.ID
		for _, route := range []string{"", "/info", "/events?last=1s", "/events?step=10ms", "/diagnose", "/trace?format=chrome"} {
			v.ask(at+route, 200)
		}
		if !bytes.Equal(v.ask(at+"/trace", 200), readFile(t, c.File)) {
			t.Errorf("the download of %s is not its file", c.ID)
		}
	}
	v.ask("GET /captures/1-capture/explain", 200)
	diagpipe(t, "report", v.url+"captures/1-wall").want(0, "main.")
	v.interrupt()
	v.want(0)
}

func TestViewRefusesWhatNeedsAProcessAndChangesNoFile(t *testing.T) {
	t.Chdir(t.TempDir())
	data := readFile(t, goldenFile("1-capture"))
	names := []string{".20200101-000000-0123abcd.partial", "20200101-000000-89abcdef.nettrace", "empty.nettrace", "my \u00e9 #1.nettrace"}
	for _, name := range names {
		writeFile(t, name, data)
	}
	writeFile(t, names[0], data[:len(data)/2])
	writeFile(t, "empty.nettrace", nil)
	v := startViewer(t, ".", names[3])
	for _, request := range []string{
		"GET /sessions", "POST /sessions", "GET /triggers", "POST /triggers?when=x", "GET /heap", "GET /sample?seconds=1",
		"GET /pprof/heap", "GET /pprof/cmdline", "GET /trace", "GET /goroutines", "GET /diagnose", "GET /providers",
	} {
		v.ask(request, 501, "needs a live process")
	}
	v.ask("GET /explain", 501, "/captures/", "/explain")
	v.ask("DELETE /captures/20200101-000000-89abcdef", 405, "never deletes")
	v.ask("GET /captures", 200, `"id":"my-1"`, `"id":"my-1-2"`, "is empty")
	v.ask("GET /captures/20200101-000000-0123abcd/info", 200)
	v.ask("GET /captures/empty/events", 500, "is empty")
	v.ask("GET /captures/..%2Fsecret", 404)
	if api := string(v.ask("GET /openapi.json", 200, "/captures/{id}/explain")); strings.Contains(api, `"/sessions`) {
		t.Error("openapi.json offers sessions")
	}
	resp, err := http.Get(v.url + "captures") //nolint:noctx // the viewer ends with the test
	if err != nil {
		t.Fatal(err)
	}
	if closeQuietly(resp.Body); resp.StatusCode != http.StatusUnauthorized {
		t.Errorf("with no token: %s", resp.Status)
	}
	wantFiles(t, names...)
}

func TestViewNamesWhatIsWrongWithItsArguments(t *testing.T) {
	t.Chdir(t.TempDir())
	diagpipe(t, "view").want(exitUsage, "missing")
	diagpipe(t, "view", ".").want(exitFailed, "holds no recording")
	diagpipe(t, "view", "absent.nettrace").want(exitFailed, "absent.nettrace")
	diagpipe(t, "view", "localhost:1").want(exitUsage, "shows files")
	diagpipe(t, "view", "-").want(exitFailed, "standard input is empty")
	writeFile(t, "page.html", []byte("<html>"))
	diagpipe(t, "view", "page.html").want(exitFailed, "page.html", "a web page")
	diagpipe(t, "view", "page.html", "--addr", "0.0.0.0:0").want(exitUsage, "not a loopback address")
	for typed, want := range map[string]string{
		"7070": "127.0.0.1:7070", ":7070": "127.0.0.1:7070", "http://localhost:7070/": "127.0.0.1:7070", "[::1]:0": "[::1]:0", "seven": "", "": "",
	} {
		if got, _ := loopbackAddress(typed); got != want {
			t.Errorf("--addr %q is %q, want %q", typed, got, want)
		}
	}
}
