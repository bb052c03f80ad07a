package planted_test

import (
	"bufio"
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/diag/diagsql"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
)

// The child's peers are servers in another child. It finds each one's address, and its folder, in a variable of that name.
var peerNames = []string{"BODY", "TRANSPORT", "ROWS", "HOLDS", "RAW", "CHURN", "HANG", "SOUND", "POOL"}

func peerURL(name string) string { return "http://" + os.Getenv(name) }

func servePeers(a app) {
	address := map[string]string{}
	for _, name := range peerNames {
		address[name] = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if name == "HANG" {
				<-r.Context().Done()
			}
			_, _ = w.Write(make([]byte, 8<<10))
		})).Listener.Addr().String()
	}
	a.mux.HandleFunc("/peers", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(address) })
}

// startPeers returns the variables for a child, and the addresses in them.
func startPeers(t *testing.T) (env []string, address map[string]string) {
	address = map[string]string{"FOLDER": t.TempDir()}
	host{t, strings.TrimSuffix(startHost(t, nil, "peers").url, "/debug/diag")}.decode("GET", "/peers", &address)
	for name, value := range address {
		env = append(env, name+"="+value)
	}
	return env, address
}

func drain(resp *http.Response, err error) {
	if err == nil {
		_, _ = io.Copy(io.Discard, resp.Body)
		_ = resp.Body.Close()
	}
}

func readWholeBody(c *http.Client, url string) { drain(c.Get(url)) } //nolint:bodyclose // drain does

func checkStatusOnly(c *http.Client, url string) bool {
	resp, err := c.Get(url) //nolint:bodyclose // the planted fault
	return err == nil && resp.StatusCode == http.StatusOK
}

func callWithOwnTransport() {
	drain((&http.Client{Transport: &http.Transport{}}).Get(peerURL("TRANSPORT"))) //nolint:bodyclose // drain does
}

var noKeepAlives = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func callWithoutKeepAlive() { drain(noKeepAlives.Get(peerURL("CHURN"))) } //nolint:bodyclose // drain does

func callSilentPeer(http.ResponseWriter, *http.Request) { drain(client.Get(peerURL("HANG"))) } //nolint:bodyclose // drain does

func dialAndForget() {
	if c, err := net.Dial("tcp", os.Getenv("RAW")); err == nil {
		runtime.KeepAlive(c)
	}
}

