package peer

import (
	"cmp"
	"crypto/rand"
	"errors"
	"math"
	"net"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Unix returns nil if every client that is now connected to this process's Unix socket of
// that name is the person's.
//
// Unix clients have no address, so the one that is asking cannot be picked out. It is among
// the connections that the process holds, though, and if all of those pass then it does.
func (c *Checker) Unix(name string) error {
	family, err := ownLineage()
	if err != nil {
		return err
	}
	verdict := errNoConnection
	_, err = eachSocket(os.Getpid(), math.MaxInt, func(descriptor string, inode uint64) bool {
		fd, _ := strconv.Atoi(descriptor)
		if !acceptedOn(fd, name) {
			return true
		}
		client, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		if err != nil {
			return true // closed meanwhile, so not the connection that is being served
		}
		err = c.judgeUnix(fd, inode, client, family)
		if err != nil && checkUser(client.Uid) == nil && hasHungUp(fd) {
			return true // it can read no answer, and the host may hold its connection for long
		}
		if !acceptedOn(fd, name) {
			return true
		}
		verdict = err
		return err == nil
	})
	return cmp.Or(err, verdict)
}

// Conn returns nil if the client of a connection is the person's.
func (c *Checker) Conn(conn *net.UnixConn) (verdict error) {
	family, err := ownLineage()
	if err != nil {
		return err
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	err = raw.Control(func(fd uintptr) {
		var stat unix.Stat_t
		client, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		if verdict = cmp.Or(err, unix.Fstat(int(fd), &stat)); verdict == nil {
			verdict = c.judgeUnix(int(fd), stat.Ino, client, family)
		}
	})
	return cmp.Or(err, verdict)
}

// judgeUnix decides on the client of the accepted connection fd.
func (c *Checker) judgeUnix(fd int, inode uint64, client *unix.Ucred, family lineage) error {
	if err := checkUser(client.Uid); err != nil {
		return err
	}
	err := c.once(connection{inode, int(client.Pid)}, func() (bool, error) {
		if client.Pid == 0 {
			return true, errUnseen
		}
		far, _ := unix.Getpeername(fd)
		named, ok := far.(*unix.SockaddrUnix)
		// All else that is known of the client's socket is that it has sent something.
		return c.judge(int(client.Pid), family, socket{sent: 1, isGate: ok && strings.HasPrefix(named.Name, gatePrefix)})
	})
	if errors.Is(err, errUnseen) && client.Uid != uint32(os.Geteuid()) {
		return errRoot
	}
	return err
}

const gatePrefix = "@diagpipe-gate-"

// GateAddress returns a new address for the calling end of a Unix connection. With it a program says that
// it is a gate: it does serve others, but only those whom its own [Checker] lets in. That is not in the
// bytes that it sends, so no relay can be made to say it.
func GateAddress() string { return gatePrefix + rand.Text() }

func hasHungUp(fd int) bool {
	poll := []unix.PollFd{{Fd: int32(fd)}}
	_, err := unix.Poll(poll, 0)
	return err == nil && poll[0].Revents&unix.POLLHUP != 0
}

// acceptedOn reports whether fd is a connection to the named socket, rather than
// its listener or anything else.
func acceptedOn(fd int, name string) bool {
	local, _ := unix.Getsockname(fd)
	if addr, ok := local.(*unix.SockaddrUnix); !ok || addr.Name != name {
		return false
	}
	listening, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN)
	return err == nil && listening == 0
}
