package peer

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// TrustedUnix reports whether every client that is now connected to this process's
// Unix socket of that name belongs to this process's user or to root.
//
// Unix clients have no address, so the one that is asking cannot be picked out. It
// is among the connections that the process holds, though, and if all of those are
// trusted then it is.
func TrustedUnix(name string) (bool, error) {
	folder, err := os.Open("/proc/self/fd")
	if err != nil {
		return false, err
	}
	defer func() { _ = folder.Close() }()
	descriptors, err := folder.Readdirnames(-1)
	if err != nil {
		return false, err
	}
	found := false
	for _, descriptor := range descriptors {
		fd, err := strconv.Atoi(descriptor)
		if err != nil || !acceptedOn(fd, name) {
			continue
		}
		client, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		if err != nil || !acceptedOn(fd, name) {
			continue // closed meanwhile, so not the connection that is being served
		}
		if ok, err := trusted(client.Uid); !ok {
			return false, err
		}
		found = true
	}
	if !found {
		return false, errNoConnection
	}
	return true, nil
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
