package main

import (
	"bytes"
	"cmp"
	"net/http"
	"net/http/httptest"
	"net/http/pprof"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/pprof/profile"
)

// playedPprof is a server with only net/http/pprof, which answers at once with stored files.
type playedPprof struct {
	*httptest.Server
	routes map[string]http.HandlerFunc

	mu    sync.Mutex
	asked []string
}

func playPprof(t *testing.T, release string) *playedPprof {
	give := func(data []byte) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(data) }
	}
	p := &playedPprof{routes: map[string]http.HandlerFunc{
		"pprof": pprof.Index, "cmdline": give([]byte("/opt/bin/ledger\x00--password=hunter2")), "trace": give(unpacked(t, release+".trace.gz")),
		"profile": give(readFile(t, foreignFile("go1.26.cpu.pb.gz"))), "heap": give(readFile(t, foreignFile("go1.26.heap.pb.gz"))),
		"goroutine": give(readFile(t, foreignFile("go1.26.goroutine.pb.gz"))),
	}}
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		p.asked = append(p.asked, r.Method+" "+r.URL.RequestURI())
		p.mu.Unlock()
		if route := p.routes[path.Base(r.URL.Path)]; route != nil && strings.HasPrefix(r.URL.Path, "/debug/pprof/") {
			route(w, r)
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(p.Close)
	return p
}

func (p *playedPprof) wasAsked(text string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return strings.Contains(strings.Join(p.asked, "\n"), text)
}

// refuse answers as net/http/pprof does.
func refuse(status int, text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Go-Pprof", "1")
		http.Error(w, text, status)
	}
}

func TestServerWithOnlyPprof(t *testing.T) {
	p := playPprof(t, "go1.23")
	host := strings.TrimPrefix(p.URL, "http://")
	for _, target := range []string{host, p.URL + "/debug/pprof/", host + "/debug/pprof/goroutine?debug=2"} {
		text := diagpipe(t, "diagnose", target).want(0, "stuck: 3 goroutines", "main.charge", "ledger at "+host, "has only net/http/pprof. With diagpipe")
		for line := range strings.Lines(text) {
			if command, ok := strings.CutPrefix(line, "  $ "); ok {
				diagpipe(t, strings.Fields(command)[1:]...).want(0, "main.")
			}
		}
	}
	diagpipe(t, "explain", host).want(0, "main.charge")
	diagpipe(t, "report", host+"/debug/pprof/heap", "--seconds", "1").want(0, "Live memory", "main.remember")
	diagpipe(t, "diff", host, foreignFile("go1.26.cpu.pb.gz")).want(0, "main.spin")
	for _, command := range []string{"heap", "descriptors", "tail", "counters", "sessions"} {
		diagpipe(t, command, host).want(exitFailed, "has only net/http/pprof")
	}
	diagpipe(t, "collect", host, "--stopOn", "go.http/Request").want(exitUsage, "--stopOn")

	name := filepath.Join(t.TempDir(), "all.nettrace")
	diagpipe(t, "collect", host, "-o", name).want(0, "Wrote")
	diagpipe(t, "diagnose", name).want(0, "main.charge", "has only net/http/pprof")
	for mode, function := range map[string]string{"cpu": "main.spin", "wall": "main.charge", "live": "main.remember", "goroutines": "main.charge"} {
		diagpipe(t, "report", name, "--mode", mode).want(0, function)
	}
	if strings.Contains(diagpipe(t, "convert", name, "-f", "ndjson", "-o", "-").want(0), "hunter2") || p.wasAsked("POST") {
		t.Errorf("it kept the command line, or asked for too much: %q", p.asked)
	}
}

