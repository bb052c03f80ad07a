package peer

import (
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// connect returns both ends of a new connection. dial may be nil.
func connect(t *testing.T, l net.Listener, dial func(network, address string) (net.Conn, error)) (client, server net.Conn) {
	t.Helper()
	if dial == nil {
		dial = net.Dial
	}
	client, err := dial(l.Addr().Network(), l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	if server, err = l.Accept(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Close() })
	return client, server
}

func listen(t *testing.T, network, address string) net.Listener {
	t.Helper()
	l, err := net.Listen(network, address)
	if err != nil && network == "tcp6" {
		t.Skip("no IPv6 loopback:", err)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func ends(server net.Conn) (client, local netip.AddrPort) {
	return server.RemoteAddr().(*net.TCPAddr).AddrPort(), server.LocalAddr().(*net.TCPAddr).AddrPort()
}

// asStranger dials from a thread that has become another user. The thread ends with its goroutine.
func asStranger(t *testing.T) func(network, address string) (net.Conn, error) {
	if os.Geteuid() != 0 {
		t.Skip("only root can make a socket for another user")
	}
	return func(network, address string) (conn net.Conn, err error) {
		done := make(chan struct{})
		go func() {
			defer close(done)
			runtime.LockOSThread()
			const nobody, unchanged = 65534, ^uintptr(0)
			if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, unchanged, nobody, unchanged); errno != 0 {
				err = errno
				return
			}
			conn, err = net.Dial(network, address)
			if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, unchanged, 0, unchanged); errno == 0 {
				runtime.UnlockOSThread()
			}
		}()
		<-done
		return conn, err
	}
}

func TestSockDiagAndProcAgree(t *testing.T) {
	for network, address := range map[string]string{"tcp4": anyPort, "tcp6": "[::1]:0"} {
		t.Run(network, func(t *testing.T) {
			client, server := connect(t, listen(t, network, address), nil)
			must(client.Write([]byte("hello")))
			must(server.Read(make([]byte, 5)))
			var fromProc, fromList socket
			into := func(found *socket) func(socket) {
				return func(s socket) {
					if s.connects(ends(server)) {
						*found = s
					}
				}
			}
			if err := readTables(into(&fromProc)); err != nil || fromProc.inode == 0 || fromProc.uid != uint32(os.Geteuid()) {
				t.Fatalf("/proc gives %+v, %v", fromProc, err)
			}
			if err := askSockDiag(listRequest(unix.AF_INET), func(socket) {}); err != nil {
				t.Skip("no sock_diag:", err)
			}
			fromProc.sent = 5
			err := eachTCP(into(&fromList))
			if one := must(findTCP(ends(server))); err != nil || one != fromProc || fromList != fromProc {
				t.Errorf("sock_diag gives %+v and %+v, %v, and /proc %+v", one, fromList, err, fromProc)
			}
		})
	}
}

func TestStrangerIsRefused(t *testing.T) {
	client, server := connect(t, listen(t, "tcp4", anyPort), asStranger(t))
	wantVerdict(t, "a stranger", text(verdictOn(new(Checker), server)), errOtherUser)
	_ = client.Close() // the kernel now reports the socket as root's
	wantVerdict(t, "once closed", text(verdictOn(new(Checker), server)), errNoConnection)
}

func TestResetSocketDoesNotMatchAListener(t *testing.T) {
	client, server := connect(t, listen(t, "tcp4", anyPort), nil)
	_ = client.(*net.TCPConn).SetLinger(0)
	_ = client.Close()
	if l, err := net.Listen("tcp4", server.RemoteAddr().String()); err == nil {
		defer func() { _ = l.Close() }()
	}
	wantVerdict(t, "once reset", text(verdictOn(new(Checker), server)), errNoConnection)
}

func TestUnixWithNoClient(t *testing.T) {
	name := filepath.Join(t.TempDir(), "s")
	listen(t, "unix", name)
	wantVerdict(t, "nobody", text(new(Checker).Unix(name)), errNoConnection)
}

func TestUnixStrangerKeepsEverybodyOut(t *testing.T) {
	service := start(t, program("service", unixName())) // an abstract socket has no permissions to keep a stranger out
	stranger := must(asStranger(t)("unix", service))
	defer func() { _ = stranger.Close() }()
	wantVerdict(t, "the stranger", ask(stranger, ""), errOtherUser)
	wantVerdict(t, "beside the stranger", askOnce(service, ""), errOtherUser)
}

func FuzzKernelAnswers(f *testing.F) {
	f.Add("   0: 0100007F:1F90 0100007F:A2C4 01 00000000:00000000 00:00000000 00000000  1000        0 4242 1")
	f.Add("7 (a) b) S 1 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 55 0")
	f.Add("\x64\x00\x00\x00" + strings.Repeat("\x14\x00", 48))
	f.Fuzz(func(t *testing.T, answer string) {
		check := func(s socket) {
			if !s.local.IsValid() || !s.remote.IsValid() {
				t.Errorf("got %+v", s)
			}
		}
		if s, ok := tableRow(answer); ok {
			check(s)
		}
		_, _ = readReplies([]byte(answer), check)
		if p, err := parseStat([]byte(answer)); err == nil && !strings.Contains(answer, "("+p.name+")") {
			t.Errorf("got %+v", p)
		}
	})
}
