package socket

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// List returns this user's processes that have the socket, by pid.
func List() (list []Process, err error) {
	for _, path := range socketFiles() {
		if p, ok := processAt(path); ok {
			list = append(list, p)
		}
	}
	slices.SortFunc(list, func(a, b Process) int { return cmp.Compare(a.PID, b.PID) })
	return list, nil
}

// finder goes by files, and calls each to see whether its process lives.
type finder struct{}

func (*finder) find(pid int) (Process, bool) {
	for _, path := range socketFiles() {
		if pidIn(path) == pid {
			if p, ok := processAt(path); ok {
				return p, true
			}
		}
	}
	return Process{}, false
}

func socketFiles() (paths []string) {
	for _, parent := range parents() {
		found, _ := filepath.Glob(filepath.Join(parent, folderName()+"*", "*.sock"))
		paths = append(paths, found...)
	}
	return slices.DeleteFunc(paths, func(path string) bool { return pidIn(path) == 0 || !isSocketOf(os.Geteuid(), path) })
}

func processAt(path string) (Process, bool) {
	p := Process{PID: pidIn(path), Socket: path}
	conn, err := p.Dial(context.Background(), "")
	if err != nil {
		return p, false
	}
	_ = conn.Close()
	if info, err := unix.SysctlKinfoProc("kern.proc.pid", p.PID); err == nil {
		p.Program = unix.ByteSliceToString(info.Proc.P_comm[:])
	}
	return p, true
}

// peerOf returns the pid of the process that listens at a connection's other end, or 0.
func peerOf(fd int) int {
	pid, _ := unix.GetsockoptInt(fd, unix.SOL_LOCAL, unix.LOCAL_PEERPID)
	return pid
}
