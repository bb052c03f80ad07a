package socket

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shortDir is t.TempDir with a name that leaves room for a socket's.
func shortDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/tmp", "a b")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func listenOrFail(t *testing.T, parents ...string) (*net.UnixListener, string) {
	t.Helper()
	l, err := listen(parents)
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l, l.Addr().String()
}

func TestOnlyTheUserCanOpenIt(t *testing.T) {
	defer unix.Umask(unix.Umask(0))
	for name, plant := range map[string]func(path string) error{
		"nothing":        func(string) error { return nil },
		"an open folder": func(path string) error { return os.Mkdir(path, 0o777) },
		"a file":         func(path string) error { return os.WriteFile(path, nil, 0o700) },
		"a link":         func(path string) error { return os.Symlink(shortDir(t), path) },
		"another's folder": func(path string) error {
			_ = os.Mkdir(path, 0o700)
			return os.Chown(path, os.Geteuid()+1, -1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			usual := filepath.Join(shortDir(t), folderName())
			if err := plant(usual); os.IsPermission(err) {
				t.Skip("only root can give a folder away")
			}
			l, path := listenOrFail(t, filepath.Dir(usual))
			info, err := os.Lstat(path)
			must(t, err)
			if folder := filepath.Dir(path); !isPrivate(folder) || info.Mode().Perm() != 0o600 || (folder == usual) != (name == "nothing") {
				t.Errorf("got %s, with mode %v", path, info.Mode())
			}
			if p, err := Find(os.Getpid()); err != nil || p.Socket != path || p.Program != "socket.test" {
				t.Errorf("found %+v, %v", p, err)
			}
			raw, _ := l.SyscallConn()
			must(t, raw.Control(func(fd uintptr) {
				if flags, _ := unix.FcntlInt(fd, unix.F_GETFD, 0); flags&unix.FD_CLOEXEC == 0 {
					t.Error("children inherit it")
				}
			}))
		})
	}
}

func TestFoldersThatDoNotWorkArePassedOver(t *testing.T) {
	good, long := shortDir(t), filepath.Join(shortDir(t), strings.Repeat("x", 100))
	must(t, os.Mkdir(long, 0o700))
	bad := []string{long, filepath.Join(good, "missing"), "/proc", ""}
	if _, err := listen(bad); err == nil || !strings.Contains(err.Error(), "too long") || !strings.Contains(err.Error(), "/proc") {
		t.Errorf("got %v", err)
	}
	if _, path := listenOrFail(t, append(bad, good)...); !strings.HasPrefix(path, good) {
		t.Errorf("got %s", path)
	}
}

// plantSocket makes a socket of this process's whose name claims a pid.
func plantSocket(t *testing.T, parent string, pid int, random string) *net.UnixListener {
	_ = os.Mkdir(filepath.Join(parent, folderName()), 0o700)
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: fmt.Sprintf("%s/%s/%d-%s.sock", parent, folderName(), pid, random)})
	must(t, err)
	l.SetUnlinkOnClose(false)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func TestDeadSocketsAreIgnoredAndRemoved(t *testing.T) {
	const free = 1 << 23 // above every pid
	parent := shortDir(t)
	must(t, plantSocket(t, parent, free, "AAAAAAAA").Close())
	must(t, plantSocket(t, parent, os.Getpid(), "BBBBBBBB").Close()) // of an earlier process with this pid
	inContainer := plantSocket(t, parent, free, "CCCCCCCC").Addr().String()

	list, err := List()
	must(t, err)
	if slices.ContainsFunc(list, func(p Process) bool { return strings.HasPrefix(p.Socket, parent) }) {
		t.Errorf("got %v", list)
	}
	for pid, want := range map[int]string{free: "there is no process", os.Getpid(): "diag/auto"} {
		if _, err := Find(pid); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	_, own := listenOrFail(t, parent)
	if left, _ := filepath.Glob(parent + "/*/*"); len(left) != 2 || !slices.Contains(left, own) || !slices.Contains(left, inContainer) {
		t.Errorf("these are left: %q", left)
	}
}

func TestDialRefusesAnotherProcessAtTheSocket(t *testing.T) {
	claimed := Process{PID: os.Getppid(), Socket: plantSocket(t, shortDir(t), os.Getppid(), "AAAAAAAA").Addr().String()}
	if _, err := claimed.Dial(t.Context(), ""); err == nil || !strings.Contains(err.Error(), "it is not process") {
		t.Errorf("got %v", err)
	}
}

func TestARemovedSocketIsMadeAgain(t *testing.T) {
	parent := shortDir(t)
	t.Setenv("TMPDIR", parent)
	l, path := listenOrFail(t, parent)
	must(t, os.RemoveAll(filepath.Dir(path)))
	server := &http.Server{Handler: http.NotFoundHandler()}
	next := replaceIfLost(server, l)
	defer func() { _ = next.Close() }()
	if _, err := hasCaller(l); err == nil {
		t.Error("the old socket is still open")
	}
	p, err := Find(os.Getpid())
	must(t, err)
	conn, err := p.Dial(t.Context(), "")
	must(t, err)
	defer func() { _ = conn.Close() }()
	_, err = io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n")
	must(t, err)
	if answer, err := io.ReadAll(conn); !strings.Contains(string(answer), "404") {
		t.Errorf("got %q, %v", answer, err)
	}
}
