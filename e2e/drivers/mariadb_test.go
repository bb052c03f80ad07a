//go:build unix

package drivers

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

var stopMariaDB = func() {}

// startMariaDB starts a server that listens only on a socket in a private folder. With no
// grant tables it needs no installation.
var startMariaDB = sync.OnceValues(func() (dsn string, err error) {
	program, err := exec.LookPath("mariadbd")
	if err != nil {
		if program, err = exec.LookPath("/usr/sbin/mariadbd"); err != nil {
			return "", err
		}
	}
	dir, err := os.MkdirTemp("", "mariadb")
	if err != nil {
		return "", err
	}
	socket, log := filepath.Join(dir, "socket"), filepath.Join(dir, "log")
	cmd := exec.Command(program, "--no-defaults", "--user=root", "--datadir="+dir, "--socket="+socket, "--log-error="+log+".err",
		"--skip-networking", "--skip-grant-tables", "--innodb-log-file-size=4M", "--innodb-flush-log-at-trx-commit=0")
	if err := errors.Join(os.Mkdir(filepath.Join(dir, "shop"), 0o700), cmd.Start()); err != nil {
		return "", err
	}
	stopMariaDB = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		_ = os.RemoveAll(dir)
	}
	dsn = "root@unix(" + socket + ")/shop?multiStatements=true"
	db, err := sql.Open("mysql", dsn)
	if err != nil {
		return "", err
	}
	defer db.Close()
	for deadline := time.Now().Add(time.Minute); db.Ping() != nil; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			text, _ := os.ReadFile(log + ".err")
			return "", fmt.Errorf("mariadbd is not ready after a minute:\n%s", text)
		}
	}
	return dsn, nil
})

// mariaDB is [servers] for MariaDB, and returns its data source name.
func mariaDB(t *testing.T) string {
	t.Helper()
	dsn, err := startMariaDB()
	if _, absent := errors.AsType[*exec.Error](err); absent && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	check(t, err)
	return dsn
}
