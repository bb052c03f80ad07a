package peer

import (
	"os"
	"strconv"
	"strings"
	"sync"
)

// checkUser is dotnet-trace's rule: this process's user, or root.
func checkUser(uid uint32) error {
	return judgeUser(uid, uint32(os.Geteuid()), standIn)
}

// judgeUser applies the rule. In a user namespace the kernel reports every user from outside
// it under one stand-in uid, so that uid proves nothing, even if it is ours.
func judgeUser(uid, own uint32, standIn func() (uid uint32, inUse bool)) error {
	if uid != 0 && uid != own {
		return errOtherUser
	}
	if unmapped, inUse := standIn(); inUse && uid == unmapped {
		return errUnmapped
	}
	return nil
}

// standIn returns the uid that stands for unmapped users, and whether there can be any.
// A Go process cannot change its user namespace, so the answer is kept.
func standIn() (uid uint32, inUse bool) {
	known.Lock()
	defer known.Unlock()
	if !known.read {
		overflow, errOverflow := os.ReadFile("/proc/sys/kernel/overflowuid")
		uidMap, errMap := os.ReadFile("/proc/self/uid_map")
		known.uid, known.inUse = parseStandIn(string(overflow), string(uidMap))
		if os.IsNotExist(errMap) { // a kernel without user namespaces, if /proc is there at all
			known.inUse = errOverflow != nil
		}
		known.read = errMap == nil && errOverflow == nil // descriptors may have run out
	}
	return known.uid, known.inUse
}

var known struct {
	sync.Mutex
	read, inUse bool
	uid         uint32
}

// parseStandIn reads overflowuid, and a uid_map, whose rows are "inside outside count".
func parseStandIn(overflow, uidMap string) (uid uint32, inUse bool) {
	n, err := strconv.ParseUint(strings.TrimSpace(overflow), 10, 32)
	if err != nil {
		n = 65534 // the kernel's default
	}
	var mapped uint64
	for row := range strings.Lines(uidMap) {
		if columns := strings.Fields(row); len(columns) == 3 {
			count, _ := strconv.ParseUint(columns[2], 10, 32) // 0 errs on the side of refusing
			mapped += count
		}
	}
	return uint32(n), mapped < 1<<32-1
}
