//go:build linux || darwin

package socket

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// parents lists where the user's folder may be. A container whose root is read-only still has /dev/shm.
func parents() []string {
	temp, _ := filepath.Abs(os.TempDir()) // "" if it fails, which is refused
	return slices.Compact([]string{temp, "/tmp", "/dev/shm"})
}

// listen makes the socket below the first of parents that allows it.
func listen(parents []string) (*net.UnixListener, error) {
	var failures []error
	for _, parent := range parents {
		l, err := listenBelow(parent)
		if err == nil {
			return l, nil
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

func listenBelow(parent string) (*net.UnixListener, error) {
	const longestPath = len(syscall.RawSockaddrUnix{}.Path) - 1
	const longestSuffix = len("-4294967295") // of os.MkdirTemp
	folder, file := filepath.Join(parent, folderName()), newFileName()
	if !filepath.IsAbs(folder) || len(folder)+longestSuffix+len("/"+file) > longestPath {
		return nil, fmt.Errorf("%q is too long for a socket, or is no absolute path", folder)
	}
	if err := os.Mkdir(folder, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	if isPrivate(folder) {
		removeDead(folder)
	} else {
		// Anybody can take a known name first. That must neither let them in nor keep us out.
		var err error
		if folder, err = os.MkdirTemp(parent, folderName()+"-"); err != nil {
			return nil, err
		}
	}
	config := net.ListenConfig{Control: func(_, _ string, c syscall.RawConn) error {
		// Linux gives the file this mode. Elsewhere the folder's must do.
		return c.Control(func(fd uintptr) { _ = syscall.Fchmod(int(fd), 0o600) })
	}}
	l, err := config.Listen(context.Background(), "unix", filepath.Join(folder, file))
	if err != nil {
		return nil, err
	}
	return l.(*net.UnixListener), nil
}

// isPrivate reports whether folder is a real one, which only this user can enter.
func isPrivate(folder string) bool {
	info, err := os.Lstat(folder)
	return err == nil && info.IsDir() && info.Mode().Perm() == 0o700 && ownerOf(info) == os.Geteuid()
}

// isSocketOf reports whether path is a socket that belongs to a user.
func isSocketOf(uid int, path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().Type() == fs.ModeSocket && ownerOf(info) == uid
}

func ownerOf(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

// removeDead removes the sockets of processes that have ended, since Go runs nothing at an exit.
// It calls only those whose pid is free or is ours: a call would wake a process that lives.
func removeDead(folder string) {
	files, _ := os.ReadDir(folder) // they do no harm where they are
	for _, file := range files {
		path := filepath.Join(folder, file.Name())
		if pid := pidIn(path); pid == 0 || pid != os.Getpid() && syscall.Kill(pid, 0) == nil {
			continue
		}
		// The pid may be one of another container.
		conn, err := new(net.Dialer).Dial("unix", path)
		if err == nil {
			_ = conn.Close()
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(path)
		}
	}
}
