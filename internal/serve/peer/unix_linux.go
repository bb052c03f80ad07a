package peer

import (
	"cmp"
	"errors"
	"math"
	"os"
	"strconv"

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
		if err = checkUser(client.Uid); err == nil {
			err = c.once(connection{inode, int(client.Pid)}, func() (bool, error) {
				if client.Pid == 0 {
					return true, errUnseen
				}
				// All that is known of the client's socket is that it has sent something.
				return c.judge(int(client.Pid), family, socket{sent: 1})
			})
			if err != nil && hasHungUp(fd) {
				return true // it can read no answer, and the host may hold its connection for long
			}
		}
		if !acceptedOn(fd, name) {
			return true
		}
		if errors.Is(err, errUnseen) && client.Uid != uint32(os.Geteuid()) {
			err = errRoot
		}
		verdict = err
		return err == nil
	})
	return cmp.Or(err, verdict)
}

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
