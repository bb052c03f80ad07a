//go:build unix && !linux

package localdb

import "syscall"

// endWithParent does nothing here: only Linux can end a child with its parent.
func endWithParent(*syscall.SysProcAttr) {}
