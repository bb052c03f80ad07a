package peer

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
)

const anyPort = "127.0.0.1:0"

var names atomic.Int64

func unixName() string { return fmt.Sprintf("@peer-test-%d-%d", os.Getpid(), names.Add(1)) }

func wantVerdict(t *testing.T, who, got string, want error) {
	t.Helper()
	if got != text(want) {
		t.Errorf("%s: got %q, want %q", who, got, text(want))
	}
}

// onBothNetworks runs a test on a service that listens on TCP, and on one with a Unix socket.
func onBothNetworks(t *testing.T, test func(t *testing.T, service string)) {
	for _, address := range []string{anyPort, unixName()} {
		t.Run(networkOf(address), func(t *testing.T) { test(t, start(t, program("service", address))) })
	}
}

func TestClientsGetIn(t *testing.T) {
	onBothNetworks(t, func(t *testing.T, service string) {
		wantVerdict(t, "the test that started it", askOnce(service, ""), nil)
		wantVerdict(t, "a sibling", output(program("client", service)), nil)
		others := []string{"asks=" + start(t, program("service", anyPort)), "asks=" + start(t, program("service", unixName()))}
		wantVerdict(t, "one with other connections", output(program("client", service, "hoards", others[0], others[1])), nil)
	})
}

func TestTheServiceAndWhatItStartsAreRefused(t *testing.T) {
	onBothNetworks(t, func(t *testing.T, service string) {
		for who, want := range map[string]error{"self": errSelf, "child": errChild, "grandchild": errChild, "orphan": errChild} {
			wantVerdict(t, who, askOnce(service, who), want)
		}
	})
}

func TestAViewerLetsItsBrowserIn(t *testing.T) {
	viewer := start(t, program("viewer", anyPort))
	wantVerdict(t, "child", askOnce(viewer, "child"), nil)
	wantVerdict(t, "self", askOnce(viewer, "self"), errSelf)
}

func TestRelaysAreRefused(t *testing.T) {
	onBothNetworks(t, func(t *testing.T, service string) {
		for _, how := range [][2]string{{"listening", anyPort}, {"closing", anyPort}, {"forking", anyPort}, {"listening", unixName()}, {"closing", unixName()}} {
			t.Run(how[0]+" "+networkOf(how[1]), func(t *testing.T) {
				wantVerdict(t, "a forwarder", askOnce(start(t, program("forwarder", how[0], how[1], service)), ""), errRelay)
			})
		}
		t.Run("dialling", func(t *testing.T) {
			outside := listen(t, "tcp4", anyPort)
			start(t, program("forwarder", "dialling", outside.Addr().String(), service))
			conn := must(outside.Accept())
			defer func() { _ = conn.Close() }()
			wantVerdict(t, "a reverse tunnel", ask(conn, ""), errRelay)
		})
		for _, address := range []string{anyPort, unixName()} {
			wantVerdict(t, "a server that calls in the background", output(program("client", service, "listens="+address)), errRelay)
		}
	})
}

func TestALauncherMayServeTheServiceButNobodyElse(t *testing.T) {
	service, standIn := start(t, program("service", anyPort)), listen(t, "tcp4", anyPort)
	kept := dial(service)
	defer func() { _ = kept.Close() }()
	ask(kept, "dial "+standIn.Addr().String())
	fromService := must(standIn.Accept())
	defer func() { _ = fromService.Close() }()
	wantVerdict(t, "serving the service", ask(kept, ""), nil)

	client, server := connect(t, standIn, nil)
	wantVerdict(t, "serving another", ask(kept, ""), errRelay)
	_, _ = client.Close(), server.Close()
	wantVerdict(t, "once that has gone", ask(kept, ""), nil)
}

func TestOnlyWhatEntersAContainerGetsIn(t *testing.T) {
	for _, address := range []string{anyPort, unixName()} {
		container := program("service", address, "mount")
		container.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS}
		service := start(t, container)
		nsenter, err := exec.LookPath("nsenter")
		if service == "" || err != nil {
			t.Skip("no /proc for a container, or no nsenter")
		}
		wantVerdict(t, "from outside", askOnce(service, ""), errUnseen)
		entering := program("client", service)
		entering.Path, entering.Args = nsenter, []string{"nsenter", "-t", strconv.Itoa(container.Process.Pid), "-p", "-m", entering.Path}
		wantVerdict(t, "by exec", output(entering), nil)
	}

	service := start(t, program("service", anyPort))
	contained := program("client", service)
	contained.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
	wantVerdict(t, "from a container", output(contained), errUnseen)
}

func TestOrphansAreToldFromAShellsOtherChildren(t *testing.T) {
	service := process{pid: 30, parent: 20, group: 20, session: 10, started: 100}
	script, reaper := process{pid: 20, parent: 10, group: 20, session: 10, started: 90}, process{pid: 5, group: 5, session: 5}
	for name, c := range map[string]struct {
		caller lineage
		want   bool
	}{
		"the same script's":      {lineage{{pid: 40, parent: 20, group: 20, session: 10, started: 110}, script, {pid: 10, group: 10, session: 10}}, false},
		"next in the pipeline":   {lineage{{pid: 40, parent: 10, group: 20, session: 10, started: 110}, {pid: 10, group: 10, session: 10}}, false},
		"an older orphan":        {lineage{{pid: 25, parent: 5, group: 20, session: 10, started: 95}, reaper}, false},
		"another group's orphan": {lineage{{pid: 40, parent: 5, group: 39, session: 10, started: 110}, reaper}, false},
		"an orphan":              {lineage{{pid: 40, parent: 5, group: 20, session: 10, started: 110}, reaper}, true},
		"one that tini adopted":  {lineage{{pid: 40, parent: 1, group: 20, session: 10, started: 110}, {pid: 1, group: 1, session: 10}}, true},
	} {
		if got := c.caller.comesFrom(service); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

// BenchmarkSearch looks for a client behind 20 newer processes with 5,000 descriptors each.
func BenchmarkSearch(b *testing.B) {
	listener := must(net.Listen("tcp", anyPort))
	start(b, program("forwarder", "dialling", listener.Addr().String(), start(b, program("service", anyPort))))
	conn := must(listener.Accept())
	defer func() { _ = conn.Close() }()
	null := must(os.Open(os.DevNull))
	for range 20 {
		crowd := program("service", anyPort)
		crowd.ExtraFiles = slices.Repeat([]*os.File{null}, 5000)
		start(b, crowd)
	}
	s := must(findTCP(ends(conn)))
	for b.Loop() {
		must(findHolder(b.Context(), s, nil))
	}
}
