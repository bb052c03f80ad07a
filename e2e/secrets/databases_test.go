//go:build linux

package secrets

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// client runs a script with a database's own command, up to its first error, and returns all that it printed.
type client func(script string) (string, error)

func clientOf(program string, args ...string) client {
	return func(script string) (string, error) {
		cmd := exec.Command(program, args...)
		cmd.Stdin = strings.NewReader(script)
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
}

// installed returns a program's path. CI installs the databases, so there their absence is a failure.
func installed(t *testing.T, name string) string {
	t.Helper()
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + name)
	for _, candidate := range append(debian, name, "/usr/sbin/"+name) {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	if os.Getenv("CI") == "" {
		t.Skipf("%s is not installed; on Debian: apt-get install postgresql mariadb-server sqlite3", name)
	}
	t.Fatalf("%s is not installed", name)
	return ""
}

// serverDir is a private folder, which holds a server's files and the only socket that it listens on.
type serverDir struct {
	t     *testing.T
	path  string
	owner *syscall.Credential // nil for this process's user
}

func newServerDir(t *testing.T) serverDir {
	path, err := os.MkdirTemp("", "db") // that of t.TempDir is closed to the server's user
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(path)) })
	d := serverDir{t: t, path: path}
	if os.Geteuid() == 0 { // the servers refuse to run as root
		const nobody = 65534
		d.owner = &syscall.Credential{Uid: nobody, Gid: nobody}
		check(t, os.Chown(path, nobody, nobody))
	}
	return d
}

func (d serverDir) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(installed(d.t, name), args...)
	cmd.Dir, cmd.SysProcAttr = d.path, &syscall.SysProcAttr{Credential: d.owner}
	return cmd
}

// serve starts a server, which gets quit at the test's end, and waits until it answers.
func (d serverDir) serve(cmd *exec.Cmd, quit syscall.Signal, run client) client {
	check(d.t, cmd.Start())
	d.t.Cleanup(func() {
		_ = cmd.Process.Signal(quit)
		_ = cmd.Wait()
	})
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		out, err := run("select 1;")
		if err == nil {
			return run
		}
		if time.Now().After(deadline) {
			d.t.Fatalf("%s does not answer: %s", cmd.Path, out)
		}
	}
}

func startPostgreSQL(t *testing.T) client {
	d := newServerDir(t)
	if out, err := d.command("initdb", "-D", "data", "-U", "postgres", "--auth=trust", "--no-sync", "--no-locale", "-E", "UTF8").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	return d.serve(d.command("postgres", "-D", "data", "-h", "", "-k", d.path, "-c", "fsync=off"), syscall.SIGQUIT,
		clientOf(installed(t, "psql"), "-XAtq", "-h", d.path, "-U", "postgres", "-v", "ON_ERROR_STOP=1"))
}

func startMariaDB(t *testing.T) client {
	d := newServerDir(t)
	socket := "--socket=" + filepath.Join(d.path, "socket")
	run := d.serve(d.command("mariadbd", "--no-defaults", "--datadir="+d.path, socket, "--skip-networking", "--skip-grant-tables",
		"--skip-innodb", "--default-storage-engine=MyISAM"), syscall.SIGKILL,
		clientOf(installed(t, "mariadb"), "--no-defaults", socket, "--raw", "--comments", "--default-character-set=utf8mb4"))
	return func(script string) (string, error) {
		return run(fmt.Sprint("create database if not exists shop; use shop; ", script))
	}
}

func startSQLite(t *testing.T) client {
	// The library takes text in double quotes for a string, and its newer shells must be told to.
	return clientOf(installed(t, "sqlite3"), "-bail", "-cmd", ".dbconfig dqs_dml on", filepath.Join(t.TempDir(), "shop.db"))
}
