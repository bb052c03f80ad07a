//go:build unix

// Package localdb starts a private PostgreSQL and Redis for a demonstration or a test.
// They listen on loopback only, want a random password, and keep their files in a
// temporary folder that goes with them.
package localdb

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// ErrNotInstalled is the cause when a server's program cannot be found.
var ErrNotInstalled = errors.New("is not installed; on Debian: apt-get install postgresql redis-server")

// Servers is a running PostgreSQL and Redis.
type Servers struct {
	PostgresURL, RedisURL string
	Password              string // of both, and part of both URLs

	dir   string
	owner *syscall.Credential // whom they run as; nil for this process's user
	stops []func()
}

// Start returns once both servers take connections.
func Start() (_ *Servers, err error) {
	s := &Servers{Password: rand.Text()}
	if s.dir, err = os.MkdirTemp("", "localdb"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root
		if s.owner, err = nobody(); err != nil {
			return nil, err
		}
		if err := os.Chown(s.dir, int(s.owner.Uid), int(s.owner.Gid)); err != nil {
			return nil, err
		}
	}
	if err := s.startRedis(); err != nil {
		return nil, err
	}
	if err := s.startPostgres(); err != nil {
		return nil, err
	}
	return s, nil
}

// Close stops the servers and removes their files.
func (s *Servers) Close() {
	for _, stop := range s.stops {
		stop()
	}
	s.stops = nil
	_ = os.RemoveAll(s.dir)
}

func (s *Servers) startRedis() error {
	program, err := find("redis-server")
	if err != nil {
		return err
	}
	port, err := freePort()
	if err != nil {
		return err
	}
	s.RedisURL = "redis://:" + s.Password + "@127.0.0.1:" + port
	cmd := s.command(program, "-") // the settings come on standard input, where ps does not show them
	cmd.Stdin = strings.NewReader(fmt.Sprintf("bind 127.0.0.1\nport %s\nsave \"\"\nrequirepass %s\n", port, s.Password))
	return s.serve(cmd, syscall.SIGTERM, "Ready to accept connections")
}

func (s *Servers) startPostgres() error {
	initdb, err := find("initdb")
	if err != nil {
		return err
	}
	// The folder is closed to other users, so the file need not be.
	if err := os.WriteFile(filepath.Join(s.dir, "password"), []byte(s.Password), 0o644); err != nil {
		return err
	}
	setup := s.command(initdb, "-D", "data", "-U", "postgres", "--pwfile=password", "--auth=password", "--no-sync", "--no-locale", "-E", "UTF8")
	if out, err := setup.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, out)
	}
	port, err := freePort()
	if err != nil {
		return err
	}
	s.PostgresURL = "postgres://postgres:" + s.Password + "@127.0.0.1:" + port + "/postgres?sslmode=disable"
	cmd := s.command(filepath.Join(filepath.Dir(initdb), "postgres"), "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "",
		"-c", "fsync=off", "-c", "max_connections=200", "-c", "shared_buffers=32MB", "-c", "jit=off")
	return s.serve(cmd, syscall.SIGQUIT, "ready to accept connections")
}

func (s *Servers) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = s.dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.owner}
	endWithParent(cmd.SysProcAttr)
	return cmd
}

// serve starts a server, and waits until its log says ready. Close sends it quit.
func (s *Servers) serve(cmd *exec.Cmd, quit syscall.Signal, ready string) error {
	name := filepath.Base(cmd.Path)
	log, err := os.Create(filepath.Join(s.dir, name+".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	s.stops = append(s.stops, func() {
		_ = cmd.Process.Signal(quit)
		<-exited
	})
	for deadline := time.After(time.Minute); ; {
		problem := ""
		select {
		case <-exited:
			problem = "ended"
		case <-deadline:
			problem = "is not ready after a minute"
		case <-time.After(20 * time.Millisecond):
		}
		text, err := os.ReadFile(log.Name())
		if problem != "" {
			return fmt.Errorf("%s %s:\n%s", name, problem, text)
		}
		if err != nil || strings.Contains(string(text), ready) {
			return err
		}
	}
}

// find looks on the PATH, and then where Debian keeps PostgreSQL's programs.
func find(program string) (string, error) {
	if path, err := exec.LookPath(program); err == nil {
		return path, nil
	}
	if paths, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + program); len(paths) > 0 {
		return paths[len(paths)-1], nil
	}
	return "", fmt.Errorf("%s %w", program, ErrNotInstalled)
}

func freePort() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), listener.Close()
}

func nobody() (*syscall.Credential, error) {
	u, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.Atoi(u.Uid)
	gid, gidErr := strconv.Atoi(u.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}
