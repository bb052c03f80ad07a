package peer

import (
	"bufio"
	"math"
	"net/netip"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A relay must get its requests from somewhere, and that shows in its other sockets: it listens,
// or it holds a connection that it or its parent accepted. A client's other connections, such
// as a browser's, are all ones that it dialled.

// tunnels are programs that never ask for themselves, and whose other side may not show, because
// it is a pipe, or a connection that they dialled and that is encrypted, as with ssh -R.
var tunnels = []string{
	"ssh", "sshd", "sshd-session", "dbclient", "dropbear", "socat", "socat1", "nc", "nc.openbsd", "nc.traditional", "ncat", "netcat",
	"stunnel", "stunnel4", "cloudflared", "ngrok", "frpc", "chisel", "rathole", "bore", "tailscaled", "slirp4netns", "pasta", "pasta.avx2",
}

// checkServesNobody returns errRelay if p, which calls us through a socket, may be passing a request on.
//
// A launcher is a process that started this one, such as a test. It may listen, and may be
// serving this process, as a test's stand-in for a database does.
func checkServesNobody(p process, through socket, launcher bool) error {
	if slices.Contains(tunnels, p.name) {
		return errRelay
	}
	if isFirefox(p.pid) {
		return nil
	}
	tcp, local, err := otherSockets(p.pid, through.inode)
	if err == nil && len(local) > 0 {
		err = checkUnixSockets(local, launcher)
	}
	if err == nil && len(tcp) > 0 {
		err = checkTCPSockets(tcp, through, launcher)
	}
	return err
}

// isFirefox knows Firefox and its forks by their library. Unlike Chromium, they fetch pages in their
// main process, which also listens: for its own connection to Wayland, and for a test's driver.
func isFirefox(pid int) bool {
	program, err := os.Readlink(procPath(pid, "exe"))
	return err == nil && unix.Access(procPath(pid, "root"+path.Dir(program)+"/libxul.so"), unix.F_OK) == nil
}

// inodes is a set of sockets.
type inodes map[uint64]bool

// otherSockets returns the TCP and the Unix sockets of a process, but for one. Most clients have
// none, which spares reading the machine's tables. A socket of unknown kind is in both sets.
func otherSockets(pid int, but uint64) (tcp, local inodes, err error) {
	tcp, local = inodes{}, inodes{}
	held := but == 0
	read, err := eachSocket(pid, maxDescriptors, func(descriptor string, inode uint64) bool {
		if inode == but {
			held = true
			return true
		}
		var name [32]byte
		n, err := unix.Getxattr(procPath(pid, "fd/"+descriptor), "system.sockprotoname", name[:])
		if err != nil || strings.Contains(string(name[:n]), "TCP") {
			tcp[inode] = true
		}
		if err != nil || strings.Contains(string(name[:n]), "UNIX") {
			local[inode] = true
		}
		return true
	})
	switch {
	case os.IsPermission(err), read == maxDescriptors:
		err = errUnseen
	case err == nil && (!held || read == 0): // it is ending, so what it held cannot be known
		err = errNoConnection
	}
	return tcp, local, err
}

// checkUnixSockets looks for a listener or an accepted connection, which has its listener's name.
// One that was dialled, or is half of a pair, has none.
func checkUnixSockets(held inodes, launcher bool) error {
	const connected = "03"
	table, err := os.Open("/proc/self/net/unix")
	if err != nil {
		return err
	}
	defer func() { _ = table.Close() }()
	lines := bufio.NewScanner(table)
	for lines.Scan() {
		// "slot references protocol flags type state inode name"
		if columns := strings.Fields(lines.Text()); len(columns) >= 8 {
			if inode, _ := strconv.ParseUint(columns[6], 10, 64); held[inode] && (columns[5] == connected || !launcher) {
				return errRelay
			}
		}
	}
	return lines.Err()
}

func checkTCPSockets(held inodes, through socket, launcher bool) error {
	var own []socket
	listening := map[netip.AddrPort]bool{}
	err := eachTCP(func(s socket) {
		if s.state == stateListen {
			listening[s.local] = true
		}
		if held[s.inode] {
			own = append(own, s)
		}
	})
	if err != nil {
		return err
	}
	callers := inodes{} // the far ends of what a launcher has accepted
	for _, s := range own {
		accepted := slices.ContainsFunc([]netip.Addr{s.local.Addr(), netip.IPv4Unspecified(), netip.IPv6Unspecified()}, func(a netip.Addr) bool {
			return listening[netip.AddrPortFrom(a, s.local.Port())]
		})
		switch {
		case accepted && !launcher, s.feeds(through):
			return errRelay
		case accepted && s.state != stateListen:
			if far, err := findTCP(s.remote, s.local); err == nil {
				callers[far.inode] = true
			} else if s.state == stateEstablished || !s.remote.Addr().IsLoopback() || s.sent == 0 {
				return errRelay // else it has been answered, and has hung up
			}
		}
	}
	if len(callers) > 0 {
		_, err = eachSocket(os.Getpid(), math.MaxInt, func(_ string, inode uint64) bool {
			delete(callers, inode)
			return len(callers) > 0
		})
	}
	if err == nil && len(callers) > 0 {
		return errRelay
	}
	return err
}

// feeds reports whether the bytes that pass through out are those that pass through s, the other
// way. That gives away a forwarder that has closed its listener, or that dialled both its ends.
func (s socket) feeds(out socket) bool {
	return out.sent > 0 && s.received >= out.sent && s.sent == out.received
}
