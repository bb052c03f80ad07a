//go:build linux || darwin

package socket

import (
	"errors"
	"fmt"
	"syscall"
)

// Find returns the process of a pid, or says why it has no socket to call.
func Find(pid int) (Process, error) {
	err := syscall.Kill(pid, 0)
	if errors.Is(err, syscall.EPERM) {
		return Process{}, fmt.Errorf("process %d is another user's; ask as that user, with sudo -u USER", pid)
	}
	if err != nil {
		return Process{}, fmt.Errorf("there is no process %d; diagpipe ps lists those that can be asked", pid)
	}
	if p, ok := new(finder).find(pid); ok {
		return p, nil
	}
	return Process{}, fmt.Errorf(`process %d has no socket of diagpipe's; build it with import _ "github.com/diagpipe/diagpipe/diag/auto", `+
		"or see with diagpipe ps whether the program has another pid, as under go run", pid)
}
