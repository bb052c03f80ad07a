//go:build linux

package hosts

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/diagpipe/diagpipe/diag"
)

// bareHostVariable makes the test binary a service with no token, at the address that it holds.
const bareHostVariable = "DIAG_TEST_BARE_HOST"

// serveBareHost has two link previews, which fetch the service's own /info.
func serveBareHost(address string) error {
	listener, err := net.Listen(networkOf(address), address)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	diag.Mount(mux)
	mux.HandleFunc("/preview/go", func(w http.ResponseWriter, _ *http.Request) {
		if response, err := http.Get("http://" + address + infoPath); err == nil {
			defer response.Body.Close()
			_, _ = io.Copy(w, response.Body)
		}
	})
	mux.HandleFunc("/preview/curl", func(w http.ResponseWriter, _ *http.Request) {
		out, _ := exec.Command("curl", curlArguments(address, infoPath)...).Output()
		_, _ = w.Write(out)
	})
	return http.Serve(listener, mux)
}

const infoPath = "/debug/diag/info"

func startBareHost(t *testing.T, address string, as *syscall.Credential) string {
	cmd := exec.Command("/proc/self/exe") // which another user can run, whatever its folder
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), bareHostVariable+"="+address), &syscall.SysProcAttr{Credential: as}
	startProcess(t, cmd, address)
	return address
}

func curlArguments(address, path string) []string {
	if networkOf(address) == "unix" {
		return []string{"-sS", "--unix-socket", address, "http://localhost" + path}
	}
	return []string{"-sS", "http://" + address + path}
}

func curl(t *testing.T, address, path string) string {
	t.Helper()
	return run(t, ".", nil, tool(t, "curl"), curlArguments(address, path)...)
}

func wantAdmitted(t *testing.T, answer string) {
	t.Helper()
	if !strings.Contains(answer, "goVersion") {
		t.Errorf("not admitted: %.1000s", answer)
	}
}

func wantRefused(t *testing.T, answer, cause string) {
	t.Helper()
	if !strings.Contains(answer, cause) || !strings.Contains(answer, "DIAG_TOKEN=") || strings.Contains(answer, "goVersion") {
		t.Errorf("not refused for %q: %.1000s", cause, answer)
	}
}

func socketPath(t *testing.T) string { return filepath.Join(t.TempDir(), "s") }

// chromium returns a page's document once it has loaded.
func chromium(t *testing.T, url string) string {
	return run(t, ".", nil, "timeout", "120", tool(t, "chromium"), "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking",
		"--disable-component-update", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--user-data-dir="+t.TempDir(), "--dump-dom", url)
}

func TestThePersonGetsInWithNoToken(t *testing.T) {
	host, socket := startBareHost(t, freeAddress(t), nil), startBareHost(t, socketPath(t), nil)
	wantAdmitted(t, curl(t, host, infoPath))
	wantAdmitted(t, curl(t, socket, infoPath))
	wantAdmitted(t, chromium(t, "http://"+host+infoPath))
	if out := run(t, ".", []string{"PPROF_TMPDIR=" + t.TempDir()}, "go", "tool", "pprof", "-top", "http://"+host+"/debug/diag/pprof/goroutine"); !strings.Contains(out, "serveBareHost") {
		t.Errorf("go tool pprof gives %s", out)
	}
	if out := run(t, "../..", nil, "go", "run", "./cmd/diagpipe", "diagnose", "--seconds=0.2", host, "unix:"+socket); strings.Contains(out, "left out") {
		t.Errorf("diagpipe gives %s", out)
	}
}

func TestALinkPreviewIsRefused(t *testing.T) {
	host := startBareHost(t, freeAddress(t), nil)
	wantRefused(t, curl(t, host, "/preview/go"), "the service itself")
	wantRefused(t, curl(t, host, "/preview/curl"), "started by the service")
}

// socatAs runs socat under another name, so that only its sockets can give it away.
func socatAs(t *testing.T, name string, args ...string) *exec.Cmd {
	link := filepath.Join(t.TempDir(), name)
	if err := os.Symlink(tool(t, "socat"), link); err != nil {
		t.Fatal(err)
	}
	return exec.Command(link, args...)
}

// socatAddress spells an address for socat. verb is LISTEN or CONNECT.
func socatAddress(verb, address string) string {
	if networkOf(address) == "unix" {
		return "UNIX-" + verb + ":" + address
	}
	if host, port, _ := net.SplitHostPort(address); verb == "LISTEN" {
		return "TCP-LISTEN:" + port + ",reuseaddr,bind=" + host
	}
	return "TCP:" + address
}

func TestRelaysAreRefused(t *testing.T) {
	const cause = "a server, a proxy or a tunnel"
	for _, host := range []string{startBareHost(t, freeAddress(t), nil), startBareHost(t, socketPath(t), nil)} {
		for _, fork := range []string{"", ",fork"} {
			for _, front := range []string{freeAddress(t), socketPath(t)} {
				t.Run(fmt.Sprintf("socat%s %s to %s", fork, networkOf(front), networkOf(host)), func(t *testing.T) {
					// A connection to see whether it listens would use up a socat that does not fork.
					awaitLine(t, socatAs(t, "forwarder", "-d", "-d", socatAddress("LISTEN", front)+fork, socatAddress("CONNECT", host)), "listening on")
					wantRefused(t, curl(t, front, infoPath), cause)
				})
			}
		}
		upstream := host
		if networkOf(host) == "unix" {
			upstream = "unix:" + host
		}
		t.Run("socat behind a pipe to "+networkOf(host), func(t *testing.T) {
			front := freeAddress(t)
			inner := strings.ReplaceAll("socat - "+socatAddress("CONNECT", host), ":", `\:`)
			awaitLine(t, socatAs(t, "forwarder", "-d", "-d", socatAddress("LISTEN", front), "EXEC:"+inner+",pipes"), "listening on")
			wantRefused(t, curl(t, front, infoPath), cause)
		})
		t.Run("nginx http to "+networkOf(host), func(t *testing.T) {
			proxy := startNginx(t, fmt.Sprintf(`location / { proxy_pass http://%[1]s; proxy_set_header Host localhost; }
				location %[2]s { proxy_pass http://%[1]s; proxy_set_header Host localhost; proxy_http_version 1.1; }`, upstream, infoPath))
			wantRefused(t, curl(t, strings.TrimPrefix(proxy, "http://"), "/debug/diag/sessions"), "HTTP/1.0")
			wantRefused(t, curl(t, strings.TrimPrefix(proxy, "http://"), infoPath), cause)
		})
		t.Run("nginx stream to "+networkOf(host), func(t *testing.T) {
			const module = "/usr/lib/nginx/modules/ngx_stream_module.so"
			if _, err := os.Stat(module); err != nil && os.Getenv("CI") == "" {
				t.Skip(err)
			}
			dir, front := t.TempDir(), freeAddress(t)
			writeFile(t, filepath.Join(dir, "nginx.conf"), fmt.Sprintf(
				"load_module %s; daemon off; master_process off; pid pid; events {} stream { server { listen %s; proxy_pass %s; } }", module, front, upstream))
			startProcess(t, exec.Command(tool(t, "nginx"), "-e", "stderr", "-p", dir, "-c", "nginx.conf"), front)
			wantRefused(t, curl(t, front, infoPath), cause)
		})
	}
}

// awaitLine runs cmd until the test ends, and returns what it has printed up to a line that holds marker.
func awaitLine(t *testing.T, cmd *exec.Cmd, marker string) (printed string) {
	t.Helper()
	out, err := cmd.StdoutPipe()
	if cmd.Stderr = cmd.Stdout; err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if printed += lines.Text() + "\n"; strings.Contains(lines.Text(), marker) {
			return printed
		}
	}
	t.Fatalf("%v ended with: %s", cmd.Args, printed)
	return ""
}

func needRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("it takes root")
	}
}

func TestAServiceThatIsNotRoot(t *testing.T) {
	needRoot(t)
	host, front := startBareHost(t, freeAddress(t), &syscall.Credential{Uid: 4242, Gid: 4242}), freeAddress(t)
	as := func(id string) string {
		return run(t, "/", nil, tool(t, "setpriv"), append([]string{"--reuid", id, "--regid", id, "--clear-groups", "curl"}, curlArguments(host, infoPath)...)...)
	}
	wantAdmitted(t, as("4242"))
	wantRefused(t, as("4243"), "another user")
	awaitLine(t, socatAs(t, "forwarder", "-d", "-d", socatAddress("LISTEN", front), socatAddress("CONNECT", host)), "listening on")
	wantRefused(t, curl(t, front, infoPath), "sudo -u")
}

// Only what they print is needed to use them from outside their pid namespace, which is how macOS and Windows always are.
func TestTheExampleAndTheViewerInAContainer(t *testing.T) {
	needRoot(t)
	contained := func(args ...string) *exec.Cmd {
		return exec.Command(tool(t, "unshare"), append([]string{"--pid", "--fork", "--mount-proc", "--kill-child"}, args...)...)
	}
	if out, err := contained("true").CombinedOutput(); err != nil {
		t.Skipf("no namespaces here: %s", out)
	}
	dir := t.TempDir()
	run(t, "../..", nil, "go", "build", "-o", dir, "./examples/app", "./cmd/diagpipe")

	address := freeAddress(t)
	welcome := awaitLine(t, contained(dir+"/app", "-addr", address), "format=top")
	wantRefused(t, curl(t, address, infoPath), "pid namespace")
	line := regexp.MustCompile(`curl .*/sample.*`).FindString(welcome)
	if out := run(t, ".", nil, "sh", "-c", strings.Replace(line, "seconds=5", "seconds=0.3", 1)); !strings.Contains(out, "CPU") {
		t.Errorf("%s gives %s", line, out)
	}

	page := strings.TrimSpace(awaitLine(t, contained(dir+"/diagpipe", "view", "--no-browser", "../../testdata"), "http://"))
	wantAdmitted(t, run(t, ".", nil, "curl", "-sS", page+"info"))
	if document := chromium(t, page); !strings.Contains(document, "js/main.js") {
		t.Errorf("the browser shows %s", document)
	}
}
