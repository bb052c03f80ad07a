package peer

import (
	"errors"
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

func TestOwnSocketIsTrusted(t *testing.T) {
	for network, address := range map[string]string{"tcp4": "127.0.0.1:0", "tcp6": "[::1]:0"} {
		t.Run(network, func(t *testing.T) {
			_, server := connect(t, listen(t, network, address), nil)
			if ok, err := TrustedTCP(ends(server)); !ok || err != nil {
				t.Fatalf("got %v, %v", ok, err)
			}
			client, local := ends(server)
			fromProc, err := searchProc(plain(client), plain(local))
			if err != nil || fromProc.uid != uint32(os.Geteuid()) {
				t.Fatalf("/proc gives %+v, %v", fromProc, err)
			}
			fromDiag, err := askSockDiag(plain(client), plain(local))
			if _, missing := errors.AsType[unix.Errno](err); missing {
				t.Skip("no sock_diag:", err)
			}
			if fromDiag != fromProc {
				t.Errorf("sock_diag gives %+v, %v, and /proc %+v", fromDiag, err, fromProc)
			}
		})
	}
}

func TestStrangerIsNotTrusted(t *testing.T) {
	client, server := connect(t, listen(t, "tcp4", "127.0.0.1:0"), asStranger(t))
	if ok, err := TrustedTCP(ends(server)); ok || err != nil {
		t.Fatalf("got %v, %v", ok, err)
	}
	// The kernel now reports the socket as root's.
	_ = client.Close()
	if ok, err := TrustedTCP(ends(server)); ok || err == nil {
		t.Fatalf("once closed: got %v, %v", ok, err)
	}
}

func TestResetSocketDoesNotMatchAListener(t *testing.T) {
	client, server := connect(t, listen(t, "tcp4", "127.0.0.1:0"), nil)
	_ = client.(*net.TCPConn).SetLinger(0)
	_ = client.Close()
	if l, err := net.Listen("tcp4", server.RemoteAddr().String()); err == nil {
		defer func() { _ = l.Close() }()
	}
	if ok, err := TrustedTCP(ends(server)); ok || err == nil {
		t.Fatalf("got %v, %v", ok, err)
	}
}

func TestUnix(t *testing.T) {
	name := filepath.Join(t.TempDir(), "s")
	l := listen(t, "unix", name)
	if ok, err := TrustedUnix(name); ok || err == nil {
		t.Fatalf("with no client: got %v, %v", ok, err)
	}
	connect(t, l, nil)
	if ok, err := TrustedUnix(name); !ok || err != nil {
		t.Fatalf("got %v, %v", ok, err)
	}
}

func TestUnixStranger(t *testing.T) {
	name := "@" + t.TempDir() // an abstract socket has no permissions to keep a stranger out
	l := listen(t, "unix", name)
	connect(t, l, nil)
	_, stranger := connect(t, l, asStranger(t))
	if ok, err := TrustedUnix(name); ok || err != nil {
		t.Fatalf("got %v, %v", ok, err)
	}
	_ = stranger.Close()
	if ok, err := TrustedUnix(name); !ok || err != nil {
		t.Fatalf("once the stranger has gone: got %v, %v", ok, err)
	}
}

func FuzzKernelAnswers(f *testing.F) {
	f.Add("   0: 0100007F:1F90 0100007F:A2C4 01 00000000:00000000 00:00000000 00000000  1000        0 4242 1")
	f.Add(strings.Repeat("\x14\x00", 50))
	f.Fuzz(func(t *testing.T, answer string) {
		if s, ok := tableRow(answer); ok && (!s.local.IsValid() || !s.remote.IsValid()) {
			t.Errorf("the row gives %+v", s)
		}
		if s, err := diagReply([]byte(answer)); err == nil && (!s.local.IsValid() || !s.remote.IsValid()) {
			t.Errorf("the reply gives %+v", s)
		}
	})
}