func upgradeAndForget(w http.ResponseWriter, _ *http.Request) {
	if c, _, err := http.NewResponseController(w).Hijack(); err == nil {
		_, _ = io.WriteString(c, "HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
	}
}

func pipeAndForget() {
	if _, w, err := os.Pipe(); err == nil {
		runtime.KeepAlive(w)
	}
}

// copyUpload closes the file that it reads, and not the one that it writes.
func copyUpload() {
	from, _ := os.Open(os.DevNull)
	defer from.Close()
	to, _ := os.CreateTemp(os.Getenv("FOLDER"), "upload-*.tmp")
	_, _ = io.Copy(to, from)
}

func useFilesWell() {
	folder := os.Getenv("FOLDER")
	_, _ = os.ReadFile(filepath.Join(folder, "missing"))
	_ = os.WriteFile(filepath.Join(folder, "state"), nil, 0o600)
	_, _ = os.ReadDir(os.TempDir() + "/missing")
	if f, err := os.Open(filepath.Join(folder, "state")); err == nil {
		time.AfterFunc(20*time.Millisecond, func() { _ = f.Close() })
	}
}

// wireDriver is a database driver with a socket for each connection, and a round trip for each query.
type wireDriver struct {
	driver.Driver
	address string
}

func (d wireDriver) Connect(context.Context) (driver.Conn, error) {
	c, err := net.Dial("tcp", d.address)
	return wireConn{socket: c, replies: bufio.NewReader(c)}, err
}

type wireConnector struct{ wireDriver }

func (c wireConnector) Driver() driver.Driver { return c.wireDriver }

type wireConn struct {
	driver.Conn
	socket  net.Conn
	replies *bufio.Reader
}

func (c wireConn) Close() error { return c.socket.Close() }

func (c wireConn) QueryContext(context.Context, string, []driver.NamedValue) (driver.Rows, error) {
	_, _ = io.WriteString(c.socket, "GET / HTTP/1.1\r\nHost: db\r\n\r\n")
	resp, err := http.ReadResponse(c.replies, nil) //nolint:bodyclose // drain does
	drain(resp, err)
	return wireRows{}, err
}

type wireRows struct{}

func (wireRows) Columns() []string         { return nil }
func (wireRows) Close() error              { return nil }
func (wireRows) Next([]driver.Value) error { return nil }

func firstRowOnly(db *sql.DB) {
	if rows, err := db.Query("SELECT id FROM orders"); err == nil { //nolint:rowserrcheck,sqlclosecheck // the planted fault
		rows.Next()
	}
}

func closeRows(db *sql.DB) {
	if rows, err := db.Query("SELECT id FROM users"); err == nil { //nolint:rowserrcheck // none are read
		_ = rows.Close() //nolint:sqlclosecheck // nothing comes between
	}
}

// regularly keeps its pace however long each takes, as outside clients do.
func regularly(pace time.Duration, do func()) {
	go func() {
		for range time.Tick(pace) {
			go do()
		}
	}()
}

// inRequests returns a plant that does something about 30 times a second, out of step with the others.
func inRequests(path string, do func()) func(app) {
	return func(a app) {
		a.mux.HandleFunc(path, func(http.ResponseWriter, *http.Request) { do() })
		regularly(time.Duration(23+2*len(path))*time.Millisecond, func() { a.get(path) })
	}
}

func queryTwice(address string, wrap func(driver.Connector) driver.Connector) func() {
	db := sql.OpenDB(wrap(wireConnector{wireDriver{address: address}}))
	return func() {
		closeRows(db) // this makes the connections
		firstRowOnly(db)
	}
}

// leakInTurn has five leaks that have gone on for long. Lines that connect at the same moment
// cannot be told apart, and on a busy machine timers of their own would fire together.
func leakInTurn(a app) {
	pause := time.Duration(0)
	leaks := []func(){callWithOwnTransport, dialAndForget, copyUpload, queryTwice(os.Getenv("ROWS"), func(c driver.Connector) driver.Connector { return c }), func() {
		readWholeBody(client, peerURL("BODY")) // this makes the connections
		checkStatusOnly(client, peerURL("BODY"))
	}}
	leak := func(http.ResponseWriter, *http.Request) {
		for _, do := range leaks {
			do()
			time.Sleep(pause)
		}
	}
	for range 100 {
		leak(nil, nil)
	}
	pause = 5 * time.Millisecond
	a.serve("/leak", 1, 0, leak)
}

func init() {
	const pace = 40 * time.Millisecond
	maps.Copy(plants, map[string]func(app){
		"peers":          servePeers,
		"no collections": func(app) { debug.SetGCPercent(-1) },
		"collections":    func(app) { every(700*time.Millisecond, runtime.GC) },
		"under way":      func(app) { time.Sleep(time.Second) },
		"leaks in turn":  leakInTurn,
		"raw":            inRequests("/raw", dialAndForget),
		"raw too":        func(app) { regularly(pace/2, dialAndForget) },
		"file":           inRequests("/upload", copyUpload),
		"pipes":          inRequests("/pipes", pipeAndForget),
		"hijack": func(a app) {
			a.mux.HandleFunc("/socket", upgradeAndForget)
			regularly(pace*2/3, func() { a.get("/socket") })
		},
		"churn": inRequests("/churn", callWithoutKeepAlive),
		"holds": func(a app) {

			inRequests("/stock", queryTwice(os.Getenv("HOLDS"), func(c driver.Connector) driver.Connector { return diagsql.Wrap(c) }))(a)

		},
		"hang": func(a app) { a.serve("/hang", 3, 0, callSilentPeer) },

		"sound calls":       inRequests("/sound", func() { readWholeBody(client, peerURL("SOUND")) }),
		"short-lived files": func(app) { every(5*time.Millisecond, useFilesWell) },
		"a pool that fills": func(app) {
			db := sql.OpenDB(wireConnector{wireDriver{address: os.Getenv("POOL")}})
			every(pace, func() {
				if c, err := db.Conn(context.Background()); err == nil {
					every(300*time.Millisecond, func() { _ = c.QueryRowContext(context.Background(), "SELECT 1").Scan() })
				}
			})
		},
	})
}

// record returns the path of a session of three seconds. Unlike a live answer, one about that is never cut short on a busy machine.
func (h host) record(providers string) string {
	var session struct{ ID string }
	h.decode("POST", "/sessions?providers=go.descriptors:::interval=200ms"+providers, &session)
	h.call("GET", "/trace?duration=3s&format=ndjson&providers=go.log") // passes the time
	h.call("POST", "/sessions/"+session.ID+"/stop")
	return "/sessions/" + session.ID
}

const withTrace = ",@request,@call,go.sched,go.goroutines:::interval=200ms"

func ofKinds(r *render.Diagnosis, kinds ...string) []*render.Finding {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f *render.Finding) bool { return !slices.Contains(kinds, f.Kind) })
}

func wantCulprit(t *testing.T, r *render.Diagnosis, kind, function string, phrases ...string) {
	t.Helper()
	if i := wantFinding(t, r, kind, append(phrases, function+" (")...); i >= 0 && !strings.HasSuffix(r.Findings[i].Culprits[0].Func, function) {
		t.Errorf("the first culprit of %q is %v", r.Findings[i].Summary, r.Findings[i].Culprits[0])
	}
}

