package socket

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// List returns this user's processes that have the socket, by pid. It calls none of them.
func List() (list []Process, err error) {
	files, err := os.ReadDir("/proc")
	var f finder
	for _, file := range files {
		if pid, err := strconv.Atoi(file.Name()); err == nil {
			if p, ok := f.find(pid); ok && isSocketOf(os.Geteuid(), p.Socket) {
				list = append(list, p)
			}
		}
	}
	slices.SortFunc(list, func(a, b Process) int { return cmp.Compare(a.PID, b.PID) })
	return list, err
}

// finder goes by the kernel's table of sockets, and not by files. That has none of a dead process,
// and has those of a process with another TMPDIR, or with a /tmp of its own.
type finder struct {
	tables map[uint64][]string // the paths of our sockets, by the inode of the table, which is one for each network namespace
}

func (f *finder) find(pid int) (Process, bool) {
	proc := "/proc/" + strconv.Itoa(pid)
	paths := f.listening(proc + "/net/unix")
	if len(paths) == 0 {
		return Process{}, false
	}
	name, uid, ownPID := readStatus(proc + "/status")
	if program, err := os.Readlink(proc + "/exe"); err == nil {
		name = filepath.Base(strings.TrimSuffix(program, " (deleted)"))
	}
	for _, path := range paths {
		if pidIn(path) != cmp.Or(ownPID, pid) {
			continue
		}
		// The root of a process that has changed its user or has capabilities cannot be entered.
		if _, err := os.Readlink(proc + "/root"); err == nil && !isSameFile(path, proc+"/root"+path) {
			path = proc + "/root" + path
		}
		if isSocketOf(uid, path) {
			return Process{PID: pid, Program: name, Socket: path}, true
		}
	}
	return Process{}, false
}

func isSameFile(a, b string) bool {
	first, errFirst := os.Lstat(a)
	second, errSecond := os.Lstat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

// listening returns the paths of our sockets that listen, from a table whose rows are
// "slot references protocol flags type state inode path".
func (f *finder) listening(table string) (paths []string) {
	const accepts = " 00010000 "
	var stat unix.Stat_t
	if unix.Stat(table, &stat) != nil {
		return nil
	}
	if paths, known := f.tables[stat.Ino]; known {
		return paths
	}
	file, err := os.Open(table)
	if err != nil {
		return nil // the process has ended
	}
	defer func() { _ = file.Close() }()
	for lines := bufio.NewScanner(file); lines.Scan(); {
		if columns, path, ok := strings.Cut(lines.Text(), " /"); ok && strings.Contains(columns, accepts) && pidIn("/"+path) != 0 {
			paths = append(paths, "/"+path)
		}
	}
	if f.tables == nil {
		f.tables = map[uint64][]string{}
	}
	f.tables[stat.Ino] = paths
	return paths
}

// readStatus returns a process's name, its effective user, and its pid as it knows it in its container.
func readStatus(path string) (name string, uid, ownPID int) {
	status, _ := os.ReadFile(path)
	uid = -1
	for line := range strings.Lines(string(status)) {
		switch key, value, _ := strings.Cut(strings.TrimSpace(line), ":\t"); key {
		case "Name":
			name = value
		case "Uid":
			_, _ = fmt.Sscan(value, new(int), &uid)
		case "NSpid":
			ownPID, _ = strconv.Atoi(value[strings.LastIndexByte(value, '\t')+1:])
		}
	}
	return name, uid, ownPID
}

// peerOf returns the pid of the process that listens at a connection's other end, or 0.
func peerOf(fd int) int {
	peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0
	}
	return int(peer.Pid)
}
