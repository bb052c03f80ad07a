package analysis_test

import (
	"context"
	"io"
	"net"
	"net/rpc"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
)

// report explains the requests of the rig's session that a query chooses.
func (r *rig) report(query string) *render.Report {
	r.Helper()
	return decode[render.Report](r, r.get("/explain?format=json&"+query))
}

// dialEcho connects to a server that answers each byte after that many milliseconds.
func dialEcho(t *testing.T) net.Conn {
	return dialServer(t, func(conn net.Conn) {
		for b := make([]byte, 1); ; _, _ = conn.Write(b) {
			if _, err := conn.Read(b); err != nil {
				return
			}
			time.Sleep(time.Duration(b[0]) * time.Millisecond)
		}
	})
}

func dialServer(t *testing.T, serve func(net.Conn)) net.Conn {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	server, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	go serve(server)
	t.Cleanup(func() { _, _ = client.Close(), server.Close() })
	return client
}

// query is the helper that every call goes through, as in most data layers.
func query(conn net.Conn, milliseconds byte) {
	b := []byte{milliseconds}
	_, _ = conn.Write(b)
	_, _ = io.ReadFull(conn, b)
}

func loadItems(conn net.Conn) {
	for range 40 {
		query(conn, 5)
	}
}

func loadUser(conn net.Conn, milliseconds byte)    { query(conn, milliseconds) }
func loadReviews(conn net.Conn, milliseconds byte) { query(conn, milliseconds) }

func TestCausesBehindOneHelperAreToldApart(t *testing.T) {
	t.Parallel()
	r, conn := newRig(t), dialEcho(t)
	var handle func()
	r.handle("/helper", func(context.Context, uint64) { handle() })
	r.record("@request,go.sched")
	ids := map[string]uint64{}
	for name, work := range map[string]func(){
		"loadItems":   func() { loadItems(conn) },
		"loadUser":    func() { loadUser(conn, 250); loadReviews(conn, 0) },
		"loadReviews": func() { loadUser(conn, 0); loadReviews(conn, 250) },
	} {
		handle = work
		ids[name] = r.hit("/helper")
	}
	report := r.report("route=/helper")
	for name, id := range ids {
		i := slices.IndexFunc(report.Groups, func(g *render.Group) bool { return g.Slowest.Request.ID == id })
		if i < 0 {
			t.Fatalf("%s has no group of its own:\n%s", name, r.get("/explain?route=/helper"))
		}
		g := report.Groups[i]
		r.wantText(g.Summary, "query (remote_test.go:", "called by analysis_test."+name)
		if repeated := g.Cause.Pattern == rules.NPlusOne; repeated != (name == "loadItems") || repeated && g.Cause.Count != 40 ||
			g.Cause.Kind != model.Network || g.Minor || !slices.Equal(g.Routes, []string{"GET /helper"}) {
			t.Errorf("%s, with %d round trips, on %v: %s", name, g.Cause.Count, g.Routes, g.Summary)
		}
	}
	r.wantText(r.text(ids["loadItems"]), "40 round trips", "N+1")
}

type Napper struct{}

func (Napper) Nap(d time.Duration, _ *bool) error { time.Sleep(d); return nil }

func askNapper(client *rpc.Client) { _ = client.Call("Napper.Nap", pause, new(bool)) }

// net/rpc reads its connection on a goroutine of its own, as many drivers do.
func TestLibraryWithAReaderInsideAChild(t *testing.T) {
	t.Parallel()
	server := rpc.NewServer()
	if err := server.Register(Napper{}); err != nil {
		t.Fatal(err)
	}
	r, client := newRig(t), rpc.NewClient(dialServer(t, func(conn net.Conn) { server.ServeConn(conn) }))
	r.handle("/rpc", func(context.Context, uint64) {
		var wg sync.WaitGroup
		wg.Go(quickChild)
		wg.Go(func() { askNapper(client) })
		wg.Wait()
	})
	r.record("@request,go.sched")
	id := r.hit("/rpc")
	e := r.explain(id)
	if e.Cause.Library != "net/rpc" || e.Cause.Guess || !blames(e, "askNapper", 0) {
		t.Errorf("%+v", e.Cause)
	}
	r.wantText(e.Cause.Summary, "waited for an RPC server (net/rpc), from analysis_test.askNapper (remote_test.go:")
	if text := r.text(id); !strings.Contains(text, "rpc.(*Client).Call (and ") || strings.Contains(text, "net/http") {
		t.Errorf("the stacks are not folded:\n%s", text)
	}
}
