package capture

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestBlocksAreCountedInFrsize(t *testing.T) {
	virtiofs, old := unix.Statfs_t{Bsize: 1 << 20, Frsize: 4096}, unix.Statfs_t{Bsize: 1024}
	if a, b := blockSize(&virtiofs), blockSize(&old); a != 4096 || b != 1024 {
		t.Errorf("got %d and %d", a, b)
	}
}