func TestPprofServersThatGiveLess(t *testing.T) {
	t.Run("a tracer in use", func(t *testing.T) {
		p := playPprof(t, "go1.26")
		p.routes["trace"] = refuse(500, "Could not enable tracing: tracing is already enabled")
		diagpipe(t, "diagnose", p.URL).want(0, "main.spin", "There is no execution trace", "already enabled")
	})
	t.Run("a profiler in use", func(t *testing.T) {
		p := playPprof(t, "go1.26")
		p.routes["profile"] = refuse(500, "Could not enable CPU profiling: cpu profiling already in use")
		diagpipe(t, "diagnose", p.URL).want(0, "main.charge", "main.spin")
		diagpipe(t, "report", p.URL).want(exitFailed, "no CPU profile", "already in use")
	})
	t.Run("a WriteTimeout in Go 1.22", func(t *testing.T) {
		p := playPprof(t, "go1.22")
		give := p.routes["trace"]
		p.routes["trace"] = func(w http.ResponseWriter, r *http.Request) {
			if seconds := r.FormValue("seconds"); len(seconds) > 1 || seconds >= "5" {
				refuse(400, "profile duration exceeds server's WriteTimeout")(w, r)
			} else {
				give(w, r)
			}
		}
		diagpipe(t, "diagnose", p.URL).want(0, "main.charge", "allowed only 4s of the 10s")
	})
	t.Run("a broken connection", func(t *testing.T) {
		p, whole := playPprof(t, "go1.26"), unpacked(t, "go1.26.trace.gz")
		p.routes["trace"] = func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "1000000")
			_, _ = w.Write(whole[:len(whole)-200])
		}
		diagpipe(t, "diagnose", p.URL).want(0, "main.charge", "was cut short")
	})
	t.Run("one route", func(t *testing.T) {
		p := playPprof(t, "go1.26")
		p.routes = map[string]http.HandlerFunc{"goroutine": p.routes["goroutine"]}
		diagpipe(t, "goroutines", p.URL, "--seconds", "1").want(0, "main.charge", "/debug/pprof/trace answered 404")
	})
	t.Run("a crowd", func(t *testing.T) {
		p := playPprof(t, "go1.26")
		crowded, err := profile.ParseData(unpacked(t, "go1.26.goroutine.pb.gz"))
		if err != nil {
			t.Fatal(err)
		}
		crowded.Scale(10000)
		p.routes["goroutine"] = func(w http.ResponseWriter, _ *http.Request) { _ = crowded.Write(w) }
		diagpipe(t, "diagnose", p.URL, "--seconds", "1").want(0, "There is no execution trace: it would list all", "No holder of a lock is named")
		if p.wasAsked("trace") || p.wasAsked("debug=") {
			t.Errorf("a crowded host was asked %q", p.asked)
		}
	})
	t.Run("a large heap", func(t *testing.T) {
		p := playPprof(t, "go1.26")
		large, err := profile.ParseData(unpacked(t, "go1.26.heap.pb.gz"))
		if err != nil {
			t.Fatal(err)
		}
		large.Scale(100)
		p.routes["heap"] = func(w http.ResponseWriter, _ *http.Request) { _ = large.Write(w) }
		diagpipe(t, "diagnose", p.URL).want(0, "Collections are forced only")
		if p.wasAsked("gc=") {
			t.Errorf("a host with a large heap was asked %q", p.asked)
		}
	})
	t.Run("a password", func(t *testing.T) {
		p := playPprof(t, "go1.26")
		for name, route := range p.routes {
			p.routes[name] = func(w http.ResponseWriter, r *http.Request) {
				if user, password, _ := r.BasicAuth(); user == "ops" && password == "hunter2" {
					route(w, r)
				} else {
					w.WriteHeader(http.StatusUnauthorized)
				}
			}
		}
		diagpipe(t, "report", p.URL).want(exitFailed, "401")
		if text := diagpipe(t, "diagnose", strings.Replace(p.URL, "//", "//ops:hunter2@", 1)).want(0, "main.charge"); strings.Contains(text, "hunter2") {
			t.Errorf("the password is in:\n%s", text)
		}
	})
}

func TestCollectionsAreForcedOnlyWhileTheHeapGrows(t *testing.T) {
	for growth, want := range map[int64]int{0: 2, 8 << 20: 5} {
		heap, err := profile.ParseData(unpacked(t, "go1.26.heap.pb.gz"))
		if err != nil {
			t.Fatal(err)
		}
		const inUse = 3
		largest := slices.MaxFunc(heap.Sample, func(a, b *profile.Sample) int { return int(a.Value[inUse] - b.Value[inUse]) })
		w, forced := &pprofWatch{client: &client{onlyFindings: true}, length: 10 * time.Second, heaps: polled{route: "heap?gc=1"}}, 0
		for i := range 5 {
			if w.heaps.route == "heap?gc=1" {
				forced, largest.Value[inUse] = forced+1, largest.Value[inUse]+growth
			}
			var data bytes.Buffer
			_ = heap.Write(&data)
			w.heaps.last = unpackProfile(data.Bytes())
			w.heaps.answers, w.heaps.times = append(w.heaps.answers, nil), append(w.heaps.times, time.UnixMilli(int64(2500*i)))
			w.firstHeap = cmp.Or(w.firstHeap, w.heaps.last)
			w.chooseHeapRoute()
		}
		if forced != want {
			t.Errorf("a heap that grows by %d had %d collections, want %d", growth, forced, want)
		}
	}
}

func TestWatchingPprofDoesNotShowInTheAnswer(t *testing.T) {
	mux := http.NewServeMux()
	for name, route := range map[string]http.HandlerFunc{"": pprof.Index, "cmdline": pprof.Cmdline, "profile": pprof.Profile, "trace": pprof.Trace} {
		mux.Handle("/admin/pprof/"+name, route)
	}
	mux.Handle("/admin/pprof/goroutine", pprof.Handler("goroutine"))
	server := httptest.NewServer(mux)
	defer server.Close()
	text := diagpipe(t, "goroutines", server.URL+"/admin/pprof", "--seconds", "1", "-f", "json").want(0, filepath.Base(os.Args[0]), `"traced":true`, "TestWatchingPprof")
	if strings.Contains(text, "net/http/pprof.Trace") || strings.Contains(text, "runtime/pprof.") {
		t.Errorf("the watch shows in:\n%s", text)
	}
}
