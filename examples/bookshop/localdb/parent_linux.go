package localdb

import "syscall"

// endWithParent has the kernel end a server if this process dies without closing it.
// Both servers shut down promptly on SIGINT.
func endWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGINT }
