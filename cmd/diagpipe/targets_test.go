package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
	"github.com/diagpipe/diagpipe/internal/store/file"
)

// lookUpInTests knows two names, whose addresses are all loopback.
func lookUpInTests(_ context.Context, _, host string) ([]netip.Addr, error) {
	one, two := netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("127.0.0.2")
	if ips := map[string][]netip.Addr{"shop.test": {two, one, two}, "one.test": {one}}[host]; ips != nil {
		return ips, nil
	}
	return nil, errors.New("no such host")
}

// replicas serves shop.test on one port of both its addresses, and keeps the Host headers that come.
func replicas(t *testing.T) (url string, hosts *sync.Map) {
	t.Chdir(t.TempDir())
	hosts, port := new(sync.Map), "0"
	for _, ip := range []string{"127.0.0.2", "127.0.0.1"} {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", ip+":"+port)
		if err != nil {
			t.Skipf("two loopback addresses do not share a port here: %v", err)
		}
		_, port, _ = net.SplitHostPort(listener.Addr().String())
		mux := http.NewServeMux()
		d := diag.Mount(mux, diag.WithToken(testToken))
		server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			hosts.Store(r.Host, true)
			mux.ServeHTTP(w, r)
		})}}
		server.Start()
		t.Cleanup(func() {
			_ = d.Close()
			server.Close()
		})
	}
	return "shop.test:" + port, hosts
}

func TestEveryAddressOfAName(t *testing.T) {
	url, hosts := replicas(t)
	port := strings.TrimPrefix(url, "shop.test")
	both := []string{"127.0.0.1" + port, "127.0.0.2" + port}
	d := decode[render.FleetDiagnosis](t, []byte(diagpipe(t, "diagnose", url, "--all-addresses", "--seconds", "0.3", "-f", "json").want(0)))
	if len(d.Hosts) != 2 || d.Hosts[0].Name != both[0] || d.Hosts[1].Name != both[1] || d.Hosts[1].Report == nil || d.Hosts[1].Process.PID == 0 {
		t.Errorf("got %+v", d.Hosts)
	}
	diagpipe(t, "report", url, "--allAddresses", "--seconds", "0.1").want(0, both[0]+": CPU time of", both[1]+": CPU time of")
	diagpipe(t, "explain", url, "--allAddresses", "--seconds", "0.1").want(0, both...)
	diagpipe(t, "collect", url, "--allAddresses", "--seconds", "0.1", "--providers", "Shop", "-o", "a.nettrace").want(0, both[1]+": Wrote")
	wantFiles(t, "a_127_0_0_1_"+port[1:]+".nettrace", "a_127_0_0_2_"+port[1:]+".nettrace")
	for host := range hosts.Range {
		if host != url {
			t.Errorf("a request came for the host %s", host)
		}
	}
	diagpipe(t, "diagnose", "unknown.test:1", "--allAddresses").want(exitFailed, "unknown.test has no address")
}

func TestEveryAddressKeepsTheNameForTLS(t *testing.T) {
	names := make(chan string, 1)
	server := httptest.NewUnstartedServer(nil)
	server.TLS = &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		names <- hello.ServerName
		return nil, nil
	}}
	server.StartTLS()
	defer server.Close()
	diagpipe(t, "diagnose", strings.Replace(server.URL, "127.0.0.1", "one.test", 1), "--allAddresses").want(exitFailed, "certificate", "one.test")
	if name := <-names; name != "one.test" {
		t.Errorf("the handshake was for %q", name)
	}
}

func TestSeveralGoOnWhenOneFails(t *testing.T) {
	server := serve(t)
	foreign := httptest.NewServer(http.NotFoundHandler())
	defer foreign.Close()
	name := strings.TrimPrefix(foreign.URL, "http://")
	for _, command := range []string{"diagnose", "report", "explain"} {
		if out := diagpipe(t, command, foreign.URL, server.URL, "--seconds", "0.1").want(0, name+" is left out"); !strings.Contains(out, name) || !strings.Contains(out, "(pid ") {
			t.Errorf("the answer of %s does not name both targets:\n%s", command, out)
		}
		diagpipe(t, command, foreign.URL, "absent.nettrace").want(exitFailed, name, "absent.nettrace", "all 2 targets failed")
	}
	diagpipe(t, "collect", foreign.URL, server.URL, server.URL+"/", "--seconds", "0.1", "-o", "out/").want(exitFailed, "is the same server", "the others are saved")
	if saved, _ := filepath.Glob("out/*"); len(saved) != 1 || !strings.HasSuffix(saved[0], ".nettrace") {
		t.Errorf("saved %q", saved)
	}
	diagpipe(t, "collect", server.URL, foreign.URL, "-o", "-").want(exitUsage, "standard output")
}

