package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/diagpipe/diagpipe/diag"
	"github.com/diagpipe/diagpipe/internal/pipe"
	"github.com/diagpipe/diagpipe/internal/serve/socket"
)

// The guard judges processes by their kin, so the test binary plays each part in a process of its own.
const partVariable = "DIAGPIPE_TEST_PART"

func init() {
	switch os.Getenv(partVariable) {
	case "command":
		main()
	case "host":
		playHost()
	case "caller":
		playCaller(os.Args[1], len(os.Args) > 2)
	default:
		return
	}
	os.Exit(0)
}

func part(ctx context.Context, name string, args ...string) *exec.Cmd {
	self, _ := os.Executable()
	cmd := exec.CommandContext(ctx, self, args...)
	cmd.Env = append(os.Environ(), partVariable+"="+name, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// playHost is a program with diag/auto, which does what each line of its input says.
func playHost() {
	diag.ServeSocket(pipe.Key{})
	fmt.Println("ready")
	var own *diag.Server
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		switch verb, arg, _ := strings.Cut(lines.Text(), " "); verb {
		case "hang":
			go lockTwice(new(sync.Mutex))
		case "mount":
			own = diag.Mount(http.NewServeMux(), diag.WithPrefix("/ops"), diag.WithoutHeapWalk(), diag.WithAuthorizer(func(*http.Request) error { select {} }))
		case "close":
			_ = own.Close()
		case "spawn":
			out, _ := part(context.Background(), "caller", arg).Output()
			fmt.Print(string(out))
		}
		fmt.Println("done")
	}
}

func lockTwice(mu *sync.Mutex) {
	for range 2 {
		mu.Lock()
	}
}

// playCaller prints the answer of a URL, or of the private socket of a pid.
func playCaller(target string, listens bool) {
	if listens {
		l, _ := net.Listen("tcp", "127.0.0.1:0")
		defer closeQuietly(l)
	}
	transport := new(http.Transport)
	if pid, err := strconv.Atoi(target); err == nil {
		p, _ := socket.Find(pid)
		target, transport.DialContext = "http://localhost/debug/diag/info", func(ctx context.Context, _, _ string) (net.Conn, error) { return p.Dial(ctx, "") }
	}
	resp, err := (&http.Client{Transport: transport}).Get(target)
	if err != nil {
		fmt.Print(err)
		return
	}
	_, _ = io.Copy(os.Stdout, resp.Body)
}

// running is a part that goes on beside the test.
type running struct {
	t      *testing.T
	cmd    *exec.Cmd
	in     io.Writer
	out    *bufio.Reader
	first  string // line of its output
	pid    string
	target string
}

func startPart(t *testing.T, cmd *exec.Cmd) *running {
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	var stderr transcript
	cmd.Stderr = &stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	r := &running{t: t, cmd: cmd, in: in, out: bufio.NewReader(out), pid: strconv.Itoa(cmd.Process.Pid)}
	first, err := r.out.ReadString('\n')
	if err != nil {
		_ = cmd.Wait()
		t.Fatalf("%v: %s", err, stderr.String())
	}
	r.first, r.target = strings.TrimSpace(first), "pid:"+r.pid
	return r
}

func startAutoHost(t *testing.T, variables ...string) *running {
	t.Parallel()
	temp, err := os.MkdirTemp("/tmp", "") // t.TempDir is too long
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(temp) })
	cmd := part(t.Context(), "host")
	cmd.Env = append(append(cmd.Env, "TMPDIR="+temp), variables...)
	return startPart(t, cmd)
}

// tell returns what a host printed for a line.
func (r *running) tell(line string) (printed string) {
	_, _ = fmt.Fprintln(r.in, line)
	for !strings.HasSuffix(printed, "done\n") {
		more, err := r.out.ReadString('\n')
		if printed += more; err != nil {
			r.t.Fatalf("%v after %q", err, printed)
		}
	}
	return printed
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("no %q in: %s", want, got)
	}
}

func callAs(t *testing.T, args ...string) string {
	out, _ := part(t.Context(), "caller", args...).Output()
	return string(out)
}

func TestAPIDIsATarget(t *testing.T) {
	h := startAutoHost(t)
	h.tell("hang")
	listed := regexp.MustCompile(`(?m)^` + h.pid + ` +diagpipe.test +/tmp/.*\.sock$`)
	if out := diagpipe(t, "ps").want(0); !listed.MatchString(out) {
		t.Errorf("ps lists:\n%s", out)
	}
	session := strings.TrimSpace(diagpipe(t, "sessions", "start", h.target, "--providers", "go.runtime,go.waits").want(0, h.target+"/sessions/"))
	diagpipe(t, "diagnose", " PID: "+h.pid, "--seconds", "2").want(0, "lockTwice", "diagpipe goroutines "+h.target+"\n")
	diagpipe(t, "goroutines", h.target, "--seconds", "0.1").want(0, "lockTwice")
	diagpipe(t, "sessions", "stop", session).want(0)
	diagpipe(t, "convert", session, "--format", "ndjson", "-o", "-").want(0, "go.runtime")
	diagpipe(t, "collect", h.target, "--duration", "100ms", "-o", filepath.Join(t.TempDir(), "a.nettrace")).want(0)

	_, _ = h.cmd.Process.Kill(), h.cmd.Wait()
	if out := diagpipe(t, "ps").want(0); listed.MatchString(out) {
		t.Errorf("ps lists the dead:\n%s", out)
	}
	diagpipe(t, "heap", h.target).want(exitFailed, "there is no process "+h.pid)
	diagpipe(t, "tail", "pid:"+strconv.Itoa(os.Getpid())).want(exitFailed, "diag/auto")
	for _, bad := range []string{"pid:", "pid:0", "pid:-1", "pid:shop", "pid:99999999999"} {
		diagpipe(t, "explain", bad).want(exitUsage, "pid:1234")
	}
}

func TestOnlyThePersonReachesTheSocketOrItsViewer(t *testing.T) {
	h := startAutoHost(t)
	view := startPart(t, part(t.Context(), "command", "view", h.target, "--no-browser"))
	_, address, _ := strings.Cut(view.first, "127.0.0.1") // without a token that it may have
	for _, way := range []string{h.pid, "http://localhost" + address + "info"} {
		wantText(t, callAs(t, way), `"pid":`+h.pid)
		wantText(t, callAs(t, way, "listening"), "a proxy or a tunnel")
		wantText(t, h.tell("spawn "+way), "started by the service")
	}

	wantText(t, callAs(t, "http://localhost"+address), "<title>")
	session := strings.TrimSpace(diagpipe(t, "sessions", "start", h.target, "--providers", "go.runtime").want(0))
	events := "ws://localhost" + address + strings.TrimPrefix(session, h.target+"/") + "/events"
	conn, _, err := websocket.DefaultDialer.Dial(events, http.Header{"Origin": {"http://localhost" + strings.TrimSuffix(address, "/")}})
	if err != nil {
		t.Fatal(err)
	}
	defer closeQuietly(conn)
	if _, message, err := conn.ReadMessage(); err != nil || len(message) == 0 {
		t.Errorf("got %q, %v", message, err)
	}
	if _, resp, _ := websocket.DefaultDialer.Dial(events, http.Header{"Origin": {"http://other.example"}}); resp == nil || resp.StatusCode != http.StatusForbidden {
		t.Errorf("another origin got %v", resp)
	}
	_, _ = h.cmd.Process.Kill(), h.cmd.Wait()
	wantText(t, callAs(t, "http://localhost"+address+"info"), "may have ended")
}

func TestTheSocketTakesTheToken(t *testing.T) {
	h := startAutoHost(t, "DIAG_TOKEN="+testToken)
	wantText(t, callAs(t, h.pid), "needs a token")
	cmd := part(t.Context(), "command", "view", h.target, "--no-browser") // here, it would make a relay of the other tests
	cmd.Env = append(cmd.Env, "DIAG_TOKEN="+testToken)
	v := &viewer{&invocation{t: t}, startPart(t, cmd).first}
	v.ask("GET /info", http.StatusOK, `"pid":`+h.pid)
	wantText(t, callAs(t, v.url+"info"), "needs a token")
}

func TestTheSocketLeadsToTheHostsOwnServer(t *testing.T) {
	dir := t.TempDir()
	output, box := filepath.Join(dir, "start.nettrace"), filepath.Join(dir, "box")
	writeFile(t, output, []byte("the last run's"))
	h := startAutoHost(t, "DIAG_OUTPUT="+output, "DIAG_PROVIDERS=go.runtime", "DIAG_BLACKBOX="+box)
	for _, step := range []string{"nothing", "mount"} {
		h.tell(step)
		eventually(t, "both recordings", func() bool {
			list := diagpipe(t, "sessions", h.target).want(0)
			return strings.Contains(list, "start-up") && strings.Contains(list, "black box")
		})
	}
	diagpipe(t, "heap", h.target).want(exitFailed, "WithoutHeapWalk")

	h.tell("close")
	diagpipe(t, "sessions", h.target).want(0, "has no sessions")
	diagpipe(t, "heap", h.target).want(exitFailed, "WithoutHeapWalk")
	diagpipe(t, "convert", output, "--format", "ndjson", "-o", "-").want(0, "go.runtime")
	wantText(t, string(readFile(t, filepath.Join(dir, "start.previous.nettrace"))), "the last run's")
	if runs, _ := os.ReadDir(box); len(runs) > 0 {
		t.Errorf("after Close, the black box has %v", runs)
	}
}
