package peer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// The kernel does not say which process holds a socket, so descriptors must be searched.
const (
	// A client has few descriptors. The first pass looks at no more than this many of each
	// process, so that the machine's busy servers are read only if it finds nothing.
	fewDescriptors = 128
	// maxDescriptors bounds one search, to about a second.
	maxDescriptors = 200_000
)

// findHolder returns the pid of a process that holds s. It tries the likely ones first, then
// the newest, which is where a command that was just typed is.
func findHolder(ctx context.Context, s socket, likely []int) (int, error) {
	left := maxDescriptors
	var large []int
	search := func(pids []int, limit int) (int, error) {
		for _, pid := range pids {
			if err := ctx.Err(); err != nil {
				return 0, err
			}
			var owner unix.Stat_t
			if pid != os.Getpid() && (unix.Stat(procPath(pid, ""), &owner) != nil || owner.Uid != s.uid) {
				continue
			}
			found := false
			read, err := eachSocket(pid, min(limit, left), func(_ string, inode uint64) bool {
				found = inode == s.inode
				return !found
			})
			switch left -= read; {
			case found:
				return pid, nil
			case errors.Is(err, unix.EMFILE), errors.Is(err, unix.ENFILE):
				return 0, err
			case left == 0:
				return 0, errUnseen
			case read == fewDescriptors && !slices.Contains(large, pid):
				large = append(large, pid)
			}
		}
		return 0, nil
	}
	if pid, err := search(likely, fewDescriptors); pid != 0 || err != nil {
		return pid, err
	}
	all, err := newestFirst()
	if err != nil {
		return 0, err
	}
	if pid, err := search(all, fewDescriptors); pid != 0 || err != nil {
		return pid, err
	}
	if pid, err := search(large, math.MaxInt); pid != 0 || err != nil {
		return pid, err
	}
	return 0, errUnseen
}

// newestFirst lists the processes, counting back from the pid that was given out last.
func newestFirst() ([]int, error) {
	folder, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer func() { _ = folder.Close() }()
	names, err := folder.Readdirnames(-1)
	var pids []int
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			pids = append(pids, pid)
		}
	}
	load, _ := os.ReadFile("/proc/loadavg") // without it, only the order suffers
	last, _ := strconv.Atoi(string(bytes.TrimSpace(load[bytes.LastIndexByte(load, ' ')+1:])))
	slices.SortFunc(pids, func(a, b int) int { return cmp.Compare(uint32(last-a), uint32(last-b)) })
	return pids, err
}

// eachSocket visits the sockets among a process's first limit descriptors, until visit
// returns false. It returns how many descriptors it read.
func eachSocket(pid, limit int, visit func(descriptor string, inode uint64) bool) (read int, err error) {
	folder, err := os.Open(procPath(pid, "fd"))
	if err != nil {
		return 0, err
	}
	defer func() { _ = folder.Close() }()
	var link [32]byte
	for at := int(folder.Fd()); read < limit; {
		descriptors, err := folder.Readdirnames(min(limit-read, fewDescriptors))
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return read, err
		}
		for _, descriptor := range descriptors {
			read++
			n, err := unix.Readlinkat(at, descriptor, link[:])
			if errors.Is(err, unix.ENOENT) {
				continue // closed meanwhile
			}
			if err != nil {
				return read, err
			}
			if number, ok := bytes.CutPrefix(link[:n], []byte("socket:[")); ok {
				inode, _ := strconv.ParseUint(string(bytes.TrimSuffix(number, []byte("]"))), 10, 64)
				if !visit(descriptor, inode) {
					return read, nil
				}
			}
		}
	}
	return read, nil
}
