package peer

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// process is what /proc/PID/stat says of one.
type process struct {
	pid, parent, group, session int
	name                        string
	started                     uint64 // in clock ticks since the machine started
}

func procPath(pid int, file string) string { return "/proc/" + strconv.Itoa(pid) + "/" + file }

func readProcess(pid int) (process, error) {
	stat, err := os.ReadFile(procPath(pid, "stat"))
	if err != nil {
		return process{}, err
	}
	return parseStat(stat)
}

// parseStat reads "pid (name) state parent group session …", where the name may hold anything.
func parseStat(stat []byte) (p process, err error) {
	const startedColumn = 19
	open, end := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	columns := strings.Fields(string(stat[end+1:]))
	if open < 0 || end < open || len(columns) <= startedColumn {
		return p, strconv.ErrSyntax
	}
	p.name = string(stat[open+1 : end])
	numbers := strings.Join([]string{string(stat[:open]), columns[1], columns[2], columns[3], columns[startedColumn]}, " ")
	_, err = fmt.Sscan(numbers, &p.pid, &p.parent, &p.group, &p.session, &p.started)
	return p, err
}

// lineage is a process, then its parent, and so on as far as they can be seen.
type lineage []process

func readLineage(pid int) (lineage, error) {
	var l lineage
	for pid != 0 && !l.has(pid) {
		p, err := readProcess(pid)
		if len(l) > 0 && (os.IsNotExist(err) || os.IsPermission(err)) {
			// Either hidepid hides it, or it has just ended and its child has a new parent.
			child, err := readProcess(l[len(l)-1].pid)
			if err != nil || child.parent == pid {
				return l, err
			}
			l[len(l)-1], pid = child, child.parent
			continue
		}
		if err != nil {
			return nil, err
		}
		l, pid = append(l, p), p.parent
	}
	return l, nil
}

func ownLineage() (lineage, error) {
	// A /proc that was mounted in another pid namespace counts processes differently.
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return nil, errUnseen
	}
	return readLineage(os.Getpid())
}

func (l lineage) has(pid int) bool {
	return slices.ContainsFunc(l, func(p process) bool { return p.pid == pid })
}

func (l lineage) pids() (pids []int) {
	for _, p := range l {
		pids = append(pids, p.pid)
	}
	return pids
}

// comesFrom reports whether the service started l's process, directly or not.
//
// A process whose parent has ended is adopted by init, or by a reaper in another session, but
// stays in its process group. So an orphan in the service's group that is younger than the
// service counts too. A shell's other children are in that group but are no orphans, and what
// enters a container by exec has no parent there at all.
func (l lineage) comesFrom(service process) bool {
	for i, p := range l {
		if p.pid == service.pid {
			return true
		}
		if p.parent == 0 || p.group != service.group || p.pid == p.group || p.started < service.started {
			continue
		}
		if i+1 == len(l) { // its parent is hidden, and so another user's
			return true
		}
		if parent := l[i+1]; parent.group != p.group && (parent.pid == 1 || parent.session != p.session) {
			return true
		}
	}
	return false
}

// sharesNamespaces reports whether a process is in our container, as far as pids and sockets go.
func sharesNamespaces(pid int) bool {
	for _, name := range []string{"ns/pid", "ns/net"} {
		ours, errOurs := os.Readlink("/proc/self/" + name)
		theirs, _ := os.Readlink(procPath(pid, name))
		if ours != theirs || errOurs != nil && !os.IsNotExist(errOurs) { // a kernel may be built without them
			return false
		}
	}
	return true
}