func TestEachLeakOfDescriptorsIsToldOnceWithItsLine(t *testing.T) {
	t.Parallel()
	env, at := startPeers(t)
	h := startHost(t, env, "no collections", "leaks in turn", "sound calls", "short-lived files", "under way")
	var report render.DescriptorReport
	session := h.record(withTrace)
	h.decode("GET", session+"/descriptors?format=json", &report)
	r := h.diagnose(session + "/diagnose?format=json")
	wantCulprit(t, r, "descriptors", "checkStatusOnly", "body", at["BODY"])
	wantCulprit(t, r, "descriptors", "callWithOwnTransport", "http.Transport", at["TRANSPORT"])
	wantCulprit(t, r, "descriptors", "dialAndForget", at["RAW"])
	wantCulprit(t, r, "descriptors", "firstRowOnly", "rows", at["ROWS"])
	wantCulprit(t, r, "descriptors", "copyUpload", "/upload-*.tmp")
	if told := ofKinds(r, "descriptors", "connection-churn", "goroutine-growth"); len(told) != 5 {
		t.Errorf("5 faults have %d findings", len(told))
	}

	var text strings.Builder
	_ = report.WriteText(&text)
	t.Log(text.String())
	// On a busy machine, the connections of the child's own clients may grow too.
	own := h.url[strings.LastIndex(h.url, ":"):strings.Index(h.url, "/debug")]
	for i, g := range slices.DeleteFunc(report.Groups, func(g *render.DescriptorGroup) bool { return strings.HasSuffix(g.Name, own) || g.Name == at["SOUND"] }) {
		if leaks := i < 5; leaks != (g.OpenedBy != nil) || leaks && (!g.Growing || g.Growth < 8 || g.Count <= g.Growth) {
			t.Errorf("group %d is %+v", i, g)
		}
	}
}

func TestDroppedFilesHeldConnectionsAndASilentPeer(t *testing.T) {
	t.Parallel()
	env, at := startPeers(t)
	h := startHost(t, env, "collections", "file", "holds", "hang", "sound calls", "under way")
	r := h.diagnose(h.record(withTrace) + "/diagnose?format=json")
	wantCulprit(t, r, "descriptors", "copyUpload", "garbage collector closed")
	wantCulprit(t, r, "descriptors", "firstRowOnly", "keeps a connection of its pool", at["HOLDS"])
	wantFinding(t, r, "stuck", "callSilentPeer", "go to "+at["HANG"]+", whose")
}

func TestClientsThatHaveGoneAndPipes(t *testing.T) {
	t.Parallel()
	h := startHost(t, []string{"FOLDER=" + t.TempDir()}, "no collections", "hijack", "pipes", "short-lived files", "under way")
	r := h.diagnose(h.record(withTrace) + "/diagnose?format=json")
	wantCulprit(t, r, "descriptors", "upgradeAndForget", "from clients on :", "The peer has closed")
	wantCulprit(t, r, "descriptors", "pipeAndForget", "pipes")
}

func TestChurnNamesItsPeerAndItsLine(t *testing.T) {
	t.Parallel()
	env, at := startPeers(t)
	h := startHost(t, env, "churn", "under way")
	wantCulprit(t, h.diagnose(h.record(withTrace)+"/diagnose?format=json"), "connection-churn", "callWithoutKeepAlive", "connects to "+at["CHURN"])
}

func TestSoundUseOfDescriptorsStaysSilent(t *testing.T) {
	t.Parallel()
	env, _ := startPeers(t)
	h := startHost(t, env, "sound calls", "short-lived files", "a pool that fills", "under way")
	ctx, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	clients.Go(func() { // one that stays and one that goes, over and over
		for page := strings.TrimSuffix(h.url, "/debug/diag") + "/sound"; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			staying := &http.Client{Transport: &http.Transport{}}
			t.Cleanup(staying.CloseIdleConnections)
			readWholeBody(staying, page)
			readWholeBody(noKeepAlives, page)
		}
	})
	session := h.record(withTrace)
	stop()
	clients.Wait()
	r := h.diagnose(session + "/diagnose?format=json")
	// The pool's workers do pile up.
	for _, f := range ofKinds(r, "descriptors", "connection-churn", "goroutine-growth") {
		if !strings.Contains(f.Summary, "asleep") {
			t.Errorf("a false alarm of the kind %s: %s", f.Kind, f.Summary)
		}
	}
	if !slices.Contains(r.Checked, "descriptors") || !slices.Contains(r.Checked, "connection-churn") {
		t.Errorf("only %v were checked", r.Checked)
	}
}

func TestWithoutTheTraceDescriptorsHaveNoLine(t *testing.T) {
	t.Parallel()
	env, at := startPeers(t)
	h := startHost(t, env, "no collections", "raw", "raw too", "churn", "under way")
	r := h.diagnose(h.record("") + "/diagnose?format=json")
	if i := wantFinding(t, r, "descriptors", at["RAW"]); i >= 0 && (len(r.Findings[i].Culprits) > 0 || !strings.Contains(r.Findings[i].Advice, "go.sched")) {
		t.Errorf("the finding is %+v", r.Findings[i])
	}
	if !slices.ContainsFunc(r.Unknown, func(u render.Unknown) bool {
		return u.Kind == "connection-churn" && strings.Contains(u.Reason, "go.sched")
	}) {
		t.Errorf("it does not say that it cannot tell churn: %v", r.Unknown)
	}
	if text := h.call("GET", "/descriptors?seconds=1.5"); !strings.Contains(text, "to "+at["RAW"]+"  [growing") {
		t.Errorf("the live descriptors are:\n%s", text)
	}
}
