package capture

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/diagpipe/diagpipe/internal/memory"

	"golang.org/x/sys/unix"

	"github.com/diagpipe/diagpipe/internal/event"
)

// smallDisk returns a folder on a real file system of 1 MiB and 16 files. It runs
// the test again in a mount namespace of its own, which takes the mount with it
// however the test ends; the outer test gets "" and is then finished.
func smallDisk(t *testing.T) string {
	const variable, refused = "CAPTURE_TEST_DISK", "cannot mount"
	if dir := os.Getenv(variable); dir != "" {
		if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=1m,nr_inodes=16"); err != nil {
			t.Skip(refused, err)
		}
		return dir
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), variable+"="+t.TempDir())
	child.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
	if os.Geteuid() != 0 {
		child.SysProcAttr.Cloneflags = unix.CLONE_NEWUSER
		child.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		child.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	out, err := child.CombinedOutput()
	if _, ran := errors.AsType[*exec.ExitError](err); ran {
		t.Fatalf("%s", out)
	}
	if err != nil || strings.Contains(string(out), refused) {
		t.Skipf("this user may not mount a file system: %v %s", err, out)
	}
	return ""
}

// refusedCleanly checks that saving fails with want and changes nothing.
func refusedCleanly(t *testing.T, s *Store, earlier string, src *source, want error) {
	t.Helper()
	before := files(t, s.dir)
	_, err := s.Save(someCause, src, nil)
	if !errors.Is(err, want) || !strings.Contains(err.Error(), s.dir) {
		t.Errorf("got %v, want %v and the folder's name", err, want)
	}
	if after := files(t, s.dir); !slices.Equal(after, before) {
		t.Errorf("the folder went from %v to %v", before, after)
	}
	if got := len(read(t, s, earlier, event.ReadOptions{})); got != 100 {
		t.Errorf("the earlier capture has %d events", got)
	}
}

func TestFullDisk(t *testing.T) {
	dir := smallDisk(t)
	if dir == "" {
		return
	}
	s := InFolder(memory.NewLimit(64<<20), dir, 0)
	earlier := save(t, s, kilobytes(100))

	// This one would fit, but would leave the host nothing.
	refusedCleanly(t, s, earlier, kilobytes(910), errDiskFull)

	hosts := filepath.Join(dir, "hosts")
	if err := os.WriteFile(hosts, make([]byte, 2<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
		t.Fatalf("filling the disk gave %v", err)
	}
	refusedCleanly(t, s, earlier, kilobytes(1), errDiskFull)

	if err := os.Remove(hosts); err != nil {
		t.Fatal(err)
	}
	save(t, s, kilobytes(100))

	for i := range 16 {
		_ = os.WriteFile(fmt.Sprint(hosts, i), nil, 0o600) // the last few find no inode
	}
	refusedCleanly(t, s, earlier, kilobytes(1), unix.ENOSPC)
}

func TestReadOnlyDisk(t *testing.T) {
	dir := smallDisk(t)
	if dir == "" {
		return
	}
	s := InFolder(memory.NewLimit(64<<20), dir, 0)
	earlier := save(t, s, kilobytes(100))
	if err := unix.Mount("", dir, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""); err != nil {
		t.Fatal(err)
	}
	refusedCleanly(t, s, earlier, kilobytes(1), unix.EROFS)
}