func TestDiagnoseAndGoroutinesOnEachKindOfTarget(t *testing.T) {
	server := serve(t)
	session := strings.TrimSpace(diagpipe(t, "sessions", server.URL, "start", "--providers", "go.runtime,go.goroutines").want(0))
	for _, command := range []string{"diagnose", "goroutines", "descriptors"} {
		diagpipe(t, command, server.URL+"/debug/diag/"+command, "--seconds", "0.2").want(0, "(pid ")
		diagpipe(t, command, session+"/"+command, "--last", "1m", "--format", "json").want(0, `"process":{"pid"`)
		diagpipe(t, command, session, "--seconds", "1").want(exitUsage, "use --last")
		diagpipe(t, command, server.URL, "--last", "1s").want(exitUsage, "use --seconds")
		diagpipe(t, command, server.URL, "--seconds", "0").want(exitUsage, "more than 0")
	}
	diagpipe(t, "convert", session, "-o", "a.nettrace").want(0)
	diagpipe(t, "goroutines", "a.nettrace").want(0, "goroutines", "(pid ")
	diagpipe(t, "descriptors", "a.nettrace").want(0, "Cannot tell which descriptors", "go.descriptors")
	diagpipe(t, "counters", session).want(0, "goroutines")

	golden := goldenFile("1-capture")
	report := decode[render.Diagnosis](t, []byte(diagpipe(t, "diagnose", golden, "--format=json").want(0)))
	if len(report.Findings) == 0 || !strings.HasPrefix(report.Findings[0].Command, "diagpipe ") {
		t.Fatalf("got %+v", report)
	}
	start(t, bytes.NewReader(readFile(t, golden)), "diagnose", "-").want(0, report.Summary)
	diagpipe(t, "diagnose", golden, "--last", "soon").want(exitUsage, "soon")
}

func TestCommandsReadFilesAndFolders(t *testing.T) {
	server := serve(t)
	diagpipe(t, "collect", server.URL, "--providers", "go.runtime:::interval=20ms,go.heap", "--seconds", "0.2", "-o", "a.nettrace").want(0)
	for _, path := range []string{"a.nettrace", "."} {
		diagpipe(t, "counters", path).want(0, "sched p99", "(pid ")
		diagpipe(t, "counters", path, "--last", "1m", "-f", "csv").want(0, "time,provider,name,value")
		diagpipe(t, "sessions", path).want(0, "go.runtime", "(pid ")
		diagpipe(t, "heap", path).want(0, "Live memory of")
		diagpipe(t, "tail", path).want(0, "go.runtime/Counters")
		diagpipe(t, "diagnose", path).want(0, "(pid ")
	}
	diagpipe(t, "counters", "a.nettrace", "--to", "2001-01-01T00:00:00Z").want(exitFailed, "has no counters")
	diagpipe(t, "counters", "a.nettrace", "--interval", "1s").want(exitUsage, "use --last")
	diagpipe(t, "counters", "absent.nettrace").want(exitFailed, "absent.nettrace: no such file")
	diagpipe(t, "sessions", "a.nettrace", "delete").want(exitUsage, "needs a server")
}

func TestJoinedEmptyAndCutFilesAreNeverPassedOver(t *testing.T) {
	t.Chdir(t.TempDir())
	data := readFile(t, goldenFile("1-capture"))
	writeFile(t, "joined.nettrace", slices.Concat(data, data))
	writeFile(t, "empty.nettrace", nil)
	writeFile(t, "cut.nettrace", data[:len(data)-100])
	for _, command := range []string{"explain", "diagnose", "goroutines", "view", "counters"} {
		diagpipe(t, command, "joined.nettrace").want(exitFailed, fmt.Sprintf("head -c %d", len(data)))
		diagpipe(t, command, "empty.nettrace").want(exitFailed, "is empty")
	}
	diagpipe(t, "explain", "cut.nettrace").want(0, "warning: cut.nettrace", "cut short")
	diagpipe(t, "diff", "cut.nettrace", "empty.nettrace").want(exitFailed, "is empty")
}

// onHost is a reading that claims to come from another machine.
type onHost struct {
	event.Reader
	host string
}

