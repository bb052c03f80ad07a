package godescriptors

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/testkit/leaktest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func closeLater[T interface{ Close() error }](t *testing.T, v T) T {
	t.Cleanup(func() { _ = v.Close() })
	return v
}

// awaitGroup looks until there is a group, since the kernel takes its time over a socket's state.
func awaitGroup(t *testing.T, table *Table, want event.DescriptorGroup) {
	t.Helper()
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		_, groups, err := table.Look()
		if slices.Contains(groups, want) {
			return
		}
		if err != nil || time.Now().After(deadline) {
			t.Fatalf("no group is %+v: %v, %+v", want, err, groups)
		}
	}
}

func TestConnectionsGoByPeerStateAndUse(t *testing.T) {
	leaktest.Check(t)
	listener := closeLater(t, must(net.Listen("tcp", "127.0.0.1:0")))
	peer := listener.Addr().String()
	connect := func() (client, server net.Conn) {
		return closeLater(t, must(net.Dial("tcp", peer))), closeLater(t, must(listener.Accept()))
	}
	table := NewTable(nil)
	awaitGroup(t, table, event.DescriptorGroup{Kind: "tcp", Name: peer[strings.Index(peer, ":"):], Inbound: true, State: "listening", Open: 1})

	asking, _ := connect()
	_, answering := connect()
	_, leaving := connect()
	var seen []string
	for range 2 {
		table.glance(func(peer string) { seen = append(seen, peer) })
	}
	if !slices.Equal(seen, []string{peer, peer, peer}) {
		t.Errorf("glances saw connections to %v", seen)
	}

	must(asking.Write([]byte("?")))
	must(answering.Write([]byte("!")))
	_ = leaving.Close()
	want := event.DescriptorGroup{Kind: "tcp", Name: peer, State: "established", Open: 2, Unread: 1, Quiet: 2, Unanswered: 1, Unused: 2}
	awaitGroup(t, table, want)
	awaitGroup(t, table, event.DescriptorGroup{Kind: "tcp", Name: peer, State: "close-wait", Open: 1, Quiet: 1, Unused: 1})

	must(asking.Write([]byte("?")))
	want.Unused = 1
	awaitGroup(t, table, want)
}

func TestOtherKindsOfSocket(t *testing.T) {
	t.Chdir(t.TempDir())
	udp := closeLater(t, must(net.ListenPacket("udp", "127.0.0.1:0"))).LocalAddr().String()
	closeLater(t, must(net.Dial("udp", udp)))
	closeLater(t, must(net.Listen("unix", "app.sock")))
	closeLater(t, must(net.Dial("unix", "app.sock")))
	table := NewTable(nil)
	awaitGroup(t, table, event.DescriptorGroup{Kind: "udp", Name: udp, Open: 1})
	awaitGroup(t, table, event.DescriptorGroup{Kind: "unix", Name: "app.sock", Open: 1})
	awaitGroup(t, table, event.DescriptorGroup{Kind: "unix", Name: "app.sock", Inbound: true, State: "listening", Open: 1})
}

func TestFilesGoByAPatternThatStays(t *testing.T) {
	dir := must(filepath.EvalSymlinks(t.TempDir()))
	var files []*os.File
	for c := 'a'; c <= 'z'; c++ {
		folder := filepath.Join(dir, "user-"+string(c))
		must(0, os.Mkdir(folder, 0o700))
		files = append(files, closeLater(t, must(os.Create(fmt.Sprintf("%s/photo%d.jpg", folder, c)))))
	}
	table, want := NewTable(nil), event.DescriptorGroup{Kind: "file", Name: patternOf(dir) + "/*/photo*.jpg", State: "write", Open: 26}
	awaitGroup(t, table, want)
	for _, f := range files[1:] {
		_ = f.Close()
	}
	must(0, os.Remove(files[0].Name()))
	want.Open, want.State = 1, "write, deleted"
	awaitGroup(t, table, want)
}

func TestPatternsHaveNoIDsOrSecrets(t *testing.T) {
	for path, want := range map[string]string{
		"/var/db/000123.sst":                    "/var/db/*.sst",
		"/cache/fe3a/données.csv":               "/cache/*/données.csv",
		"/srv/reset/Zk8-QpLw-XyTr/mail.txt":     "/srv/reset/[redacted]/mail.txt",
		"/bad\xff/" + strings.Repeat("a/", 999): "/bad?/" + strings.Repeat("a/", (maxName-6)/2),
	} {
		if got := patternOf(path); got != want {
			t.Errorf("%.40q has the pattern %q", path, got)
		}
	}
}

func TestAProcessWithNoDescriptorLeftIsListed(t *testing.T) {
	var limit syscall.Rlimit
	must(0, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	must(0, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 64, Max: limit.Max}))
	t.Cleanup(func() { _ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit) })
	var opened int64
	for f, err := os.Open("/dev/zero"); err == nil; f, err = os.Open("/dev/zero") {
		closeLater(t, f)
		opened++
	}
	look, groups, err := NewTable(nil).Look()
	if err != nil || look.Open != 64 || look.Limit != 64 || groups[0].Name != "/dev/zero" || groups[0].Open != opened {
		t.Errorf("with %d opened: %+v, %+v, %v", opened, look, groups, err)
	}
}

func TestWithoutRoomDescriptorsAreStillCounted(t *testing.T) {
	const n = 600
	for range n {
		closeLater(t, must(os.Open("/dev/zero")))
	}
	table := NewTable(memory.NewAccount(nil, 1))
	if look, groups, err := table.Look(); err != nil || look.Open < n || groups[0].Open >= n || !table.meter.Refused {
		t.Errorf("%+v, %+v, %v", look, groups, err)
	}
}
