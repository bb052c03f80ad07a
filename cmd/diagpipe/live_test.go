package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/diag/eventpipe"
)

type order struct {
	ID  int64
	SKU string `diag:"sku"`
}

var (
	shop   = eventpipe.NewProvider("Shop")
	placed = eventpipe.NewEvent[order](shop, "Placed", eventpipe.Options{})
)

func serve(t *testing.T) *httptest.Server {
	t.Chdir(t.TempDir())
	mux := http.NewServeMux()
	mux.HandleFunc("GET /", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<h1>The shop</h1>")) })
	d := diag.Mount(mux, diag.WithToken(testToken))
	server := httptest.NewServer(mux)
	t.Cleanup(func() {
		_ = d.Close()
		server.Close()
	})
	return server
}

func placeOrders(t *testing.T, count int64) {
	eventually(t, "the session", placed.Enabled)
	for id := range count {
		placed.Write(order{id, "hat\x1b[2J"})
	}
}

func TestBuiltCommandLeavesAWholeFileAtCtrlC(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("one process cannot send another Ctrl-C")
	}
	binary := filepath.Join(t.TempDir(), "diagpipe")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	server := serve(t)
	var stderr transcript
	cmd := exec.CommandContext(t.Context(), binary, "collect", "--providers", "shop", strings.TrimPrefix(server.URL, "http://"), "-o", "a.nettrace")
	cmd.Env, cmd.Stderr = append(os.Environ(), "DIAG_TOKEN="+testToken), &stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	eventually(t, "recording to begin", func() bool { return strings.Contains(stderr.String(), "Recording") })
	placeOrders(t, 1000)
	if err := cmd.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); err != nil || !strings.Contains(stderr.String(), "1000 events, 0 lost") {
		t.Fatalf("%v\n%s", err, &stderr)
	}
	wantFiles(t, "a.nettrace")
	read := diagpipe(t, "tail", "a.nettrace")
	if read.want(0, "ID=999 ", "diag/End", "offered=1000"); read.stderr.String() != "" {
		t.Errorf("reading it says %s", &read.stderr)
	}
}

func TestCollect(t *testing.T) {
	server := serve(t)
	c := diagpipe(t, "collect", server.URL, "--providers=Shop", "--stop-on", "Shop/Placed ID = 2", "-o", "a.folded")
	placeOrders(t, 3)
	c.want(0, "Wrote a.folded")

	diagpipe(t, "collect", server.URL, "--providers", "Shopp", "-o", "a.folded").want(exitUsage, `"Shop"`)
	diagpipe(t, "collect", server.URL, "-o", "no/folder").want(exitFailed, "cannot write")
	wantFiles(t, "a.folded")
	if got := string(readFile(t, "a.folded")); got != "Shop/Placed 3\n" {
		t.Errorf("a.folded holds %q", got)
	}

	piped := diagpipe(t, "collect", server.URL, "--providers", "Shop", "--duration", "0.05", "-o", "-").want(0)
	start(t, strings.NewReader(piped), "tail", "-").want(0, "reason=duration")
}

func TestCollectKeepsWhatCameBeforeALostConnection(t *testing.T) {
	server := serve(t)
	c := diagpipe(t, "collect", server.URL, "--providers", "Shop", "-o", "a.nettrace")
	eventually(t, "the first block on disk", func() bool {
		placeOrders(t, 1)
		partial, _ := filepath.Glob("*.partial")
		if len(partial) != 1 {
			return false
		}
		read := diagpipe(t, "tail", partial[0])
		<-read.done // it fails while the file is still empty
		return strings.Contains(read.stdout.String(), "Placed")
	})
	server.CloseClientConnections()
	c.want(exitFailed, "connection was lost", "Wrote a.nettrace")
	wantFiles(t, "a.nettrace")
	diagpipe(t, "tail", "a.nettrace").want(0, "Shop/Placed ID=0")
}

func TestTail(t *testing.T) {
	server := serve(t)
	c := diagpipe(t, "tail", server.URL+"/debug/diag/", "--where", "shop/placed id >= 2")
	placeOrders(t, 3)
	eventually(t, "the line", func() bool { return c.stdout.String() != "" })
	c.interrupt()
	if out := c.want(0, `INFO  Shop/Placed ID=2 sku="hat\u001b[2J"`, "diag/End"); strings.Count(out, "\n") != 2 {
		t.Errorf("got\n%s", out)
	}
	eventually(t, "the session to end", func() bool { return !placed.Enabled() })

	c = diagpipe(t, "tail", server.URL)
	placeOrders(t, 1)
	eventually(t, "the line", func() bool { return c.stdout.String() != "" })
	server.CloseClientConnections()
	c.want(exitFailed, "connection was lost")
}

func TestCounters(t *testing.T) {
	server := serve(t)
	defer eventpipe.NewGauge(shop, "=depth", "items", func() float64 { return 42 }).Close()
	for format, want := range map[string]string{"text": "=depth=42 items", "csv": ",Shop,'=depth,42\n", "screen": "42 items", "ndjson": `"goroutines"`} {
		c := diagpipe(t, "counters", server.URL, "--interval", "20ms", "-f", format)
		eventually(t, want, func() bool { return strings.Contains(c.stdout.String(), want) })
		c.interrupt()
		out := c.want(0)
		if format != "ndjson" {
			continue
		}
		layout := strings.Join(append(counterScreen[0], counterScreen[1]...), "")
		for _, column := range counterColumns {
			layout += column[1]
		}
		for _, m := range placeholder.FindAllStringSubmatch(layout, -1) {
			if !strings.Contains(out, `"`+m[1]+`":`) {
				t.Errorf("the server sends no counter %s", m[1])
			}
		}
	}
}

func TestSessions(t *testing.T) {
	server := serve(t)
	diagpipe(t, "sessions", server.URL).want(0, "no sessions")
	session := strings.TrimSpace(diagpipe(t, "sessions", server.URL, "start", "--providers", "Shop", "--name", "night run").want(0))
	id := session[strings.LastIndex(session, "/")+1:]
	placeOrders(t, 5)
	diagpipe(t, "sessions", server.URL).want(0, id, "running", "night run", "Shop")
	diagpipe(t, "sessions", "stop", server.URL, id, "-f", "json").want(0, `"offered":5`)
	diagpipe(t, "sessions", session).want(0, "stopped")
	diagpipe(t, "tail", session).want(0, "ID=4")
	diagpipe(t, "report", session, "--where", "Shop/Placed ID > 2").want(0, "2 events")
	diagpipe(t, "sessions", session, "delete").want(0)
	diagpipe(t, "sessions", session, "show").want(exitFailed, id)
}

func TestReportSamplesAServer(t *testing.T) {
	server := serve(t)
	diagpipe(t, "report", server.URL, "--duration", "100ms").want(0, "CPU time of")
	wantFiles(t)
}

func TestServersThatSayNo(t *testing.T) {
	server := serve(t)
	wrong := diagpipe(t, "sessions", strings.Replace(server.URL, "//", "//:wr0ng@", 1))
	if wrong.want(exitFailed, "token"); strings.Contains(wrong.stderr.String(), "wr0ng") {
		t.Errorf("the token is shown: %s", &wrong.stderr)
	}
	diagpipe(t, "sessions", server.URL+"/elsewhere").want(exitFailed, "did not answer as diagpipe does", "prefix")
	server.Close()
	diagpipe(t, "sessions", server.URL).want(exitFailed, "cannot reach")
}