func (r onHost) Info() event.Info {
	info := r.Reader.Info()
	info.Process.Host = r.host
	return info
}

// copyToHost saves a golden recording as that of a replica.
func copyToHost(t *testing.T, golden, host string) {
	r, err := file.NewReader(t.Context(), golden, bytes.NewReader(readFile(t, goldenFile(golden))), file.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var saved bytes.Buffer
	if err := nettrace.Write(&saved, onHost{r, host}); err != nil {
		t.Fatal(err)
	}
	writeFile(t, host, saved.Bytes())
}

func TestReplicasAreMerged(t *testing.T) {
	t.Chdir(t.TempDir())
	copyToHost(t, "1-capture", "a")
	copyToHost(t, "1-capture", "b")
	copyToHost(t, "1-lost", "c")

	alone := decode[render.Diagnosis](t, []byte(diagpipe(t, "diagnose", "a", "-f", "json").want(0)))
	merged := decode[render.FleetDiagnosis](t, []byte(diagpipe(t, "diagnose", "a", "b", "-f", "json").want(0, "On all 2 hosts")))
	if len(merged.Findings) != len(alone.Findings) || !slices.Equal(merged.Findings[0].Hosts, []string{"a", "b"}) {
		t.Errorf("%d findings became %+v", len(alone.Findings), merged.Findings)
	}
	diagpipe(t, "diagnose", "a", "b", "c").want(0, "On all 2 hosts (c could not be checked;", "on b)", "(only on c, 1 of 3 hosts)")
	diagpipe(t, "diagnose", "c", "a").want(0, "On a (c could not be checked): "+alone.Summary)

	one := decode[render.Report](t, []byte(diagpipe(t, "explain", "a", "--format", "json").want(0, `"host":"a"`)))
	two := decode[render.Report](t, []byte(diagpipe(t, "explain", "a", "b", "--format", "json").want(0)))
	if len(two.Groups) != len(one.Groups) || two.Groups[0].Count != 2*one.Groups[0].Count {
		t.Errorf("%d groups became %d, and the first's %d requests %d", len(one.Groups), len(two.Groups), one.Groups[0].Count, two.Groups[0].Count)
	}
	diagpipe(t, "explain", "a").want(0, "on a)")
	diagpipe(t, "explain", "a", fmt.Sprint(one.Groups[0].Slowest.Request.ID)).want(0, "on a)")
	diagpipe(t, "explain", "a", "b", "c").want(0, "On 2 of 3 hosts, all but shop (c)", "on c)")
}

func TestDiffOfRealRecordings(t *testing.T) {
	t.Chdir(t.TempDir())
	var broken atomic.Bool
	mux := http.NewServeMux()
	d := diag.Mount(mux, diag.WithToken(testToken))
	defer closeQuietly(d)
	mux.HandleFunc("GET /hats", func(w http.ResponseWriter, _ *http.Request) {
		if broken.Load() {
			hoard = make([]byte, 2<<20)
			time.Sleep(time.Millisecond)
			w.WriteHeader(http.StatusBadGateway)
		}
	})
	server := httptest.NewServer(diag.Middleware(mux))
	defer server.Close()
	for _, name := range []string{"before", "after"} {
		broken.Store(name == "after")
		session := strings.TrimSpace(diagpipe(t, "sessions", server.URL, "start", "--providers", "go.http,go.heap,go.cpu").want(0))
		for range 50 {
			(&viewer{&invocation{t: t}, server.URL + "/"}).ask("GET /hats", map[string]int{"before": 200, "after": 502}[name])
		}
		runtime.GC() // a portable build counts an allocation two collections late
		runtime.GC()
		diagpipe(t, "sessions", session, "stop").want(0)
		diagpipe(t, "convert", session, "-o", name+".nettrace").want(0)
	}
	diagpipe(t, "diff", "before.nettrace", "after.nettrace").want(0,
		"Allocation per request in ", "TestDiffOfRealRecordings.func1 (targets_test.go:", "GET /hats: its share of failures rose from 0.0% to 100.0%")
	diagpipe(t, "diff", "after.nettrace", "after.nettrace", "--format", "json").want(0, `"summary":"Nothing changed`, `"per":"request"`)
	diagpipe(t, "diff", "after.nettrace", goldenFile("1-capture")).want(0, "has no alloc samples")
	diagpipe(t, "diff", server.URL, server.URL).want(exitUsage, "one server")
}

var hoard []byte
