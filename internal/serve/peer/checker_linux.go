package peer

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"sync"
)

const (
	errOtherUser = Refusal("the caller belongs to another user")
	errUnmapped  = Refusal("the caller may be anybody, since this process's uid is the one that the kernel gives to every user from outside its user namespace")
	errSelf      = Refusal("the caller is the service itself, which may be fetching an address for somebody else")
	errChild     = Refusal("the caller was started by the service, which may be fetching an address for somebody else")
	errRelay     = Refusal("the caller is a server, a proxy or a tunnel, which may be calling for somebody else")
	errUnseen    = Refusal("the caller's process cannot be examined from here; it may be in another container or pid namespace")
	errRoot      = Refusal("the caller is root, whose processes this one may not examine; call as the service's own user, with sudo -u USER")
)

// SeesWholeMachine reports whether the person at the machine can be expected to pass. In a
// container they may well be calling from outside it.
func SeesWholeMachine() bool {
	const first = "pid:[4026531836]" // PROC_PID_INIT_INO
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return namespace == first
}

// Checker judges the callers of one server. Its zero value is ready, and safe for concurrent use.
type Checker struct {
	// AllowChildren is for a process whose only child is the user's browser.
	AllowChildren bool
	// Service, for a gate, is the pid of the process that it leads to. That one's children are always refused.
	Service int

	// searching is held while processes are examined, so that a flood of callers takes one core at most.
	searching  sync.Mutex
	lastCaller int // the pid that a search last found

	mu       sync.Mutex
	verdicts map[connection]error
}

// connection tells a socket from all others, past and present.
type connection struct {
	inode uint64
	from  int // the client's port or pid, since inode numbers come round again
}

const maxVerdicts = 1024

// once returns the verdict on a connection, calling judge unless one has been kept.
func (c *Checker) once(conn connection, judge func() (keep bool, verdict error)) error {
	c.mu.Lock()
	verdict, known := c.verdicts[conn]
	c.mu.Unlock()
	if known {
		return verdict
	}
	c.searching.Lock()
	defer c.searching.Unlock()
	keep, verdict := judge()
	if keep {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.verdicts == nil || len(c.verdicts) == maxVerdicts {
			c.verdicts = map[connection]error{}
		}
		c.verdicts[conn] = verdict
	}
	return verdict
}

// TCP returns nil if the socket at client, which is connected to server, is the person's.
func (c *Checker) TCP(ctx context.Context, client, server netip.AddrPort) error {
	s, err := findTCP(plain(client), plain(server))
	if err != nil {
		return err
	}
	if err := checkUser(s.uid); err != nil {
		return err
	}
	return c.once(connection{s.inode, int(client.Port())}, func() (bool, error) {
		family, err := ownLineage()
		if err != nil {
			return false, err
		}
		pid, err := findHolder(ctx, s, append(family.pids(), c.lastCaller))
		if errors.Is(err, errUnseen) && s.uid != uint32(os.Geteuid()) {
			return true, errRoot
		}
		if err != nil {
			return errors.Is(err, errUnseen), err
		}
		c.lastCaller = pid
		return c.judge(pid, family, s)
	})
}

// judge decides on the process that calls through the socket, and says whether that holds for
// as long as the connection lasts. family is this process's lineage.
func (c *Checker) judge(pid int, family lineage, through socket) (lasting bool, verdict error) {
	if pid == family[0].pid {
		return true, errSelf
	}
	caller, err := readLineage(pid)
	if err != nil {
		return false, err
	}
	if !c.AllowChildren && caller.comesFrom(family[0]) {
		return true, errChild
	}
	if c.Service != 0 {
		// A service that has ended has nothing to give.
		if service, err := readProcess(c.Service); err == nil && caller.comesFrom(service) {
			return true, errChild
		} else if err != nil && !os.IsNotExist(err) {
			return false, err
		}
	}
	if !sharesNamespaces(pid) {
		return true, errUnseen
	}
	if through.isGate {
		return true, nil
	}
	// What started the service is judged by what it is doing now, and so at each request.
	launcher := family.has(pid)
	err = checkServesNobody(caller[0], through, launcher)
	return !launcher && (err == nil || errors.Is(err, errRelay)), err
}
